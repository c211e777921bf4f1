"""Temporal gauge, the residual gauge and anisotropy."""

from functools import reduce

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gaugefix as gf

import reference


@pytest.mark.parametrize(("axis", "sign"), [(3, 1), (3, -1), (3, 0), (0, 1)])
def test_temporal_gauge_leaves_the_polyakov_loop_on_the_last_slice(links, axis, sign):
    links = reference.with_boundary(links, sign)
    result = gf.fix(links, "temporal", time_axis=axis)

    after = result.links.to_numpy()
    assert_allclose(after, reference.rotate(links, result.transform.to_numpy()), atol=1e-13)
    old, new = (np.moveaxis(u[axis], 3 - axis, 0) for u in (links, after))
    assert np.abs(new[:-1] - np.eye(3)).max() < 1e-14
    assert_allclose(new[-1], reduce(np.matmul, old), atol=1e-13)
    assert (result.converged, result.iterations) == (True, 0)
    assert gf.verify(result.links).ok
    assert not gf.verify(links, "temporal", time_axis=axis).ok


def test_temporal_gauge_is_exact_for_links_that_were_rounded(links):
    assert gf.fix(links.astype(np.complex64), "temporal", tolerance=1e-25).theta < 1e-25


def test_centre_elements_are_not_in_temporal_gauge():
    links = reference.unit_links((4, 4, 4, 8))
    links[3] *= np.exp(2j * np.pi / 3)
    assert not gf.verify(links, "temporal").ok
    assert gf.fix(links, "temporal").functional == pytest.approx(1, abs=1e-14)


def ring(links):
    """θ and F of the mean time links."""
    q = links[3].mean(axis=(1, 2, 3))
    d = np.roll(q, 1, 0) - q
    delta = reference.traceless(d - reference.dagger(d))
    return np.sum(np.abs(delta) ** 2) / (3 * len(q)), reference.trace(q).real.mean() / 3


@pytest.mark.parametrize("sign", [1, -1, 0])
def test_the_residual_gauge_raises_the_time_links_and_leaves_theta(links, assert_fixed, sign):
    links = reference.with_boundary(links, sign)
    plain, result = (gf.fix(links, "coulomb", residual=wanted) for wanted in (False, True))

    assert_fixed(result, links, sign=sign)
    assert_allclose(result.slice_thetas, plain.slice_thetas, rtol=1e-6)
    turn = result.transform.to_numpy() @ reference.dagger(plain.transform.to_numpy())
    assert np.abs(turn - turn[:, :1, :1, :1]).max() < 1e-13
    before, after = (ring(reference.with_boundary(r.links.array, sign)) for r in (plain, result))
    assert after[0] < 1e-18 < 1e-4 < before[0]
    assert after[1] > before[1]
    assert result.residual_functional == pytest.approx(after[1], abs=1e-14)


def test_the_residual_gauge_does_not_wind_around_the_ring(rng):
    turns = reference.random_su3((1, 8, 1, 1, 1), rng)[0]
    links = reference.rotate(
        reference.unit_links((4, 4, 4, 8)), np.broadcast_to(turns, (8, 4, 4, 4, 3, 3))
    )
    assert gf.fix(links, "coulomb", residual=True).residual_functional == pytest.approx(1)


def test_the_residual_gauge_converges_on_random_links():
    result = gf.fix(gf.generate((4, 4, 4, 8), "random"), "coulomb", residual=True)
    assert ring(result.links.array)[0] < 1e-18


@pytest.mark.parametrize("method", ["lbfgs", "overrelaxation", "steepest-descent"])
def test_anisotropy_weights_the_time_direction(links, method):
    result = gf.fix(links, "landau", anisotropy=2.0, method=method)

    weighted = result.links.to_numpy() * np.reshape([1, 1, 1, 4], (4, 1, 1, 1, 1, 1, 1))
    assert reference.theta(weighted) < 1e-14 < 1e-3 < reference.theta(result.links.array)
    assert result.theta == pytest.approx(reference.theta(weighted), rel=1e-5, abs=0)
    assert result.functional == pytest.approx(reference.functional(weighted) * 4 / 7, abs=1e-14)
    assert gf.verify(result.links).ok
    assert gf.verify(result.links.array, anisotropy=2.0).ok
    assert not gf.verify(result.links.array, "landau").ok


def test_the_preconditioner_follows_the_anisotropy():
    smooth = gf.fix(reference.warm_links((4, 4, 4, 8), seed=1, spread=0.003), "landau").links
    assert gf.fix(smooth, "landau", anisotropy=2.0, tolerance=1e-10).iterations <= 5


@pytest.mark.parametrize(
    ("gauge", "options", "message"),
    [
        ("coulomb", {"anisotropy": 2}, "belongs to Landau"),
        ("landau", {"anisotropy": 0}, "`anisotropy` must be"),
        ("landau", {"residual": True}, "belongs to Coulomb"),
        ("temporal", {"copies": 2}, "has no `copies`"),
        ("temporal", {"snapshots": [1e-3]}, "no `snapshots`"),
        ("landau", {"snapshots": [1e-15]}, "1e-14 or more"),
        ("landau", {"snapshots": [1e-3], "tolerance": 0}, "above 0"),
        ("landau", {"keep": "best"}, "belongs to `copies`"),
        ("landau", {"copies": 2, "keep": "all"}, "each_copy"),
        ("landau", {"copies": 0}, "`copies` must be"),
        ("landau", {"probability": 0.5}, "belongs to `method='stochastic-relaxation'`"),
    ],
)
def test_settings_that_do_not_go_together_are_refused(links, gauge, options, message):
    with pytest.raises(gf.SettingsError, match=message):
        gf.fix(links, gauge, **options)
