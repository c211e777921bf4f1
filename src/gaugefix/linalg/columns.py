"""Several vectors of a space side by side, in single precision, as the columns of a matrix.

Small matrices are arrays `[system, part, row, column]`, and are the same on every rank. All calls
are collective, and work on the space's active systems.
"""

from collections.abc import Iterable
from typing import TypeAlias

import numpy as np

from gaugefix.groups.algebra import Algebra
from gaugefix.kernels.arrays import fill
from gaugefix.kernels.backend import Floats, InTurn, Launch
from gaugefix.kernels.fields import Site
from gaugefix.kernels.tracer import Scalar
from gaugefix.linalg.inverses import Inverse
from gaugefix.linalg.parts import ByPart, Parts
from gaugefix.linalg.vectors import Call, Vector, VectorSpace, centre_at

Columns: TypeAlias = tuple[Vector, ...]


def group_size(width: int, most: float) -> int:
    """The greatest divisor of `width` up to `most`, or 1."""
    return max(n for n in range(1, max(int(most), 1) + 1) if width % n == 0)


def groups_of(width: int, most: float) -> list[slice]:
    """Equal groups of at `most` so many columns, so that one kernel serves them all."""
    size = group_size(width, most)
    return [slice(first, first + size) for first in range(0, width, size)]


def _column(site: Site, columns: Columns, matrix: ByPart, j: int) -> Algebra:
    """Column j of columns × matrix."""
    first, *rest = (v[site] * matrix[site, i * len(columns) + j] for i, v in enumerate(columns))
    return sum(rest, first)


def add_product_at(site: Site, out: Columns, columns: Columns, matrix: ByPart) -> None:
    """out ← out + columns × matrix. The product is added whole, so `out` is rounded only once."""
    for j, v in enumerate(out):
        v[site] = v[site] + _column(site, columns, matrix, j)


def multiply_at(site: Site, columns: Columns, matrix: ByPart, plus: Columns = ()) -> None:
    """columns ← columns × matrix + plus."""
    products = [_column(site, columns, matrix, j) for j in range(len(columns))]
    for j, v in enumerate(columns):
        v[site] = products[j] + plus[j][site] if plus else products[j]


def gram_at(site: Site, parts: Parts, left: Columns, right: Columns) -> list[Scalar]:
    """The lower triangle of leftᵀ right, row by row."""
    products = [a[site].dot(b[site]) for i, a in enumerate(left) for b in right[: i + 1]]
    return parts.split(site, products)


def components_of(site: Site, vectors: Iterable[Vector]) -> list[Scalar]:
    return [x for v in vectors for x in v[site].components]


def join_at(site: Site, columns: Columns, joined: Vector) -> None:
    joined[site] = Algebra(components_of(site, columns))


def separate_at(site: Site, joined: Vector, columns: Columns) -> None:
    components = iter(joined[site].components)
    for v in columns:
        v[site] = Algebra(next(components) for _ in range(v.element.reals))


def components_by_part_at(site: Site, parts: Parts, v: Vector) -> list[Scalar]:
    return parts.split(site, v[site].components)


class ColumnSpace:
    """The operations on `width` such vectors at a time.

    Each of the `parts` of the sites has its own columns, so the `inverse` must not couple them.
    It takes `together` so many columns at once, as the components of one field.
    """

    def __init__(
        self,
        space: VectorSpace,
        width: int,
        parts: Parts,
        inverse: Inverse | None,
        together: int = 1,
    ) -> None:
        self.space, self.width, self.parts = space, width, parts
        self._triangle = np.tril_indices(width)
        self._inverse, self._groups = inverse, groups_of(width, together)
        self._matrices = [self._numbers(width**2) for _ in range(2)]
        self._means = self._numbers(space.algebras.reals)
        self._chains: dict[tuple[object, ...], list[Launch]] = {}

    @staticmethod
    def whole(space: VectorSpace, width: int) -> "ColumnSpace":
        """In one part, with the space's own preconditioner."""
        return ColumnSpace(space, width, Parts(), space.inverse)

    def matrices(self, *values: Floats) -> list[ByPart]:
        """One or two matrices for the next kernel."""
        for matrix, value in zip(self._matrices, values, strict=False):
            numbers = np.moveaxis(value, 1, -1).reshape(len(value), -1)
            fill(matrix.values.data, self.space.systems.own(numbers))
        return self._matrices[: len(values)]

    def centre(self, columns: Columns) -> None:
        """Remove their constant modes."""
        space, parts = self.space, self.parts
        totals = space.run_each(components_by_part_at, *((parts, v) for v in columns))
        for v, sums in zip(columns, totals, strict=True):
            means = sums.T * parts.count / space.systems.sites
            fill(self._means.values.data, space.systems.own(means))
            space.run(centre_at, v, self._means, (v,))

    def gram(self, *calls: Call, within_slices: bool = True) -> Floats:
        """Run these in turn. Their last sums are a symmetric matrix's, as `gram_at` orders them.

        If none reads what another writes in a different slice, they are `within_slices`.
        """
        if calls not in self._chains:
            launches = [self.space.launch(*call) for call in calls]
            chain = self.space.layout.chain if within_slices else InTurn
            self._chains[calls] = [chain(launches)]
        return self._symmetric(self._chains[calls])

    def precondition(self, r: Columns, z: Columns, *first: Call) -> Floats:
        """Run the `first`, make z ≈ r / p̂², and return rᵀz."""
        space = self.space
        if not space.inverse_drops_constants:
            for call in first:
                space.run(*call)
            self.centre(r)
            first = ()
        if (key := (r, z, *first)) not in self._chains:
            self._chains[key] = self._bind_preconditioner(r, z, first)
        products = self._symmetric(self._chains[key])
        if not space.inverse_drops_constants:
            self.centre(z)
        return products

    def _numbers(self, count: int) -> ByPart:
        values = self.space.layout.parameters(self.parts.count * count, np.float32)
        return ByPart(self.parts, values)

    def _bind_preconditioner(self, r: Columns, z: Columns, first: tuple[Call, ...]) -> list[Launch]:
        """Whatever stays within slices is chained, so that it finds each slice in cache."""
        space, layout, inverse = self.space, self.space.layout, self._inverse
        launches, chain = list[Launch](), [space.launch(*call) for call in first]
        for x in self._groups:
            if inverse is None:
                break
            chain += [space.launch(join_at, r[x], inverse.source), *inverse.head]
            if inverse.middle:
                launches, chain = [*launches, layout.chain(chain), *inverse.middle], []
            chain += [*inverse.tail, space.launch(separate_at, inverse.result, z[x])]
        return [*launches, layout.chain([*chain, space.launch(gram_at, self.parts, r, z)])]

    def _symmetric(self, launches: list[Launch]) -> Floats:
        systems, parts, (i, j) = self.space.systems, self.parts.count, self._triangle
        *_, sums = (launch(self.space.own_active) for launch in launches)
        triangles = systems.all_totals(sums[:, -parts * len(i) :]).reshape(-1, len(i), parts)
        products = np.empty((systems.count, parts, self.width, self.width))
        products[..., i, j] = products[..., j, i] = triangles.swapaxes(1, 2)
        return products
