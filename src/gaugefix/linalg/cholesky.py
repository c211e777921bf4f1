"""A small positive matrix within a kernel, factorised as L diag(pivots) Lᵀ with no branches."""

from collections.abc import Sequence

from gaugefix.kernels.tracer import Scalar


class Cholesky:
    """The factors of a symmetric matrix, of which only the lower triangle is read."""

    def __init__(self, matrix: Sequence[Sequence[Scalar]]) -> None:
        self.pivots: list[Scalar] = []
        self._reciprocals: list[Scalar] = []
        self._rows: list[list[Scalar]] = []  # of L, left of its diagonal
        for i, entries in enumerate(matrix):
            scaled = self._forward(entries[:i])
            row = [x * y for x, y in zip(scaled, self._reciprocals, strict=True)]
            self.pivots.append(_less(entries[i], scaled, row))
            self._reciprocals.append(1 / self.pivots[i])
            self._rows.append(row)

    def solve(self, b: Sequence[Scalar]) -> list[Scalar]:
        x: list[Scalar] = []
        for i, y in reversed(list(enumerate(self._forward(b)))):
            column = [row[i] for row in self._rows[i + 1 :]]
            x.insert(0, _less(y * self._reciprocals[i], x, column))
        return x

    def _forward(self, b: Sequence[Scalar]) -> list[Scalar]:
        """L⁻¹b."""
        y: list[Scalar] = []
        for entry, row in zip(b, self._rows, strict=True):
            y.append(_less(entry, y, row))
        return y


def _less(start: Scalar, left: Sequence[Scalar], right: Sequence[Scalar]) -> Scalar:
    """start − left·right, in one chain of multiply-adds."""
    for a, b in zip(left, right, strict=True):
        start = start - a * b
    return start
