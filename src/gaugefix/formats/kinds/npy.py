"""NumPy's .npy: links as `[4, t, z, y, x, N, N]`, or a transformation as `[t, z, y, x, N, N]`.

In fewer dimensions links are `[3, t, y, x, N, N]` or `[2, t, x, N, N]`. Those are also the shapes
of a transformation in one dimension more, on a lattice with 3 or 2 time slices.
"""

import io
import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from gaugefix.formats.base import WritableFormat
from gaugefix.formats.checksums import Checksum
from gaugefix.formats.description import Description, Encoding, Header, Hints, Kind
from gaugefix.formats.reordering import Order, by_site
from gaugefix.formats.source import SourceFile
from gaugefix.formats.text import quoted
from gaugefix.lattice.geometry import DIMENSIONS

MAX_HEADER_BYTES = 10_000  # NumPy's own limit

# Version 3 differs from 2 only in allowing UTF-8, which no header of complex numbers needs.
_HEADER_READERS = {
    (1, 0): npy.read_array_header_1_0,
    (2, 0): npy.read_array_header_2_0,
    (3, 0): npy.read_array_header_2_0,
}
# A transformation whose shape fits links too says what it is. The header is a Python literal, so
# NumPy skips this comment, which takes the place of spaces that NumPy leaves for a longer shape.
_MARK = b" # transformation"
_PROBED_EXTENT, _STANDARD_ERRORS = 16, 6
_PRECISIONS = {"complex64": 32, "complex128": 64}


@dataclass(frozen=True, kw_only=True)
class FortranDescription(Description):
    """The description of an array whose first index runs fastest."""


class Npy(WritableFormat):
    """NumPy's format for one array."""

    name = "npy"
    title = "NumPy"
    holds_record = False
    dimensions = DIMENSIONS
    holds_transformations = True
    byte_order = "little"

    def recognises(self, source: SourceFile) -> bool:
        return source.read(0, len(npy.MAGIC_PREFIX)) == npy.MAGIC_PREFIX

    def describe(self, source: SourceFile, hints: Hints) -> Description:
        shape, fortran_order, dtype, data_offset = _read_header(source)
        if dtype.name not in _PRECISIONS:
            held = "pickled Python objects" if dtype.hasobject else f"dtype {dtype.name}"
            raise source.error(f"the array holds {held}, not complex128 or complex64")
        readings = _readings(source, shape)
        colours = source.checked_colours(shape[-1], data_offset)
        description = (FortranDescription if fortran_order else Description)(
            **readings[0],
            colours=colours,
            rows=colours,
            precision=_PRECISIONS[dtype.name],
            byte_order="big" if dtype.str.startswith(">") else "little",
            path=source.path,
            format=self.name,
            data_offset=data_offset,
        )
        source.sized(description)
        if len(readings) == 1 or _kind_meant(source, description, hints) == "links":
            return description
        return replace(description, **readings[1])

    def before_data(self, header: Header, checksum: Checksum) -> bytes:
        directions = (header.matrices,) if header.kind == "links" else ()
        facts = {
            "descr": npy.dtype_to_descr(header.dtype),
            "fortran_order": False,
            "shape": (*directions, *header.extents[::-1], header.colours, header.colours),
        }
        start = io.BytesIO()
        npy.write_array_header_1_0(start, facts)
        text = start.getvalue()
        if header.kind == "transformation" and header.extents[-1] == len(header.extents) - 1 > 1:
            text = text.replace(b"}" + b" " * len(_MARK), b"}" + _MARK)
        return text

    def order(self, encoding: Encoding) -> Order | None:
        if not isinstance(encoding, FortranDescription):
            return None
        order = by_site(encoding.extents, range(len(encoding.extents)), range(encoding.matrices))
        return replace(order, read=_read_entry_by_entry)

    def sections(self, encoding: Encoding) -> list[slice]:
        return [slice(mu, mu + 1) for mu in range(encoding.matrices)]


