"""A root of the residual, by a damped flow and Anderson acceleration in turn.

The flow crosses rough ground, but it is slow near a root, and circles one whose Jacobian is not
positive. Anderson acceleration converges to any root nearby, but can settle where θ is merely
least. Each goes on for as long as it keeps halving θ. When neither does, no root is near, and all
of g is rotated a little against Λ, as `flow.py` explains.
"""

import math
from typing import ClassVar

import numpy as np

from gaugefix.conditions.condition import Condition, HasSource
from gaugefix.conditions.measurement import Measurement
from gaugefix.groups.su import SU
from gaugefix.kernels.arrays import fill
from gaugefix.kernels.backend import Floats, Mask
from gaugefix.kernels.fields import BFLOAT16
from gaugefix.solver.method import Leeway, Method
from gaugefix.solver.methods.anderson import flow, mixing
from gaugefix.solver.methods.anderson.launches import Launches
from gaugefix.solver.methods.anderson.mixing import DEPTH
from gaugefix.solver.methods.anderson.points import Point
from gaugefix.solver.methods.lbfgs import Lbfgs
from gaugefix.solver.preconditioners import PRECONDITIONERS
from gaugefix.solver.problem import Problem
from gaugefix.solver.saved import NamedState
from gaugefix.solver.settings import Settings
from gaugefix.solver.stages import Stage

# The iterations within which a turn must halve θ, chosen for SU(3) at β = 6.0 on 16⁴ and 32⁴.
_FLOW_PATIENCE, _FLOW_PATIENCE_NEAR_A_ROOT, _MIXING_PATIENCE = 50, 8, 20
_NEAR_A_ROOT = 0.06  # in θ V, since what keeps a root away is mostly a few sites across
_LARGEST_ROTATION = 0.2  # a larger one sets other modes sliding
_FAR_FROM_A_ROOT = 1.0  # if the flow calls for a larger rotation, mixing would be in vain
_TRUST_LOST, _TRUST_REGAINED = 0.7, 1.1


