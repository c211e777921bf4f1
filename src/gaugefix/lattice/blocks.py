"""A rank's sites, grouped into blocks with one site in each lane.

Up to three axes are halved, and again if that leaves lanes idle. Each lane holds one of the
resulting sub-lattices. A neighbour is then the same lane of another block, or another lane where
the sub-lattice wraps. Along an axis that ranks share, the sub-lattices do not wrap but end in
halo blocks, which follow the rank's own. The slice axis is never cut, so that a block belongs to
one slice.
"""

import math
from collections.abc import Collection, Sequence
from functools import cached_property
from itertools import accumulate
from operator import mul
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from gaugefix.lattice.geometry import Lattice

Integers: TypeAlias = NDArray[np.int32]
Side: TypeAlias = tuple[int, ...]  # for each direction: −1 below the rank's box, 0 in it, 1 above


def lane_pieces(
    extents: Sequence[int],
    axes: Sequence[int],
    split: Collection[int],
    lanes: int,
    checkerboard: Sequence[int] | None = None,
) -> dict[int, int]:
    """Into how many sub-lattices each axis of a rank's box is cut. The first of `axes` never is.

    `checkerboard` is the whole lattice's extents, if a block's lanes must have the same parity.
    """
    pieces = dict.fromkeys(axes, 1)

    def can_halve(mu: int) -> bool:
        if checkerboard:
            return extents[mu] % (4 * pieces[mu]) == checkerboard[mu] % 2 == 0
        return extents[mu] % (2 * pieces[mu]) == 0

    for mu in list(filter(can_halve, axes[1:]))[: lanes.bit_length() - 1]:
        pieces[mu] = 2
    # Lanes that are still idle are filled by halving the longest axis again and again, short of
    # pieces so thin that they always wrap. Cutting an axis that ranks share enlarges its halo, so
    # that is allowed only in fewer than four dimensions, where there is often no other axis.
    free = [mu for mu in axes[1:] if mu not in split or len(extents) < 4]
    while math.prod(pieces.values()) < lanes and (able := list(filter(can_halve, free))):
        longest = max(able, key=lambda mu: extents[mu] // pieces[mu])
        if extents[longest] // pieces[longest] < 4:
            break
        pieces[longest] *= 2
    return pieces


class Blocks:
    """The tables that place each site in a block and a lane, and that find its neighbours."""

    def __init__(self, lattice: Lattice, lanes: int, slice_axis: int, checkerboard: bool) -> None:
        self.lattice = lattice
        self.axes = (slice_axis, *(mu for mu in lattice.directions[::-1] if mu != slice_axis))
        extents = lattice.local_extents
        self.split = tuple(mu for mu in self.lattice.directions if lattice.owners_along(mu) > 1)
        pieces = lane_pieces(
            extents, self.axes, self.split, lanes, lattice.extents if checkerboard else None
        )
        self.lanes = math.prod(pieces.values())
        # Each axis has some bits of a lane's number, which count its pieces.
        lowest_bits = dict(zip(pieces, accumulate(pieces.values(), mul, initial=1), strict=False))
        self.lane_bits = tuple((pieces[mu] - 1) * lowest_bits[mu] for mu in self.lattice.directions)
        self.shape = tuple(extents[mu] // pieces[mu] for mu in self.axes)
        self.count = math.prod(self.shape)

        # The halo lies across faces, and across edges for the staples of the heat bath.
        # `outside` counts the axes along which a block lies beyond the rank's box.
        sides = [self._along(mu, -1, 0, 1) for mu in self.axes]
        outside = np.asarray(sum(np.ix_(*map(np.abs, sides))))
        cells = np.nonzero((outside == 1) | (outside == 2))
        self.halo_count = len(cells[0])
        self._numbers = np.zeros(outside.shape, np.int32)
        self._numbers[outside == 0] = np.arange(self.count)
        self._numbers[cells] = self.count + np.arange(self.halo_count)
        self._exists = outside <= 2
        order = [self.axes.index(mu) for mu in self.lattice.directions]
        self._halo_cells = [cells[a] - (self.axes[a] in self.split) for a in order]
        self._halo_sides = np.transpose([sides[a][cells[a]] for a in order])

    def numbered(self, strides: Sequence[int]) -> Integers:
        """Σ x_mu strides[mu] over local coordinates, as `[block, lane]`."""
        blocks = np.zeros((), np.int32)
        for mu, extent in zip(self.axes, self.shape, strict=True):
            blocks = np.add.outer(blocks, np.arange(extent, dtype=np.int32) * strides[mu])
        lanes = sum(self._lane_offsets(mu) * strides[mu] for mu in self.lattice.directions)
        return blocks.reshape(self.count, 1) + np.asarray(lanes, np.int32)

    @cached_property
    def site_numbers(self) -> Integers:
        """`[block, lane]`, with x running fastest. Halo sites count on from the local volume."""
        own = self.numbered(
            [math.prod(self.lattice.local_extents[:mu]) for mu in self.lattice.directions]
        )
        halo = np.arange(own.size, own.size + self.halo_count * self.lanes, dtype=np.int32)
        return np.concatenate([own, halo.reshape(self.halo_count, self.lanes)])

    @cached_property
    def slots(self) -> Integers:
        """For each local site, block × lanes + lane."""
        own = self.site_numbers[: self.count].ravel()
        slots = np.empty_like(own)
        slots[own] = np.arange(own.size)
        return slots

    @cached_property
    def neighbours(self) -> Integers:
        """The table `[block, 2 mu + side]` that `Sites.neighbours` describes."""
        table = np.zeros((self.count + self.halo_count, 8), np.int32)
        rows = self._numbers[self._exists]
        for axis, mu in enumerate(self.axes):
            for side, (shift, edge) in enumerate([(-1, slice(-1, None)), (1, slice(1))]):
                entries = np.roll(2 * self._numbers, shift, axis)
                entries.swapaxes(0, axis)[edge] += 1
                table[rows, 2 * mu + side] = entries[self._exists]
        return table

    def on_faces(self, directions: Sequence[int]) -> NDArray[np.bool_]:
        """The blocks that hold a site which some halo along `directions` copies."""
        faces = np.zeros(self.shape, bool)
        for mu in directions:
            faces.swapaxes(0, self.axes.index(mu))[[0, -1]] = True
        return faces.ravel()

    def halo_sites(
        self, sides: Sequence[Side]
    ) -> tuple[NDArray[np.int64], list[NDArray[np.int64]]]:
        """The site numbers of the halo on these sides, and their global x, y, z and t."""
        chosen = np.flatnonzero((self._halo_sides[:, None] == sides).all(axis=2).any(axis=1))
        lattice = self.lattice
        coordinates = [
            (lattice.origin[mu] + self._halo_cells[mu][chosen, None] + self._lane_offsets(mu))
            % lattice.extents[mu]
            for mu in self.lattice.directions
        ]
        numbers = self.site_numbers[self.count + chosen].astype(np.int64)
        return numbers.ravel(), [x.ravel() for x in coordinates]

    def _along(self, mu: int, below: int, within: int, above: int) -> NDArray[np.int8]:
        own = [within] * self.shape[self.axes.index(mu)]
        return np.array([below, *own, above] if mu in self.split else own, np.int8)

    def _lane_offsets(self, mu: int) -> NDArray[np.int64]:
        bits = self.lane_bits[mu]
        piece = (np.arange(self.lanes) & bits) // (bits & -bits or 1)
        return piece * self.shape[self.axes.index(mu)]
