"""LIME framing: a file is a run of typed records, each padded to a multiple of 8 bytes."""

import struct
from dataclasses import dataclass

from gaugefix.formats.source import MAX_TRAILING_BYTES, SourceFile
from gaugefix.formats.text import quoted, to_bytes, to_text

MAX_RECORDS = 1024
MAX_TEXT_BYTES = 4 * 1024 * 1024

BEGINS_MESSAGE = 0x8000
ENDS_MESSAGE = 0x4000

MAGIC = b"\x45\x67\x89\xab"
_HEADER = struct.Struct(">4sHHQ128s")  # magic, version, flags, payload length, type


@dataclass(frozen=True)
class Record:
    """Where one record's payload lies in the file."""

    type: str
    offset: int
    length: int


class LimeFile:
    """The records of a file, found by type wherever they stand."""

    def __init__(self, source: SourceFile) -> None:
        self.source = source
        self.records = _scan(source)

    def find(self, *types: str) -> list[Record]:
        return [record for record in self.records if record.type in types]

    def text(self, record_type: str) -> str:
        """The text of the first record of a type; empty if there is none."""
        found = self.find(record_type)
        if not found:
            return ""
        if found[0].length > MAX_TEXT_BYTES:
            raise self.source.error(
                f"the record {record_type} has {found[0].length:,} bytes; "
                f"the limit for XML and text is {MAX_TEXT_BYTES:,}"
            )
        return to_text(self.source.read(found[0].offset, found[0].length).rstrip(b"\0"))


def record_header(record_type: str, length: int, flags: int = 0) -> bytes:
    return _HEADER.pack(MAGIC, 1, flags, length, to_bytes(record_type))


def text_record(record_type: str, text: str, flags: int = 0) -> bytes:
    """Text ends with a NUL, as in QIO, but not in the two records that lyncs_io parses whole."""
    payload = to_bytes(text) + (b"" if record_type in ("ildg-format", "xlf-info") else b"\0")
    return record_header(record_type, len(payload), flags) + payload + bytes(-len(payload) % 8)


def _scan(source: SourceFile) -> list[Record]:
    records: list[Record] = []
    offset = 0
    while offset < source.size:
        header = source.read(offset, _HEADER.size)
        if len(header) <= MAX_TRAILING_BYTES and not header.strip(b"\0\r\n"):
            break
        if not MAGIC.startswith(header[: len(MAGIC)]):
            raise source.error(f"damaged: no LIME record starts at byte {offset:,}")
        if len(header) < _HEADER.size:
            raise source.error(f"truncated inside a LIME record's header, at {source.size:,} bytes")
        if len(records) == MAX_RECORDS:
            raise source.error(f"more LIME records than the limit of {MAX_RECORDS:,}")
        *_, length, padded_type = _HEADER.unpack(header)
        record_type = to_text(padded_type.partition(b"\0")[0]).strip().lower()
        records.append(Record(record_type, offset + _HEADER.size, length))
        end = offset + _HEADER.size + length
        offset = end + -length % 8
        if end > source.size:  # some writers, such as nissa, leave out the last record's padding
            raise source.error(
                f"truncated: the file has {source.size:,} bytes, "
                f"but its record {quoted(record_type)} ends at byte {end:,}"
            )
    return records
