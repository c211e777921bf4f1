"""Wilson lines and the gluon field, on a lattice that is tiny for the emulator's sake."""

import json

import numpy as np
from numpy.testing import assert_allclose

import gaugefix as gf
from gaugefix import cli

import plain_lines
import reference

LINKS = reference.warm_links((3, 2, 1, 4), seed=3)
AS_IT_IS = {"gauge": "landau", "allow_unfixed": True}


def test_wilson_lines(cupy):
    signed = cupy.asarray(reference.with_boundary(LINKS, -1))
    assert_allclose(gf.wilson_lines(signed, "t"), plain_lines.wilson_lines(LINKS, 3), atol=1e-14)


def test_the_gluon_field_lies_where_the_links_do(cupy):
    host = gf.gluon_field(LINKS, **AS_IT_IS)
    there = gf.gluon_field(cupy.asarray(LINKS), **AS_IT_IS)
    assert_allclose(there.values.get(), host.values, atol=1e-13)
    rows = [(1, -1, 0, -2), (4, 0, 1, 1)]
    assert_allclose(there.at(rows), host.at(rows), atol=1e-13)
    back = gf.gluon_field(LINKS, **AS_IT_IS, device="cuda").values
    assert isinstance(back, np.ndarray)
    assert_allclose(back, host.values, atol=1e-13)


def test_the_command_rotates_a_snapshot_on_the_gpu(tmp_path, capsys):
    original, fixed = str(tmp_path / "in.npy"), str(tmp_path / "out.npy")
    np.save(original, LINKS)
    assert cli.run(["landau", original, "-o", fixed, "--snapshots", "1e-3"]) == 0
    capsys.readouterr()
    assert cli.run(["measure", "wilson-line", fixed, "--device", "cuda", "--json"]) == 0
    loose = reference.rotate(LINKS, gf.load_transform(f"{fixed}.theta1e-3").to_numpy())
    values = [point["value"] for point in json.loads(capsys.readouterr().out)["points"]]
    assert_allclose(values[:4], plain_lines.wilson_lines(loose, 0), atol=1e-14)
