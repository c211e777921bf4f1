"""What the layers above ask of a back end."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from gaugefix.kernels.fields import Array, Field
from gaugefix.kernels.program import Cost, Footprint, Kernel, Sites
from gaugefix.kernels.sums import Sums

Mask: TypeAlias = NDArray[np.bool_]
Floats: TypeAlias = NDArray[np.float64]
Pending: TypeAlias = Callable[[], Sums]  # returns a launch's sums, and waits for them if need be
Merge: TypeAlias = Callable[[Sums], Sums]  # adds up the sums of a team of ranks
Step: TypeAlias = Callable[[Mask | None], object]  # a launch, or a message, on the active slices

MOST_AT_ONCE = 16  # iterations in one call of a Loop that queues them, or sends messages


@dataclass
class Meter:
    """The time and the work that a back end has spent so far, and the choices of its tuners."""

    compile_seconds: float = 0.0  # tuning kernels included
    transfer_seconds: float = 0.0  # of whole fields, to and from a device
    kernel_seconds: float = 0.0  # in compiled code, on a CPU
    parallel_seconds: float = 0.0  # on work that was shared out among the threads
    work: Cost = field(default_factory=Cost)
    choices: dict[str, str] = field(default_factory=dict)  # what tuners chose
    pinned: dict[str, str] = field(default_factory=dict)  # choices to reuse without timing

    @contextmanager
    def transferring(self) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self.transfer_seconds += time.perf_counter() - started

    @contextmanager
    def compiling(self) -> Iterator[None]:
        started, before = time.perf_counter(), self.compile_seconds
        yield
        self.compile_seconds = before + time.perf_counter() - started  # nested ones count once


class Launch(Protocol):
    """Compiled kernels with their arguments, ready to run many times."""

    def __call__(self, active: Mask | None = None) -> Sums:
        """Run on the `active` slices, and return the sums as `[slice, sum, word]`.

        `kernels.sums` explains the words. An inactive slice keeps its last sums.
        """


class BoundKernel(Launch, Protocol):
    """The launch of a single kernel."""

    footprint: Footprint[Field[Any]]

    def merge_sums(self) -> None:
        """From now on, add the kernel's several sums together and return them as one."""


class Queueing:
    """A launch that can return before its sums are known, so that a GPU need not fall idle."""

    def queue(self, active: Mask | None) -> Pending:
        """Start the launch. The caller must collect its sums before launching it again."""
        raise NotImplementedError

    def __call__(self, active: Mask | None = None) -> Sums:
        return self.queue(active)()

    def steps(self) -> Sequence[Step] | None:
        """The kernels and messages that every later call consists of, or None if they may vary.

        A `Loop` runs these in place of the launch. It may be collective.
        """
        return None


def unrolled(steps: Sequence[Step]) -> list[Step]:
    """Flatten the steps, by replacing each with its own `steps` recursively."""
    found: list[Step] = []
    for step in steps:
        parts = step.steps() if isinstance(step, Queueing) else None
        found += [step] if parts is None else unrolled(parts)
    return found


def queued(launch: Launch, active: Mask | None) -> Pending:
    if isinstance(launch, Queueing):
        return launch.queue(active)
    sums = launch(active)
    return lambda: sums


@dataclass
class InTurn(Queueing):
    """Launches run one after another, with their sums side by side."""

    launches: Sequence[Launch]

    def queue(self, active: Mask | None) -> Pending:
        pending = [queued(launch, active) for launch in self.launches]
        return lambda: np.concatenate([sums() for sums in pending], axis=1)

    def steps(self) -> Sequence[Step]:
        return self.launches


class Loop(Protocol):
    """Launches that are repeated, and whose sums are totalled over each system every time."""

    def __call__(self, active: Mask, bounds: Floats, most: int) -> Floats:
        """Iterate on the `active` systems, and return their totals as `[iteration, system, sum]`.

        It makes between 1 and `most` iterations. A system goes on only while its first total lies
        between its two `bounds`. One that has stopped, or is not active, repeats its last totals.
        """


class Transfer(Protocol):
    """The sending and receiving of a halo."""

    def start(self) -> None: ...

    def finish(self) -> None: ...


class Backend(Protocol):
    """The CPU or GPU on which kernels run, and the maker of their arrays.

    A GPU's arrays may be touched only by kernels and by the functions of `kernels.arrays`.
    """

    device_type: str
    threads: int
    meter: Meter
    has_fixed_point: bool  # whether it runs `kernels.fixed_point`, and gains by it
    spills_cheaply: bool  # whether a kernel may well hold more numbers than there are registers
    lanes: int  # the most sites that a block should hold

    def zeros(self, shape: Sequence[int], dtype: DTypeLike) -> Array: ...

    def empty(self, shape: Sequence[int], dtype: DTypeLike) -> Array:
        """An array that need not be cleared, since a kernel will fill it."""

    def adopt(self, array: Array) -> Array:
        """A contiguous array where this back end's kernels can read it. Copied only if need be."""

    def wait(self) -> None:
        """Return when all that was launched is done."""

    def resume(self) -> None:
        """Get ready to work again, in a later public call than the one that made this back end."""

    def rest(self, for_good: bool = False) -> None:
        """Use no processor until the next launch. If it is `for_good`, end the threads too."""

    def bind(self, kernel: Kernel, sites: Sites, *arguments: object) -> BoundKernel: ...

    def chain(self, launches: Sequence[Launch]) -> Launch:
        """One launch after another, with their sums side by side.

        No launch may read what another writes in a different slice. A slice can then go through
        all of them while it is in cache.
        """

    def in_turn(self, launches: Sequence[Launch]) -> list[Sums]:
        """Run each launch on all slices, and return the sums of each."""

    def loop(
        self, launches: Sequence[Launch], separate: bool, totals: Array, merge: Merge | None
    ) -> Loop | None:
        """A loop that needs Python only for messages, if these launches allow one.

        The slices are `separate` systems, or else one. After every iteration, each slice's row of
        `totals` holds those of its system. With `merge`, ranks share the systems.
        """

    def while_travelling(
        self, transfers: Sequence[Transfer], launch: Launch, active: Mask | None
    ) -> Pending:
        """Run a launch during transfers that neither read nor fill what it touches."""
