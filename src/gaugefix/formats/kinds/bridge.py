"""Bridge++'s text files, which are only read: one real number a line, in standard order.

There is no header. The caller gives the extents, and the first links give the group.
"""

import codecs
import math
import re
from bisect import bisect_left, bisect_right
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from gaugefix.formats import groups
from gaugefix.formats.base import Format
from gaugefix.formats.description import Description, Encoding, Hints, Matrices
from gaugefix.formats.reordering import Order, by_site
from gaugefix.formats.source import SourceFile
from gaugefix.formats.text import quoted, to_text

_BLOCK_BYTES = 256 * 1024
_LIKE_A_NUMBER = re.compile(rb"[-+]?[0-9]*[.,]?[0-9]+([a-zA-Z][-+]?[0-9]+)?")


@dataclass(frozen=True, kw_only=True)
class TextDescription(Description):
    """The description of a text file, with an index that lets any rank start anywhere.

    Block k lies between `offsets[k]` and `offsets[k + 1]`, and `counts[k]` numbers precede it.
    """

    offsets: tuple[int, ...]
    counts: tuple[int, ...]


class Bridge(Format):
    """The text format of Bridge++, which Gaugefields.jl and MetaQCD.jl write too."""

    name = "bridge"
    title = "Bridge++ text"
    has_magic = False
    is_text = True

    def recognises(self, source: SourceFile) -> bool:
        """Most lines will do, so that an odd one is named when the numbers are read."""
        lines = source.read(0, 2048).split(b"\n")[:-1]
        numeric = [bool(_LIKE_A_NUMBER.fullmatch(line.strip())) for line in lines if line.strip()]
        return sum(numeric) > max(4, len(numeric) / 2)

    def describe(self, source: SourceFile, hints: Hints) -> Description:
        if hints.extents is None:
            raise source.error("the file does not say its extents; give `extents=(x, y, z, t)`")
        offsets, counts = _index(source)
        start = _numbers(source, offsets[0], offsets[min(2, len(offsets) - 1)])
        links = len(hints.extents) * math.prod(hints.extents)
        # Matrices that are not unitary can still be described, with the N that their number gives.
        by_size = "", math.isqrt(counts[-1] // (2 * links))
        group, colours = groups.whole_matrices(start.tobytes(), 64) or by_size
        if not colours or counts[-1] != 2 * colours**2 * links:
            wanted = f"{2 * colours**2 * links:,} for {group}" if group else f"2N² × {links:,}"
            raise source.error(
                f"the file has {counts[-1]:,} numbers, but `extents={hints.extents}` needs {wanted}"
            )
        if group and group not in groups.SUPPORTED:
            raise source.wrong_group(group)
        return TextDescription(
            hints.extents,
            matrices=len(hints.extents),
            rows=colours,
            colours=source.checked_colours(colours, source.size),
            path=source.path,
            format=self.name,
            data_offset=offsets[0],
            offsets=offsets,
            counts=counts,
        )

    def order(self, encoding: Encoding) -> Order:
        directions = range(encoding.matrices)
        return replace(by_site(encoding.extents, directions[::-1], directions), read=_read_matrices)


def _index(source: SourceFile) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """Cut the file into blocks of whole lines, and count the words in them."""
    offsets, counts = [3 if source.read(0, 3) == codecs.BOM_UTF8 else 0], [0]
    while block := source.read(offsets[-1], _BLOCK_BYTES):
        if len(block) == _BLOCK_BYTES:
            block = block[: block.rfind(b"\n") + 1]
        if not block:
            raise source.error(f"line {_line_at(source, offsets[-1]):,} is too long for a number")
        in_word = np.frombuffer(block, np.uint8) > ord(" ")
        offsets.append(offsets[-1] + len(block))
        counts.append(counts[-1] + int(np.count_nonzero(in_word[1:] > in_word[:-1]) + in_word[0]))
    return tuple(offsets), tuple(counts)


def _read_matrices(source: SourceFile, description: Description, matrices: range) -> Matrices:
    assert isinstance(description, TextDescription)
    offsets, counts, n = description.offsets, description.counts, description.colours
    first, end = (2 * n * n * number for number in (matrices.start, matrices.stop))
    if not matrices:
        return np.empty((0, n, n), np.complex128)
    a, b = bisect_right(counts, first) - 1, bisect_left(counts, end)
    numbers = _numbers(source, offsets[a], offsets[b])
    if len(numbers) != counts[b] - counts[a]:
        raise source.error("truncated or changed while being read")
    return numbers[first - counts[a] : end - counts[a]].view(np.complex128).reshape(-1, n, n)


def _numbers(source: SourceFile, start: int, end: int) -> NDArray[np.float64]:
    """The numbers between two offsets, at which lines begin."""
    text = source.read(start, end - start)
    try:
        return np.array(text.split(), np.float64)
    except ValueError as error:
        lines = enumerate(text.split(b"\n"), _line_at(source, start))
        number, line = next((number, line) for number, line in lines if not _is_numeric(line))
        raise source.error(
            f"line {number:,} holds {quoted(to_text(line.strip()))}, "
            "and not a number such as -1.25e-01"
        ) from error


def _is_numeric(line: bytes) -> bool:
    try:
        np.array(line.split(), np.float64)
    except ValueError:
        return False
    return True


def _line_at(source: SourceFile, offset: int) -> int:
    """The number, from 1, of the line in which this byte lies."""
    starts = range(0, offset, _BLOCK_BYTES)
    return 1 + sum(source.read(a, min(_BLOCK_BYTES, offset - a)).count(b"\n") for a in starts)


FORMAT = Bridge()
