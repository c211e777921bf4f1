"""Power spectra of the potential A_mu(x), averaged over each class of equivalent momenta."""

import math
from collections.abc import Iterable, Sequence
from itertools import zip_longest

import numpy as np

from gaugefix.fft.plan import Plan
from gaugefix.groups.algebra import Algebra
from gaugefix.groups.su import SU
from gaugefix.kernels.arrays import on_host
from gaugefix.kernels.backend import Floats, Launch
from gaugefix.kernels.elements import REALS, Lists
from gaugefix.kernels.fields import Field, Parameters, Site
from gaugefix.kernels.tracer import Scalar, dot
from gaugefix.lattice.links import Links
from gaugefix.observables.fixed_field import FixedField
from gaugefix.observables.momenta import Integers, Momenta


def bytes_per_site(group: SU) -> int:
    """The spectrum and the plan's two buffers, then the power and its classes."""
    return 3 * 16 * _pairs(group) + 48


def _pairs(group: SU) -> int:
    """Two real fields travel as one complex one, which moves power between p and −p only."""
    return math.ceil(group.generators / 2)


def potential_at(site: Site, links: Links, mu: int, pairs: Field[list[Scalar]]) -> None:
    _store(site, Algebra.of_difference(links[site, mu]), pairs)


def divergence_at(
    site: Site, links: Links, weights: tuple[tuple[int, float], ...], pairs: Field[list[Scalar]]
) -> None:
    """A backward difference of links, which carries the phase of their midpoints."""
    first, *rest = ((links[site, mu] - links[site.down(mu), mu]) * w for mu, w in weights)
    _store(site, Algebra.of_difference(sum(rest, first)), pairs)


def _store(site: Site, value: Algebra, pairs: Field[list[Scalar]]) -> None:
    a = value.components
    for n, pair in enumerate(zip_longest(a[::2], a[1::2], fillvalue=0.0)):
        pairs[site, n] = list(pair)


def add_power_at(
    site: Site, pairs: Field[list[Scalar]], count: int, weight: Parameters, power: Field[Scalar]
) -> list[Scalar]:
    parts = [part for n in range(count) for part in pairs[site, n]]
    power[site] = so_far = power[site] + dot(parts, parts) * weight[site]
    return [so_far]


class Spectra:
    """Power spectra of one field, summed over colours, with a row for each class. Collective.

    `k` holds the classes' representatives, and `modes` their sizes on the whole lattice. Each
    spectrum is transformed once and then kept, so callers must not change it.
    """

    def __init__(self, fixed: FixedField, momenta: Momenta) -> None:
        self._fixed, self.momenta, layout = fixed, momenta, fixed.layout
        self._potentials: dict[tuple[int, ...], Floats] = {}
        self._divergences: dict[tuple[int, ...], Floats] = {}
        lattice, backend = layout.lattice, layout.backend
        self._count = _pairs(fixed.condition.group)
        # One plan would take the shared axes last, and so its rounding would depend on the grid.
        self._plans = [
            Plan(lattice, self._count, axes=mu, threads=backend.threads)
            for mu in fixed.condition.directions
        ]
        self._spectrum = backend.zeros(self._plans[0].shape, np.complex128)
        self._pairs = layout.natural(self._spectrum, Lists(2))
        self.k = momenta.representatives()
        self._classes = _classes(momenta, self.k, self._plans[0].momenta).ravel()
        self.modes: Integers = lattice.comm.sum(np.bincount(self._classes, minlength=len(self.k)))

    def of_potential(self, directions: Sequence[int]) -> Floats:
        """Σ_mu w_mu |A_mu(p)|²."""
        fixed, key = self._fixed, tuple(directions)
        if key not in self._potentials:
            self._potentials[key] = self._mean_power(
                (fixed.layout.bind(potential_at, fixed.links, mu, self._pairs), weight)
                for mu, weight in self._weights(directions)
            )
        return self._potentials[key]

    def of_divergence(self, directions: Sequence[int]) -> Floats:
        """|Σ_mu w_mu p̂_mu A_mu(p)|²."""
        fixed, key = self._fixed, tuple(directions)
        if key not in self._divergences:
            launch = fixed.layout.bind(divergence_at, fixed.links, self._weights(key), self._pairs)
            self._divergences[key] = self._mean_power([(launch, 1.0)])
        return self._divergences[key]

    def _weights(self, directions: Sequence[int]) -> tuple[tuple[int, float], ...]:
        return tuple((mu, self._fixed.condition.weights[mu]) for mu in directions)

    def _mean_power(self, terms: Iterable[tuple[Launch, float]]) -> Floats:
        """Of the fields that these launches write, with their weights."""
        layout = self._fixed.layout
        power = layout.backend.zeros((1, *layout.lattice.local_shape), np.float64)
        powers = layout.natural(power, REALS)
        for write, w in terms:
            write()
            for plan in self._plans:
                plan.forward(self._spectrum, out=self._spectrum)
            weight = layout.parameters(1, np.float64, w)
            adding = layout.bind(add_power_at, self._pairs, self._count, weight, powers)
            (total,) = layout.total(adding())
        # As whole multiples of this unit, the powers add up to the same bits on any grid.
        unit, mine = (total or 1.0) / 2**62, np.zeros(len(self.k), np.int64)
        np.add.at(mine, self._classes, np.rint(on_host(power).ravel() / unit).astype(np.int64))
        return np.asarray(layout.lattice.comm.sum(mine) * unit / self.modes)


def _classes(momenta: Momenta, k: Integers, modes: tuple[Integers, ...]) -> Integers:
    """For each of the `modes`, the row of `k` that represents it."""
    table = np.zeros([extent // 2 + 1 for extent in momenta.extents], np.int64)
    table[*k.T] = np.arange(len(k))
    octant = np.moveaxis(np.indices(table.shape), 0, -1)
    table = table[*np.moveaxis(momenta.representative(octant), -1, 0)]
    folded = [np.minimum(n, extent - n) for n, extent in zip(modes, momenta.extents, strict=True)]
    return np.asarray(table[*folded])
