"""Passes along an axis that is split over a row of ranks, which first need whole lines."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, cast

import numpy as np
from numpy.typing import DTypeLike

from gaugefix.comm.communicator import Communicator
from gaugefix.fft.lines import Lines, copy_line
from gaugefix.fft.passes import Pass
from gaugefix.kernels.backend import Backend, Launch, Mask, Pending, Queueing, Step, queued
from gaugefix.kernels.fields import Array

# What to run in turn, each with the name of its phase.
Steps: TypeAlias = list[tuple[str, Step]]


@dataclass
class DistributedPass(Queueing):
    """A redistribution's steps as one launch, with the sums of its kernels."""

    phases: Steps

    def queue(self, active: Mask | None) -> Pending:
        return {phase: queued(cast(Launch, step), active) for phase, step in self.phases}["kernels"]

    def steps(self) -> Sequence[Step]:
        return [step for _, step in self.phases]


class Redistribution:
    """The all-to-all that gives each rank of a row some whole lines, and the one that returns them.

    Rank r holds `planes[r]` points of every line, and takes the next `counts[r]` lines. A point
    is an array of shape `point`. Kernels read the pieces of a line where they arrive, or with the
    exchange "shared" where their owners packed them. A rank's own piece of its own lines is never
    copied. Without a back end, the buffers are on the GPU. Collective over the row.

    `own` is the slice of the lines that this rank takes, and `exchange` the algorithm in use.
    """

    def __init__(
        self,
        backend: Backend | None,
        row: Communicator,
        planes: Sequence[int],
        counts: Sequence[int],
        point: tuple[int, ...],
        dtype: DTypeLike,
        exchange: str,
    ) -> None:
        self._backend, me = backend, row.rank
        self.own = slice(sum(counts[:me]), sum(counts[: me + 1]))
        self._others = np.delete(np.arange(sum(counts)), self.own)
        points = np.outer(planes, counts) * (1 - np.eye(row.size, dtype=int))
        # Imported here, since one process redistributes nothing and should start quickly.
        from gaugefix.comm.collectives.alltoall import Alltoall
        from gaugefix.comm.collectives.device_alltoall import DeviceAlltoall
        from gaugefix.comm.collectives.window import why_not_shared

        kind = Alltoall if backend and backend.device_type == "cpu" else DeviceAlltoall
        sizes = points * np.prod(point, dtype=int)
        # Here "shared" moves nothing at all, so there is no need to time it against messages.
        if kind is Alltoall and exchange == "auto" and row.size > 1:
            room = 2 * int(sizes.sum()) * np.dtype(dtype).itemsize
            exchange = "auto" if why_not_shared(row, room) else "shared"
        self._alltoall = alltoall = kind(row, sizes, dtype, exchange)
        self.exchange = alltoall.algorithm

        def packed(buffer: Array, skip: int, count: int, length: int) -> Lines:
            starts = skip + np.arange(count) * length
            return Lines.within(buffer.reshape(-1, *point), starts, 1, length)

        def from_rank(rank: int) -> Lines:
            buffer, skip = alltoall.incoming, points[:rank, me].sum()
            if self.exchange == "shared":
                buffer, skip = alltoall.outgoing_of(rank), points[rank, :me].sum()
            return packed(buffer, skip, counts[me], planes[rank])

        self._leaving = packed(alltoall.outgoing, 0, len(self._others), planes[me])
        self._before = [from_rank(rank).pieces[0] for rank in range(me)]
        self._after = [from_rank(rank).pieces[0] for rank in range(me + 1, row.size)]

    def bind(
        self,
        work: Callable[[Lines, Lines, Any], Launch],
        source: Lines,
        result: Lines,
        groups: Array | None = None,
        *,
        from_whole: bool = False,
        to_whole: bool = False,
    ) -> Steps:
        """Bind `work(source, result, groups)`, given this rank's piece of all the lines.

        The steps pack, exchange, run `work` on whole lines, exchange back, and unpack. With
        `from_whole` the source is already this rank's whole lines, so the first two are left out.
        With `to_whole` the result stays so, and the last two are.
        """
        backend, alltoall, others, own = self._backend, self._alltoall, self._others, self.own
        leaving = None if groups is None else np.searchsorted(others, groups)
        staying = None if groups is None else np.clip(groups, own.start, own.stop) - own.start
        # With "shared" nothing travels, and the ranks only wait for each other.
        shared = self.exchange == "shared"
        there = alltoall.synchronise if shared or from_whole else alltoall.forward
        back = alltoall.synchronise if shared or to_whole else alltoall.backward
        before = source if from_whole else self._whole(source)
        after = result if to_whole else self._whole(result)
        steps: Steps = [
            ("all-to-all", lambda _: there()),
            ("kernels", work(before, after, staying)),
            ("all-to-all", lambda _: back()),
        ]
        copy = Pass(copy_line)
        if not from_whole:
            steps.insert(0, ("pack", copy.bind(backend, source[others], self._leaving, leaving)))
        if not to_whole:
            steps.append(("unpack", copy.bind(backend, self._leaving, result[others], leaving)))
        return steps

    def _whole(self, lines: Lines) -> Lines:
        return Lines((*self._before, *lines[self.own].pieces, *self._after))
