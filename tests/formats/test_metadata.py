"""Ensemble metadata is kept, stale facts are not, and text stays text."""

from dataclasses import replace
from xml.etree import ElementTree

import pytest
from formats import plain_formats as plain
from formats.plain_formats import random_su3, save

import gaugefix as gf
from gaugefix import cli, formats
from gaugefix.formats import Metadata

LINKS = random_su3((1, 2, 1, 1))
RICH = Metadata(
    keys={"SEQUENCE_NUMBER": "40", "CREATOR": "Jürgen", "OUR_OWN_KEY": "50%3D + more"},
    lfn="lfn://ldg/test/conf.40",
    time_stamp="Tue Mar 13 15:47:22 2012",
    xlf_info="plaquette = 0.500000000000\n trajectory nr = 40\n",
    file_xml='<?xml version="1.0"?>\n<gauge><id>0</id></gauge>\n',
    record_xml="not XML: a < b & c",
    fixing={"gauge": "landau", "theta": "9.1e-15", "max_iterations": "500"},
)
roomy = pytest.mark.parametrize("format", ["nersc", "ildg", "scidac"])


@pytest.fixture
def path(tmp_path):
    return tmp_path / "field"


def rewritten(path, format, metadata, **options):
    save(path, LINKS, format, metadata=metadata, overwrite=True, **options)
    return formats.describe(path).metadata


def test_metadata_survives_a_chain_of_conversions(path):
    metadata = RICH
    for format in ("ildg", "nersc", "scidac", "nersc", "ildg"):
        metadata = rewritten(path, format, metadata)
        assert replace(metadata, keys=RICH.keys) == RICH
        assert metadata.keys.items() >= RICH.keys.items()
    assert rewritten(path, "milc", metadata) == Metadata(time_stamp=RICH.time_stamp)


@pytest.mark.parametrize("format", ["milc", "ildg", "scidac"])
def test_no_metadata_is_invented(path, format):
    assert rewritten(path, format, Metadata()) == Metadata()
    assert Metadata().as_dict() == {}


@roomy
def test_a_new_fixing_record_replaces_the_old(path, format):
    again = replace(rewritten(path, format, RICH), fixing={"gauge": "coulomb"})
    assert rewritten(path, format, again).fixing == {"gauge": "coulomb"}
    assert path.read_bytes().count(b"GAUGEFIX_RECORD_VERSION") == 1
    assert b"landau" not in path.read_bytes()


@roomy
@pytest.mark.parametrize(
    "text",
    [
        "x\nEND_HEADER\nCHECKSUM = 1",
        "END_HEADER",
        "a --- b --> <lx>9</lx> &amp; \r",
        " β = 5.7 格子 ",
        "long é " * 60,
        '<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>',
    ],
)
def test_text_stays_text_and_headers_stay_portable(path, format, text):
    metadata = Metadata(keys={"NOTE": text}, file_xml=text, record_xml=text, fixing={"a": text})
    back = rewritten(path, format, metadata)
    assert replace(back, keys={"NOTE": back.keys["NOTE"]}) == metadata
    assert plain.load(path)[1] == "ok"
    if format == "nersc":
        keys, _ = plain.split_nersc(path.read_bytes())
        for key, value in keys.items():
            assert len(f"{key} = {value}\n".encode()) < 128
            assert value == value.strip() != ""
            assert "=" not in value
            assert "END_HEADER" not in value
    else:
        for name, body in plain.lime_payloads(path).items():
            if name.endswith("xml"):
                assert ElementTree.fromstring(body.rstrip(b"\0")).find("lx") is None


@roomy
def test_bytes_that_are_not_utf8_are_kept_and_can_be_shown(path, format):
    data = plain.payload(LINKS)
    header = plain.nersc_header(data, extents=(1, 2, 1, 1), CREATOR="Jürgen")
    path.write_bytes(header.encode("latin-1") + data)
    original = formats.describe(path).metadata
    assert rewritten(path, format, original).keys["CREATOR"] == original.keys["CREATOR"]
    assert original.as_dict() == {"CREATOR": "J\ufffdrgen"}


@roomy
def test_stale_facts_do_not_carry_over(path, format):
    data = plain.payload(LINKS)
    stale = {"LINK_TRACE": "0.777", "SCIDAC_CHECKSUMA": "abc777", "PLAQUETTE": "0.777"}
    path.write_bytes(plain.nersc_header(data, extents=(1, 2, 1, 1), **stale).encode() + data)
    assert formats.describe(path).metadata == Metadata()

    xml = "<u><linktr>0.777</linktr><info>gauge.nersc_checksum = 777\nbeta = 6</info></u>"
    back = rewritten(path, format, Metadata(record_xml=xml, xlf_info="plaquette = 0.777, n = 1"))
    assert back.record_xml == "<u><linktr>0.250000000000</linktr><info>beta = 6</info></u>"
    assert back.xlf_info == "plaquette = 0.500000000000, n = 1"


def test_xlf_info_claims_a_plaquette(path):
    rewritten(path, "ildg", RICH, plaquette=0.625)
    assert formats.describe(path).plaquette == 0.625


