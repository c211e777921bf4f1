"""The Fourier preconditioner: multiply an su(N) field by 1/p̂², and drop the zero mode."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

import numpy as np

from gaugefix.errors import SettingsError
from gaugefix.fft.lines import Lines, momentum_squared, outer_sum
from gaugefix.fft.real_axis import RealAxis
from gaugefix.fft.redistribution import DistributedPass, Redistribution
from gaugefix.groups.algebra import Algebra
from gaugefix.groups.forms import Algebras
from gaugefix.kernels.backend import Floats, Launch, Mask
from gaugefix.kernels.fields import Array, SiteField
from gaugefix.kernels.sums import Sums
from gaugefix.kernels.tracer import Scalar
from gaugefix.lattice.grid import shares
from gaugefix.lattice.layout import Layout

_CACHE_LINE = 16  # reals

Work: TypeAlias = Callable[[Lines, Lines, Array], Launch]  # binds a pass to source, result, groups


def padded_width(components: int) -> int:
    """The reals that the preconditioner keeps for a site: whole vectors of four or eight."""
    return 4 if components <= 4 else components + -components % 8


@dataclass(frozen=True)
class PaddedAlgebras:
    """Elements of su(N) as their components, followed by zeros up to `reals`."""

    components: int
    reals: int

    def decode(self, reals: Sequence[Scalar]) -> Algebra:
        return Algebra(reals[: self.components])

    def encode(self, value: Algebra) -> Sequence[Scalar]:
        return [*value.components, *[0.0] * (self.reals - self.components)]


class InverseLaplacian:
    """The operator `result` = `source` / p̂², on each slice or on the whole lattice.

    p̂² = Σ_mu weights[mu] 4 sin²(p_mu / 2). A pass transforms each axis but the last. One more
    transforms that, divides, and transforms it back, and then the others are undone in reverse.

    Both fields are in single precision with a site's components together. The lanes of a
    transform are reals that lie side by side on different lines, so lanes are never mixed.
    Collective over the fixed directions.

    The launches in `head`, `middle` and `tail` do the work, in that order. Those in `head` and
    `tail` stay within slices, so a caller may chain them to its own kernels while a slice is in
    cache. One launch sums this rank's share of source · result.
    """

    drops_constants = True

    def __init__(
        self,
        layout: Layout,
        algebras: Algebras,
        per_slice: bool,
        weights: Sequence[float] = (1.0, 1.0, 1.0, 1.0),
        in_place: bool = False,
    ) -> None:
        self._layout, self._backend, self._weights = layout, layout.backend, weights
        lattice = layout.lattice
        self._directions = layout.axes[1:] if per_slice else layout.axes
        shape = [lattice.local_extents[mu] for mu in layout.axes]
        self._width = width = padded_width(algebras.reals)
        if width == 4:  # several sites make up a vector, so rows are padded with empty sites
            shape[-1] += -shape[-1] % (_CACHE_LINE // width)
        self._row = shape[-1]
        self.strides = dict(zip(layout.axes, padded_strides(shape, width), strict=True))
        numbers = layout.numbered([self.strides[mu] for mu in lattice.directions])
        size = (1, shape[0] * self.strides[layout.slice_axis], width)
        element = PaddedAlgebras(algebras.reals, width)
        self.source = SiteField(self._backend.zeros(size, np.float32), element, numbers)
        self.result = self.source
        if not in_place:
            self.result = SiteField(self._backend.zeros(size, np.float32), element, numbers)
        self._redistributions: dict[int, Redistribution] = {}
        self._most_lanes = max(8, self._backend.lanes)
        self._axes = [RealAxis(self._backend, extent) for extent in lattice.extents]

        # The last axis goes there and back in one pass, so let it be the one that is hardest to
        # transform, or else the slowest, which ranks share first. The order decides the rounding,
        # so it must not depend on the grid.
        last, *others = sorted(self._directions, key=lambda mu: -self._axes[mu].difficulty)
        passes = [(mu, "forward") for mu in others[::-1]]
        passes += [(last, "solve"), *((mu, "backward") for mu in others)]
        self.head: list[Launch] = []
        self.middle: list[Launch] = []
        within_slices: list[Launch] = []
        for number, (mu, job) in enumerate(passes):
            by_slice = mu != layout.slice_axis and (per_slice or job != "solve")
            launch = self._pass(mu, self.result if number else self.source, job, by_slice)
            if by_slice and lattice.owners_along(mu) == 1:
                within_slices.append(launch)
                continue
            (self.middle if self.middle else self.head).extend(self._chained(within_slices))
            self.middle.append(launch)
            within_slices = []
        self.tail = self._chained(within_slices)
        if not self.middle:
            self.head, self.tail = self.tail, []
        self.steps = [*self.head, *self.middle, *self.tail]

    def __call__(self, active: Mask | None = None) -> Sums:
        """Return the sum as `[slice, 1, word]`, or as `[1, 1, word]` for the whole lattice."""
        (sums,) = [sums for step in self.steps if (sums := step(active)).shape[1]]
        return sums

    def _chained(self, launches: list[Launch]) -> list[Launch]:
        return [self._backend.chain(launches)] if launches else []

    def _pass(self, mu: int, start: SiteField[Algebra], job: str, by_slice: bool) -> Launch:
        """Bind a pass along mu from `start` to `result`. `job` is forward, solve or backward."""
        layout, lattice = self._layout, self._layout.lattice
        outer, width = [nu for nu in layout.axes[:-1] if nu != mu], self._width
        is_split = lattice.owners_along(mu) > 1
        # A run is the reals that lie side by side on different lines: a site's, or a whole row's.
        run = width if mu == layout.axes[-1] else width * self._row
        most = 8 if is_split else self._most_lanes  # a row's ranks must agree, whatever their CPUs
        lanes = math.gcd(most, run, *(width * self.strides[nu] for nu in (mu, *outer)))
        strides = {nu: width * self.strides[nu] // lanes for nu in (mu, *outer)}
        offsets = [np.arange(lattice.local_extents[nu]) * strides[nu] for nu in outer]
        starts = outer_sum([*offsets, np.arange(run // lanes)])
        groups = layout.slices if by_slice else 1
        group_starts = np.arange(groups + 1) * (len(starts) // groups)
        source, result = (
            Lines.within(f.data.reshape(-1, lanes), starts, strides[mu], lattice.local_extents[mu])
            for f in (start, self.result)
        )
        over_ranks = self._redistribution(mu, len(starts), lanes) if is_split else None
        axis = self._axes[mu]
        work: Work = axis.forward if job == "forward" else axis.backward
        if job == "solve":
            work = self._solver(mu, lanes, over_ranks.own if over_ranks else slice(None))
        if over_ranks is None:
            return work(source, result, group_starts)
        return DistributedPass(over_ranks.bind(work, source, result, group_starts))

    def _solver(self, mu: int, lanes: int, own: slice) -> Work:
        """The pass that goes there and back along mu, on this rank's `own` lines."""
        return partial(self._axes[mu].solve, self._constants(mu, lanes)[own])

    def _redistribution(self, mu: int, lines: int, lanes: int) -> Redistribution:
        """That of this rank's row along mu, which all the passes along mu share."""
        if mu not in self._redistributions:
            lattice, meter = self._layout.lattice, self._backend.meter
            row, case = lattice.team([mu]), f"exchange along {lattice.axis_names[mu]}"
            planes, counts = lattice.planes[mu][: row.size], shares(lines, row.size)
            using = partial(
                Redistribution, self._backend, row, planes, counts, (lanes,), np.float32
            )
            pinned = row.broadcast(meter.pinned.get(case, "auto"))  # the ranks must agree
            try:
                made = using(pinned)
            except SettingsError:
                # "shared" may suit some rows and not others. An error in this row alone would
                # leave the others waiting, and the exchange does not change the result.
                made = using("auto")
            self._redistributions[mu], meter.choices[case] = made, made.exchange
        return self._redistributions[mu]

    def _constants(self, mu: int, lanes: int) -> Array:
        """`[line, 2, lane]`: the other axes' p̂² and the normalisation, both over mu's weight."""
        lattice = self._layout.lattice
        momenta = [
            squares * (self._weights[nu] if nu in self._directions else 0.0)
            for nu, squares in self._other_momenta(mu).items()
        ]
        other_axes = np.repeat(outer_sum(momenta), self._width).reshape(-1, lanes)
        norm = 1 / math.prod(lattice.extents[nu] for nu in self._directions)
        constants = np.stack([other_axes, np.full_like(other_axes, norm)], 1, dtype=np.float32)
        return constants / np.float32(self._weights[mu])

    def _other_momenta(self, mu: int) -> dict[int, Floats]:
        """4 sin²(p / 2) at this rank's points of each axis but mu, once that is transformed."""
        lattice, axes = self._layout.lattice, self._layout.axes
        momenta = {
            nu: momentum_squared(lattice.extents[nu])[
                self._axes[nu].momenta[lattice.local_slices[-1 - nu]]
            ]
            for nu in axes
            if nu != mu
        }
        if mu != axes[-1]:  # any value serves an empty site
            momenta[axes[-1]] = np.resize(momenta[axes[-1]], self._row)
        return momenta


def padded_strides(shape: Sequence[int], width: int) -> list[int]:
    """Strides in sites. A multiple of 1 kB would put a whole line into a few cache sets."""
    strides, gap = [1], _CACHE_LINE // math.gcd(_CACHE_LINE, width)
    for extent in shape[:0:-1]:
        stride = strides[0] * extent
        strides.insert(0, stride + gap * (4 * width * stride % 1024 == 0))
    return strides
