"""Angles in kernels, to double precision.

They are made of arithmetic and square roots alone, which every back end rounds alike. The
`atan2` of a CPU's library and that of a GPU's differ in their last bits.
"""

import math
from collections.abc import Sequence

from gaugefix.kernels.complex import Complex
from gaugefix.kernels.tracer import Scalar, maximum, sqrt, where_greater

_TERMS = 11  # of each Taylor series; the next term is below 2⁻⁵³ in the ranges used here
_ARCTANGENT = [(-1) ** k / (2 * k + 1) for k in range(_TERMS)]
_SINE = [(-1) ** k / math.factorial(2 * k + 1) for k in range(_TERMS)]
_COSINE = [(-1) ** k / math.factorial(2 * k) for k in range(_TERMS)]

_NEGLIGIBLE = 1e-300  # a smaller |z|² may have lost digits to underflow
_WITHOUT_A_FRACTION = 1.5 * 2**52  # doubles this large are 1 apart, so adding it rounds


def phase_factor(z: Complex) -> Complex:
    """z / |z|, or 1 if z is 0."""
    re, im = (where_greater(z.norm2, _NEGLIGIBLE, *pair) for pair in ((z.re, 1.0), (z.im, 0.0)))
    return Complex(re, im) * (1 / sqrt(where_greater(z.norm2, _NEGLIGIBLE, z.norm2, 1.0)))


def angle(z: Complex) -> Scalar:
    """arg z in (−π, π], for |z| = 1."""
    # Mirror z into the right half-plane, and halve its angle three times.
    tangent = z.im / (1 + maximum(z.re, -z.re))
    for _ in range(2):
        tangent = tangent / (1 + sqrt(1 + tangent * tangent))
    mirrored = 8 * tangent * _polynomial(_ARCTANGENT, tangent * tangent)
    half_turn = where_greater(0.0, z.im, -math.pi, math.pi)
    return where_greater(0.0, z.re, half_turn - mirrored, mirrored)


def exp_i(x: Scalar) -> Complex:
    """exp ix, for |x| ≤ π/2."""
    return Complex(_polynomial(_COSINE, x * x), x * _polynomial(_SINE, x * x))


def nearest_integer(x: Scalar) -> Scalar:
    """Round a double with |x| < 2⁵¹. A tie goes to the even integer."""
    return (x + _WITHOUT_A_FRACTION) - _WITHOUT_A_FRACTION


def _polynomial(coefficients: Sequence[float], x: Scalar) -> Scalar:
    value: Scalar = 0.0
    for coefficient in reversed(coefficients):
        value = value * x + coefficient
    return value
