"""The method's kernels, bound to one stage's links."""

from dataclasses import dataclass
from functools import cached_property

from gaugefix.kernels.backend import Launch
from gaugefix.kernels.fields import Parameters
from gaugefix.kernels.program import Kernel
from gaugefix.lattice.systems import Totalled
from gaugefix.solver.methods.anderson.flow import residual_and_work_at, rotate_at
from gaugefix.solver.methods.anderson.mixing import DEPTH
from gaugefix.solver.methods.anderson.points import Point, mixed_step_at, residual_at
from gaugefix.solver.preconditioner import Preconditioner
from gaugefix.solver.problem import Problem
from gaugefix.solver.trial_links import TrialLinks


@dataclass(frozen=True)
class Iteration:
    """`measure` takes r and z at the present point. `step` moves on, and takes them there."""

    measure: Totalled
    step: Totalled


@dataclass
class Launches:
    """Each is bound when it is first needed, since many fields never need them all."""

    problem: Problem
    links: TrialLinks
    preconditioner: Preconditioner
    points: list[Point]
    weights: Parameters
    omega: Parameters

    @cached_property
    def flow(self) -> Iteration:
        latest, summed = self.points[0], self.problem.summed
        measuring = self._measuring(residual_and_work_at, latest)
        return Iteration(summed(*measuring), summed(self._stepping((latest,)), *measuring))

    @cached_property
    def mixing(self) -> list[Iteration]:
        """One for each place in the ring of points."""
        rings = [
            tuple(self.points[(taken - back) % DEPTH] for back in range(1, DEPTH + 1))
            for taken in range(DEPTH)
        ]
        measuring, summed = [self._measuring(residual_at, x) for x in rings], self.problem.summed
        return [
            Iteration(
                summed(*measuring[k]), summed(self._stepping(ring), *measuring[(k + 1) % DEPTH])
            )
            for k, ring in enumerate(rings)
        ]

    @cached_property
    def rotation(self) -> Launch:
        return self.problem.layout.bind(rotate_at, self.links, self.omega)

    def _measuring(self, kernel: Kernel, earlier: Point | tuple[Point, ...]) -> list[list[Launch]]:
        inverse = self.preconditioner
        residual = self.problem.layout.bind(kernel, self.links, inverse.source, earlier)
        return [[residual, *inverse.head], *([launch] for launch in inverse.middle)]

    def _stepping(self, earlier: tuple[Point, ...]) -> list[Launch]:
        inverse, bind = self.preconditioner, self.problem.layout.bind
        step = bind(mixed_step_at, self.links, inverse.result, earlier, self.weights)
        return [*inverse.tail, step]
