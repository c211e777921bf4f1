"""How many sites a block holds. On a GPU that is tuned, with a kernel like the gradient.

With 8 lanes, a warp's load touches four cache lines, and with 32 only one. But more lanes cut the
lattice into thinner pieces, whose neighbours lie further apart. The results are the same.
"""

from functools import partial
from typing import TYPE_CHECKING, cast

import numpy as np

from gaugefix.groups.matrices import Matrix
from gaugefix.groups.su import SU3
from gaugefix.kernels.backend import Backend, Launch
from gaugefix.kernels.fields import BlockedField, Field, Site
from gaugefix.kernels.program import Sites
from gaugefix.lattice.blocks import Blocks
from gaugefix.lattice.geometry import Lattice

if TYPE_CHECKING:
    from gaugefix.kernels.cuda import CudaBackend

_LONGEST_TRIAL = 32  # along an axis, which is already far more than a GPU's cache holds


def lanes_for(backend: Backend, lattice: Lattice) -> int:
    if backend.device_type == "cpu" or not lattice.local_volume:
        return backend.lanes
    small = Lattice([min(extent, _LONGEST_TRIAL) for extent in lattice.local_extents])
    tuner = cast("CudaBackend", backend).tuner
    return tuner.choose_lanes(small.volume, partial(bind_trial, small))


def gather_at(
    site: Site, dimensions: int, links: Field[Matrix], g: Field[Matrix], out: Field[Matrix]
) -> None:
    total = SU3.zero
    for mu in range(dimensions):
        up, down = site.up(mu), site.down(mu)
        total = total + links[site, mu] @ g[up].H + links[down, mu].H @ g[down].H
    out[site] = g[site] @ total


def bind_trial(lattice: Lattice, backend: Backend, lanes: int) -> Launch:
    """The kernel that the tuner times, on fields of its own with at most this many lanes."""
    dimensions, form = len(lattice.extents), SU3.compact
    blocks = Blocks(lattice, lanes, lattice.directions[-1], checkerboard=False)
    fields = (
        BlockedField(backend.zeros((blocks.count, n, form.reals, blocks.lanes), np.float32), form)
        for n in (dimensions, 1, 1)
    )
    numbers, starts = np.arange(blocks.count, dtype=np.int32), np.array([0, blocks.count])
    sites = Sites(numbers, starts, blocks.lanes, blocks.neighbours, blocks.lane_bits)
    return backend.bind(gather_at, sites, dimensions, *fields)
