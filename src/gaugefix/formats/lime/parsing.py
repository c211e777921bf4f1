"""Describing an ILDG or SciDAC file from whichever of their records it has."""

from dataclasses import replace

from gaugefix.formats import groups
from gaugefix.formats.checksums import ScidacChecksum
from gaugefix.formats.description import Description, Encoding, Extents
from gaugefix.formats.lime import user_text
from gaugefix.formats.lime.markup import element_text
from gaugefix.formats.lime.records import MAGIC, LimeFile, Record
from gaugefix.formats.metadata import XLF_PLAQUETTE, Metadata, lfn_from, time_stamp_from
from gaugefix.formats.source import SourceFile
from gaugefix.formats.text import parse_hex_word, parse_integer, parse_stated, quoted
from gaugefix.lattice.geometry import dotted

ILDG_EXTENTS = ("lx", "ly", "lz", "lt")
_SCIDAC_PRECISIONS = {"F": 32, "D": 64}


def lime_format(source: SourceFile) -> str | None:
    if source.read(0, len(MAGIC)) != MAGIC:
        return None
    return "ildg" if LimeFile(source).find("ildg-format", "ildg-binary-data") else "scidac"


def describe_lime(source: SourceFile, format_name: str, given: Extents | None) -> Description:
    file = LimeFile(source)
    ildg, scidac = file.text("ildg-format"), file.text("scidac-private-record-xml")
    data = _data_record(file)
    colours = _colours(source, ildg, scidac, data)
    encodings = _claimed_encodings(source, _extents(file, ildg, given), colours, ildg, scidac)
    plaquette_match = XLF_PLAQUETTE.search(file.text("xlf-info"))
    plaquette = parse_stated(plaquette_match[2] if plaquette_match else "")
    first = Description(
        **vars(encodings[0]),
        path=source.path,
        format=format_name,
        data_offset=data.offset,
        stored_checksum=_checksum(file.text("scidac-checksum")),
        plaquette=plaquette.value,
        plaquette_tolerance=plaquette.tolerance,
        metadata=_metadata(file, scidac),
    )
    claims = [replace(first, **vars(encoding)) for encoding in encodings]
    if len({claim.precision for claim in claims}) > 1:
        claims = _as_the_first_matrices_are(source, claims, data)
    named = source.colours_named(element_text(ildg, "field")) == colours
    # Some records do not give the group, and older Grid's call every group SU(3).
    forms = groups.WHOLE if colours == 3 else ()
    for claim in sorted(claims, key=lambda claim: claim.payload_bytes != data.length):
        if found := source.fitted(claim, data.length, 0, forms, named):
            return found
    needed = " or ".join(f"{each.payload_bytes:,} ({each.precision} bits)" for each in claims)
    raise source.error(
        f"the data have {data.length:,} bytes, "
        f"but SU({colours}) on the extents {dotted(first.extents)} needs {needed}"
    )


def _colours(source: SourceFile, ildg: str, scidac: str, data: Record) -> int:
    """The N that the records claim, or 3 if they are silent."""
    field = element_text(ildg, "field")
    named = source.colours_named(field)
    if field and field.lower() != f"su{named}gauge":
        raise source.error(f"holds the field {quoted(field)}, not one such as su3gauge")
    if named and named != 3:
        return named
    colours = _integer(scidac, "colors") or 0
    return source.checked_colours(colours, data.offset) if colours > 1 else 3


def _data_record(file: LimeFile) -> Record:
    found = file.find("ildg-binary-data", "scidac-binary-data")
    if not found:
        raise file.source.error("truncated, or not a field: the LIME file has no binary data")
    if len(found) > 1:
        raise file.source.error(f"holds {len(found)} fields; only files with one can be read")
    return found[0]


