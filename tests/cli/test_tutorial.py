"""The tutorial, and the examples of the guides that it leads to."""

import csv
from pathlib import Path

from matplotlib import pyplot
from numpy.testing import assert_allclose

import gaugefix as gf

import reference
from pages import blocks_of, run


def in_python(page):
    names = {}
    exec("\n".join(blocks_of(page, "python")), names)
    return names


def test_the_shell_and_python_give_the_same_coupling():
    for block in blocks_of("tutorial.md", "sh"):
        run(block)
    assert reference.theta(gf.load("landau/cfg.8").array) < 1e-14
    for name in ("gluon.png", "coupling.png"):
        assert Path(name).read_bytes().startswith(b"\x89PNG")
    with open("coupling.csv", encoding="utf-8") as file:
        rows = [[float(row[x]) for x in ("value", "error")] for row in csv.DictReader(file)]
    alpha = in_python("tutorial.md")["alpha"]
    assert len(rows) > 3
    assert_allclose(rows, list(zip(alpha.values, alpha.errors, strict=True)), rtol=1e-5)


def test_the_page_on_the_library(capsys):
    names = in_python("library.md")
    pyplot.close("all")
    assert reference.theta(names["tight"].links.array) < 1e-20
    assert_allclose(names["again"], names["links"], atol=1e-13)
    assert "after 3" in capsys.readouterr().out


def test_the_page_on_propagators():
    names = in_python("measurements.md")
    saved = gf.Propagator.load("gluon.json")
    assert (saved.bin, saved.scale, saved.spacing) == (2, 4.0, names["spacing"])


def test_the_page_on_covariant_gauges():
    assert "longitudinal" in run(*blocks_of("covariant.md", "sh"))
    names = in_python("covariant.md")
    assert reference.covariant_theta(names["result"].links, names["lambda_"]) < 1e-14
