"""Read one file and measure it. All is collective."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from gaugefix import formats
from gaugefix.api.loading import field_from
from gaugefix.api.measuring import as_fixed, inverse_for, room_for_solves
from gaugefix.comm.communicator import Communicator
from gaugefix.conditions.choosing import all_options
from gaugefix.conditions.condition import Condition
from gaugefix.errors import warn
from gaugefix.groups.su import SU
from gaugefix.io import loading
from gaugefix.jobs.boundaries import declare_antiperiodic
from gaugefix.jobs.machine import Machine
from gaugefix.jobs.measuring.request import Request
from gaugefix.jobs.measuring.samples import orbit_of, require_same_shape
from gaugefix.jobs.measuring.snapshots import StageFile
from gaugefix.jobs.measuring.stages import FieldInStages
from gaugefix.jobs.measuring.study import GHOST, Study
from gaugefix.lattice.backends import require_room
from gaugefix.lattice.geometry import Lattice, compact_lattice
from gaugefix.lattice.grid import Traffic, best_grid
from gaugefix.observables import ghost, gluon, spectra, wilson_lines
from gaugefix.observables.fixed_field import FixedField
from gaugefix.solver.preconditioners import laplacian_preconditioner


@dataclass(frozen=True)
class Numbers:
    """All that is kept of a file, fit for JSON.

    `eigenvalues` are the lowest of the Faddeev–Popov operator. `orbit` is from `orbit_of`. `rows`
    has the momenta, counts and values of each of the study's parts, or else a `MeasuredStage` for
    each stage of the Wilson lines.
    """

    checksum: str
    theta: float
    eigenvalues: list[float]
    orbit: list[list[float]]
    rows: Sequence[Sequence[Any]]


def lattice_for(
    request: Request, extents: Sequence[int], condition: Condition | None, machine: Machine
) -> Lattice:
    traffic = Traffic(condition.free_axis if condition else None)
    if condition and request.solves:
        kind = laplacian_preconditioner(request.preconditioner, condition, extents)
        traffic = kind.traffic(condition, extents)
    grid = machine.ranks or best_grid(extents, machine.comm.size, traffic)
    return compact_lattice(extents, machine.comm, grid, traffic)


def room_for(request: Request, extents: Sequence[int], comm: Communicator) -> Callable[[SU], int]:
    """The bytes a site, beyond the links."""
    needs: list[Callable[[SU], int]] = []
    if "gluon" in request.propagators:
        needs.append(spectra.bytes_per_site)
    if request.is_of_lines:  # with a snapshot's g
        needs.append(lambda group: wilson_lines.bytes_per_site(group) + group.matrix_bytes)
    if request.solves:
        count, with_ghost = request.count or 1, "ghost" in request.propagators
        needs.append(room_for_solves(request.preconditioner, extents, comm, count, with_ghost))
    return lambda group: max(need(group) for need in needs)


def _read_fixed(
    header: formats.Description,
    request: Request,
    condition: Condition | None,
    lattice: Lattice,
    machine: Machine,
) -> tuple[FixedField, str]:
    """The field and the state of its checksum. With no `condition`, in the gauge that it is in."""
    stored = loading.describe(header.path, request.extents, "links", machine.comm)
    require_same_shape(stored, header)  # it may have been replaced since
    field = field_from(loading.read(stored, lattice, machine.host, request.ignore_checksum))
    with loading.naming(header.path):
        declare_antiperiodic(field, request.antiperiodic, machine.host)
        room = room_for(request, lattice.extents, machine.comm)
        gauge = all_options(condition) if condition else request.gauge
        admit = partial(as_fixed, field, machine.worker, room, gauge)
        return admit(request.tolerance, request.allow_unfixed), field.checksum


def _in_stages(
    header: formats.Description,
    last: StageFile,
    request: Request,
    lattice: Lattice,
    machine: Machine,
) -> FieldInStages:
    """Provided that there is room for a field, a g and the lines."""
    group, sites = SU(header.colours), lattice.local_volume
    read = (len(lattice.extents) + 1) * group.matrix_bytes * sites
    with loading.naming(header.path):
        needed = read + wilson_lines.bytes_per_site(group) * sites
        require_room(machine.worker, machine.comm, "measuring it", needed, read)
    return FieldInStages(last, header, lattice, request, machine)


def gauge_of(
    header: formats.Description,
    stages: Sequence[StageFile] | None,
    request: Request,
    machine: Machine,
) -> Condition:
    """The one that a file is in. It has `stages` if Wilson lines are requested."""
    lattice = lattice_for(request, header.extents, None, machine)
    if stages:
        return _in_stages(header, stages[-1], request, lattice, machine).find_gauge(None)
    return _read_fixed(header, request, None, lattice, machine)[0].condition


def measure_file(
    header: formats.Description, study: Study, lattice: Lattice, machine: Machine
) -> Numbers:
    request, path = study.request, Path(header.path)
    if stages := study.stages.get(path):
        field = _in_stages(header, stages[-1], request, lattice, machine)
        field.find_gauge(study.condition)
        # The last comes first, since the original is checked against it.
        found = [field.measure(stage, study.direction) for stage in reversed(stages)][::-1]
        return Numbers(found[-1].checksum, found[-1].theta, [], field.orbit().tolist(), found)
    fixed, checksum = _read_fixed(header, request, study.condition, lattice, machine)
    if fixed.shortfall:
        warn(f"{path}: {fixed.shortfall}", UserWarning)
    with loading.naming(path):
        eigenvalues = _eigenvalues(fixed, request)
        rows = [_rows(fixed, study, part) for part in study.parts]
    if request.quantity == "coupling":  # which needs the gluon only where it has the ghost
        wanted = set(map(tuple, rows[1][0]))
        kept = [row for row, k in enumerate(rows[0][0]) if tuple(k) in wanted]
        rows[0] = [[column[row] for row in kept] for column in rows[0]]
    return Numbers(checksum, fixed.theta, eigenvalues, orbit_of(fixed).tolist(), rows)


def _eigenvalues(fixed: FixedField, request: Request) -> list[float]:
    if not request.solves:
        return []
    inverse = inverse_for(request.preconditioner, fixed)
    if request.propagators:
        return [ghost.positive_eigenvalue(fixed, inverse, request.max_iterations)]
    lowest = fixed.operator(inverse).lowest_eigenvalues(request.count or 1, request.max_iterations)
    return [*map(float, lowest)]


def _rows(fixed: FixedField, study: Study, part: str) -> list[Any]:
    request = study.request
    if part == GHOST:
        inverse = inverse_for(request.preconditioner, fixed)
        choice = request.momenta, request.all_equivalent, request.cylinder
        columns = ghost.ghost(fixed, inverse, request.max_iterations, *choice)
    else:
        columns = gluon.gluon(fixed, part)
        if request.cylinder is not None:
            kept = study.momenta.in_cylinder(columns[0], request.cylinder)
            return [column[kept].tolist() for column in columns]
    return [column.tolist() for column in columns]
