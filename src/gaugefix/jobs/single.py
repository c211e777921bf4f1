"""Fix one file, with a hidden receipt where a later run will need one.

A kill may come after the outputs are published and the checkpoint is gone. The receipt then tells
the next run that they are this job's. It also tells `overwrite=True` which copies and snapshots to
remove. It is a report, like an ensemble's, with one line.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from gaugefix.comm.rank_zero import on_rank_zero
from gaugefix.formats import staging
from gaugefix.jobs.fixing import Fixing, Job
from gaugefix.jobs.machine import Machine
from gaugefix.jobs.resuming.fingerprints import fingerprint
from gaugefix.jobs.resuming.publishing import publish, warn_of_strays
from gaugefix.jobs.resuming.report import Report
from gaugefix.jobs.resuming.status import ConflictError, Status, status_of
from gaugefix.solver.run import Callbacks


def fix_file(
    job: Job,
    machine: Machine,
    callbacks: Callbacks,
    facts_of: Callable[[Fixing], Mapping[str, Any]],
) -> Fixing | Mapping[str, Any]:
    """Return this run, or the facts of another that has left nothing to do. Collective."""
    files, comm, receipt = job.files, machine.comm, Report.receipt_for(job.files.output)
    with_receipt = bool(files.checkpoint or files.copies or files.snapshots)
    with_receipt = with_receipt or on_rank_zero(comm, receipt.path.exists)
    if with_receipt:
        job = job.with_start_digest(machine)
    status = on_rank_zero(comm, _status, job, receipt, with_receipt)
    status.remove_checkpoint(comm)
    if not status.skipped:
        lattice, occupied = job.lattice(machine), status.replaces or status.doubtful
        with staging.temporaries(files.outputs.values(), occupied, comm) as staged:
            fixing = Fixing(job.fitted(lattice, machine), machine, staged)
            fixing.fix(lattice, callbacks)
            fixing.write()
            began = machine.clock()
            if with_receipt:
                input = fingerprint(files.input, comm, machine.host.threads)
                facts = facts_of(fixing)
                status = publish(status, staged, facts, input, fixing.links, receipt, machine)
            else:
                comm.barrier()
                on_rank_zero(comm, staging.publish, staged, files.overwrite)
        fixing.result.seconds["write"] += machine.clock() - began
    if with_receipt and comm.rank == 0:
        with suppress(OSError):  # this only tidies, and a finished job's folder may be read-only
            receipt.settle([files])
    return status.facts if status.skipped else fixing


def _status(job: Job, receipt: Report, with_receipt: bool) -> Status:
    files, status = job.files, Status(job.files, job=job, replaces=job.files.overwrite)
    if with_receipt:
        with suppress(FileNotFoundError):  # staging will report a missing folder
            staging.remove_leftovers(files.outputs.values())
        try:
            status = status_of(job, receipt, bool(files.checkpoint) and not files.overwrite)
        except ConflictError as error:
            raise ConflictError(f"{error}; use `overwrite=True` to replace it") from error
    status.warn_of_released_format()
    warn_of_strays(status, receipt)
    return status
