"""Lines of a field, and the kernels that copy or transform one line.

A point on a line is either a complex number or a vector of reals. Kernels take several complex
lines at once, one in each lane, whereas a vector's own components are the lanes.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gaugefix.fft.codelets import fourier, hartley
from gaugefix.kernels.backend import Floats
from gaugefix.kernels.complex import Complex
from gaugefix.kernels.fields import Array, LineField, Site
from gaugefix.kernels.roles import role
from gaugefix.kernels.tracer import Scalar, dot, where_greater


@dataclass(frozen=True)
class Lines:
    """Lines of equal length that lie in one or more pieces, each a field and its length."""

    pieces: tuple[tuple[Any, int], ...]

    @staticmethod
    def within(data: Array, starts: Array, stride: int, length: int) -> "Lines":
        """Point n of line i is `data[starts[i] + n * stride]`."""
        return Lines(((LineField(data, starts.astype(np.int32, copy=False), stride), length),))

    def __getitem__(self, chosen: slice | Array) -> "Lines":
        return Lines(
            tuple((LineField(f.data, f.starts[chosen], f.stride), n) for f, n in self.pieces)
        )

    def parts(self, firsts: Sequence[int] | Array, length: int, step: int = 1) -> "Lines":
        """From each line in turn, `length` points `step` apart from each of the `firsts`.

        The lines must lie in one piece.
        """
        ((field, _),) = self.pieces
        starts = outer_sum([field.starts, np.asarray(firsts) * field.stride])
        return Lines.within(field.data, starts, field.stride * step, length)

    def widened(self, factor: int) -> "Lines":
        """Contiguous lines, with every `factor` consecutive vectors taken as one."""
        ((field, length),) = self.pieces
        data = field.data[: len(field.data) // factor * factor].reshape(-1, factor * self.lanes)
        return Lines.within(data, field.starts // factor, 1, length // factor)

    @property
    def lanes(self) -> int:
        return int(self.pieces[0][0].data.shape[1])

    @property
    def count(self) -> int:
        return len(self.pieces[0][0].starts)

    @property
    def length(self) -> int:
        return sum(length for _, length in self.pieces)

    @property
    def points(self) -> list[tuple[Any, int]]:
        return [(field, n) for field, length in self.pieces for n in range(length)]

    def read(self, line: Site) -> list[Any]:
        return [field[line, n] for field, n in self.points]

    def write(self, line: Site, values: list[Any]) -> None:
        for (field, n), value in zip(self.points, values, strict=True):
            field[line, n] = value


def outer_sum(vectors: list[Array]) -> Array:
    """All sums of one entry from each vector, with the last vector running fastest."""
    return np.ravel(sum(np.ix_(*vectors)))


def momentum_squared(length: int) -> Floats:
    """p̂² = 4 sin²(π k / L), for k from 0 to L − 1."""
    return np.asarray(4 * np.sin(np.pi * np.arange(length) / length) ** 2)


def copy_line(line: Site, source: Lines, result: Lines) -> None:
    result.write(line, source.read(line))


def fourier_line(line: Site, source: Lines, result: Lines, inverse: bool) -> None:
    """The inverse is the same transform, read at −k and divided by the length."""
    points = result.points
    for k, value in fourier([Complex(*parts) for parts in source.read(line)]):
        field, n = points[-k if inverse else k]
        z = value * (1 / len(points)) if inverse else value
        field[line, n] = [z.re, z.im]


@role("transform")
def transform_line(line: Site, source: Lines, result: Lines) -> None:
    result.write(line, hartley(source.read(line)))


@role("transform")
def solve_line(line: Site, source: Lines, result: Lines, constants: Lines) -> list[Scalar]:
    """Transform the last axis, divide by p̂², and transform it back. Sums source · result."""
    (other_axes, norm), length = constants.read(line), source.length
    spectrum = hartley(source.read(line))
    momenta = momentum_squared(length)[: length // 2 + 1].tolist()
    weights = [norm / (other_axes + p2) for p2 in momenta]
    weights[0] = where_greater(other_axes, 0.0, weights[0], 0.0)
    solution = [x * weights[min(k, length - k)] for k, x in enumerate(spectrum)]
    product = dot(spectrum, solution)  # first, or the spectrum would stay in registers
    result.write(line, hartley(solution))
    return [product]
