"""What to say when a fixing ends above its tolerance."""

from gaugefix.conditions.condition import HasSource
from gaugefix.errors import ConvergenceError
from gaugefix.solver.output import Output
from gaugefix.solver.solver import Solver
from gaugefix.solver.task import Task


def failure(task: Task, output: Output, solver: Solver | None) -> ConvergenceError:
    """It names the state reached, and the likeliest remedy. A direct gauge has no solver."""
    measured, ascent = output.measured, output.ascent
    iterations, restarts = ascent.iterations, ascent.restarts
    has_xi = isinstance(task.condition, HasSource)
    state = f"θ is {measured.theta:.3g}"
    if task.condition.per_slice:
        state += f" on slice {measured.thetas.argmax()}"
    if solver and task.settings.stop == "change":
        state = f"F last changed by {solver.history[-1].change:.3g}"
    if solver and iterations >= task.settings.max_iterations:
        advice = "raise `max_iterations`" + ", or use a smaller `xi`" * has_xi
    elif not task.storage.exact and not (solver and solver.stalled):
        exact = f"`output_precision=64` `rows={task.storage.colours}`"
        advice = f"rounding keeps it there, so use {exact}"
    elif solver:
        advice = "it has stalled, so try another `method` or a larger `tolerance`"
    else:
        advice = "use a larger `tolerance`"
    starts = f" from {1 + restarts} starts" * bool(restarts)
    return ConvergenceError(
        f"did not converge: {state} after {iterations} iterations{starts}, "
        f"against a tolerance of {task.settings.tolerance:g}; {advice}",
        measured.theta,
        iterations,
    )
