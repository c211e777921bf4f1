"""What is written is what the formats prescribe, and reads back."""

import struct
import tracemalloc
from xml.etree import ElementTree

import numpy as np
import pytest
from formats import plain_formats as plain
from formats.plain_formats import EXTENTS, WRITABLE, load, random_su3, save
from numpy.testing import assert_allclose, assert_array_equal

import gaugefix
from gaugefix import formats
from gaugefix.errors import FieldError, SettingsError
from gaugefix.formats import sites

LINKS = random_su3()


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(sites, "CHUNK_BYTES", 4100)


@pytest.mark.usefixtures("small_chunks")
@pytest.mark.parametrize(("format", "precision", "rows"), WRITABLE)
def test_bytes_and_checksum_are_as_prescribed(tmp_path, format, precision, rows):
    path = save(tmp_path / "field", LINKS, format, precision, rows)
    content, expected = path.read_bytes(), plain.payload(LINKS, f">c{precision // 4}", rows)
    if format == "nersc":
        keys, data = plain.split_nersc(content)
        assert tuple(int(keys[f"DIMENSION_{i}"]) for i in (1, 2, 3, 4)) == EXTENTS
        assert keys["FLOATING_POINT"] == f"IEEE{precision}BIG"
        assert keys["DATATYPE"] == {2: "4D_SU3_GAUGE", 3: "4D_SU3_GAUGE_3x3"}[rows]
        assert int(keys["CHECKSUM"], 16) == plain.nersc_sum(expected)
        assert (keys["PLAQUETTE"], keys["LINK_TRACE"]) == ("0.500000000000", "0.250000000000")
    elif format == "milc":
        data = content[96:]
        assert struct.unpack_from(">5i", content) == (20103, *EXTENTS)
        sums = plain.rotated_sums(plain.words(expected))
        assert struct.unpack_from(">3I", content, 84) == (0, *sums)
    else:
        records = plain.lime_payloads(path)
        data = records[f"{format}-binary-data"]
        assert b"<dims>3 4 2 5 </dims>" in records["scidac-private-file-xml"]
        xml = ElementTree.fromstring(records["scidac-checksum"].rstrip(b"\0"))
        sums = tuple(int(xml.findtext(name), 16) for name in ("suma", "sumb"))
        assert sums == plain.scidac_sums(expected, 3 * rows * precision)
    assert data == expected


@pytest.mark.usefixtures("small_chunks")
@pytest.mark.parametrize("extents", [EXTENTS, (1, 1, 1, 1)])
@pytest.mark.parametrize(("format", "precision", "rows"), WRITABLE)
def test_round_trip_under_a_misleading_name(tmp_path, format, precision, rows, extents):
    links = random_su3(extents)
    found = formats.describe(save(tmp_path / "field.npy", links, format, precision, rows))
    back, status = formats.read(found)

    assert (found.format, found.precision, found.rows) == (format, precision, rows)
    assert (found.extents, found.matrices, status) == (extents, 4, "ok")
    assert back.dtype == np.complex128
    assert back.flags.c_contiguous
    assert_array_equal(back[..., :rows, :], links[..., :rows, :].astype(f"c{precision // 4}"))
    if rows == 2:
        third = np.cross(back[..., 0, :], back[..., 1, :]).conj()
        assert_allclose(back[..., 2, :], third, rtol=0, atol=1e-15)


def test_ildg_records_stand_where_qio_expects_them(tmp_path):
    records = plain.split_lime(save(tmp_path / "field", LINKS, "ildg").read_bytes())
    assert [(name, flags) for name, flags, _ in records] == [
        ("scidac-private-file-xml", 0x8000),
        ("scidac-file-xml", 0x4000),
        ("scidac-private-record-xml", 0x8000),
        ("scidac-record-xml", 0),
        ("ildg-format", 0),
        ("ildg-data-lfn", 0),
        ("ildg-binary-data", 0),
        ("scidac-checksum", 0x4000),
    ]
    xml = ElementTree.fromstring(records[4][2])
    found = [xml.findtext(f"{{http://www.lqcd.org/ildg}}l{axis}") for axis in "xyzt"]
    assert tuple(map(int, found)) == EXTENTS


