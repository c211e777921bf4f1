"""A kernel, traced: its operations, the fields it touches and its cost."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from gaugefix.kernels.arrays import overlap
from gaugefix.kernels.fields import Field, Parameters, Path, Site, access_of
from gaugefix.kernels.tracer import FLOATING_POINT_OPERATIONS, Scalar, Trace, like_a_constant
from gaugefix.kernels.variables import members_of, with_variables

F = TypeVar("F")
G = TypeVar("G")

# A function of a Site, fields and constants. What it returns is summed over each slice.
Kernel: TypeAlias = Callable[..., Sequence[Scalar] | None]


@dataclass(frozen=True, eq=False)
class Sites:
    """The blocks that a kernel visits, slice by slice.

    `neighbours[block, 2 * mu + (0 up, 1 down)]` is twice the next block, plus 1 if the step
    wraps. Then it also counts up or down in the `lane_bits[mu]` of the lane's number.
    """

    blocks: NDArray[np.int32]
    slice_starts: NDArray[np.int64]  # slice s is blocks[slice_starts[s] : slice_starts[s + 1]]
    lanes: int
    neighbours: NDArray[np.int32] | None = None
    lane_bits: tuple[int, ...] = ()

    @property
    def slices(self) -> int:
        return len(self.slice_starts) - 1

    def lanes_after_wrap(self, mu: int, sign: int) -> list[int]:
        """For each lane, the lane that holds its neighbour where a step along mu wraps."""
        bits = self.lane_bits[mu]
        step = sign * (bits & -bits)
        return [lane & ~bits | lane + step & bits for lane in range(self.lanes)]


@dataclass(frozen=True)
class Cost:
    """Floating- or fixed-point operations, and the bytes that must move if caches are perfect."""

    flops: int = 0
    bytes: int = 0

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(self.flops + other.flops, self.bytes + other.bytes)

    def __mul__(self, count: int) -> "Cost":
        return Cost(self.flops * count, self.bytes * count)


@dataclass(frozen=True)
class Footprint(Generic[F]):
    """What a kernel reads at neighbours, as (field, index, path), and what it writes."""

    reads: list[tuple[F, int, Path]]
    writes: list[tuple[F, int]]

    def on(self, lookup: Callable[[F], G]) -> "Footprint[G]":
        return Footprint(
            [(lookup(field), index, path) for field, index, path in self.reads],
            [(lookup(field), index) for field, index in self.writes],
        )


@dataclass(frozen=True)
class Summary:
    """What a launch must know of a kernel.

    It refers to fields by their numbers, so that caching it keeps no field in memory.
    """

    sums: int
    cost_per_site: Cost
    footprint: Footprint[int]


class Program:
    """The operations that a kernel records on these arguments, and the terms of its sums."""

    def __init__(self, kernel: Kernel, arguments: Sequence[object]) -> None:
        site = Site(Trace(), [])
        arguments = with_variables(
            tuple(arguments), lambda x: like_a_constant(x[site]) if isinstance(x, Field) else x
        )
        self.sums = kernel(site, *arguments) or ()
        self.stores, like_constants = site.stores, site.trace.like_constants
        self.operations = site.trace.finish([*self.stores, *self.sums])
        varying = set(self.operations) - like_constants
        self.has_doubles = any(op.precision == "double" for op in varying)
        touching = (op for op in self.operations if op.code in ("load", "store"))
        self.accesses = list(dict.fromkeys((op.code, access_of(op)) for op in touching))

    def summary(self, fields: Sequence[Field[Any]]) -> Summary:
        reads: dict[Any, None] = {}
        writes: dict[Any, None] = {}
        moved = {}
        for code, access in self.accesses:
            field, index = access.field, access.index
            if access.path and not isinstance(index, int):
                raise ValueError("a kernel may read a neighbour only at a fixed index")
            if access.path:
                reads[fields.index(field), index, access.path] = None
            elif code == "store" and isinstance(index, int):
                writes[fields.index(field), index] = None
            if not isinstance(field, Parameters):
                moved[code, field, index] = field.element.reals * field.data.itemsize
        flops = len(self.sums) + sum(op.code in FLOATING_POINT_OPERATIONS for op in self.operations)
        flops += sum(2 * len(op.operands) for op in self.operations if op.code == "dot_halves")
        cost = Cost(flops, sum(moved.values()))
        return Summary(len(self.sums), cost, Footprint(list(reads), list(writes)))


def signature_of(argument: object, found: list[Field[Any]]) -> object:
    """What compiled code depends on. Fields, even within dataclasses, are added to `found`."""
    if isinstance(argument, Field):
        if argument not in found:
            found.append(argument)
        data = argument.data
        overlaps = tuple([overlap(data, other.data) for other in found])
        return (found.index(argument), argument.signature, overlaps)
    if isinstance(argument, tuple):
        return tuple([signature_of(part, found) for part in argument])
    kind: type = type(argument)
    if (members := members_of(kind)) is not None:
        values = [signature_of(getattr(argument, member.name), found) for member in members]
        return (kind, tuple(values))
    return argument
