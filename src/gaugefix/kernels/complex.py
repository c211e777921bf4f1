"""Complex numbers whose parts are symbolic or ordinary reals."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from gaugefix.kernels.tracer import Scalar


@dataclass(frozen=True, slots=True)
class Complex:
    """A complex number in a kernel."""

    re: Scalar
    im: Scalar = 0.0

    def __add__(self, other: Complex) -> Complex:
        return Complex(self.re + other.re, self.im + other.im)

    def __sub__(self, other: Complex) -> Complex:
        return Complex(self.re - other.re, self.im - other.im)

    def __neg__(self) -> Complex:
        return Complex(-self.re, -self.im)

    def __mul__(self, factor: Scalar) -> Complex:
        return Complex(self.re * factor, self.im * factor)

    @property
    def conj(self) -> Complex:
        return Complex(self.re, -self.im)

    @property
    def times_i(self) -> Complex:
        return Complex(-self.im, self.re)

    @property
    def norm2(self) -> Scalar:
        return self.re * self.re + self.im * self.im

    @staticmethod
    def sum_of_products(left: Sequence[Complex], right: Sequence[Complex]) -> Complex:
        """Σ a b, with one running sum for each part, so that every product fuses with an add."""
        re: Scalar = 0.0
        im: Scalar = 0.0
        for a, b in zip(left, right, strict=True):
            re = re + a.re * b.re - a.im * b.im
            im = im + a.re * b.im + a.im * b.re
        return Complex(re, im)


def sum_of_products(left: Iterable[Complex], right: Iterable[Complex]) -> Complex:
    """Σ a b: in integers for numbers in fixed point, and otherwise in floating point."""
    a, b = tuple(left), tuple(right)
    return a[0].sum_of_products(a, b)
