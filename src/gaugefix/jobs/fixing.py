"""Fix from file to file: refuse early, read, fix, and write the outputs' temporary files."""

import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from gaugefix import formats
from gaugefix.api.field import GaugeField
from gaugefix.api.fixer import carry_out
from gaugefix.api.held import links_of, matrices_of
from gaugefix.api.loading import field_from, transform_from
from gaugefix.api.result import Result
from gaugefix.api.transform import Transform, matrices_for
from gaugefix.comm.communicator import SERIAL, Communicator
from gaugefix.conditions.condition import HasSource
from gaugefix.errors import GaugefixError, ResourceError, SettingsError, warn
from gaugefix.formats.slabs import why_not_by_slabs
from gaugefix.io import loading
from gaugefix.io.checkpointing import CheckpointFile, remove_checkpoint
from gaugefix.io.rereading import unchanged
from gaugefix.io.saving import (
    Destination,
    require_room_for_flips,
    warn_if_named_npy,
    write_transform,
    write_verified,
)
from gaugefix.jobs.boundaries import declare_antiperiodic, require_axes
from gaugefix.jobs.machine import Machine
from gaugefix.jobs.paths import Files
from gaugefix.kernels.arrays import on_host
from gaugefix.lattice.geometry import Lattice, axis_names, compact_lattice, dotted
from gaugefix.lattice.grid import Traffic, best_grid
from gaugefix.lattice.layout import Layout
from gaugefix.lattice.streaming import AnyLinks
from gaugefix.observables.survey import screen
from gaugefix.solver.demand import Demand
from gaugefix.solver.identity import Identity, digest, identity, without
from gaugefix.solver.preconditioner import Preconditioner
from gaugefix.solver.preconditioners import PRECONDITIONERS
from gaugefix.solver.run import Callbacks
from gaugefix.solver.task import Task


