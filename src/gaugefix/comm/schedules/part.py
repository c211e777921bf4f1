"""What an algorithm is told about one call."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from gaugefix.comm.schedules.steps import Copy, Round, Span
from gaugefix.comm.schedules.teams import Placement, Team

SEGMENT_BYTES = 2**18  # long enough to hide a message's cost, and short enough to stay in cache


@dataclass
class Part:
    """One rank's part in one call.

    `sends` and `receives` have one span, or one for each rank, or none where only the root has
    that buffer. They never overlap. A broadcast's buffer is `receives`.
    """

    rank: int
    placement: Placement
    sends: Sequence[Span]
    receives: Sequence[Span]
    root: int = 0
    itemsize: int = 1
    counts: Callable[[int, int], int] | None = None  # from any rank to any other, if they differ
    scratch_needed: int = 0

    @property
    def send(self) -> Span:
        return self.sends[0]

    @property
    def receive(self) -> Span:
        return self.receives[0]

    @property
    def everyone(self) -> Team:
        """All ranks, with the root first."""
        return Team.led_by(self.root, range(self.placement.size), self.rank)

    @property
    def levels(self) -> tuple[Team, Team | None]:
        """This rank's node, and the nodes' leaders if it is one of them."""
        nodes, node_of = self.placement.led_by(self.root), self.placement.node_of
        number = (node_of[self.rank] - node_of[self.root]) % len(nodes)
        node = Team(nodes[number], nodes[number].index(self.rank))
        return node, None if node.me else Team([ranks[0] for ranks in nodes], number)

    @property
    def segment(self) -> int:
        """The elements that a pipelined algorithm sends at a time."""
        return max(SEGMENT_BYTES // self.itemsize, 1)

    def count(self, sender: int, receiver: int) -> int:
        return self.counts(sender, receiver) if self.counts else self.send.count

    def scratch(self, count: int) -> Span:
        """Reserve `count` more elements of the scratch buffer."""
        self.scratch_needed += count
        return Span("scratch", self.scratch_needed - count, count)

    def joined(self, spans: Sequence[Span]) -> tuple[Span, Round]:
        """One span for all these, and the copies that fill it: none if they lie end to end."""
        runs: list[Span] = []
        for span in (span for span in spans if span.count):
            if runs and (runs[-1].buffer, runs[-1].end) == (span.buffer, span.start):
                span = Span(span.buffer, runs[-1].start, runs.pop().count + span.count)
            runs.append(span)
        if len(runs) == 1:
            return runs[0], []
        whole = self.scratch(sum(run.count for run in runs))
        places = whole.cut(run.count for run in runs)
        return whole, [Copy(run, place) for run, place in zip(runs, places, strict=True)]