class Anderson(Method):
    """The default method of a gauge with a source. The whole lattice is one system."""

    name = "anderson"
    defaults: ClassVar = Lbfgs.defaults
    starts_in_fixed_point = True
    patience = 2000  # long, since a start from another Landau copy loses the ground gained

    @staticmethod
    def why_not(condition: Condition) -> str | None:
        return None if isinstance(condition, HasSource) else "it may end on a saddle point of F"

    @staticmethod
    def bytes_per_site(group: SU) -> int:
        """As L-BFGS, whose history is as large as one point."""
        return Lbfgs.bytes_per_site(group) + (DEPTH - 1) * Lbfgs.saved_bytes_per_site(group)

    @classmethod
    def saved_bytes_per_site(cls, group: SU) -> int:
        return DEPTH * Lbfgs.saved_bytes_per_site(group)

    def __init__(self, problem: Problem, settings: Settings) -> None:
        layout, group = problem.layout, problem.condition.group
        self._problem = problem
        self._preconditioner = PRECONDITIONERS[settings.preconditioner](
            problem, settings, in_place=True
        )
        self._points = [
            Point(*(layout.blocked(group.algebras, BFLOAT16) for _ in range(2)))
            for _ in range(DEPTH)
        ]
        self._weights = layout.parameters(2 * DEPTH + 1, np.float32)
        self._omega = layout.parameters(group.generators, np.float32)

        self._mixing = np.zeros(1, bool)  # whose turn it is
        self._taken, self._idle = np.zeros((2, 1), int)  # in this turn, and since θ last halved
        self._record = np.full(1, np.inf)  # θ when it last halved
        self._flow_record = np.full(1, np.inf)  # the same, as the flow left it
        self._trust = np.ones(1)  # multiplies the flow's step
        self._sums = np.zeros((1, group.generators + 2))  # W, τ and z·r, while the flow is idle
        self._products = np.zeros((1, DEPTH + 1, DEPTH + 1))

    def state(self) -> NamedState:
        points = {
            f"{name} {k}": field
            for k, point in enumerate(self._points)
            for name, field in vars(point).items()
        }
        return {
            **points,
            "mixing": self._mixing,
            "taken": self._taken,
            "idle": self._idle,
            "record": self._record,
            "flow record": self._flow_record,
            "trust": self._trust,
            "sums": self._sums,
            "products": self._products,
        }

    def enter(self, stage: Stage) -> Measurement:
        own = self._preconditioner, self._points, self._weights, self._omega
        self._launches = stage.kept(self.name, lambda: Launches(self._problem, stage.links, *own))
        return self._measure()

    def iterate(self, active: Mask, leeway: Leeway) -> list[Measurement]:
        if self._idle >= self._patience_of_this_turn():
            self._change_turns()
        measured = self._mix() if self._mixing else self._flow()
        self._taken += 1
        self._idle += 1
        if measured.theta < self._record / 2:
            self._idle[:], self._record[:] = 0, measured.theta
            if not self._mixing:
                self._sums[:] = 0
        return [measured]

    def leave(self, moved: Mask) -> None:
        del self._launches

    # Whose turn it is

    def _patience_of_this_turn(self) -> int:
        if self._mixing:
            return _MIXING_PATIENCE
        near = self._record * self._problem.systems.sites < _NEAR_A_ROOT
        return _FLOW_PATIENCE_NEAR_A_ROOT if near else _FLOW_PATIENCE

    def _change_turns(self) -> None:
        """Go from the flow to mixing if a root may be near. Otherwise start the flow afresh."""
        omega = flow.rotation(self._sums[0], self._trust[0])
        angle = math.hypot(*omega)
        if not self._mixing and angle < _FAR_FROM_A_ROOT:
            self._mixing[:], self._flow_record[:] = True, self._record
        else:
            if angle:
                # It need only make up for the residual that mixing has left.
                left = min(1, self._record[0] / self._flow_record[0]) if self._mixing else 1
                fill(self._omega.data, omega * min(math.sqrt(left), _LARGEST_ROTATION / angle))
                self._launches.rotation()
                self._trust[:] = np.minimum(self._trust * _TRUST_REGAINED, 1)
            else:  # the flow swung, from too long a step or too much momentum
                self._trust *= _TRUST_LOST
            self._mixing[:], self._sums[:] = False, 0
        self._taken[:], self._idle[:], self._record[:] = 0, 0, np.inf
        self._measure()

    # The steps

    def _measure(self) -> Measurement:
        """Measure the present point, and leave its z ready for the next step."""
        if self._mixing:
            return self._note_products(self._launches.mixing[self._taken[0] % DEPTH].measure())
        return self._problem.measurement(self._launches.flow.measure())

    def _flow(self) -> Measurement:
        self._set_weights(*flow.weights(not self._taken, self._trust[0]))
        totals = self._launches.flow.step()
        self._sums += totals[:, 2:]
        return self._problem.measurement(totals)

    def _mix(self) -> Measurement:
        known = min(int(self._taken[0]), DEPTH) + 1
        self._set_weights(*mixing.weights(self._products[0, :known, :known]))
        totals = self._launches.mixing[self._taken[0] % DEPTH].step()
        self._products[0, 1:, 1:] = self._products[0, :-1, :-1].copy()
        return self._note_products(totals)

    def _set_weights(self, on_z: Floats, on_steps: Floats) -> None:
        unused = np.zeros(DEPTH - len(on_steps))
        fill(self._weights.data, np.concatenate([on_z, unused, on_steps, unused]))

    def _note_products(self, totals: Floats) -> Measurement:
        """Keep the new row of z·r. `totals` has θ, F, r times each earlier z, and r·z itself."""
        self._products[0, 0] = self._products[0, :, 0] = np.roll(totals[0, 2:], 1)
        return self._problem.measurement(totals)
