"""From the timings of one collective, and the row that it had, to the entries of its new row."""

import math
import statistics
from collections.abc import Sequence
from itertools import groupby, pairwise

from gaugefix.comm.collectives.trials import Trial
from gaugefix.comm.dispatch.calls import UNSIZED
from gaugefix.comm.dispatch.table import Row
from gaugefix.comm.schedules.registry import NATIVE

# A gain is native's time over an algorithm's. One needs `CLEAR_GAIN` to enter a table, but only
# this to stay there, so that noise alone does not change the table.
_GAIN_TO_STAY = 1.25
# Gains above these count as a tie with native. A trial with few repeats is allowed more noise.
_TIE, _NOISY_TIE = 0.95, 0.9


def entries_for(
    collective: str, trials: Sequence[Trial], complete: bool, earlier: Row | None = None
) -> tuple[tuple[str, float], ...]:
    """The algorithms of the new row, each with the message size below which it is used.

    `trials` have rising sizes, and are `complete` if they reached the largest.

    Nothing is extrapolated, since MPI's times jump where its protocols change. So an algorithm
    must win at both ends of a range, and ranges that were not reached keep the `earlier` choice.
    """

    def held_at(nbytes: float) -> str:
        return earlier.algorithm_for(int(nbytes)) if earlier else NATIVE

    if collective in UNSIZED:
        return ((_for_all_sizes(trials, complete, held_at(0)), math.inf),)
    limits = {0, math.inf, *(trial.nbytes for trial in trials)}
    limits |= {limit for _, limit in earlier.entries} if earlier else set()
    # A sweep that was cut short speaks for sizes up to the next one that it would have timed.
    limits |= {2 * trial.nbytes for trial in trials[-1:] if not complete}
    entries = []
    for start, end in pairwise(sorted(limits)):
        ends = [trial for trial in trials if trial.nbytes <= start][-1:]
        above = [trial for trial in trials if trial.nbytes >= end][:1]
        reached = any(trial.nbytes >= start for trial in trials)
        entries.append((_between(ends + above, held_at(start)) if reached else held_at(start), end))
    return tuple(list(run)[-1] for _, run in groupby(entries, key=lambda entry: entry[0]))


def _between(ends: Sequence[Trial], held: str) -> str:
    """The algorithm for a range of sizes, from the trials at its `ends` and the earlier choice.

    A trial that was not `thorough` can show that the `held` choice loses to native, but not that
    its lead is too small. A new winner replaces it only by being `_GAIN_TO_STAY` times as fast.
    """
    if all(trial.gain(held) >= (_GAIN_TO_STAY if trial.thorough else 1) for trial in ends):
        stays = held
    else:
        stays = NATIVE
    winners = [name for name in ends[0].winners if len(ends) == 2 and name in ends[1].winners]
    best = max(winners, key=lambda name: min(trial.gain(name) for trial in ends), default=stays)
    if stays == NATIVE:
        return best
    ahead = all(trial.gain(best) >= _GAIN_TO_STAY * trial.gain(stays) for trial in ends)
    return best if ahead else stays


def _for_all_sizes(trials: Sequence[Trial], complete: bool, held: str) -> str:
    """The one algorithm of a collective that is not chosen by size.

    A winner must clearly beat native at some size, and lose at none. It replaces native once every
    size has been timed, and another `held` choice only if all the trials were also `thorough`.
    """

    def never_loses(name: str, tie: float) -> bool:
        return all(trial.gain(name) > tie for trial in trials)

    winners = [name for trial in trials for name in trial.winners if never_loses(name, _TIE)]
    decisive = complete and all(trial.thorough for trial in trials)
    pays = not decisive or any(trial.gain(held) >= _GAIN_TO_STAY for trial in trials)
    stays = held if pays and never_loses(held, _TIE if decisive else _NOISY_TIE) else NATIVE
    may_change = complete if stays == NATIVE else decisive
    return statistics.mode(winners) if winners and may_change else stays
