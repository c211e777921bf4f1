"""A request on one ensemble, with what is settled before any work: its lattice, gauge and scale."""

from dataclasses import dataclass
from functools import cached_property

from gaugefix.conditions.condition import Condition
from gaugefix.errors import SettingsError
from gaugefix.groups.su import SU3
from gaugefix.jobs.measuring.request import WILSON, Request
from gaugefix.observables.scale import wilson_spacing


@dataclass(frozen=True)
class Study:
    """A request on one ensemble. `beta` is the one that the files record."""

    request: Request
    extents: tuple[int, ...]
    condition: Condition
    beta: float | None

    def __post_init__(self) -> None:
        _ = self.spacing  # fail now if at all

    @cached_property
    def spacing(self) -> float | None:
        """In fm."""
        request = self.request
        if request.spacing != WILSON and not request.beta:
            return float(request.spacing) if request.spacing else None
        isotropic = set(self.condition.weights) == {1}
        if self.condition.group != SU3 or len(self.extents) != 4 or not isotropic:
            raise SettingsError(
                "β gives the spacing only for isotropic SU(3) in four dimensions; "
                "give the `spacing` in fm"
            )
        if not (beta := request.beta or self.beta):
            raise SettingsError("the files record no β, so the Wilson action's needs `beta`")
        return wilson_spacing(beta)
