"""The Wilson lines of an ensemble, at each stage of its fixing.

A field's `rows` hold a `MeasuredStage` for each stage.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from gaugefix import formats
from gaugefix.api.wilson_lines import direction_of
from gaugefix.comm.communicator import Communicator
from gaugefix.comm.rank_zero import on_rank_zero
from gaugefix.conditions.choosing import all_options, conditions_meant
from gaugefix.conditions.condition import Condition
from gaugefix.groups.su import SU
from gaugefix.io import loading
from gaugefix.jobs.measuring.lines import MeasuredLines
from gaugefix.jobs.measuring.quantity import Numbers, Quantity
from gaugefix.jobs.measuring.reading import FieldFiles, Reader
from gaugefix.jobs.measuring.request import WILSON_LINE
from gaugefix.jobs.measuring.snapshots import StageFile, stages_of_each, without_their_snapshots
from gaugefix.jobs.measuring.stages import FieldInStages
from gaugefix.jobs.measuring.study import Study
from gaugefix.lattice.backends import require_room
from gaugefix.observables.wilson_lines import bytes_per_site


class WilsonLines(Quantity):
    """They are set against θ, so any θ will do, in any gauge.

    A file may also hold a g, which is applied to the field before fixing.
    """

    name = WILSON_LINE
    _stages: Mapping[Path, Sequence[StageFile]]  # of each field, under the file of its last

    def paths_among(self, given: Sequence[Path]) -> list[Path]:
        return super().paths_among(without_their_snapshots(given))

    def describe(self, path: Path, comm: Communicator) -> formats.Description:
        return formats.describe(path, self.request.extents, comm, kind="links")

    def fields(
        self, headers: Sequence[formats.Description], comm: Communicator
    ) -> list[FieldFiles]:
        paths, are_links = [x.path for x in headers], [x.kind == "links" for x in headers]
        original = Path(self.request.original) if self.request.original else None
        self._stages = on_rank_zero(comm, stages_of_each, paths, are_links, original)
        fields = super().fields([x for x in headers if x.path in self._stages], comm)
        return [replace(files, stages=self._stages[files.path]) for files in fields]

    def conditions_meant(self, recorded: Condition | None, group: SU, axes: str) -> list[Condition]:
        return conditions_meant(recorded=recorded, group=group, axes=axes, **self.gauge)

    @property
    def takes_any_theta(self) -> bool:
        return True

    def gauge_of(self, reader: Reader) -> Condition:
        return self._in_stages(reader, self.gauge).condition

    def identity(self, study: Study) -> dict[str, Any]:
        return super().identity(study) | {"axis": self._direction(study)}

    def room(self, extents: Sequence[int], comm: Communicator) -> Callable[[SU], int]:
        return lambda group: bytes_per_site(group) + group.matrix_bytes  # with a snapshot's g

    def measure(self, reader: Reader, study: Study) -> Numbers:
        field, mu = self._in_stages(reader, all_options(study.condition)), self._direction(study)
        # The last comes first, since the original is checked against it.
        found = [field.measure(stage, mu) for stage in reversed(reader.files.stages)][::-1]
        return Numbers(found[-1].checksum, found[-1].theta, [], field.orbit().tolist(), found)

    def pool(self, study: Study, files: Mapping[Path, Numbers]) -> MeasuredLines:
        return MeasuredLines(study, files, self._stages, self._direction(study))

    def _direction(self, study: Study) -> int:
        """By default, the first that the gauge fixes."""
        axis, condition = self.request.axis, study.condition
        return condition.directions[0] if axis is None else direction_of(axis, condition.axes)

    def _in_stages(self, reader: Reader, gauge: Mapping[str, Any]) -> FieldInStages:
        """Provided that there is room for a field, a g and the lines."""
        lattice, machine = reader.lattice, reader.machine
        group, sites = SU(reader.files.header.colours), lattice.local_volume
        read = (len(lattice.extents) + 1) * group.matrix_bytes * sites
        with loading.naming(reader.files.path):
            needed = read + bytes_per_site(group) * sites
            require_room(machine.worker, machine.comm, "measuring it", needed, read)
        return FieldInStages(reader, gauge)
