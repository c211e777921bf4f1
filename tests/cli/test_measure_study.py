"""`gaugefix measure` over a whole study: kept work, bad files, bins, units and the coupling."""

import csv
import json
import signal
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gaugefix as gf
from gaugefix.jobs.measuring.quantity import Quantity

import reference

LINE = "measure gluon a b c d --cylinder 1"


@pytest.fixture(scope="module")
def fields():
    return [gf.fix(reference.warm_links((4, 4, 4, 8), seed), "landau").links for seed in range(4)]


@pytest.fixture(autouse=True)
def _files(_folder, fields):
    for name, field in zip("abcd", fields, strict=True):
        field.save(name)


@pytest.fixture
def measured(monkeypatch):
    """Gives the names of the files that were measured since it was last called."""
    spy = mock.create_autospec(Quantity.measure, side_effect=Quantity.measure)
    monkeypatch.setattr(Quantity, "measure", spy)

    def names():
        found = "".join(call.args[1].files.path.name for call in spy.call_args_list)
        spy.reset_mock()
        return found

    return names


def test_a_killed_run_goes_on_where_it_stopped(run, spawn, measured):
    dies_on_c = """
import os
from gaugefix.jobs.measuring.quantity import Quantity
measure = Quantity.measure
def dying(self, reader, study):
    if reader.files.path.name == "c":
        os.kill(os.getpid(), 9)
    return measure(self, reader, study)
Quantity.measure = dying"""
    assert spawn(f"{LINE} -o out.csv", prelude=dies_on_c).wait() == -signal.SIGKILL
    assert not Path("out.csv").exists()
    assert "b: already measured" in run(f"{LINE} -o out.csv").out
    assert measured() == "cd"
    assert Path("out.csv").read_text() == run(f"{LINE} --csv").out


def test_a_bad_file_is_named_and_the_others_are_kept(run, fields, measured):
    whole = Path("b").read_bytes()
    Path("b").write_bytes(whole[:-9] + b"\1" + whole[-8:])
    Path("c").rename("elsewhere")
    outcome = run(f"{LINE} -o out.json", status=1)
    for words in ("b: ", "checksum", "c: No such file", "2 of 4 files failed: b, c"):
        assert words in outcome.err
    assert [x["file"] for x in json.loads(Path("out.json").read_text())["failed"]] == ["b", "c"]
    assert len(gf.Propagator.load("out.json").samples) == 2

    Path("b").write_bytes(whole)
    Path("elsewhere").rename("c")
    measured()
    run(f"{LINE} -o out.json")
    assert measured() == "bc"
    expected = gf.average(map(gf.gluon_propagator, fields)).cylinder(1)
    assert_array_equal(gf.Propagator.load("out.json").samples, expected.samples)


def test_kept_numbers_serve_only_the_same_file_and_options(run, fields, measured):
    run(f"{LINE} -o out.csv")
    assert measured() == "abcd"
    run(f"{LINE} -o out.csv --overwrite --bin 2 --spacing 0.1")
    assert measured() == ""
    gf.fix(reference.warm_links((4, 4, 4, 8), 9), "landau").links.save("c", overwrite=True)
    run(f"{LINE} -o out.csv --overwrite")
    assert measured() == "c"
    run(f"{LINE} -o out.csv --overwrite --polarisation electric")
    assert measured() == "abcd"


def test_damaged_numbers_are_measured_again(run, measured):
    value = run(f"{LINE} -o out.csv --json").json["points"][1]["samples"][1]
    whole, receipt = Path("out.csv").read_text(), Path(".out.csv.measured")
    receipt.write_text(receipt.read_text().replace(repr(value), repr(2 * value)))
    measured()
    run(f"{LINE} -o out.csv")
    assert measured() == "b"
    assert Path("out.csv").read_text() == whole


