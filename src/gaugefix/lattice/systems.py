"""The parts of a lattice that can be solved independently of each other."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Protocol

import numpy as np

from gaugefix.comm.communicator import Communicator
from gaugefix.kernels.arrays import fill
from gaugefix.kernels.backend import Floats, Launch, Loop, Mask
from gaugefix.kernels.cpu.sums import rounded
from gaugefix.kernels.fields import Array, Parameters
from gaugefix.kernels.sums import Sums
from gaugefix.lattice.layout import Layout


class Totalled(Protocol):
    """Launches that run on the `active` systems, and return their `own_totals`."""

    def __call__(self, active: Mask | None = None) -> Floats: ...


@dataclass(frozen=True)
class Systems:
    """A lattice as independent systems: each slice if `per_slice`, and otherwise the whole."""

    layout: Layout
    per_slice: bool

    @property
    def count(self) -> int:
        """The number of systems in the whole lattice."""
        return self.layout.lattice.extents[self.layout.slice_axis] if self.per_slice else 1

    @property
    def own_count(self) -> int:
        """The number of systems that this rank has a part of."""
        return self.layout.slices if self.per_slice else 1

    @cached_property
    def sites(self) -> int:
        """The number of sites in one system."""
        return self.layout.lattice.volume // self.count

    @cached_property
    def team(self) -> Communicator:
        """The ranks that share this one's systems. Teams need nothing from each other."""
        return self.layout.lattice.team(
            self.layout.axes[1:] if self.per_slice else self.layout.axes
        )

    @cached_property
    def sites_per_thread(self) -> int:
        """The most sites that any thread of this team works on. Collective over the team."""
        layout = self.layout
        return max(self.team.gather_all(-(-layout.lattice.local_volume // layout.backend.threads)))

    def own(self, values: Array) -> Array:
        """This rank's part of an array over all the lattice's systems."""
        return values[self.layout.own_slices] if self.per_slice else values

    def slices(self, active: Mask) -> Mask | None:
        """The slices to launch on, given which of this rank's systems are active."""
        return active if self.per_slice else None

    def own_totals(self, *sums: Sums) -> Floats:
        """Launches' sums, side by side, as `[own system, sum]`. Collective over the team."""
        if self.per_slice:
            return rounded(self.team.sum(np.concatenate(sums, axis=1)))
        mine = np.concatenate([np.add.reduce(part, axis=0) for part in sums if part.shape[1]])
        return rounded(self.team.sum(mine))[None]

    def all_totals(self, sums: Sums) -> Floats:
        """A launch's sums, as `[system, sum]` for the whole lattice. Collective."""
        return self.layout.slice_totals(sums) if self.per_slice else self.layout.total(sums)[None]

    def summed(self, *groups: Sequence[Launch], within_slices: bool) -> Totalled:
        """Run these on the active systems, one after another, and return their `own_totals`.

        Within a group, no launch may read what another writes in a different slice. If that holds
        between the groups too, they are `within_slices`, and a slice runs through all in cache.
        """
        return self._totalled(self._chains(groups, within_slices), within_slices)

    def repeated(self, *groups: Sequence[Launch], within_slices: bool, totals: Parameters) -> Loop:
        """As `summed`, but as a `Loop` of many iterations.

        After each, a slice's kernels find their system's latest totals in `totals`.
        """
        chains = self._chains(groups, within_slices)
        launch = self._totalled(chains, within_slices)

        def once(active: Mask, bounds: Floats, most: int) -> Floats:
            found = launch(active)
            fill(totals.data, found)
            return found[None]

        @cache  # at the first call, when the fields hold what their halos should
        def fastest() -> Loop:
            merge = self.team.sum if self.team.size > 1 else None
            loop = self.layout.backend.loop(chains, self.per_slice, totals.data, merge)
            # A team's ranks must all return after the same iteration.
            return loop if all(self.team.gather_all(bool(loop))) and loop else once

        return lambda active, bounds, most: fastest()(active, bounds, most)

    def _chains(self, groups: Sequence[Sequence[Launch]], within_slices: bool) -> list[Launch]:
        if within_slices:
            return [self.layout.chain([launch for group in groups for launch in group])]
        return [self.layout.chain(group) if len(group) > 1 else group[0] for group in groups]

    def _totalled(self, chains: Sequence[Launch], within_slices: bool) -> Totalled:
        if within_slices:
            return lambda active=None: self.own_totals(
                chains[0](active if self.per_slice else None)
            )
        return lambda active=None: self.own_totals(*self.layout.backend.in_turn(chains))
