"""Other programs' files, and what those programs made of them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gaugefix as gf

import reference
import samples

pytestmark = samples.needed

TRANSFORMATION = "chroma-gtransf.scidac"
NOT_SU3 = ["milc-5p7-sf.milc", "milc-fatlinks.scidac"]
FIELDS = [name for name in samples.READABLE if name != TRANSFORMATION]


def extents_for(name):
    return (4, 4, 4, 4) if name == "julia-4444.ildg" else None


def load(name, **options):
    return gf.load(samples.path(name), extents=extents_for(name), **options)


@pytest.mark.parametrize("name", FIELDS)
def test_info_gives_the_manifests_values(name):
    facts, known = gf.info(samples.path(name), extents=extents_for(name)), samples.MANIFEST[name]
    assert (facts.format, list(facts.extents)) == (known["format"].lower(), known["extents"])
    assert (facts.checksum, facts.precision) == (known["checksum"], known["precision"])
    for key in ("plaquette", "link_trace", "landau_theta", "coulomb_theta", "coulomb_theta_mean"):
        assert getattr(facts, key) == pytest.approx(known[key], rel=1e-9), key


@pytest.mark.parametrize("name", [name for name in FIELDS if name not in NOT_SU3])
def test_every_su3_sample_is_fixed_with_the_defaults(name, gauge, path):
    field = load(name)
    result = gf.fix(field, gauge)
    result.links.save(path)
    stored = gf.load(path).to_numpy()
    rotated = reference.rotate(field.to_numpy(), result.transform)
    assert np.abs(stored - rotated).max() < (1e-12 if field.precision == 64 else 1e-7)
    sign = -1 if name == "quda-l8t4.scidac" else 1
    assert (result.boundaries[3] == "antiperiodic") == (sign == -1)
    assert reference.worst_theta(reference.with_boundary(stored, sign), gauge) <= 1e-14


@pytest.mark.parametrize("name", samples.MORE)
def test_the_further_samples_give_their_values_and_are_fixed(name, path):
    known = samples.MORE[name]
    facts = gf.info(samples.path(name), extents=known["extents"])
    for key in ("colours", "precision", "plaquette", "link_trace", "landau_theta", "coulomb_theta"):
        assert getattr(facts, key) == pytest.approx(known[key], rel=1e-9, abs=1e-22), key
    field = gf.load(samples.path(name), extents=known["extents"])
    result = gf.fix(field, "landau")
    result.links.save(path)
    stored, rotated = gf.load(path).to_numpy(), reference.rotate(field.array, result.transform)
    assert np.abs(stored - rotated).max() < (1e-12 if field.precision == 64 else 1e-7)
    assert reference.theta(stored) <= 1e-14


@pytest.mark.parametrize("name", NOT_SU3)
def test_samples_outside_su3_are_refused(name, gauge):
    with pytest.raises(gf.FieldError, match=r"at site \(.*\) is .* from SU\(3\)"):
        gf.fix(load(name, ignore_checksum=True), gauge)


def test_samples_that_need_an_option_name_it():
    with pytest.raises(gf.ChecksumError, match="`ignore_checksum=True`"):
        load("milc-5p7-sf.milc")
    with pytest.raises(gf.GaugefixError, match="`extents="):
        gf.load(samples.path("julia-4444.ildg"))


def test_chromas_transformation_gives_chromas_fixed_field():
    original, fixed = load("chroma-input.nersc"), load("chroma-gfix.scidac")
    g = gf.load_transform(samples.path(TRANSFORMATION))
    assert_allclose(g.apply(original), fixed, rtol=0, atol=6e-7)
    verdict = gf.verify(fixed, tolerance=1e-4, original=original, transform=g)
    assert (verdict.ok, verdict.gauge) == (True, "coulomb")


def test_we_reach_the_maximum_that_chroma_was_approaching(method):
    original = load("chroma-input.nersc")
    tightened = gf.fix(original, "coulomb", start=gf.load_transform(samples.path(TRANSFORMATION)))
    theirs = reference.functional(load("chroma-gfix.scidac").to_numpy(), range(3))
    assert tightened.functional == pytest.approx(theirs, abs=2e-6)
    ours = gf.fix(original, "coulomb", method=method)
    assert ours.functional == pytest.approx(tightened.functional, abs=1e-12)


@pytest.mark.parametrize(
    ("name", "boost", "stop", "tolerance", "functional", "accuracy"),
    [
        ("milc-l4444.milc", 1.5, "change", 1e-7, 0.8940513, 2e-6),
        ("milc-l4448.milc", 1.5, "change", 1e-7, 0.862916, 2e-6),
        ("milc-l8888.milc", 1.8, "change", 2e-6, 0.877264, 2e-6),
        ("milc-l8888.milc", 1.8, "theta", 1e-14, 0.87729466, 1e-8),
    ],
)
def test_milcs_published_functionals(name, boost, stop, tolerance, functional, accuracy):
    options = {"method": "overrelaxation", "first_parity": "odd", "boost": boost}
    result = gf.fix(load(name), "coulomb", **options, stop=stop, tolerance=tolerance)
    assert result.functional == pytest.approx(functional, abs=accuracy)
    if tolerance == 2e-6:
        assert result.slice_thetas.mean() == pytest.approx(2.6e-4, rel=0.05)


# Sweeps, F and the mean θ, from an independent implementation with ω = 1.5; then the final F.
TRACES = {
    "coulomb": (
        [(1, 0.4745528, 9.449021), (10, 0.8568578, 0.3864240), (50, 0.8769399, 2.80111e-3)],
        0.8772947,
    ),
    "landau": (
        [(1, 0.4078398, 13.01092), (10, 0.8258696, 1.061665), (50, 0.8610651, 6.16199e-4)],
        0.8611040,
    ),
}


def test_overrelaxation_follows_the_known_trace(gauge):
    result = gf.fix(load("milc-l8888.milc"), gauge, method="overrelaxation")
    trace, final = TRACES[gauge]
    for sweeps, functional, theta in trace:
        assert result.history[sweeps].functional == pytest.approx(functional, abs=2e-7)
        assert result.history[sweeps].mean_theta == pytest.approx(theta, rel=1e-4)
    assert result.functional == pytest.approx(final, abs=1e-7)
