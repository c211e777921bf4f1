"""The multigrid cycle in plain NumPy, step by step, on whole arrays `[t, z, y, x, component]`."""

import numpy as np

from gaugefix.groups.forms import Algebras
from gaugefix.kernels.sums import rounded
from gaugefix.linalg.multigrid import Cycle


def hats(fine, coarse):
    """Linear interpolation around a ring, as a matrix."""
    points = np.arange(coarse) * fine / coarse
    return np.transpose(
        [np.interp(np.arange(fine), points, e, period=fine) for e in np.eye(coarse)]
    )


def along(axis, matrix, field):
    return np.moveaxis(np.tensordot(matrix, field, (1, axis)), 0, axis)


def cycle(r, by_direction, levels=1, damping=0.85, gain=1.0):
    """`by_direction` are the Laplacian's weights, for each fixed direction.

    `damping` is that of the Jacobi steps, and `gain` multiplies their share of the result.
    """
    weights = {r.ndim - 2 - mu: w for mu, w in by_direction.items() if r.shape[-2 - mu] > 1}
    if not weights:
        return 0 * r
    halved = [axis for axis, w in weights.items() if 2 * w >= max(weights.values())]
    p = {axis: hats(r.shape[axis], (r.shape[axis] + 1) // 2) for axis in halved}

    def laplacian(v):
        return sum(w * (2 * v - np.roll(v, 1, a) - np.roll(v, -1, a)) for a, w in weights.items())

    def jacobi(z):
        return z + damping * (r - laplacian(z)) / (2 * sum(weights.values()))

    def down(v):
        for axis in halved:
            v = along(axis, p[axis].T, v)
        return v

    def up(v):
        for axis in halved:
            v = along(axis, p[axis], v)
        return v

    z = jacobi(0 * r)
    residual, axes = down(r - laplacian(z)), tuple(weights)
    extra = (gain - 1) * jacobi(z)
    if levels > 1:
        h = np.divide(r.shape, residual.shape)
        coarse = {mu: w * h.prod() / h[-2 - mu] ** 2 for mu, w in by_direction.items()}
        return jacobi(z + up(cycle(residual, coarse, levels - 1, damping=1.0, gain=1.6)))
    if all(r.shape[axis] % 2 == 0 for axis in halved):  # PᵀA P itself, from its answer to a point
        point = np.zeros_like(residual)
        point[tuple(0 if axis in axes else slice(None) for axis in range(r.ndim))] = 1
        symbol = np.fft.fftn(down(laplacian(up(point))), axes=axes).real
    else:
        symbol = mean_symbol(r.shape, residual.shape, weights)
    spectrum = np.fft.fftn(residual, axes=axes) / np.where(symbol > 1e-10, symbol, np.inf)
    return jacobi(z + up(np.fft.ifftn(spectrum, axes=axes).real)) + extra


def mean_symbol(fine, coarse, weights):
    """From the overlaps of hats that are h wide, as if h were whole."""
    cosines = np.ix_(*(np.cos(2 * np.pi * np.arange(n) / n) for n in coarse))
    h = np.divide(fine, coarse)
    mass = {a: (2 * h[a] ** 2 + 1 + (h[a] ** 2 - 1) * cosines[a]) / (3 * h[a]) for a in weights}
    total = 0
    for a, w in weights.items():
        term = w * (2 - 2 * cosines[a]) / h[a]
        for b in weights.keys() - {a}:
            term = term * mass[b]
        total = total + term
    return total


def copy_at(site, source, out):
    out[site] = source[site]


def ours(layout, source, per_slice, weights=(1.0,) * 4, in_place=False, active=None):
    """The library's cycle on this rank's part, and its sums."""
    algebras = Algebras(source.shape[-1])
    inverse = Cycle(layout, algebras, per_slice, weights, in_place)
    field = layout.backend.adopt(source.copy())
    view = layout.natural(field[None], algebras)
    for _ in range(2):  # nothing may be left over from the first time
        layout.bind(copy_at, view, inverse.source)()
        sums = inverse(active)
    layout.bind(copy_at, inverse.result, view)()
    return field if isinstance(field, np.ndarray) else field.get(), sums[:, 0]


def noise(extents, components):
    return np.random.default_rng(0).standard_normal((*extents[::-1], components))


def check(layout, per_slice, components=8, weights=(1.0,) * 4, in_place=False, levels=1):
    """Compare this rank's part with the plain cycle, and return it with the sums. Collective."""
    lattice, fixed = layout.lattice, layout.axes[per_slice:]
    whole = noise(lattice.extents, components)
    result, sums = ours(layout, whole[lattice.local_slices], per_slice, weights, in_place)
    expected = cycle(whole, {mu: weights[mu] for mu in fixed}, levels)
    tolerance = 6e-3 * np.abs(expected).max()  # the way down is in 16 bits
    np.testing.assert_allclose(result, expected[lattice.local_slices], rtol=0, atol=tolerance)
    products = np.sum(whole * expected, (*(-2 - mu for mu in fixed), -1)).ravel()
    own = products[layout.own_slices] if per_slice else products
    np.testing.assert_allclose(totals := rounded(lattice.team(fixed).sum(sums)), own, rtol=6e-3)
    return result, totals
