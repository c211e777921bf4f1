"""The ghost propagator from plane-wave sources (Cucchieri, Nucl. Phys. B 508 (1997) 353).

    G(p) = Σ_a Σ_x,y exp(−ip·(x − y)) M⁻¹(a, x; a, y) / ((N² − 1) V),

with M inverted on the fields that have no constant mode. M is real and symmetric, so this takes a
cosine and a sine for each generator. In Coulomb gauge, G is the mean over slices of volume V.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from gaugefix.conditions.link_trace import LinkTrace
from gaugefix.errors import FieldError, SettingsError
from gaugefix.fft.laplacian import InverseLaplacian
from gaugefix.groups.algebra import Algebra
from gaugefix.groups.su import SU
from gaugefix.kernels.arrays import fill
from gaugefix.kernels.backend import Floats
from gaugefix.kernels.elements import Lists
from gaugefix.kernels.fields import Field, Parameters, Site
from gaugefix.kernels.tracer import Scalar, dot
from gaugefix.lattice.geometry import dotted
from gaugefix.linalg import conjugate_gradients, schur
from gaugefix.linalg.equations import Equations, Unreduced, block_width
from gaugefix.linalg.inverses import InverseMaker
from gaugefix.observables.fixed_field import FixedField
from gaugefix.observables.hopping import Hopping
from gaugefix.observables.momenta import Integers, Momenta
from gaugefix.options import FROM_ONE, require_number

_NO_GHOST = "this field is not at a maximum of F and has no ghost propagator"
_NOT_POSITIVE = f"the Faddeev–Popov operator has negative curvature, so {_NO_GHOST}"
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


@dataclass(frozen=True)
class _PlaneWave:
    """A source. Each of its components is a combination of cos p·x and sin p·x."""

    wave: Field[list[Scalar]]
    factors: Parameters  # [component, cosine or sine]
    components: int

    def __getitem__(self, site: Site) -> Algebra:
        factors = [self.factors[site, n] for n in range(2 * self.components)]
        return Algebra(dot(self.wave[site], factors[n : n + 2]) for n in range(0, len(factors), 2))


class _PlaneWaveSolver:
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
        space, single, count = m.space, Hopping(m.in_single.links, condition), len(self._factors)
        equations: Equations
        if (
            inverse is InverseLaplacian
            and fixed.theta <= _MOST_THETA_TO_REDUCE
            and schur.can_reduce(space, single, condition.directions)
        ):
            width = block_width(generators, (count + 1) // 2, space.systems.sites / 2)
            hops = condition.directions, condition.weights
            equations = schur.SchurComplement(space, single, width, *hops)
        else:
            equations = Unreduced(
                space, single, block_width(generators, count, space.systems.sites)
            )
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
        period = np.lcm.reduce(extents)
        steps = sum(k[mu] * (period // n) * layout.coordinate(mu) for mu, n in enumerate(extents))
        phases = 2 * np.pi * np.arange(period) / period
        wave = np.zeros(self._wave.data.shape)
        for n, values in enumerate([np.cos(phases), np.sin(phases)]):
            wave[: layout.blocks, 0, n] = values[steps % period]
        fill(self._wave.data, wave)


def ghost(
    fixed: FixedField,
    inverse: InverseMaker,
    max_iterations: int,
    momenta: ArrayLike | None,
    all_equivalent: bool,
    cylinder: float | None = None,
) -> tuple[Integers, Integers, Floats]:
    """Each class of `source_momenta`: its representative, its size and its mean G. Collective."""
    lattice, symmetries = fixed.layout.lattice, fixed.momenta()
    with lattice.comm.together(max_iterations=max_iterations):
        require_number("max_iterations", max_iterations, int, FROM_ONE)
        classes = source_momenta(symmetries, momenta, all_equivalent, cylinder)
    lattice.comm.require_same({"`momenta`": [members.tolist() for members in classes]})
    # G(−p) = G(p), and where the two are the same momentum there is no sine.
    halves = [
        sorted({max(tuple(k), tuple(-k % lattice.extents)) for k in members}) for members in classes
    ]
    values: dict[tuple[int, ...], float] = {}
    for with_sines in (True, False):
        chosen = [k for half in halves for k in half if _has_sine(k, lattice.extents) == with_sines]
        if chosen:
            solve = _PlaneWaveSolver(fixed, inverse, max_iterations, with_sines)
            values |= {k: solve(np.array(k)) for k in chosen}
            del solve  # before the next takes its memory
    labels = symmetries.representative(np.array([members[0] for members in classes]))
    means = [np.mean([values[k] for k in half]) for half in halves]
    return labels, np.array([*map(len, classes)]), np.array(means)


def _has_sine(k: Sequence[int], extents: Sequence[int]) -> bool:
    return any(2 * n % extent for n, extent in zip(k, extents, strict=True))


def positive_eigenvalue(fixed: FixedField, inverse: InverseMaker, max_iterations: int) -> float:
    """M's lowest, having refused a field that has no ghost propagator. Collective."""
    fixed.momenta()
    if (lowest := fixed.operator(inverse).lowest_eigenvalue(max_iterations)) <= 0:
        raise FieldError(f"the lowest Faddeev–Popov eigenvalue is {lowest:.6g}, so {_NO_GHOST}")
    return lowest


def source_momenta(
    symmetries: Momenta, momenta: ArrayLike | None, all_equivalent: bool, cylinder: float | None
) -> list[Integers]:
    """The momenta to average for each row of the result. −p comes with p."""
    k = symmetries.ladder() if momenta is None else _checked(momenta, symmetries)
    if cylinder is not None and not len(k := k[symmetries.in_cylinder(k, cylinder)]):
        raise SettingsError(f"no momentum lies within `cylinder={cylinder:g}`")
    k = np.unique(np.concatenate([k, -k]) % symmetries.extents, axis=0)
    labels = symmetries.representative(k)
    return [
        symmetries.equivalents(label) if all_equivalent else k[(labels == label).all(axis=1)]
        for label in symmetries.in_order(labels)
    ]


def _checked(momenta: ArrayLike, symmetries: Momenta) -> Integers:
    condition, time = symmetries.condition, symmetries.condition.slice_axis
    count = {2: "two", 3: "three", 4: "four"}[len(condition.axes)]
    wrong = SettingsError(
        f"`momenta` must be rows of {count} integers ({', '.join(condition.axes)}), not {momenta!r}"
    )
    try:
        k = np.atleast_2d(momenta)
    except ValueError:
        raise wrong from None
    if k.dtype.kind not in "iu" or k.shape[1:] != (len(condition.axes),) or not len(k):
        raise wrong
    for row in (k := k.astype(np.int64)):
        if condition.per_slice and row[time]:
            raise SettingsError(
                f"the momentum {dotted(row)} must be 0 along {condition.axes[time]}, since "
                f"{condition.title}'s propagator is at equal times"
            )
        if not (row % symmetries.extents).any():
            raise SettingsError(f"the momentum {dotted(row)} is zero, where G does not exist")
    return k
