"""Many iterations in one call of the pool, with no Python between them.

Slices that are separate systems need not wait for each other. Given enough of them, a thread
takes one through all its iterations while it is in that core's cache.
"""

from collections.abc import Sequence

import numpy as np

from gaugefix.kernels.backend import MOST_AT_ONCE, Floats, Mask, Meter
from gaugefix.kernels.cpu import sums
from gaugefix.kernels.cpu.emitter import CALL_WORDS
from gaugefix.kernels.cpu.launch import ChainLaunch, NativeLaunch
from gaugefix.kernels.cpu.pool import Calls, Jobs, Pool, addresses
from gaugefix.kernels.fields import Array
from gaugefix.kernels.program import Cost
from gaugefix.kernels.sums import Sums

_FLOPS_IN_A_CALL, _TABLE_ROWS = 1e9, 1024
_COUNT = 3  # the word of a call of `run_alone` that says how many jobs to do


class NativeLoop:
    """A `Loop` over these launches. If slices are `separate` systems, they must be one chain."""

    _most_in_a_call = 128  # iterations

    def __init__(
        self,
        launches: Sequence[NativeLaunch],
        separate: bool,
        totals: Floats,
        pool: Pool,
        meter: Meter,
    ) -> None:
        self._launches, self._separate, self._pool, self._meter = launches, separate, pool, meter
        systems = len(totals) if separate else 1
        self._tables = [
            kernel.partial_sums.reshape(systems, -1, *kernel.partial_sums.shape[-2:])
            for launch in launches
            for kernel in launch.kernels
            if kernel.has_sums
        ]
        self._totals = totals.reshape(systems, -1, totals.shape[1])
        self._work = np.zeros((systems, 2))
        for work in (launch.work_by_slice for launch in launches):
            self._work += work if len(work) == systems else work.sum(axis=0) / systems
        # The tables grow with the iterations and the slices, and only quick iterations need many.
        useful = min(_FLOPS_IN_A_CALL / (1 + self._work[:, 0].sum()), _TABLE_ROWS / len(totals))
        self._capacity = max(MOST_AT_ONCE, min(int(useful), self._most_in_a_call))
        self._log = np.zeros((self._capacity, systems, totals.shape[1]))
        self._bounds, self._stops = np.zeros((systems, 2)), np.zeros(systems, np.int64)
        self._endings = self._calls_to_end_an_iteration()
        self._selection, self._apart = b"", False

    def __call__(self, active: Mask, bounds: Floats, most: int) -> Floats:
        before, most = self._totals[:, 0].copy(), min(most, self._capacity)
        self._bounds[...], self._stops[...] = bounds, 0
        for launch in self._launches:
            launch.clear_sums(None)
        apart = self._run(active, most)

        # The log is stale from just after a system's first sum left its bounds.
        log, (low, high) = self._log[:most], bounds.T
        within = (low < log[..., 0]) & (log[..., 0] < high)
        within[-1] = False
        done = within.argmin(axis=0) + 1
        done = active * (done if apart else done[active].min())
        self._meter.work += Cost(*(done @ self._work).tolist())
        rows = np.minimum(np.arange(1, done.max() + 1)[:, None], done)
        totals: Floats = np.concatenate([before[None], log])[rows, np.arange(len(done))]
        return totals

    def _run(self, active: Mask, most: int) -> bool:
        """Return whether each system went on by itself."""
        if active.tobytes() != self._selection:
            chain, self._selection = self._launches[0], active.tobytes()
            self._apart = (
                self._separate and isinstance(chain, ChainLaunch) and chain.is_worthwhile(active)
            )
            (self._lay_out_apart if self._apart else self._lay_out_together)(active)
        count = most * self._table.shape[-2]
        if self._apart:
            self._tasks[..., _COUNT] = count
            self._pool.run(self._jobs, self._meter)
        else:
            table, stop = self._table.ctypes.data, self._stops.ctypes.data
            self._pool.run_table(table, count, self._jobs.shared, self._meter, stop)
        return self._apart

    def _lay_out_apart(self, active: Mask) -> None:
        """Each system is one task, with a table of jobs of its own."""
        self._table = np.empty((np.count_nonzero(active), self._capacity, 2, 3), np.int64)
        self._table[:, :, 0] = _single_tasks(self._launches[0].calls)[active, None]
        self._table[:, :, 1] = _single_tasks(self._endings)[:, active].swapaxes(0, 1)
        tables, stops = addresses(self._table, 1), addresses(self._stops, 1)[active]
        self._tasks = calls_of(self._pool.address("run_alone"), 0, tables, 0, stops)[:, None]
        self._jobs = Jobs([self._tasks])

    def _lay_out_together(self, active: Mask) -> None:
        """The systems go through each iteration together, and all stop when one does."""
        chosen = active if self._separate else slice(None)
        self._jobs = Jobs(job for x in self._launches for job in x.jobs(chosen))
        self._tasks = np.ascontiguousarray(self._endings[:, active])
        self._tasks[..., -1, 1] = self._stops.ctypes.data
        self._table = np.empty((self._capacity, len(self._jobs.table) + 1, 3), np.int64)
        self._table[:, :-1] = self._jobs.table
        self._table[:, -1] = _single_tasks(self._tasks.reshape(self._capacity, -1, CALL_WORDS))

    def _sums_to_round(self) -> list[Sums]:
        """Tables `[system, part, sum, word]`, whose sums side by side are the totals."""
        return self._tables

    def _calls_to_end_an_iteration(self) -> Calls:
        """`[iteration, system, call]`: log the totals, give them to each slice, and test them."""
        logged, columns, calls = addresses(self._log, 2), 0, []
        take_totals = sums.library().address("take_totals")
        copy_doubles, stop_outside = map(self._pool.address, ("copy_doubles", "stop_outside"))
        for table in self._sums_to_round():
            place = logged + columns * self._log.itemsize
            calls.append(calls_of(take_totals, place, addresses(table, 1), *table.shape[1:3]))
            columns += table.shape[2]
        for row in addresses(self._totals, 2).T:
            calls.append(calls_of(copy_doubles, row, logged, columns))
        stops, bounds = addresses(self._stops, 1), addresses(self._bounds, 1)
        return np.stack([*calls, calls_of(stop_outside, stops, logged, bounds)], axis=2)


def calls_of(function: int, *words: Array | int) -> Calls:
    """Calls of a native function, one for each entry of the words that are arrays."""
    calls = np.zeros((*np.broadcast(*words).shape, CALL_WORDS), np.int64)
    for position, word in enumerate((function, *words)):
        calls[..., position] = word
    return calls


def _single_tasks(calls: Calls) -> Array:
    """For each list of calls in `[..., call, word]`, a job that makes them in order."""
    return np.stack(np.broadcast_arrays(addresses(calls, calls.ndim - 2), 1, calls.shape[-2]), -1)
