"""SU(3) in eight reals, by two stereographic projections.

The first row is a point of S⁵, which takes five reals. The second row is a point of the S³
orthogonal to it, which takes three. Both directions are rational, and 1 is stored as zeros.

Forms that store matrix elements and phases divide by 1 − |u₁₁|², or take the root of a
difference, and lose half their digits at unit or permutation links. Here the only special points
are the projections' poles. Near them the reals grow, but keep their relative precision.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from gaugefix.groups.matrices import Matrix, Row, completed
from gaugefix.kernels.complex import Complex, sum_of_products
from gaugefix.kernels.tracer import Scalar, dot, where_greater

_OFF_THE_POLE = 1e-17  # below the rounding of doubles, yet singles hold its inverse squared


@dataclass(frozen=True)
class EightReals:
    """The stored form of an SU(3) matrix in eight reals. It cannot hold a zero matrix."""

    reals: int = 8

    def decode(self, reals: Sequence[Scalar]) -> Matrix:
        frame = _Frame(reals[:5])
        return completed([frame.first, frame.across(_onto_sphere(reals[5:]))])

    def encode(self, value: Matrix) -> Sequence[Scalar]:
        first, second, _ = value.rows
        plane = _onto_plane(first)
        axes = [(Complex(1.0), Complex(0.0)), (Complex(0.0), Complex(1.0))]
        basis = map(_Frame(plane).across, axes)
        weights = [sum_of_products(second, (z.conj for z in row)) for row in basis]
        return [*plane, *_onto_plane(weights)]


class _Frame:
    """The first row, from its five reals (x, y), and an orthonormal basis across it."""

    def __init__(self, plane: Sequence[Scalar]) -> None:
        self.first = _onto_sphere(plane)
        self._x, self._y = plane[0], [Complex(*plane[1:3]), Complex(*plane[3:5])]

    def across(self, weights: Row) -> Row:
        """The row with these `weights` w in the basis orthogonal to the first row a.

        It is Σ w_j (−a_j* (1 + a_0), (1 + a_0*) e_j − a_j* a) / (1 + a_0*), over j = 1, 2.
        """
        x = self._x
        along = sum_of_products(weights, (a.conj for a in self.first[1:]))
        q = sum_of_products([along], [Complex(1.0, x) * (1 / (1 + x * x))])
        rest = (w - sum_of_products([q], [y]) for w, y in zip(weights, self._y, strict=True))
        return [-sum_of_products([q], [Complex(1.0, x)]), *rest]


def _onto_sphere(plane: Sequence[Scalar]) -> Row:
    scale = 2 / (1 + dot(plane, plane))
    parts = [scale - 1, *(x * scale for x in plane)]
    return [Complex(*parts[k : k + 2]) for k in range(0, len(parts), 2)]


def _onto_plane(row: Row) -> list[Scalar]:
    height, *rest = (part for z in row for part in (z.re, z.im))
    rest[0] = where_greater(dot(rest, rest), _OFF_THE_POLE**2, rest[0], 2 * _OFF_THE_POLE)
    # Both are 1 / (1 + height), but the second does not cancel near the pole.
    scale = where_greater(height, 0.0, 1 / (1 + height), (1 - height) / dot(rest, rest))
    return [x * scale for x in rest]
