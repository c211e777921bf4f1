"""Patterns on a hypercube, in which member r meets r XOR 2^k."""

from collections.abc import Generator, Sequence

from gaugefix.comm.schedules.part import Part
from gaugefix.comm.schedules.steps import Combine, Copy, Round, Rounds, Span, mirrored
from gaugefix.comm.schedules.teams import Team


class Fold:
    """A team folded onto the largest hypercube that it can fill.

    The first ranks are `paired`, and one of each pair acts for both; `cube` is None on the other.
    Corner j acts for `members(j)`.
    """

    def __init__(self, team: Team) -> None:
        self.team, self.corners = team, 1 << (team.size.bit_length() - 1)
        self._pairs = team.size - self.corners
        self.paired = team.me < 2 * self._pairs
        ranks = [team.ranks[self.members(corner).start] for corner in range(self.corners)]
        corner = team.me // 2 if self.paired else team.me - self._pairs
        self.cube = None if self.paired and team.me % 2 else Team(ranks, corner)

    def members(self, corner: int) -> slice:
        return slice(corner + min(corner, self._pairs), corner + 1 + min(corner + 1, self._pairs))

    def counts(self, blocks: Sequence[Span]) -> list[int]:
        """The elements of each corner, given each member's block."""
        return [sum(b.count for b in blocks[self.members(j)]) for j in range(self.corners)]

    def reduce_inwards(self, part: Part, source: Span, work: Span) -> Generator[Round, None, Span]:
        """Combine each pair's terms at its corner, and return where this corner's terms are."""
        if self.cube is None:
            yield [self.team.send(self.team.me - 1, source)]
        elif self.paired:
            incoming = part.scratch(source.count)
            yield [self.team.receive(self.team.me + 1, incoming)]
            yield [Combine(source, incoming, work)]
            return work
        return source

    def pass_outwards(self, data: Span) -> Rounds:
        """Send `data` from each corner to the rank that is paired with it, if there is one."""
        if self.paired:
            move = self.team.send if self.cube else self.team.receive
            yield [move(self.team.me ^ 1, data)]


def allreduce(part: Part, team: Team, source: Span, result: Span) -> Rounds:
    """An allreduce by recursive doubling."""
    fold = Fold(team)
    source = yield from fold.reduce_inwards(part, source, result)
    if cube := fold.cube:
        incoming = part.scratch(source.count)
        for partner in (cube.me ^ hop for hop in cube.hops):
            yield [cube.receive(partner, incoming), cube.send(partner, source)]
            # Both ranks must combine in the same order, since even min(0, −0) depends on it.
            left, right = (source, incoming) if cube.me < partner else (incoming, source)
            yield [Combine(left, right, result)]
            source = result
        yield [Copy(source, result)]
    yield from fold.pass_outwards(result)


def halve(part: Part, cube: Team, counts: Sequence[int], source: Span, work: Span) -> Rounds:
    """Reduce, leaving corner j's piece of `counts[j]` elements at its place in `work`."""
    halves = _halves(cube, counts)
    incoming = part.scratch(work[halves[0][1]].count if halves else 0)
    for partner, kept, given in halves:
        arriving = incoming[: work[kept].count]
        yield [cube.receive(partner, arriving), cube.send(partner, source[given])]
        yield [Combine(source[kept], arriving, work[kept])]
        source = work
    yield [Copy(source, work)]


def double(cube: Team, counts: Sequence[int], whole: Span) -> Rounds:
    """Spread each corner's piece of `whole` to all."""
    return mirrored(
        [cube.receive(partner, whole[kept]), cube.send(partner, whole[given])]
        for partner, kept, given in _halves(cube, counts)
    )


def _halves(cube: Team, counts: Sequence[int]) -> list[tuple[int, slice, slice]]:
    """For each bit, from the highest: the partner, and this rank's and its share of elements."""

    def share(member: int, width: int) -> slice:
        first = member - member % width
        return slice(sum(counts[:first]), sum(counts[: first + width]))

    return [(cube.me ^ w, share(cube.me, w), share(cube.me ^ w, w)) for w in cube.hops[::-1]]
