"""Time the algorithms of one collective against each other, at one message size."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from gaugefix.comm.collectives import Collectives
from gaugefix.comm.communicator import Communicator
from gaugefix.comm.dispatch.calls import COLLECTIVES
from gaugefix.comm.mpi import mpi_module
from gaugefix.comm.schedules.registry import NATIVE, algorithms
from gaugefix.kernels.backend import Floats

# On a virtual machine, algorithms that were 10% faster when they were timed later took up to 37%
# longer than `native`. A lead must outlast such a swing, of 1.1 × 1.37.
CLEAR_GAIN = 1.5
_LARGEST_BUFFER = 2**25
_FEWEST_REPEATS, _MOST_REPEATS = 3, 15
_MOST_CALLS = 16  # in a row. More would time how a broadcast's messages queue, and not one call
_HOPELESS = 3  # an algorithm that is this many times slower than `native` is timed no further
# In these, the size is that of one block, and a buffer holds a block for each rank.
_BLOCK_A_RANK = ("alltoall", "alltoallv", "allgather", "gather", "scatter")


@dataclass(frozen=True)
class Trial:
    """The timings at one size. `seconds` are medians, of the slowest rank's time for a call.

    `winners` clearly beat `native`, and the fastest comes first. A `thorough` trial had time for
    the full number of repeats.
    """

    nbytes: int
    seconds: dict[str, float]
    winners: tuple[str, ...]
    thorough: bool
    least_seconds: float  # what this trial would have taken with the fewest repeats

    def gain(self, algorithm: str) -> float:
        return self.seconds[NATIVE] / self.seconds[algorithm]


def sizes_for(collective: str, ranks: int) -> list[int]:
    """The sizes to time, in bytes. They double from 8 until a buffer reaches its limit."""
    if collective == "barrier":
        return [0]
    largest = _LARGEST_BUFFER // (ranks if collective in _BLOCK_A_RANK else 1)
    return [1 << k for k in range(3, max(largest.bit_length(), 4))]


def sample_call(
    target: object, collective: str, nbytes: int, rank: int, ranks: int
) -> Callable[..., None]:
    """A call of this size on doubles, to `Collectives` or to an mpi4py communicator."""
    count = nbytes // 8
    counts = [count // ranks + (r < count % ranks) for r in range(ranks)]
    shapes = filter(None, (COLLECTIVES[collective].send, COLLECTIVES[collective].receive))
    usual = [count if shape == "one" else count * ranks for shape in shapes]
    uneven = {"allgatherv": [counts[rank], count], "reduce_scatter": [count, counts[rank]]}
    buffers: list[object] = [np.ones(n) for n in uneven.get(collective, usual)]
    if collective == "reduce_scatter":
        buffers.append(counts)
    return partial(getattr(target, collective.capitalize()), *buffers)


def time_algorithms(
    comm: Communicator, collectives: Collectives, collective: str, nbytes: int, seconds: float
) -> Trial:
    """Algorithms take turns, so that drift hurts them alike. Collective, with one result."""
    call = sample_call(collectives, collective, nbytes, comm.rank, comm.size)
    runs = {name: partial(call, algorithm=name) for name in algorithms(collective)}
    planning = _time_each(comm, list(runs.values()), 1)
    first = np.minimum(*(_time_each(comm, list(runs.values()), 1) for _ in range(2)))
    times = dict(zip(runs, first.tolist(), strict=True))
    names = [name for name in runs if times[name] <= _HOPELESS * times[NATIVE]]
    # `_time_each` makes one more call than it times. The factors count those calls too.
    one_each, spent = sum(times[name] for name in names), float(planning.sum() + 5 * first.sum())
    affordable = int(max(seconds - spent, 0) / (2 * one_each))
    repeats = min(max(affordable, _FEWEST_REPEATS), _MOST_REPEATS)
    calls = min(max(affordable // repeats, 1), _MOST_CALLS)
    results = np.array(
        [_time_each(comm, [runs[name] for name in names], calls) for _ in range(repeats)]
    )
    times |= zip(names, np.median(results, axis=0).tolist(), strict=True)
    least = spent + 2 * _FEWEST_REPEATS * one_each
    winners = tuple(names[k] for k in clear_winners(results))
    return Trial(nbytes, times, winners, repeats == _MOST_REPEATS, least)


def clear_winners(results: Floats) -> list[int]:
    """The algorithms that beat the first by `CLEAR_GAIN` in three repeats of four, fastest first.

    `results[repeat, algorithm]` are seconds.
    """
    gains = np.quantile(results[:, :1] / results, 0.25, axis=0, method="lower")
    return [int(k) for k in np.median(results, axis=0).argsort() if gains[k] >= CLEAR_GAIN]


def _time_each(comm: Communicator, runs: Sequence[Callable[[], None]], calls: int) -> Floats:
    """The slowest rank's time for one call of each."""
    seconds = np.empty(len(runs))
    for k, run in enumerate(runs):
        run()  # the one before has left its own data in the caches
        comm.barrier()
        started = time.perf_counter()
        for _ in range(calls):
            run()
        seconds[k] = (time.perf_counter() - started) / calls
    mpi = mpi_module()
    comm.mpi.Allreduce(mpi.IN_PLACE, seconds, mpi.MAX)
    return seconds
