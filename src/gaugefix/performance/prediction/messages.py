"""The messages of an iteration, found by the functions that plan those of a real fixing."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import TypeAlias

import numpy as np

from gaugefix.lattice.grid import shares
from gaugefix.linalg.multigrid.boxes import Row, consecutive, surrounded
from gaugefix.linalg.multigrid.coarse_lattice import coarse_grid, dealt
from gaugefix.linalg.multigrid.coarsening import Axis, Integers, coarsened, coupling
from gaugefix.linalg.multigrid.transfers import read_for
from gaugefix.performance.prediction.split import Split

Hops: TypeAlias = dict[int, Integers]  # rank n of a row sends `hops[hop][n]` planes to n + hop

_GATHERING = 2  # the third of the `_stages`. Those before it travel in 16 bits


@dataclass(frozen=True)
class AxisMessages:
    """The messages along mu in one exchange. An exchange is a list of these, sent at once."""

    mu: int
    planes: Hops
    plane_bytes: int  # the most that any row has

    @cached_property
    def nbytes(self) -> Integers:
        """From each rank of a row."""
        return np.asarray(sum(self.planes.values()) * self.plane_bytes)


def halo_of_g(split: Split) -> list[AxisMessages]:
    return [
        AxisMessages(mu, _ring(split.owners[mu]), split.face(mu) * split.g_bytes)
        for mu in split.shared
    ]


@dataclass(frozen=True)
class Coarsening:
    """The part of a multigrid cycle between a lattice and the next coarser one."""

    fine: Split

    @cached_property
    def coarse(self) -> Split:
        """A team's coarse lattice, on the ranks that hold it."""
        fine, fixed = self.fine, self.fine.directions
        extents = [self._axes[mu].coarse if mu in fixed else n for mu, n in enumerate(fine.local)]
        owners = [ranks if mu in fixed else 1 for mu, ranks in enumerate(fine.owners)]
        return replace(fine, extents=tuple(extents), ranks=tuple(coarse_grid(extents, owners)))

    @cached_property
    def exchanges(self) -> list[list[AxisMessages]]:
        """The halo of the residual, and then the transfers, which go an axis at a time."""
        halo, *transfers = ([x for x in self._moves(stage) if x.planes] for stage in range(4))
        return [halo] * bool(halo) + [[move] for moves in transfers for move in moves]

    @cached_property
    def _axes(self) -> list[Axis]:
        extents, condition = self.fine.extents, self.fine.condition
        return coarsened(extents, coupling(extents, condition.directions, condition.weights))

    def _moves(self, stage: int) -> Iterator[AxisMessages]:
        """The messages of one of the `_stages`, axis by axis.

        They come in the cycle's order, since each changes the size of the later ones' planes.
        """
        fine, shape = self.fine, list(self.fine.local)
        stages = {
            mu: _stages(self._axes[mu], fine.owners[mu], self.coarse.ranks[mu])
            for mu in sorted(fine.directions, reverse=stage != _GATHERING)
        }
        for mu in stages if stage else ():
            shape[mu] = stages[mu][stage - 1][1]
        site_bytes = fine.spectrum_bytes // (2 if stage < _GATHERING else 1)
        for mu in stages:
            planes, shape[mu] = stages[mu][stage]
            yield AxisMessages(mu, planes, math.prod(shape) // shape[mu] * site_bytes)


@dataclass(frozen=True)
class Messages:
    """All that an iteration sends, but for its sum."""

    split: Split

    @cached_property
    def coarsenings(self) -> list[Coarsening]:
        found: list[Coarsening] = []
        for _ in range(self.split.traffic.coarsenings):
            found.append(Coarsening(found[-1].coarse if found else self.split))
        return found

    @property
    def transformed(self) -> Split:
        """The lattice of the FFT."""
        return self.coarsenings[-1].coarse if self.coarsenings else self.split

    @cached_property
    def exchanges(self) -> list[tuple[Split, list[AxisMessages]]]:
        """Those between neighbours, each with the lattice whose ranks make it."""
        of_g = [(self.split, halo_of_g(self.split))] if self.split.shared else []
        return of_g + [(step.fine, x) for step in self.coarsenings for x in step.exchanges]

    @property
    def waits(self) -> int:
        """How often an iteration waits for other ranks."""
        alltoalls = sum(map(self.transformed.alltoalls, self.transformed.shared))
        return len(self.exchanges) + alltoalls + (self.split.team > 1)

    @cached_property
    def halo_bytes(self) -> int:
        """The bytes of `exchanges`, counting the busiest rank along each axis of each lattice."""
        along: dict[tuple[Split, int], Integers] = {}
        for split, exchange in self.exchanges:
            for move in exchange:
                along[split, move.mu] = along.get((split, move.mu), 0) + move.nbytes
        return sum(int(nbytes.max()) for nbytes in along.values())


@lru_cache(maxsize=2**10)
def _stages(axis: Axis, owners: int, holders: int) -> list[tuple[Hops, int]]:
    """Along an axis, what is sent and the most planes that a rank then works on.

    The stages are the fine halo, the restriction, the way to the coarse lattice's ranks, and back.
    """
    fine, coarse = consecutive(shares(axis.fine, owners)), dealt(axis.coarse, holders, owners)
    in_place = [*map(axis.coarse_among, fine)]
    to_interpolate = read_for(surrounded(fine), axis.interpolation)
    return [
        (_sent(held, wanted), max(map(len, afterwards)))
        for held, wanted, afterwards in [
            (fine, surrounded(fine), fine),
            (fine, read_for(in_place, axis.restriction), in_place),
            (in_place, coarse, coarse),
            (coarse, to_interpolate, to_interpolate),
        ]
    ]


def _sent(held: Row, wanted: Row) -> Hops:
    """The planes that travel, if rank n of a row holds `held[n]` and needs `wanted[n]`."""
    holder = np.repeat(np.arange(len(held)), [*map(len, held)])
    planes: Hops = {}
    for rank, theirs in enumerate(wanted):
        for source, count in Counter(holder[theirs].tolist()).items():
            if source != rank:
                planes.setdefault(rank - source, np.zeros(len(held), int))[source] = count
    return planes


@lru_cache(maxsize=2**10)
def _ring(owners: int) -> Hops:
    """A plane to either neighbour."""
    planes: Hops = {}
    for rank in range(owners):
        for peer in ((rank + 1) % owners, (rank - 1) % owners):
            planes.setdefault(peer - rank, np.zeros(owners, int))[rank] += 1
    return planes
