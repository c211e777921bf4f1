"""Even–odd reduction of M = D + H, where D acts within a site and H hops to its neighbours.

If M x = b is solved exactly on the odd sites, the Schur complement remains on the even ones:

    (D − H D⁻¹ H) x = b − H D⁻¹ b.

The same holds with the parities exchanged. So one field carries two sources, one on each parity,
and each transform and each pass over memory serves both. They still need their own α and β: with
common ones, a 16⁴ field takes 40 iterations instead of 31.

The complement's inverse is the even–even block of M⁻¹, so that block of 1/p̂² preconditions it. In
its norm, the reduced residual is as large as the whole one in the norm of 1/p̂².
"""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from gaugefix.fft.parity import InverseWithinParities
from gaugefix.groups.algebra import Algebra
from gaugefix.groups.forms import Algebras
from gaugefix.kernels.backend import Floats
from gaugefix.kernels.fields import Site
from gaugefix.kernels.tracer import Scalar, total, where_greater
from gaugefix.linalg.cholesky import Cholesky
from gaugefix.linalg.columns import Columns, ColumnSpace, components_of, group_size, groups_of
from gaugefix.linalg.equations import move_at
from gaugefix.linalg.parts import Parts
from gaugefix.linalg.vectors import Call, Vector, VectorSpace

MOST_COMPONENTS = 8  # beyond SU(3), D is too large to factorise at every site and iteration

# Columns that share a reading of the links. More would push neighbours out of a CPU's cache, or
# fill a GPU's registers.
_GROUP, _GROUP_IN_REGISTERS = 4, 2
_TRANSFORMED_TOGETHER = 2  # columns, whose components then fill the widest vectors
_LEAST_PIVOT = 0.01  # against about 2 Σ_mu w_mu. Less would cost the elimination too many digits


def bytes_per_site(components: int, width: int) -> int:
    """A group's eliminated sites, the preconditioner's field and tables, and the parities."""
    return 4 * components * (min(width, _GROUP) + 4 * _TRANSFORMED_TOGETHER) + 8


class HoppingStencil(Protocol):
    """M = D + H within a kernel."""

    def on_site(self, site: Site, v: Algebra) -> Algebra:
        """D(x) v."""

    def hops(self, site: Site, v: Vector) -> Algebra:
        """(Hv)(x)."""


def _factorised(site: Site, m: HoppingStencil, components: int) -> Cholesky:
    """D(x). Equal operations are traced once, so all the columns of a kernel share this."""
    units = map(Algebra, np.eye(components).tolist())
    return Cholesky([m.on_site(site, unit).components for unit in units])


def _divided(site: Site, m: HoppingStencil, v: Algebra) -> Algebra:
    """D(x)⁻¹ v."""
    return Algebra(_factorised(site, m, len(v.components)).solve(v.components))


def _chosen(site: Site, parts: Parts, on_even: Algebra, on_odd: Algebra) -> Algebra:
    pairs = zip(on_even.components, on_odd.components, strict=True)
    return Algebra(parts.choose(site, pair) for pair in pairs)


def small_pivots_at(site: Site, m: HoppingStencil, components: int) -> list[Scalar]:
    pivots = _factorised(site, m, components).pivots
    return [total(where_greater(pivot, _LEAST_PIVOT, 0.0, 1.0) for pivot in pivots)]


def eliminate_at(site: Site, m: HoppingStencil, p: Columns, t: Columns) -> None:
    """T = −D⁻¹ H P."""
    for v, out in zip(p, t, strict=True):
        out[site] = _divided(site, m, m.hops(site, v)) * -1.0


def complement_at(
    site: Site, m: HoppingStencil, parts: Parts, p: Columns, t: Columns, q: Columns
) -> list[Scalar]:
    """Q = D P + H T for the last columns of P. The sums are their rows of the triangle of PᵀQ."""
    products = []
    for i, (eliminated, out) in enumerate(zip(t, q, strict=True), len(p) - len(q)):
        out[site] = image = m.hops(site, eliminated) + m.on_site(site, p[i][site])
        products += [image.dot(other[site]) for other in p[: i + 1]]
    return parts.split(site, products)


