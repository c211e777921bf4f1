"""The tuner chooses, remembers and can be overruled, and changes no result."""

import json

import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gaugefix as gf
from gaugefix.kernels.cuda import CudaBackend, tuner, variants
from gaugefix.lattice.layout import Layout
from gaugefix.tuning import winners

import reference

LINKS = reference.warm_links((4, 2, 6, 4), seed=7)
RELAX = "overrelaxation.relax_at(RotatedLinks), double, 96 sites"


def sweep(**options):
    options |= {"method": "overrelaxation", "tolerance": 0, "max_iterations": 3}
    return gf.fix(LINKS, "landau", device="cuda", **options)


@pytest.fixture(scope="module")
def swept():
    links = LINKS
    for _ in range(3):
        links, _ = reference.overrelaxation_sweep(links, range(4), 1.5)
    return links


@pytest.fixture
def remembered(tmp_path, monkeypatch):
    """The winners' file, in a folder of its own. Even these small lattices are tuned."""
    monkeypatch.setattr(winners, "cache_folder", lambda: tmp_path / "cache")
    monkeypatch.setattr(tuner, "FEWEST_SITES", 0)
    return winners.winners_path()


@pytest.mark.parametrize("variant", variants.NAMES)
def test_each_variant_can_be_pinned_and_makes_the_classic_sweeps(variant, swept):
    result = sweep(choices={RELAX: variant})
    assert result.choices == {RELAX: variant}
    assert_array_equal(result.links.to_numpy(), sweep().links.to_numpy())
    assert_allclose(result.links.to_numpy(), swept, rtol=0, atol=1e-11)


def test_32_lanes_can_be_pinned_or_win(remembered, monkeypatch):
    monkeypatch.setattr(tuner, "best_time", lambda run: next(times))
    times, backend, lattice = iter([2.0, 1.0]), CudaBackend(), gf.Lattice((8, 8, 2, 2))
    assert Layout(lattice, backend).lanes == 32
    assert backend.meter.choices == {"lanes, 256 sites": "32 lanes"}
    backend.meter.pinned = {"lanes, 256 sites": "8 lanes"}
    assert Layout(lattice, backend).lanes == 8


def test_a_pin_that_names_no_variant_is_refused_with_the_choices():
    with pytest.raises(gf.SettingsError, match=r"'fastest'.*'a thread a link'"):
        sweep(choices={RELAX: "fastest"})


def test_a_pin_for_a_case_that_never_comes_is_a_warning():
    with pytest.warns(UserWarning, match="could not follow 'relax'"):
        sweep(choices={"relax": "a thread a link"})


def test_trials_leave_no_trace_and_are_not_repeated(remembered, swept, monkeypatch):
    first = sweep()
    assert_allclose(first.links.to_numpy(), swept, rtol=0, atol=1e-11)
    stored = json.loads(remembered.read_text())
    assert stored["version"] == 1
    assert list(stored["devices"].values()) == [first.choices]
    assert {RELAX, "lanes, 192 sites"} <= set(first.choices)

    monkeypatch.delattr(tuner, "best_time")
    second = sweep()
    assert second.choices == first.choices
    assert_array_equal(second.links.to_numpy(), first.links.to_numpy())


def test_the_fastest_variant_wins(remembered, monkeypatch):
    monkeypatch.setattr(tuner, "best_time", lambda run: run.args[0].name != "a thread a link")
    assert sweep().choices[RELAX] == "a thread a link"


@pytest.mark.parametrize(
    "damage",
    [b"", b"\xff\x00{", b"[]", b'{"version": 1, "devices": {"x": 3}}', b'{"version": 2}', None],
)
def test_a_damaged_or_unwritable_cache_never_stops_a_run(remembered, damage, swept, monkeypatch):
    monkeypatch.setattr(tuner, "best_time", lambda run: 1.0)
    if damage is None:
        remembered.parent.write_text("a file, where the folder should be")
    else:
        remembered.parent.mkdir()
        remembered.write_bytes(damage)
    result = sweep()
    assert RELAX in result.choices
    assert_allclose(result.links.to_numpy(), swept, rtol=0, atol=1e-11)
