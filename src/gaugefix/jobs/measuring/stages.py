"""Read a field at each stage of its fixing, and measure θ, F and its Wilson lines there."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gaugefix.api.field import GaugeField
from gaugefix.api.held import matrices_of
from gaugefix.api.lambdas import with_lambda
from gaugefix.api.loading import transform_from
from gaugefix.api.transform import matrices_for
from gaugefix.conditions.choosing import conditions_meant
from gaugefix.conditions.condition import Condition
from gaugefix.errors import InputError, warn
from gaugefix.groups.su import SU
from gaugefix.io import loading
from gaugefix.jobs.measuring.reading import Reader
from gaugefix.jobs.measuring.samples import orbit_of
from gaugefix.jobs.measuring.snapshots import StageFile
from gaugefix.kernels.backend import Floats
from gaugefix.kernels.fields import Array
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
    """One field at each stage of its fixing. Only the links and the g of one are in memory.

    `gauge` holds the gauge's name and options. If they and the last stage's record leave a choice,
    the `condition` is the one with the lowest θ there. Collective.
    """

    def __init__(self, reader: Reader, gauge: Mapping[str, Any]) -> None:
        header, lattice = reader.files.header, reader.lattice
        self._reader, self._lattice, self._worker = reader, lattice, reader.machine.worker
        self._last, self._group = reader.files.stages[-1], SU(header.colours)
        self._path: Path | None = None
        self._field: GaugeField | None = None
        self._boundaries: tuple[Boundary, ...] = ()
        self._plaquette: float | None = None
        axes, lambda_ = lattice.axis_names, reader.lambda_()
        claim = claim_in(header.metadata.fixing, self._group, axes)
        with loading.naming(header.path):
            recorded = claim.condition if claim else None
            meant = conditions_meant(recorded=recorded, group=self._group, axes=axes, **gauge)
            meant = [with_lambda(condition, lambda_, lattice) for condition in meant]
        self.condition = meant[0] if len(meant) == 1 else min(meant, key=self._last_theta)

    def orbit(self) -> Floats:
        """As `orbit_of`. It needs no g, since no plaquette depends on that."""
        layout, matrices = self._layout_for(self.condition), self._matrices_of(self._last)
        links = Links.of(layout, matrices, self._boundaries)
        return orbit_of(FixedField(layout, links, self.condition, self._boundaries, np.nan, None))

    def measure(self, stage: StageFile, mu: int) -> MeasuredStage:
        layout = self._layout_for(self.condition)
        links, checksum = self._links_of(stage, layout)
        found = self.condition.measure(layout, links)
        if stage.original and found.theta > 2 * self._theta_expected(stage) + _SAME_THETA:
            raise InputError(
                f"{stage.file} was not made for {stage.original}, on which it gives "
                f"θ = {found.theta:.3g}"
            )
        if stage == self._last and found.theta > _UNFIXED_THETA:
            warn(
                f"{stage.file}: is far from {self.condition}, with θ = {found.theta:.3g}",
                UserWarning,
            )
        lines = mean_lines(layout, links, self._group, mu, self._boundaries[mu])
        return MeasuredStage(checksum, found.theta, found.functional, lines.tolist())

    def _last_theta(self, condition: Condition) -> float:
        layout = self._layout_for(condition)
        return condition.measure(layout, self._links_of(self._last, layout)[0]).theta

    def _theta_expected(self, stage: StageFile) -> float:
        """By the record of a g in this gauge, or by its name, since .npy holds no record."""
        record = loading.describe_transform(stage.file, self._lattice).metadata.fixing
        if claim := claim_in(record, self._group, self._lattice.axis_names):
            with suppress(KeyError, ValueError):
                if str(claim.condition) == str(self.condition):
                    return float(record["theta"])
            return np.inf
        return stage.level if stage.name.startswith("theta") else np.inf

    def _layout_for(self, condition: Condition) -> Layout:
        return Layout(self._lattice, self._worker, condition.slice_axis)

    def _links_of(self, stage: StageFile, layout: Layout) -> tuple[LinkField, str]:
        """With the state of the checksum of the stage's file."""
        matrices = self._matrices_of(stage)
        assert self._field is not None
        if stage.original is None:
            return Links.of(layout, matrices, self._boundaries), self._field.checksum
        loaded = self._reader.transform(stage.file)
        with loading.naming(stage.file):
            transform = transform_from(loaded)
            g = self._worker.adopt(matrices_for(self._field, transform))
            screen(layout, g).require_in_group("this is not a gauge transformation")
        links = Links.of(layout, matrices, self._boundaries, flips=transform.flips)
        return Rotated(links, layout.natural(g)), loaded.checksum

    def _matrices_of(self, stage: StageFile) -> Array:
        if (path := stage.original or stage.file) != self._path:
            self._read(path)
        return self._matrices

    def _read(self, path: Path) -> None:
        self._field, self._matrices = None, np.empty(0)  # make room
        (self._field, plaquette), self._path = self._reader.links(path), path
        with loading.naming(path):
            self._matrices = matrices_of(self._field, self._worker)
            layout = Layout(self._lattice, self._worker)
            # An even N's sign may be declared only in the output's header.
            found = screen(layout, self._matrices, self._boundaries or self._field.boundaries)
            found.require_in_group(f"this is not an {self._group} field")
        if self._plaquette is not None and abs(plaquette - self._plaquette) > _SAME_PLAQUETTE:
            raise InputError(
                f"{path} is not the original of {self._last.file}: their plaquettes are "
                f"{plaquette:.7f} and {self._plaquette:.7f}"
            )
        self._boundaries, self._plaquette = found.boundaries, plaquette
