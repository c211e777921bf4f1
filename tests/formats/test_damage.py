"""Files that are damaged, or are no gauge fields at all."""

import gzip
import os

import pytest
from formats import plain_formats as plain
from formats.plain_formats import load, random_su3, save
from hypothesis import given, settings
from hypothesis import strategies as st

from gaugefix import formats
from gaugefix.errors import FormatError, SettingsError

every_format = pytest.mark.parametrize("format", plain.WITH_CHECKSUMS)


@every_format
def test_a_flipped_bit_is_a_mismatch(tmp_path, format):
    path = save(tmp_path / "field", random_su3(), format)
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)
    assert load(path)[1] == "mismatch"


@every_format
@pytest.mark.parametrize("keep", [lambda size: size - 8, lambda size: size // 2, lambda size: 40])
def test_a_short_file_is_refused(tmp_path, format, keep):
    path = save(tmp_path / "field", random_su3(), format)
    os.truncate(path, keep(path.stat().st_size))
    with pytest.raises(FormatError, match="field: truncated"):
        formats.describe(path)


@pytest.mark.parametrize("format", ["ildg", "scidac"])
def test_the_last_lime_record_may_lack_its_padding_but_no_more(tmp_path, format):
    path = save(tmp_path / "field", random_su3(), format)
    records = plain.lime_payloads(path)
    records["scidac-checksum"] = records["scidac-checksum"].ljust(163, b"\0")
    content = plain.join_lime(records.items())
    for missing in range(1, 6):
        path.write_bytes(content[:-missing])
        assert load(path)[1] == "ok"
    path.write_bytes(content[:-6])
    with pytest.raises(FormatError, match="field: truncated"):
        formats.describe(path)


@every_format
def test_a_file_that_shrinks_after_describe_is_refused(tmp_path, format):
    description = formats.describe(save(tmp_path / "field", random_su3(), format))
    os.truncate(description.path, 5000)
    with pytest.raises(FormatError, match="field: truncated"):
        formats.read(description)


@every_format
def test_extents_must_agree_with_the_header(tmp_path, format):
    path = save(tmp_path / "field", random_su3(), format)
    assert formats.describe(path, [3, 4, 2, 5]).extents == (3, 4, 2, 5)
    with pytest.raises(FormatError, match=r"`extents=\(4, 3, 2, 5\)` contradicts .* 3\.4\.2\.5"):
        formats.describe(path, (4, 3, 2, 5))


@pytest.mark.parametrize("extents", ["3.4.2.5", "3425", 4, (3.5, 4, 2, 5)], ids=repr)
def test_extents_that_are_not_integers_are_the_callers_fault(tmp_path, extents):
    with pytest.raises(SettingsError, match="`extents` must be integers"):
        formats.describe(save(tmp_path / "field", random_su3(), "nersc"), extents)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda path: path.touch(), "empty"),
        (lambda path: path.write_text("hello"), "unknown format"),
        (lambda path: path.write_bytes(gzip.compress(b"BEGIN_HEADER")), "gzip"),
        (os.mkdir, "directory"),
        (os.mkfifo, "not a regular file"),
    ],
)
def test_other_things_are_refused_by_name(tmp_path, make, cause):
    make(tmp_path / "field")
    with pytest.raises(FormatError, match=f"field: .*{cause}"):
        formats.describe(tmp_path / "field")


FRAGMENTS = st.one_of(
    st.binary(max_size=8),
    st.integers(-9, 99).map(lambda number: str(number).encode()),
    st.sampled_from([b"\n", b"=", b"<", b"\0", b"\xff" * 4, b"nan", b"9" * 30, b"1e999", b"%"]),
)
EDITS = st.lists(st.tuples(st.integers(0, 2000), st.integers(0, 8), FRAGMENTS), max_size=4)
quick_fuzz = settings(max_examples=150, derandomize=True, database=None, deadline=None)


def edited(content, edits, resize):
    content = bytearray(content)
    for position, length, fragment in edits:
        start = position % max(len(content), 1)
        content[start : start + (length if resize else len(fragment))] = fragment
    return bytes(content)


def assert_read_or_refused(path):
    """Whatever is accepted must also convert to a file that reads."""
    try:
        description = formats.describe(path)
        links, _ = formats.read(description)
    except FormatError as error:
        message = str(error)
    else:
        message = f"{path}: read"
        assert links.shape == (description.matrices, *description.extents[::-1], 3, 3)
        for format in ("scidac", "nersc") if description.matrices == 4 else ("scidac",):
            save(path, links, format, metadata=description.metadata, overwrite=True)
            assert load(path)[1] == "ok"
    assert message.startswith(f"{path}: ")
    assert message.isprintable()


@pytest.fixture
def tiny(tmp_path, format, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    metadata = formats.Metadata(xlf_info="plaquette = 0.5\n", fixing={"gauge": "landau"})
    return save(tmp_path / "field", random_su3((1, 1, 1, 1)), format, metadata=metadata)


@every_format
def test_fuzzed_files_are_read_or_refused(tiny):
    clean = tiny.read_bytes()

    @quick_fuzz
    @given(EDITS, st.booleans())
    def check(edits, resize):
        tiny.write_bytes(edited(clean, edits, resize))
        assert_read_or_refused(tiny)

    check()


@pytest.mark.parametrize("format", ["ildg", "scidac"])
def test_fuzzed_xml_in_sound_records_is_read_or_refused(tiny):
    clean = plain.lime_payloads(tiny)

    @quick_fuzz
    @given(st.dictionaries(st.sampled_from(list(clean)), EDITS, min_size=1, max_size=3))
    def check(changes):
        changed = {name: edited(clean[name], edits, True) for name, edits in changes.items()}
        tiny.write_bytes(plain.join_lime((clean | changed).items()))
        assert_read_or_refused(tiny)

    check()
