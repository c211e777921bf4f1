"""Apply a stored g(x) to a file, and check the result against g's record of its fixing."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from gaugefix import formats
from gaugefix.api.loading import field_from, transform_from
from gaugefix.api.transform import matrices_for
from gaugefix.conditions.condition import Condition
from gaugefix.conditions.measurement import Measurement
from gaugefix.errors import InputError, PrecisionWarning, warn
from gaugefix.groups.su import SU
from gaugefix.io import loading
from gaugefix.io.saving import Destination, warn_if_named_npy, write_links
from gaugefix.jobs.boundaries import declare_antiperiodic, require_axes
from gaugefix.jobs.machine import Machine
from gaugefix.jobs.paths import Files, refuse_to_replace
from gaugefix.kernels.arrays import on_host
from gaugefix.lattice.backends import require_room
from gaugefix.lattice.flips import Flips
from gaugefix.lattice.layout import Layout
from gaugefix.lattice.links import Links
from gaugefix.observables.rotation import rotate
from gaugefix.observables.survey import survey
from gaugefix.solver.record import Claim, claim_in

# Rounding the input or the output moves F, and raises θ, by far less than these.
_SAME_FUNCTIONAL, _SAME_THETA = 1e-5, 1e-10
_THETA_OF_ROUNDING = 1e-13
_SCRATCH_BYTES = 80  # a site: tables, and the survey


@dataclass(frozen=True)
class Applied:
    """The result of applying g. The output is `measured` in the gauge that g's record names.

    `fixed` says that the output agrees with that record, and carries it.
    """

    input: formats.Description
    checksum: str
    transform_checksum: str
    destination: Destination
    condition: Condition | None
    measured: Measurement | None
    fixed: bool
    flips: Flips


@dataclass(frozen=True)
class _Record:
    """The gauge, θ and F that the fixing which made g measured on g U g†."""

    claim: Claim
    theta: float
    functional: float

    @staticmethod
    def of(entries: Mapping[str, str], group: SU, axes: str) -> "_Record | None":
        with suppress(KeyError, ValueError):
            if (claim := claim_in(entries, group, axes)) and claim.condition.is_complete:
                return _Record(claim, float(entries["theta"]), float(entries["functional"]))
        return None

    @property
    def limit(self) -> float:
        return self.claim.tolerance or 1.01 * self.theta + _THETA_OF_ROUNDING

    def is_about(self, measured: Measurement) -> bool:
        """Whether this is the field that g was made for, however it has been rounded."""
        near = abs(measured.functional - self.functional) <= _SAME_FUNCTIONAL
        return near and measured.theta <= 2 * self.limit + _SAME_THETA


def apply_file(
    files: Files, transform: Path, machine: Machine, allow_unfixed: bool = False
) -> Applied:
    """Write g U g†, with any centre flips of g's, to `files.output`. Collective."""
    comm, worker = machine.comm, machine.worker
    with comm.together():
        refuse_to_replace(files.output, {"the input": files.input, "g": transform})
    stored = loading.describe(files.input, files.extents, "links", comm)
    lattice = loading.lattice_of(stored, comm, machine.ranks)
    stored_g = loading.describe_transform(transform, lattice)
    group, axes = SU(stored.colours), lattice.axis_names
    record = _Record.of(stored_g.metadata.fixing, group, axes)
    condition = record.claim.condition if record else None
    with loading.naming(files.input):
        require_axes(files.antiperiodic, len(axes))
        destination = Destination.for_file(stored, files.format, files.precision, files.rows)
        needed = ((2 * len(axes) + 1) * group.matrix_bytes + _SCRATCH_BYTES) * lattice.local_volume
        require_room(worker, comm, "transforming it", needed, needed)

    warn_if_named_npy(files.output, files.format, destination)
    with formats.staged(files.output, files.overwrite, comm) as staged:
        field = field_from(loading.read(stored, lattice, machine.host, files.ignore_checksum))
        g = loading.read(stored_g, lattice, machine.host, files.ignore_checksum)
        with loading.naming(transform):
            held = transform_from(g)
            found = survey(Layout(lattice, machine.host), matrices_for(field, held))
            found.require_in_group("this is not a gauge transformation")
        with loading.naming(files.input):
            declare_antiperiodic(field, files.antiperiodic, machine.host)
            layout = Layout(lattice, worker, condition.slice_axis if condition else len(axes) - 1)
            found = survey(layout, u := worker.adopt(field.to_numpy()), field.boundaries)
            if destination.storage.drops_a_row:
                found.require_last_row_redundant()
            u = rotate(layout, u, worker.adopt(g.matrices), destination.storage, flips=held.flips)
            stored_links = Links.of(layout, u, found.boundaries)
            measured = condition.measure(layout, stored_links) if condition else None
            worker.wait()
        fixed = _agrees(record, measured, files, transform, allow_unfixed)
        metadata = stored.metadata.rotated(stored_g.metadata.fixing if fixed else {})
        signs = field.boundaries
        write_links(staged, lattice, machine.host, on_host(u), metadata, destination, signs)
    return Applied(
        stored, field.checksum, g.checksum, destination, condition, measured, fixed, held.flips
    )


def _agrees(
    record: _Record | None,
    measured: Measurement | None,
    files: Files,
    transform: Path,
    allow_unfixed: bool,
) -> bool:
    """Whether the output agrees with g's record. If not, warn or raise, unless `allow_unfixed`."""
    if record is None or measured is None:
        if not allow_unfixed:
            warn(
                f"{transform} has no record of a fixing that can be checked, so {files.output} "
                "may be in no gauge; check it with `gaugefix verify`",
                UserWarning,
            )
        return False
    if not record.is_about(measured):
        if allow_unfixed:
            return False
        raise InputError(
            f"{transform} was not made for {files.input}: it gives θ = {measured.theta:.3g} and "
            f"F = {measured.functional:.6f}, but records {record.theta:.3g} and "
            f"{record.functional:.6f}; to apply it all the same, use `allow_unfixed=True`"
        )
    if measured.theta > record.limit:
        warn(
            f"{files.output}: as stored, θ is {measured.theta:.3g}, above the {record.limit:.3g} "
            f"that {transform} was made for, so it gets no record of the fixing",
            PrecisionWarning,
        )
    return measured.theta <= record.limit
