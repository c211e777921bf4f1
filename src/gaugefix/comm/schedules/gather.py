"""Rank r's `send` arrives in the root's `receives[r]`. A scatter is a gather run backwards."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from gaugefix.comm.schedules import trees
from gaugefix.comm.schedules.part import Part
from gaugefix.comm.schedules.registry import algorithm
from gaugefix.comm.schedules.steps import Copy, Receive, Round, Rounds, Send, Span, mirrored

Pattern: TypeAlias = Callable[[Part, Span, Sequence[Span]], Rounds]


def both_ways(name: str) -> Callable[[Pattern], Pattern]:
    """Register a pattern as a gather, and its mirror image as a scatter."""

    def register(pattern: Pattern) -> Pattern:
        algorithm(name, "gather")(lambda part: pattern(part, part.send, part.receives))
        algorithm(name, "scatter")(lambda part: mirrored(pattern(part, part.receive, part.sends)))
        return pattern

    return register


@both_ways("linear")
def linear(part: Part, own: Span, blocks: Sequence[Span]) -> Rounds:
    if part.rank != part.root:
        yield [Send(part.root, own)]
    else:
        yield [Copy(own, b) if r == part.root else Receive(r, b) for r, b in enumerate(blocks)]


@both_ways("binomial")
def binomial(part: Part, own: Span, blocks: Sequence[Span]) -> Rounds:
    team = part.everyone
    whole, copies = _in_order(part, blocks, team.ranks)
    yield from trees.gather(part, team, [own.count] * team.size, own, whole)
    yield from mirrored([copies])


@both_ways("two-level")
def two_level(part: Part, own: Span, blocks: Sequence[Span]) -> Rounds:
    (node, leaders), nodes = part.levels, part.placement.led_by(part.root)
    whole, copies = _in_order(part, blocks, [rank for ranks in nodes for rank in ranks])
    of_the_node = None
    if leaders:
        of_the_node = (whole or part.scratch(own.count * node.size))[: own.count * node.size]
    yield from trees.gather(part, node, [own.count] * node.size, own, of_the_node)
    if leaders and of_the_node:
        counts = [own.count * len(ranks) for ranks in nodes]
        yield from trees.gather(part, leaders, counts, of_the_node, whole)
    yield from mirrored([copies])


def _in_order(
    part: Part, blocks: Sequence[Span], ranks: Sequence[int]
) -> tuple[Span | None, Round]:
    return part.joined([blocks[rank] for rank in ranks]) if blocks else (None, [])
