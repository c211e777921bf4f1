"""Memory that the ranks of one node all see."""

import shutil
import weakref
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from gaugefix.comm.communicator import Communicator
from gaugefix.comm.mpi import mpi_module

_SHARED_FOLDER = Path("/dev/shm")
_CACHE_LINE = 64


def why_not_shared(comm: Communicator, total_bytes: int) -> str | None:
    """Why these ranks cannot have a window of this size, if they cannot. Collective."""
    if comm.node.size < comm.size:
        return "its ranks are on more than one node"
    _free_unused(comm)
    # A window that outgrows the folder behind it is granted, and then kills with SIGBUS.
    free = shutil.disk_usage(_SHARED_FOLDER).free if _SHARED_FOLDER.is_dir() else 2 * total_bytes
    if 2 * total_bytes > min(comm.gather_all(free)):
        return f"{_SHARED_FOLDER} has too little room for {total_bytes / 1e9:.2f} GB"
    return None


class Window:
    """An MPI shared window, in which `parts[r]` is rank r's bytes. Collective.

    It is freed with `comm`, or by a later `why_not_shared` once no rank has an array in it.
    """

    def __init__(self, comm: Communicator, sizes: Sequence[int]) -> None:
        self._comm = comm
        mpi = mpi_module()
        self._window = mpi.Win.Allocate_shared(sizes[comm.rank] + _CACHE_LINE, comm=comm.mpi)
        self._window.Lock_all(mpi.MODE_NOCHECK)
        raw = [np.frombuffer(self._window.Shared_query(r)[0], np.uint8) for r in range(comm.size)]
        comm.windows.append((self._window, [weakref.ref(part) for part in raw]))
        skips = [-part.ctypes.data % _CACHE_LINE for part in raw]
        self.parts = [p[skip : skip + n] for p, skip, n in zip(raw, skips, sizes, strict=True)]
        self.parts[comm.rank][...] = 0
        self.synchronise()

    def synchronise(self) -> None:
        """What any rank wrote before this, all see after it."""
        self._window.Sync()
        self._comm.barrier()
        self._window.Sync()


def _free_unused(comm: Communicator) -> None:
    """Free the windows that no rank's arrays still refer to."""
    mine = [any(part() is not None for part in parts) for _, parts in comm.windows]
    comm.free_windows(keep=[any(by_rank) for by_rank in zip(*comm.gather_all(mine), strict=True)])
