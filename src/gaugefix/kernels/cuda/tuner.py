"""Choose each kernel's variant, and the lanes: as pinned, as remembered, or by timing them all."""

from collections.abc import Callable, Collection
from functools import partial
from typing import TYPE_CHECKING, Any

from gaugefix.errors import SettingsError
from gaugefix.kernels.cuda.launch import Grid, KernelLaunch
from gaugefix.kernels.cuda.variants import DEFAULT
from gaugefix.tuning import winners
from gaugefix.tuning.timing import best_time

if TYPE_CHECKING:
    from gaugefix.kernels.cuda import CudaBackend

FEWEST_SITES = 8192  # below this, a launch costs more than its work
LANES = {"8 lanes": 8, "32 lanes": 32}
_LAUNCHES_IN_A_TRIAL = 4


class Tuner:
    """The chooser of variants for one GPU."""

    def __init__(self, backend: "CudaBackend") -> None:
        self._backend = backend
        self._remembered = winners.recall(backend.name)

    def share(self, gather_all: Callable[[Any], list[Any]]) -> None:
        """Pool the remembered winners of ranks with the same kind of GPU. The lowest rank wins."""
        for name, winners_there in reversed(gather_all((self._backend.name, self._remembered))):
            if name == self._backend.name:
                self._remembered = self._remembered | winners_there

    def choose(self, launch: KernelLaunch) -> str:
        names, fastest = launch.code.variants, partial(self._fastest, launch)
        return self._decide(launch.case, launch.site_count, names, fastest) or DEFAULT

    def choose_lanes(self, sites: int, bind: Callable[["CudaBackend", int], Any]) -> int:
        """The most lanes for a layout. `bind` gives a typical kernel on fields of its own."""

        def fastest() -> str | None:
            try:
                times = {
                    name: self._time(bind(self._backend, n).grid(DEFAULT))
                    for name, n in LANES.items()
                }
            except MemoryError:
                return None
            return min(times, key=times.__getitem__)

        choice = self._decide(f"lanes, {sites} sites", sites, LANES, fastest)
        return LANES[choice] if choice else self._backend.lanes

    def _decide(
        self, case: str, sites: int, names: Collection[str], fastest: Callable[[], str | None]
    ) -> str | None:
        """One of `names`; or None if the case is too small to time, or the trials lack memory."""
        meter = self._backend.meter
        choice: str | None
        if case in meter.pinned:
            if (choice := meter.pinned[case]) not in names:
                listed = ", ".join(map(repr, names))
                raise SettingsError(f"`choices`: {case!r} cannot be {choice!r}, only {listed}")
        elif sites < FEWEST_SITES:
            return None
        elif (choice := self._remembered.get(case, "")) not in names:
            with meter.compiling():
                if (choice := fastest()) is None:
                    return None
            self._remembered[case] = choice
            winners.remember(self._backend.name, case, choice)
        meter.choices[case] = choice
        return choice

    def _fastest(self, launch: KernelLaunch) -> str | None:
        device = self._backend.device
        device.synchronize()  # another stream may be writing what the trials restore
        try:
            saved = [array.copy() for array in launch.written]
        except MemoryError:
            return None
        times = {}
        for name in launch.code.variants:
            times[name] = self._time(launch.grid(name))
            for array, copy in zip(launch.written, saved, strict=True):
                array[...] = copy
        device.synchronize()
        return min(times, key=times.__getitem__)

    def _time(self, grid: Grid) -> float:
        return best_time(partial(_trial, grid, self._backend.device))


def _trial(grid: Grid, device: Any) -> None:
    for _ in range(_LAUNCHES_IN_A_TRIAL):
        grid.queue()
    device.synchronize()
