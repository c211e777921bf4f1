"""Sums against `math.fsum`, and the same bits however their terms are grouped."""

import math

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gaugefix.kernels.cpu import sums as native
from gaugefix.kernels.elements import REALS
from gaugefix.kernels.sums import rounded, summed

EXTENTS = (12, 6, 10, 3)  # a slice is more than one batch


def term_at(site, terms):
    return [terms[site]]


def wild(rng, size, decades, centre=0):
    return rng.standard_normal(size) * 10.0 ** (centre + decades * rng.uniform(-0.5, 0.5, size))


@pytest.mark.parametrize("decades", [0, 5, 30, 60])
def test_any_order_and_grouping_gives_the_same_bits_near_the_exact_sum(rng, decades):
    terms = wild(rng, 2000, decades)
    whole = rounded(summed(terms))
    assert abs(whole - math.fsum(terms)) <= len(terms) * 2.0**-52 * np.abs(terms).max()
    for order in (rng.permutation(len(terms)), np.argsort(np.abs(terms))):
        parts = np.split(terms[order], np.sort(rng.integers(0, len(terms), 40)))
        assert rounded(sum(summed(part) for part in [*parts, []])) == whole


def test_native_rounding_has_the_same_bits_and_leaves_the_sums_alone(rng):
    terms = wild(rng, (6, 4, 50), 40)
    terms[0, 0], terms[1, 1, 1] = 0, np.inf
    sums = summed(terms)
    sums[2] = 0  # as of a rank with no sites
    before = sums.copy()
    for part in (sums, sums[::2, 1:], sums.swapaxes(0, 1), sums[3, 3], sums[:, :0]):
        assert_array_equal(native.rounded(part), rounded(part), strict=True)
    assert_array_equal(sums, before)


def test_a_launch_inherits_nothing_from_one_that_is_gone_and_shares_nothing(layout_of):
    layout, first = layout_of(EXTENTS), np.array([True, False, False])

    def on(value):
        return layout.bind(term_at, layout.natural(np.full((1, *EXTENTS[::-1]), value), REALS))

    on(1.0)()
    twos, threes = on(2.0), on(3.0)
    assert_array_equal(rounded(twos(first))[:, 0], [1440, 0, 0])
    assert_array_equal(rounded(threes())[:, 0], [2160] * 3)
    assert_array_equal(rounded(twos(~first))[:, 0], [1440] * 3)


def test_large_terms_that_cancel_still_decide_what_is_kept():
    parts = [1e30, -1e30], [1.0]
    assert rounded(summed(parts[0]) + summed(parts[1])) == rounded(summed([1e30, 1.0, -1e30])) == 0
    assert rounded(summed(parts[1])) == 1


@pytest.mark.parametrize("real", [np.float32, np.float64])
@pytest.mark.parametrize(("lanes", "threads"), [(1, 1), (2, 5), (8, 1), (16, 7)])
def test_kernels_give_those_bits_too(layout_of, rng, real, lanes, threads):
    layout = layout_of(EXTENTS, lanes, threads=threads)
    terms = np.zeros((1, *EXTENTS[::-1]), real)
    launch = layout.bind(term_at, layout.natural(terms, REALS))
    just_below_a_place = np.full(terms.shape, np.nextafter(real(2**10), real(0)))
    cases = [wild(rng, terms.shape, *case) for case in [(0,), (50,), (4, -41), (4, 34), (9, -70)]]
    for terms[...] in [*cases, just_below_a_place, -just_below_a_place, 0]:
        sums = launch()
        assert_array_equal(rounded(sums)[:, 0], rounded(summed(terms.reshape(3, -1))))
        assert layout.total(sums) == rounded(summed(terms.ravel()))


@pytest.mark.parametrize(
    ("real", "bad"),
    [(np.float32, np.inf), (np.float32, np.nan), (np.float64, -np.inf), (np.float64, 1e43)],
)
def test_a_term_that_overflows_spoils_its_own_sum_only(layout_of, real, bad):
    layout, terms = layout_of(EXTENTS), np.ones((1, *EXTENTS[::-1]), real)
    terms[0, 1, 2, 3, 4] = bad
    sums = layout.bind(term_at, layout.natural(terms, REALS))()
    assert_array_equal(rounded(sums)[:, 0], [720, np.nan, 720])
    assert_array_equal(rounded(summed(terms.reshape(3, -1))), [720, np.nan, 720])
    assert np.isnan(layout.total(sums))
