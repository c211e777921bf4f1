"""Bars, displays and plots."""

import re
import sys
from dataclasses import replace
from types import SimpleNamespace
from xml.etree import ElementTree

import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal

import gaugefix as gf

import reference

LINKS = reference.warm_links((4, 4, 4, 8), seed=1)


@pytest.fixture(scope="module")
def result():
    return gf.fix(LINKS, "landau")


@pytest.fixture(autouse=True)
def _no_figure_stays_open():
    yield
    pyplot.close("all")


def cells(thing):
    page = ElementTree.fromstring(f"<div>{thing._repr_html_()}</div>")
    return page.find("b").text, [[cell.text for cell in row] for row in page.iter("tr")]


def test_a_terminal_sees_the_bar_move_and_the_result_is_the_same(result, capsys, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    assert_array_equal(gf.fix(LINKS, "landau", progress=True).links, result.links)
    out, err = capsys.readouterr()
    shown = re.findall(r"iteration (\d+)", err)
    assert (out, shown[0], shown[-1]) == ("", "0", str(result.iterations))


def test_a_log_gets_one_line_even_from_a_failure(capsys):
    with pytest.raises(gf.ConvergenceError):
        gf.fix(LINKS, "landau", max_iterations=3, progress=True)
    assert re.fullmatch(r"Landau gauge .* iteration 3\n", capsys.readouterr().err)
    gf.generate((4, 4), beta=2.0, colours=2, sweeps=3, progress=True)
    assert re.fullmatch(r"Generating .* sweep 3 of 3\n", capsys.readouterr().err)


@pytest.mark.parametrize("name", ["landau", "temporal"])
def test_a_notebook_gets_one_output_that_is_updated(name, monkeypatch, capsys):
    outputs = []

    def display(first, raw, display_id):
        outputs.append(frames := [first])
        return SimpleNamespace(update=lambda frame, raw: frames.append(frame))

    ipython = SimpleNamespace(get_ipython=lambda: SimpleNamespace(kernel=1))
    monkeypatch.setitem(sys.modules, "IPython", ipython)
    monkeypatch.setitem(sys.modules, "IPython.display", SimpleNamespace(display=display))
    gf.fix(LINKS, name, progress=True)
    (frames,) = outputs
    values = [float(re.search(r'value="(.*?)"', frame["text/html"])[1]) for frame in frames]
    assert (values[0], values[-1], sorted(values)) == (0, 1, values)
    assert capsys.readouterr() == ("", "")


def test_a_result_shows_its_evidence(result):
    title, rows = cells(result)
    assert title == "SU(3) field on 4×4×4×8, in Landau gauge"
    assert_allclose(float(dict(rows)["θ"]), reference.theta(result.links.array), rtol=1e-3)
    assert dict(rows)["converged"].startswith("yes")
    unfinished = gf.fix(LINKS, "landau", tolerance=0, max_iterations=2)
    assert dict(cells(unfinished)[1])["converged"].startswith("no")
    assert len(result._repr_mimebundle_()["text/plain"].splitlines()) == 1 + len(rows)


def test_a_result_plots_its_history_or_its_copies(result):
    course, tolerance = result.plot().lines
    assert_array_equal(course.get_ydata(), [step.theta for step in result.history])
    assert tolerance.get_ydata()[0] == 1e-14
    several, axes = gf.fix(LINKS, "landau", copies=2), pyplot.subplots()[1]
    assert several.plot(axes) is axes
    assert_array_equal(axes.lines[0].get_ydata(), [copy.functional for copy in several.copies])


def test_a_propagator_shows_its_first_rows_and_shares_axes_with_another(result):
    one = gf.gluon_propagator(result.links)
    two = gf.average([one, replace(one, samples=3 * one.samples)])
    title, rows = cells(two)
    assert title.endswith("4×4×4×8, 2 fields")
    assert_allclose(
        [*map(float, rows[1][2].split("±"))], [2 * one.values[0], one.values[0]], rtol=0.05
    )
    assert rows[-1][0] == f"and {len(one.momenta) - 6} more"

    _, dressing = two.plot(one.plot(label="one"), label="two")
    for drawn, factor in zip(dressing.containers, (1, 2), strict=True):
        assert_allclose(drawn[0].get_ydata().astype(float), factor * one.p_squared * one.values)
    with pytest.raises(gf.SettingsError, match="a pair"):
        one.plot(dressing)


def test_a_missing_extra_is_named(result, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "matplotlib", None)
        with pytest.raises(gf.ResourceError, match="extra 'plot'"):
            result.plot()
