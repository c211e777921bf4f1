"""A multigrid cycle for the Laplacian A, which stands in for 1/p̂² and sends far less.

    z₁ = S r                       a damped Jacobi step
    e  = P (PᵀA P)⁻¹ Pᵀ (r − A z₁)   the correction from the coarse lattice
    z₂ = z₁ + e
    z  = z₂ + S (r − A z₂)         another Jacobi step

P interpolates linearly, and S is a number. With the residual s = (1 − S A) r, that is

    z = S (r + s) + (1 − S A) e,

which is symmetric in r. It is positive, since S A < 2, for any coarse inverse that is not negative.
That inverse is exact, by FFT, or on a large lattice one more such cycle.

What travels between ranks in 16 bits is rounded so on every site, so that the grid does not show.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from gaugefix.fft.laplacian import padded_width
from gaugefix.fft.stencils import InverseStencil
from gaugefix.groups.forms import Algebras
from gaugefix.kernels.backend import Launch, Mask
from gaugefix.kernels.fields import Site
from gaugefix.kernels.sums import Sums
from gaugefix.kernels.tracer import Scalar, to_bfloat16
from gaugefix.lattice.layout import Layout
from gaugefix.linalg.multigrid.boxes import Boxes, Planes, Runs, Star, Values
from gaugefix.linalg.multigrid.coarse_lattice import CoarseLattice, CoarseSolver
from gaugefix.linalg.multigrid.coarsening import (
    coarse_weights,
    coarsened,
    coarsenings,
    coupling,
    galerkin_symbol,
)
from gaugefix.linalg.multigrid.transfers import interpolation, restriction

# For each level, the Jacobi steps' damping and gain. On the coarse one, short waves of PᵀA P are
# much softer than those of the Laplacian that stands in for it, so they need longer steps.
_SMOOTHING = [(0.85, 1.0), (1.0, 1.6)]
_TABLE_BYTES = 16  # a site
_rounded = np.frompyfunc(to_bfloat16, 1, 1)


@dataclass(frozen=True)
class Jacobi:
    """Damped Jacobi steps for A = Σ_mu weights[mu] (2 − shift up − shift down)."""

    weights: tuple[float, ...]
    damping: float
    gain: float  # on the part of z that does not come from the coarse lattice

    @property
    def step(self) -> float:
        """S."""
        return self.damping / (2 * sum(self.weights)) if self.weights else 0.0

    def smoothed(self, centre: Values, neighbours: Sequence[Values]) -> Values:
        """(1 − S A) v, from v and the sum of its two neighbours along each axis."""
        total: Values = centre * (1 - self.damping)
        for weight, both in zip(self.weights, neighbours, strict=True):
            total = total + both * (self.step * weight)
        return total


def residual_at(site: Site, jacobi: Jacobi, r: Star, s: Runs) -> None:
    neighbours = [_rounded(up[site]) + _rounded(down[site]) for up, down in r.neighbours]
    s[site] = jacobi.smoothed(r.centre[site], neighbours)


def solution_at(
    site: Site, jacobi: Jacobi, summed: bool, r: Runs, s: Runs, e: Star, z: Runs
) -> list[Scalar]:
    source, neighbours = r[site], [up[site] + down[site] for up, down in e.neighbours]
    solution = (source + s[site]) * (jacobi.gain * jacobi.step) + jacobi.smoothed(
        e.centre[site], neighbours
    )
    z[site] = solution
    # The sites of a run are not added up here, since the runs depend on the grid.
    return list(source * solution) if summed else []


class Cycle:
    """The operator from `source` to `result`, on each slice or on the whole lattice.

    It gives the same bits on any grid of ranks. Its `steps` do the work, and the last one sums this
    rank's share of source · result, unless this cycle is on a coarse `level` of another. Collective
    over the fixed directions, among the ranks with sites.
    """

    drops_constants = False

    def __init__(
        self,
        layout: Layout,
        algebras: Algebras,
        per_slice: bool,
        weights: Sequence[float] = (1.0, 1.0, 1.0, 1.0),
        in_place: bool = False,
        level: int = 0,
    ) -> None:
        boxes, extents = Boxes(layout, algebras, per_slice), layout.lattice.extents
        coupled = coupling(extents, boxes.directions, weights)
        jacobi, axes = (
            Jacobi(tuple(coupled.values()), *_SMOOTHING[level]),
            coarsened(extents, coupled),
        )
        last = level or coarsenings(math.prod(extents[mu] for mu in boxes.directions)) == 1

        def solver(coarse: Layout) -> CoarseSolver:
            if last:
                symbol = partial(galerkin_symbol, axes, coupled)
                return InverseStencil(coarse, algebras, per_slice, symbol)
            return Cycle(coarse, algebras, per_slice, coarse_weights(axes, weights), True, level=1)

        def residual(planes: Planes, across: int | None = None) -> Sequence[Launch]:
            star = r.at(planes).star(coupled)
            return boxes.bind(residual_at, jacobi, star, s.at(planes), across=across)

        coarse = CoarseLattice(boxes, axes, solver)
        r, halo = boxes.with_halo()
        s, restrict = restriction(boxes, axes, coarse)
        e, interpolate = interpolation(boxes, axes, coarse)
        z = r if in_place else boxes.new(r.planes)
        interior, border = boxes.interior_and_border()
        self.source, self.strides = boxes.as_field(r), r.strides
        self.result = self.source if in_place else boxes.as_field(z)
        [solution] = boxes.bind(solution_at, jacobi, not level, r, s, e.star(coupled), z)
        if not level:
            solution.merge_sums()
        self.steps: list[Launch] = [
            *boxes.travelling(halo, *residual(interior)),
            *(launch for mu, faces in border for launch in residual(faces, across=mu)),
            *restrict,
            *coarse.solve,
            *interpolate,
            solution,
        ]
        # As `InverseLaplacian` groups its launches. None of these is chained to a method's kernels.
        self.head, self.middle, self.tail = list[Launch](), self.steps, list[Launch]()

    @staticmethod
    def bytes_per_site(algebras: Algebras) -> int:
        """s in 16 bits, e, and the fields on the way down and up, which halve in turn."""
        return 2 * (2 + 4) * padded_width(algebras.reals) + _TABLE_BYTES

    def __call__(self, active: Mask | None = None) -> Sums:
        """Return the sum as `[slice, 1, word]`, or as `[1, 1, word]` for the whole lattice."""
        return [step(active) for step in self.steps][-1]
