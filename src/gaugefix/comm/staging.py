"""Hand MPI a buffer that lies on a GPU: directly if MPI can take it, or through pinned memory."""

import ctypes
import os
import re
import weakref
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from gaugefix.comm.mpi import mpi_module
from gaugefix.errors import GaugefixError
from gaugefix.kernels.arrays import as_array, module_of, on_device
from gaugefix.kernels.fields import Array
from gaugefix.kernels.gpus import gist, import_cupy, pinned_zeros

_MPIX_GPU_SUPPORT_CUDA = 0  # in MPICH's mpi.h


def from_dlpack(values: Any, name: str, error_type: type[GaugefixError]) -> Any:
    """A DLPack array as NumPy's or CuPy's, and anything else as it is.

    One on a GPU must lie on the current one, since only that one's stream is waited for.
    """
    if isinstance(values, np.ndarray) or not hasattr(values, "__dlpack_device__"):
        return values
    try:
        array = as_array(values)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise error_type(f"{name} cannot be shared through DLPack: {gist(error)}") from error
    if on_device(array) and gpu_of(array) != (current := module_of(array).cuda.Device().id):
        raise error_type(f"{name} lies on GPU {gpu_of(array)}, and CuPy's current GPU is {current}")
    return array


def gpu_of(array: Any) -> int | None:
    return int(array.device.id) if on_device(array) else None


def place_of(array: Array) -> str:
    return "on the GPU" if on_device(array) else "on the host"


def is_cuda_aware() -> bool:
    """$GAUGEFIX_CUDA_AWARE_MPI, as 0 or 1, overrules what the library says."""
    said = os.environ.get("GAUGEFIX_CUDA_AWARE_MPI")
    return said == "1" if said in ("0", "1") else _library_is_cuda_aware()


@cache
def _library_is_cuda_aware() -> bool:
    mpi = mpi_module()
    return takes_device_buffers(mpi.Get_library_version(), ctypes.CDLL(mpi.__file__))


def takes_device_buffers(version: str, library: ctypes.CDLL) -> bool:
    """Whether the MPI `library`, which describes itself as `version`, is sure to take them.

    A wrong yes crashes the job, and a wrong no only costs a copy, so any doubt means no.
    """
    if "CRAY MPICH" in version.upper():
        # With this set, it refuses to start unless its GPU transport layer (GTL) is loaded.
        if os.environ.get("MPICH_GPU_SUPPORT_ENABLED") != "1":
            return False
    elif open_mpi := re.match(r"Open MPI v(\d+)", version):
        # Before version 5, the answer tells how it was built, and not what its transport can do.
        query = getattr(library, "MPIX_Query_cuda_support", None)
        return int(open_mpi[1]) >= 5 and query is not None and query() == 1
    # MPICH and its descendants. Before MPICH 4, MPIX_Query_cuda_support calls this function and
    # then aborts on a mistaken assertion.
    query, supported = getattr(library, "MPIX_GPU_query_support", None), ctypes.c_int(0)
    if query is None or query(_MPIX_GPU_SUPPORT_CUDA, ctypes.byref(supported)) != 0:
        return False
    return supported.value == 1


def for_mpi(block: Array) -> "StagedBlock":
    """The block, with a pinned copy if it lies on a GPU and MPI cannot take it there."""
    staged = on_device(block) and not is_cuda_aware()
    return StagedBlock(block, pinned_zeros(block.shape, block.dtype) if staged else block)


class StagedBlock:
    """A contiguous block, and the array that is `visible` to MPI: itself, or a pinned copy.

    MPI knows nothing of streams, so `wait_for_the_device` must come before every message.
    """

    def __init__(self, block: Any, visible: Array) -> None:
        self._block, self.visible = block, visible
        self._staged = visible is not block and block.size > 0
        if self._staged:  # the last `copy_to_device` may still be reading the pinned copy
            weakref.finalize(self, _hold_until_idle, block.device, visible).atexit = False

    def copy_to_host(self) -> None:
        """Before sending. It does nothing unless there is a pinned copy."""
        if self._staged:
            self._block.get(out=self.visible, blocking=False)

    def copy_to_device(self) -> None:
        """After receiving. It does nothing unless there is a pinned copy."""
        if self._staged:
            self._block.set(self.visible)


def _hold_until_idle(device: Any, pinned: Array) -> None:
    """Hold on to this memory until the GPU is idle."""
    device.synchronize()


def run_staged(send: StagedBlock, receive: StagedBlock, messages: Callable[[], object]) -> None:
    """Run blocking `messages` between two blocks on a GPU, after the work that its stream holds."""
    send.copy_to_host()
    import_cupy().cuda.get_current_stream().synchronize()
    messages()
    receive.copy_to_device()


def wait_for_the_device(array: Array) -> None:
    if on_device(array):
        module_of(array).cuda.get_current_stream().synchronize()
