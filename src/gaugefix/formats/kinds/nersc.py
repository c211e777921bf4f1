"""The NERSC archive format: `KEY = value` lines, then the links."""

import re
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from gaugefix.formats.base import WritableFormat
from gaugefix.formats.checksums import ByteOrder, NerscChecksum
from gaugefix.formats.description import Description, Extents, Header, Hints
from gaugefix.formats.groups import WHOLE_OR_SHORT
from gaugefix.formats.key_lines import join_escaped, safe_key, spell_entry
from gaugefix.formats.metadata import Metadata
from gaugefix.formats.sites import CHUNK_BYTES
from gaugefix.formats.source import SourceFile
from gaugefix.formats.text import (
    parse_hex_word,
    parse_integer,
    parse_stated,
    quoted,
    spell_claim,
    to_bytes,
    to_text,
)
from gaugefix.lattice.geometry import DIMENSIONS, axis_names

MAX_HEADER_BYTES = 256 * 1024
MAX_WRITTEN_LINES = 256  # other readers keep the lines in tables of a fixed size

_BEGIN = re.compile(rb"(?i)(?:\xef\xbb\xbf)?\s*BEGIN_HEADER")
_END = re.compile(rb"(?im)^[ \t]*END_HEADER[ \t\r]*\n")
_DATATYPE = re.compile(r"(?i)([2-4])D_SU([2-8])_GAUGE(_\2X\2)?")  # as GLU names the groups
_DIMENSIONS = [f"DIMENSION_{axis}" for axis in (1, 2, 3, 4)]
_LAYOUT_KEYS = {"DATATYPE", "FLOATING_POINT", "CHECKSUM", *_DIMENSIONS}
# These describe one file's bytes, so they never pass to another file.
_STORAGE_KEYS = _LAYOUT_KEYS | {
    "HDR_VERSION",
    "STORAGE_FORMAT",
    "PLAQUETTE",
    "LINK_TRACE",
    "SCIDAC_CHECKSUMA",
    "SCIDAC_CHECKSUMB",
}


class Nersc(WritableFormat):
    """The format of the Gauge Connection archive at NERSC."""

    name = "nersc"
    title = "NERSC"
    checksum_type = NerscChecksum
    dimensions = DIMENSIONS
    can_drop_last_row = True
    holds_keys = True

    def recognises(self, source: SourceFile) -> bool:
        return _BEGIN.match(source.read(0, 1024)) is not None

    def describe(self, source: SourceFile, hints: Hints) -> Description:
        lines, data_offset = _read_header(source)
        dimensions, colours, rows = _datatype(source, lines)
        precision, byte_order = _floating_point(source, lines)
        plaquette = parse_stated(lines.get("PLAQUETTE", ""))
        link_trace = parse_stated(lines.get("LINK_TRACE", ""))
        descriptive = {key: value for key, value in lines.items() if key not in _STORAGE_KEYS}
        description = Description(
            extents=_extents(source, lines, dimensions, hints.extents),
            matrices=dimensions,
            colours=colours,
            precision=precision,
            rows=rows,
            byte_order=byte_order or "big",
            path=source.path,
            format=self.name,
            data_offset=data_offset,
            stored_checksum=_checksum(source, lines),
            plaquette=plaquette.value,
            plaquette_tolerance=plaquette.tolerance,
            link_trace=link_trace.value,
            link_trace_tolerance=link_trace.tolerance,
            metadata=Metadata.from_entries(join_escaped(descriptive)),
        )
        forms = WHOLE_OR_SHORT if colours == 3 else ()  # older Grid calls every group SU(3)
        description = source.sized(description, forms=forms, group_is_named=True)
        description = _past_blank_lines(source, description)
        return description if byte_order else _with_true_byte_order(source, description)

    def before_data(self, header: Header, checksum: NerscChecksum) -> bytes:
        entries = {safe_key(key): value for key, value in header.metadata.to_entries().items()}
        n, suffix = header.colours, f"_{header.rows}x{header.rows}"
        required = {
            "HDR_VERSION": "1.0",
            "DATATYPE": f"{len(header.extents)}D_SU{n}_GAUGE{suffix if header.rows == n else ''}",
            "STORAGE_FORMAT": "1.0",
            **dict(zip(_DIMENSIONS, map(str, header.extents), strict=False)),
            "CHECKSUM": f"{checksum.total:08x}",
            "LINK_TRACE": spell_claim(header.link_trace or 0.0),
            "PLAQUETTE": spell_claim(header.plaquette or 0.0),
            **_boundary_lines(header.boundaries, entries),
            **_sequence_lines(entries),
            "FLOATING_POINT": f"IEEE{header.precision}{header.byte_order.upper()}",
        }
        lines = []
        for key, value in required.items():
            lines += spell_entry(key, value, allow_equals=False)
        for key, value in entries.items():
            if key not in required and key not in _STORAGE_KEYS:
                # PyQUDA takes one "=" a line, so add none; but a label that had one stays as it is.
                spelled = spell_entry(key, value, allow_equals=key in header.metadata.keys)
                if len(lines) + len(spelled) <= MAX_WRITTEN_LINES:
                    lines += spelled
        return to_bytes("\n".join(["BEGIN_HEADER", *lines, "END_HEADER", ""]))


