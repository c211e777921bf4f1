"""Time every algorithm of every collective, and turn the times into table rows."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from gaugefix.comm.collectives import Collectives
from gaugefix.comm.collectives.choosing import entries_for
from gaugefix.comm.collectives.trials import Trial, sizes_for, time_algorithms
from gaugefix.comm.communicator import Communicator, warm_up
from gaugefix.comm.dispatch.table import Row, Table


@dataclass(frozen=True)
class Case:
    """Some of the job's ranks, and the ranks per node under which their rows are filed."""

    ranks_per_node: int
    members: list[int]


@dataclass(frozen=True)
class Tuned:
    """A row for the table, and the timings that it came from."""

    row: Row
    trials: list[Trial]

    @property
    def gains(self) -> list[float]:
        """Native's time over that of the row's choice, at each size."""
        return [trial.gain(self.row.algorithm_for(trial.nbytes)) for trial in self.trials]


def cases_of(nodes: Sequence[Sequence[int]]) -> list[Case]:
    """The whole job first. Then 1, 2, 4… ranks on each of 1, 2, 4… nodes."""
    counts, everyone = sorted(map(len, nodes)), sorted(rank for node in nodes for rank in node)
    cases = {(counts[0] if counts[0] == counts[-1] else 1, len(everyone)): everyone}
    for per_node in _doublings(counts[-1]):
        able = [node[:per_node] for node in nodes if len(node) >= per_node]
        for used in _doublings(len(able)):
            members = [rank for node in able[:used] for rank in node]
            cases.setdefault((per_node, len(members)), members)
    return [Case(per_node, members) for (per_node, count), members in cases.items() if count > 1]


def tune(
    comm: Communicator,
    collectives: Sequence[str],
    seconds: float,
    earlier: Table,
    progress: Callable[[float, Tuned], object] | None = None,
) -> list[Tuned]:
    """Revise the rows of the `earlier` table. Cases for which no time is left get no row.

    Collective, with one result on all ranks.
    """
    deadline = time.perf_counter() + seconds
    warm_up(comm)
    work = [(case, name) for case in cases_of(comm.placement.nodes) for name in collectives]
    weights = [len(sizes_for(name, len(case.members))) for case, name in work]
    results = []
    for done, (case, name) in enumerate(work):
        left = comm.broadcast(deadline - time.perf_counter())
        if left <= 0:
            break
        trials = None
        if comm.rank in case.members:
            subset = comm.subset(case.members)
            warm_up(subset)
            trials = list(_sweep(subset, name, left * weights[done] / sum(weights[done:])))
        trials = comm.gather_all(trials)[case.members[0]] or []
        key, complete = (name, case.ranks_per_node, len(case.members)), len(trials) == weights[done]
        # A new row hides the one that served its case so far, so it starts from that.
        entries = entries_for(name, trials, complete, earlier.row_for(*key))
        results.append(Tuned(Row(*key, entries), trials))
        if progress:
            progress(1 - left / seconds, results[-1])
    return results


def _sweep(comm: Communicator, collective: str, seconds: float) -> Iterator[Trial]:
    """Rising sizes, for as long as the next one fits in the time left."""
    collectives, sizes = Collectives(comm, Table()), sizes_for(collective, comm.size)
    deadline = time.perf_counter() + seconds
    for done, nbytes in enumerate(sizes):
        share = (deadline - time.perf_counter()) / (len(sizes) - done)
        trial = time_algorithms(comm, collectives, collective, nbytes, comm.broadcast(share))
        yield trial
        if comm.broadcast(deadline - time.perf_counter() < 2 * trial.least_seconds):
            return


def _doublings(most: int) -> list[int]:
    return sorted({most, *(1 << k for k in range(most.bit_length()))})
