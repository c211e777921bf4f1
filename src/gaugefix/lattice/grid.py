"""Choose the grid of ranks and each node's block of it, and deal planes out along it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

# Bytes a site in one iteration of the default method. Work counts as the bytes that a network
# moves in the same time, so that an uneven split loses to an even one.
_WORK, _HALO, _SPECTRUM = 400, 72, 32
_COARSENING_HALO = 30  # what smoothing and the transfers between levels send across a face

MANY_NODES = 2**25  # sites, as 64³×128 has


def spans_many_nodes(sites: int) -> bool:
    """Whether a system is too large for a workstation, so that its messages are what counts."""
    return sites >= MANY_NODES


@dataclass(frozen=True)
class Traffic:
    """What an iteration sends: halos, and with `transforms` the all-to-alls of an FFT.

    That FFT is on a lattice whose extents multigrid has halved `coarsenings` times. Nothing is sent
    along the `free_axis`, which is time in Coulomb gauge.
    """

    free_axis: int | None = None
    coarsenings: int = 0
    transforms: bool = True

    def bytes_per_site(self, extents: Sequence[int], grid: Sequence[int]) -> float:
        """What each part of a lattice that `grid` cuts sends, for each of its own sites."""
        used = [*map(min, extents, grid)]
        directions = [mu for mu in range(len(extents)) if mu != self.free_axis]
        split = [mu for mu in directions if used[mu] > 1]
        across_a_face = _HALO + _COARSENING_HALO * bool(self.coarsenings)
        halos = sum(2 * across_a_face / -(-extents[mu] // grid[mu]) for mu in split)
        # There and back, for the forward and the inverse transform; one axis does both in one trip.
        trips = {mu: 2 if mu == directions[-1] else 4 for mu in split if self.transforms}
        transforms = sum(trips[mu] * _SPECTRUM * (1 - 1 / used[mu]) for mu in trips)
        return float(halos + transforms / 2 ** (len(directions) * self.coarsenings))


def shares(items: int, ranks: int) -> list[int]:
    """Each rank's number of items: as even as possible, with the first ranks taking the rest."""
    return [items // ranks + (rank < items % ranks) for rank in range(ranks)]


def best_grid(extents: Sequence[int], ranks: int, traffic: Traffic) -> tuple[int, ...]:
    """The grid that communicates least. Splitting a free axis costs nothing, so it goes first."""
    grids = list(factorisations(ranks, len(extents)))
    if (free := traffic.free_axis) is not None:
        most = max(grid[free] for grid in grids if grid[free] <= extents[free])
        grids = [grid for grid in grids if grid[free] == most]

    def cost(grid: Sequence[int]) -> float:
        sites = math.prod(-(-n // parts) for n, parts in zip(extents, grid, strict=True))
        return round(sites * (_WORK + traffic.bytes_per_site(extents, grid)), 6)

    # Ties go to the slowest axes, whose pieces are long runs in a file.
    return min(grids, key=lambda grid: (cost(grid), grid))


def node_block(
    extents: Sequence[int], grid: Sequence[int], per_node: int, traffic: Traffic
) -> tuple[int, ...]:
    """The ranks along each axis that a node should take, so that the least leaves it."""

    def cost(block: Sequence[int]) -> tuple[float, list[int]]:
        nodes = [ranks // own for ranks, own in zip(grid, block, strict=True)]
        return round(traffic.bytes_per_site(extents, nodes), 6), nodes

    blocks = factorisations(per_node, len(grid))
    return min((block for block in blocks if not np.mod(grid, block).any()), key=cost)


def ranks_by_node(
    extents: Sequence[int], grid: Sequence[int], nodes: Sequence[Sequence[int]], traffic: Traffic
) -> NDArray[np.int64]:
    """The rank at each place `[t, z, y, x]` of the grid, given the ranks of each node.

    Each node takes a `node_block`. If the nodes differ in size, they just follow one another.
    """
    if len(set(map(len, nodes))) > 1:
        return np.concatenate(nodes).reshape(grid[::-1])
    block = node_block(extents, grid, len(nodes[0]), traffic)[::-1]
    by_node = np.reshape(nodes, (*np.floor_divide(grid[::-1], block), *block))
    node_then_rank = np.arange(by_node.ndim).reshape(2, -1).T.ravel()  # for each axis
    return by_node.transpose(node_then_rank).reshape(grid[::-1])


def factorisations(n: int, factors: int) -> Iterator[tuple[int, ...]]:
    if factors == 1:
        yield (n,)
        return
    for first in range(1, n + 1):
        if n % first == 0:
            for rest in factorisations(n // first, factors - 1):
                yield (first, *rest)
