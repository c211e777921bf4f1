"""An all-to-all between two buffers, planned once, that runs in either direction."""

from collections.abc import Callable
from functools import partial
from typing import TypeAlias
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import DTypeLike, NDArray

from gaugefix.comm.collectives.window import Window, why_not_shared
from gaugefix.comm.communicator import Communicator, warm_up
from gaugefix.comm.dispatch.runner import Runner
from gaugefix.comm.dispatch.table import Table
from gaugefix.comm.mpi import LARGEST_MESSAGE
from gaugefix.comm.schedules import algorithms
from gaugefix.comm.schedules.part import Part
from gaugefix.comm.schedules.steps import packed
from gaugefix.errors import SettingsError
from gaugefix.kernels.fields import Array
from gaugefix.tuning.timing import best_time, fastest

EXCHANGES = (*algorithms("alltoall"), "shared")
FORWARDING = ("bruck", "aggregated")  # they trade copies for fewer messages
_LONGEST_FORWARDED_BLOCK = 2**16  # bytes; for longer blocks, the copies cost more

Counts: TypeAlias = NDArray[np.int64]

_winners: WeakKeyDictionary[Communicator, dict[object, str]] = WeakKeyDictionary()


def require_exchange(name: str) -> None:
    if name not in (choices := (*EXCHANGES, "auto")):
        raise SettingsError(f"unknown exchange {name!r}; choose from {', '.join(choices)}")


def worth_timing(comm: Communicator, longest_block: int) -> list[str]:
    """The exchanges that "auto" tries, for blocks of up to `longest_block` bytes. Collective.

    With a table, those are only its choice and "shared", which tables do not cover.
    """
    table, ranks_per_node = comm.table or Table(), comm.placement.ranks_per_node
    if row := table.row_for("alltoall", ranks_per_node, comm.size):
        return [row.algorithm_for(longest_block), "shared"]
    long = longest_block > _LONGEST_FORWARDED_BLOCK
    return [name for name in EXCHANGES if not (long and name in FORWARDING)]


class Alltoall:
    """A planned all-to-all, with its two buffers. Collective, with the same arguments on all ranks.

    `forward()` sends `counts[a, b]` elements from a's `outgoing` to b's `incoming`, packed in rank
    order, and `backward()` does the reverse. "auto" times the algorithms that are `worth_timing`.
    """

    def __init__(
        self, comm: Communicator, counts: Counts, dtype: DTypeLike, algorithm: str = "auto"
    ) -> None:
        self._comm, self._counts, self._dtype = comm, np.asarray(counts), np.dtype(dtype)
        self._window: Window | None = None
        require_exchange(algorithm)
        self.algorithm = self._automatic_choice() if algorithm == "auto" else algorithm
        if reason := self._why_not(self.algorithm):
            raise SettingsError(f"the exchange {algorithm!r} cannot be used: {reason}")
        self._prepare()

    def _prepare(self) -> None:
        """Allocate the buffers, and plan both directions."""
        comm, counts, dtype = self._comm, self._counts, self._dtype
        sent, received = counts.sum(axis=1), counts.sum(axis=0)
        if self.algorithm == "shared" and comm.size > 1:
            self._window = Window(comm, ((sent + received) * dtype.itemsize).tolist())
            parts = [part.view(dtype) for part in self._window.parts]
            self._outgoing = [part[:n] for part, n in zip(parts, sent, strict=True)]
            incoming = [part[n:] for part, n in zip(parts, sent, strict=True)]
            self.outgoing, self.incoming = self._outgoing[comm.rank], incoming[comm.rank]
            self.forward = self._fetching(self._window, counts, self._outgoing, self.incoming)
            self.backward = self._fetching(self._window, counts.T, incoming, self.outgoing)
        else:
            self.outgoing = np.zeros(sent[comm.rank], dtype)
            self.incoming = np.zeros(received[comm.rank], dtype)
            self.forward = self._by_messages(counts, self.outgoing, self.incoming)
            self.backward = self._by_messages(counts.T, self.incoming, self.outgoing)

    def outgoing_of(self, rank: int) -> Array:
        """With "shared", any rank's buffer, to use between two calls of `synchronise`."""
        return self.outgoing if rank == self._comm.rank else self._outgoing[rank]

    def synchronise(self) -> None:
        """With "shared", wait until every rank's writes can be seen. Otherwise do nothing."""
        if self._window is not None:
            self._window.synchronise()

    def _why_not(self, algorithm: str) -> str | None:
        counts, size = self._counts, self._dtype.itemsize
        if self._comm.size == 1:
            return None
        if algorithm == "shared":
            return why_not_shared(self._comm, 2 * int(counts.sum()) * size)
        most = max(counts.sum(axis=0).max(), counts.sum(axis=1).max())
        if algorithm == "native" and (most >= 2**31 or counts.max() * size > LARGEST_MESSAGE):
            return "its messages are too long for some MPI libraries"
        return None

    def _automatic_choice(self) -> str:
        comm, counts, dtype = self._comm, self._counts, self._dtype
        winners, key = _winners.setdefault(comm, {}), (counts.tobytes(), dtype)
        if comm.size == 1:
            return "pairwise"
        if key not in winners:
            warm_up(comm)
            times = {}
            for name in worth_timing(comm, int(counts.max()) * dtype.itemsize):
                if not self._why_not(name):
                    trial = Alltoall(comm, counts, dtype, name)
                    trial.outgoing[...] = 1  # untouched pages would all be one page of zeros
                    times[name] = best_time(trial.forward)
                    del trial
            winners[key] = fastest(comm.gather_all(times), times) if times else "pairwise"
        return winners[key]

    def _by_messages(self, counts: Counts, send: Array, receive: Array) -> Callable[[], None]:
        comm = self._comm
        sent, received = counts[comm.rank].tolist(), counts[:, comm.rank].tolist()
        if self.algorithm == "native" and comm.size > 1:
            return lambda: comm.mpi.Alltoallv([send, sent], [receive, received])
        spans = packed("send", sent), packed("receive", received)
        part = Part(comm.rank, comm.placement, *spans, 0, self._dtype.itemsize, counts.item)
        run = Runner(comm.mpi, "alltoall", "ring" if comm.size == 1 else self.algorithm, part)
        scratch = np.empty(run.scratch_bytes, np.uint8)
        return partial(run, send.view(np.uint8), receive.view(np.uint8), scratch)

    def _fetching(
        self, window: Window, counts: Counts, sources: list[Array], receive: Array
    ) -> Callable[[], None]:
        """The exchange "shared": copy this rank's block out of every rank's part of the window."""
        me = self._comm.rank
        blocks = [
            source[row[:me].sum() :][: row[me]] for source, row in zip(sources, counts, strict=True)
        ]

        def fetch() -> None:
            window.synchronise()
            np.concatenate(blocks, out=receive)
            window.synchronise()

        return fetch
