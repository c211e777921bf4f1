"""The Python side of each function in gaugefix.h: pointers come in, and a status goes out."""

import itertools
import math
import re
import threading
import traceback
import warnings
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import fields
from functools import partial
from typing import Any

from gaugefix.api.in_place import last_step
from gaugefix.c import host_mpi
from gaugefix.c.memory import Strides
from gaugefix.c.plan import CallersPlan
from gaugefix.comm.communicator import communicator
from gaugefix.comm.mpi import mpi_module
from gaugefix.errors import ConvergenceError, InputError, ResourceError, SettingsError
from gaugefix.io.checkpointing import leaving_foreign_signals
from gaugefix.lattice.geometry import Lattice

OK, INTERNAL_ERROR = 0, 5
STATUSES = {InputError: 1, SettingsError: 2, ConvergenceError: 3}
STATUSES |= dict.fromkeys((ResourceError, MemoryError, OSError), 4)

# The sizes with which the structures were first published, on 64-bit machines.
_FIRST_SIZES = {"lattice": 56, "layout": 56, "result": 32}
_LARGEST_SIZE = 4096
_TURN = threading.Lock()  # Python's filters of warnings belong to the whole process


def attach(ffi: Any) -> None:
    """Provide the `python_` functions that library.c declares."""
    calls = Interface(ffi)
    for call in (calls.create, calls.fix, calls.fix_directions, calls.get_transform, calls.destroy):
        # Should an error escape even so, cffi returns that status, and must print nothing.
        provide = ffi.def_extern(f"python_{call.__name__}", INTERNAL_ERROR, lambda *_: None)
        provide(partial(calls.status_of, call))


