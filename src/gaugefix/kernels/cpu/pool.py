"""Threads that run compiled kernels.

An iteration is several launches of well under a millisecond, and waking a Python thread takes
a good part of that. So workers poll in native code (pool.ll), without the GIL, and go to sleep
only when work stops coming. No job waits for a sleeping worker: the caller takes its share.
A worker that has slept for a second ends, and the next job starts another.
"""

import ctypes
import os
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from importlib.resources import files
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from gaugefix.errors import ResourceError
from gaugefix.kernels.backend import Meter
from gaugefix.kernels.cpu.compiler import Library, machine_code
from gaugefix.kernels.fields import Array

THREAD_ADVICE = "ask for fewer with `threads`, or raise the limits `ulimit -v` and `ulimit -u`"

_POLLS_BEFORE_SLEEP = 5000  # a few milliseconds
_SECONDS_BEFORE_ENDING = 1.0
_OPEN_JOB, _THREADS, _YIELD, _RESTING, _FIRST_THREAD, _WORDS_PER_THREAD = 0, 3, 4, 6, 16, 16
_NEVER = np.zeros(1, np.int64)
_NEVER_AT = _NEVER.ctypes.data

Calls: TypeAlias = NDArray[np.int64]  # the last axis is the words of a call


def addresses(array: Array, axes: int) -> Array:
    """The address of each subarray that the first `axes` indices pick."""
    indices = np.indices(array.shape[:axes], sparse=True)
    return np.asarray(sum(map(np.multiply, indices, array.strides), array.ctypes.data))


class Jobs:
    """Jobs to do in turn. Each is `calls[task, call]`: tasks at once, a task's calls in order."""

    def __init__(self, jobs: Iterable[Calls]) -> None:
        self._jobs = [np.ascontiguousarray(calls) for calls in jobs if calls.size]
        rows = [(calls.ctypes.data, *calls.shape[:2]) for calls in self._jobs]
        self.table = np.array(rows, np.int64)  # as `run` in pool.ll takes them
        self.address = self.table.ctypes.data
        self.shared = any(len(calls) > 1 for calls in self._jobs)


class Pool:
    """The calling thread and `threads - 1` workers."""

    def __init__(self, threads: int) -> None:
        pointer, integer = ctypes.c_void_p, ctypes.c_int64
        self._library = Library(machine_code((files(__package__) / "pool.ll").read_text("utf-8")))
        self._run = ctypes.CFUNCTYPE(None, pointer, pointer, integer, pointer)(
            self._library.address("run")
        )
        self._serve = ctypes.CFUNCTYPE(None, pointer, integer, integer)(
            self._library.address("serve")
        )
        self.threads, self.address = threads, self._library.address
        words = np.zeros(_FIRST_THREAD + _WORDS_PER_THREAD * (threads + 1), np.int64)
        self._state = words[-words.ctypes.data // words.itemsize % _WORDS_PER_THREAD :]  # aligned
        self._state[_THREADS], self._address = threads, self._state.ctypes.data
        self._state[_YIELD] = ctypes.cast(ctypes.CDLL(None).sched_yield, pointer).value or 0
        self.reset()

    def reset(self) -> None:
        """Forget all workers and any open job, as a forked child must."""
        self._state[[_OPEN_JOB, _RESTING]] = self._state[_FIRST_THREAD:] = 0
        self._one_job_at_a_time = threading.Lock()
        self._alarms = {me: threading.Event() for me in range(1, self.threads)}
        self._asleep = set(self._alarms)
        self._living: set[int] = set()
        self._workers: dict[int, threading.Thread] = {}
        self._resting = self._dismissed = False

    def start(self) -> None:
        """Start the workers that are missing, so that a limit is met before the work begins."""
        with self._one_job_at_a_time:
            try:
                for me in self._alarms:
                    self._start_worker(me)
            except RuntimeError as error:
                raise ResourceError(
                    f"cannot start {len(self._alarms) + 1} threads, only {len(self._living) + 1}; "
                    f"{THREAD_ADVICE}"
                ) from error

    def rest(self) -> None:
        """Send the workers to sleep now, since no job is coming."""
        self._state[_RESTING] = self._resting = True

    def dismiss(self) -> None:
        """End the workers now. Any later job starts others."""
        with self._one_job_at_a_time:
            self.rest()
            self._dismissed = True
            try:
                for me, worker in self._workers.items():
                    while worker.is_alive():  # it may have cleared its alarm just now
                        self._alarms[me].set()
                        worker.join(0.01)
                    self._alarms[me].clear()
            finally:
                self._dismissed = False

    def run(self, jobs: Jobs, meter: Meter) -> None:
        self.run_table(jobs.address, len(jobs.table), jobs.shared, meter, _NEVER_AT)

    def run_table(self, table: int, count: int, shared: bool, meter: Meter, stop: int) -> None:
        """Run the `count` jobs at address `table`, but begin none once the word at `stop` is set.

        The workers are woken only if the jobs are `shared`, which means that one has several tasks.
        """
        with self._one_job_at_a_time:
            if self._resting:
                self._state[_RESTING] = self._resting = False
            while self._asleep and shared:
                self._alarms[me := self._asleep.pop()].set()
                with suppress(RuntimeError):  # the others will take its share
                    self._start_worker(me)
            started = time.perf_counter()
            self._run(self._address, table, count, stop)
            meter.kernel_seconds += (seconds := time.perf_counter() - started)
            meter.parallel_seconds += seconds * shared

    def _start_worker(self, me: int) -> None:
        if me not in self._living:
            self._living.add(me)
            try:
                worker = threading.Thread(
                    target=self._work, args=(me,), name="gaugefix", daemon=True
                )
                worker.start()
                self._workers[me] = worker
            except RuntimeError:
                self._living.discard(me)
                raise

    def _work(self, me: int) -> None:
        alarm = self._alarms[me]
        while alarm.wait(_SECONDS_BEFORE_ENDING) and not self._dismissed:
            self._serve(self._address, me, _POLLS_BEFORE_SLEEP)
            alarm.clear()
            self._asleep.add(me)
        self._living.discard(me)
        self._asleep.add(me)  # a job may have called it just now, and the next must notice the gap


_pools: dict[int, Pool] = {}


def shared_pool(threads: int) -> Pool:
    if threads not in _pools:
        _pools[threads] = Pool(threads)
    return _pools[threads]


def _reset_pools() -> None:
    for pool in _pools.values():
        pool.reset()


os.register_at_fork(after_in_child=_reset_pools)