def _read_header(source: SourceFile) -> tuple[dict[str, str], int]:
    """The header's values by upper-case key, and the offset of the data."""
    start = source.read(0, MAX_HEADER_BYTES)
    end = _END.search(start)
    if end is None:
        if source.size <= MAX_HEADER_BYTES:
            raise source.error(f"truncated or damaged: no END_HEADER line in {source.size:,} bytes")
        raise source.error(f"no END_HEADER line within the limit of {MAX_HEADER_BYTES:,} bytes")
    lines: dict[str, str] = {}
    for line in to_text(start[: end.start()]).split("\n"):
        key, _, value = line.partition("=")
        key, value = key.strip().upper(), value.strip()
        if not key or not value or key.startswith("#"):
            continue
        if key in _LAYOUT_KEYS and lines.get(key, value).upper() != value.upper():
            raise source.error(f"{key} is both {quoted(lines[key])} and {quoted(value)}")
        lines[key] = value
    return lines, end.end()


def _datatype(source: SourceFile, lines: Mapping[str, str]) -> tuple[int, int, int]:
    """The dimensions, the colours and the stored rows."""
    if "DATATYPE" not in lines:
        raise source.error("the header has no DATATYPE")
    source.colours_named(lines["DATATYPE"])
    if not (match := _DATATYPE.fullmatch(lines["DATATYPE"])):
        raise source.error(
            f"DATATYPE is {quoted(lines['DATATYPE'])}, not of the form 4D_SU3_GAUGE or "
            "4D_SU3_GAUGE_3x3, in 2, 3 or 4 dimensions"
        )
    colours = int(match[2])
    return int(match[1]), colours, colours if match[3] else colours - 1


def _floating_point(source: SourceFile, lines: Mapping[str, str]) -> tuple[int, ByteOrder | None]:
    text = lines.get("FLOATING_POINT", "IEEE32")  # the format's first version had no such key
    match = re.fullmatch(r"IEEE(32|64)(BIG|LITTLE)?", text.upper())
    if match is None:
        raise source.error(
            f"FLOATING_POINT is {quoted(text)}, not IEEE32 or IEEE64 with an optional BIG or LITTLE"
        )
    orders: dict[str, ByteOrder] = {"BIG": "big", "LITTLE": "little"}
    return int(match[1]), orders.get(match[2])


def _extents(
    source: SourceFile, lines: Mapping[str, str], dimensions: int, given: Extents | None
) -> Extents:
    extents = []
    for axis, key in enumerate(_DIMENSIONS[:dimensions]):
        if key in lines:
            extent = parse_integer(lines[key])
            if extent is None:
                raise source.error(f"{key} is {quoted(lines[key])}, not an extent")
        elif given and len(given) == dimensions:
            extent = given[axis]
        else:
            axes = ", ".join(axis_names(dimensions))
            raise source.error(f"the header has no {key}; give `extents=({axes})`")
        extents.append(extent)
    return source.checked_extents(extents)


def _checksum(source: SourceFile, lines: Mapping[str, str]) -> NerscChecksum | None:
    if "CHECKSUM" not in lines:
        return None
    total = parse_hex_word(lines["CHECKSUM"])
    if total is None:
        raise source.error(f"the checksum {quoted(lines['CHECKSUM'])} is not 32-bit hexadecimal")
    return NerscChecksum(total)


def _past_blank_lines(source: SourceFile, description: Description) -> Description:
    """Surplus bytes follow the data, unless an editor left them as blank lines after the header."""
    start = description.data_offset
    gap = source.read(start, source.size - start - description.payload_bytes)
    if not (blank := re.match(rb"(?:[ \t\r]*\n)+", gap)):
        return description
    later = replace(description, data_offset=start + blank.end())
    fits = (source.starts_with_unit_rows(replace(later, byte_order=o)) for o in ("big", "little"))
    return later if any(fits) else description


def _with_true_byte_order(source: SourceFile, big: Description) -> Description:
    """Programs disagree on what a bare IEEE32 or IEEE64 means, so ask the data."""
    candidates = [big, replace(big, byte_order="little")]
    if big.stored_checksum not in (None, NerscChecksum()):
        sums, end = [NerscChecksum()] * 2, big.data_offset + big.payload_bytes
        for start in range(big.data_offset, end, CHUNK_BYTES):
            chunk = source.read_into(np.empty(min(CHUNK_BYTES, end - start), np.uint8), start)
            for i, candidate in enumerate(candidates):
                sums[i] = sums[i].combine(NerscChecksum.of(chunk, 0, candidate.byte_order))
        matching = [candidates[i] for i, total in enumerate(sums) if total == big.stored_checksum]
        candidates = matching or candidates
    return max(candidates, key=source.starts_with_unit_rows)


def _boundary_lines(boundaries: tuple[str, ...], entries: Mapping[str, str]) -> dict[str, str]:
    """The keys BOUNDARY_n: what the links show, or where they are periodic, the input's word.

    CPS, for one, declares antiperiodic boundaries without putting the sign into the links.
    """
    lines = {}
    for axis, found in enumerate(boundaries, 1):
        key = f"BOUNDARY_{axis}"
        inherited = entries.get(key, "").upper()
        keep = found == "periodic" and re.fullmatch(r"[A-Z0-9-]{1,40}", inherited)
        lines[key] = inherited if keep else found.upper()
    return lines


def _sequence_lines(entries: Mapping[str, str]) -> dict[str, str]:
    """GLU needs a number above zero. Any other value moves to a key of its own."""
    text = entries.get("SEQUENCE_NUMBER", "1")
    number = parse_integer(text)
    if number is not None and number > 0:
        return {"SEQUENCE_NUMBER": str(number)}
    return {"SEQUENCE_NUMBER": "1", "ORIGINAL_SEQUENCE_NUMBER": text[:100]}


FORMAT = Nersc()