@dataclass(frozen=True)
class Job:
    """The fixing of one file, as its headers and the options decide it.

    `start` is the digest of the g in `files.start`, once that has been read. `shortage` is why
    the job is run with `low_memory`, if that was not asked for. `warnings` are those that the
    headers gave rise to. They wait until the file is fixed, and so are given once, with its name.
    """

    files: Files
    stored: formats.Description
    destination: Destination
    task: Task
    start: int | None = None
    shortage: str | None = None
    warnings: tuple[str, ...] = ()

    @staticmethod
    def of(files: Files, task: Task, comm: Communicator = SERIAL) -> "Job":
        """From the input's headers, which decide the group, the output's form and β. Collective."""
        if task.settings.centre_flips:
            _require_room_for_flips(files)
        stored = loading.describe(files.input, files.extents, "links", comm)
        with loading.naming(files.input):
            require_axes(files.antiperiodic, len(stored.extents))
            destination = Destination.for_file(stored, files.format, files.precision, files.rows)
            task = task.for_field(axis_names(len(stored.extents)), destination.storage)
            with warnings.catch_warnings(record=True, action="always") as caught:
                task = task.for_ensemble(stored.metadata.beta).for_extents(stored.extents)
            job = Job(
                files, stored, destination, task, warnings=tuple(str(x.message) for x in caught)
            )
            if files.low_memory and (reason := job.why_not_low_memory):
                raise SettingsError(f"`low_memory=True` is not possible, since {reason}")
        return job

    @property
    def low_memory(self) -> bool:
        return self.files.low_memory or self.shortage is not None

    @property
    def why_not_low_memory(self) -> str | None:
        if not self._sliced_as_files_are:
            return "a file's slices lie along t, and not along this `time_axis`"
        return why_not_by_slabs(self.stored)

    @property
    def streams_copies(self) -> bool:
        return bool(self.files.copies) and self._sliced_as_files_are

    @property
    def _sliced_as_files_are(self) -> bool:
        return self.task.condition.slice_axis == len(self.stored.extents) - 1

    @property
    def loses_lambda(self) -> bool:
        """Whether there is a Λ, and no output holds either it or the record that draws it again."""
        files = self.files
        written = [files.transform_format] * bool(files.transform_output)
        written += [self.destination.format] * (not files.transform_only)
        kept = files.lambda_ or any(formats.WRITABLE[name].holds_record for name in written)
        return isinstance(self.task.condition, HasSource) and not kept

    @property
    def identity(self) -> Identity:
        """All that decides the outputs. Taking snapshots does not change the others."""
        files, task = self.files, self.task
        options = without(identity(task, self.start), "snapshots")
        if task.settings.tolerance > 0:  # otherwise every iteration is run
            options = without(options, "max_iterations")
        form = {
            "transform_only": files.transform_only,
            "format": self.destination.format,
            "extents": dotted(self.stored.extents),
            "antiperiodic": files.antiperiodic,
            "transform_format": files.transform_format,
        }
        return {**options, **form}

    def bytes_needed(self, machine: Machine, ranks: int) -> tuple[int, int]:
        """For one of these ranks, with the input: where the work is done, and on a GPU's host."""
        grid = machine.ranks or self._best_grid(ranks)
        return self._demand(machine).bytes_for(self.task, self.stored.extents, grid)

    def remove_checkpoint(self, links: int | None, comm: Communicator) -> None:
        """Remove it if it is this job's, on the field with the digest `links`. Collective."""
        if self.files.checkpoint:
            remove_checkpoint(self.files.checkpoint, self.task, links, self.start, comm)

    def lattice(self, machine: Machine) -> Lattice:
        """Split the lattice, and refuse what can be refused without the links. Collective."""
        with loading.naming(self.files.input):
            grid = machine.ranks or self._best_grid(machine.comm.size)
            lattice = compact_lattice(self.stored.extents, machine.comm, grid, self._traffic)
            self.task.check(lattice)
        return lattice

    def fitted(self, lattice: Lattice, machine: Machine) -> "Job":
        """This job, with `low_memory` if it would not fit otherwise. Collective."""
        job = self
        if self.gains_by_low_memory(machine, machine.comm.size):
            try:  # a close fit is not worth the risk, since the other way costs little
                demand = replace(self._demand(machine), headroom=True)
                demand.require_room(self.task, lattice, machine.worker)
            except ResourceError as error:
                job = replace(self, shortage=str(error))
        with loading.naming(self.files.input):
            try:
                job._demand(machine).require_room(self.task, lattice, machine.worker)
            except ResourceError as error:
                if reason := self.why_not_low_memory:
                    error.args = (f"{error}; `low_memory=True` is not possible, since {reason}",)
                raise
        return job

    def gains_by_low_memory(self, machine: Machine, ranks: int) -> bool:
        """Whether that saves memory. It does not if a rank has only a few time slices."""
        if self.why_not_low_memory:
            return False
        lean = replace(self, files=replace(self.files, low_memory=True))
        return lean.bytes_needed(machine, ranks) < self.bytes_needed(machine, ranks)

    def _best_grid(self, ranks: int) -> Sequence[int]:
        return best_grid(self.stored.extents, ranks, self._traffic)

    @property
    def _traffic(self) -> Traffic:
        condition, name = self.task.condition, self.task.settings.preconditioner
        kind = PRECONDITIONERS[name] if name else Preconditioner
        return kind.traffic(condition, self.stored.extents)

    def with_start_digest(self, machine: Machine) -> "Job":
        """This job, which then knows any `start` by its content. Collective."""
        if self.files.start is None:
            return self
        lattice = self.lattice(machine)
        g = machine.read_transform(self.files.start, lattice, self.files.ignore_checksum)
        return replace(self, start=digest(lattice, g.matrices))

    def _demand(self, machine: Machine) -> Demand:
        return Demand(
            unread=True,
            moved=machine.worker.device_type != "cpu",
            start=bool(self.files.start),
            checkpoint=bool(self.files.checkpoint),
            in_place=True,
            streamed=self.low_memory,
            whole_copies=bool(self.files.copies) and not self.streams_copies,
            streamed_copies=self.streams_copies,
        )


def naming_copies(files: Files, task: Task, comm: Communicator) -> Files:
    """These files, and one for each Gribov copy if all are kept. Collective.

    The number of sectors follows from the input's header. Any fault in that is the job's to report.
    """
    if task.settings.keep != "all":
        return files
    if task.settings.centre_flips:
        with suppress(GaugefixError, OSError):
            return replace(files, copies=Job.of(files, task, comm).task.copy_count)
    return replace(files, copies=task.settings.copies or 0)


def _require_room_for_flips(files: Files) -> None:
    if files.transform_output:
        require_room_for_flips(files.transform_output, files.transform_format)


