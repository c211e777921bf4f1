"""Invert any stencil that is even in each momentum, by the passes of the inverse Laplacian."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import TypeAlias

import numpy as np

from gaugefix.fft.laplacian import InverseLaplacian, Work
from gaugefix.fft.lines import Lines, momentum_squared
from gaugefix.fft.passes import bind_parts, in_one_launch, table_lines
from gaugefix.groups.forms import Algebras
from gaugefix.kernels.backend import Floats, Launch
from gaugefix.kernels.fields import Array, Site
from gaugefix.lattice.layout import Layout

# A stencil's eigenvalues, from 4 sin²(p_mu / 2) for each fixed direction. The arrays broadcast.
Symbol: TypeAlias = Callable[[Mapping[int, Floats]], Floats]

# In order of preference. Longer parts run out of registers, and the shortest need large tables.
_PARTS = (8, 7, 6, 5, 4, *range(9, 38), 3, 2, 1)


def scale_line(line: Site, points: Lines, factors: Lines) -> None:
    points.write(line, [x * f for x, f in zip(points.read(line), factors.read(line), strict=True)])


def best_part(length: int) -> int:
    """The length of the equal parts of a line that a kernel should take whole."""
    return next(n for n in _PARTS if length % n == 0)


class InverseStencil(InverseLaplacian):
    """The operator `source` / symbol(p), in place. Modes where the symbol is 0 are dropped.

    Unlike the inverse Laplacian's, its `steps` sum nothing.
    """

    def __init__(self, layout: Layout, algebras: Algebras, per_slice: bool, symbol: Symbol) -> None:
        self._symbol = symbol
        super().__init__(layout, algebras, per_slice, in_place=True)

    def _solver(self, mu: int, lanes: int, own: slice) -> Work:
        return partial(self._divide, mu, self._factors(mu, lanes)[own])

    def _divide(
        self, mu: int, factors: Array, source: Lines, result: Lines, groups: Array
    ) -> Launch:
        backend, axis, first = self._backend, self._axes[mu], 0
        launches = [axis.forward(source, result, groups)]
        for field, length in result.pieces if result.count else ():
            part = best_part(length)
            points = Lines(((field, length),)).parts(range(0, length, part), part)
            table = factors[:, first : first + length].reshape(-1, part, result.lanes)
            arguments = [points, table_lines(backend, table, np.arange(points.count))]
            launches.append(bind_parts(backend, scale_line, groups, arguments))
            first += length
        return in_one_launch(backend, [*launches, axis.backward(result, result, groups)], groups)

    def _factors(self, mu: int, lanes: int) -> Array:
        """`[line, point, lane]`, with the transforms' normalisation."""
        extents = self._layout.lattice.extents
        squares = self._other_momenta(mu)
        squares[mu] = momentum_squared(extents[mu])[self._axes[mu].momenta]
        grid = dict(zip(squares, np.ix_(*squares.values()), strict=True))
        symbol = self._symbol({nu: grid[nu] for nu in self._directions})
        volume = np.prod([extents[nu] for nu in self._directions], dtype=float)
        factors = (1 / np.where(symbol > 0, symbol * volume, np.inf)).astype(np.float32)
        by_site = np.broadcast_to(factors, [*map(len, squares.values())]).reshape(-1, extents[mu])
        by_real = np.repeat(by_site, self._width, axis=0)
        return by_real.reshape(-1, lanes, extents[mu]).swapaxes(1, 2)
