"""The algorithms of each collective, by name."""

from collections.abc import Callable
from typing import TypeAlias

from gaugefix.comm.schedules.part import Part
from gaugefix.comm.schedules.steps import Rounds, Schedule, does_nothing
from gaugefix.errors import SettingsError

Algorithm: TypeAlias = Callable[[Part], Rounds]

NATIVE = "native"
ALGORITHMS: dict[str, dict[str, Algorithm]] = {}


def algorithm(name: str, *collectives: str) -> Callable[[Algorithm], Algorithm]:
    """A decorator that registers a schedule under `name`, for each of these collectives."""

    def register(function: Algorithm) -> Algorithm:
        for collective in collectives:
            ALGORITHMS.setdefault(collective, {})[name] = function
        return function

    return register


def algorithms(name: str) -> list[str]:
    """The choices for a method of `Collectives`, named in lower case, such as "allreduce"."""
    if name not in ALGORITHMS:
        choices = ", ".join(sorted(ALGORITHMS))
        raise SettingsError(f"unknown collective {name!r}; choose from {choices}")
    return [NATIVE, *ALGORITHMS[name]]


def require_algorithm(collective: str, name: str) -> None:
    if name not in (choices := algorithms(collective)):
        raise SettingsError(
            f"unknown algorithm {name!r} for {collective}; choose from {', '.join(choices)}"
        )


def schedule_of(collective: str, name: str, part: Part) -> Schedule:
    """One rank's rounds, without the steps that move nothing."""
    rounds = ALGORITHMS[collective][name](part)
    return [kept for steps in rounds if (kept := [s for s in steps if not does_nothing(s)])]
