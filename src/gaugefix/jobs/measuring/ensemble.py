"""Measure many files, one after another in each group of ranks. All is collective."""

import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from gaugefix import formats
from gaugefix.comm.communicator import Communicator
from gaugefix.comm.rank_zero import on_rank_zero
from gaugefix.errors import GaugefixError, ResourceError
from gaugefix.io import loading
from gaugefix.jobs.boundaries import require_axes
from gaugefix.jobs.file_queue import FileQueue, tally_file
from gaugefix.jobs.groups import Group
from gaugefix.jobs.machine import Machine
from gaugefix.jobs.measuring import samples
from gaugefix.jobs.measuring.one_file import gauge_of, lattice_for, measure_file, room_for
from gaugefix.jobs.measuring.receipt import Outcome, Receipt
from gaugefix.jobs.measuring.request import Request
from gaugefix.jobs.measuring.snapshots import StageFile, stages_of_each, without_their_snapshots
from gaugefix.jobs.measuring.study import Study, recorded_gauge
from gaugefix.jobs.resuming.fingerprints import Scan
from gaugefix.lattice.backends import require_room
from gaugefix.lattice.geometry import Lattice
from gaugefix.observables.jackknife import require_two_bins


def measure_files(
    request: Request,
    paths: Sequence[Path],
    machine: Machine,
    groups: int,
    receipt: Receipt | None,
    announce: Callable[[Outcome], object],
) -> tuple[Study | None, list[Outcome]]:
    """Return each field's outcome, in order, on every rank. A file's failure is not raised.

    There is no study if no file could be read. `announce` is called once for each field.
    """
    world, group = machine.comm, Group(machine, groups)
    with world.together():
        given = without_their_snapshots(paths) if request.is_of_lines else paths
        paths = samples.fields_among(given, request.is_pooled)
    ended: dict[Path, Outcome] = {}
    headers = []
    # Wilson lines also take a g, which rotates the field before fixing.
    describe = formats.describe if request.is_of_lines else loading.describe
    for path in paths:
        try:
            headers.append(describe(path, request.extents, kind="links", comm=world))
        except (GaugefixError, OSError) as error:
            ended[path] = Outcome(path, error=error)
    beta = samples.one_ensemble(headers, request.is_pooled)
    stages = _stages_of(headers, request, world)
    headers = [header for header in headers if not stages or header.path in stages]
    paths = [path for path in paths if not stages or path in stages or path in ended]
    study = _study_of(headers, request, beta, stages, replace(machine, ranks=None), ended)
    if study and receipt:
        waiting = [path for path in paths if path not in ended]
        with world.together():
            mine = [receipt.earlier(x, study) for x in waiting[world.rank :: world.size]]
        ended |= {x.file: x for theirs in world.gather_all(mine) for x in theirs if x}
    for path in paths:
        if path in ended:
            announce(ended[path])
    if study and (left := [header for header in headers if header.path not in ended]):
        ended |= {x.file: x for x in _share_out(left, study, machine, group, receipt, announce)}
    group.free()
    return study, [ended[path] for path in paths]


def _stages_of(
    headers: Sequence[formats.Description], request: Request, world: Communicator
) -> dict[Path, list[StageFile]]:
    if not request.is_of_lines or not headers:
        return {}
    paths, are_links = [x.path for x in headers], [x.kind == "links" for x in headers]
    original = Path(request.original) if request.original else None
    return on_rank_zero(world, stages_of_each, paths, are_links, original)


def _study_of(
    headers: Sequence[formats.Description],
    request: Request,
    beta: float | None,
    stages: Mapping[Path, Sequence[StageFile]],
    machine: Machine,
    ended: dict[Path, Outcome],
) -> Study | None:
    """Its gauge is the one recorded, or that of the first file that is in one.

    Files that are found to be bad on the way join `ended`.
    """
    if not headers:
        return None
    first, extents = headers[0], tuple(headers[0].extents)
    if request.bin and request.bin > 1:
        require_two_bins(len(headers), request.bin)
        samples.warn_of_wildcard_order([header.path for header in headers])
    room_for(request, extents, machine.comm)  # which refuses an unknown preconditioner
    with loading.naming(first.path):
        require_axes(request.antiperiodic, len(extents))
    condition = None if stages else recorded_gauge(headers, request)
    for header in headers:
        if condition:
            break
        try:
            with warnings.catch_warnings(action="ignore"):  # they come again when it is measured
                condition = gauge_of(header, stages.get(header.path), request, machine)
        except (GaugefixError, OSError) as error:
            ended[header.path] = Outcome(header.path, error=_without_frames(error))
    with loading.naming(first.path):
        return Study(request, extents, condition, beta, stages) if condition else None


def _share_out(
    left: Sequence[formats.Description],
    study: Study,
    whole: Machine,
    group: Group,
    receipt: Receipt | None,
    announce: Callable[[Outcome], object],
) -> list[Outcome]:
    world, report = whole.comm, receipt.report if receipt else None
    if group.count > 1:
        su, extents = study.condition.group, study.extents
        per_site = room_for(study.request, extents, world)(su) + len(extents) * su.matrix_bytes
        needed = per_site * math.prod(extents) // group.comm.size
        require_room(whole.worker, world, f"measuring with `groups` {group.count}", needed)
    machine, done = group.machine_for(left[0]), []
    with (
        tally_file(report, world, needed=1 < group.count < len(left)) as tally,
        group.working(saves=False),
    ):
        with loading.naming(left[0].path):
            lattice = lattice_for(study.request, study.extents, study.condition, machine)
        for header, _ in (queue := FileQueue(left, group, report, tally)):
            done.append(_attempt(header, study, lattice, machine, group, receipt))
            announce(done[-1])
    outcomes = group.results_of_all(done, announce)
    if error := next(filter(None, world.gather_all(queue.error)), None):
        raise error
    return outcomes


def _attempt(
    header: formats.Description,
    study: Study,
    lattice: Lattice,
    machine: Machine,
    group: Group,
    receipt: Receipt | None,
) -> Outcome:
    path = header.path
    scans = {x: Scan(x, group.comm) for x in (path, *study.other_files(path)) if receipt}
    try:
        with warnings.catch_warnings(record=True) as caught:
            numbers = measure_file(header, study, lattice, machine)
        outcome = Outcome(path, numbers, [str(warning.message) for warning in caught])
        if receipt:
            inputs = {file: scan.result() for file, scan in scans.items()}
            on_rank_zero(group.comm, receipt.add, outcome, study, inputs)
    except (GaugefixError, OSError, MemoryError) as error:
        if not group.ends_alike(error):
            raise
        return Outcome(path, error=_without_frames(error))
    finally:
        for scan in scans.values():
            scan.abandon()
    if not group.ends_alike(None):
        raise ResourceError(f"{path}: some of its ranks failed, and others did not")
    return outcome


def _without_frames(error: Exception) -> Exception:
    """They would keep the file's links in memory."""
    error.__cause__ = error.__context__ = None
    return error.with_traceback(None)
