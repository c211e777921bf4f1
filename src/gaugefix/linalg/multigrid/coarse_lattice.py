"""The coarse lattice and the ranks that hold it."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Protocol

import numpy as np

from gaugefix.groups.algebra import Algebra
from gaugefix.kernels.backend import Launch
from gaugefix.kernels.fields import SiteField
from gaugefix.lattice.geometry import Lattice
from gaugefix.lattice.grid import shares
from gaugefix.lattice.layout import Layout
from gaugefix.linalg.multigrid.boxes import Boxes, Row, consecutive
from gaugefix.linalg.multigrid.coarsening import Axis

# With fewer sites on a rank, the all-to-alls take their time to start, and not to move data.
FEWEST_SITES = 1024


def coarse_grid(extents: Sequence[int], owners: Sequence[int]) -> list[int]:
    """How many of the `owners` along each axis keep a part. Short rows are gathered first."""
    grid = list(map(min, extents, owners))
    while max(grid) > 1 and math.prod(extents) < FEWEST_SITES * math.prod(grid):
        mu = min((mu for mu, ranks in enumerate(grid) if ranks > 1), key=grid.__getitem__)
        grid[mu] = -(-grid[mu] // 2)
    return grid


def dealt(extent: int, holders: int, owners: int) -> Row:
    """The planes of an axis, on some `holders` that are spread evenly over a row of `owners`."""
    counts = np.zeros(owners, int)
    counts[np.arange(holders) * owners // holders] = shares(extent, holders)
    return consecutive(counts.tolist())


class CoarseSolver(Protocol):
    """Its `steps` invert an operator on `source`, in place, and sum nothing."""

    source: SiteField[Algebra]
    steps: list[Launch]

    @property
    def strides(self) -> Mapping[int, int]: ...


class CoarseLattice:
    """`solve` runs a solver on `box`, whose planes are dealt as `rows` say.

    In Coulomb gauge, each team has a lattice of its own slices. Collective over the team.
    """

    def __init__(
        self, boxes: Boxes, axes: Sequence[Axis], solver: Callable[[Layout], CoarseSolver]
    ) -> None:
        layout, lattice, fixed = boxes.layout, boxes.layout.lattice, boxes.directions
        extents = [axes[mu].coarse if mu in fixed else layout.slices for mu in lattice.directions]
        owners = [len(boxes.rows[mu]) if mu in fixed else 1 for mu in lattice.directions]
        grid = coarse_grid(extents, owners)
        self.rows = {mu: dealt(extents[mu], grid[mu], owners[mu]) for mu in fixed}
        planes = boxes.own_planes | {mu: self.rows[mu][lattice.position[mu]] for mu in fixed}
        self.solve: list[Launch] = []
        if not all(map(len, planes.values())):
            self.box = boxes.new(planes)
            return

        places = [
            [n for n, held in enumerate(self.rows[mu]) if len(held)] if mu in fixed else [0]
            for mu in lattice.directions
        ]
        members = np.arange(math.prod(owners)).reshape(owners[::-1])[np.ix_(*places[::-1])]
        holders = lattice.team(fixed).subset(members.ravel().tolist())
        coarse = Layout(Lattice(extents, holders, grid), layout.backend, layout.slice_axis)
        inverse = solver(coarse)
        self.box = boxes.within(inverse.source.data, planes, inverse.strides)
        self.solve = inverse.steps
