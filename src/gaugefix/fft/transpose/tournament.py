"""Who meets whom in a distributed transpose, and in what order. Nothing here communicates.

In round k, ranks p and q meet if p + q ≡ k (mod P). That is symmetric, and P rounds hold every
pair once, each rank with itself included, whether P is odd or even.

In place, rank p keeps the block for q at q ⌈columns/P⌉ rows(p), and puts the block from q at
q ⌈rows/P⌉ columns(p). The two are one place if p has full shares of both, and cannot collide if it
has none of either. That leaves the last rank to hold both rows and columns. If its blocks land
above where they left, it must meet its partners in falling order, and otherwise in rising order.
"""

from dataclasses import dataclass
from functools import cached_property


@dataclass(frozen=True)
class BlockDistribution:
    """`total` items in blocks of ⌈total/ranks⌉, so that the last ranks have fewer or none."""

    total: int
    ranks: int

    @cached_property
    def full(self) -> int:
        return -(-self.total // self.ranks)

    @property
    def last_holder(self) -> int:
        return (self.total - 1) // self.full

    def of(self, rank: int) -> slice:
        return slice(min(rank * self.full, self.total), min((rank + 1) * self.full, self.total))

    def count(self, rank: int) -> int:
        return max(0, min(self.full, self.total - rank * self.full))


class Tournament:
    """The rounds that transpose a `rows` × `columns` matrix. Every rank builds the same.

    The `leader` is the last rank to hold both rows and columns, whose order all must suit.
    """

    def __init__(self, rows: int, columns: int, ranks: int) -> None:
        self.ranks = ranks
        self.rows, self.columns = BlockDistribution(rows, ranks), BlockDistribution(columns, ranks)
        self.leader = leader = min(self.rows.last_holder, self.columns.last_holder)
        leaving = self.columns.full * self.rows.count(leader)
        landing = self.rows.full * self.columns.count(leader)
        self.falling = landing > leaving

    def partners(self, rank: int) -> list[int]:
        """Round by round. The leader's are 0, 1, 2, ..., or the reverse if `falling`."""
        order = range(self.ranks)[:: -1 if self.falling else 1]
        return [(met + self.leader - rank) % self.ranks for met in order]

    def outgoing(self, rank: int, partner: int, unit: int = 1) -> slice:
        """Where `rank` holds the packed block for `partner`, if an entry is `unit` long."""
        return _scaled(self.columns.of(partner), self.rows.count(rank) * unit)

    def incoming(self, rank: int, partner: int, unit: int = 1) -> slice:
        """Where `rank` puts the packed block from `partner`."""
        return _scaled(self.rows.of(partner), self.columns.count(rank) * unit)


def _scaled(span: slice, factor: int) -> slice:
    return slice(span.start * factor, span.stop * factor)
