"""`gaugefix covariant`, and the commands that meet its output."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gaugefix as gf

import reference

FIX = "covariant in -o out --xi 0.3 --beta 6"


def test_verify_and_apply_rebuild_lambda_from_the_record(run):
    facts = run(f"{FIX} --save-lambda l.npy --transform g.lime --json").json
    assert (facts["gauge"], facts["restarts"], facts["lambda"]) == ("covariant", 0, "l.npy")
    theta = reference.covariant_theta(gf.load("out"), np.load("l.npy"))
    assert theta < 1e-14
    verdict = run("verify out --original in --transform g.lime --json").json
    assert verdict["theta"] == pytest.approx(theta, rel=1e-5, abs=0)
    run("apply in g.lime -o again")
    assert "ξ = 0.3" in run("verify again").out
    run("verify out --gauge landau", status=3)


def test_a_file_without_a_record_is_verified_against_a_saved_lambda(run, refused):
    run("covariant in -o out.npy --format npy --xi 0.3 --beta 6 --save-lambda l.npy")
    run("verify out.npy --lambda l.npy")
    run("verify in --lambda l.npy", status=3)
    refused("verify out.npy --gauge covariant", 2, "--lambda")


def test_files_without_a_record_are_measured_with_their_saved_lambdas(run, refused, write, links):
    write("in2", reference.warm_links(links.shape[4:0:-1], seed=4))
    line = "covariant in in2 --xi 0.3 --beta 6 --output-dir"
    run(f"{line} recorded")
    run(f"{line} bare --format npy --save-lambda sources")
    for quantity in "gluon", "wilson-line":
        expected = run(f"measure {quantity} recorded/in recorded/in2 --json").json["points"]
        found = run(f"measure {quantity} bare/in bare/in2 --lambda sources --json").json
        assert found["gauge"] == "covariant"
        assert max(file["theta"] for file in found["files"]) < 1e-14
        for key in expected[1].keys() - {"theta"}:
            assert [x[key] for x in found["points"]] == [x[key] for x in expected]
        refused(f"measure {quantity} bare/in --gauge covariant", 1, "bare/in: ", "--lambda")

    run(f"{line} both --format npy --save-lambda both")
    assert not run("measure gluon --lambda both", *sorted(Path("both").glob("[!.]*"))).err

    along = "measure gluon bare/in --lambda sources/in.lambda.npy --polarisation longitudinal"
    assert "tree level xi g0^2/p^2" in run(f"{along} -o along.json --plot along.svg").out
    assert gf.Propagator.load("along.json").gauge == "covariant"
    assert "already measured" in run(f"{along} -o along.json --plot along.svg").out
    Path("sources/in2.lambda.npy").replace("sources/in.lambda.npy")
    assert "is not in linear covariant gauge" in run(f"{along} -o along.json", status=1).err
    refused("measure gluon bare/in2 --lambda sources", 1, "sources/in2.lambda.npy")
    refused("measure gluon bare/in bare/in2 --lambda sources/in.lambda.npy", 2, "a folder")
    refused("measure gluon bare/in --lambda sources --gauge landau", 2, "covariant gauge")
    refused("measure ghost bare/in --lambda sources", 2, "--lambda belongs to")


def test_an_ensemble_names_the_file_that_records_another_beta(run, write, links):
    write("six", links, BETA="6.0")
    write("seven", links, BETA="7.0")
    report = run("covariant six seven --output-dir fixed --xi 0.3 --beta 7 --json").json
    expected = ["six: the field records β = 6, but Λ takes --beta 7"]
    assert report["warnings"] == report["files"][0]["warnings"] == expected


def test_beta_comes_from_the_file(run, refused, write, links):
    refused("covariant in -o out --xi 0.3", 2, "records no β", "--beta")
    run(FIX)
    write("labelled", links, BETA="6.0")
    run("covariant labelled -o same --xi 0.3")
    assert_array_equal(gf.load("same"), gf.load("out"))
    assert "records β = 6" in run("covariant labelled -o other --xi 0.3 --beta 7").err


def test_a_run_that_misses_the_tolerance_writes_nothing(refused):
    refused(f"{FIX} --save-lambda l.npy --max-iterations 25", 3, "did not converge")
    refused("covariant in -o out --xi 100 --beta 6", 3, "no solution exists")


def test_low_memory_gives_the_same_field(run):
    run(FIX)
    run("covariant in -o lean --xi 0.3 --beta 6 --low-memory")
    assert_array_equal(gf.load("lean"), gf.load("out"))


def test_the_files_of_an_ensemble_get_independent_lambdas(run, write, links):
    write("in2", reference.warm_links(links.shape[4:0:-1], seed=4))
    line = "covariant in in2 --output-dir fixed --xi 0.3 --beta 6 --save-lambda sources"
    run(line)
    first, second = (np.load(f"sources/{name}.lambda.npy") for name in ("in", "in2"))
    assert reference.covariant_theta(gf.load("fixed/in2"), second) < 1e-14
    assert abs(np.vdot(first, second)) < 0.1 * np.vdot(first, first).real
    written = Path("fixed/in").stat().st_mtime_ns
    run(line)
    assert Path("fixed/in").stat().st_mtime_ns == written


def test_measure_gives_both_parts_of_the_gluon(run, refused):
    run(FIX)
    facts = run("measure gluon out --json").json
    assert (facts["gauge"], facts["xi"]) == ("covariant", 0.3)
    for key, part, first in (("value", "transverse", 0), ("longitudinal", "longitudinal", 1)):
        expected = gf.gluon_propagator(gf.load("out"), polarisation=part).values
        assert_array_equal([point[key] for point in facts["points"][first:]], expected)
    assert facts["points"][0]["longitudinal"] is None
    assert "transverse      error   longitudinal" in run("measure gluon out").out
    assert "longitudinal_error" in run("measure gluon out --csv").out
    refused("measure ghost out", 1, "not symmetric")
    refused("measure gluon in --gauge covariant", 1, "no record of its Λ")
    run("covariant in -o other --xi 0.2 --beta 6")
    refused("measure gluon out other", 1, "ξ = 0.2", "ξ = 0.3")
    run("covariant in -o wider --xi 0.3 --beta 5")
    refused("measure gluon out wider", 1, "β = 5", "β = 6")


def test_an_output_that_loses_lambda_gets_a_warning(run):
    line = f"{FIX} --overwrite --format"
    for more in ("npy", "openqcd", "npy --transform-only", "npy --transform g.npy"):
        assert "holds no record of Λ" in run(f"{line} {more}").err
    for more in ("scidac", "npy --save-lambda l.npy", "npy --transform g.lime"):
        assert not run(f"{line} {more}").err


def test_a_start_with_another_lambda_gets_a_warning(run):
    run(f"{FIX} --seed 3 --transform g.lime")
    tighter = f"{FIX} --overwrite --start g.lime --tolerance 1e-18"
    assert "another Λ, with --seed 3" in run(tighter).err
    assert not run(f"{tighter} --seed 3").err


def test_copies_are_not_counted(run):
    """On this smooth field, all starts end on one Landau copy, and yet on different F."""
    assert "1 of 2 copies" in run("landau in -o landau --copies 2").out
    assert "distinct" not in run(f"{FIX} --copies 2").out


def test_the_help_has_what_applies_and_no_more(run):
    text = " ".join(filter(str.isascii, run("covariant --help").out.split()))  # without the frame
    assert "(t, z, y, x, N, N)" in text
    landau = run("landau --help").out
    for flag in ("--anneal-sweeps", "--boost", "--centre-flips", "--probability"):
        assert flag in landau
        assert flag not in text


def test_a_spoilt_key_is_named_as_the_cause(run):
    run(f"{FIX} --save-lambda l.npy")
    Path("spoilt").write_bytes(Path("out").read_bytes().replace(b"KEY = ", b"KEY = z", 1))
    assert "record of the fixing cannot be read" in run("verify spoilt", status=3).err
    run("verify spoilt --lambda l.npy")
