"""What a `gaugefix_plan` is: a `gaugefix.Plan`, and the way to and from the caller's memory."""

import inspect
import shlex
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, get_args

import numpy as np

from gaugefix.api.field import GaugeField
from gaugefix.api.fixing import fix
from gaugefix.api.plan import Plan
from gaugefix.api.result import Result
from gaugefix.api.transform import Transform
from gaugefix.c.memory import CallersMemory, Strides
from gaugefix.errors import OrderWarning, SettingsError, warn
from gaugefix.groups.su import COLOURS
from gaugefix.kernels.fields import Array
from gaugefix.lattice.geometry import Lattice
from gaugefix.lattice.links import Boundary
from gaugefix.lattice.memory import require_memory
from gaugefix.observables.order.sampling import Sampler
from gaugefix.options import OPTIONS, require_choice

# Arguments of `fix` that C cannot set. They take or give Python's objects, would print or take
# signals, or follow from the structures.
_NOT_FROM_C = {
    *("links", "gauge", "out", "lattice", "options", "start", "choices", "output_precision"),
    *("progress", "each_copy", "snapshots", "checkpoint", "checkpoint_every", "lambda_"),
}


class CallersPlan:
    """A plan for links in a C program's memory. All is collective, except `write_transform`."""

    def __init__(
        self, lattice: Lattice, colours: int, strides: Strides, gauge: str, options: str
    ) -> None:
        self.lattice, self._colours = lattice, colours
        with lattice.comm.together(colours=colours, precision=strides.precision, gauge=gauge):
            require_choice("colours", colours, COLOURS)
            self.memory = CallersMemory(lattice, colours, strides)
            settings = parse_options(options)
            self._boundaries = _boundaries_on(lattice, settings.pop("boundaries", None))
        lattice.comm.require_same({"`boundaries`": self._boundaries})
        # This has θ measured on the links as the caller will hold them.
        settings["output_precision"] = strides.precision
        self._plan = Plan(lattice, gauge, colours=colours, **settings)
        self._g: Transform | None = None
        self._has_fixed = False

    def fix(self, find_addresses: Callable[[], Sequence[int]]) -> Result:
        """Fix the caller's links in place.

        `find_addresses` gives the address of each direction's first link. It is called here so that
        an error in it, on any rank, is raised on all.
        """
        self._g, lattice = None, self.lattice
        with lattice.comm.together():
            addresses = find_addresses()
            self.memory.require_addresses("links", addresses)
        view = self.memory.as_our_links(addresses)
        # All ranks must keep their sites in one order, so if one needs a copy then all make one.
        is_copy = any(lattice.comm.gather_all(view is None))
        links = self._copy_of(addresses) if view is None or is_copy else view
        if not self._has_fixed:  # the layout is the same for every field
            _warn_if_random(lattice, links)
        field = GaugeField(links, lattice=lattice, boundaries=self._boundaries)
        result = self._plan(field, out=field)
        self._g, self._has_fixed = result.transform, True
        if is_copy:
            for address, direction in zip(addresses, links, strict=True):
                self.memory.write(address, direction)
        return result

    def write_transform(self, address: int, strides: Strides) -> None:
        if self._g is None:
            raise SettingsError("there is no g, since this plan has not fixed, or last failed")
        if any(self._g.flips):
            raise SettingsError(
                "g alone does not give the fixed links, which have centre flips too"
            )
        memory = CallersMemory(self.lattice, self._colours, strides)
        memory.require_addresses("g", [address])
        memory.write(address, self._g.to_numpy())

    def close(self) -> None:
        self._plan.close()

    def _copy_of(self, addresses: Sequence[int]) -> Array:
        lattice, n = self.lattice, self._colours
        needed = 16 * n * n * len(addresses) * lattice.local_volume
        require_memory(needed, "a double-precision copy of the links", lattice.comm)
        with lattice.comm.together():
            links = np.empty((len(addresses), *lattice.local_shape, n, n), np.complex128)
            for address, direction in zip(addresses, links, strict=True):
                self.memory.read(address, direction)
        return links


@np.errstate(all="ignore")  # matrices that are not finite are reported by the fixing
def _warn_if_random(lattice: Lattice, links: Array) -> None:
    """Wrong strides can shuffle whole matrices, in more ways than `find_disorder` can name."""
    sampler = Sampler(lattice, links)
    planes = sampler.inside(sampler.as_given)
    if planes and all(sample.is_random for sample in planes.values()):
        warn(
            "the plaquette is that of random links; unless the field is random, `layout` or "
            "`extents` does not describe it",
            OrderWarning,
        )


def parse_options(text: str) -> dict[str, Any]:
    """From words such as `tolerance=1e-12 method=overrelaxation anneal=true`."""
    known = {*OPTIONS, *inspect.signature(fix).parameters, "boundaries"} - _NOT_FROM_C
    try:
        words = shlex.split(text)
    except ValueError as error:
        raise SettingsError(f"cannot read the options {text!r}: {error}") from error
    options: dict[str, Any] = {}
    for word in words:
        name, _, value = word.partition("=")
        if not value:
            raise SettingsError(f"options are name=value, with spaces between them, not {word!r}")
        if name not in known:
            raise SettingsError(f"unknown option {name!r}; choose from {', '.join(sorted(known))}")
        options[name] = value if name == "boundaries" else _value_of(name, value)
    return options


def _boundaries_on(lattice: Lattice, listed: str | None) -> list[str] | None:
    if listed is None:
        return None
    boundaries = listed.split(",")
    if len(boundaries) != len(lattice.extents):
        raise SettingsError(f"`boundaries` needs one word for each direction, not {listed!r}")
    for boundary in boundaries:
        require_choice("boundaries", boundary, get_args(Boundary))
    return boundaries


def _value_of(name: str, word: str) -> Any:
    if name in OPTIONS and OPTIONS[name].kind is bool:  # any other word would count as true
        require_choice(name, word.lower(), ("true", "false", "1", "0"))
        return word.lower() in ("true", "1")
    for number in (int, float):
        with suppress(ValueError):
            return number(word)
    return word
