"""The lattice, and the part of it that this rank holds."""

import copy
import math
from collections.abc import Iterable, Sequence, Sized
from typing import Any

import numpy as np

from gaugefix.comm.communicator import Communicator, communicator, shared_table
from gaugefix.errors import SettingsError
from gaugefix.kernels.fields import Array
from gaugefix.lattice.grid import Traffic, best_grid, ranks_by_node, shares, spans_many_nodes

AXES = "xyzt"
DIRECTIONS = (0, 1, 2, 3)
DIMENSIONS = (2, 3, 4)
MAX_LOCAL_SITES = 2**30  # neighbour tables hold 31 bits


def axis_names(dimensions: int) -> str:
    """The last axis is always time."""
    return AXES[: dimensions - 1] + "t"


def dotted(extents: Sequence[int]) -> str:
    return ".".join(map(str, extents))


class _DefaultGrid(tuple[int, ...]):
    """A grid that a lattice chose for itself.

    Another lattice that is given it as `ranks` also lays the ranks out by node, and so alike.
    """


class Lattice:
    """A periodic lattice with `extents` (x, y, z, t), split over a grid of `ranks` (x, y, z, t).

    In three dimensions the axes are (x, y, t), and in two (x, t).

    `comm` is an mpi4py communicator, or None for one process. The default grid is the one that
    communicates least. Extents need not divide: the first ranks of an axis get one more plane,
    and the last may get none. Collective.

    On the default grid, each node takes a compact block of ranks. On a grid of given `ranks`, they
    are laid with x running fastest. Or each gives its own `coordinates` (x, y, z, t), which then
    imply the grid. In every case `position` is this rank's place,
    `rank_at[t, z, y, x]` is the rank at each place, and ranks keep their numbers in `comm`.

    `origin` and `local_extents` place this rank's sites, in the order (x, y, z, t). `local_shape`
    and `local_slices` are in array order, (t, z, y, x).
    """

    def __init__(
        self,
        extents: Sequence[int],
        comm: Any = None,
        ranks: Sequence[int] | None = None,
        *,
        coordinates: Sequence[int] | None = None,
    ) -> None:
        self.comm: Communicator = communicator(comm)
        if self.comm.size > 1 and self.comm.table is None:
            self.comm.table = shared_table(self.comm)  # once, before teams go their own ways
        with self.comm.together():
            self.extents = _integers("extents", extents, 1, DIMENSIONS)
            dimensions = [len(self.extents)]
            chosen = None if ranks is None else _integers("ranks", ranks, 1, dimensions)
            self.coordinates = (
                None
                if coordinates is None
                else _integers("coordinates", coordinates, 0, dimensions)
            )
        given = "absent" if coordinates is None else "given"
        order = {"the order of ranks": isinstance(ranks, _DefaultGrid)}
        self.comm.require_same(
            {"extents": self.extents, "`ranks`": chosen, "`coordinates`": given, **order}
        )
        places = [] if self.coordinates is None else self.comm.gather_all(self.coordinates)
        if places:
            chosen = chosen or tuple(max(along) + 1 for along in zip(*places, strict=True))
            _require_tiling(places, chosen)
        traffic = Traffic(coarsenings=2 * spans_many_nodes(self.volume))  # as in Landau gauge
        self.ranks = chosen or best_grid(self.extents, self.comm.size, traffic)
        if by_node := not places and (ranks is None or isinstance(ranks, _DefaultGrid)):
            self.ranks = _DefaultGrid(self.ranks)
        if math.prod(self.ranks) != self.comm.size:
            raise SettingsError(
                f"`ranks` {dotted(self.ranks)} is a grid of {math.prod(self.ranks)} ranks, "
                f"and the job has {self.comm.size}"
            )
        self.planes = tuple(map(shares, self.extents, self.ranks))  # [mu][position]
        if math.prod(planes[0] for planes in self.planes) > MAX_LOCAL_SITES:
            raise SettingsError(
                f"a {dotted(extents)} lattice is past the limit of 2^30 sites in one process"
            )
        rank_at = np.arange(self.comm.size).reshape(self.ranks[::-1])
        for rank, place in enumerate(places):
            rank_at[place[::-1]] = rank
        self._place(self._by_node(traffic) if by_node else rank_at)

    def _by_node(self, traffic: Traffic) -> Array:
        nodes = self.comm.placement.nodes if self.comm.size > 1 else [[0]]
        return ranks_by_node(self.extents, self.ranks, nodes, traffic)

    def _place(self, rank_at: Array) -> None:
        self.rank_at = rank_at
        self.position = tuple(map(int, np.argwhere(rank_at == self.comm.rank)[0]))[::-1]
        along = list(zip(self.planes, self.position, strict=True))
        self.origin = tuple(sum(planes[:position]) for planes, position in along)
        self.local_extents = tuple(planes[position] for planes, position in along)

    @property
    def directions(self) -> range:
        return range(len(self.extents))

    @property
    def axis_names(self) -> str:
        """Such as "xyzt", or "xyt" in three dimensions."""
        return axis_names(len(self.extents))

    @property
    def volume(self) -> int:
        """The number of sites in the whole lattice."""
        return math.prod(self.extents)

    @property
    def local_volume(self) -> int:
        """The number of sites on this rank."""
        return math.prod(self.local_extents)

    @property
    def local_shape(self) -> tuple[int, ...]:
        """This rank's extents, in array order."""
        return self.local_extents[::-1]

    @property
    def local_slices(self) -> tuple[slice, ...]:
        """This rank's part of a whole array `[t, z, y, x]`."""
        along = zip(self.origin, self.local_extents, strict=True)
        return tuple(slice(first, first + extent) for first, extent in along)[::-1]

    def site_at(self, number: int) -> tuple[int, ...]:
        """The coordinates (x, y, z, t) of the local site with this number, x running fastest."""
        local = np.unravel_index(number, self.local_shape)[::-1]
        return tuple(int(x) + first for x, first in zip(local, self.origin, strict=True))

    def locate(self, coordinates: Sequence[Array]) -> tuple[list[Array], Array]:
        """For sites with these x, y, z and t: their owners' positions on the grid, along each
        axis, and the numbers that they have there."""
        positions, numbers, stride = [], np.zeros_like(coordinates[0]), np.ones_like(coordinates[0])
        for planes, x in zip(map(np.array, self.planes), coordinates, strict=True):
            ends = np.cumsum(planes)
            positions.append(position := np.searchsorted(ends, x, side="right"))
            numbers, stride = (
                numbers + (x - (ends - planes)[position]) * stride,
                stride * planes[position],
            )
        return positions, numbers

    def row(self, mu: int) -> Communicator:
        """All the ranks in line with this one along mu. Collective over them."""
        return self._ranks_within({mu: self.ranks[mu]})

    def owners_along(self, mu: int) -> int:
        """How many ranks along mu have planes, if this rank has any sites; otherwise 1."""
        return min(self.ranks[mu], self.extents[mu]) if self.local_volume else 1

    def team(self, directions: Iterable[int]) -> Communicator:
        """The ranks with sites that differ from this one only along `directions`, x fastest.

        Collective over them. A rank with no sites is a team of its own.
        """
        owners = {mu: self.owners_along(mu) for mu in directions}
        return self._ranks_within({mu: count for mu, count in owners.items() if count > 1})

    def _ranks_within(self, counts: dict[int, int]) -> Communicator:
        choices = [
            range(counts[mu]) if mu in counts else [self.position[mu]] for mu in self.directions
        ]
        return self.comm.subset(self.rank_at[np.ix_(*choices[::-1])].ravel().tolist())

    def __repr__(self) -> str:
        own = "" if self.coordinates is None else f", coordinates={self.coordinates}"
        return f"Lattice({self.extents}, ranks={self.ranks}{own})"


