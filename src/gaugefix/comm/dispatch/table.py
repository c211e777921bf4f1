"""Selection tables: which algorithm to use, by ranks per node, rank count and message size."""

import math
from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Row:
    """One line of a table. `entries` are algorithms with byte limits, which rise to infinity."""

    collective: str
    ranks_per_node: int
    most_ranks: float
    entries: tuple[tuple[str, float], ...]

    @property
    def case(self) -> tuple[str, int, float]:
        return self.collective, self.ranks_per_node, self.most_ranks

    def algorithm_for(self, nbytes: int) -> str:
        return next(algorithm for algorithm, limit in self.entries if limit > nbytes)

    def __str__(self) -> str:
        ranks = "any" if self.most_ranks == math.inf else int(self.most_ranks)
        entries = (
            name if limit == math.inf else f"{name} < {int(limit)}" for name, limit in self.entries
        )
        return f"{self.collective:<15} {self.ranks_per_node:>4} {ranks:>7}   {', '.join(entries)}"


class Table:
    """A selection table: rows for each collective, ranks per node and rank limit."""

    def __init__(self, rows: Iterable[Row] = ()) -> None:
        self.rows = sorted(rows, key=lambda row: row.case)

    def row_for(self, collective: str, ranks_per_node: int | None, ranks: int) -> Row | None:
        """The row that serves a job, if any does. `ranks_per_node` is None for uneven nodes.

        Rows for one rank a node stand in where there are none for `ranks_per_node`. Of those that
        apply, the first with at least `ranks` is taken, or else the last.
        """
        for wanted in (ranks_per_node, 1):
            if rows := [row for row in self.rows if row.case[:2] == (collective, wanted)]:
                return next((row for row in rows if row.most_ranks >= ranks), rows[-1])
        return None
