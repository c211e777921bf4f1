"""The steps that a schedule is made of. A schedule is one rank's part in a collective."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TypeAlias


@dataclass(frozen=True, slots=True)
class Span:
    """A run of `count` elements, from `start` of the buffer "send", "receive" or "scratch"."""

    buffer: str
    start: int
    count: int

    @property
    def end(self) -> int:
        return self.start + self.count

    def __getitem__(self, where: slice) -> "Span":
        first, end, _ = where.indices(self.count)
        return Span(self.buffer, self.start + first, max(end - first, 0))

    def cut(self, counts: Iterable[int]) -> list["Span"]:
        return packed(self.buffer, counts, self.start)

    def shared_among(self, ranks: int) -> list["Span"]:
        return self.cut(self.count // ranks + (k < self.count % ranks) for k in range(ranks))

    def segments(self, length: int) -> list["Span"]:
        return [self[first : first + length] for first in range(0, self.count, length)]


@dataclass(frozen=True, slots=True)
class Send:
    """A message to the rank `peer`."""

    peer: int
    span: Span


@dataclass(frozen=True, slots=True)
class Receive:
    """A message from the rank `peer`."""

    peer: int
    span: Span


@dataclass(frozen=True, slots=True)
class Copy:
    """A copy within one rank."""

    source: Span
    target: Span


@dataclass(frozen=True, slots=True)
class Combine:
    """One step of a reduction: `target` = `left` op `right`. It may be the same span as either."""

    left: Span
    right: Span
    target: Span


Step: TypeAlias = Send | Receive | Copy | Combine
# A round's messages travel at once, and its other steps are taken in order while they do. It ends
# when all have arrived. Messages between two ranks match in the order in which they are listed.
Round: TypeAlias = list[Step]
Rounds: TypeAlias = Iterator[Round]
Schedule: TypeAlias = list[Round]


def packed(buffer: str, counts: Iterable[int], start: int = 0) -> list[Span]:
    """Spans of these lengths, end to end."""
    spans = []
    for count in counts:
        spans.append(Span(buffer, start, count))
        start += count
    return spans


def does_nothing(step: Step) -> bool:
    if isinstance(step, Send | Receive):
        return not step.span.count
    return not step.target.count or (isinstance(step, Copy) and step.source == step.target)


def mirrored(rounds: Iterable[Round]) -> Rounds:
    """The same movements, backwards: a gather becomes a scatter."""
    for steps in reversed(list(rounds)):
        yield [_backwards(step) for step in reversed(steps)]


def _backwards(step: Step) -> Step:
    match step:
        case Send(peer, span):
            return Receive(peer, span)
        case Receive(peer, span):
            return Send(peer, span)
        case Copy(source, target):
            return Copy(target, source)
    raise ValueError("a reduction cannot be undone")
