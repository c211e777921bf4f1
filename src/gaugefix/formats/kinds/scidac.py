"""SciDAC (QIO) single files, which hold links or a gauge transformation."""

from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar

from gaugefix.formats.base import WritableFormat
from gaugefix.formats.checksums import ScidacChecksum
from gaugefix.formats.description import Description, Header, Hints
from gaugefix.formats.lime import user_text
from gaugefix.formats.lime.markup import document
from gaugefix.formats.lime.parsing import describe_lime, lime_format
from gaugefix.formats.lime.records import BEGINS_MESSAGE, ENDS_MESSAGE, record_header, text_record
from gaugefix.formats.source import SourceFile
from gaugefix.lattice.geometry import DIMENSIONS


class Scidac(WritableFormat):
    """The format of USQCD's QIO library: LIME records, in the order in which QIO reads them."""

    name = "scidac"
    title = "SciDAC"
    checksum_type = ScidacChecksum
    dimensions: ClassVar[Sequence[int]] = DIMENSIONS
    holds_transformations = True
    holds_keys = True

    def recognises(self, source: SourceFile) -> bool:
        return lime_format(source) == self.name

    def describe(self, source: SourceFile, hints: Hints) -> Description:
        return describe_lime(source, self.name, hints.extents)

    def before_data(self, header: Header, checksum: ScidacChecksum) -> bytes:
        return opening_records(header) + record_header("scidac-binary-data", header.payload_bytes)

    def after_data(self, header: Header, checksum: ScidacChecksum) -> bytes:
        sums = {"version": "1.0", "suma": f"{checksum.sum29:08x}", "sumb": f"{checksum.sum31:08x}"}
        return text_record("scidac-checksum", document("scidacChecksum", sums), ENDS_MESSAGE)


def opening_records(header: Header) -> bytes:
    metadata, letter = header.metadata, "F" if header.precision == 32 else "D"
    dims = "".join(f"{extent} " for extent in header.extents)
    file = {"version": "1.1", "spacetime": len(header.extents), "dims": dims, "volfmt": 0}
    record = {
        "version": "1.1",
        "date": metadata.date,
        "recordtype": 0,
        "datatype": f"QDP_{letter}{header.colours}_ColorMatrix",
        "precision": letter,
        "colors": header.colours,
        "spins": 1,
        "typesize": header.matrix_bytes,
        "datacount": header.matrices,
    }
    remaining = replace(metadata, time_stamp="", file_xml="", record_xml="").to_entries()
    return (
        text_record("scidac-private-file-xml", document("scidacFile", file), BEGINS_MESSAGE)
        + text_record("scidac-file-xml", user_text.pack(metadata.file_xml, {}), ENDS_MESSAGE)
        + text_record("scidac-private-record-xml", document("scidacRecord", record), BEGINS_MESSAGE)
        + text_record("scidac-record-xml", user_text.pack(metadata.record_xml, remaining))
    )


FORMAT = Scidac()
