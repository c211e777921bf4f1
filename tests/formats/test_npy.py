"""Arrays as np.save writes them and np.load reads them."""

import io
import json
import struct

import numpy as np
import pytest
from formats.plain_formats import EXTENTS, load, opened, random_su3, save
from numpy.testing import assert_array_equal

import gaugefix as gf
from gaugefix import cli, formats
from gaugefix.formats import sites

LINKS = random_su3()


def npy_file(array, version=None):
    content = io.BytesIO()
    np.lib.format.write_array(content, array, version)
    return content.getvalue()


def npz_file(array):
    content = io.BytesIO()
    np.savez(content, links=array)
    return content.getvalue()


def with_header(text):
    return b"\x93NUMPY\1\0" + struct.pack("<H", len(text)) + text.encode() + LINKS.tobytes()


def with_shape(shape):
    return with_header(str({"descr": "<c16", "fortran_order": False, "shape": shape}))


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setattr(sites, "CHUNK_BYTES", 4100)
    return tmp_path / "field"


@pytest.mark.parametrize(("precision", "dtype"), [(64, "<c16"), (32, "<c8")])
def test_the_file_is_the_one_that_numpy_writes(path, precision, dtype):
    gf.GaugeField(opened(LINKS)).save(path, format="npy", precision=precision)
    assert path.read_bytes() == npy_file(opened(LINKS).astype(dtype))
    field = gf.load(path)
    assert (field.format, field.precision, field.checksum) == ("npy", precision, "absent")
    assert_array_equal(field, np.load(path))


@pytest.mark.parametrize("array", [LINKS, LINKS[0]], ids=["links", "transformation"])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["<c16", ">c16", "<c8", ">c8"])
def test_any_byte_order_and_memory_order_is_read(path, array, order, dtype):
    path.write_bytes(npy_file(array.astype(dtype, order)))
    assert formats.describe(path).extents == EXTENTS
    assert_array_equal(load(path)[0], array.astype(dtype).reshape(-1, *LINKS.shape[1:]))


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_every_header_version_is_read(path, version):
    path.write_bytes(npy_file(LINKS, version))
    assert_array_equal(load(path)[0], LINKS)


def test_a_transformation_has_no_axis_of_directions(path):
    save(path, LINKS[:1], "npy", 64)
    assert_array_equal(np.load(path), LINKS[0])
    assert_array_equal(gf.load_transform(path), LINKS[0])
    with pytest.raises(gf.FormatError, match="transformation, not a gauge field"):
        gf.load(path)


REFUSED = {
    r"\.npz archive": npz_file(LINKS),
    "pickled Python objects": npy_file(np.array([{"links": 1}])),
    "dtype float64, not complex128 or complex64": npy_file(LINKS.real),
    r"shape \(3, 3\), but links are": npy_file(LINKS[0, 0, 0, 0, 0]),
    r"shape \(3, 5, 2, 4, 3, 3, 3\)": npy_file(LINKS[:3]),
    "np.moveaxis": npy_file(np.moveaxis(LINKS, 0, 4)),
    "9 colours": npy_file(np.ones((2, 2, 2, 9, 9), complex)),
    "not all positive": with_shape((4, 0, -2, 4, 3, 3, 3)),
    "truncated: the file has 69,247 bytes": npy_file(LINKS)[:-1],
    "truncated.*1000000.1000000": with_shape((4, *[10**6] * 4, 3, 3)),
    "truncated: the file ends within": npy_file(LINKS)[:40],
    "too long": npy_file(LINKS) * 2,
    "longer than the limit": b"\x93NUMPY\2\0\xff\xff\xff\xff" + LINKS.tobytes(),
    "version is 9.0": b"\x93NUMPY\x09\0" + npy_file(LINKS)[8:],
    "header is damaged": with_header("{'descr': ("),
    "header is damaged: .*keys": with_header("{}"),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_other_arrays_and_damaged_files_are_refused_with_the_cause(path, cause):
    path.write_bytes(REFUSED[cause])
    with pytest.raises(gf.FormatError, match=f"field: .*{cause}"):
        formats.describe(path)


@pytest.mark.parametrize(
    ("name", "asked", "written"),
    [
        ("g.npy", None, "npy"),
        ("g", "npy", "npy"),
        ("g", None, "scidac"),
        ("g.npy", "scidac", "scidac"),
    ],
)
def test_a_transformation_is_saved_as_its_name_or_the_format_says(tmp_path, name, asked, written):
    gf.Transform(LINKS[0]).save(tmp_path / name, format=asked)
    assert formats.describe(tmp_path / name).format == written
    assert_array_equal(gf.load_transform(tmp_path / name).to_numpy(), LINKS[0])
    if written == "npy":
        assert_array_equal(np.load(tmp_path / name), LINKS[0])


def test_a_format_that_holds_no_transformation_is_refused(tmp_path):
    with pytest.raises(gf.SettingsError, match="use `format='scidac'` or `format='npy'`"):
        gf.Transform(LINKS[0]).save(tmp_path / "g", format="nersc")
    assert not any(tmp_path.iterdir())


def test_a_field_that_is_only_named_npy_keeps_its_format_with_a_warning(tmp_path):
    with pytest.warns(UserWarning, match=r"links\.npy: writing NERSC.* `format='npy'`"):
        gf.GaugeField(LINKS).save(tmp_path / "links.npy")
    assert formats.describe(tmp_path / "links.npy").format == "nersc"
    gf.GaugeField(LINKS).save(tmp_path / "asked.npy", format="nersc")
    gf.GaugeField(LINKS, format="npy").save(tmp_path / "own.npy")


@pytest.mark.parametrize(
    "line",
    [
        "generate {} --kind unit --extents 2.2.2.2",
        "convert in {}",
        "landau in -o {}",
        "apply in g -o {} --allow-unfixed",
        "project in -o {} --gauge centre --allow-unfixed",
    ],
)
def test_every_command_warns_of_such_a_name(tmp_path, monkeypatch, capsys, line):
    def warnings_of(words):
        assert cli.run([*words.split(), "--json"]) == 0
        return [text for text in json.loads(capsys.readouterr().out)["warnings"] if ".npy" in text]

    monkeypatch.chdir(tmp_path)
    field = gf.generate((2, 2, 2, 2), "unit")
    field.save("in")
    gf.Transform(field.to_numpy()[0]).save("g")
    (warning,) = warnings_of(line.format("out.npy"))
    assert "--format npy" in warning
    assert formats.describe("out.npy").format == "nersc"
    assert not any("writing" in x for x in warnings_of(line.format("asked.npy --format npy")))
    assert np.load("asked.npy").shape == field.to_numpy().shape
