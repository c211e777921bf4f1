"""MILC's binary format: a fixed header, then whole matrices in the writer's byte order."""

import struct

from gaugefix.formats.base import WritableFormat
from gaugefix.formats.checksums import ByteOrder, Checksum, GluMilcChecksum, MilcChecksum
from gaugefix.formats.description import Description, Header, Hints
from gaugefix.formats.groups import WHOLE
from gaugefix.formats.metadata import Metadata, time_stamp_from
from gaugefix.formats.source import SourceFile
from gaugefix.formats.text import to_bytes, to_text

_VERSION_5 = 20103
_VERSION_5_DOUBLE = 20104  # GLU's extension
_OLD_VERSION = 59354

_HEADER = "i4i64siII"  # magic, extents, time stamp, site order, sum29, sum31
_OLD_HEADER = "i4i2f"  # magic, extents, two couplings
_PREFIXES: dict[ByteOrder, str] = {"big": ">", "little": "<"}
_MAGICS = {
    magic.to_bytes(4, order): (magic, order)
    for magic in (_VERSION_5, _VERSION_5_DOUBLE, _OLD_VERSION)
    for order in _PREFIXES
}


class Milc(WritableFormat):
    """The MILC collaboration's format, of which version 5 is written."""

    name = "milc"
    title = "MILC"
    holds_record = False
    checksum_type = MilcChecksum
    precisions = (32,)

    def recognises(self, source: SourceFile) -> bool:
        return source.read(0, 4) in _MAGICS

    def describe(self, source: SourceFile, hints: Hints) -> Description:
        magic, byte_order = _MAGICS[source.read(0, 4)]
        header = struct.Struct(
            _PREFIXES[byte_order] + (_OLD_HEADER if magic == _OLD_VERSION else _HEADER)
        )
        fields = source.unpack_header(header, "a MILC")
        checksum, date = None, ""
        if magic != _OLD_VERSION:
            stamp, site_order, *sums = fields[5:]
            if site_order != 0:
                raise source.error(
                    "the sites are not in natural order, as in a MILC checkpoint; "
                    "save the file again with MILC's save_serial"
                )
            checksum, date = MilcChecksum(*sums), to_text(stamp.partition(b"\0")[0])
        description = Description(
            extents=source.checked_extents(fields[1:5]),
            precision=64 if magic == _VERSION_5_DOUBLE else 32,
            byte_order=byte_order,
            path=source.path,
            format=self.name,
            data_offset=header.size,
            stored_checksum=checksum,
            metadata=Metadata(time_stamp=time_stamp_from(date)),
        )
        return source.sized(description, forms=WHOLE)  # the header does not name the group

    def possible_checksums(self, description: Description) -> list[type[Checksum]]:
        """Doubles may have GLU's checksum, or MILC's own over all their words."""
        return [GluMilcChecksum, MilcChecksum] if description.precision == 64 else [MilcChecksum]

    def before_data(self, header: Header, checksum: MilcChecksum) -> bytes:
        return struct.pack(
            _PREFIXES[header.byte_order] + _HEADER,
            _VERSION_5,
            *header.extents,
            to_bytes(header.metadata.date),
            0,
            checksum.sum29,
            checksum.sum31,
        )


FORMAT = Milc()
