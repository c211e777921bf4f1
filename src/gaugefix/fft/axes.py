"""The stages of an `fft.Plan`. Each transforms a batch `[component, t, z, y, x]` along its axes."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy.typing import DTypeLike

from gaugefix.comm.collectives.alltoall import Alltoall
from gaugefix.fft.lines import Lines, fourier_line, outer_sum
from gaugefix.fft.passes import Pass
from gaugefix.fft.redistribution import Redistribution, Steps
from gaugefix.kernels.arrays import module_of
from gaugefix.kernels.backend import Backend
from gaugefix.kernels.fields import Array
from gaugefix.lattice.geometry import Lattice
from gaugefix.lattice.grid import shares


class LibraryAxes:
    """Axes that are not split, transformed together by NumPy's FFT or on a GPU by cuFFT."""

    def __init__(self, directions: Sequence[int]) -> None:
        self.mu, self._directions = directions[0], directions

    def bind(self, source: Array, result: Array, inverse: bool) -> Steps:
        fft, axes = module_of(source).fft, sorted(source.ndim - 1 - mu for mu in self._directions)

        def transform(_: object) -> None:
            result[...] = (fft.ifftn if inverse else fft.fftn)(source, axes=axes)

        return [("kernels", transform)] if source.size else []


class KernelAxis:
    """An axis that is not split, transformed by a traced kernel."""

    def __init__(self, backend: Backend | None, lattice: Lattice, mu: int, batch: int) -> None:
        self.mu, self._backend, extents = mu, backend, lattice.local_extents
        self._length, self._stride = extents[mu], math.prod(extents[:mu])
        self._outer = batch * math.prod(extents[mu + 1 :])
        self._starts = self._starts_for(self._length)

    def bind(self, source: Array, result: Array, inverse: bool) -> Steps:
        work = Pass(fourier_line, inverse)
        return [("kernels", work.bind(self._backend, self._lines(source), self._lines(result)))]

    def _lines(self, field: Array) -> Lines:
        return Lines.within(field.reshape(-1), self._starts, self._stride, self._length)

    def _starts_for(self, length: int) -> Array:
        """Where the lines start on a rank that holds `length` points of each."""
        outer = np.arange(self._outer) * length * self._stride
        return outer_sum([outer, np.arange(self._stride)]).astype(np.int32)


class SplitAxis(KernelAxis):
    """An axis that is split over a row of ranks. Collective over the row.

    If `transposing`, the forward transform stops with whole lines, `[component, k, line]`, and
    the inverse starts from them. All the components of a line then go to one rank, and `lines`
    says which lines this rank has. `count` is how many it transforms in a batch.

    With the exchange "shared" nothing is packed. The whole batch lies in `shared_batch`, where the
    other ranks' kernels reach it, and which the stages before and after may use directly.
    """

    def __init__(
        self,
        backend: Backend | None,
        lattice: Lattice,
        mu: int,
        batch: int,
        dtype: DTypeLike,
        exchange: str,
        transposing: bool = False,
    ) -> None:
        super().__init__(backend, lattice, mu, batch)
        self.transposing, row, together = transposing, lattice.row(mu), batch if transposing else 1
        numbers = np.arange(len(self._starts)).reshape(together, -1)
        counts, planes = shares(numbers.shape[1], row.size), lattice.planes[mu]
        self.lines = range(sum(counts[: row.rank]), sum(counts[: row.rank + 1]))
        by_rank = [part.ravel() for part in np.split(numbers, np.cumsum(counts)[:-1], axis=1)]
        taken = [len(part) for part in by_rank]
        self.exchange, self.count = exchange, taken[row.rank]
        self.shared_batch: Array | None = None
        if backend and exchange == "shared":
            self._window = window = Alltoall(row, np.outer(planes, taken), dtype, exchange)
            self.shared_batch = window.outgoing.reshape(batch, *lattice.local_shape)
            pieces = (
                Lines.within(window.outgoing_of(rank), self._starts_for(n), self._stride, n)
                for rank, n in enumerate(planes)
            )
            self._shared_lines = Lines(tuple(p[by_rank[row.rank]].pieces[0] for p in pieces))
        else:
            self._starts = self._starts[np.concatenate(by_rank)]
            self._redistribution = Redistribution(backend, row, planes, taken, (), dtype, exchange)
            self.exchange = self._redistribution.exchange

    def bind(self, source: Array, result: Array, inverse: bool) -> Steps:
        from_whole, to_whole = self.transposing and inverse, self.transposing and not inverse
        work, shared = partial(Pass(fourier_line, inverse).bind, self._backend), self.shared_batch
        lines_of = self._lines if shared is None else lambda _: self._shared_lines
        before = _whole_lines(source) if from_whole else lines_of(source)
        after = _whole_lines(result) if to_whole else lines_of(result)
        if shared is None:
            return self._redistribution.bind(
                work, before, after, from_whole=from_whole, to_whole=to_whole
            )
        window = self._window
        barrier: Steps = [("all-to-all", lambda _: window.synchronise())]
        steps: Steps = [*barrier, ("kernels", work(before, after)), *barrier]
        if not from_whole and source is not shared:
            steps.insert(0, ("pack", lambda _: np.copyto(shared, source)))
        if not to_whole and result is not shared:
            steps.append(("unpack", lambda _: np.copyto(result, shared)))
        return steps


def _whole_lines(spectrum: Array) -> Lines:
    components, length, count = spectrum.shape
    starts = outer_sum([np.arange(components) * length * count, np.arange(count)])
    return Lines.within(spectrum.reshape(-1), starts, count, length)
