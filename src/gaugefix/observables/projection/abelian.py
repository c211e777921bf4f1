"""Abelian projection, and its monopoles (DeGrand and Toussaint, Phys. Rev. D 22 (1980) 2478)."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from itertools import combinations
from math import comb, prod, tau

import numpy as np

from gaugefix.groups.matrices import Matrix, Row
from gaugefix.kernels.angles import angle, exp_i, nearest_integer, phase_factor
from gaugefix.kernels.complex import Complex, sum_of_products
from gaugefix.kernels.elements import Lists
from gaugefix.kernels.fields import Field, Site
from gaugefix.kernels.tracer import Scalar, maximum, total, where_greater
from gaugefix.lattice.layout import Layout
from gaugefix.lattice.links import Links
from gaugefix.observables.projection.projector import Defects, Projector, is_present

ByColour = Field[list[Scalar]]


class AbelianProjector(Projector):
    """P_ii = exp iφ_i, with φ_i = arg U_ii − δ/N. δ is Σ_j arg U_jj, reduced to (−π, π].

    Each colour i has a U(1) field of its own. Its magnetic charge in a cube is the flux that leaves
    through the six faces, over 2π. In three dimensions that is a monopole, in four a link of a
    monopole's current, and in two there are no cubes.
    """

    def diagonal(self, u: Matrix) -> Row:
        factors = [phase_factor(u[i, i]) for i in range(len(u))]
        correction = exp_i(-angle(reduce(_times, factors)) / len(u))
        return [_times(z, correction) for z in factors]

    def defects(self, layout: Layout, links: Links) -> Defects:
        if not (cubes := comb(self.dimensions, 3)):
            return Defects()
        colours = Lists(self.group.colours)
        phases = layout.blocked(colours, np.float64, self.dimensions)
        strings = layout.blocked(colours, np.float32, comb(self.dimensions, 2))
        shape = (cubes, *layout.lattice.local_shape, colours.reals)
        charges = layout.backend.zeros(shape, np.float32)
        layout.bind(phases_at, links, self, phases)()
        layout.bind(dirac_strings_at, phases, self.dimensions, strings)()
        launch = layout.bind(monopoles_at, links, self, strings, layout.natural(charges, colours))
        found = Defects.counted_by(launch, layout, charges)
        if cubes == 1 and found.charges is not None:  # three dimensions need no index for mu
            return replace(found, charges=found.charges[0])
        return found

    @property
    def bytes_per_site(self) -> int:
        links, plaquettes, cubes = (comb(self.dimensions, k) for k in (1, 2, 3))
        return self.group.colours * (8 * links + 4 * plaquettes + 5 * cubes) if cubes else 0


def _times(a: Complex, b: Complex) -> Complex:
    return sum_of_products([a], [b])


def phases_at(site: Site, links: Links, projector: AbelianProjector, phases: ByColour) -> None:
    """φ_i / 2π."""
    for mu in range(projector.dimensions):
        phases[site, mu] = [angle(z) / tau for z in projector.diagonal(links[site, mu])]


def dirac_strings_at(site: Site, phases: ByColour, dimensions: int, strings: ByColour) -> None:
    """The integers n_i by which a plaquette's Σ φ_i / 2π exceeds its physical flux."""
    for plane, (mu, nu) in enumerate(combinations(range(dimensions), 2)):
        sides = phases[site, mu], phases[site.up(mu), nu], phases[site.up(nu), mu], phases[site, nu]
        strings[site, plane] = dirac_strings(
            [a + b - c - d for a, b, c, d in zip(*sides, strict=True)]
        )


def dirac_strings(curls: Sequence[Scalar]) -> list[Scalar]:
    """The integers n_i for which the fluxes curl_i − n_i are the smallest that sum to zero.

    Fluxes that are each reduced to ±1/2 may sum to an integer l. Then the l largest are lowered by
    1, or the −l smallest are raised.
    """
    nearest = [nearest_integer(curl) for curl in curls]
    fluxes = [curl - n for curl, n in zip(curls, nearest, strict=True)]
    excess, strings = nearest_integer(total(fluxes)), []
    for i, flux in enumerate(fluxes):
        # Its place in falling order, from 0. Equal fluxes go by their colours.
        place = total(where_greater(flux, other, 0.0, 1.0) for other in fluxes[:i])
        place += total(where_greater(other, flux, 1.0, 0.0) for other in fluxes[i + 1 :])
        lowered = where_greater(excess, place, 1.0, 0.0)
        raised = where_greater(-excess, len(fluxes) - 1 - place, 1.0, 0.0)
        strings.append(nearest[i] + lowered - raised)
    return strings


def monopoles_at(
    site: Site, links: Links, projector: AbelianProjector, strings: ByColour, charges: ByColour
) -> list[Scalar]:
    """Σ |charge| over cubes and colours, and N for each cube that crosses no open boundary.

    The link phases cancel around a cube, so its charge is the number of strings that enter it. That
    is a sum of integers, and the currents are conserved exactly.
    """
    directions = range(projector.dimensions)
    planes = list(combinations(directions, 2))

    def entering(along: int, mu: int, nu: int) -> list[Scalar]:
        near, far = (strings[x, planes.index((mu, nu))] for x in (site, site.up(along)))
        return [a - b for a, b in zip(near, far, strict=True)]

    sizes, whole = [], []
    # In four dimensions the current along mu belongs to the cube without that axis.
    for mu, (a, b, c) in enumerate(reversed(list(combinations(directions, 3)))):
        orientation = (-1) ** (a + b + c + 1)  # ε_{a b c mu}
        whole.append(prod((is_present(links[site, nu]) for nu in (a, b, c)), start=1.0))
        faces = zip(entering(a, b, c), entering(b, a, c), entering(c, a, b), strict=True)
        cube = [(bc - ac + ab) * orientation * whole[-1] for bc, ac, ab in faces]
        charges[site, mu] = cube
        sizes += [maximum(charge, -charge) for charge in cube]
    return [total(sizes), total(whole) * projector.group.colours]
