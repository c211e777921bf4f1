"""Decide whether the outputs that are there are a job's finished result. Nothing is written."""

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from gaugefix.comm.communicator import Communicator
from gaugefix.errors import InputError, warn
from gaugefix.jobs.fixing import Job
from gaugefix.jobs.paths import Files
from gaugefix.jobs.resuming.entries import Entry, Provenance
from gaugefix.jobs.resuming.fingerprints import stamp_of
from gaugefix.jobs.resuming.report import Report
from gaugefix.solver.identity import differences, without


class ConflictError(InputError):
    """A file has an output's name, and is not this job's result."""


@dataclass(frozen=True)
class Status:
    """The state of one input's outputs, before or after its job. `entry` is the report's for it.

    Attributes:
        stamps: Those of the outputs that were there when they were checked.
        resumes: Whether an earlier run's outputs may stand for this job's.
        skipped: Another run has finished the job.
        doubtful: The outputs are not in the report, but it has a damaged line that may be theirs.
        replaces: The job may replace them, since `overwrite` allows it or a kill left only some.
        error: Why there is no `job`.
    """

    files: Files
    entry: Entry | None = None
    job: Job | None = None
    stamps: Mapping[str, str] = field(default_factory=dict)
    resumes: bool = True
    skipped: bool = False
    doubtful: bool = False
    replaces: bool = False
    error: Exception | None = None

    @property
    def origin(self) -> Provenance | None:
        return self.entry.origin if self.entry else None

    @property
    def facts(self) -> Mapping[str, Any]:
        return self.entry.facts if self.entry else {}

    @property
    def failed(self) -> bool:
        return self.entry is None or self.entry.provenance is None

    def refreshed(self, report: Report) -> "Status":
        """Checked again, if another command has touched the outputs since."""
        if self.job is None or _stamps(self.files) == self.stamps:
            return self
        return status_of(self.job, report, self.resumes)

    def warn_of_released_format(self) -> None:
        """Version 0.1 wrote g as SciDAC even under a name that ends in .npy."""
        files, older = self.files, self.origin
        released = older is not None and "transform_format" not in older.job
        if self.skipped and released and files.transform_format == "npy":
            warn(
                f"{files.transform_output}: version 0.1 wrote this g as SciDAC; "
                "to have it as .npy, fix again with `overwrite=True`",
                UserWarning,
            )

    def remove_checkpoint(self, comm: Communicator) -> None:
        """Remove the one that a kill may have left behind a finished job. Collective."""
        if self.skipped and self.job and self.origin:
            self.job.remove_checkpoint(self.origin.links, comm)


def status_of(job: Job, report: Report, resumes: bool = True) -> Status:
    """Raises ConflictError if, without `overwrite`, another job's output is in the way."""
    files = job.files
    stamps = _stamps(files)  # before the report, where a running job has noted all it published
    entry = _with_start(report.entry_for(files), job)
    status = Status(files, entry, job, stamps, resumes)
    if not resumes or not stamps:
        return replace(status, replaces=files.overwrite)
    present = {key: path for key, path in files.keyed.items() if key in stamps}
    try:
        if entry and entry.success and (older := entry.origin):
            provenance = _finished(older, job, present)
            if provenance and not (files.overwrite and older.surplus(files)):
                entry = replace(entry.success, provenance=provenance)
                return replace(status, entry=entry, skipped=True)
        elif report.damaged and not files.overwrite:
            return replace(status, doubtful=True)
        else:
            first = next(iter(present.values()))
            raise ConflictError(f"{first}: already exists, and the {report.title} does not list it")
    except ConflictError:
        if not files.overwrite:
            raise
    return replace(status, replaces=True)


def _finished(older: Provenance, job: Job, present: Mapping[str, Path]) -> Provenance | None:
    """`older` with fresh stamps if all outputs are `present`, and None if a kill left only some.

    Raises ConflictError if they are not the result of this job, or if it asks for more.
    """
    files, outputs, first = job.files, dict(older.outputs), next(iter(present.values()))
    if changed := _differences(older, job):
        raise ConflictError(f"{first}: was made with {'; '.join(changed)}")
    for key, path in present.items():
        if key not in outputs:
            raise ConflictError(f"{path}: already exists, and was not made by this job")
        if (found := older.found_at(key, path)) is None:
            raise ConflictError(f"{path}: has been changed or replaced since it was written")
        outputs[key] = found
    if (input := older.input.found_at(files.input)) is None:
        raise ConflictError(f"{first}: was made from another input than {files.input}")
    missing = {key: path for key, path in files.keyed.items() if key not in present}
    for key, path in missing.items():
        # The main output is published last, so with it there the job had finished.
        if files.key in present or key not in outputs:
            raise ConflictError(
                f"{first}: is finished, and writing {path} too means fixing again, "
                "which may give another Gribov copy"
            )
    return None if missing else replace(older, input=input, outputs=outputs)


def _differences(older: Provenance, job: Job) -> list[str]:
    """The options in which this job differs from the `older`. g's format counts if g is written.

    Version 0.1 wrote SciDAC for a command that now writes .npy, and such a job stays finished.
    """
    files = job.files
    writes_g = files.transform_output or files.snapshots
    counts = writes_g and ("transform_format" in older.job or files.overwrite)
    ignored = [] if counts else ["transform_format"]
    return differences(without(older.job, *ignored), without(job.identity, *ignored))


def _stamps(files: Files) -> dict[str, str]:
    """The stamps of the outputs that are there. A link to nothing has an empty one."""
    stamps = {key: "" for key, path in files.keyed.items() if os.path.lexists(path)}
    for key, path in files.keyed.items():
        with suppress(OSError):
            stamps[key] = stamp_of(path)
    return stamps


def _with_start(entry: Entry | None, job: Job) -> Entry | None:
    """The entry, with the digest of `start` that version 0.1 left out if the names agree."""
    if entry is None or entry.provenance is None or "start" in entry.provenance.job:
        return entry
    name = entry.facts.get("settings", {}).get("start")
    start = job.identity["start"] if name and Path(name) == job.files.start else name
    recorded = {**entry.provenance.job, "start": start}
    return replace(entry, provenance=replace(entry.provenance, job=recorded))
