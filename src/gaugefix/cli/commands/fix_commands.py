"""One command for each gauge condition, with flags from the table of options."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any

from gaugefix.cli import console, options
from gaugefix.cli.commands.fix import fix
from gaugefix.conditions.choosing import link_trace_gauges, owners_of
from gaugefix.conditions.condition import Condition, HasDirectSolution, HasLocalMaximum
from gaugefix.conditions.covariant import Covariant
from gaugefix.options import OPTIONS, Option, Range
from gaugefix.solver.methods import METHODS
from gaugefix.solver.preconditioners import PRECONDITIONERS
from gaugefix.solver.task import GAUGES_WITH_SECTORS

_NEED_ITERATIONS = (
    "start",
    "snapshots",
    "plot",
    "checkpoint",
    "checkpoint_every",
    "print_every",
    "choices",
)

_HELP = """Fix a field to {title}.

{summary} θ is measured on the output as stored. If it misses the tolerance, nothing is written,
and the exit status is 3.

\b
Examples:
  gaugefix {name} cfg.lime -o fixed.lime{needed}
  gaugefix {name} cfg.lime -o fixed.lime{needed} --transform g.lime --json
Fix an ensemble, or finish one that was interrupted:
  gaugefix {name} cfg.*.lime --output-dir {name}{needed}
"""
_MORE_EXAMPLES = """Tighten a result:
  gaugefix {name} cfg.lime -o tight.lime --start g.lime \\
      --tolerance 1e-20 --output-precision 64
"""
_MILC_EXAMPLE = """Do as MILC does:
  gaugefix {name} cfg.milc -o fixed.milc --method overrelaxation \\
      --boost 1.8 --stop change --tolerance 2e-6
"""


def command_for(gauge: type[Condition]) -> Callable[..., None]:
    """A command's flags are read from its signature, so that is what is built here."""
    direct = issubclass(gauge, HasDirectSolution)
    _, *own, _ = inspect.signature(fix).parameters.values()
    parameters = [x for x in own if not (direct and x.name in _NEED_ITERATIONS)]
    has_source = issubclass(gauge, Covariant)
    parameters = [x for x in parameters if has_source or x.name != "save_lambda"]
    for option in OPTIONS.values():
        owners = owners_of(option.name)
        if not direct or gauge in owners or option.name == "tolerance":
            # A flag of no use here is hidden, so that giving it gets a message that says why.
            parameters.append(_parameter(option, hidden=not _serves(option.name, gauge)))

    def command(**arguments: Any) -> None:
        fix(gauge.name, **arguments)

    help = _HELP if direct or has_source else _HELP + _MORE_EXAMPLES
    if gauge.name in link_trace_gauges():
        help += _MILC_EXAMPLE
    command.__name__ = gauge.name
    words = {"name": gauge.name, "title": gauge.title, "summary": gauge.summary}
    command.__doc__ = help.format(**words, needed=" --xi 0.5" * has_source)
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return command


def _serves(option: str, gauge: type[Condition]) -> bool:
    """Whether this option is of any use in this gauge."""
    if owners := owners_of(option):
        return gauge in owners
    if methods := [method for method in METHODS.values() if option in method.defaults]:
        return not all(method.why_not(gauge()) for method in methods)
    return {
        "anneal": issubclass(gauge, HasLocalMaximum),
        "anneal_sweeps": issubclass(gauge, HasLocalMaximum),
        "centre_flips": gauge.name in GAUGES_WITH_SECTORS,
        "stop": gauge.is_maximum,
    }.get(option, True)


def _parameter(option: Option, hidden: bool) -> inspect.Parameter:
    help, metavar = option.help, {float: "X", int: "N", bool: ""}.get(option.kind, "NAME")
    if option.allowed is not None and not isinstance(option.allowed, Range):
        help += f" One of {', '.join(map(str, option.allowed))}."
    owners: dict[object, list[str]] = {}
    for name, part in (*METHODS.items(), *PRECONDITIONERS.items()):
        if (default := part.defaults.get(option.name)) is not None:  # type: ignore[attr-defined]
            owners.setdefault(default, []).append(name)
    if owners:
        listed = " or ".join(f"{value} ({', '.join(names)})" for value, names in owners.items())
        help += f" By default, {listed}."
    flag = options.option(option.heading, metavar, help, console.flag(option.name), hidden=hidden)
    annotation = Annotated[option.kind | None, flag]  # type: ignore[name-defined]
    kind = inspect.Parameter.KEYWORD_ONLY
    return inspect.Parameter(option.name, kind, default=option.default, annotation=annotation)
