"""Gribov copies, centre flips, snapshots and checkpoints on a GPU."""

import pytest
from numpy.testing import assert_allclose

import gaugefix as gf

import reference
import stops


@pytest.mark.parametrize(
    ("gauge", "options"),
    [
        ("temporal", {}),
        ("coulomb", {"residual": True, "copies": 2, "snapshots": [1e-6], "anneal_sweeps": 3}),
        ("landau", {"method": "stochastic-relaxation", "anisotropy": 2.0}),
    ],
)
def test_studies_on_the_device_agree_with_the_host(gauge, options, tmp_path):
    links = reference.warm_links((4, 4, 4, 4), seed=2)
    saving = {"checkpoint": tmp_path / "saved", "checkpoint_every": 0.05}
    host, device = (
        gf.fix(links, gauge, **options),
        gf.fix(links, gauge, device="cuda", **options, **saving),
    )

    assert gf.verify(device.links, original=links, transform=device.transform).ok
    assert_allclose(device.functional, host.functional, atol=1e-12)
    assert len(device.snapshots) == len(host.snapshots)


def test_centre_flips_on_the_device_agree_with_the_host():
    links = reference.warm_links((4, 4, 4, 4), seed=2)
    options = {"centre_flips": True, "tolerance": 0, "max_iterations": 0}
    host, device = (gf.fix(links, "coulomb", device=x, **options) for x in ("cpu", "cuda"))
    assert device.flips == host.flips != (0, 0, 0, 0)
    expected = reference.rotate(reference.flipped(links, host.flips), host.transform.array)
    assert_allclose(device.links.to_numpy(), expected, rtol=0, atol=1e-13)


def test_a_checkpoint_resumes_on_the_same_bits_and_on_the_host(tmp_path):
    links, path = reference.warm_links((4, 4, 4, 4), seed=2), tmp_path / "saved"
    whole, saves = stops.with_every_checkpoint(links, "coulomb", path, device="cuda")
    for saved in stops.one_of_each_kind(saves)[:2]:
        path.write_bytes(saved)
        resumed = gf.fix(links, "coulomb", device="cuda", checkpoint=path)
        assert stops.bits_of(resumed) == stops.bits_of(whole)
    path.write_bytes(saved)
    host = gf.fix(links, "coulomb", checkpoint=path)
    assert_allclose(host.links.to_numpy(), whole.links.to_numpy(), rtol=0, atol=1e-6)