class Interface:
    """The functions of gaugefix.h, and the plans that they have made.

    A plan's pointer is only its number here, so that a stale one is an error and no crash.
    """

    def __init__(self, ffi: Any) -> None:
        self._ffi, self._numbers = ffi, itertools.count(1)
        self._plans: dict[int, tuple[CallersPlan, Any]] = {}  # each with its communicator

    def status_of(self, call: Callable[..., None], texts: Any, *arguments: Any) -> int:
        """Make a call, and turn its error and warnings into a status and the caller's `texts`."""
        status = OK
        with _TURN, warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            try:
                # In a Python host, Ctrl-C waits for the return, as it does with any C function.
                with leaving_foreign_signals(), last_step() as defer_signals:
                    defer_signals()
                    call(*arguments)
            except BaseException as error:
                status, message = _explain(error)
                self._put(texts.message, message)
        self._put(texts.warnings, "\n".join(dict.fromkeys(str(w.message) for w in caught)))
        return status

    def create(self, out: Any, lattice: Any, layout: Any, gauge: Any, options: Any) -> None:
        given = self._read("lattice", lattice)
        with ExitStack() as on_failure:
            comm = host_mpi.duplicate(given.comm) if given.use_mpi else None
            if comm is not None:
                on_failure.callback(comm.Free)
            with communicator(comm).together():
                if not out or not gauge:
                    raise SettingsError(f"`{'gauge' if out else 'plan'}` is NULL")
                strides, extents = self._strides(layout), list(given.extents)
            while len(extents) > 2 and not extents[-1]:
                extents.pop()
            place = None if comm is None else list(given.coordinates)[: len(extents)]
            whole = Lattice(extents, comm, coordinates=place)
            words = self._text(gauge), self._text(options)
            plan = CallersPlan(whole, given.colours or 3, strides, *words)
            on_failure.pop_all()
        self._plans[number := next(self._numbers)] = plan, comm
        out[0] = self._ffi.cast("gaugefix_plan *", number)

    def fix(self, handle: Any, links: Any, result: Any) -> None:
        plan = self._plan(handle)
        self._fix(plan, lambda: plan.memory.directions_from(self._number(links)), result)

    def fix_directions(self, handle: Any, links: Any, result: Any) -> None:
        plan = self._plan(handle)
        addresses = [self._number(links[mu]) if links else 0 for mu in plan.lattice.directions]
        self._fix(plan, lambda: addresses, result)

    def get_transform(self, handle: Any, g: Any, layout: Any) -> None:
        self._plan(handle, collective=False).write_transform(self._number(g), self._strides(layout))

    def destroy(self, handle: Any) -> None:
        self._plan(handle).close()
        _, comm = self._plans.pop(self._number(handle))
        if comm is not None:
            comm.Free()

    def _fix(self, plan: CallersPlan, addresses: Callable[[], Sequence[int]], result: Any) -> None:
        def checked_addresses() -> Sequence[int]:
            self._report(result, math.nan, math.nan, 0, False)
            return addresses()

        try:
            done = plan.fix(checked_addresses)
        except ConvergenceError as error:
            self._report(result, error.theta, math.nan, error.iterations, False)
            raise
        self._report(result, done.theta, done.functional, done.iterations, done.converged)

    def _report(
        self, result: Any, theta: float, functional: float, iterations: int, converged: bool
    ) -> None:
        if result:
            _require_size("result", result)
            ours = self._ffi.new(
                "gaugefix_result *", [result.size, theta, functional, iterations, converged]
            )
            self._ffi.memmove(result, ours, min(result.size, self._ffi.sizeof(ours[0])))

    def _plan(self, handle: Any, collective: bool = True) -> CallersPlan:
        if self._number(handle) not in self._plans:
            raise SettingsError("`plan` is not from gaugefix_create, or has been destroyed")
        plan, comm = self._plans[self._number(handle)]
        if collective and comm is not None and mpi_module().Is_finalized():
            raise SettingsError("this plan's MPI has ended; call before MPI_Finalize")
        return plan

    def _read(self, name: str, given: Any) -> Any:
        """A copy of a structure from an older or a newer header, with zeros for what it lacks."""
        if not given:
            raise SettingsError(f"`{name}` is NULL")
        _require_size(name, given)
        ours = self._ffi.new(f"gaugefix_{name} *")
        content, known = bytes(self._ffi.buffer(given, given.size)), self._ffi.sizeof(ours[0])
        if any(content[known:]) or (name == "lattice" and given.reserved):
            raise SettingsError(f"`{name}` sets members that only a later gaugefix knows")
        self._ffi.memmove(ours, content, min(known, len(content)))
        return ours

    def _strides(self, layout: Any) -> Strides:
        given = self._read("layout", layout)
        return Strides(*(getattr(given, member.name) for member in fields(Strides)))

    def _number(self, pointer: Any) -> int:
        return int(self._ffi.cast("uintptr_t", pointer))

    def _text(self, pointer: Any) -> str:
        return str(self._ffi.string(pointer), errors="replace") if pointer else ""

    def _put(self, buffer: Any, text: str) -> None:
        whole_characters = text.encode(errors="replace")[: len(buffer) - 1].decode(errors="ignore")
        content = whole_characters.encode() + b"\0"
        self._ffi.memmove(buffer, content, len(content))


def _require_size(name: str, given: Any) -> None:
    if not _FIRST_SIZES[name] <= given.size <= _LARGEST_SIZE:
        raise SettingsError(f"`{name}.size` must be sizeof(gaugefix_{name}), not {given.size}")


def _explain(error: BaseException) -> tuple[int, str]:
    for kind, status in STATUSES.items():
        if isinstance(error, kind):
            return status, _advising_c(str(error)) or "out of memory"
    trace = "".join(traceback.format_exception(error, limit=-8))
    return INTERNAL_ERROR, f"a fault in gaugefix; please report it\n{trace}"


def _advising_c(message: str) -> str:
    """Replace advice that only a caller in Python could follow."""
    message = message.replace("`output_precision=64`", "links in double precision")
    return re.sub(r"; (convert it with|leave out from_lyncs).*", "; check `layout`", message)
