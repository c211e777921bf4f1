"""A file being read: its bytes, the checks of its size and group, and errors that name it."""

import os
import stat
import struct
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gaugefix.errors import FormatError
from gaugefix.formats import groups
from gaugefix.formats.description import Description, Extents
from gaugefix.groups.su import COLOURS
from gaugefix.lattice.geometry import DIMENSIONS, dotted

# Some writers end the data with a line break. Much more means that the header is wrong.
MAX_TRAILING_BYTES = 64
_ONLY_SUPPORTED = f"only SU({COLOURS[0]}) to SU({COLOURS[-1]}) are supported"


@dataclass(frozen=True)
class SourceFile:
    """An open file. Every read gives its own offset, so there is no position to share."""

    path: Path
    descriptor: int
    size: int
    threads: int = 1  # that may read it at once

    def read(self, offset: int, count: int) -> bytes:
        """Up to `count` bytes; fewer at the end of the file."""
        return os.pread(self.descriptor, count, offset)

    def read_into(self, array: NDArray[Any], offset: int) -> NDArray[Any]:
        """Fill a contiguous array, and return it."""
        buffer = array.reshape(-1).view(np.uint8).data
        while len(buffer):
            count = os.preadv(self.descriptor, [buffer], offset)
            if count == 0:
                raise self.error(f"truncated while being read, before byte {offset:,}")
            buffer, offset = buffer[count:], offset + count
        return array

    def peek(self, header: struct.Struct) -> tuple[Any, ...]:
        """The values at the start of the file, with zeros for any that it is too short to hold."""
        return header.unpack(self.read(0, header.size).ljust(header.size, b"\0"))

    def unpack_header(self, header: struct.Struct, whose: str) -> tuple[Any, ...]:
        if self.size < header.size:
            raise self.error(
                f"truncated: the file has {self.size} bytes, but {whose} header has {header.size}"
            )
        return self.peek(header)

    def error(self, cause: str) -> FormatError:
        return FormatError(f"{self.path}: {cause}")

    def wrong_group(self, group: str) -> FormatError:
        article = "a" if group.startswith("U") else "an"
        return self.error(f"holds {article} {group} field; {_ONLY_SUPPORTED}")

    def colours_named(self, word: str) -> int | None:
        """The N of the SU(N) that a header's word names. Any other group is refused."""
        group = groups.group_named_in(word)
        if group and group not in groups.SUPPORTED:
            raise self.wrong_group(group)
        return groups.SUPPORTED[group] if group else None

    def checked_colours(self, colours: int, data_offset: int) -> int:
        """A header's number of colours, if it is supported. The refusal names the data's group."""
        if colours in COLOURS:
            return colours
        if group := groups.group_with(colours, self.read(data_offset, groups.PROBED_BYTES)):
            raise self.wrong_group(group)
        raise self.error(f"holds a field with {colours} colours; {_ONLY_SUPPORTED}")

    def fitted(
        self,
        claimed: Description,
        data_bytes: int,
        spare: int,
        forms: Collection[tuple[int, int]],
        group_is_named: bool,
    ) -> Description | None:
        """The description that fits `data_bytes`, up to `spare`, or None if the file is damaged.

        It is the `claimed` one, or one with other (colours, rows) among `forms`, provided that the
        first links are such matrices. Links of a group that is not supported are refused.
        `group_is_named` says that the header gives the group, and not just the number of colours.
        """
        fits = 0 <= data_bytes - claimed.payload_bytes <= spare
        # Matrices of U(3) or of SO(3), if complex, are left for the survey of the links to judge.
        if fits and (group_is_named or claimed.colours == 3 or claimed.kind != "links"):
            return claimed
        start = self.read(claimed.data_offset, min(groups.PROBED_BYTES, max(data_bytes, 0)))
        found = groups.fitting_group(claimed, data_bytes, start, spare)
        if found is None or (fits and found[0] in groups.SUPPORTED):
            return claimed if fits else None
        group, shape = found
        if group in groups.SUPPORTED and group != "SU(3)" and (shape.colours, shape.rows) in forms:
            return replace(claimed, colours=shape.colours, rows=shape.rows)
        if group == f"SU({claimed.colours})":  # with other rows than the header says
            return None
        if group in groups.SUPPORTED:
            raise self.error(
                f"holds an {group} field in {shape.rows} rows, where the header or the format "
                f"demands SU({claimed.colours}) in {claimed.rows}"
            )
        raise self.wrong_group(group)

    def starts_with_unit_rows(self, description: Description) -> bool:
        """Whether most of the first rows have norm 1, as they do only in the right encoding."""
        count = min(description.volume, 64) * description.rows
        rows = np.empty((count, description.colours), description.dtype)
        with np.errstate(all="ignore"):  # the wrong encoding gives any bits at all
            norms = np.linalg.norm(self.read_into(rows, description.data_offset), axis=1)
            return bool(np.mean(np.abs(norms - 1) < 1e-3) >= 0.5)

    def checked_extents(self, extents: Sequence[int]) -> Extents:
        if len(extents) not in DIMENSIONS:
            raise self.error(f"the lattice has {len(extents)} dimensions, not 2, 3 or 4")
        if min(extents) < 1:
            raise self.error(f"the extents {dotted(extents)} are not all positive")
        return tuple(map(int, extents))

    def sized(
        self,
        claimed: Description,
        spare: int = MAX_TRAILING_BYTES,
        forms: Collection[tuple[int, int]] = (),
        group_is_named: bool = False,
    ) -> Description:
        """As `fitted`, for a file that must end with its data. A wrong size is refused."""
        data_bytes = self.size - claimed.data_offset
        if description := self.fitted(claimed, data_bytes, spare, forms, group_is_named):
            return description
        start = self.read(claimed.data_offset, groups.PROBED_BYTES)
        _, n = groups.whole_matrices(start, claimed.precision) or ("", 3)
        if n != 3 and (n, n) in forms:  # so that the message gives the size that is really needed
            claimed = replace(claimed, colours=n, rows=n)
        needed = claimed.payload_bytes
        raise self.error(
            f"{'truncated' if data_bytes < needed else 'too long'}: the file has {self.size:,} "
            f"bytes, but its header's lattice ({dotted(claimed.extents)}, {claimed.precision} "
            f"bits, {claimed.rows} rows of SU({claimed.colours})) needs "
            f"{claimed.data_offset + needed:,}"
        )


@contextmanager
def open_source(path: Path, threads: int = 1) -> Iterator[SourceFile]:
    mode = path.stat().st_mode  # before opening, which would block on a pipe
    if stat.S_ISDIR(mode):
        raise FormatError(f"{path}: is a directory, not a gauge field file")
    if not stat.S_ISREG(mode):
        raise FormatError(f"{path}: is not a regular file; pipes and devices cannot be read")
    with path.open("rb", buffering=0) as file:
        yield SourceFile(path, file.fileno(), os.fstat(file.fileno()).st_size, threads)
