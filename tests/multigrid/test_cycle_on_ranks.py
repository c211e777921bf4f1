"""The multigrid cycle on real ranks and awkward grids."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gaugefix as gf
from gaugefix.kernels.cpu import CpuBackend
from gaugefix.kernels.sums import rounded
from gaugefix.lattice import grid
from gaugefix.lattice.layout import Layout
from gaugefix.linalg.multigrid import coarse_lattice

import plain_multigrid
import ranks
import reference

# Extents, ranks, weights, components, the fewest coarse sites that a rank keeps, and levels.
CASES = [
    ((8, 4, 3, 5), (2, 1, 1, 2), (1, 1, 1, 1), 8, 0, 1),
    ((8, 4, 3, 5), (1, 1, 4, 1), (1, 1, 1, 1), 8, 0, 1),  # ranks with no sites, and no coarse ones
    ((6, 4, 5), (2, 2, 1), (1, 1, 9), 3, 1000, 1),  # shared axes that stay fine, gathered on one
    ((14, 3), (4, 1), (1, 1), 15, 6, 1),  # an uneven split, gathered on two
    ((22, 7), (2, 2), (1, 1), 3, 5, 2),
]
LINKS = reference.warm_links((6, 4), seed=1, colours=2)


def cycles(comm):
    for extents, shape, weights, components, fewest_sites, levels in CASES:
        coarse_lattice.FEWEST_SITES = fewest_sites
        grid.MANY_NODES = 1 if levels == 2 else 2**25
        lattice = gf.Lattice(extents, comm, coordinates=np.unravel_index(3 - comm.rank, shape))
        whole = plain_multigrid.noise(extents, components)
        for per_slice in (False, True) if lattice.local_volume else ():
            layout, alone = (Layout(x, CpuBackend(1)) for x in (lattice, gf.Lattice(extents)))
            part, totals = plain_multigrid.check(
                layout, per_slice, components, weights, True, levels
            )
            expected, sums = plain_multigrid.ours(alone, whole, per_slice, weights)
            assert_array_equal(part, expected[lattice.local_slices])
            assert_array_equal(totals, rounded(sums[layout.own_slices] if per_slice else sums))

    coarse_lattice.FEWEST_SITES = 0
    lattice = gf.Lattice((6, 4), comm, (2, 2))
    part = LINKS[:, *lattice.local_slices].copy()
    options = {"lattice": lattice, "preconditioner": "multigrid", "threads": 1}
    return [gf.fix(part, gauge, **options).functional for gauge in ("landau", "coulomb")]


def test_it_gives_the_same_bits_on_any_grid_and_fixes_there():
    expected = [gf.fix(LINKS, gauge).functional for gauge in ("landau", "coulomb")]
    assert_allclose(ranks.run(4, cycles), [expected] * 4, rtol=0, atol=1e-12)


@pytest.mark.parametrize(
    ("extents", "owners", "expected"),
    [
        ((48, 48, 48, 96), (4, 4, 4, 8), [4, 4, 4, 8]),
        ((8, 8, 8, 8), (1, 2, 2, 4), [1, 1, 1, 4]),
        ((4, 4, 4, 4), (1, 2, 3, 8), [1, 1, 1, 1]),
        ((2, 4096), (4, 2), [2, 2]),
    ],
)
def test_a_small_coarse_lattice_goes_to_fewer_ranks(extents, owners, expected):
    assert coarse_lattice.coarse_grid(extents, owners) == expected
