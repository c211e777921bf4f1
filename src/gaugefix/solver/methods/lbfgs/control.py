"""Choose each slice's next step from the sums of its last.

This is a kernel over slices, so that an iteration needs no arithmetic in Python.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np

from gaugefix.kernels.arrays import fill, on_host
from gaugefix.kernels.backend import Floats
from gaugefix.kernels.elements import Lists
from gaugefix.kernels.fields import BlockedField, Field, Parameters, Site
from gaugefix.kernels.program import Sites
from gaugefix.kernels.tracer import Scalar, maximum, where_greater
from gaugefix.lattice.layout import Layout
from gaugefix.solver.methods.lbfgs.line import Line
from gaugefix.solver.methods.lbfgs.safeguard import Safeguard

LARGEST_STEP = 0.8  # on any one site
TOTALS = 5  # r·r, F's shares, and r times d, the base's z and its own z


@dataclass(frozen=True)
class NextStep:
    """A step: `to_maximum` times the old direction, and `step_length` times the new."""

    line_maximum: Scalar  # where it lies on the old line, in trial steps
    beta: Scalar
    to_maximum: Scalar
    step_length: Scalar
    cap: Scalar

    @staticmethod
    def at(site: Site, steps: Parameters) -> "NextStep":
        return NextStep(*(steps[site, k] for k in range(len(fields(NextStep)))))


def _flat(safeguard: Safeguard, line: Line) -> list[Scalar]:
    return [*vars(line).values(), *vars(safeguard).values()]


def _unflat(flat: Sequence[Scalar]) -> tuple[Safeguard, Line]:
    return Safeguard(*flat[len(fields(Line)) :]), Line(*flat[: len(fields(Line))])


def step_length(safeguard: Safeguard, line: Line) -> Scalar:
    return line.step_length * safeguard.trust


def plan_at(
    one_slice: Site,
    totals: Parameters,
    noise: Parameters,
    memory: Field[list[Scalar]],
    steps: Field[list[Scalar]],
) -> None:
    theta, functional, slope, mixed, norm = (totals[one_slice, k] for k in range(TOTALS))
    old_safeguard, old_line = _unflat(memory[one_slice])
    safeguard, restart = old_safeguard.checked(theta, functional, noise[one_slice])
    # If F fell although the slope rose, the line is no guide to a maximum.
    misled = where_greater(old_line.slope, slope, 0.0, where_greater(safeguard.fallen, 0, 1, 0))
    line, line_maximum, beta = old_line.after_trial(slope, mixed, norm, maximum(restart, misled))
    to_maximum = (line_maximum - 1) * step_length(old_safeguard, old_line)
    cap = LARGEST_STEP * safeguard.trust
    step = NextStep(line_maximum, beta, to_maximum, step_length(safeguard, line), cap)
    memory[one_slice] = _flat(safeguard, line)
    steps[one_slice] = list(vars(step).values())


class Control:
    """The scalar part of the method. `launch` fills `steps` from `totals`."""

    def __init__(self, layout: Layout) -> None:
        backend, slices = layout.backend, layout.slices
        start = _flat(Safeguard(), Line())
        self.memory = backend.zeros((slices, 1, len(start), 1), np.float64)
        fill(self.memory, np.array(start)[:, None])
        self.totals, self._noise = (layout.parameters(n, np.float64) for n in (TOTALS, 1))
        self.steps = layout.parameters(len(fields(NextStep)), np.float32)
        self.launch = backend.bind(
            plan_at,
            Sites(np.arange(slices, dtype=np.int32), np.arange(slices + 1), lanes=1),
            self.totals,
            self._noise,
            BlockedField(self.memory, Lists(len(start))),
            BlockedField(self.steps.data[:, None, :, None], Lists(len(fields(NextStep)))),
        )

    def enter_stage(self, totals: Floats, functional_noise: float) -> None:
        """Replace the gradient at the present point. The best θ and F do not carry over."""
        fill(self.totals.data, totals)
        fill(self._noise.data, functional_noise)
        memory = on_host(self.memory)
        values = memory[:, 0, :, 0].T
        safeguard, line = _unflat(list(values))
        for column, value in zip(
            values, _flat(Safeguard(trust=safeguard.trust), line), strict=True
        ):
            column[...] = value
        fill(self.memory, memory)
