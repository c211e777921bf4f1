"""Blocks cover the lattice, and a kernel's neighbours are those of `np.roll`."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gaugefix import SettingsError
from gaugefix.kernels.elements import REALS
from gaugefix.lattice.geometry import Lattice

from reference import down, up

LATTICES = [  # extents, slice axis, lanes
    ((4, 6, 8, 10), 3, 8),
    ((4, 6, 8, 10), 0, 8),
    ((4, 6, 8, 10), 1, 8),
    ((4, 6, 8, 10), 2, 8),
    ((4, 6, 8, 10), 3, 16),
    ((12, 2, 4, 3), 3, 16),
    ((4, 8, 3, 6), 2, 16),
    ((2, 2, 2, 2), 3, 8),
    ((2, 1, 4, 3), 3, 4),
    ((5, 7, 6, 9), 3, 2),
    ((1, 3, 5, 2), 3, 1),
    ((1, 1, 1, 1), 3, 1),
]


def copy_at(site, source, out):
    out[site] = source[site]


def neighbours_at(site, source, out):
    near = [hop(mu) for mu in range(4) for hop in (site.up, site.down)]
    far = [site.up(0).down(1), site.up(2).down(2), site.down(3).up(1)]
    for index, there in enumerate(near + far):
        out[site, index] = source[there]


@pytest.mark.parametrize("blocked", [False, True], ids=["natural", "blocked"])
@pytest.mark.parametrize(("extents", "axis", "lanes"), LATTICES, ids=str)
def test_neighbours(layout_of, extents, axis, lanes, blocked, real):
    layout = layout_of(extents, max(lanes, 8), slice_axis=axis)
    assert layout.lanes == lanes
    n = np.arange(np.prod(extents), dtype=real).reshape(extents[::-1])
    source, out = layout.natural(n[None], REALS), np.full((11, *n.shape), np.nan, real)
    if blocked:
        natural, source = source, layout.blocked(REALS, np.float32)
        layout.bind(copy_at, natural, source)()
    layout.bind(neighbours_at, source, layout.natural(out, REALS))()
    near = [hop(n, mu) for mu in range(4) for hop in (up, down)]
    far = [down(up(n, 0), 1), n, up(down(n, 3), 1)]
    assert_array_equal(out, near + far)


@pytest.mark.parametrize(("extents", "axis", "lanes"), LATTICES, ids=str)
def test_every_site_is_in_one_block_and_every_block_in_one_slice(layout_of, extents, axis, lanes):
    layout = layout_of(extents, max(lanes, 8), slice_axis=axis)
    coordinates = [layout.coordinate(mu) for mu in range(4)]
    assert sorted(np.ravel_multi_index(coordinates, extents).flat) == list(range(np.prod(extents)))
    for time, blocks in enumerate(np.split(layout.sites.blocks, layout.sites.slice_starts[1:-1])):
        assert_array_equal(coordinates[axis][blocks], time)


@pytest.mark.parametrize("extents", [(4, 6, 8, 10), (2, 2, 2, 2), (4, 4, 4, 3)], ids=str)
@pytest.mark.parametrize("parity", [0, 1])
def test_a_checkerboard_visits_one_parity(layout_of, extents, parity):
    layout = layout_of(extents, checkerboard=True)
    ones, out = np.ones((1, *extents[::-1])), np.zeros((1, *extents[::-1]))
    fields = (layout.natural(array, REALS) for array in (ones, out))
    layout.backend.bind(copy_at, layout.sites_of_parity(parity), *fields)()
    assert_array_equal(out[0], np.indices(extents[::-1]).sum(axis=0) % 2 == parity)


def test_sites_are_numbered_with_x_fastest():
    assert Lattice((4, 6, 8, 10)).site_at(3 + 4 * (5 + 6 * (2 + 8 * 7))) == (3, 5, 2, 7)


@pytest.mark.parametrize(
    "extents", [(4,), (4,) * 5, (4, 4, 4, 0), (4, 4, 4, 2.0), (256,) * 4, 4, map(int, "44")]
)
def test_impossible_extents_are_refused(extents):
    with pytest.raises(SettingsError):
        Lattice(extents)


@pytest.mark.parametrize(
    "walk",
    [
        lambda x: x.up(0).up(0),
        lambda x: x.down(3).down(3).up(3),
        lambda x: x.up(0).up(1).down(2),
    ],
    ids=["two deep", "there and back", "corner"],
)
def test_a_kernel_that_leaves_the_halo_is_refused_even_in_one_process(layout_of, walk):
    layout = layout_of((4, 4, 4, 8))
    field = layout.blocked(REALS, np.float32)

    def far_at(site, field):
        return [field[walk(site)]]

    with pytest.raises(ValueError, match="far_at reads beyond the halo"):
        layout.bind(far_at, field)
