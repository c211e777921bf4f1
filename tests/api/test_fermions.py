"""Propagators under a gauge transformation, and the group that transformations form."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gaugefix as gf
from gaugefix.observables import fermions

import reference
from peaks import peak_of

SITES, SOURCE = (5, 2, 4, 3), (2, 3, 0, 4)


def noise(rng, *shape):
    return rng.standard_normal((*shape, 2)).view(complex)[..., 0]


def expected(g, s, source=None):
    sink = g.reshape(*g.shape[:-2], *[1] * (s.ndim - g.ndim), *g.shape[-2:]) @ s
    return sink if source is None else sink @ reference.dagger(g[source[::-1]])


@pytest.fixture
def g(rng):
    return reference.random_su3(SITES, rng)


@pytest.mark.parametrize(
    ("sites", "between", "colours", "dtype"),
    [
        (SITES, (4, 4), 3, np.complex128),
        (SITES, (4, 4), 3, np.complex64),
        ((3, 3, 3), (), 3, np.complex128),
        ((3, 5), (2, 2), 2, np.complex64),
        ((3, 2, 5), (7,), 5, np.complex128),
    ],
)
def test_both_ends_rotate_or_the_sink_alone(rng, sites, between, colours, dtype):
    g = reference.random_su3(sites, rng, colours=colours)
    s = noise(rng, *sites, *between, colours, colours).astype(dtype)
    before = s.copy()
    for source in (None, (sites[-1] - 1, *[1] * (len(sites) - 2), 0)):
        found = gf.Transform(g).rotate_propagator(s, source)
        assert (found.dtype, found.shape) == (dtype, s.shape)
        assert_allclose(found, expected(g, s, source), rtol=0, atol=20 * np.finfo(dtype).eps)
    assert_array_equal(s, before)


def scalar_propagator(links, source):
    """The solution of (m² − D²) S = δ(x − source), from the dense matrix."""
    sites = links.shape[1:-2]
    unit = np.eye(3 * np.prod(sites)).reshape(*sites, 3, -1)
    hops = sum(
        u @ reference.up(unit, mu) + reference.down(reference.dagger(u) @ unit, mu)
        for mu, u in enumerate(links)
    )
    inverse = np.linalg.inv((8.1 * unit - hops).reshape(unit.shape[-1], -1))
    return inverse.reshape(*sites, 3, *sites, 3)[..., *source[::-1], :]


def test_a_rotated_propagator_is_the_one_solved_on_the_rotated_links(g):
    links = reference.warm_links(SITES[::-1], seed=1)
    before, after = (scalar_propagator(u, SOURCE) for u in (links, reference.rotate(links, g)))
    assert abs(after - before).max() > 1e-2
    assert_allclose(gf.Transform(g).rotate_propagator(before, source=SOURCE), after, atol=1e-13)


@pytest.mark.parametrize(
    "form",
    [np.real, np.asfortranarray, lambda s: s[..., ::2, :, :], lambda s: s.astype(">c16")],
    ids=["real", "fortran", "strided", "big-endian"],
)
def test_any_array_of_numbers_will_do(g, rng, form):
    s = form(noise(rng, *SITES, 4, 3, 3))
    found = gf.Transform(g).rotate_propagator(s, np.array(SOURCE))
    assert_allclose(found, expected(g, s, SOURCE), rtol=0, atol=1e-14)


def test_slabs_join_up(g, rng, monkeypatch):
    monkeypatch.setitem(fermions._ENTRIES_IN_A_SLAB, "cpu", 50)
    s = noise(rng, *SITES, 7, 3, 3)
    found = gf.Transform(g).rotate_propagator(s, SOURCE)
    assert_allclose(found, expected(g, s, SOURCE), rtol=0, atol=1e-14)


@pytest.mark.parametrize("order", "CF")
def test_little_memory_is_needed_beyond_the_result(rng, order):
    g = gf.Transform(reference.random_su3((32, 4, 4, 8), rng))
    s = np.ones((32, 4, 4, 8, 4, 4, 3, 3), np.complex64, order)
    peak = peak_of(lambda: g.rotate_propagator(s, (0, 0, 0, 0)))
    assert s.nbytes < peak < 1.3 * s.nbytes


@pytest.mark.parametrize(
    "source", [(3, 0, 0, 0), (0, 0, 0, -1), (0, 0, 0), (0.0, 0, 0, 0), 0, "0000"]
)
def test_a_source_must_be_a_site(g, source):
    with pytest.raises(gf.SettingsError, match=r"site \(x, y, z, t\) of the 3.4.2.5"):
        gf.Transform(g).rotate_propagator(g, source)


@pytest.mark.parametrize("shape", [(*SITES, 3), (*SITES, 4, 3), (*SITES[::-1], 3, 3), (3, 3)])
def test_a_propagator_must_fit(g, shape):
    with pytest.raises(gf.FieldError, match="shape"):
        gf.Transform(g).rotate_propagator(np.zeros(shape))


def test_vectors_that_look_like_a_propagator_are_rotated_with_a_warning(g, rng):
    s, rotate = noise(rng, *SITES, 3, 3), gf.Transform(g).rotate_vectors
    with pytest.warns(UserWarning, match="rotate_propagator") as caught:
        found = rotate(s)
    assert caught[0].filename == __file__
    assert_allclose(found, s @ g.swapaxes(-1, -2), atol=1e-14)
    assert_array_equal(rotate(s[..., None, :])[..., 0, :], found)
    assert_array_equal(rotate(s[..., 0, :]), found[..., 0, :])  # x is as long as a colour axis


def test_a_product_applies_its_right_factor_first(g, rng):
    links, h = reference.warm_links(SITES[::-1], seed=1), reference.random_su3(SITES, rng)
    found = (gf.Transform(g) @ gf.Transform(h)).apply(links).to_numpy()
    assert_allclose(found, reference.rotate(reference.rotate(links, h), g), atol=1e-13)


def test_the_inverse_undoes_a_fixing_and_claims_nothing(links):
    result = gf.fix(links, "landau")
    g, inverse = result.transform, result.transform.inverse()
    assert_allclose(inverse.apply(result.links).to_numpy(), links, atol=1e-12)
    assert g.metadata.fixing
    assert not inverse.metadata.fixing
    assert not (g @ g).metadata.fixing


def test_the_coarser_precision_is_remembered(g):
    fine, coarse = gf.Transform(g), gf.Transform(g.astype(np.complex64))
    made = fine @ fine, fine @ coarse, coarse @ fine, coarse.inverse()
    assert [h.precision for h in made] == [64, 32, 32, 32]


def test_factors_must_match(g, rng):
    with pytest.raises(gf.FieldError, match="extents"):
        gf.Transform(g) @ gf.Transform(g[:2])
    with pytest.raises(gf.FieldError, match=r"SU\(2\)"):
        gf.Transform(g) @ gf.Transform(reference.random_su3(SITES, rng, colours=2))
    links = reference.unit_links(SITES[::-1])
    for other in (gf.GaugeField(links), links, g):
        with pytest.raises(TypeError, match=r"g\.apply\(links\)"):
            gf.Transform(g) @ other