def pack_at(
    site: Site, m: HoppingStencil, parts: Parts, b: Columns, w: Columns, t: Columns
) -> None:
    """W takes the sources that keep this site, and T takes −D⁻¹ of those that eliminate it."""
    for even, odd, kept, eliminated in zip(b[::2], b[1::2], w, t, strict=True):
        kept[site] = _chosen(site, parts, even[site], odd[site])
        eliminated[site] = _divided(site, m, _chosen(site, parts, odd[site], even[site])) * -1.0


def add_hops_at(site: Site, m: HoppingStencil, t: Columns, w: Columns) -> None:
    for v, out in zip(t, w, strict=True):
        out[site] = out[site] + m.hops(site, v)


def unpack_at(
    site: Site, m: HoppingStencil, parts: Parts, x: Columns, b: Columns, solutions: Columns
) -> list[Scalar]:
    """Each solution is x on the sites that it kept, and D⁻¹(b − Hx) on the others."""
    sums = []
    for j, kept in enumerate(x):
        (even, odd), pair = b[2 * j : 2 * j + 2], solutions[2 * j : 2 * j + 2]
        hops = m.hops(site, kept)
        eliminated = _divided(site, m, _chosen(site, parts, odd[site], even[site]) + hops * -1.0)
        pair[0][site] = _chosen(site, parts, kept[site], eliminated)
        pair[1][site] = _chosen(site, parts, eliminated, kept[site])
        sums += components_of(site, pair)
    return sums


def can_reduce(space: VectorSpace, m: HoppingStencil, directions: Sequence[int]) -> bool:
    """Whether the lattice has two parities, and D is small and safely positive. Collective."""
    extents, components = space.layout.lattice.extents, space.algebras.reals
    if components > MOST_COMPONENTS or any(extents[mu] % 2 for mu in directions):
        return False
    return not space.run(small_pivots_at, m, components).any()


class SchurComplement:
    """The `Equations` of both parities. Column j has source 2j on even sites, and 2j + 1 on odd.

    M hops along the `directions`, and must vanish on constant modes.
    """

    def __init__(
        self,
        space: VectorSpace,
        m: HoppingStencil,
        width: int,
        directions: Sequence[int],
        weights: Sequence[float],
    ) -> None:
        self._space, self._m, layout = space, m, space.layout
        self._parts, inverse = Parts.by_parity(layout, directions), None
        together = group_size(width, _TRANSFORMED_TOGETHER)
        if layout.lattice.local_volume:
            algebras = Algebras(together * space.algebras.reals)
            inverse = InverseWithinParities(layout, algebras, space.systems.per_slice, weights)
        self.columns = ColumnSpace(space, width, self._parts, inverse, together)
        most = _GROUP if layout.backend.spills_cheaply else _GROUP_IN_REGISTERS
        self._groups = groups_of(width, most)
        self._t = space.new_singles(group_size(width, most))

    def apply(self, p: Columns, q: Columns) -> Floats:
        calls: list[Call] = []
        for x in self._groups:
            calls.append((eliminate_at, self._m, p[x], self._t))
            calls.append((complement_at, self._m, self._parts, p[: x.stop], self._t, q[x]))
        return self.columns.gram(*calls, within_slices=self._space.systems.per_slice)

    def reduce(self, sources: Columns, w: Columns) -> None:
        for x in self._groups:
            self._space.run(pack_at, self._m, self._parts, _pairs(sources, x), w[x], self._t)
            self._space.run(add_hops_at, self._m, self._t, w[x])

    def expand(self, x: Columns, sources: Columns, solutions: Columns) -> Sequence[Floats]:
        space, totals = self._space, list[Floats]()
        for group in self._groups:
            # Were X itself read at the neighbours, its halos would travel in every iteration.
            space.run(move_at, x[group], self._t)
            b, results = _pairs(sources, group), _pairs(solutions, group)
            totals += np.split(
                space.run(unpack_at, self._m, self._parts, self._t, b, results), len(b)
            )
        return totals


def _pairs(vectors: Columns, columns: slice) -> Columns:
    return vectors[2 * columns.start : 2 * columns.stop]
