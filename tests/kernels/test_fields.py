"""Loads, stores and sums, for each kind of field and each width of vector."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gaugefix.groups.su import SU3
from gaugefix.kernels.elements import REALS
from gaugefix.kernels.fields import BFLOAT16, LineField, Parameters
from gaugefix.kernels.program import Cost, Sites
from gaugefix.kernels.sums import rounded
from gaugefix.kernels.tracer import to_bfloat16

import reference

EXTENTS = (4, 6, 8, 10)
SITES = EXTENTS[::-1]


def copy_at(site, source, out, count=1):
    for index in range(count):
        out[site, index] = source[site, index]


def scale_at(site, values, factors):
    values[site] = values[site] * factors[site, 1]
    return [values[site], 1.0]


@pytest.fixture(params=[1, 2, 4, 8, 16], ids="{} lanes".format)
def layout(request, layout_of):
    layout = layout_of(EXTENTS, lanes=request.param)
    assert layout.lanes == request.param
    return layout


def test_matrices_go_into_blocks_and_back(layout, real, rng):
    links = reference.random_su3((2, *SITES), rng)
    blocked, back = layout.blocked(SU3.matrices, real, count=2), np.zeros_like(links)
    layout.bind(copy_at, layout.natural(links), blocked, 2)()
    layout.bind(copy_at, blocked, layout.natural(back), 2)()

    reals = links.view(float).reshape(2, -1, 18).astype(real)
    numbers = layout.numbered((1, 4, 24, 192))
    assert_array_equal(blocked.data, reals[:, numbers].transpose(1, 0, 3, 2))
    assert_array_equal(back.view(float).reshape(reals.shape), reals)


def test_two_rows_give_back_the_third(layout_of, real, rng):
    layout, g = layout_of(EXTENTS), reference.random_su3((1, *SITES), rng)
    blocked, back = layout.blocked(SU3.without_last_row, real), np.zeros_like(g)
    layout.bind(copy_at, layout.natural(g), blocked)()
    layout.bind(copy_at, blocked, layout.natural(back))()
    assert_allclose(back, g, rtol=0, atol=20 * np.finfo(real).eps)


def test_sixteen_bits_hold_the_nearest_number_with_eight_digits(layout, rng):
    def round_at(site, source, out):
        out[site] = to_bfloat16(source[site])

    values = (rng.standard_normal((1, *SITES)) * 10.0 ** rng.integers(-20, 20, SITES)).astype("f4")
    short, (back, rounded) = layout.blocked(REALS, BFLOAT16), np.zeros((2, *values.shape), "f4")
    layout.bind(copy_at, layout.natural(values, REALS), short)()
    layout.bind(copy_at, short, layout.natural(back, REALS))()
    layout.bind(round_at, layout.natural(values, REALS), layout.natural(rounded, REALS))()

    fraction, exponent = np.frexp(values.astype(float))
    expected = np.ldexp(np.trunc(fraction * 256 + np.copysign(0.5, fraction)) / 256, exponent)
    assert_array_equal(back, expected)
    assert_array_equal(rounded, expected)


def test_each_slice_has_its_own_parameters_and_sums(layout, real, rng):
    values, factors = rng.uniform(1, 2, (1, *SITES)).astype(real), layout.parameters(2, real)
    factors.data[:] = rng.uniform(1, 2, factors.data.shape)
    expected = values[0] * factors.data[:, 1, None, None, None]
    sums = layout.bind(scale_at, layout.natural(values, REALS), factors)()
    assert_array_equal(values[0], expected)
    # In double precision, even for single-precision terms.
    assert_allclose(rounded(sums), [[math.fsum(s.flat), s.size] for s in expected], rtol=1e-14)


def test_inactive_slices_keep_their_values_and_sums_and_cost_nothing(layout_of):
    layout = layout_of(EXTENTS)
    values, factors = np.ones((1, *SITES)), layout.parameters(2, np.float64)
    factors.data[:] = 2
    double = layout.bind(scale_at, layout.natural(values, REALS), factors)
    active = np.arange(10) % 3 == 0
    double()
    assert_array_equal(rounded(double(active))[:, 0], np.where(active, 4, 2) * 192)
    assert_array_equal(rounded(double(np.zeros(10, bool)))[:, 0], values[0].sum(axis=(1, 2, 3)))
    assert layout.backend.meter.work == Cost(flops=3, bytes=16) * (14 * 192)


def test_an_index_may_be_a_parameter(layout_of, rng):
    def pick_at(site, choices, which, out):
        out[site] = choices[site, which[site]]

    layout = layout_of(EXTENTS)
    choices, out = rng.standard_normal((3, *SITES)), np.zeros((1, *SITES))
    which = layout.parameters(1, np.float32)
    which.data[:, 0] = np.arange(10) % 3
    layout.bind(pick_at, layout.natural(choices, REALS), which, layout.natural(out, REALS))()
    assert_array_equal(out[0], choices[np.arange(10) % 3, np.arange(10)])


@pytest.mark.parametrize("alias", [False, True], ids=["one field", "two views"])
def test_a_load_sees_memory_as_it_was_when_traced(layout_of, rng, alias):
    def swap_at(site, source, out):
        first, second = source[site, 0], source[site, 1]
        out[site, 0] = second
        out[site, 1] = first

    layout, values = layout_of(EXTENTS), rng.standard_normal((2, *SITES))
    expected, source = values[::-1].copy(), layout.natural(values, REALS)
    layout.bind(swap_at, source, layout.natural(values, REALS) if alias else source)()
    assert_array_equal(values, expected)


def test_lines_with_a_parameter_each(layout_of, real, rng):
    def reverse_line(line, source, out, factors):
        for n in range(3):
            out[line, n] = source[line, 2 - n] * factors[line]

    values, out = rng.standard_normal((2, 3, 5, 8)).astype(real)
    factors, starts = rng.standard_normal((5, 1)).astype(real), np.arange(5, dtype=np.int32)
    lines = Sites(starts, np.array([0, 5]), lanes=8)
    fields = [LineField(a.reshape(15, 8), starts, stride=5) for a in (values, out)]
    parameters = Parameters(factors, per_block=True)
    layout_of(EXTENTS).backend.bind(reverse_line, lines, *fields, parameters)()
    assert_array_equal(out, values[::-1] * factors)


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_a_chain_runs_its_kernels_in_order(layout_of, threads):
    layout = layout_of(EXTENTS, threads=threads)
    values, factors = np.ones((1, *SITES)), layout.parameters(2, np.float64)
    factors.data[:] = 2
    a, b, c = (layout.bind(scale_at, layout.natural(values, REALS), factors) for _ in range(3))
    chain, active = layout.backend.chain, np.arange(10) != 4
    sums = chain([chain([a, b]), c])(active)
    assert_array_equal(rounded(sums)[:, ::2], np.outer(active, [2, 4, 8]) * 192)
    assert_array_equal(values[0, :, 0, 0, 0], np.where(active, 8, 1))
