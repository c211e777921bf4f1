"""Join the MPI that the calling program has started, without changing it."""

import ctypes
import importlib.util
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from gaugefix.comm.mpi import mpi_module
from gaugefix.errors import ResourceError, SettingsError

_REBUILD = (
    "build mpi4py with the program's mpicc: `MPICC=mpicc pip install --force-reinstall "
    "--no-cache-dir --no-binary mpi4py mpi4py`"
)
_NOT_RUNNING = "`use_mpi` is set, but MPI is not running; call between MPI_Init and MPI_Finalize"


def duplicate(handle: int) -> Any:
    """Our own copy of the communicator with this Fortran handle. Its errors are exceptions."""
    if "mpi4py.MPI" not in sys.modules:
        _import_mpi4py()
    mpi = mpi_module()
    if not mpi.Is_initialized() or mpi.Is_finalized():
        raise ResourceError(
            f"{_NOT_RUNNING}. If it is, then mpi4py has loaded another MPI library, or the "
            f"program's is linked statically; link that dynamically, and {_REBUILD}"
        )
    with _returning_errors(mpi.COMM_WORLD), _returning_errors(mpi.COMM_SELF):
        try:
            comm = mpi.Comm.f2py(handle)
            usable = comm and not comm.Is_inter()
        except mpi.Exception:
            usable = False
    if not usable:
        raise SettingsError(
            f"`comm` is {handle}, which is not the Fortran handle of an intracommunicator; "
            "get that from MPI_Comm_c2f"
        )
    own = mpi.Intracomm(comm).Dup()
    own.Set_errhandler(mpi.ERRORS_RETURN)
    return own


def _import_mpi4py() -> None:
    """Import mpi4py without letting it start MPI, end it, or replace the error handlers."""
    try:
        import mpi4py

        _require_the_programs_library()
        before = dict(vars(mpi4py.rc))
        mpi4py.rc(initialize=False, finalize=False, errors="default")
        try:
            mpi_module()
        finally:
            vars(mpi4py.rc).clear()
            vars(mpi4py.rc).update(before)
    except (ImportError, RuntimeError) as error:
        cause = str(error).partition("\n")[0]
        raise ResourceError(
            f"`use_mpi` needs mpi4py, which cannot be loaded ({cause}); {_REBUILD}"
        ) from error


def _require_the_programs_library() -> None:
    """An mpi4py for another MPI would give its own handles to the program's, and crash it."""
    program = ctypes.CDLL(None)
    if not hasattr(program, "MPI_Initialized"):
        return  # then mpi4py cannot reach it by mistake either
    if not _answer(program.MPI_Initialized) or _answer(program.MPI_Finalized):
        raise ResourceError(_NOT_RUNNING)
    version = getattr(program, "MPI_Abi_get_version", None)
    is_standard = version is not None and _answer(version, ctypes.byref(ctypes.c_int())) > 0
    theirs = _family(is_standard, hasattr(program, "ompi_mpi_comm_world"))
    spec = importlib.util.find_spec("mpi4py.MPI")
    if spec is None or spec.origin is None:
        raise ResourceError(f"the program uses {theirs}, which this mpi4py lacks; {_REBUILD}")
    module = Path(spec.origin).read_bytes()
    ours = _family(b"libmpi_abi" in module, b"ompi_mpi_comm_world" in module)
    if ours != theirs:
        raise ResourceError(f"the program uses {theirs}, and mpi4py uses {ours}; {_REBUILD}")


def _family(is_standard: bool, is_open_mpi: bool) -> str:
    if is_standard:
        return "the standard ABI of MPI 5"
    return "Open MPI" if is_open_mpi else "MPICH or a relative"


def _answer(function: Any, *others: Any) -> int:
    """What an MPI function writes to its first argument."""
    answer = ctypes.c_int()
    function(ctypes.byref(answer), *others)
    return answer.value


@contextmanager
def _returning_errors(comm: Any) -> Iterator[None]:
    """MPI reports a bad handle to the handler of WORLD or SELF, which would end the program."""
    handler = comm.Get_errhandler()
    comm.Set_errhandler(mpi_module().ERRORS_RETURN)
    try:
        yield
    finally:
        comm.Set_errhandler(handler)
        handler.Free()
