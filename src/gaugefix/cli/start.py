"""The entry point. It imports next to nothing until it is ready for Ctrl-C."""

import gc
import os
import resource
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

_BLAS_BUFFER_BYTES = 33 << 20


def run(arguments: Sequence[str]) -> int:
    """Do what the command line says, and return the exit status."""
    from gaugefix.cli import app

    return app.run(arguments, app.interpret(arguments))


def main() -> NoReturn:
    _on_ctrl_c(signal.SIG_DFL)
    gc.disable()  # imports leave next to no garbage, so looking for it would only delay them
    from gaugefix.cli import console, launcher

    def give_up(message: str, status: int) -> NoReturn:
        # An exception would not do: a library that is half imported may swallow or reword it.
        with console.session(sys.argv), console.speaking(launcher.detect().rank == 0):
            console.fail(message, status, {})
        os._exit(status)

    _on_ctrl_c(lambda number, _: give_up("stopped by SIGINT", 128 + number))
    # NumPy's BLAS starts a thread for each core as it loads, and dies if a limit forbids that.
    # We give it no work that is worth a second thread.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    limit = resource.getrlimit(resource.RLIMIT_AS)[0]
    try:
        from gaugefix.cli import app

        work = app.interpret(sys.argv[1:])
        if limit != resource.RLIM_INFINITY:
            _give_blas_its_buffer()
    except (ImportError, MemoryError, OSError):
        if limit == resource.RLIM_INFINITY:
            raise
        cause = str(sys.exception()).strip().rpartition("\n")[2] or "out of memory"
        give_up(f"cannot load its libraries under `ulimit -v {limit // 1024}`: {cause}", 1)
    # A Python handler cannot run while MPI starts or ends, which may hang. The work has its own.
    _on_ctrl_c(signal.SIG_DFL)

    # Walking all that was imported and traced, now and again at exit, took a fifth of a small job.
    gc.freeze()
    gc.set_threshold(50_000)
    gc.enable()
    status = app.run(sys.argv[1:], work)
    gc.freeze()
    console.leave(status)


def _give_blas_its_buffer() -> None:
    """It maps one at its first product, which no memory check foresees, and exits if it cannot."""
    import numpy as np

    np.empty(_BLAS_BUFFER_BYTES, np.uint8)  # this only raises
    np.eye(3, dtype=complex) @ np.eye(3, dtype=complex)


def _on_ctrl_c(handler: "signal._HANDLER") -> None:
    if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:  # as it is in a script's background job
        signal.signal(signal.SIGINT, handler)
