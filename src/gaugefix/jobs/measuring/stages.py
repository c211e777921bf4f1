"""Read a field at each stage of its fixing, and measure θ, F and its Wilson lines there."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gaugefix import formats
from gaugefix.api.field import GaugeField
from gaugefix.api.held import matrices_of
from gaugefix.api.loading import field_from, transform_from
from gaugefix.api.transform import matrices_for
from gaugefix.conditions.choosing import all_options, conditions_meant
from gaugefix.conditions.condition import Condition
from gaugefix.errors import FieldError, InputError, warn
from gaugefix.groups.su import SU
from gaugefix.io import loading
from gaugefix.jobs.boundaries import declare_antiperiodic
from gaugefix.jobs.machine import Machine
from gaugefix.jobs.measuring.request import Request
from gaugefix.jobs.measuring.samples import orbit_of, require_same_shape
from gaugefix.jobs.measuring.snapshots import StageFile
from gaugefix.kernels.backend import Floats
from gaugefix.kernels.fields import Array
from gaugefix.lattice.geometry import Lattice
from gaugefix.lattice.layout import Layout
from gaugefix.lattice.links import Boundary, LinkField, Links, Rotated
from gaugefix.observables.fixed_field import FixedField
from gaugefix.observables.survey import screen
from gaugefix.observables.wilson_lines import mean_lines
from gaugefix.solver.record import claim_in

_SAME_PLAQUETTE, _SAME_THETA = 1e-6, 1e-10  # rounding to 32 bits changes them by far less
_UNFIXED_THETA = 1e-2  # no fixing stops here, so such a file was probably given by mistake


class MeasuredStage(NamedTuple):
    """θ, F and the lines of a field, or of one of its snapshots."""

    checksum: str
    theta: float
    functional: float
    lines: list[float]


class FieldInStages:
    """One field's way through its stages. Only the links and the g of one are in memory."""

    def __init__(
        self,
        last: StageFile,
        like: formats.Description,
        lattice: Lattice,
        request: Request,
        machine: Machine,
    ) -> None:
        self._last, self._lattice, self._request, self._machine = last, lattice, request, machine
        self._like = like
        self._group = SU(like.colours)
        self._path: Path | None = None
        self._field: GaugeField | None = None
        self._boundaries: tuple[Boundary, ...] = ()
        self._plaquette: float | None = None
        self._condition: Condition

    def find_gauge(self, first: Condition | None) -> Condition:
        """That of the last stage, which must be the `first` field's.

        It is the one requested, recorded or nearest. No θ is refused, since that is what the lines
        are set against.
        """
        claim = claim_in(self._record_of(self._last), self._group, self._lattice.axis_names)
        options = dict(all_options(first) if first and not claim else self._request.gauge)
        with loading.naming(self._last.file):
            meant = conditions_meant(
                options.pop("gauge"),
                claim.condition if claim else None,
                self._group,
                self._lattice.axis_names,
                **options,
            )
            if not meant[0].is_complete:
                raise FieldError(
                    "has no record of its Λ, so its θ cannot be measured; the library's "
                    "wilson_lines needs none"
                )
        self._condition = meant[0] if len(meant) == 1 else min(meant, key=self._last_theta)
        if first and str(self._condition) != str(first):
            raise FieldError(f"{self._last.file}: is in {self._condition}, and another in {first}")
        return self._condition

    def orbit(self) -> Floats:
        """As `orbit_of`. It needs no g, since no plaquette depends on that."""
        layout, matrices = self._layout_for(self._condition), self._matrices_of(self._last)
        links = Links.of(layout, matrices, self._boundaries)
        return orbit_of(FixedField(layout, links, self._condition, self._boundaries, np.nan, None))

    def measure(self, stage: StageFile, mu: int) -> MeasuredStage:
        layout = self._layout_for(self._condition)
        links, checksum = self._links_of(stage, layout)
        found = self._condition.measure(layout, links)
        if stage.original and found.theta > 2 * self._theta_expected(stage) + _SAME_THETA:
            raise InputError(
                f"{stage.file} was not made for {stage.original}, on which it gives "
                f"θ = {found.theta:.3g}"
            )
        if stage == self._last and found.theta > _UNFIXED_THETA:
            warn(
                f"{stage.file}: is far from {self._condition}, with θ = {found.theta:.3g}",
                UserWarning,
            )
        lines = mean_lines(layout, links, self._group, mu, self._boundaries[mu])
        return MeasuredStage(checksum, found.theta, found.functional, lines.tolist())

    def _last_theta(self, condition: Condition) -> float:
        layout = self._layout_for(condition)
        return condition.measure(layout, self._links_of(self._last, layout)[0]).theta

    def _theta_expected(self, stage: StageFile) -> float:
        """By the record of a g in this gauge, or by its name, since .npy holds no record."""
        record = self._record_of(stage)
        if claim := claim_in(record, self._group, self._lattice.axis_names):
            with suppress(KeyError, ValueError):
                if str(claim.condition) == str(self._condition):
                    return float(record["theta"])
            return np.inf
        return stage.level if stage.name.startswith("theta") else np.inf

    def _record_of(self, stage: StageFile) -> Mapping[str, str]:
        if stage.original:
            return loading.describe_transform(stage.file, self._lattice).metadata.fixing
        return self._describe(stage.file).metadata.fixing

    def _layout_for(self, condition: Condition) -> Layout:
        return Layout(self._lattice, self._machine.worker, condition.slice_axis)

    def _links_of(self, stage: StageFile, layout: Layout) -> tuple[LinkField, str]:
        """With the state of the checksum of the stage's file."""
        matrices, machine = self._matrices_of(stage), self._machine
        assert self._field is not None
        if stage.original is None:
            return Links.of(layout, matrices, self._boundaries), self._field.checksum
        loaded = machine.read_transform(stage.file, self._lattice, self._request.ignore_checksum)
        with loading.naming(stage.file):
            transform = transform_from(loaded)
            g = machine.worker.adopt(matrices_for(self._field, transform))
            screen(layout, g).require_in_group("this is not a gauge transformation")
        links = Links.of(layout, matrices, self._boundaries, flips=transform.flips)
        return Rotated(links, layout.natural(g)), loaded.checksum

    def _matrices_of(self, stage: StageFile) -> Array:
        if (path := stage.original or stage.file) != self._path:
            self._read(path)
        return self._matrices

    def _read(self, path: Path) -> None:
        machine, request = self._machine, self._request
        self._field, self._matrices = None, np.empty(0)  # make room
        loaded = loading.read(
            self._describe(path), self._lattice, machine.host, request.ignore_checksum
        )
        self._field, self._path = field_from(loaded), path
        with loading.naming(path):
            declare_antiperiodic(self._field, request.antiperiodic, machine.host)
            self._matrices = matrices_of(self._field, machine.worker)
            layout = Layout(self._lattice, machine.worker)
            # An even N's sign may be declared only in the output's header.
            found = screen(layout, self._matrices, self._boundaries or self._field.boundaries)
            found.require_in_group(f"this is not an {self._group} field")
        assert loaded.plaquette is not None
        if (
            self._plaquette is not None
            and abs(loaded.plaquette - self._plaquette) > _SAME_PLAQUETTE
        ):
            raise InputError(
                f"{path} is not the original of {self._last.file}: their plaquettes are "
                f"{loaded.plaquette:.7f} and {self._plaquette:.7f}"
            )
        self._boundaries, self._plaquette = found.boundaries, loaded.plaquette

    def _describe(self, path: Path) -> formats.Description:
        stored = loading.describe(path, self._lattice.extents, "links", self._machine.comm)
        require_same_shape(stored, self._like)
        return stored
