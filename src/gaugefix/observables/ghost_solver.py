"""G at one momentum: its plane-wave sources, and the choice of the equations that solve them."""

from dataclasses import dataclass

import numpy as np

from gaugefix.conditions.link_trace import LinkTrace
from gaugefix.fft.laplacian import InverseLaplacian
from gaugefix.groups.algebra import Algebra
from gaugefix.groups.su import SU
from gaugefix.kernels.arrays import fill
from gaugefix.kernels.elements import Lists
from gaugefix.kernels.fields import Field, Parameters, Site
from gaugefix.kernels.tracer import Scalar, dot
from gaugefix.linalg import conjugate_gradients, schur
from gaugefix.linalg.equations import Equations, Unreduced, block_width
from gaugefix.linalg.inverses import InverseMaker
from gaugefix.linalg.vectors import VectorSpace
from gaugefix.observables.fixed_field import FixedField
from gaugefix.observables.hopping import Hopping
from gaugefix.observables.momenta import Integers

NO_GHOST = "this field is not at a maximum of F and has no ghost propagator"
_NOT_POSITIVE = f"the Faddeev–Popov operator has negative curvature, so {NO_GHOST}"
# M on a constant mode is of the order of √θ, and the even–odd reduction takes it for zero.
_MOST_THETA_TO_REDUCE = 1e-10


def bytes_per_site(group: SU) -> int:
    """The solver's vectors, and a plane wave with its phases."""
    generators, wave = group.generators, 5 * 8
    width = block_width(generators, 2 * generators)
    most = conjugate_gradients.bytes_per_site(generators, width, parts=1)
    if generators <= schur.MOST_COMPONENTS:
        width = block_width(generators, generators)
        reduced = conjugate_gradients.bytes_per_site(generators, width, parts=2)
        most = max(most, reduced + schur.bytes_per_site(generators, width))
    return most + wave


def sums_per_slice(group: SU) -> int:
    """About six for each component of a block: in its launches' tables, and while they merge."""
    generators = group.generators
    sources = 2 * generators
    if generators > schur.MOST_COMPONENTS:
        sources = block_width(generators, sources)
    return 6 * sources * (generators + 1)


@dataclass(frozen=True)
class _PlaneWave:
    """A source. Each of its components is a combination of cos p·x and sin p·x."""

    wave: Field[list[Scalar]]
    factors: Parameters  # [component, cosine or sine]
    components: int

    def __getitem__(self, site: Site) -> Algebra:
        factors = [self.factors[site, n] for n in range(2 * self.components)]
        return Algebra(dot(self.wave[site], factors[n : n + 2]) for n in range(0, len(factors), 2))


def _equations(
    fixed: FixedField, space: VectorSpace, m: Hopping, inverse: InverseMaker, sources: int
) -> Equations:
    """Reduced to one parity, wherever the preconditioner and the field allow it. Collective."""
    condition = fixed.condition
    generators, sites = condition.group.generators, space.systems.sites
    if (
        inverse is InverseLaplacian
        and fixed.theta <= _MOST_THETA_TO_REDUCE
        and schur.can_reduce(space, m, condition.directions)
    ):
        width = block_width(generators, (sources + 1) // 2, sites / 2)
        return schur.SchurComplement(space, m, width, condition.directions, condition.weights)
    return Unreduced(space, m, block_width(generators, sources, sites))


class PlaneWaveSolver:
    """G at one momentum after another, all `with_sines` or all without. Collective."""

    def __init__(
        self, fixed: FixedField, inverse: InverseMaker, max_iterations: int, with_sines: bool
    ) -> None:
        m, condition = fixed.operator(inverse), fixed.condition
        assert isinstance(condition, LinkTrace)
        self._layout = layout = fixed.layout
        self._generators = generators = condition.group.generators
        # Each source's `factors`.
        self._factors = np.eye(2 * generators)[:: 1 if with_sines else 2]
        single = Hopping(m.links_in_single, condition)
        equations = _equations(fixed, m.space, single, inverse, len(self._factors))
        self._wave = layout.blocked(Lists(2), np.float64)
        self._sources = [
            _PlaneWave(self._wave, layout.parameters(2 * generators, np.float64), generators)
            for _ in range(equations.columns.width * equations.columns.parts.count)
        ]
        self._solver = conjugate_gradients.ConjugateGradients(
            Hopping(fixed.links, condition), equations, self._sources, max_iterations, _NOT_POSITIVE
        )

    def __call__(self, k: Integers) -> float:
        self._set_wave(k)
        total, count = 0.0, len(self._factors)
        for first in range(0, count, len(self._sources)):
            # An odd number leaves a place in the last block, where the first is solved again.
            for number, source in enumerate(self._sources, first):
                fill(source.factors.data, self._factors[number % count])
            total += self._solver.inverse_forms()[: count - first].sum()
        return total / (self._generators * self._layout.lattice.volume)

    def _set_wave(self, k: Integers) -> None:
        layout, extents = self._layout, self._layout.lattice.extents
        p = 2 * np.pi * k / extents
        phases = sum(p_mu * layout.coordinate(mu) for mu, p_mu in enumerate(p))
        wave = np.zeros(self._wave.data.shape)
        wave[: layout.blocks, 0, 0], wave[: layout.blocks, 0, 1] = np.cos(phases), np.sin(phases)
        fill(self._wave.data, wave)
