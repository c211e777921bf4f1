"""What the measuring of an ensemble asks of a quantity, and the answers that most of them give."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from gaugefix import formats
from gaugefix.api.lambdas import gauge_for
from gaugefix.api.measuring import as_fixed
from gaugefix.comm.communicator import Communicator
from gaugefix.comm.rank_zero import on_rank_zero
from gaugefix.conditions.choosing import all_options
from gaugefix.conditions.condition import Condition, HasSource
from gaugefix.errors import FieldError, SettingsError, warn
from gaugefix.groups.su import SU, SU3
from gaugefix.io import loading
from gaugefix.jobs.measuring import samples
from gaugefix.jobs.measuring.reading import FieldFiles, Reader
from gaugefix.jobs.measuring.request import Request
from gaugefix.jobs.measuring.study import Study
from gaugefix.jobs.paths import lambda_files
from gaugefix.lattice.geometry import AXES, axis_names
from gaugefix.lattice.grid import Traffic
from gaugefix.observables.fixed_field import FixedField, conditions_to_measure_in
from gaugefix.solver.record import claim_in


@dataclass(frozen=True)
class Numbers:
    """All that is kept of a field, fit for JSON.

    `eigenvalues` are the lowest of the Faddeev–Popov operator. `orbit` is from `orbit_of`. The
    form of `rows` is the quantity's own.
    """

    checksum: str
    theta: float
    eigenvalues: list[float]
    orbit: list[list[float]]
    rows: Sequence[Sequence[Any]]


@dataclass(frozen=True)
class Measured:
    """The result of a study: the numbers of the fields that count. Subclasses add their means."""

    study: Study
    files: Mapping[Path, Numbers]


class Quantity(ABC):
    """One thing that can be measured on an ensemble, with the request for it.

    The methods stand in the order in which they are called. As they are here, they suit a
    quantity of fixed links alone, in a gauge that has propagators.
    """

    name: ClassVar[str]
    is_pooled: ClassVar[bool] = True  # whether the result is a mean over the fields

    def __init__(self, request: Request) -> None:
        """It refuses a gauge that no field could be in."""
        self.request = request
        self.gauge = {**request.gauge, "gauge": gauge_for(request.gauge["gauge"], request.lambda_)}
        meant = self.conditions_meant(None, SU3, AXES)[0]
        if request.lambda_ and not isinstance(meant, HasSource):
            raise SettingsError(f"`lambda_` belongs to covariant gauge, not to {meant}")

    # Finding the fields

    def paths_among(self, given: Sequence[Path]) -> list[Path]:
        """Those whose headers are to be read."""
        return samples.fields_among(given, self.is_pooled)

    def describe(self, path: Path, comm: Communicator) -> formats.Description:
        """Collective."""
        return loading.describe(path, self.request.extents, "links", comm)

    def fields(
        self, headers: Sequence[formats.Description], comm: Communicator
    ) -> list[FieldFiles]:
        """The files of each field. Collective."""
        if not self.request.lambda_:
            return [FieldFiles(header) for header in headers]
        paths = [header.path for header in headers]
        lambdas = on_rank_zero(comm, lambda_files, Path(self.request.lambda_), paths)
        return [FieldFiles(*pair) for pair in zip(headers, lambdas, strict=True)]

    # Settling the study

    def conditions_meant(self, recorded: Condition | None, group: SU, axes: str) -> list[Condition]:
        """The one that the request and a file's record mean, or all that they may mean."""
        return conditions_to_measure_in(recorded, group, axes, **self.gauge)

    @property
    def takes_any_theta(self) -> bool:
        return self.request.allow_unfixed

    def recorded_gauge(self, headers: Sequence[formats.Description]) -> Condition | None:
        """The files' gauge, if that can be told without their links. They must agree on it."""
        first_in: dict[str, Path] = {}
        group, axes = SU(headers[0].colours), axis_names(len(headers[0].extents))
        conditions, path = self.conditions_meant(None, group, axes), headers[0].path
        for stored in headers:
            if claim := claim_in(stored.metadata.fixing, group, axes):
                with loading.naming(path := stored.path):
                    conditions = self.conditions_meant(claim.condition, group, axes)
                taken = conditions[0] if self.takes_any_theta else claim.condition
                beta = taken.options.get("beta")  # which sets the variance of Λ
                first_in.setdefault(f"{taken} and β = {beta!r}" if beta else str(taken), path)
                if len(first_in) > 1:
                    (first, other), (second, _) = first_in.items()
                    raise FieldError(f"{path}: is in {second}, and {other} in {first}")
        if not (conditions[0].is_complete or self.request.lambda_):
            raise FieldError(f"{path}: has no record of its Λ, so its θ needs `lambda_`")
        return conditions[0] if len(conditions) == 1 else None

    def gauge_of(self, reader: Reader) -> Condition:
        """The one that a field's links are in. Collective."""
        return self._read_fixed(reader, self.gauge)[0].condition

    def identity(self, study: Study) -> dict[str, Any]:
        """The options on which a field's numbers depend, with the defaults filled in.

        It refuses those that do not suit the study's lattice or gauge.
        """
        return self.request.of_a_file | {"gauge": all_options(study.condition)}

    # Measuring

    @abstractmethod
    def room(self, extents: Sequence[int], comm: Communicator) -> Callable[[SU], int]:
        """The bytes a site, beyond the links. Collective."""

    def traffic(self, condition: Condition, extents: Sequence[int]) -> Traffic:
        """What ranks will exchange, by which their grid is chosen."""
        return Traffic(condition.free_axis)

    def measure(self, reader: Reader, study: Study) -> Numbers:
        """Read one field, and measure it. Collective."""
        fixed, checksum = self._read_fixed(reader, all_options(study.condition))
        if fixed.shortfall:
            warn(f"{reader.files.path}: {fixed.shortfall}", UserWarning)
        with loading.naming(reader.files.path):
            eigenvalues, rows = self._eigenvalues(fixed), self._rows(fixed, study)
        return Numbers(checksum, fixed.theta, eigenvalues, samples.orbit_of(fixed).tolist(), rows)

    def pool(self, study: Study, files: Mapping[Path, Numbers]) -> Measured:
        return Measured(study, files)

    def _read_fixed(self, reader: Reader, gauge: Mapping[str, Any]) -> tuple[FixedField, str]:
        """With the state of the file's checksum."""
        request, machine = self.request, reader.machine
        (field, _), lambda_ = reader.links(reader.files.path), reader.lambda_()
        with loading.naming(reader.files.path):
            room = self.room(field.extents, machine.comm)
            limits = request.tolerance, request.allow_unfixed
            return as_fixed(field, machine.worker, room, gauge, *limits, lambda_), field.checksum

    def _eigenvalues(self, fixed: FixedField) -> list[float]:
        return []

    def _rows(self, fixed: FixedField, study: Study) -> list[list[Any]]:
        return []