def test_only_a_superseded_result_is_replaced_unasked(run, refused):
    run("measure gluon a b -o out.csv")
    run("measure gluon a b c -o out.csv")
    refused("measure gluon a b -o out.csv", 1, "--overwrite")
    refused("measure gluon a b c -o out.csv --spacing 0.1", 1, "--overwrite")
    Path("c").rename("purged")
    refused_late = run("measure gluon a b c -o out.csv", status=1)
    assert "--overwrite" in refused_late.err
    Path("purged").rename("c")
    assert Path("out.csv").read_text() == run("measure gluon a b c --csv").out
    with Path("out.csv").open("a") as file:
        file.write("my notes\n")
    refused("measure gluon a b c -o out.csv", 1, "--overwrite")


def test_bins_and_units_are_the_librarys(run, fields):
    report = run(f"{LINE} --bin 2 --beta 6 --renormalise 4 --json -o out.json").json
    bare = gf.average(map(gf.gluon_propagator, fields)).cylinder(1)
    expected = bare.binned(2).in_gev(gf.wilson_spacing(6.0)).renormalised(4)
    assert [x["samples"] for x in report["points"]] == expected.samples.T.tolist()
    assert [x["error"] for x in report["points"]] == expected.errors.tolist()
    assert_allclose([x["p"] for x in report["points"]], np.sqrt(bare.p_squared) * 2.118, rtol=1e-3)
    assert_array_equal(gf.Propagator.load("out.json").errors, expected.errors)


def test_rounding_errors_along_p_are_not_renormalised(refused):
    refused(f"{LINE} --polarisation longitudinal --beta 6 --renormalise 4", 2, "longitudinal")


def test_the_wilson_spacing_is_that_of_the_recorded_beta(run, write, fields):
    write("x", fields[0].to_numpy(), BETA="6.2")
    assert run("measure gluon x --spacing wilson --json").json["spacing"] == gf.wilson_spacing(6.2)


def test_bins_warn_of_a_wildcards_order(run):
    names = ["cfg.10", "cfg.11", "cfg.8", "cfg.9"]
    for old, new in zip("abcd", names, strict=True):
        Path(old).rename(new)
    assert "cfg.11 comes before cfg.8" in run("measure gluon --bin 2", *names).err
    assert not run("measure gluon --bin 2", *names[2:], *names[:2]).err


def test_the_coupling_comes_with_both_propagators(run, fields):
    line = "measure coupling a b --momentum 1.0.0.0 --momentum 1.1.1.2 --spacing 0.1 --csv"
    rows = list(csv.DictReader(run(f"{line} --plot alpha.png").out.splitlines()))
    gluon = gf.average(map(gf.gluon_propagator, fields[:2]))
    ghost = gf.average(
        gf.ghost_propagator(x, momenta=[(1, 0, 0, 0), (1, 1, 1, 2)]) for x in fields[:2]
    )
    expected = gf.running_coupling(gluon, ghost)
    columns = {name: np.array([float(x[name]) for x in rows]) for name in list(rows[0])[:-1]}
    assert_allclose([columns["value"], columns["error"]], [expected.values, expected.errors])
    by_hand = columns["p"] ** 6 * columns["gluon"] * columns["ghost"] ** 2 / (4 * np.pi)
    assert_allclose(columns["value"], by_hand)
    assert Path("alpha.png").read_bytes().startswith(b"\x89PNG")


def test_count_gives_the_lowest_eigenvalues_with_their_multiplicity(run, write):
    write("unit", reference.unit_links((4, 4, 4, 8)))
    line = "measure eigenvalue unit --gauge landau --count 17"
    expected = [2 - np.sqrt(2)] * 16 + [2]
    assert_allclose(run(line, "--json").json["files"][0]["eigenvalues"], expected, rtol=1e-6)
    (row,) = csv.DictReader(run(line, "--csv").out.splitlines())
    assert_allclose([float(row["eigenvalue"]), float(row["eigenvalue_17"])], expected[-2:], 1e-6)
