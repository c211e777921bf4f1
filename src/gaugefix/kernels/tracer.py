"""Symbolic reals. Arithmetic on them records straight-line code for a back end to compile.

Constants stay Python floats, so that zeros and ones vanish while tracing.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Hashable, Iterable
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

Precision: TypeAlias = Literal["single", "double"]
Scalar: TypeAlias = "Real | float"

FLOATING_POINT_OPERATIONS = frozenset({"add", "sub", "mul", "div", "sqrt"})


class Trace:
    """The operations of one kernel in program order. Equal operations are recorded once."""

    def __init__(self) -> None:
        self.operations: list[Real] = []
        self._known: dict[Hashable, Real] = {}
        self.like_constants: set[Real] = set()  # they take the precision of what they meet

    def record(
        self, code: str, precision: Precision, *operands: Scalar, detail: Hashable = None
    ) -> Real:
        key = (code, precision, operands, detail)
        if key not in self._known:
            self._known[key] = Real(self, code, precision, operands, detail)
            self.operations.append(self._known[key])
        return self._known[key]

    def finish(self, results: Iterable[Scalar]) -> list[Real]:
        """End the trace, and return the operations that `results` depend on, in order."""
        kept = needed_for(results, self.operations)
        # Operations point back at the trace. That cycle would keep whole fields in memory.
        self.operations, self._known, self.like_constants = [], {}, set()
        return kept


@dataclass(eq=False, repr=False, slots=True)
class Real:
    """The result of one recorded operation."""

    trace: Trace
    code: str
    precision: Precision
    operands: tuple[Scalar, ...]
    detail: Any

    def __neg__(self) -> Scalar:
        return self.operands[0] if self.code == "neg" else apply("neg", self)

    def __add__(self, other: Scalar) -> Scalar:
        return self if other == 0 else apply("add", self, other)

    def __sub__(self, other: Scalar) -> Scalar:
        return self if other == 0 else apply("sub", self, other)

    def __rsub__(self, other: float) -> Scalar:
        return -self if other == 0 else apply("sub", other, self)

    def __mul__(self, other: Scalar) -> Scalar:
        if other == 0:
            return 0.0
        if other == 1:
            return self
        return -self if other == -1 else apply("mul", self, other)

    def __truediv__(self, other: Scalar) -> Scalar:
        return apply("div", self, other)

    def __rtruediv__(self, other: float) -> Scalar:
        return 0.0 if other == 0 else apply("div", other, self)

    __radd__ = __add__
    __rmul__ = __mul__

    def __bool__(self) -> bool:
        raise TypeError("a kernel cannot branch on a value; use where_greater")


def needed_for(
    results: Iterable[Scalar],
    operations: list[Real],
    given: Container[Real] = (),
    operands_of: Callable[[Real], Iterable[Scalar]] = lambda operation: operation.operands,
) -> list[Real]:
    """Those of `operations` that `results` depend on, in order.

    The values of those that are `given` are known, so their own operands are not needed.
    """
    needed = set(results)
    for operation in reversed(operations):
        if operation in needed and operation not in given:
            needed.update(operands_of(operation))
    return [operation for operation in operations if operation in needed]


def apply(code: str, *operands: Scalar, detail: Hashable = None) -> Real:
    """Record an operation, in the highest precision among its operands."""
    symbols = [operand for operand in operands if isinstance(operand, Real)]
    trace = symbols[0].trace
    deciding = [symbol for symbol in symbols if symbol not in trace.like_constants]
    double = any(symbol.precision == "double" for symbol in deciding or symbols)
    precision: Precision = "double" if double else "single"
    result = trace.record(code, precision, *(cast(x, precision) for x in operands), detail=detail)
    if not deciding:
        trace.like_constants.add(result)
    return result


def like_a_constant(x: Scalar) -> Scalar:
    """x, marked so that a double does not turn arithmetic on singles into that on doubles."""
    if isinstance(x, Real):
        x.trace.like_constants.add(x)
    return x


def cast(x: Scalar, precision: Precision) -> Scalar:
    if not isinstance(x, Real) or x.precision == precision:
        return x
    return x.trace.record("cast", precision, x)


def to_bfloat16(x: Scalar) -> Scalar:
    """Round to bfloat16, as storing in a 16-bit field does."""
    return apply("to_bfloat16", cast(x, "single")) if isinstance(x, Real) else x


def part(x: Scalar, number: int) -> Scalar:
    """x, marked as a piece of work that a GPU may give to another thread of the same site."""
    return x.trace.record("part", x.precision, x, detail=number) if isinstance(x, Real) else x


def sqrt(x: Scalar) -> Scalar:
    return apply("sqrt", x) if isinstance(x, Real) else float(x**0.5)


def where_greater(a: Scalar, b: Scalar, then: Scalar, otherwise: Scalar) -> Scalar:
    """`then` if a > b, and `otherwise` if not or if either is NaN."""
    if isinstance(a, Real) or isinstance(b, Real):
        return apply("where_greater", a, b, then, otherwise)
    return then if a > b else otherwise


def maximum(first: Scalar, *others: Scalar) -> Scalar:
    for other in others:
        first = where_greater(other, first, other, first)
    return first


def total(terms: Iterable[Scalar]) -> Scalar:
    return sum(terms, 0.0)


def dot(left: Iterable[Scalar], right: Iterable[Scalar]) -> Scalar:
    return total(a * b for a, b in zip(left, right, strict=True))
