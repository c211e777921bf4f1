"""The heat bath for the Wilson action, S = β Σ_P (1 − Re tr P / N).

See Creutz, Phys. Rev. D 21 (1980) 2308. Each sweep is followed by a few of overrelaxation.
"""

import numpy as np

from gaugefix.generation.colouring import independent_sets
from gaugefix.generation.hits import heat_bath_hit
from gaugefix.generation.streams import Streams
from gaugefix.generation.variates import REALS_IN_A_HIT, Variates, VariateSupply
from gaugefix.groups.matrices import Matrix
from gaugefix.groups.su import SU
from gaugefix.groups.subgroups import Quaternion, after_hits
from gaugefix.kernels.fields import Array, Field, Parameters, Site
from gaugefix.kernels.tracer import Scalar, cast
from gaugefix.lattice.layout import Layout

OVERRELAXATIONS = 3


def bytes_per_site(group: SU, dimensions: int) -> int:
    return 4 * (dimensions * group.compact.reals + REALS_IN_A_HIT * len(group.subgroups))


def staples(site: Site, u: Field[Matrix], mu: int, directions: range) -> Matrix:
    """The A for which Re tr U_mu(x) A is the sum over the plaquettes that hold the link."""
    total = SU(len(u[site, mu])).zero
    for nu in directions:
        if nu != mu:
            below = site.down(nu)
            total += u[site.up(mu), nu] @ (u[site, nu] @ u[site.up(nu), mu]).H
            total += (u[below, mu] @ u[below.up(mu), nu]).H @ u[below, nu]
    return total


def heat_at(
    site: Site,
    links: Field[Matrix],
    mu: int,
    directions: range,
    beta: Parameters,
    variates: Field[Scalar],
) -> None:
    group = SU(len(links[site, mu]))

    def heat(hit: int, q: Quaternion) -> Quaternion:
        return heat_bath_hit(group, q, beta[site], Variates.at(site, variates, group, hit))

    link = links[site, mu]
    w = link @ staples(site, links, mu, directions)
    links[site, mu] = after_hits(w, link, heat).reunitarised()


def overrelax_at(site: Site, links: Field[Matrix], mu: int, directions: range) -> None:
    """Reflections that keep S (Brown and Woch, Phys. Rev. Lett. 58 (1987) 2394)."""
    link = links[site, mu]
    w = link @ staples(site, links, mu, directions)
    links[site, mu] = after_hits(w, link, lambda _, q: q.reflection()).reunitarised()


class HeatBath:
    """The Markov chain on a single-precision copy of the links. Needs a checkerboard layout."""

    def __init__(self, layout: Layout, start: Array, beta: float, streams: Streams) -> None:
        self._layout, group, directions = layout, SU(start.shape[-1]), layout.lattice.directions
        self._links = links = layout.blocked(group.compact, np.float32, count=len(directions))
        self._variates = VariateSupply(layout, group, streams)
        coupling, variates = layout.parameters(1, np.float32, beta), self._variates.field

        bind, sets = layout.bind, independent_sets(layout)
        self._heat = [
            [bind(heat_at, links, mu, directions, coupling, variates, sites=x) for x in sets]
            for mu in directions
        ]
        self._overrelax = [
            bind(overrelax_at, links, mu, directions, sites=x) for mu in directions for x in sets
        ]
        bind(copy_reunitarised_at, layout.natural(start), links, directions)()

    def sweep(self, number: int) -> None:
        """`number` counts from 1, and picks the random numbers."""
        self.heat(number)
        for _ in range(OVERRELAXATIONS):
            self.overrelax()

    def heat(self, number: int) -> None:
        for mu, launches in enumerate(self._heat):
            self._variates.refill(number, mu)
            for launch in launches:
                launch()

    def overrelax(self) -> None:
        for launch in self._overrelax:
            launch()

    def store(self, links: Array) -> None:
        """Write the present links, reunitarised in double precision."""
        layout = self._layout
        layout.bind(
            copy_reunitarised_at, self._links, layout.natural(links), layout.lattice.directions
        )()


def copy_reunitarised_at(
    site: Site, source: Field[Matrix], target: Field[Matrix], directions: range
) -> None:
    for mu in directions:
        target[site, mu] = source[site, mu].map(lambda x: cast(x, "double")).reunitarised()