def compact_lattice(
    extents: Sequence[int], comm: Communicator, ranks: Sequence[int], traffic: Traffic
) -> Lattice:
    """A lattice on this grid of `ranks`, of which each node takes a compact block. Collective."""
    lattice = Lattice(extents, comm, ranks)
    lattice._place(lattice._by_node(traffic))
    return lattice


def duplicate(lattice: Lattice) -> Lattice:
    """The same lattice, on a communicator that can be freed by itself. Collective."""
    twin = copy.copy(lattice)
    twin.comm = lattice.comm.duplicate()
    return twin


def _require_tiling(places: Sequence[tuple[int, ...]], grid: Sequence[int]) -> None:
    """Each place on the grid must have exactly one rank."""
    fault = f"the coordinates do not tile the grid {dotted(grid)}"
    taken: dict[tuple[int, ...], int] = {}
    for rank, place in enumerate(places):
        if any(x >= length for x, length in zip(place, grid, strict=True)):
            raise SettingsError(f"{fault}: rank {rank}'s, {place}, lie outside it")
        if taken.setdefault(place, rank) != rank:
            raise SettingsError(f"{fault}: ranks {taken[place]} and {rank} both have {place}")
    if len(places) != math.prod(grid):
        raise SettingsError(f"{fault}: it has {math.prod(grid)} places for {len(places)} ranks")


def _integers(
    name: str, values: Sequence[int], least: int, counts: Sequence[int]
) -> tuple[int, ...]:
    fits = np.iterable(values) and isinstance(values, Sized) and len(values) in counts
    if not fits or not all(isinstance(n, int | np.integer) and n >= least for n in values):
        count = (
            {2: "two", 3: "three", 4: "four"}[counts[0]]
            if len(counts) == 1
            else "two, three or four"
        )
        wanted = "positive integers" if least else "integers, 0 or more"
        raise SettingsError(f"`{name}` must be {count} {wanted}, not {values!r}")
    return tuple(map(int, values))
