"""The ghost propagator's block solver at its full width, against the dense matrix."""

from functools import cache

import numpy as np
import pytest

import gaugefix as gf
from gaugefix.linalg import schur

import plain_propagators as plain
import reference

EXTENTS = (12, 12)  # enough sites for all six sources of SU(2) at once


@cache
def rough():
    """Near the Gribov horizon, where single precision alone would not reach the residual."""
    links = gf.fix(reference.warm_links(EXTENTS, seed=3, spread=3, colours=2), "landau").links
    return links, plain.spectrum(links.to_numpy(), (0, 1))


@pytest.mark.parametrize("preconditioner", ["fourier", "multigrid"])
def test_the_error_is_of_second_order_in_the_residual(preconditioner):
    links, spectrum = rough()
    momenta = [(1, 0), (3, 2), (6, 6)]  # the last has no sine, and so an odd number of sources
    ghost = gf.ghost_propagator(links, momenta=momenta, preconditioner=preconditioner)
    expected = [plain.ghost(EXTENTS, *spectrum, k) for k in momenta]
    assert ghost.values == pytest.approx(expected, rel=1e-11, abs=0)


def test_sixteen_sources_of_su3_at_once_on_the_two_parities(monkeypatch):
    monkeypatch.setattr("gaugefix.observables.ghost_solver.Unreduced", pytest.fail)
    extents, k = (16, 32), (1, 3)  # the fewest sites that have room for them
    links = gf.fix(reference.warm_links(extents, seed=3, spread=1), "landau").links
    m = plain.faddeev_popov(links.to_numpy(), (0, 1))
    constants = np.kron(np.full((512, 512), 1 / 512), np.eye(8))
    wave = plain.wave(extents, k).reshape(-1, 1)
    sources = np.kron(np.hstack([wave.real, wave.imag]), np.eye(8))
    expected = np.sum(sources * np.linalg.solve(m + constants, sources)) / len(m)
    assert gf.ghost_propagator(links, momenta=k).values == pytest.approx([expected], rel=1e-9)


def test_a_block_needs_fewer_iterations_than_one_source(monkeypatch):
    options = {"momenta": (1, 0), "max_iterations": 28}
    gf.ghost_propagator(rough()[0], **options)
    monkeypatch.setattr("gaugefix.linalg.equations._WIDEST", 1)
    with pytest.raises(gf.ConvergenceError, match="did not converge"):
        gf.ghost_propagator(rough()[0], **options)


def test_a_site_with_negative_curvature_is_not_eliminated(monkeypatch):
    """Unit links after g = −1 at one site. The field is stationary, but F is least there."""
    links = reference.unit_links(EXTENTS, colours=2)
    links[:, 1, 1] = links[0, 1, 0] = links[1, 0, 1] = -np.eye(2)
    monkeypatch.setattr(schur, "SchurComplement", pytest.fail)
    with pytest.raises(gf.ConvergenceError, match="negative curvature"):
        gf.ghost_propagator(links, "landau", momenta=(1, 0))


def test_sources_that_finish_at_different_times():
    """Abelian links leave one colour free, and its sources are solved in the first iteration."""
    angles = np.zeros((2, *EXTENTS, 3))
    angles[0, ..., 2] = np.random.default_rng(2).normal(scale=0.3, size=(EXTENTS[1], 1))
    links = reference.exponential(reference.algebra_matrix(angles))
    expected = plain.ghost(EXTENTS, *plain.spectrum(links, (0, 1)), (1, 2))
    ghost = gf.ghost_propagator(links, "landau", momenta=(1, 2))
    assert ghost.values == pytest.approx([expected], rel=1e-11, abs=0)
