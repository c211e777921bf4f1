"""The files that belong to one field of an ensemble, and the reading of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from gaugefix import formats
from gaugefix.api.field import GaugeField
from gaugefix.api.loading import field_from
from gaugefix.io import loading
from gaugefix.jobs.boundaries import declare_antiperiodic
from gaugefix.jobs.machine import Machine
from gaugefix.jobs.measuring.request import Request
from gaugefix.jobs.measuring.samples import require_same_shape
from gaugefix.jobs.measuring.snapshots import StageFile
from gaugefix.kernels.fields import Array
from gaugefix.lattice.geometry import Lattice


@dataclass(frozen=True)
class FieldFiles:
    """The files of one field: the fixed one, that of any Λ, and any stages of its fixing.

    If there are `stages`, `header` is that of the last, which may hold a g.
    """

    header: formats.Description
    lambda_: Path | None = None
    stages: Sequence[StageFile] = ()

    @property
    def path(self) -> Path:
        return self.header.path

    @property
    def others(self) -> list[Path]:
        """All but `path`. The field's numbers depend on these too."""
        read = [x for stage in self.stages for x in (stage.file, stage.original)]
        return list(dict.fromkeys(x for x in (*read, self.lambda_) if x and x != self.path))


@dataclass(frozen=True)
class Reader:
    """Reads one field's `files` onto a lattice, with the options of the request. Collective."""

    files: FieldFiles
    request: Request
    lattice: Lattice
    machine: Machine

    def links(self, path: Path) -> tuple[GaugeField, float]:
        """The field, with any signs that were declared, and its plaquette."""
        request, host = self.request, self.machine.host
        stored = loading.describe(path, self.lattice.extents, "links", self.machine.comm)
        require_same_shape(stored, self.files.header)
        loaded = loading.read(stored, self.lattice, host, request.ignore_checksum)
        field = field_from(loaded)
        with loading.naming(path):
            declare_antiperiodic(field, request.antiperiodic, host)
        assert loaded.plaquette is not None
        return field, loaded.plaquette

    def transform(self, path: Path) -> loading.Loaded[Array]:
        return self.machine.read_transform(path, self.lattice, self.request.ignore_checksum)

    def lambda_(self) -> Array | None:
        """Covariant gauge's Λ, if it was given. It is stored as a g would be."""
        path = self.files.lambda_
        return self.transform(path).matrices[0] if path else None