def test_nersc_headers_meet_the_readers_demands(path):
    keys = {"SEQUENCE_NUMBER": "0", "BOUNDARY_1": "GPARITY", "CHECKSUM": "1", "A\nB = C": "d"}
    boundaries = ("periodic", "periodic", "open", "antiperiodic")
    rewritten(path, "nersc", Metadata(keys=keys), boundaries=boundaries, link_trace=-1.25e-5)
    written, data = plain.split_nersc(path.read_bytes())
    assert (written["SEQUENCE_NUMBER"], written["ORIGINAL_SEQUENCE_NUMBER"]) == ("1", "0")
    found = [written[f"BOUNDARY_{axis}"] for axis in (1, 2, 3, 4)]
    assert found == ["GPARITY", "PERIODIC", "OPEN", "ANTIPERIODIC"]
    assert written["LINK_TRACE"] == "-0.0000125000000000"
    assert int(written["CHECKSUM"], 16) == plain.nersc_sum(data)
    assert written["A_B___C"] == "d"


def test_text_too_long_for_a_nersc_header_is_left_out(path):
    back = rewritten(path, "nersc", replace(RICH, file_xml="x" * 100_000))
    assert (back.file_xml, back.record_xml, back.fixing) == ("", RICH.record_xml, RICH.fixing)


@pytest.mark.parametrize("metadata", [Metadata(), RICH])
def test_ildg_records_meet_the_readers_demands(path, metadata):
    """GLU crashes on a record with no text, Grid needs the name, and lyncs_io rejects a NUL."""
    rewritten(path, "ildg", metadata)
    records = plain.lime_payloads(path)
    assert all(body.strip(b"\0") for body in records.values())
    assert records["ildg-data-lfn"].rstrip(b"\0").decode() == (metadata.lfn or "unregistered")
    assert b"\0" not in records["ildg-format"] + records.get("xlf-info", b"")


def test_an_ildg_file_with_an_empty_name_and_a_nul_after_its_format_is_read(path):
    """Earlier versions wrote these."""
    rewritten(path, "ildg", Metadata())
    records = plain.lime_payloads(path)
    records |= {"ildg-data-lfn": b"\0", "ildg-format": records["ildg-format"] + b"\0"}
    path.write_bytes(plain.join_lime(records.items()))
    assert (formats.describe(path).metadata, plain.load(path)[1]) == (Metadata(), "ok")


@roomy
def test_a_rotated_field_only_says_which_name_it_came_from(path, format):
    field = gf.GaugeField(random_su3(), metadata=RICH)
    g = gf.Transform(random_su3(matrices=1)[0])
    g.apply(g.apply(field)).save(path, format=format)
    back = formats.describe(path).metadata
    assert (back.lfn, back.keys["ORIGINAL_ILDG_LFN"]) == ("", RICH.lfn)
    assert field.metadata.lfn == RICH.lfn


def test_a_file_to_which_g_is_applied_gives_up_its_name(tmp_path, path):
    gf.GaugeField(random_su3(), metadata=RICH).save(path, format="ildg")
    gf.Transform(random_su3(matrices=1)[0]).save(tmp_path / "g.npy")
    line = ["apply", path, tmp_path / "g.npy", "-o", tmp_path / "out", "--allow-unfixed"]
    assert cli.run(list(map(str, line))) == 0
    back = formats.describe(tmp_path / "out").metadata
    assert (back.lfn, back.keys["ORIGINAL_ILDG_LFN"]) == ("", RICH.lfn)


def test_a_fixed_field_gives_up_its_name(path):
    field = gf.GaugeField(random_su3((4, 4, 4, 8)), metadata=RICH)
    gf.fix(field, "landau", tolerance=1e-6).links.save(path, format="ildg")
    back = formats.describe(path).metadata
    assert (back.lfn, back.keys["ORIGINAL_ILDG_LFN"]) == ("", RICH.lfn)
    assert back.fixing["gauge"] == "landau"


@roomy
def test_a_callers_keys_may_be_numbers_and_in_lower_case(path, format):
    metadata = Metadata(keys={"beta": 5.7, "STREAM": 0, "NOTE": None}, fixing={"theta": 1e-15})
    back = rewritten(path, format, metadata)
    assert back.keys.items() >= {"BETA": "5.7", "STREAM": "0"}.items()
    assert "NOTE" not in back.keys
    assert back.fixing == {"theta": "1e-15"}
    assert back.beta == metadata.beta == 5.7
    assert metadata.as_dict() == {"BETA": "5.7", "STREAM": "0", "fixing.theta": "1e-15"}


def test_a_dict_is_refused_as_metadata():
    with pytest.raises(gf.SettingsError, match=r"`metadata` must be .*keys=.*not a dict"):
        gf.GaugeField(LINKS, metadata={"BETA": "6.0"})


@pytest.mark.parametrize(
    ("metadata", "beta"),
    [
        (Metadata(keys={"BETA": "0.57D+01"}), 5.7),
        (Metadata(keys={"BETA": "12,5"}), None),
        (Metadata(keys={"BETA": "0"}), None),
        (Metadata(xlf_info="beta = 4, kappa = 0.16"), 4.0),
        (Metadata(xlf_info="beta = 3.9,0.16"), 3.9),
        (Metadata(record_xml="gauge.beta11 = 6.76e0"), 6.76),
        (Metadata(file_xml="<Beta>2.13</Beta>"), 2.13),
        (Metadata(file_xml="<adjoint_beta>2</adjoint_beta>"), None),
    ],
)
def test_beta_is_read_whole_or_not_at_all(metadata, beta):
    assert metadata.beta == beta