def _extents(file: LimeFile, ildg: str, given: Extents | None) -> Extents:
    source = file.source
    scidac_file = file.text("scidac-private-file-xml")
    if _integer(scidac_file, "volfmt"):
        raise source.error("is one part of a multi-file SciDAC volume; join the parts first")
    claims = []
    for words in (
        [element_text(ildg, name) for name in ILDG_EXTENTS],
        element_text(scidac_file, "dims").split(maxsplit=16),
    ):
        numbers = [number for word in words if (number := parse_integer(word)) is not None]
        if numbers and len(numbers) == len(words):
            claims.append(source.checked_extents(numbers))
    if len(set(claims)) > 1:
        raise source.error(
            f"the ILDG record's extents {dotted(claims[0])} contradict "
            f"the SciDAC record's {dotted(claims[1])}"
        )
    extents = claims[0] if claims else given
    if extents is None:
        raise source.error("the file does not say its extents; give `extents=(x, y, z, t)`")
    return extents


def _claimed_encodings(
    source: SourceFile, extents: Extents, colours: int, ildg: str, scidac: str
) -> list[Encoding]:
    """The encodings that the records allow. Where they are silent, the data decide."""
    rows, links = _integer(ildg, "rows") or colours, len(extents)
    if rows not in (colours - 1, colours):
        raise source.error(f"the matrices have {rows} rows, not {colours - 1} or {colours}")
    if precision := _integer(ildg, "precision"):
        if precision not in (32, 64):
            raise source.error(f"the precision is {precision}, not 32 or 64")
        return [Encoding(extents, links, precision, rows, "big", colours)]

    precision = _SCIDAC_PRECISIONS.get(element_text(scidac, "precision").upper())
    typesize, datacount = _integer(scidac, "typesize"), _integer(scidac, "datacount")
    encodings = [
        encoding
        for matrices in ((links, 1) if datacount else (links,))
        for encoding in (Encoding(extents, matrices, b, rows, "big", colours) for b in (32, 64))
        if precision in (None, encoding.precision)
        # GLU's typesize is right only in four dimensions.
        and typesize in (None, encoding.matrix_bytes, encoding.matrix_bytes * links // 4)
        and datacount in (None, encoding.matrices)
    ]
    if not encodings:
        raise source.error(
            f"holds neither SU({colours}) links in {links} dimensions nor a gauge transformation: "
            f"typesize {typesize}, datacount {datacount}, "
            f"datatype {quoted(element_text(scidac, 'datatype'))}"
        )
    return encodings


def _as_the_first_matrices_are(
    source: SourceFile, claims: list[Description], data: Record
) -> list[Description]:
    """Where no record gives the precision, the size does not prove that the extents are right.

    Wrong ones may fit it too, in the other precision or with another group.
    """
    start = source.read(data.offset, min(groups.PROBED_BYTES, data.length))
    for claim in claims:
        if found := groups.whole_matrices(start, claim.precision):
            group, n = found
            site_bytes = replace(claim, colours=n, rows=n).site_bytes
            if site_bytes * claim.volume == data.length:
                return [claim]
            raise source.error(
                f"the data are {claim.precision}-bit {group} matrices for "
                f"{data.length / site_bytes:,.12g} sites, "
                f"which `extents={claim.extents}` does not fit"
            )
    return claims


def _checksum(xml: str) -> ScidacChecksum | None:
    sum29, sum31 = (parse_hex_word(element_text(xml, name)) for name in ("suma", "sumb"))
    return None if sum29 is None or sum31 is None else ScidacChecksum(sum29, sum31)


def _metadata(file: LimeFile, scidac: str) -> Metadata:
    file_xml, _ = user_text.unpack(file.text("scidac-file-xml"))
    record_xml, entries = user_text.unpack(file.text("scidac-record-xml"))
    noted = Metadata.from_entries(entries)
    return replace(
        noted,
        lfn=lfn_from(file.text("ildg-data-lfn")) or noted.lfn,
        time_stamp=time_stamp_from(element_text(scidac, "date")),
        xlf_info=file.text("xlf-info") or noted.xlf_info,
        file_xml=file_xml,
        record_xml=record_xml,
    )


def _integer(xml: str, name: str) -> int | None:
    return parse_integer(element_text(xml, name))
