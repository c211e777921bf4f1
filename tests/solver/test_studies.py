"""Snapshots, Gribov copies, annealing and checkpoints."""

import signal

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gaugefix as gf
from gaugefix.solver.annealing import COLDEST

import reference


@pytest.fixture(scope="module")
def rough():
    """It has many Gribov copies."""
    return gf.generate((4, 4, 4, 8), "random", seed=3).to_numpy()


def test_snapshots_hold_g_as_each_theta_is_first_reached(links, gauge):
    plain = gf.fix(links, gauge)
    result = gf.fix(links, gauge, snapshots=[1e-12, 1e-4, 1e-8, 1e-10])

    assert_array_equal(result.links.array, plain.links.array)
    assert [snapshot.level for snapshot in result.snapshots] == [1e-4, 1e-8, 1e-10, 1e-12]
    for snapshot in result.snapshots:
        rotated = reference.rotate(links, snapshot.transform.array)
        theta = reference.worst_theta(rotated, gauge)
        assert snapshot.level / 30 < theta <= snapshot.level
        assert snapshot.theta == pytest.approx(theta, rel=1e-6, abs=0)
        if gauge == "landau":
            first = next(step for step in plain.history if step.theta <= snapshot.level)
            assert abs(snapshot.iteration - first.iteration) <= 1
        else:
            assert reference.coulomb_thetas(rotated).min() > snapshot.level / 100


def test_the_best_copy_is_kept_slice_by_slice(rough, gauge, assert_fixed):
    every = []
    best = gf.fix(rough, gauge, copies=4, seed=5, each_copy=lambda _, copy: every.append(copy))

    for result in (best, *every):
        assert_fixed(result, rough)
    functionals = [copy.functional for copy in best.copies]
    assert functionals == [result.functional for result in every]
    assert np.ptp(functionals) > 1e-5
    if gauge == "landau":
        assert best.kept == (np.argmax(functionals),)
        assert_array_equal(best.links.array, every[best.kept[0]].links.array)
    else:
        assert len(set(best.kept)) > 1
        assert best.functional > max(functionals)
        for time, number in enumerate(best.kept):
            traces = [reference.functional(r.links.array[:, time, None], range(3)) for r in every]
            assert traces[number] == pytest.approx(max(traces), abs=1e-14)
            assert_array_equal(best.transform.array[time], every[number].transform.array[time])

    worst = gf.fix(rough, gauge, copies=4, seed=5, keep="worst")
    assert_fixed(worst, rough)
    systems = [(slice(None),)] if gauge == "landau" else [(time, None) for time in range(8)]
    directions = reference.fixed_directions(gauge)
    for system, number, distinct in zip(systems, worst.kept, worst.distinct_copies, strict=True):
        traces = [reference.functional(r.links.array[:, *system], directions) for r in every]
        assert traces[number] == pytest.approx(min(traces), abs=1e-14)
        assert_array_equal(worst.transform.array[system], every[number].transform.array[system])
        assert distinct == len(set(np.round(traces, 8)))
    assert worst.iterations == worst.copies[np.argmin(functionals)].iterations

    first = gf.fix(rough, gauge, copies=2, seed=5, keep="first")
    assert [copy.functional for copy in first.copies] == functionals[:2]
    assert_array_equal(first.links.array, every[0].links.array)
    assert gf.fix(rough, gauge, copies=1, seed=6).functional != functionals[0]


@pytest.mark.parametrize("tolerance", [1e-14, 1e-7])
def test_ascents_that_end_on_one_maximum_count_as_one_copy(links, tolerance):
    result = gf.fix(links, "landau", copies=4, tolerance=tolerance)
    tight = [copy.functional for copy in gf.fix(links, "landau", copies=4).copies]
    assert result.distinct_copies == (len(set(np.round(tight, 8))),) < (4,)
    assert result.copy_resolution == pytest.approx(64 * tolerance + 1e-12, abs=0)


@pytest.mark.parametrize(
    ("gauge", "method"),
    [("landau", "overrelaxation"), ("coulomb", "overrelaxation"), ("coulomb", "lbfgs")],
)
def test_a_snapshot_in_the_change_of_f_is_where_such_a_run_would_end(links, gauge, method):
    options = {"method": method, "stop": "change"}
    result = gf.fix(links, gauge, tolerance=1e-12, snapshots=[1e-4, 1e-9, 1e-12], **options)
    for snapshot in result.snapshots:
        alone = gf.fix(links, gauge, tolerance=snapshot.level, **options)
        assert snapshot.iteration == alone.iterations
        assert np.abs(snapshot.transform.array - alone.transform.array).max() < 1e-12
        assert snapshot.transform.metadata.fixing["stop"] == "change"
        if method == "overrelaxation":
            changes = [abs(step.change) for step in result.history[: snapshot.iteration + 1]]
            assert changes[-1] < snapshot.level <= min(changes[1:-1])


def test_copies_combine_with_snapshots_and_the_residual_gauge(rough, assert_fixed):
    result = gf.fix(rough, "coulomb", copies=3, snapshots=[1e-9], residual=True)
    assert_fixed(result, rough)
    (snapshot,) = result.snapshots
    assert 1e-11 < snapshot.theta <= 1e-9
    assert snapshot.functional == pytest.approx(result.functional, abs=1e-7)
    assert result.residual_theta < 1e-18


def test_merged_copies_go_back_for_more_if_they_round_above_the_tolerance(links):
    options = {"copies": 2, "residual": True, "output_precision": 32, "tolerance": 4e-15}
    for seed in range(12):
        result = gf.fix(links, "coulomb", seed=seed, **options)
        assert reference.worst_theta(result.links.array, "coulomb") <= 4e-15


