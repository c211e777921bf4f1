"""Refuse a job that will not fit, before it starts."""

import ctypes
import resource
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from gaugefix.comm.communicator import SERIAL, Communicator
from gaugefix.errors import ResourceError

_WORTH_CHECKING = 32 * 2**20
_ROOM_FOR_A_THREAD = 512 * 2**20
_M_ARENA_MAX = -8  # from glibc's malloc.h
_CGROUPS = Path("/sys/fs/cgroup")


def require_memory(needed: int, purpose: str, comm: Communicator = SERIAL) -> None:
    """Refuse the job unless this rank can have `needed` more bytes. Collective.

    Ranks that draw on the same memory count together.
    """
    if comm.size == 1:
        if needed >= _WORTH_CHECKING:
            _require(needed, available_memory(), purpose)
        return
    limits = dict(_cgroup_limits())
    claims = comm.node.gather_all((needed, psutil.Process().memory_info().rss, set(limits)))
    with comm.together():
        total, ranks = sum(claim[0] for claim in claims), len(claims)
        _require(total, psutil.virtual_memory().available, purpose, ranks)
        for group, limit in limits.items():  # one for the job, or one for each rank
            wanted, held, _ = zip(*(claim for claim in claims if group in claim[2]), strict=True)
            _require(sum(wanted), limit - sum(held), purpose, len(wanted))
        _require(needed, available_memory(), f"{purpose} on rank {comm.rank}")


def _require(needed: int, available: int, purpose: str, ranks: int = 1) -> None:
    if needed >= _WORTH_CHECKING and needed > available:
        sharing = f" for the {ranks} ranks of one node" if ranks > 1 else ""
        raise ResourceError(
            f"{purpose} needs {needed / 1e9:,.2f} GB of memory{sharing}, "
            f"and {max(available, 0) / 1e9:,.2f} GB is available"
        )


def available_memory() -> int:
    """The least that the machine, `ulimit -v` and a batch system's control group leave us."""
    used = psutil.Process().memory_info()
    room = [psutil.virtual_memory().available, *(n - used.rss for _, n in _cgroup_limits())]
    address_space = resource.getrlimit(resource.RLIMIT_AS)[0]
    if address_space != resource.RLIM_INFINITY:
        room.append(address_space - used.vms)
    return int(min(room))


def spare_address_space() -> None:
    """Under `ulimit -v`, keep glibc from reserving 64 MB for each thread that allocates.

    No estimate could allow for that. It holds for the whole process, so only the command asks.
    """
    if resource.getrlimit(resource.RLIMIT_AS)[0] != resource.RLIM_INFINITY:
        with suppress(AttributeError):  # another C library
            ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


def threads_with_room(wanted: int) -> int:
    """The threads wanted, or under `ulimit -v` so few that their stacks leave room for fields."""
    address_space = resource.getrlimit(resource.RLIMIT_AS)[0]
    if address_space == resource.RLIM_INFINITY:
        return wanted
    left = max(address_space - psutil.Process().memory_info().vms, 0)
    return int(min(wanted, 1 + left // _ROOM_FOR_A_THREAD))


def _cgroup_limits() -> Iterator[tuple[Path, int]]:
    with suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if controllers in ("", "memory"):  # versions 2 and 1
                name = "memory.limit_in_bytes" if controllers else "memory.max"
                path = Path(group.lstrip("/"))
                for folder in (path, *path.parents):
                    with suppress(OSError, ValueError):  # absent, or "max"
                        file = _CGROUPS / controllers / folder / name
                        yield file, int(file.read_text())
