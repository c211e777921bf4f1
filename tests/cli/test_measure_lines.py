"""`measure wilson-line`, against NumPy's lines on links that NumPy rotated."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gaugefix as gf

import plain_lines
import reference

SNAPSHOTS = "--snapshots 1e-3,1e-8"
STAGES = ["theta1e-3", "theta1e-8", "field"]


def stages_of(original, output):
    links = gf.load(original).to_numpy()
    found = [gf.load_transform(f"{output}.{name}") for name in STAGES[:-1]]
    rotated = [
        reference.rotate(reference.flipped(links, g.flips or [0] * 4), g.to_numpy()) for g in found
    ]
    return [*rotated, gf.load(output).to_numpy()]


def lines_of(original, output, mu=0):
    return np.array([plain_lines.wilson_lines(u, mu) for u in stages_of(original, output)])


def column(report, key):
    return np.reshape([point[key] for point in report["points"]], (len(report["stages"]), -1))


@pytest.fixture
def ensemble(run, write):
    Path("raw").mkdir()
    for seed in range(4):
        write(f"raw/{seed}", reference.warm_links((4, 4, 4, 8), seed))
    run(f"landau raw/0 raw/1 raw/2 raw/3 --output-dir fixed {SNAPSHOTS}")
    return np.array([lines_of(f"raw/{seed}", f"fixed/{seed}") for seed in range(4)])


def test_a_field_brings_its_snapshots(run):
    run(f"landau in -o out {SNAPSHOTS}")
    report = run("measure wilson-line out --axis t --json -o lines.csv --plot lines.svg").json
    expected, stages = lines_of("in", "out", 3), report["stages"]
    assert [stage["stage"] for stage in stages] == STAGES
    thetas = [*map(reference.theta, stages_of("in", "out"))]
    assert_allclose([stage["theta"] for stage in stages], thetas, rtol=1e-5)
    assert_allclose(column(report, "value"), expected, atol=1e-14)
    deviations = column(report, "deviation")
    assert_allclose(deviations, expected / expected[-1] - 1, atol=1e-13)
    assert abs(deviations[0, 4]) > abs(deviations[1, 4]) > abs(stages[1]["functional_deviation"])

    rows = list(csv.DictReader(Path("lines.csv").read_text().splitlines()))
    assert [float(row["value"]) for row in rows] == column(report, "value").ravel().tolist()
    assert (rows[1]["length"], rows[1]["error"], rows[1]["axis"]) == ("1", "", "t")
    assert run("measure wilson-line out --axis 3 --csv").out == Path("lines.csv").read_text()
    assert all(label in Path("lines.svg").read_text() for label in ("$W(4)$", "$F$", "theta"))
    table = run("measure wilson-line out --axis t").out.splitlines()
    assert_allclose(
        [*map(float, table[-6].split())], [4, expected[-1, 4], *deviations[:2, 4]], 0.05
    )


def test_an_ensemble_has_paired_errors(run, ensemble, monkeypatch):
    monkeypatch.chdir("fixed")  # the report's names are relative to the folder above
    report = run("measure wilson-line --json", *sorted(Path().glob("[!.]*"))).json
    assert report["warnings"] == []
    mean = ensemble.mean(axis=0)
    assert_allclose(column(report, "value"), mean, atol=1e-14)
    assert_allclose(column(report, "error"), ensemble.std(axis=0, ddof=1) / 2, atol=1e-14)
    assert_allclose(report["points"][2]["samples"], ensemble[:, 0, 2])
    others = np.array([np.delete(ensemble, k, axis=0).mean(axis=0) for k in range(4)])
    errors = np.sqrt(3) * np.std(others / others[:, -1:], axis=0)
    assert_allclose(column(report, "deviation_error"), errors, atol=1e-12)
    spread = np.sqrt(np.mean((ensemble - ensemble[:, -1:]) ** 2, axis=0)) / abs(mean[-1])
    assert_allclose(column(report, "rms_deviation"), spread, atol=1e-12)

    run("measure wilson-line 0 1 2 3 --bin 2 --original ../raw -o binned.json")
    binned = json.loads(Path("binned.json").read_text())
    halves = abs(ensemble[:2].mean(axis=0) - ensemble[2:].mean(axis=0))
    assert_allclose(column(binned, "error"), halves / 2, atol=1e-14)


def test_a_bad_file_is_named_and_the_others_finish(run, ensemble):
    Path("fixed/0").write_text("rubbish")
    shutil.copy("fixed/2.theta1e-8", "fixed/1.theta1e-8")
    outcome = run("measure wilson-line fixed/0 fixed/1 fixed/2 fixed/3 --json", status=1)
    assert [one["file"] for one in outcome.json["failed"]] == ["fixed/0", "fixed/1"]
    assert "fixed/1.theta1e-8 was not made for raw/1" in outcome.err
    assert_allclose(column(outcome.json, "value"), ensemble[2:].mean(axis=0), atol=1e-14)


def test_kept_lines_serve_only_the_same_snapshots_and_original(run, ensemble):
    line = "measure wilson-line fixed/0 fixed/1 fixed/2 fixed/3 -o lines.json"
    assert "already measured" not in run(line).out
    first = Path("lines.json").read_text()
    assert run(line).out.count("already measured") == 4
    assert Path("lines.json").read_text() == first

    shutil.copy("fixed/2.theta1e-8", "fixed/2.theta1e-3")
    assert run(line).out.count("already measured") == 3
    ensemble[2, 0] = ensemble[2, 1]
    values = column(json.loads(Path("lines.json").read_text()), "value")
    assert_allclose(values, ensemble.mean(axis=0), atol=1e-14)
    assert run(f"{line} --overwrite --original raw").out.count("already measured") == 4
    shutil.copy("raw/0", "raw/1")
    assert "not the original" in run(f"{line} --overwrite --original raw", status=1).err
    assert (
        "already measured"
        not in run("measure wilson-line fixed/0 -o lines.json --overwrite --axis y").out
    )


def test_a_spacing_gives_distances_that_follow_the_anisotropy(run):
    run("landau in -o out --anisotropy 2")
    for axis, step in ("x", 0.1), ("t", 0.05):
        line = f"measure wilson-line out --axis {axis} --spacing 0.1"
        report = run(line, "--json").json
        assert_allclose(column(report, "distance"), step * column(report, "length"))
        assert run(line).out.splitlines()[-2].split()[1] == "0.4000"


def test_an_original_that_has_moved(run, refused, write):
    run(f"landau in -o out {SNAPSHOTS}")
    expected = lines_of("in", "out")
    Path("in").rename("moved")
    write("in", reference.warm_links((4, 4, 4, 8), seed=9))
    alone = run("measure wilson-line out --json --plot alone.png").json
    assert "--original" in alone["warnings"][0]
    assert_allclose(column(alone, "value"), expected[-1:], atol=1e-14)
    report = run("measure wilson-line out --original moved --json").json
    assert_allclose(column(report, "value"), expected, atol=1e-14)
    refused("measure wilson-line out --original in", 1, "in is not the original of out")

    report = run("measure wilson-line moved out.theta1e-8 out.theta1e-3 --json").json
    assert [stage["stage"] for stage in report["stages"]] == ["field", *STAGES[:-1]]
    assert_allclose(column(report, "value")[1:], expected[:-1], atol=1e-14)


def test_transformations_without_a_record(run):
    run(f"coulomb in -o g.npy --transform-only --time-axis x {SNAPSHOTS}")
    report = run("measure wilson-line g.npy --json").json
    assert (report["gauge"], report["time_axis"], report["axis"]) == ("coulomb", "x", "y")
    fixed = reference.rotate(gf.load("in").to_numpy(), np.load("g.npy"))
    assert_allclose(column(report, "value")[-1], plain_lines.wilson_lines(fixed, 1), atol=1e-14)
    assert "leaves free" in run("measure wilson-line g.npy --axis x").err


def test_a_field_that_was_never_fixed_is_not_averaged_in_silence(run, write):
    run("landau in -o out")
    write("raw", reference.warm_links((4, 4, 4, 8), seed=9))
    (warning,) = run("measure wilson-line out raw --json").json["warnings"]
    assert "raw: is far from Landau gauge" in warning


def test_files_that_record_different_gauges_are_refused_unless_one_is_named(run, refused, write):
    write("raw", reference.warm_links((4, 4, 4, 8), seed=9))
    run("landau in -o a")
    run("coulomb raw -o b")
    assert not refused("measure wilson-line a b", 1, "b: is in Coulomb", "a in Landau").out
    files = run("measure wilson-line a b --gauge landau --json").json["files"]
    assert_allclose(files[1]["theta"], reference.theta(gf.load("b").array))


def test_refusals(run, refused):
    run(f"landau in -o out {SNAPSHOTS}")
    refused("measure wilson-line out --axis w", 2, "--axis must be one of x, y, z, t")
    refused("measure wilson-line out --cylinder 0", 2, "--cylinder belongs to")
    refused("measure wilson-line out --bin 2", 2, "--bin 2 needs at least 4 fields")
    refused("measure wilson-line out --gauge nonsense", 2, "unknown gauge")
    refused("measure gluon out --axis x", 2, "--axis belongs to wilson-line")
    refused("measure wilson-line in out", 1, "the same snapshots", "--original")
    refused("measure wilson-line out.theta1e-3", 1, "needs the field before fixing")
    refused("measure wilson-line out --original gone", 1, "gone: no such file")
    refused("measure wilson-line gone", 1, "gone")
