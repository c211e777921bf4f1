"""Numbers among a kernel's arguments that it reads when it runs, so a new value compiles nothing.

All other numbers are compiled in. So is a variable that has its default, which is usually a 1
that then costs nothing.
"""

from collections.abc import Callable
from dataclasses import Field as Member
from dataclasses import field, fields, is_dataclass, replace
from functools import cache
from operator import is_not
from typing import Any

from gaugefix.kernels.fields import Field


def variable(default: float) -> Any:
    """Declare a dataclass's member as such a number. In a kernel it is a symbolic real."""
    return field(default=default, metadata={"variable": True})


def outside_kernels(default: Any) -> Any:
    """Declare a dataclass's member as one that no kernel reads. Comparisons ignore it too."""
    return field(default=default, compare=False, repr=False, metadata={"outside": True})


@cache
def members_of(kind: type) -> tuple[Member[Any], ...] | None:
    """The members of a dataclass that a kernel may read. None for a `Field`, or any other type."""
    if not is_dataclass(kind) or issubclass(kind, Field):
        return None
    return tuple(member for member in fields(kind) if "outside" not in member.metadata)


def with_variables(argument: Any, changed: Callable[[Any], object]) -> Any:
    """The argument with its variables `changed`, even within dataclasses and tuples."""
    if isinstance(argument, tuple):
        parts = [with_variables(part, changed) for part in argument]
        return tuple(parts) if any(map(is_not, parts, argument)) else argument
    changes = {}
    for member in members_of(argument.__class__) or ():
        old = getattr(argument, member.name)
        varies = "variable" in member.metadata and old != member.default
        if (new := changed(old) if varies else with_variables(old, changed)) is not old:
            changes[member.name] = new
    return replace(argument, **changes) if changes else argument
