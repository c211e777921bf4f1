"""The Faddeev–Popov operator of Landau and Coulomb gauge as M = D + H, for the ghost's solver."""

from dataclasses import dataclass

from gaugefix.conditions.link_trace import LinkTrace
from gaugefix.groups.algebra import Algebra
from gaugefix.groups.matrices import Matrix, SU2Multiple
from gaugefix.kernels.complex import Complex, sum_of_products
from gaugefix.kernels.fields import Site
from gaugefix.lattice.links import LinkField
from gaugefix.linalg.vectors import Vector


@dataclass(frozen=True)
class Hopping:
    """`LinkTrace.curvature`, split into the term D within a site and the hops H to its neighbours.

    Each is a multiple of the traceless anti-Hermitian part of a product: of (K + K†) v(x) for D,
    and for H of each link times v at its far end.
    """

    links: LinkField
    condition: LinkTrace

    def __call__(self, site: Site, v: Vector) -> Algebra:
        return self.hops(site, v) + self.on_site(site, v[site])

    def on_site(self, site: Site, v: Algebra) -> Algebra:
        k = self.condition.link_sum(site, self.links)
        return Algebra.of_difference((k + k.H) * -0.25 @ v.matrix)

    def hops(self, site: Site, v: Vector) -> Algebra:
        total = self.condition.group.zero
        for mu in self.condition.directions:
            up, down, weight = site.up(mu), site.down(mu), self.condition.weights[mu]
            total = _plus_product(total, self.links[site, mu], (v[up] * weight).matrix)
            total = _plus_product(total, self.links[down, mu].H, (v[down] * weight).matrix)
        return Algebra.of_difference(total) * 0.5


def _plus_product(total: Matrix, a: Matrix, b: Matrix) -> Matrix:
    """total + ab, with each entry one chain of multiply-adds. That saves a sixth of the time."""
    one, columns = Complex(1.0), list(zip(*b.rows, strict=True))
    rows = [
        [sum_of_products((z, *row), (one, *column)) for z, column in zip(old, columns, strict=True)]
        for old, row in zip(total.rows, a.rows, strict=True)
    ]
    return SU2Multiple(rows) if len(rows) == 2 else Matrix(rows)
