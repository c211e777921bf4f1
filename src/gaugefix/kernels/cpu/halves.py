"""LLVM IR for the operations of `kernels/fixed_point.py`, on the 16-bit halves of words."""

from collections.abc import Sequence
from dataclasses import dataclass

from gaugefix.kernels.cpu.writer import Writer
from gaugefix.kernels.tracer import Real, Scalar

ON_WORDS = ("first_half", "second_half", "negate_half", "swap_halves", "pack_halves")
_ON_SUMS = ("add", "sub", "neg", "part")


@dataclass(frozen=True)
class IntegerSum:
    """A vector of 32-bit integers, in which `one` stands for 1. Each is at most `terms` × `one`."""

    name: str
    one: int
    terms: int


class Halves:
    """The part of the emitter that keeps sums of products in integers for as long as they fit.

    Words come and go as vectors of singles, which is what the tracer takes them to be.
    """

    def __init__(self, out: Writer, lanes: int) -> None:
        self._out, self._lanes = out, lanes
        self._singles, self._words = f"<{lanes} x float>", f"<{lanes} x i32>"
        self._halves = f"<{2 * lanes} x i16>"
        self.sums: dict[Scalar, IntegerSum] = {}

    def keep_in_integers(self, operation: Real) -> bool:
        """Emit it in integers and return True, if its operands are `sums` and the result fits."""
        if operation.code not in _ON_SUMS or not all(x in self.sums for x in operation.operands):
            return False
        given = [self.sums[x] for x in operation.operands]
        one, terms = given[0].one, sum(x.terms for x in given)
        if given[-1].one != one or terms * one >= 2**31:
            return False
        a, b = ["zeroinitializer", *(x.name for x in given)][-2:]
        verb = "sub" if operation.code in ("sub", "neg") else "add"
        self.sums[operation] = IntegerSum(
            self._out.value(f"{verb} {self._words} {a}, {b}"), one, terms
        )
        return True

    def as_singles(self, integers: str) -> str:
        return self._out.value(f"sitofp {self._words} {integers} to {self._singles}")

    def compute(self, code: str, words: Sequence[str]) -> str:
        """One of the operations `ON_WORDS`."""
        out, count = self._out, 2 * self._lanes
        if code in ("first_half", "second_half"):  # times 2^16
            word = self._as(self._words, words[0])
            verb, number = ("shl", 16) if code == "first_half" else ("and", -(2**16))
            return self.as_singles(out.value(f"{verb} {self._words} {word}, splat (i32 {number})"))
        x = [self._as(self._halves, word) for word in words]
        if code == "negate_half":  # the second
            x.append(out.value(f"sub {self._halves} zeroinitializer, {x[0]}"))
            picks = [k + k % 2 * count for k in range(count)]
        elif code == "swap_halves":
            picks = [k ^ 1 for k in range(count)]
        else:  # the first halves of both operands
            picks = [k + k % 2 * (count - 1) for k in range(count)]
        result = out.shuffle(self._halves, x[0], x[-1], picks)
        return out.value(f"bitcast {self._halves} {result} to {self._singles}")

    def _as(self, kind: str, word: str) -> str:
        return self._out.value(f"bitcast {self._singles} {word} to {kind}")

    def add_dot(self, operation: Real, words: Sequence[str]) -> None:
        """Emit a `dot_halves`, in the form that LLVM turns into x86's pmaddwd or vpdpwssd."""
        out, count = self._out, 2 * self._lanes
        wide, total = f"<{count} x i32>", "zeroinitializer"
        for pair in zip(words[::2], words[1::2], strict=True):
            halves = (self._as(self._halves, word) for word in pair)
            a, b = (out.value(f"sext {self._halves} {x} to {wide}") for x in halves)
            products = out.value(f"mul {wide} {a}, {b}")
            first, second = (
                out.shuffle(wide, products, "poison", range(k, count, 2)) for k in (0, 1)
            )
            both = out.value(f"add {self._words} {first}, {second}")
            total = out.value(f"add {self._words} {total}, {both}")
        self.sums[operation] = IntegerSum(total, operation.detail, 1)
