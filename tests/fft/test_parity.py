"""The part of 1/p̂² within each parity, against NumPy's FFT on one parity at a time."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from gaugefix.fft.parity import InverseWithinParities
from gaugefix.groups.forms import Algebras
from gaugefix.kernels.cpu import CpuBackend
from gaugefix.lattice.geometry import Lattice
from gaugefix.lattice.halo import copy_at
from gaugefix.lattice.layout import Layout

WEIGHTS = (0.7, 1.0, 2.5)


def within_parities(field, extents, directions):
    """`field` is `[t, y, x, component]`."""
    x, axes = np.indices(extents[::-1])[::-1, ..., None], tuple(2 - mu for mu in directions)
    p_squared = sum(WEIGHTS[mu] * 4 * np.sin(np.pi * x[mu] / extents[mu]) ** 2 for mu in directions)
    result = np.zeros_like(field)
    for parity in (0, 1):
        mask = sum(x[mu] for mu in directions) % 2 == parity
        part = mask * (field - 2 * (mask * field).mean(axis=axes, keepdims=True))
        spectrum = np.fft.fftn(part, axes=axes) / np.where(p_squared > 0, p_squared, np.inf)
        result += mask * np.fft.ifftn(spectrum, axes=axes).real
    return result


@pytest.mark.parametrize(
    ("extents", "per_slice"), [((4, 2, 6), False), ((6, 4, 3), True), ((2, 2, 132), False)]
)
def test_each_parity_is_divided_by_itself(extents, per_slice, rng):
    layout, algebras = Layout(Lattice(extents), CpuBackend(1)), Algebras(3)
    inverse = InverseWithinParities(layout, algebras, per_slice, WEIGHTS)
    field = rng.normal(size=(1, *extents[::-1], 3))
    expected = within_parities(field[0], extents, range(2 if per_slice else 3))

    view = layout.natural(field, algebras)
    layout.bind(copy_at, view, inverse.source)()
    for step in inverse.steps:
        step()
    layout.bind(copy_at, inverse.result, view)()
    assert_allclose(field[0], expected, rtol=0, atol=1e-5 * abs(expected).max())