def test_annealing_finds_higher_copies(rough):
    plain, annealed = (gf.fix(rough, "landau", copies=8, anneal=wanted) for wanted in (False, True))
    before, after = (np.mean([copy.functional for copy in r.copies]) for r in (plain, annealed))
    assert after > before + 1e-4


def test_annealing_ends_in_equilibrium_at_its_last_temperature(links, gauge, assert_fixed):
    """Each of a site's eight modes then holds T/2."""
    warm = gf.fix(links, gauge, anneal=True, tolerance=0, max_iterations=0)
    cold = gf.fix(links, gauge, anneal=True)
    assert_fixed(cold, links)
    assert cold.functional - warm.functional == pytest.approx(4 * COLDEST, rel=0.15)


def test_stochastic_relaxation_reflects_as_often_as_it_is_told(links):
    def after_a_sweep(method, **options):
        return gf.fix(links, "landau", method=method, tolerance=0, max_iterations=1, **options)

    plain = after_a_sweep("overrelaxation", boost=1)
    never, half, always = (
        after_a_sweep("stochastic-relaxation", probability=p) for p in (0, 0.5, 1 - 1e-9)
    )
    assert_allclose(never.links.array, plain.links.array, atol=1e-12)
    assert always.functional == pytest.approx(reference.functional(links), abs=1e-12)
    assert np.abs(always.links.array - links).max() > 0.1
    assert always.functional < half.functional < never.functional


def test_stochastic_relaxation_converges(links, gauge, assert_fixed):
    assert_fixed(gf.fix(links, gauge, method="stochastic-relaxation"), links)


class StoppedError(Exception):
    pass


@pytest.fixture
def stop_after():
    """Makes a `progress` that sends SIGTERM at its n-th call. The signal raises StoppedError."""

    def stop(*_):
        raise StoppedError

    def make(count):
        calls = iter(range(count, -(10**6), -1))
        return lambda _: next(calls) or signal.raise_signal(signal.SIGTERM)

    before = signal.signal(signal.SIGTERM, stop)
    yield make
    assert signal.signal(signal.SIGTERM, before) is stop


@pytest.mark.parametrize("moment", [0, 5, 22])
def test_a_checkpoint_goes_on_where_the_signal_came(links, gauge, tmp_path, stop_after, moment):
    options = {"checkpoint": tmp_path / "saved", "snapshots": [1e3, 1e-12], "tolerance": 1e-24}
    whole = gf.fix(links, gauge, **options)
    with pytest.raises(StoppedError):
        gf.fix(links, gauge, progress=stop_after(moment), **options)
    resumed = gf.fix(links, gauge, **options)

    assert resumed.history[0].iteration == moment
    assert resumed.history[0].functional == pytest.approx(whole.history[moment].functional, 1e-6)
    assert reference.worst_theta(resumed.links.array, gauge) < 1e-24
    assert resumed.snapshots[0].iteration == whole.snapshots[0].iteration
    assert resumed.snapshots[0].theta == pytest.approx(whole.snapshots[0].theta, rel=1e-3)
    assert not list(tmp_path.iterdir())


def test_a_checkpoint_keeps_finished_copies(rough, tmp_path, stop_after):
    def run(**options):
        every = {}
        options |= {"copies": 3, "anneal_sweeps": 5, "each_copy": every.__setitem__}
        return gf.fix(rough, "coulomb", checkpoint=tmp_path / "saved", **options), every

    whole, expected = run()
    with pytest.raises(StoppedError):
        run(progress=stop_after(sum(copy.iterations + 1 for copy in whole.copies) - 5))
    steps = []
    resumed, every = run(progress=steps.append)

    assert len(steps) < 30
    assert resumed.copies[:2] == whole.copies[:2]
    assert_allclose(resumed.functional, whole.functional, atol=1e-12)
    for number in (0, 1):
        assert_array_equal(every[number].links.array, expected[number].links.array)
    assert not list(tmp_path.iterdir())


def test_a_checkpoint_is_only_for_its_own_job(links, rough, tmp_path):
    path = tmp_path / "saved"
    options = {"checkpoint": path}
    with pytest.raises(gf.ConvergenceError):
        gf.fix(links, "landau", max_iterations=3, **options)
    saved = path.read_bytes()
    x_and_y_swapped = links[[1, 0, 2, 3]].swapaxes(3, 4)
    moved = [np.roll(links, 1, axis) for axis in range(1, 5)]
    for other in (rough, links.conj(), x_and_y_swapped, *moved):
        with pytest.raises(gf.InputError, match="another field"):
            gf.fix(other, "landau", **options)
    with pytest.raises(gf.InputError, match="gauge landau, not coulomb"):
        gf.fix(links, "coulomb", **options)
    for content, cause in [
        (saved[:-1], "damaged"),
        (saved[:5000], "truncated"),
        (saved[:5000] + bytes([saved[5000] ^ 1]) + saved[5001:], "damaged"),
        (saved.replace(b'"iterations": 3', b'"iterations": 4'), "damaged"),
        (saved.replace(b"checkpoint 2", b"checkpoint 3"), "later gaugefix"),
        (b"my thesis", "not a gaugefix checkpoint"),
    ]:
        path.write_bytes(content)
        with pytest.raises(gf.FormatError, match=cause):
            gf.fix(links, "landau", **options)
        assert path.read_bytes() == content
    path.write_bytes(saved)
    assert gf.fix(links, "landau", checkpoint=path).history[0].iteration == 3
