"""Entries of unitary matrices, each as two 16-bit integers in one 32-bit word.

A CPU multiplies two such pairs and adds both products to a sum in one instruction, so a complex
product takes half the instructions that it does in single precision. A word travels through
kernels, fields and halos as the bits of a single, on which only the operations here may work.
"""

from __future__ import annotations

import struct
from collections.abc import Sequence
from dataclasses import dataclass, replace

from gaugefix.kernels.complex import Complex
from gaugefix.kernels.tracer import Real, Scalar, apply, cast

_ROUNDER = 1.5 * 2**23  # a single of this size has the nearest integer in its lowest bits


@dataclass(frozen=True, slots=True, kw_only=True)
class FixedComplex(Complex):
    """A complex number that also knows its `word`, or that of its conjugate if `conjugated`.

    In the word, the integer `one` stands for 1.
    """

    word: Real
    one: int
    conjugated: bool = False

    @staticmethod
    def unpacked(word: Scalar, one: int) -> FixedComplex:
        assert isinstance(word, Real)
        re, im = (apply(half, word) * (2**-16 / one) for half in ("first_half", "second_half"))
        return FixedComplex(re, im, word=word, one=one)

    @property
    def conj(self) -> FixedComplex:
        return replace(self, im=-self.im, conjugated=not self.conjugated)

    @staticmethod
    def sum_of_products(left: Sequence[Complex], right: Sequence[Complex]) -> Complex:
        """Σ a b. It is exact if both are rows or columns of unitary matrices in fixed point."""
        words: tuple[list[Scalar], list[Scalar]] = [], []
        for a, b in zip(left, right, strict=True):
            if not isinstance(a, FixedComplex) or not isinstance(b, FixedComplex) or a.conjugated:
                return Complex.sum_of_products(left, right)
            swapped, one = apply("swap_halves", a.word), a.one * b.one
            words[0].extend([a.word if b.conjugated else apply("negate_half", a.word), b.word])
            words[1].extend([apply("negate_half", swapped) if b.conjugated else swapped, b.word])
        return Complex(*(apply("dot_halves", *part, detail=one) for part in words))


def packed(z: Complex, one: int) -> Scalar:
    """Round z to fixed point, in which the integer `one` stands for 1, and return its word."""
    if isinstance(z.re, Real) or isinstance(z.im, Real):
        return apply("pack_halves", *(cast(x, "single") * one + _ROUNDER for x in (z.re, z.im)))
    (word,) = struct.unpack("<f", struct.pack("<hh", round(z.re * one), round(z.im * one)))
    return float(word)
