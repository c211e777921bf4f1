"""Covariant gauge with each rank holding a part."""

import numpy as np
from numpy.testing import assert_array_equal

import gaugefix as gf
from gaugefix import cli

import ranks
import reference
import stops

EXTENTS = (5, 4, 6)
LINKS = reference.warm_links(EXTENTS, seed=1, spread=3, colours=2)
LINE = "covariant in --xi 0.5 --beta 20 -o {0}.npy --format npy --save-lambda {0}-lambda.npy"


def parts_agree(comm):
    assert cli.run(LINE.format("shared").split()) == 0
    with stops.mixing_and_rotating():
        alone = gf.fix(LINKS, "covariant", xi=0.3, beta=6.0, seed=1, threads=1)
    lattice = gf.Lattice(EXTENTS, comm, (2, 1, 1))
    box = lattice.local_slices
    part = gf.GaugeField(LINKS[:, *box], lattice=lattice)
    with stops.mixing_and_rotating():
        found = gf.fix(part, "covariant", xi=0.3, beta=6.0, seed=1)
    assert_array_equal(found.lambda_, alone.lambda_[box])
    assert stops.bits_of(found) == stops.bits_of(alone, box)
    given = gf.fix(part, "covariant", lambda_=alone.lambda_[box])
    assert gf.verify(given.links, lambda_=alone.lambda_[box]).converged

    thin = LINKS[..., :1, :, :].copy()  # which leaves one rank with no sites
    lattice = gf.Lattice((1, *EXTENTS[1:]), comm, (2, 1, 1))
    box, weak = lattice.local_slices, {"xi": 0.03, "beta": 6.0, "threads": 1}
    found = gf.fix(gf.GaugeField(thin[:, *box], lattice=lattice), "covariant", **weak)
    assert stops.bits_of(found) == stops.bits_of(gf.fix(thin, "covariant", **weak), box)


def test_lambda_and_the_result_do_not_depend_on_the_grid(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    gf.GaugeField(LINKS).save("in")
    ranks.run(2, parts_agree)
    assert cli.run(LINE.format("alone").split()) == 0
    for ending in (".npy", "-lambda.npy"):
        assert_array_equal(np.load(f"shared{ending}"), np.load(f"alone{ending}"))
