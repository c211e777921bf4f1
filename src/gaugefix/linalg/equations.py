"""What the block iteration solves in place of M X = B, and the plainest choice, which is M."""

import math
from collections.abc import Sequence
from typing import Protocol

from gaugefix.kernels.backend import Floats
from gaugefix.kernels.fields import Site
from gaugefix.kernels.tracer import Scalar
from gaugefix.lattice.halo import copy_at
from gaugefix.linalg.columns import (
    Columns,
    ColumnSpace,
    components_of,
    gram_at,
    group_size,
    groups_of,
)
from gaugefix.linalg.vectors import Call, Stencil, VectorSpace

_WIDEST = 8
_MOST_PRODUCTS = 1000  # in columns × matrix at a site, beyond which kernels are slow to compile
_MOST_COMPONENTS = 64  # of the columns that share a reading of the links, for the same reason


def block_width(components: int, sources: int, sites: float = math.inf) -> int:
    """How many to solve at once, so that all blocks are full. A tiny system has room for few."""
    most = min(_WIDEST, math.sqrt(_MOST_PRODUCTS / components), math.sqrt(sites / 4))
    return group_size(sources, most)


class Equations(Protocol):
    """A X = W in single precision, with one of M's sources in each part of each column."""

    columns: ColumnSpace

    def apply(self, p: Columns, q: Columns) -> Floats:
        """Make Q = AP, and return PᵀQ."""

    def reduce(self, sources: Columns, w: Columns) -> None:
        """Make W from M's sources."""

    def expand(self, x: Columns, sources: Columns, solutions: Columns) -> Sequence[Floats]:
        """Make M's solutions from X, and clear X. Returns their sums, as `[component, system]`."""


def images_at(site: Site, m: Stencil, p: Columns, q: Columns, summed: bool) -> list[Scalar]:
    """Q = MP, and PᵀQ if it is to be `summed`."""
    products = []
    for i, (v, out) in enumerate(zip(p, q, strict=True)):
        out[site] = image = m(site, v)
        products += [image.dot(other[site]) for other in p[: i + 1]]
    return products if summed else []


def move_at(site: Site, x: Columns, to: Columns) -> None:
    for old, new in zip(x, to, strict=True):
        new[site] = old[site]
        old[site] = old[site] * 0.0


class Unreduced:
    """The `Equations` of M itself, which serve on any field and with any preconditioner."""

    def __init__(self, space: VectorSpace, m: Stencil, width: int) -> None:
        self._space, self._m, self.columns = space, m, ColumnSpace.whole(space, width)
        self._groups = groups_of(width, _MOST_COMPONENTS / space.algebras.reals)

    def apply(self, p: Columns, q: Columns) -> Floats:
        alone = len(self._groups) == 1
        calls: list[Call] = [(images_at, self._m, p[x], q[x], alone) for x in self._groups]
        if not alone:
            calls.append((gram_at, self.columns.parts, q, p))
        return self.columns.gram(*calls)

    def reduce(self, sources: Columns, w: Columns) -> None:
        for source, column in zip(sources, w, strict=True):
            self._space.run(copy_at, source, column)

    def expand(self, x: Columns, sources: Columns, solutions: Columns) -> Sequence[Floats]:
        self._space.run(move_at, x, solutions)
        return self._space.run_each(components_of, *(((v,),) for v in solutions))
