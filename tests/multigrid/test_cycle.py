"""The multigrid cycle in one process: against plain NumPy, as a matrix, and within the solvers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gaugefix as gf
from gaugefix.lattice import grid
from gaugefix.linalg.multigrid import Cycle
from gaugefix.solver.task import Task

import plain_multigrid
import reference


@pytest.mark.parametrize(
    ("colours", "extents", "axis", "weights"),
    [
        (3, (4, 6, 8, 10), 3, (1, 1, 1, 1)),
        (3, (5, 1, 2, 7), 0, (1, 1, 1, 1.5)),
        (3, (4, 4, 4, 6), 3, (1, 1, 1, 9)),  # only t is coarsened
        (2, (5, 4, 6), 2, (1, 1, 0.1)),  # t is not, and the coarse rows are padded
        (4, (41, 3), 1, (1, 1)),  # runs of one site
        (2, (270, 2), 1, (1, 1)),  # a long coarse line
        (3, (1, 1), 1, (1, 1)),
    ],
    ids=str,
)
def test_it_is_the_plain_cycle(layout_of, gauge, colours, extents, axis, weights):
    layout = layout_of(extents, lanes=16, threads=2, slice_axis=axis)
    per_slice = gauge == "coulomb"
    plain_multigrid.check(layout, per_slice, colours**2 - 1, weights, in_place=per_slice)


@pytest.fixture
def _every_lattice_is_large(monkeypatch):
    monkeypatch.setattr(grid, "MANY_NODES", 1)


@pytest.mark.usefixtures("_every_lattice_is_large")
def test_on_a_large_lattice_it_goes_one_level_further(layout_of, gauge):
    plain_multigrid.check(layout_of((8, 6, 5)), gauge == "coulomb", 3, (1, 1, 1.5), levels=2)


@pytest.mark.parametrize(("shape", "levels"), [((4, 6), 1), ((5, 7), 1), ((3, 2), 1), ((8, 6), 2)])
def test_it_is_symmetric_and_close_to_the_inverse_laplacian(layout_of, monkeypatch, shape, levels):
    """Each slice takes another point source, so together they give the matrix."""
    monkeypatch.setattr(grid, "MANY_NODES", 1 if levels == 2 else 2**25)
    sites = np.prod(shape)
    points = np.eye(sites).reshape(sites, *shape, 1).repeat(3, axis=-1)
    result, _ = plain_multigrid.ours(layout_of((*shape[::-1], sites)), points, per_slice=True)
    cycle = result[..., 1].reshape(sites, sites)
    assert_allclose(cycle, cycle.T, rtol=0, atol=2e-3)
    laplacian = sum(2 * points - np.roll(points, 1, a) - np.roll(points, -1, a) for a in (1, 2))
    constant, *others = np.sort(
        np.linalg.eigvals(cycle @ laplacian[..., 0].reshape(sites, -1)).real
    )
    assert abs(constant) < 1e-3
    assert 0.5 < min(others) <= max(others) < (1.1 if levels == 1 else 1.5)


def test_a_slice_depends_neither_on_the_others_nor_on_threads(layout_of, rng):
    extents, active = (4, 6, 8, 10), np.arange(10) % 3 > 0
    source = rng.standard_normal((*extents[::-1], 8))
    expected, expected_sums = plain_multigrid.ours(layout_of(extents, 16), source, True)
    source[~active] = np.nan
    result, sums = plain_multigrid.ours(layout_of(extents, 16, 3), source, True, active=active)
    assert_array_equal(result[active], expected[active])
    assert_array_equal(sums[active], expected_sums[active])
    assert not result[~active].any()


@pytest.mark.parametrize("method", ["lbfgs", "steepest-descent"])
def test_it_reaches_fouriers_maximum_about_as_soon(gauge, method):
    links = reference.warm_links((4, 6, 8, 10), seed=1)
    fourier, multigrid = (
        gf.fix(links, gauge, method=method, preconditioner=name, threads=2)
        for name in ("fourier", "multigrid")
    )
    thetas = reference.site_thetas(multigrid.links.to_numpy(), reference.fixed_directions(gauge))
    assert thetas.mean() < 1e-14
    assert multigrid.functional == pytest.approx(fourier.functional, abs=1e-12)
    # On so smooth a field 1/p̂² is all but exact, and only L-BFGS makes up for the difference.
    assert multigrid.iterations < (1.5 if method == "lbfgs" else 2) * fourier.iterations
    assert not np.array_equal(multigrid.links.to_numpy(), fourier.links.to_numpy())


@pytest.mark.parametrize(
    ("gauge", "extents", "options", "expected"),
    [
        ("landau", (48, 48, 48, 96), {}, "fourier"),
        ("landau", (64, 64, 64, 128), {}, "multigrid"),
        ("landau", (64, 64, 64, 128), {"method": "steepest-descent"}, "multigrid"),
        ("landau", (64, 64, 64, 128), {"method": "overrelaxation"}, None),
        ("landau", (64, 64, 64, 128), {"preconditioner": "fourier"}, "fourier"),
        ("landau", (64, 64, 64, 256), {"anisotropy": 3.5}, "fourier"),
        ("coulomb", (192, 192, 192, 384), {}, "fourier"),  # a slice needs only a few nodes
    ],
)
def test_it_is_the_default_where_a_system_spans_many_nodes(gauge, extents, options, expected):
    assert Task.named(gauge, **options).for_extents(extents).settings.preconditioner == expected


@pytest.mark.usefixtures("_every_lattice_is_large")
def test_as_the_default_it_is_recorded_and_serves_the_search_for_saddles(monkeypatch):
    cycles, apply = [], Cycle.__call__  # only a vector space calls a cycle whole
    monkeypatch.setattr(Cycle, "__call__", lambda *given: cycles.append(1) or apply(*given))
    result = gf.fix(-reference.unit_links((4, 4), colours=2), "landau")
    assert result.settings.preconditioner == "multigrid"
    assert cycles
    assert result.functional == pytest.approx(1)


def test_the_ghost_and_the_eigenvalue_do_not_depend_on_it(gauge):
    fixed = gf.fix(reference.warm_links((4, 6, 8, 10), seed=1), gauge).links
    fourier, multigrid = (
        [
            gf.faddeev_popov_eigenvalue(fixed, preconditioner=name),
            *gf.ghost_propagator(fixed, momenta=[(2, 0, 0, 0)], preconditioner=name).values,
        ]
        for name in ("fourier", "multigrid")
    )
    assert_allclose(multigrid, fourier, rtol=1e-9)
    assert multigrid != fourier
    with pytest.raises(gf.SettingsError, match="fourier, multigrid"):
        gf.faddeev_popov_eigenvalue(fixed, preconditioner="jacobi")
