"""Covariant gauge on a GPU."""

from numpy.testing import assert_allclose

import gaugefix as gf

import reference
import stops

LINKS = reference.warm_links((4, 2, 6), seed=7, spread=3, colours=2)
GAUGE = {"xi": 0.3, "beta": 6.0}


def test_it_solves_for_the_same_lambda_as_a_cpu(cupy):
    lambda_ = gf.fix(LINKS, "covariant", **GAUGE).lambda_
    with stops.mixing_and_rotating():
        found = gf.fix(cupy.asarray(LINKS), "covariant", **GAUGE)
    assert_allclose(found.lambda_.get(), lambda_, rtol=0, atol=1e-15)
    assert reference.covariant_theta(found.links.to_numpy(), lambda_) < 1e-14
    assert gf.verify(found.links, lambda_=found.lambda_).converged
