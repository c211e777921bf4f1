"""A request on one ensemble: its gauge, lattice and momenta, settled before any work is done."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from gaugefix import formats
from gaugefix.api.coupling import require_landau
from gaugefix.api.wilson_lines import direction_of
from gaugefix.conditions.choosing import all_options
from gaugefix.conditions.condition import Condition
from gaugefix.errors import FieldError, SettingsError
from gaugefix.groups.su import SU, SU3
from gaugefix.io import loading
from gaugefix.jobs.measuring.request import WILSON, Request
from gaugefix.jobs.measuring.snapshots import StageFile
from gaugefix.lattice.geometry import axis_names
from gaugefix.observables import ghost, gluon
from gaugefix.observables.fixed_field import conditions_to_measure_in, require_symmetric_operator
from gaugefix.observables.momenta import Integers, Momenta
from gaugefix.observables.scale import HBAR_C, interpolation_weights, wilson_spacing
from gaugefix.solver.record import claim_in

GHOST = "ghost"


@dataclass(frozen=True)
class Study:
    """A request on one ensemble, which refuses what cannot be done.

    `beta` is the one that the files record. For Wilson lines, `stages` has those of each field,
    under the file of its last.
    """

    request: Request
    extents: tuple[int, ...]
    condition: Condition
    beta: float | None
    stages: Mapping[Path, Sequence[StageFile]]

    def __post_init__(self) -> None:
        request = self.request
        if request.quantity == "coupling":
            require_landau(self.condition)
        if request.solves:
            require_symmetric_operator(self.condition)
        for part in self.parts:
            if part != GHOST:
                gluon.require_polarisation(part, self.condition)
        spacing, *_ = self.spacing, self.sources, self.direction  # each refuses a bad option
        if request.renormalise and spacing:
            p = np.sqrt(self.momenta.squared(self._rows)) * HBAR_C / spacing
            interpolation_weights(p, request.renormalise, " GeV")

    @property
    def parts(self) -> list[str]:
        """The propagators to measure: the gluon's polarisations, and then the ghost."""
        request = self.request
        usual = [gluon.TRANSVERSE] + [gluon.LONGITUDINAL] * (not self.condition.is_maximum)
        of = {"gluon": [request.polarisation] if request.polarisation else usual, "ghost": [GHOST]}
        return [part for name in request.propagators for part in of[name]]

    @cached_property
    def sources(self) -> list[Integers]:
        """The ghost's momenta."""
        request = self.request
        choice = request.momenta, request.all_equivalent, request.cylinder
        return ghost.source_momenta(self.momenta, *choice) if GHOST in self.parts else []

    @property
    def direction(self) -> int:
        """That of the Wilson lines. By default, the first that the gauge fixes."""
        axis, condition = self.request.axis, self.condition
        return condition.directions[0] if axis is None else direction_of(axis, condition.axes)

    def other_files(self, path: Path) -> list[Path]:
        """The snapshots and the original, on which this file's numbers depend too."""
        read = (x for stage in self.stages.get(path, ()) for x in (stage.file, stage.original))
        return list(dict.fromkeys(x for x in read if x and x != path))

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

    @cached_property
    def identity(self) -> dict[str, Any]:
        """All on which one file's numbers depend, with the defaults filled in."""
        momenta = [members.tolist() for members in self.sources]
        filled = {"gauge": all_options(self.condition), "momenta": momenta, "axis": self.direction}
        return self.request.of_a_file | filled

    @property
    def momenta(self) -> Momenta:
        time_apart = self.request.polarisation in gluon.THAT_SINGLE_OUT_TIME
        return Momenta(self.extents, self.condition, time_apart)

    @property
    def _rows(self) -> Integers:
        if self.sources:
            return np.array([members[0] for members in self.sources])
        k, radius = self.momenta.representatives(), self.request.cylinder
        return k if radius is None else k[self.momenta.in_cylinder(k, radius)]


def recorded_gauge(headers: Sequence[formats.Description], request: Request) -> Condition | None:
    """The files' gauge, if that can be told without their links."""
    first_in: dict[str, Path] = {}
    group, axes = SU(headers[0].colours), axis_names(len(headers[0].extents))
    conditions = conditions_to_measure_in(None, group, axes, **request.gauge)
    for stored in headers:
        path = stored.path
        if claim := claim_in(stored.metadata.fixing, group, axes):
            with loading.naming(path):
                conditions = conditions_to_measure_in(claim.condition, group, axes, **request.gauge)
            taken = conditions[0] if request.allow_unfixed else claim.condition
            beta = taken.options.get("beta")  # which sets the variance of Λ
            first_in.setdefault(f"{taken} and β = {beta!r}" if beta else str(taken), path)
            if len(first_in) > 1:
                (first, other), (second, _) = first_in.items()
                raise FieldError(f"{path}: is in {second}, and {other} in {first}")
    if not conditions[0].is_complete:
        raise FieldError(
            f"{path}: has no record of its Λ, so its θ cannot be checked; the library's "
            "gluon_propagator takes a Λ"
        )
    return conditions[0] if len(conditions) == 1 else None
