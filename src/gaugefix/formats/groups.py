"""The gauge group of a file: from its header's word, or from its size and its first matrices."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gaugefix.formats.description import Encoding
from gaugefix.groups.su import COLOURS

MOST_COLOURS = 32
PROBED_BYTES = 256 * 1024  # how much of the data's start `group_shown_by` needs

SUPPORTED = {f"SU({colours})": colours for colours in COLOURS}
# The (colours, rows) that a format may hold although its header does not say so.
WHOLE = {(colours, colours) for colours in COLOURS}
WHOLE_OR_SHORT = WHOLE | {(colours, colours - 1) for colours in COLOURS}

_PROBED_MATRICES = 64
_ROUNDING = 1e-4
_FAMILIES = {"su": "SU", "sp": "Sp", "so": "SO", "u": "U"}
_GROUP_IN_HEADER = re.compile(r"(?<![a-z])(su|sp|so|u)\(?([0-9]{1,3})")


@dataclass(frozen=True)
class MatrixShape:
    """The stored part of a matrix: its first `rows`, whose entries are complex unless `real`."""

    colours: int
    rows: int
    real: bool = False

    @property
    def numbers(self) -> int:
        return self.rows * self.colours * (1 if self.real else 2)


def shapes_with(colours: int) -> Iterator[MatrixShape]:
    """Whole matrices, SU(N) without its last row, the upper half of Sp(N), and real SO(N)."""
    yield MatrixShape(colours, colours)
    if colours > 1:
        yield MatrixShape(colours, colours - 1)
    if colours > 2:
        if colours % 2 == 0:
            yield MatrixShape(colours, colours // 2)
        yield MatrixShape(colours, colours, real=True)


def group_named_in(word: str) -> str | None:
    """The group that a header's word names, such as "Sp(4)" for sp4gauge or 4D_SP4_GAUGE."""
    match = _GROUP_IN_HEADER.search(word.lower())
    return f"{_FAMILIES[match[1]]}({int(match[2])})" if match else None


def fitting_group(
    encoding: Encoding, data_bytes: int, start: bytes, spare: int
) -> tuple[str, MatrixShape] | None:
    """The group and shape that explain both the data's size, up to `spare`, and their `start`.

    The size alone would not do: SU(3) on four times the header's volume has the size of SU(6).
    """
    bytes_a_number = encoding.volume * encoding.matrices * encoding.precision // 8
    for colours in range(1, MOST_COLOURS + 1):
        for shape in shapes_with(colours):
            fits = 0 <= data_bytes - shape.numbers * bytes_a_number <= spare
            if fits and (group := group_shown_by(start, shape, encoding.precision)):
                return group, shape
    return None


def whole_matrices(start: bytes, precision: int) -> tuple[str, int] | None:
    """The group and the colours of data that begin with whole unitary matrices."""
    for colours in range(1, MOST_COLOURS + 1):
        if group := group_shown_by(start, MatrixShape(colours, colours), precision):
            return group, colours
    return None


def group_with(colours: int, start: bytes) -> str | None:
    """The group of data that begin with `start`, where a header gives only the colours."""
    shapes = shapes_with(colours) if colours <= MOST_COLOURS else ()
    groups = (group_shown_by(start, shape, bits) for shape in shapes for bits in (64, 32))
    return next(filter(None, groups), None)


@np.errstate(all="ignore")  # the wrong shape or byte order gives any bits at all
def group_shown_by(start: bytes, shape: MatrixShape, precision: int) -> str | None:
    """The group of the first matrices, or None unless they are unitary in either byte order.

    Most of them decide, since open and antiperiodic boundaries change some.
    """
    n = shape.colours
    count = min(len(start) * 8 // (shape.numbers * precision), _PROBED_MATRICES)

    def mostly_zero(errors: np.ndarray) -> bool:
        return bool(np.mean(np.abs(errors).reshape(count, -1).max(axis=1) < _ROUNDING) > 0.5)

    for order in "><" if count else "":
        reals = np.frombuffer(start, f"{order}f{precision // 8}", count * shape.numbers)
        u = reals.astype(np.float64).view(np.float64 if shape.real else np.complex128)
        u = u.reshape(count, shape.rows, n)
        if not mostly_zero(u @ u.conj().swapaxes(1, 2) - np.eye(shape.rows)):
            continue
        if shape.real:
            return f"SO({n})"
        if n > 2 and n % 2 == 0 and not mostly_zero(u * (1 - np.eye(shape.rows, n))):
            omega = np.kron([[0, 1], [-1, 0]], np.eye(n // 2))
            if mostly_zero(u @ omega @ u.swapaxes(1, 2) - omega[: shape.rows, : shape.rows]):
                return f"Sp({n})"
        if shape.rows == n:
            special = n > 1 and mostly_zero(np.linalg.det(u) ** 2 - 1)  # up to a fermion's signs
            return f"SU({n})" if special else f"U({n})"
        if shape.rows == n - 1:
            return f"SU({n})"
    return None
