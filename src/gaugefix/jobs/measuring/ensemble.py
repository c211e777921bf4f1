"""Measure many files, one after another in each group of ranks. All is collective."""

import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from gaugefix.comm.rank_zero import on_rank_zero
from gaugefix.errors import GaugefixError, ResourceError
from gaugefix.io import loading
from gaugefix.jobs.boundaries import require_axes
from gaugefix.jobs.file_queue import FileQueue, tally_file
from gaugefix.jobs.groups import Group
from gaugefix.jobs.machine import Machine
from gaugefix.jobs.measuring import samples
from gaugefix.jobs.measuring.quantity import Measured, Quantity
from gaugefix.jobs.measuring.reading import FieldFiles, Reader
from gaugefix.jobs.measuring.receipt import Outcome, Receipt
from gaugefix.jobs.measuring.study import Study
from gaugefix.jobs.resuming.fingerprints import Scan
from gaugefix.lattice.backends import require_room
from gaugefix.lattice.geometry import Lattice, compact_lattice
from gaugefix.lattice.grid import Traffic, best_grid
from gaugefix.observables.jackknife import require_two_bins

Announce = Callable[[Outcome], object]


def measure_files(
    quantity: Quantity,
    paths: Sequence[Path],
    machine: Machine,
    groups: int,
    receipt: Receipt | None,
    announce: Announce,
) -> tuple[Measured | None, list[Outcome]]:
    """Return the result, and each field's outcome in order, on every rank.

    A file's failure is not raised, and there is no result if all failed. `announce` is called once
    for each field.
    """
    world, group = machine.comm, Group(machine, groups)
    with world.together():
        paths = quantity.paths_among(paths)
    ended: dict[Path, Outcome] = {}
    headers = []
    for path in paths:
        try:
            headers.append(quantity.describe(path, world))
        except (GaugefixError, OSError) as error:
            ended[path] = Outcome(path, error=error)
    beta = samples.one_ensemble(headers, quantity.is_pooled)
    fields = {files.path: files for files in (quantity.fields(headers, world) if headers else ())}
    paths = [path for path in paths if path in fields or path in ended]
    study = _study_of(quantity, [*fields.values()], beta, replace(machine, ranks=None), ended)
    if study:
        with loading.naming(next(iter(fields))):
            work = _Work(quantity, study, quantity.identity(study), group, receipt)
        ended |= work.done_before([fields[x] for x in paths if x not in ended], machine)
    for path in paths:
        if path in ended:
            announce(ended[path])
    if study and (left := [fields[path] for path in paths if path not in ended]):
        ended |= {outcome.file: outcome for outcome in work.share_out(left, machine, announce)}
    group.free()
    outcomes = [ended[path] for path in paths]
    return _pooled(quantity, study, outcomes) if study else None, outcomes


def _study_of(
    quantity: Quantity,
    fields: Sequence[FieldFiles],
    beta: float | None,
    machine: Machine,
    ended: dict[Path, Outcome],
) -> Study | None:
    """Its gauge is the one recorded, or that of the first file that is in one.

    Files that are found to be bad on the way join `ended`. If all are, there is no study.
    """
    if not fields:
        return None
    request, first, extents = quantity.request, fields[0].path, tuple(fields[0].header.extents)
    if request.bin and request.bin > 1:
        require_two_bins(len(fields), request.bin)
        samples.warn_of_wildcard_order([files.path for files in fields])
    quantity.room(extents, machine.comm)  # which refuses an unknown preconditioner
    with loading.naming(first):
        require_axes(request.antiperiodic, len(extents))
    condition = quantity.recorded_gauge([files.header for files in fields])
    for files in fields:
        if condition:
            break
        try:
            reader = Reader(files, request, _lattice(extents, Traffic(None), machine), machine)
            with warnings.catch_warnings(action="ignore"):  # they come again when it is measured
                condition = quantity.gauge_of(reader)
        except (GaugefixError, OSError) as error:
            ended[files.path] = Outcome(files.path, error=_without_frames(error))
    with loading.naming(first):
        return Study(request, extents, condition, beta) if condition else None


def _lattice(extents: Sequence[int], traffic: Traffic, machine: Machine) -> Lattice:
    grid = machine.ranks or best_grid(extents, machine.comm.size, traffic)
    return compact_lattice(extents, machine.comm, grid, traffic)


@dataclass(frozen=True)
class _Work:
    """The measuring of a study's fields by this rank's `group`, with any kept numbers."""

    quantity: Quantity
    study: Study
    identity: Mapping[str, Any]
    group: Group
    receipt: Receipt | None

    def done_before(self, fields: Sequence[FieldFiles], whole: Machine) -> dict[Path, Outcome]:
        if not self.receipt:
            return {}
        world = whole.comm
        with world.together():
            share = fields[world.rank :: world.size]
            mine = [self.receipt.earlier(files, self.identity) for files in share]
        return {x.file: x for theirs in world.gather_all(mine) for x in theirs if x}

    def share_out(
        self, left: Sequence[FieldFiles], whole: Machine, announce: Announce
    ) -> list[Outcome]:
        quantity, study, group, world = self.quantity, self.study, self.group, whole.comm
        report, extents = self.receipt.report if self.receipt else None, study.extents
        if group.count > 1:
            su = study.condition.group
            per_site = quantity.room(extents, world)(su) + len(extents) * su.matrix_bytes
            needed = per_site * math.prod(extents) // group.comm.size
            require_room(whole.worker, world, f"measuring with `groups` {group.count}", needed)
        machine, done = group.machine_for(left[0].header), []
        with (
            tally_file(report, world, needed=1 < group.count < len(left)) as tally,
            group.working(saves=False),
        ):
            with loading.naming(left[0].path):
                lattice = _lattice(extents, quantity.traffic(study.condition, extents), machine)
            for files, _ in (queue := FileQueue(left, group, report, tally)):
                done.append(self._attempt(Reader(files, study.request, lattice, machine)))
                announce(done[-1])
        outcomes = group.results_of_all(done, announce)
        if error := next(filter(None, world.gather_all(queue.error)), None):
            raise error
        return outcomes

    def _attempt(self, reader: Reader) -> Outcome:
        files, path, group, receipt = reader.files, reader.files.path, self.group, self.receipt
        scans = {x: Scan(x, group.comm) for x in (path, *files.others) if receipt}
        try:
            with warnings.catch_warnings(record=True) as caught:
                numbers = self.quantity.measure(reader, self.study)
            outcome = Outcome(path, numbers, [str(warning.message) for warning in caught])
            if receipt:
                found = {file: scan.result() for file, scan in scans.items()}
                on_rank_zero(group.comm, receipt.add, outcome, self.identity, found)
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


def _pooled(quantity: Quantity, study: Study, outcomes: Sequence[Outcome]) -> Measured | None:
    """In a mean, each field counts once, in the order given."""
    orbits = samples.Orbits()
    files = {
        x.file: x.numbers
        for x in outcomes
        if x.numbers
        and not (quantity.is_pooled and orbits.is_repeat(x.file, np.array(x.numbers.orbit)))
    }
    return quantity.pool(study, files) if files else None


def _without_frames(error: Exception) -> Exception:
    """The error without its traceback, whose frames would keep the file's links in memory."""
    error.__cause__ = error.__context__ = None
    return error.with_traceback(None)
