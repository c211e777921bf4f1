"""N×N colour matrices, on symbolic or ordinary reals."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import combinations

from gaugefix.kernels.complex import Complex, sum_of_products
from gaugefix.kernels.tracer import Scalar, dot, part, sqrt, total, where_greater

Row = Sequence[Complex]


class Matrix:
    """Any complex N×N matrix."""

    def __init__(self, rows: Iterable[Iterable[Complex]]) -> None:
        self.rows = tuple(tuple(row) for row in rows)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, position: tuple[int, int]) -> Complex:
        return self.rows[position[0]][position[1]]

    def __add__(self, other: Matrix) -> Matrix:
        return Matrix(
            map(Complex.__add__, *pair) for pair in zip(self.rows, other.rows, strict=True)
        )

    def __sub__(self, other: Matrix) -> Matrix:
        return Matrix(
            map(Complex.__sub__, *pair) for pair in zip(self.rows, other.rows, strict=True)
        )

    def __mul__(self, factor: Scalar) -> Matrix:
        return self.map(lambda x: x * factor)

    def __matmul__(self, other: Matrix) -> Matrix:
        columns = list(zip(*other.rows, strict=True))
        rows = [[sum_of_products(row, column) for column in columns] for row in self.rows]
        if isinstance(self, SpecialUnitary) and isinstance(other, SpecialUnitary):
            # Up to SU(3), completing the last row takes fewer products than multiplying it out.
            return completed(rows[:-1]) if len(self) <= 3 else SpecialUnitary(rows)
        return Matrix(rows)

    def map(self, function: Callable[[Scalar], Scalar]) -> Matrix:
        """Apply `function` to every real and imaginary part.

        It must be odd, since an `SU2Multiple` derives its second row by changing signs.
        """
        return Matrix([Complex(function(z.re), function(z.im)) for z in row] for row in self.rows)

    def as_part(self, number: int) -> Matrix:
        """The same, marked as a term of a sum that a GPU may give to another thread."""
        return self.map(lambda x: part(x, number))

    @property
    def diagonal(self) -> Matrix:
        return _diagonal_matrix([row[i] for i, row in enumerate(self.rows)], self)

    def diagonal_of_product(self, other: Matrix) -> Matrix:
        """The diagonal of `self @ other`, without forming the other entries."""
        pairs = zip(self.rows, zip(*other.rows, strict=True), strict=True)
        return _diagonal_matrix([sum_of_products(*pair) for pair in pairs], self, other)

    @property
    def trace_part(self) -> Matrix:
        """tr M / N times the identity."""
        trace = sum((row[i] for i, row in enumerate(self.rows)), Complex(0.0))
        return _diagonal_matrix([trace * (1 / len(self))] * len(self))

    @property
    def H(self) -> Matrix:
        return type(self)([z.conj for z in column] for column in zip(*self.rows, strict=True))

    @property
    def reals(self) -> list[Scalar]:
        """The real and imaginary parts, row by row."""
        return [x for row in self.rows for z in row for x in (z.re, z.im)]

    @property
    def real_trace(self) -> Scalar:
        return total(row[i].re for i, row in enumerate(self.rows))

    @property
    def norm2(self) -> Scalar:
        """tr M M†."""
        return total(z.norm2 for row in self.rows for z in row)

    def dot(self, other: Matrix) -> Scalar:
        """Re tr A B†."""
        return dot(self.reals, other.reals)

    @property
    def determinant(self) -> Complex:
        return sum_of_products(self.rows[-1], (z.conj for z in last_row(self.rows[:-1])))

    def reunitarised(self) -> Matrix:
        """In SU(N), by Gram–Schmidt on all rows but the last. A zero matrix stays zero."""
        rows: list[Row] = []
        for row in self.rows[:-1]:
            for earlier in rows:
                overlap = sum_of_products((z.conj for z in earlier), row)
                row = tuple(
                    b - sum_of_products([overlap], [a]) for a, b in zip(earlier, row, strict=True)
                )
            rows.append(_normalised(row))
        return completed(rows)


class SpecialUnitary(Matrix):
    """A matrix known to be in SU(N), or zero, so that its other rows determine the last."""


class SU2Multiple(SpecialUnitary):
    """A real multiple of an SU(2) matrix, which is a quaternion.

    Sums and products of these are such matrices again, so only first rows are ever computed.
    """

    def __init__(self, rows: Iterable[Iterable[Complex]]) -> None:
        a, b = next(iter(rows))
        super().__init__([(a, b), (-b.conj, a.conj)])

    def __add__(self, other: Matrix) -> Matrix:
        result = super().__add__(other)
        return SU2Multiple(result.rows) if isinstance(other, SU2Multiple) else result

    def __sub__(self, other: Matrix) -> Matrix:
        result = super().__sub__(other)
        return SU2Multiple(result.rows) if isinstance(other, SU2Multiple) else result

    def map(self, function: Callable[[Scalar], Scalar]) -> Matrix:
        return SU2Multiple(super().map(function).rows)

    @property
    def trace_part(self) -> Matrix:
        return SU2Multiple([(Complex(self[0, 0].re), Complex(0.0))])


def _diagonal_matrix(entries: Row, *made_from: Matrix) -> Matrix:
    """diag(entries), which is an `SU2Multiple` if all the matrices it is `made_from` are."""
    rows = [
        [z if i == j else Complex(0.0) for j in range(len(entries))] for i, z in enumerate(entries)
    ]
    quaternion = made_from and all(isinstance(m, SU2Multiple) for m in made_from)
    return SU2Multiple(rows) if quaternion else Matrix(rows)


def identity(colours: int) -> Matrix:
    rows = [[Complex(float(i == j)) for j in range(colours)] for i in range(colours - 1)]
    return completed(rows)


def matrix_sum(terms: Iterable[Matrix]) -> Matrix:
    first, *rest = terms
    return sum(rest, first)


def completed(rows: Sequence[Row]) -> Matrix:
    """The SU(N) matrix that has these first N − 1 rows."""
    return SU2Multiple(rows) if len(rows) == 1 else SpecialUnitary([*rows, last_row(rows)])


def last_row(rows: Sequence[Row]) -> Row:
    """The conjugates of the last row's cofactors. For SU(3) that is (a × b)*."""
    if len(rows) == 2:
        (a, b), cyclic = rows, ((1, 2), (2, 0), (0, 1))
        return [sum_of_products((a[i], -a[j]), (b[j], b[i])).conj for i, j in cyclic]

    # Laplace's expansion needs no pivots, and so no branches. `minors` has the determinant of
    # each choice of columns, in the rows taken so far.
    columns = range(len(rows) + 1)
    minors: dict[tuple[int, ...], Complex] = {(): Complex(1.0)}
    for count, row in enumerate(rows, 1):
        minors = {
            chosen: sum_of_products((row[j] for j in chosen), _cofactors(chosen, minors))
            for chosen in combinations(columns, count)
        }
    return [z.conj for z in _cofactors(tuple(columns), minors)]


def _cofactors(chosen: tuple[int, ...], minors: Mapping[tuple[int, ...], Complex]) -> Row:
    without = [minors[chosen[:k] + chosen[k + 1 :]] for k in range(len(chosen))]
    return [z if (len(chosen) - k) % 2 else -z for k, z in enumerate(without)]


def _normalised(row: Row) -> Row:
    norm2 = total(z.norm2 for z in row)
    scale = 1 / sqrt(where_greater(norm2, 0.0, norm2, 1.0))
    return [z * scale for z in row]
