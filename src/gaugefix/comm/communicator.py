"""The collective operations that the layers above use, on one process or over mpi4py."""

import os
import weakref
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache, cached_property
from itertools import compress
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from gaugefix.comm.mpi import freed_error, mpi_module
from gaugefix.errors import GaugefixError, SettingsError

if TYPE_CHECKING:  # one process needs no collective algorithms, so they are imported where used
    from gaugefix.comm.dispatch.dispatcher import Dispatcher
    from gaugefix.comm.dispatch.table import Table
    from gaugefix.comm.schedules.teams import Placement

T = TypeVar("T")
Number = TypeVar("Number", np.int64, np.float64)


class Communicator:
    """The ranks that work together. Every call is collective.

    `mpi` is a private mpi4py communicator, or None for one process.
    """

    def __init__(self, mpi: Any = None, table: "Table | None" = None) -> None:
        self._mpi, self.table, self._freed = mpi, table, False
        self.rank: int = 0 if mpi is None else mpi.Get_rank()
        self.size: int = 1 if mpi is None else mpi.Get_size()
        self._subsets: dict[tuple[int, ...], Communicator] = {}
        self._duplicates: list[Communicator] = []
        # Each shared window, and the arrays that lie in it. Freeing one is collective, so it
        # cannot be left to each rank's garbage collector.
        self.windows: list[tuple[Any, list[weakref.ref[Any]]]] = []

    @property
    def mpi(self) -> Any:
        # Every call of a plan begins with a collective, so it fails here before it can touch a
        # window that has been freed.
        if self._freed:
            raise freed_error()
        return self._mpi

    def sum(self, values: NDArray[Number]) -> NDArray[Number]:
        """The sum over ranks, in 64-bit integers or doubles.

        Only integers add up to the same bits on any grid.
        """
        if self.size == 1:
            return values
        mine = np.ascontiguousarray(values, np.int64 if values.dtype.kind == "i" else np.float64)
        total: NDArray[Any] = np.empty(values.shape, mine.dtype)
        arguments = mine, total, mpi_module().SUM
        self.dispatcher.plan("allreduce", None, *arguments)(*arguments)
        return total

    def gather_all(self, value: T) -> list[T]:
        """Every rank's value, in rank order."""
        return [value] if self.size == 1 else list(self.mpi.allgather(value))

    def exchange(self, values: Sequence[T]) -> list[T]:
        """Give `values[r]` to rank r, and return what each gave to this one."""
        return list(values if self.size == 1 else self.mpi.alltoall(values))

    def broadcast(self, value: T) -> T:
        """Rank 0's value."""
        return value if self.size == 1 else self.mpi.bcast(value)

    def barrier(self) -> None:
        if self.size > 1:
            self.mpi.Barrier()

    def subset(self, members: Sequence[int]) -> "Communicator":
        """A communicator of these ranks, in this order. Only they call it. It is built once."""
        key = tuple(members)
        if key == tuple(range(self.size)):
            return self
        if len(key) == 1:
            return SERIAL
        if key not in self._subsets:
            whole = self.mpi.Get_group()
            group = whole.Incl(key)
            self._subsets[key] = Communicator(self.mpi.Create_group(group), self.table)
            group.Free()
            whole.Free()
        return self._subsets[key]

    def duplicate(self) -> "Communicator":
        """The same ranks, with subsets and windows of their own, which can be freed sooner."""
        if self.size == 1:
            return self
        self._duplicates = [other for other in self._duplicates if not other.freed]
        self._duplicates.append(Communicator(self.mpi.Dup(), self.table))
        return self._duplicates[-1]

    @property
    def freed(self) -> bool:
        return self._freed

    @contextmanager
    def together(self, **same: object) -> Iterator[None]:
        """If this block fails on any rank, raise that error on all.

        The block must not communicate, since a rank that has failed would leave the others
        waiting. Errors that mean a bug are not shared. The keywords are compared between the ranks
        as `require_same` does, in the same message.
        """
        mine: BaseException | None = None
        try:
            yield
        except (GaugefixError, OSError, MemoryError) as error:
            if self.size == 1:
                raise
            mine = error
        errors, values = zip(*self.gather_all((mine, same)), strict=True)
        try:
            for rank, found in enumerate(errors):
                if found is not None:
                    raise mine if mine and rank == self.rank else found  # with its traceback
        finally:
            # An error refers to this frame, so these would keep the caller's arrays in a cycle.
            del mine, errors, found
        _require_equal(values)

    def require_same(self, values: Mapping[str, object]) -> None:
        """Raise on all ranks unless they agree on `values`. Otherwise they could hang later."""
        _require_equal(self.gather_all(values))

    @cached_property
    def node(self) -> "Communicator":
        """The ranks that share memory with this one."""
        if self.size == 1:
            return self
        return Communicator(self.mpi.Split_type(mpi_module().COMM_TYPE_SHARED, self.rank))

    @cached_property
    def placement(self) -> "Placement":
        from gaugefix.comm.schedules.teams import Placement

        return Placement(self.gather_all(self.node.broadcast(self.rank)))

    @cached_property
    def dispatcher(self) -> "Dispatcher":
        """It selects the algorithm of `sum` from `table`, or else from the user's own table."""
        from gaugefix.comm.dispatch.dispatcher import Dispatcher

        return Dispatcher(self.mpi, self.placement, self.table or shared_table(self))

    @cached_property
    def own_cores(self) -> int:
        """This rank's cores, each divided among the ranks on its node that may run there."""
        mine = usable_cores()
        claims = Counter(core for cores in self.node.gather_all(mine) for core in cores)
        return max(1, int(sum(1 / claims[core] for core in mine) + 1e-9))

    def free_windows(self, keep: Sequence[bool]) -> None:
        """`keep` has an entry for each of `windows`, and must be the same on every rank."""
        for (window, _), kept in zip(self.windows, keep, strict=True):
            if not kept:
                window.Unlock_all()
                window.Free()
        self.windows = list(compress(self.windows, keep))

    def free(self) -> None:
        """Give back all that MPI holds for us. Freeing the user's communicator calls this."""
        self.free_windows(keep=[False] * len(self.windows))
        for part in [*self._subsets.values(), vars(self).get("node"), *self._duplicates]:
            if part is not None and part is not self and not part.freed:
                part.free()
        self.mpi.Free()
        self._freed = True


