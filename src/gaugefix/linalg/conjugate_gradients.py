"""b·M⁻¹b for a block of sources b, by conjugate gradients in mixed precision.

The iterations are in single precision, on M itself or on a smaller system that is equivalent. The
true residuals b − Mx are then taken on all sites in double precision. If they fall short, they are
solved for in turn.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol, cast

import numpy as np

from gaugefix.errors import ConvergenceError
from gaugefix.groups.algebra import Algebra
from gaugefix.kernels.arrays import fill
from gaugefix.kernels.backend import Floats
from gaugefix.kernels.fields import Parameters, Site
from gaugefix.kernels.tracer import Scalar, where_greater
from gaugefix.linalg.block_iteration import BlockIteration, NotPositiveError
from gaugefix.linalg.columns import Columns, components_of, groups_of
from gaugefix.linalg.equations import Equations
from gaugefix.linalg.vectors import Stencil, Vector

RESIDUAL = 1e-6  # relative, in the preconditioner's norm

# The iterations aim lower by these factors, to leave room for their rounding. Later passes only
# correct the first, so theirs is far smaller.
_FIRST_MARGIN, _LATER_MARGIN = 0.9, 0.99
_CHECKED_TOGETHER = 32  # components that share a reading of the links, on a CPU


def bytes_per_site(components: int, width: int, parts: int) -> int:
    """Four vectors for each column and a residual for each source, all in single precision."""
    return 4 * components * width * (4 + parts)


class Source(Protocol):
    """A vector in double precision, which a kernel may compute instead of reading it."""

    def __getitem__(self, site: Site) -> Algebra: ...


@dataclass(frozen=True)
class _Centred:
    """A vector less its mean, in double precision."""

    v: Vector
    mean: Parameters

    def __getitem__(self, site: Site) -> Algebra:
        here = replace(site, path=())  # parameters have no halo
        return Algebra(x - self.mean[here, a] for a, x in enumerate(self.v[site].components))


def start_at(site: Site, b: Source, r: Vector) -> list[Scalar]:
    r[site] = b[site]
    return components_of(site, [r])


def true_residuals_at(
    site: Site,
    m: Stencil,
    x: Sequence[_Centred],
    b: Sequence[Source],
    r: Columns,
    first_pass: Parameters,
) -> list[Scalar]:
    """r ← r − Mx, where the first pass takes b itself for its rounded copy in r.

    The sums for each column are 2 r·x − x·Mx, by which r·M⁻¹r falls, and the new r's components.
    """
    sums, choose = [], partial(where_greater, first_pass[site, 0], 0.0)
    for solution, source, residual in zip(x, b, r, strict=True):
        before = Algebra(map(choose, source[site].components, residual[site].components))
        residual[site] = after = before + m(site, cast(Vector, solution)) * -1.0
        sums += [solution[site].dot(before + after), *components_of(site, [residual])]
    return sums


class ConjugateGradients:
    """A solver for a positive operator M. If M proves not to be, it says `if_not_positive`.

    There is one of the `sources` for each part of each column of the `equations`.
    """

    def __init__(
        self,
        m: Stencil,
        equations: Equations,
        sources: Sequence[Source],
        max_iterations: int,
        if_not_positive: str,
    ) -> None:
        self._max_iterations, self._if_not_positive = max_iterations, if_not_positive
        self._equations, self._sources = equations, tuple(sources)
        self._space = space = equations.columns.space
        self._block = block = BlockIteration(equations.columns)
        layout, reals = space.layout, space.algebras.reals
        self._residuals = space.new_singles(len(sources))
        # The solutions borrow the memory of Q and P, but are fields of their own. Otherwise Q's
        # halo, which only the check of the residuals reads, would be sent in every iteration.
        self._solutions = tuple(
            _Centred(replace(v), layout.parameters(reals, np.float64))
            for v in (*block.q, *block.p)[: len(sources)]
        )
        self._first_pass = layout.parameters(1, np.float64)
        together = _CHECKED_TOGETHER / reals if layout.backend.spills_cheaply else 1
        self._checks = [
            (m, self._solutions[x], self._sources[x], self._residuals[x], self._first_pass)
            for x in groups_of(len(sources), together)
        ]
        self.iterations = 0  # of the last solve

    def inverse_forms(self) -> Floats:
        """b·M⁻¹b as `[source, system]`, with an error of the order of `RESIDUAL`². Collective."""
        space, self.iterations = self._space, 0
        unsolved = np.ones(space.systems.count, bool)
        space.active = unsolved.copy()
        totals = space.run_each(start_at, *zip(self._sources, self._residuals, strict=True))
        squares = space.squared_norms(self._residuals, totals).T
        goals, forms, first_pass = RESIDUAL**2 * squares, np.zeros_like(squares.T), True
        while (unsolved := unsolved & ~(squares <= goals).all(axis=1)).any():
            space.active = unsolved.copy()
            self._iterate(squares, goals, _FIRST_MARGIN if first_pass else _LATER_MARGIN)
            space.active = unsolved.copy()
            gains, squares = self._correct_residuals(first_pass)
            forms, first_pass = forms + gains * unsolved, False
        space.active[:] = True
        return forms

    def _iterate(self, squares: Floats, goals: Floats, margin: float) -> None:
        """Solve for the residuals. Their `squares` and `goals` are `[system, source]`."""
        block, space, before = self._block, self._space, self.iterations
        active, aims = space.active.copy(), margin**2 * goals
        self._equations.reduce(self._residuals, block.w)
        try:
            for left in block.run(self._equations.apply, aims):
                self._count_iteration(left[space.active], goals[space.active])
        except NotPositiveError:
            raise ConvergenceError(self._if_not_positive, iterations=self.iterations) from None
        if self.iterations == before:  # the reduction did it all. Passes must not go on for ever
            self._count_iteration(squares[active], goals[active])

    def _count_iteration(self, squares: Floats, goals: Floats) -> None:
        if self.iterations == self._max_iterations:
            worst = RESIDUAL * np.sqrt(np.max(squares / goals))
            raise ConvergenceError(
                f"conjugate gradients did not converge in {self.iterations} iterations: the "
                f"residual is {worst:.3g}, against a goal of {RESIDUAL:g}; raise `max_iterations`",
                iterations=self.iterations,
            )
        self.iterations += 1

    def _correct_residuals(self, first_pass: bool) -> tuple[Floats, Floats]:
        """Take Mx from the residuals. Returns what that adds to b·M⁻¹b, and their new squares."""
        space, systems = self._space, self._space.systems
        shape = (len(self._sources), -1, systems.count)
        solutions = tuple(solution.v for solution in self._solutions)
        totals = self._equations.expand(self._block.x, self._residuals, solutions)
        for solution, total in zip(self._solutions, totals, strict=True):
            fill(solution.mean.data, systems.own(total.T / systems.sites))
        fill(self._first_pass.data, float(first_pass))
        sums = np.reshape(space.run_each(true_residuals_at, *self._checks), shape)
        return sums[:, 0], space.squared_norms(self._residuals, list(sums[:, 1:])).T