def test_a_transformation_round_trips(tmp_path):
    g = random_su3(matrices=1)
    path = save(tmp_path / "g", g, "scidac", 64, plaquette=None, link_trace=None)
    record = plain.lime_payloads(path)["scidac-private-record-xml"]
    assert b"<typesize>144</typesize><datacount>1</datacount>" in record
    assert formats.describe(path).matrices == 1
    assert_array_equal(load(path)[0], g)


def test_a_strided_read_only_array_gives_the_same_file(tmp_path):
    strided = np.asfortranarray(LINKS)
    strided.flags.writeable = False
    first, second = save(tmp_path / "a", LINKS, "ildg"), save(tmp_path / "b", strided, "ildg")
    assert first.read_bytes() == second.read_bytes()


@pytest.mark.parametrize(("format", "precision", "rows"), WRITABLE)
def test_nan_and_infinity_pass_through_without_warnings(tmp_path, format, precision, rows):
    links = LINKS.copy()
    links[1, 4, 1, 3, 2, 0] = np.nan, np.inf, 1e300
    path = save(tmp_path / "field", links, format, precision, rows, plaquette=np.nan)
    back, status = load(path)
    assert status == "ok"
    assert np.argwhere(~np.isfinite(back).all(axis=(5, 6))).tolist() == [[1, 4, 1, 3, 2]]


def test_a_checksum_that_is_truly_zero_is_verified(tmp_path):
    unit = np.broadcast_to(np.eye(3, dtype=complex), (4, 4, 4, 8, 8, 3, 3))
    path = save(tmp_path / "unit", unit, "nersc", 64)
    assert b"CHECKSUM = 00000000" in path.read_bytes()
    assert load(path)[1] == "ok"


def test_reading_and_writing_need_little_memory_beside_the_array(tmp_path):
    links = np.ones((4, 16, 16, 16, 16, 3, 3), complex)
    tracemalloc.start()
    try:
        path = save(tmp_path / "field", links, "ildg", 32, 2)
        assert tracemalloc.get_traced_memory()[1] < 8e6
        load(path)
        assert tracemalloc.get_traced_memory()[1] < links.nbytes + 8e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("milc", 64, 3), "`precision=32`"),
        (("nersc", 16, 3), "`precision=32` or `precision=64`"),
        (("milc", 32, 2), "`rows=3`"),
        (("scidac", 64, 2), "`rows=3`"),
        (("nersc", 64, 3, 1), "`format='scidac'`"),
        (("nersc", "double", 3), "`precision` must be 32 or 64 .*not 'double'"),
        (("nersc", 32.0, 3), "`precision` must be 32 or 64 .*not 32.0"),
        (("nersc", 64, "2"), "`rows` must be an integer, not '2'"),
        ((["nersc"], 64, 3), "unknown `format="),
        (("nresc", 64, 3), "`format.*ildg, milc, nersc, scidac"),
    ],
)
def test_impossible_outputs_are_refused_naming_the_option(arguments, message):
    with pytest.raises(SettingsError, match=message):
        formats.check_writable(*arguments)


def test_two_rows_cannot_hold_the_antiperiodic_sign(tmp_path):
    boundaries = ("periodic",) * 3 + ("antiperiodic",)
    with pytest.raises(SettingsError, match="`rows=3`"):
        save(tmp_path / "field", LINKS, "nersc", rows=2, boundaries=boundaries)
    assert not list(tmp_path.iterdir())


def test_an_array_of_another_shape_is_refused(tmp_path):
    with pytest.raises(FieldError, match="shape"):
        save(tmp_path / "field", LINKS[..., :2, :], "nersc")


@pytest.mark.usefixtures("small_chunks")
@pytest.mark.parametrize("format", formats.WRITABLE)
def test_threads_read_what_one_does(tmp_path, monkeypatch, format):
    monkeypatch.setattr("gaugefix.formats.threads._CHUNKS_WORTH_A_THREAD", 1)
    links, path = gaugefix.generate((4, 4, 4, 8), "random"), tmp_path / "field"
    links.save(path, format=format, rows=min(formats.WRITABLE[format].rows))
    one, three = (gaugefix.load(path, threads=count) for count in (1, 3))
    assert_allclose(three.array, links.array, atol=1e-6)
    assert_array_equal(three.array, one.array)
    assert three.checksum == one.checksum
