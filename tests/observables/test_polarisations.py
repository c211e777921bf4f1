"""The parts of the gluon propagator, against projectors on the whole tensor."""

from functools import cache
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gaugefix as gf
from gaugefix.api.measuring import as_fixed, placed
from gaugefix.observables import gluon, spectra

import plain_propagators as plain
import reference

EXTENTS = (4, 4, 4, 4)
LINKS = reference.warm_links(EXTENTS, seed=1)
GAUGES = {
    "covariant": {"gauge": "covariant", "xi": 0.3, "beta": 6.0},
    "anisotropic": {"gauge": "landau", "anisotropy": 2.0},
    "coulomb": {"gauge": "coulomb"},
}


@cache
def fixed(name):
    return gf.fix(LINKS, **GAUGES[name])


@pytest.mark.parametrize(
    ("name", "polarisation"),
    [
        *(("covariant", x) for x in ("transverse", "longitudinal", "electric", "magnetic")),
        *(("anisotropic", x) for x in ("longitudinal", "electric", "magnetic", "temporal")),
        ("coulomb", "temporal"),
    ],
)
def test_each_part_is_a_projection_of_the_tensor(name, polarisation):
    links = fixed(name).links
    found = gf.gluon_propagator(links, polarisation=polarisation)
    directions = range(3 if name == "coulomb" else 4)
    weights = (1, 1, 1, 4 if name == "anisotropic" else 1)
    # A weight of its own keeps time from being exchanged with space.
    kinds = weights if polarisation in ("transverse", "longitudinal") else (1, 1, 1, 2)
    for k, count, value in zip(found.momenta, found.counts, found.values, strict=True):
        alike = plain.equivalents(EXTENTS, k, directions, kinds)
        sample = [
            plain.polarised(links.to_numpy(), q, polarisation, directions, weights) for q in alike
        ]
        assert count == len(alike)
        assert_allclose(value, np.mean(sample), rtol=1e-10, atol=1e-16)
    assert found.counts.sum() == 4 ** len(directions) - (polarisation == "longitudinal")


def test_parts_that_are_measured_together_share_their_transforms(monkeypatch):
    links, names = fixed("covariant").links, gluon.POLARISATIONS
    apart = [gf.gluon_propagator(links, polarisation=name).values for name in names]
    meant = {"gauge": None, "time_axis": None}
    field = as_fixed(*placed(links, None, None), spectra.bytes_per_site, meant, None, False)
    monkeypatch.setattr(spectra, "Plan", plans := mock.Mock(wraps=spectra.Plan))
    for (_, _, together), alone in zip(gluon.gluon(field, names), apart, strict=True):
        assert_array_equal(together, alone)
    assert plans.call_count == 2 * 4  # one for each axis, with and without time apart


def test_the_longitudinal_part_is_xi_g0_squared_over_p_squared():
    xi, beta = 0.3, 9.0
    fields = (gf.fix(LINKS, "covariant", xi=xi, beta=beta, seed=n).links for n in range(8))
    found = gf.average(gf.gluon_propagator(x, polarisation="longitudinal") for x in fields)
    ratios = found.p_squared * found.values / (xi * 6 / beta)
    gaussians = 8 * 8 * found.counts  # colours, fields and modes
    assert (np.abs(ratios - 1) < 4 * np.sqrt(2 / gaussians)).all()
    assert abs(np.average(ratios, weights=gaussians) - 1) < 4 * np.sqrt(2 / gaussians.sum())


def test_an_open_boundary_does_not_dilute_the_temporal_part():
    links = fixed("coulomb").links.to_numpy()
    opened = reference.with_boundary(links, 0)
    found = gf.gluon_propagator(opened, "coulomb", polarisation="temporal")
    assert_allclose(found.values[0], plain.polarised(links[:, :3], (0,) * 4, "temporal", range(3)))


def test_a_field_that_was_fixed_to_its_own_lambda_needs_it_again():
    drawn = fixed("covariant")
    bare = drawn.links.to_numpy()
    found = gf.gluon_propagator(bare, lambda_=drawn.lambda_)
    assert_allclose(found.values, gf.gluon_propagator(drawn.links).values, rtol=1e-14)
    with pytest.raises(gf.SettingsError, match="no record of its Λ"):
        gf.gluon_propagator(bare, "covariant")


def test_what_has_no_meaning_is_refused():
    for measure in (gf.ghost_propagator, gf.faddeev_popov_eigenvalue):
        with pytest.raises(gf.FieldError, match="not symmetric"):
            measure(fixed("covariant").links)
    with pytest.raises(gf.SettingsError, match="no electric"):
        gf.gluon_propagator(fixed("coulomb").links, polarisation="electric")
    with pytest.raises(gf.SettingsError, match="choose from transverse"):
        gf.gluon_propagator(LINKS, polarisation="circular")
    links = fixed("anisotropic").links
    with pytest.raises(gf.InputError, match="differ in their polarisation"):
        gf.average(gf.gluon_propagator(links, polarisation=x) for x in ("electric", "magnetic"))
