"""Keep halos up to date, so that no kernel or method has to think about ranks.

A traced kernel says which fields it reads at neighbours, and which it writes. Stale halos are
filled before a read. A write to a field that some kernel reads across a face updates the border
first, and the interior while the border travels.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any
from weakref import WeakKeyDictionary

from gaugefix.kernels.backend import Backend, Launch, Mask, Pending, Queueing, Step, queued
from gaugefix.kernels.fields import Field, Path
from gaugefix.kernels.program import Footprint, Kernel
from gaugefix.kernels.sums import no_sums
from gaugefix.lattice.blocks import Blocks, Side
from gaugefix.lattice.halo import Halo, Route, StreamedHalo, find_route
from gaugefix.lattice.streaming import StreamedField

_Part = tuple[Field[Any], int]  # one index of a field


@dataclass
class _HaloState:
    """The halo of one field, and whether it is up to date."""

    sides: frozenset[Side] = frozenset()  # where bound kernels read it
    halo: Halo | None = None
    fresh: bool = False
    unwatched: bool = False  # a chain or a loop writes the field, without marking it stale


class HaloTracker:
    """The record of which halos a layout's kernels read, and which of those are stale."""

    def __init__(self, backend: Backend, blocks: Blocks) -> None:
        self.backend, self.blocks = backend, blocks
        self._states: WeakKeyDictionary[Field[Any], dict[int, _HaloState]] = WeakKeyDictionary()
        self._routes: dict[frozenset[Side], Route] = {}

    def state(self, field: Field[Any], index: int) -> _HaloState:
        return self._states.setdefault(field, {}).setdefault(index, _HaloState())

    def note_read(self, field: Field[Any], index: int, path: Path) -> bool:
        """Return whether this read can leave the rank's box."""
        inside = (0,) * len(self.blocks.axes)
        sides: set[Side] = {inside}
        for mu in self.blocks.split:
            if net := sum(sign for nu, sign in path if nu == mu):
                sides |= {(*side[:mu], net, *side[mu + 1 :]) for side in sides}
        sides.remove(inside)
        state = self.state(field, index)
        if not sides <= state.sides:
            if state.unwatched:
                raise RuntimeError("bind the kernels that read a field before chaining its writer")
            state.sides, state.halo, state.fresh = state.sides | sides, None, False
        return bool(sides)

    def halos_to_fill(self, parts: Iterable[_Part]) -> list[Halo]:
        """The halos that some kernel reads and that are stale. Collective.

        The caller must fill them, since they count as fresh from here on.
        """
        halos = []
        for field, index in parts:
            state = self.state(field, index)
            if state.sides and not state.fresh:
                if state.sides not in self._routes:
                    self._routes[state.sides] = find_route(self.blocks, sorted(state.sides))
                route = self._routes[state.sides]
                kind = StreamedHalo if isinstance(field, StreamedField) else Halo
                state.halo = state.halo or kind(self.backend, self.blocks, route, field, index)
                state.fresh = True
                halos.append(state.halo)
        StreamedHalo.pack([halo for halo in halos if isinstance(halo, StreamedHalo)])
        return halos

    def fill(self, parts: Iterable[_Part]) -> None:
        for halo in self.halos_to_fill(parts):
            halo.start()
            halo.finish()


@dataclass
class _Filling(Queueing):
    """The launch that fills whichever of these halos are stale."""

    tracker: HaloTracker
    parts: list[_Part]

    def queue(self, active: Mask | None) -> Pending:
        self.tracker.fill(self.parts)
        return partial(no_sums, self.tracker.blocks.shape[0])

    def steps(self) -> Sequence[Step]:
        self.tracker.fill(self.parts)
        return []


def require_within_halo(kernel: Kernel, footprint: Footprint[Field[Any]]) -> None:
    """The halo is one site deep, across the faces and the edges of a rank's box.

    A kernel that goes further is refused even in one process, where it would work, so that it
    cannot pass its tests there and then be wrong on ranks.
    """
    for _, _, path in footprint.reads:
        if len(path) > 1 and _leaves_the_halo(path):
            raise ValueError(
                f"{kernel.__name__} reads beyond the halo, along {path}: a kernel may go one "
                "site along each of at most two axes"
            )


def _leaves_the_halo(path: Path) -> bool:
    offset: Counter[int] = Counter()
    for mu, sign in path:
        offset[mu] += sign
        if abs(offset[mu]) > 1 or sum(map(abs, offset.values())) > 2:
            return True
    return False


class SharedLaunch(Queueing):
    """A kernel on a lattice that ranks share. `bind_where` binds it to some of its blocks."""

    def __init__(
        self,
        tracker: HaloTracker,
        whole: Launch,
        footprint: Footprint[Field[Any]],
        bind_where: Callable[[Mask], Launch],
    ) -> None:
        self._tracker, self._whole, self._bind_where = tracker, whole, bind_where
        across = [read[:2] for read in footprint.reads if tracker.note_read(*read)]
        self._reads: list[_Part] = list(dict.fromkeys(across))
        self._writes = footprint.writes
        self._border_and_interior: dict[tuple[int, ...], list[Launch]] = {}

    def queue(self, active: Mask | None) -> Pending:
        self._tracker.fill(self._reads)
        for part in self._writes:
            self._tracker.state(*part).fresh = False
        if not (crossed := self._directions_to_send()):
            return queued(self._whole, active)
        border, interior = self._split(crossed)
        outer = queued(border, active)
        halos = self._tracker.halos_to_fill(self._writes)
        inner = self._tracker.backend.while_travelling(halos, interior, active)
        return lambda: outer() + inner()

    def steps(self) -> Sequence[Step]:
        """Each write is sent at once, so halos that are fresh now stay so."""
        self._tracker.fill([*self._reads, *self._writes])
        halos = [halo.steps() for halo in self._stop_watching()]
        if not halos:
            return [self._whole]
        border, interior = self._split(self._directions_to_send())
        starts, finishes = (chain(*steps) for steps in zip(*halos, strict=True))
        return [border, *starts, interior, *finishes]

    def for_a_chain(self) -> list[Launch]:
        """The launches that stand for this one in a chain.

        Unless it must send what it writes, those are the filling of the halos that it reads, and
        the back end's own launch, which can then share the cache with its neighbours in the chain.
        """
        if self._directions_to_send():
            return [self]
        self._stop_watching()
        if not self._reads:
            return [self._whole]
        return [_Filling(self._tracker, self._reads), self._whole]

    def _stop_watching(self) -> list[Halo]:
        """Return the halos of the fields that this writes, which must not change from now on."""
        states = [self._tracker.state(*part) for part in self._writes]
        for state in states:
            state.unwatched = True
        return [state.halo for state in states if state.halo]

    def _split(self, crossed: tuple[int, ...]) -> list[Launch]:
        if crossed not in self._border_and_interior:
            faces = self._tracker.blocks.on_faces(crossed)
            self._border_and_interior[crossed] = [self._bind_where(x) for x in (faces, ~faces)]
        return self._border_and_interior[crossed]

    def _directions_to_send(self) -> tuple[int, ...]:
        sides = [side for part in self._writes for side in self._tracker.state(*part).sides]
        return tuple(mu for mu in self._tracker.blocks.split if any(side[mu] for side in sides))