class Fixing:
    """One run of a job: `fix`, and then `write` each output to its file in `staged`. Collective.

    `checksum` is the state of the input's. `links` is its digest, if a checkpoint needed that.
    """

    def __init__(self, job: Job, machine: Machine, staged: Mapping[Path, Path]) -> None:
        self.job, self._machine, self._staged = job, machine, staged
        self._compiled_before, self._writing = machine.compile_seconds, 0.0
        if not job.files.transform_only:
            warn_if_named_npy(job.files.output, job.files.format, job.destination)

    def fix(self, lattice: Lattice, callbacks: Callbacks) -> None:
        job, files, machine = self.job, self.job.files, self._machine
        for message in job.warnings:
            warn(f"{files.input}: {message}", UserWarning)
        if job.shortage:
            warn(
                f"{files.input}: {job.shortage}; so it is fixed with `low_memory=True`, which "
                "reads it several times and gives the same result",
                UserWarning,
            )
        if job.loses_lambda:
            warn(
                f"{files.output}: this format holds no record of Λ, so the gauge cannot be checked "
                "later; add `save_lambda`, or use `format='scidac'`",
                UserWarning,
            )
        began, read = machine.clock(), loading.stream if job.low_memory else loading.read
        field = field_from(read(job.stored, lattice, machine.host, files.ignore_checksum))
        self._input: AnyLinks = matrices_of(field)
        with unchanged(self._input):
            self._fix(field, callbacks, began)

    def _fix(self, field: GaugeField, callbacks: Callbacks, began: float) -> None:
        job, files, machine, start = self.job, self.job.files, self._machine, None
        lattice = field.lattice
        with loading.naming(files.input):
            declare_antiperiodic(field, files.antiperiodic, machine.host)
        if files.start:
            loaded = machine.read_transform(files.start, lattice, files.ignore_checksum)
            with loading.naming(files.start):
                start = transform_from(loaded)
                found = screen(Layout(lattice, machine.host), matrices_for(field, start))
                found.require_in_group("`start` must be a gauge transformation")
            if any(start.flips):
                _require_room_for_flips(files)
        self.checksum, self._reading = field.checksum, machine.clock() - began

        def write_copy(number: int, copy: Result) -> None:
            self._write_result(files.copy(number), copy)

        each_copy = write_copy if files.copies else None
        path, out = files.checkpoint, None if job.low_memory else matrices_of(field)
        saved = CheckpointFile(path, files.checkpoint_every) if path else None
        with loading.naming(files.input):
            self.result = carry_out(
                job.task,
                field,
                machine.worker,
                start,
                callbacks,
                saved,
                each_copy,
                out,
                stream_copies=job.streams_copies,
            )
        self.result.seconds["fix"] -= self._writing
        self.links = saved.links if saved else None

    def write(self) -> None:
        """After this, `result.seconds` has "read", "compile", "fix" and "write"."""
        files, result, machine = self.job.files, self.result, self._machine
        with unchanged(self._input):
            self._write_result(files.output, result)
        if files.transform:
            self._write_transform(files.transform, result.transform)
        if files.lambda_:
            self._write_lambda(files.lambda_, result)
        for taken in result.snapshots:
            self._write_transform(files.snapshot(taken.level), taken.transform)
        compiling = machine.comm.gather_all(machine.compile_seconds - self._compiled_before)
        seconds = {  # the clock can run backwards while another thread compiles
            "read": max(self._reading, 0.0),
            "compile": max(compiling),
            **{name: spent for name, spent in result.seconds.items() if name != "compile"},
            "write": max(self._writing, 0.0),
        }
        self.result = replace(result, seconds=seconds)

    def _write_result(self, output: Path, result: Result) -> None:
        if self.job.files.transform_only:
            return self._write_transform(output, result.transform)
        job, machine, began, links = self.job, self._machine, self._machine.clock(), result.links
        write_verified(
            self._staged[output],
            links.lattice,
            machine.host,
            links_of(links, machine.host),
            links.metadata,
            job.destination,
            result.boundaries,
        )
        self._writing += machine.clock() - began

    def _write_lambda(self, output: Path, result: Result) -> None:
        """Λ has the shape of a g, and is stored as one in .npy. With ξ = 0 it is zero."""
        g = result.transform
        matrices = (
            np.zeros_like(g.to_numpy()) if result.lambda_ is None else on_host(result.lambda_)
        )
        write_transform(self._staged[output], g.lattice, matrices[None], formats.Metadata(), "npy")

    def _write_transform(self, output: Path, g: Transform) -> None:
        began, format = self._machine.clock(), self.job.files.transform_format
        write_transform(self._staged[output], g.lattice, g.to_numpy()[None], g.metadata, format)
        self._writing += self._machine.clock() - began