SERIAL = Communicator()


def communicator(comm: Any) -> Communicator:
    """The `Communicator` for a user's mpi4py communicator, or for None. Collective the first time.

    It is kept as an attribute of the user's, so that MPI frees the two together.
    """
    if comm is None or isinstance(comm, Communicator):
        return comm or SERIAL
    if not hasattr(comm, "Get_attr") or not comm or comm.Is_inter():
        raise SettingsError(f"comm must be an mpi4py intracommunicator or None, not {comm!r}")
    ours: Communicator | None = comm.Get_attr(_attribute())
    if ours is None:
        ours = Communicator(comm.Dup())  # so that our messages never match the user's
        comm.Set_attr(_attribute(), ours)
    return ours


def shared_table(comm: Communicator, path: str | os.PathLike[str] | None = None) -> "Table":
    """The selection table that rank 0 reads. Collective."""
    from gaugefix.comm.dispatch.table import Table
    from gaugefix.comm.dispatch.table_file import read_table

    with comm.together():
        table = read_table(path) if comm.rank == 0 else Table()
    return comm.broadcast(table)


def warm_up(comm: Any) -> None:
    """Run a small broadcast, allgather, allreduce, scan and alltoallv. Collective.

    MPI connects two ranks when they first talk, which would spoil any timing.
    """
    ours = communicator(comm)
    if ours.size == 1:
        return
    one, other, each, from_each = np.ones(1), np.empty(1), np.ones(ours.size), np.empty(ours.size)
    for mpi in [ours.mpi] if comm is ours else [ours.mpi, comm]:
        mpi.Bcast(one)
        mpi.Allgather(one, from_each)
        mpi.Allreduce(one, other)
        mpi.Scan(one, other)
        mpi.Alltoallv([each, [1] * ours.size], [from_each, [1] * ours.size])


def _require_equal(by_rank: Sequence[Mapping[str, object]]) -> None:
    first = by_rank[0]
    for rank, theirs in enumerate(by_rank[1:], start=1):
        for name in {**first, **theirs}:
            if theirs.get(name) != first.get(name):
                raise SettingsError(
                    f"settings differ between ranks: {name} is {first.get(name)!r} on rank 0 "
                    f"and {theirs.get(name)!r} on rank {rank}"
                )


def usable_cores() -> set[int]:
    if hasattr(os, "sched_getaffinity"):
        return os.sched_getaffinity(0)
    return set(range(os.cpu_count() or 1))


@cache
def _attribute() -> int:
    """The key under which a user's communicator holds ours."""

    def free(_comm: object, _key: int, ours: Communicator) -> None:
        # Open MPI 4 calls this for COMM_WORLD late in Finalize, when it has destroyed all windows.
        if not mpi_module().Is_finalized():
            ours.free()

    return int(mpi_module().Comm.Create_keyval(delete_fn=free))
