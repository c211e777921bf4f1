"""When each system leaves a stage, and when it has finished."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from gaugefix.kernels.backend import MOST_AT_ONCE, Floats, Mask
from gaugefix.solver.history import Batch
from gaugefix.solver.method import Leeway
from gaugefix.solver.methods import METHODS
from gaugefix.solver.problem import Problem
from gaugefix.solver.settings import Settings
from gaugefix.solver.stages import Stage
from gaugefix.solver.stalls import StallDetector
from gaugefix.solver.state import SystemStates

_MOST_THETA_PER_CHANGE = 1000  # a sweep of overrelaxation changes F by about θ/200
# A search for a root that stalls above this is lost, and more precision would not help it.
_THETA_THAT_ROUNDING_EXPLAINS = 1e-9
_LAST_STAGE_PATIENCE = 10  # times the method's own, on the way to a maximum
_ITERATIONS_BETWEEN_LOOKS = MOST_AT_ONCE  # for a stall
_MOST_WORK_AT_ONCE = 2**29  # a thread's sites times N³: about a second, until signals are heard
_WORK_THAT_HIDES_PYTHON = 2**24  # likewise. A call of less work takes in several looks


class StoppingRule:
    """The choice of the systems that take another iteration, each by its own row of `states`.

    A system iterates until θ ≤ `goal`, or until it stalls. One that starts at
    θ ≤ `already_converged_below` is left as it is. With `stop="change"`, all go on until the whole
    lattice's F has settled, and that is the only tie between systems.

    In lockstep the rules are QUDA's. It takes at least one step, and goes on until the tolerance
    or the last iteration, however hopeless that is.
    """

    def __init__(
        self,
        problem: Problem,
        settings: Settings,
        states: SystemStates,
        goal: float,
        already_converged_below: float,
    ) -> None:
        self._problem, self._settings, self._states = problem, settings, states
        self._goal, self._already_converged_below = goal, already_converged_below
        self._method = METHODS[settings.method]
        self._tied = problem.systems.per_slice and settings.stop == "change"

    @contextmanager
    def watching(self, stage: Stage, within: Mask, entering: Mask) -> Iterator[None]:
        """For the length of a stage. Of the systems `within` it, some are only now `entering`."""
        states, self._stage, self._within = self._states, stage, within
        self._patience: float = self._method.patience
        if stage.last and self._problem.condition.is_maximum:
            self._patience *= _LAST_STAGE_PATIENCE
        if self._problem.lockstep or (stage.last and self._settings.tolerance == 0):
            self._patience = math.inf
        self._goals = np.where(states.wanted, self._goal * states.margin, np.inf)
        work = self._problem.systems.sites_per_thread * self._problem.condition.group.colours**3
        self._most_at_once = 1 + _MOST_WORK_AT_ONCE // work
        self._looks_at_once = max(1, _WORK_THAT_HIDES_PYTHON // (work * _ITERATIONS_BETWEEN_LOOKS))
        self._bounds = np.full((len(within), 2), stage.highest_theta)
        self._bounds[:, 0] = stage.lowest_theta
        if self._settings.stops_on_theta:
            self._bounds[:, 0] = np.maximum(self._goals, stage.lowest_theta)
        states.taken[entering], states.settled[entering] = 0, False
        records = np.transpose([states.theta, states.functional, np.zeros(len(within))])
        states.stall_detector[entering] = records[entering]
        yield
        del self._stage  # or its fields would outlive it

    def active(self) -> Mask | None:
        """The systems to iterate on, or None if the stage is over."""
        states = self._states
        active = self._within & self._unfinished() & self._stage.can_improve(states.theta)
        active &= self._hopeful() & ~(states.settled | self.at_the_limit())
        states.started |= active
        return active if self.anywhere(active) else None

    def at_the_limit(self) -> Mask:
        reached: Mask = self._states.iterations >= self._settings.max_iterations
        return np.full_like(reached, self.anywhere(reached)) if self._tied else reached

    def finished(self) -> Mask:
        """Once the stage is over, the systems for which later stages have nothing left to do."""
        states, stage, unfinished = self._states, self._stage, self._unfinished()
        if stage.last:
            states.stalled |= self._within & unfinished & ~(states.settled | self.at_the_limit())
        elif not self._problem.condition.is_maximum and self._settings.tolerance:
            lost = ~self._hopeful() & (states.theta > _THETA_THAT_ROUNDING_EXPLAINS)
            states.stalled |= self._within & unfinished & lost
        met = ~unfinished & stage.on_real_links
        return self._within & (met | states.stalled | states.change_is_small)

    def anywhere(self, chosen: Mask) -> bool:
        """Whether any is, among the systems that must keep in step with this team's."""
        return bool(self._lattice_mean(chosen) if self._tied else np.count_nonzero(chosen))

    def leeway(self, active: Mask, one_at_a_time: bool, watched: bool) -> Leeway:
        """Within it, the active systems would be chosen again. It is short if `watched`."""
        if one_at_a_time or self._settings.stop == "change" or self._problem.lockstep:
            return Leeway(self._bounds, 1)
        states, between = self._states, _ITERATIONS_BETWEEN_LOOKS
        looks = 1 if watched else self._looks_at_once
        if looks > 1:  # as many as can find no progress before a system is given up
            idle = max(states.stall_detector[active, 2].tolist())
            looks = math.ceil(min(looks, self._patience / between - idle))
        most = min(
            looks * between - max((states.taken[active] % between).tolist()),
            self._settings.max_iterations - max(states.iterations[active].tolist()),
            self._most_at_once,
        )
        return Leeway(self._bounds, most)

    def note(self, batch: Batch) -> None:
        """Take in some iterations."""
        states, between = self._states, _ITERATIONS_BETWEEN_LOOKS
        for k, (taken, count) in enumerate(
            zip(states.taken.tolist(), batch.counts.tolist(), strict=True)
        ):
            if (first := between - 1 - taken % between) < count:
                detector = StallDetector(*states.stall_detector[k].tolist())
                for theta, functional, _ in batch.rows[first:count:between, k].tolist():
                    detector = detector.after(theta, functional, self._stage.functional_noise)
                states.stall_detector[k] = [*vars(detector).values()]
        states.taken += batch.counts
        if self._settings.stop == "change":  # so the batch is one iteration
            self.note_change(np.where(batch.counts, batch.rows[0, :, 2], 0.0))

    def _hopeful(self) -> Mask:
        return self._states.stall_detector[:, 2] < self._patience / _ITERATIONS_BETWEEN_LOOKS

    def _unfinished(self) -> Mask:
        states = self._states
        if not self._settings.stops_on_theta or (self._problem.lockstep and not states.iterations):
            return np.ones_like(states.started)
        enough = np.where(states.started, self._goals, self._already_converged_below)
        return ~(states.theta <= enough)

    def note_change(self, changes: Floats) -> None:
        """Take in the change that an iteration made to each system's F."""
        states, tolerance, noise = self._states, self._settings.tolerance, 0.0
        if self._settings.stop != "change" or not tolerance:
            return
        if not self._stage.last:  # the least change of the lattice's F that is not rounding
            noise = self._stage.functional_noise * (
                4 / math.sqrt(self._problem.layout.lattice.volume) + 0.1
            )
        change = measured = abs(self._lattice_mean(changes))
        if not self._method.steady:  # a step that overshoots can leave F as it was
            change = max(change, self._lattice_mean(states.theta) / _MOST_THETA_PER_CHANGE)
        states.change[:] = max(change, noise)
        if change < max(tolerance, noise):
            states.settled[:], states.change_is_small[:] = True, tolerance > noise
        elif self._problem.lockstep and measured < tolerance:
            # QUDA stops here, although θ is too large for so small a change.
            states.settled[:] = states.stalled[:] = True

    def _lattice_mean(self, values: Floats | Mask) -> float:
        """Each rank adds only zeros to the others' values, so the grid cannot change a bit."""
        systems, layout = self._problem.systems, self._problem.layout
        whole = np.zeros(systems.count)
        systems.own(whole)[...] = values
        if self._tied:
            whole = layout.lattice.team([layout.slice_axis]).sum(whole)
        return float(whole.mean())
