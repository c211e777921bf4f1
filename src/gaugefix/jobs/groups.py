"""Groups of ranks that take different files."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TypeVar

from gaugefix import formats
from gaugefix.errors import ResourceError, SettingsError
from gaugefix.jobs.fixing import Job
from gaugefix.jobs.machine import Machine
from gaugefix.lattice.backends import device_name, require_room
from gaugefix.lattice.geometry import dotted
from gaugefix.lattice.grid import shares
from gaugefix.lattice.memory import available_memory

Done = TypeVar("Done")

PATIENCE = 10.0  # seconds for the rest of a group to meet the same failure
_SECONDS_TO_SAVE = 120.0  # for the other groups, before a job that was asked to stop is aborted


class Group:
    """The consecutive ranks that work on the same files as this one. Collective over `whole`."""

    def __init__(self, whole: Machine, count: int) -> None:
        world = whole.comm
        if not 1 <= count <= world.size:
            raise SettingsError(
                f"`groups` must be from 1 to the number of ranks, {world.size}, not {count}"
            )
        sizes = shares(world.size, count)
        if whole.ranks and (unfit := set(sizes) - {math.prod(whole.ranks)}):
            raise SettingsError(
                f"`ranks` {dotted(whole.ranks)} is a grid of {math.prod(whole.ranks)} ranks, "
                f"and {'a group' if count > 1 else 'the job'} has {max(unfit)}"
            )
        numbers = [number for number, size in enumerate(sizes) for _ in range(size)]
        self.count, self.number, self._numbers = count, numbers[world.rank], numbers
        self.comm = world.subset([rank for rank, n in enumerate(numbers) if n == self.number])
        self._whole = whole
        self._choices = world.broadcast(whole.worker.meter.pinned)
        self._latest: tuple[Sequence[int], Machine] | None = None
        # A failure can leave an exchange half done on `comm`, but never on this duplicate.
        self._meeting = self.comm.mpi.Dup() if self.comm.size > 1 else None

    def machine_for(self, stored: formats.Description) -> Machine:
        """The group's machine, which is tuned again only for another shape or N. Collective."""
        shape = stored.colours, *stored.extents
        if self._latest and self._latest[0] == shape:
            self._latest[1].keep_choices()
        else:
            # Cores and GPUs were shared out among all of a node's ranks, not just this group's.
            whole = self._whole
            threads, device = whole.host.threads, device_name(whole.worker)
            machine = Machine.start(self.comm, threads, device, whole.ranks, self._choices)
            self._latest = shape, machine
        return self._latest[1]

    def fitted_beside_the_others(self, jobs: Sequence[Job]) -> Sequence[Job]:
        """As `Job.fitted`, for all groups at work together. Collective over all ranks."""
        if self.count == 1:
            return jobs
        try:
            self._require_room(jobs)
        except ResourceError as error:
            jobs = [
                replace(job, shortage=str(error))
                if job.gains_by_low_memory(self._whole, self.comm.size)
                else job
                for job in jobs
            ]
            self._require_room(jobs)
        return jobs

    def _require_room(self, jobs: Sequence[Job]) -> None:
        needs = [(0, 0), *(job.bytes_needed(self._whole, self.comm.size) for job in jobs)]
        working, on_host = map(max, zip(*needs, strict=True))
        purpose = f"fixing with `groups` {self.count}"
        require_room(self._whole.worker, self._whole.comm, purpose, working, on_host)

    def can_write_while_fixing(self, job: Job) -> bool:
        """Whether another thread may write the last result while this job is fixed.

        That needs memory for both. It also needs one process on the CPU, since only the main
        thread may call MPI or a GPU.
        """
        whole = self._whole
        if whole.comm.size > 1 or whole.worker.device_type != "cpu" or job.low_memory:
            return False
        return 2 * job.bytes_needed(whole, 1)[0] < available_memory()

    def ends_alike(self, failure: Exception | None) -> bool:
        """Whether all of the group ended a file in this way, and so can start another.

        A rank that failed alone gives up waiting, since the others may be waiting for it.
        """
        if self._meeting is None:
            return True
        if not wait_until(self._meeting.Ibarrier().Test, PATIENCE if failure else math.inf):
            return False
        return len(set(self._meeting.allgather(failure and str(failure)))) == 1

    @contextmanager
    def working(self, saves: bool) -> Iterator[None]:
        """Wait at the end for the other groups, in a way that a signal can interrupt.

        The first rank to stop may abort the job. So if the groups `save` checkpoints, each that is
        asked to stop first waits until none has anything left to save. Collective over all ranks.
        """
        if self.count == 1:
            yield
            return
        world = self._whole.comm.mpi.Dup()
        notices: list[object] = []

        def say_all_is_saved() -> None:
            if not notices:
                notices.extend(world.Isend(b"", rank) for rank in range(world.size))

        try:
            yield
            arrival = world.Ibarrier()
            while not arrival.Test():
                if world.Iprobe():  # the signal may have reached only the busy ranks
                    say_all_is_saved()
                time.sleep(0.002)
        except BaseException as error:
            if saves and not isinstance(error, Exception):
                say_all_is_saved()
                # One rank speaks for its group, whose others may be stuck in an exchange with it.
                heard = [world.Irecv(bytearray(), rank) for rank in range(world.size)]
                pairs = list(zip(self._numbers, heard, strict=True))
                wait_until(
                    lambda: len({number for number, x in pairs if x.Test()}) == self.count,
                    _SECONDS_TO_SAVE,
                )
            raise
        world.Free()

    def results_of_all(self, own: Sequence[Done], announce: Callable[[Done], object]) -> list[Done]:
        """Gather every group's results, and announce the others'. Collective over all ranks."""
        results: list[Done] = []
        mine = self.number, own if self.comm.rank == 0 else []
        for number, theirs in self._whole.comm.gather_all(mine):
            results += theirs
            if number != self.number:
                for result in theirs:
                    announce(result)
        return results

    def free(self) -> None:
        if self._meeting is not None:
            self._meeting.Free()


def wait_until(done: Callable[[], bool], seconds: float) -> bool:
    """Poll, and return False if time runs out. Unlike MPI's own wait, this lets signals in."""
    deadline = time.monotonic() + seconds
    while not done():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.0005)
    return True
