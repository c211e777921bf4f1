"""The part of 1/p̂² that takes even sites to even ones, and odd to odd.

That is the mean of 1/p̂² at p and at p + π. The two p̂² add up to 4 Σ_mu w_mu, so the mean is
2 Σ_mu w_mu over their product. Both p = 0 and p = π are dropped, and with them the constant mode
of each parity.
"""

import math
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from gaugefix.fft.codelets import hartley
from gaugefix.fft.laplacian import Work
from gaugefix.fft.lines import Lines, momentum_squared, outer_sum
from gaugefix.fft.passes import bind_parts, table_lines
from gaugefix.fft.stencils import InverseStencil
from gaugefix.groups.forms import Algebras
from gaugefix.kernels.backend import Floats, Launch
from gaugefix.kernels.fields import Array, Site
from gaugefix.kernels.tracer import where_greater
from gaugefix.lattice.layout import Layout


def solve_within_parities_line(line: Site, source: Lines, result: Lines, constants: Lines) -> None:
    """Transform the last axis, divide, and transform it back."""
    (here, shifted, norm), length = constants.read(line), source.length
    momenta = momentum_squared(length)[: length // 2 + 1].tolist()
    weights = [norm / ((here + p2) * (shifted + (4 - p2))) for p2 in momenta]
    weights[0] = where_greater(here, 0.0, weights[0], 0.0)
    weights[-1] = where_greater(shifted, 0.0, weights[-1], 0.0)
    spectrum = hartley(source.read(line))
    result.write(line, hartley([x * weights[min(k, length - k)] for k, x in enumerate(spectrum)]))


def _harmonic_mean(weights: Sequence[float], squares: Mapping[int, Floats]) -> Floats:
    here = sum(weights[mu] * x for mu, x in squares.items())
    shifted = sum(weights[mu] * (4 - x) for mu, x in squares.items())
    return np.asarray(2 * here * shifted / (here + shifted))


class InverseWithinParities(InverseStencil):
    """That operator, in place. The extents must be even in all the directions that it couples."""

    def __init__(
        self, layout: Layout, algebras: Algebras, per_slice: bool, weights: Sequence[float]
    ) -> None:
        self._by_direction = weights
        super().__init__(layout, algebras, per_slice, partial(_harmonic_mean, weights))

    def _solver(self, mu: int, lanes: int, own: slice) -> Work:
        """A short line takes one pass instead of three, and no table of every momentum."""
        constants = self._constants(mu, lanes)[own]
        if not self._axes[mu].is_one_codelet or not len(constants):
            return super()._solver(mu, lanes, own)

        def bind(source: Lines, result: Lines, groups: Array) -> Launch:
            table = table_lines(self._backend, constants, np.arange(source.count))
            lines = [source, result, table]
            return bind_parts(self._backend, solve_within_parities_line, groups, lines)

        return bind

    def _constants(self, mu: int, lanes: int) -> Array:
        """`[line, 3, lane]`: the other axes' p̂² at p and p + π, and the norm, for a w_mu of 1."""
        extents, others = self._layout.lattice.extents, self._other_momenta(mu)
        w = {nu: self._by_direction[nu] / self._by_direction[mu] for nu in self._directions}
        here = outer_sum([w.get(nu, 0.0) * x for nu, x in others.items()])
        shifted = outer_sum([w.get(nu, 0.0) * (4 - x) for nu, x in others.items()])
        norm = 2 * sum(w.values()) / (self._by_direction[mu] * math.prod(extents[nu] for nu in w))
        by_site = np.array([here, shifted, np.full_like(here, norm)], np.float32)
        return np.repeat(by_site, self._width, axis=1).reshape(3, -1, lanes).swapaxes(0, 1)