def _read_header(source: SourceFile) -> tuple[tuple[int, ...], bool, np.dtype[Any], int]:
    """The shape, whether the order is Fortran's, the dtype, and the offset of the data."""
    start = io.BytesIO(source.read(0, MAX_HEADER_BYTES))
    try:
        version = npy.read_magic(start)
        reader = _HEADER_READERS.get(version)
        header = reader(start) if reader else None
    except Exception as error:  # NumPy parses it as Python, which can fail in many ways
        if not str(error).startswith("EOF: reading"):
            raise source.error(f"the .npy header is damaged: {quoted(str(error))}") from error
        if source.size <= MAX_HEADER_BYTES:
            raise source.error("truncated: the file ends within its .npy header") from error
        raise source.error(
            f"the .npy header is longer than the limit of {MAX_HEADER_BYTES:,} bytes"
        ) from error
    if header is None:
        raise source.error(f"the .npy version is {version[0]}.{version[1]}, not 1.0, 2.0 or 3.0")
    return *header, start.tell()


def _readings(source: SourceFile, shape: tuple[int, ...]) -> list[dict[str, Any]]:
    """The extents and the matrices at a site that the shape may mean, first as links."""
    readings = []
    if len(shape) >= 4 and shape[-2] == shape[-1] > 0:
        if shape[0] == len(shape) - 3 and shape[0] in DIMENSIONS:
            readings.append((shape[-3:0:-1], shape[0]))
        if len(shape) - 2 in DIMENSIONS:
            readings.append((shape[-3::-1], 1))
    if not readings:
        directions_inside = len(shape) == 7 and shape[4] == 4 and shape[5] == shape[6]
        raise source.error(
            f"the array has shape {shape}, but links are [4, t, z, y, x, N, N], [3, t, y, x, N, N] "
            "or [2, t, x, N, N], and a transformation lacks their first axis"
            + ("; try np.moveaxis(links, 4, 0)" if directions_inside else "")
        )
    return [{"extents": source.checked_extents(e), "matrices": count} for e, count in readings]


def _kind_meant(source: SourceFile, as_links: Description, hints: Hints) -> Kind:
    """For a shape that fits both kinds: what the file shows, or else what the caller says."""
    extents, other_extents = as_links.extents, (*as_links.extents, as_links.matrices)
    if _MARK in source.read(0, as_links.data_offset):
        return "transformation"
    if _are_surely_links(source):
        return "links"
    if hints.kind:
        return hints.kind
    if hints.extents in (extents, other_extents):
        return "links" if hints.extents == extents else "transformation"
    raise source.error(
        f"the array's shape fits both links and a gauge transformation; give `extents={extents}` "
        f"for links, or `extents={other_extents}` for a transformation"
    )


@np.errstate(all="ignore")  # a damaged file holds any bits at all
def _are_surely_links(source: SourceFile) -> bool:
    """Whether the plaquettes in a corner are nearer to 1 than neighbours are to each other.

    That is so for links from a simulation, unless they are fixed to a smooth gauge. Two slices of
    a transformation, taken for links, have plaquettes near 1 only as far as g is smooth.
    """
    array = np.load(source.path, mmap_mode="r")
    along_x, along_y = array[:2, *[slice(_PROBED_EXTENT)] * (array.ndim - 3)]
    a, d = along_x[..., :-1, :-1, :, :], along_x[..., 1:, :-1, :, :]
    c, b = along_y[..., :-1, :-1, :, :], along_y[..., :-1, 1:, :, :]
    plaquettes, *overlaps = (
        (u * v.conj()).real.sum(axis=(-2, -1)) for u, v in [(a @ b, c @ d), (a, d), (b, c)]
    )
    excess = plaquettes - sum(overlaps) / 2
    if excess.size < _PROBED_EXTENT:
        return False
    error = excess.std() / math.sqrt(excess.size)
    return bool(excess.mean() > _STANDARD_ERRORS * error + 1e-3)  # the last allows for rounding


def _read_entry_by_entry(
    source: SourceFile, description: Description, numbers: range
) -> NDArray[Any]:
    """In Fortran's order the column and the row run slowest, so a matrix lies in N² places."""
    n = description.colours
    entries = np.empty((n * n, len(numbers)), description.dtype)
    for index, run in enumerate(entries):
        first = index * description.volume * description.matrices + numbers.start
        source.read_into(run, description.data_offset + first * run.itemsize)
    return entries.reshape(n, n, len(numbers)).T


FORMAT = Npy()
