"""Fill a field's halo, which copies the sites just outside this rank's box, from their owners."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gaugefix.comm.neighbours import Neighbours
from gaugefix.kernels.arrays import fill
from gaugefix.kernels.backend import Backend, Launch, Step
from gaugefix.kernels.elements import Lists
from gaugefix.kernels.fields import Array, BlockedField, Field, PickedField, Site, SiteField
from gaugefix.kernels.program import Sites
from gaugefix.lattice.blocks import Blocks, Side
from gaugefix.lattice.streaming import StreamedField


@dataclass(frozen=True)
class Route:
    """A plan of messages: the sites that this rank sends and fills, partner by partner."""

    neighbours: Neighbours
    sent: NDArray[np.int64]
    sent_counts: list[int]
    filled: NDArray[np.int64]
    filled_counts: list[int]
    in_whole_blocks: bool  # whether every rank sends and fills whole blocks, and not single lanes


def find_route(blocks: Blocks, sides: Sequence[Side]) -> Route:
    """Each rank asks the owners for its halo on `sides`. Collective over those directions."""
    lattice = blocks.lattice
    crossed = [mu for mu in lattice.directions if any(side[mu] for side in sides)]
    team = lattice.team(crossed)
    filled, coordinates = blocks.halo_sites(sides)
    positions, theirs = lattice.locate(coordinates)
    shape = [lattice.owners_along(mu) for mu in crossed]
    owners = np.ravel_multi_index([positions[mu] for mu in crossed], shape, order="F")
    order = np.argsort(owners, kind="stable")
    wanted = np.split(theirs[order], np.cumsum(np.bincount(owners, minlength=team.size))[:-1])
    asked = team.exchange(wanted)
    sources, destinations = (
        [r for r, sites in enumerate(x) if len(sites)] for x in (wanted, asked)
    )
    sent, filled = np.concatenate(asked), filled[order]
    whole = all(
        _are_whole_blocks(slots, blocks.lanes)
        for slots in (
            *(blocks.slots[sites] for sites in asked),
            *np.split(filled, np.cumsum([len(sites) for sites in wanted])),
        )
    )
    return Route(
        Neighbours(team, sources, destinations),
        sent,
        [len(asked[rank]) for rank in destinations],
        filled,
        [len(wanted[rank]) for rank in sources],
        set(team.gather_all((whole, blocks.lanes))) == {(True, blocks.lanes)},
    )


def _are_whole_blocks(slots: Array, lanes: int) -> bool:
    in_order = (slots[::lanes, None] // lanes * lanes + np.arange(lanes)).ravel()
    return np.array_equal(slots, in_order)


def copy_at(site: Site, source: Field[Any], destination: Field[Any]) -> None:
    destination[site] = source[site]


class Halo:
    """The exchange that fills the halo of one index of one field. Collective.

    Elements travel as they are stored.
    """

    def __init__(
        self, backend: Backend, blocks: Blocks, route: Route, field: Field[Any], index: int
    ) -> None:
        element = Lists(field.element.reals)
        lanes = blocks.lanes if route.in_whole_blocks and isinstance(field, BlockedField) else 1
        outgoing, incoming = (
            BlockedField(
                backend.zeros((len(sites) // lanes, 1, element.reals, lanes), field.data.dtype),
                element,
            )
            for sites in (route.sent, route.filled)
        )
        if isinstance(field, SiteField) and field.halo is not None:
            places = field.numbers.ravel()[blocks.slots[route.sent]].astype(np.int64)
            own = _picked_sites(field.data, index, places)
            outside = _picked_sites(field.halo, index, route.filled - blocks.lattice.local_volume)
        else:  # a halo site's number is its slot
            own = _picked_slots(
                field.data, index, blocks.slots[route.sent[::lanes]].astype(np.int64)
            )
            outside = _picked_slots(field.data, index, route.filled[::lanes])
        self._outgoing = outgoing
        self._pack = self._packing(backend, own)
        self._unpack = _copy(backend, incoming, incoming, outside)
        sent, filled = (
            [n * element.reals for n in counts]
            for counts in (route.sent_counts, route.filled_counts)
        )
        self._exchange = route.neighbours.plan(
            outgoing.data, sent, None, incoming.data, filled, None
        )

    def _packing(self, backend: Backend, own: Field[Any]) -> list[Launch]:
        """The launches that copy the sites to be sent into the outgoing buffer."""
        return [_copy(backend, self._outgoing, own, self._outgoing)]

    def start(self) -> None:
        for launch in self._pack:
            launch()
        self._exchange.start()

    def finish(self) -> None:
        self._exchange.receive()
        self._unpack()

    def steps(self) -> tuple[list[Step], list[Step]]:
        """What `start` and `finish` do."""
        exchange, pack = self._exchange, self._pack
        return [*pack, lambda _: exchange.start()], [lambda _: exchange.receive(), self._unpack]


class StreamedHalo(Halo):
    """The halo of one direction of streamed links.

    No kernel can pick their sites, since they are never in memory whole. So `pack` must fill the
    outgoing buffer before `start`.
    """

    def __init__(
        self, backend: Backend, blocks: Blocks, route: Route, field: Field[Any], index: int
    ) -> None:
        assert isinstance(field, StreamedField)
        super().__init__(backend, blocks, route, field, index)
        self._links, self._numbers = field.links, index * blocks.lattice.local_volume + route.sent

    def _packing(self, backend: Backend, own: Field[Any]) -> list[Launch]:
        return []

    @staticmethod
    def pack(halos: Sequence["StreamedHalo"]) -> None:
        """Fill all their buffers in one pass over the links."""
        for links in dict.fromkeys(halo._links for halo in halos):
            own = [halo for halo in halos if halo._links is links]
            numbers = [halo._numbers for halo in own]
            taken = links.take(np.concatenate(numbers)).view(np.float64)
            pieces = np.split(taken, np.cumsum([len(x) for x in numbers])[:-1])
            for halo, piece in zip(own, pieces, strict=True):
                fill(halo._outgoing.data, piece.reshape(halo._outgoing.data.shape))


def _picked_sites(data: Array, index: int, numbers: NDArray[np.int64]) -> PickedField[Any]:
    _, sites, reals = data.shape
    return PickedField(data, Lists(reals), (index * sites + numbers) * reals, step=1)


def _picked_slots(data: Array, index: int, slots: NDArray[np.int64]) -> PickedField[Any]:
    _, count, reals, lanes = data.shape
    offsets = (slots // lanes * count + index) * reals * lanes + slots % lanes
    return PickedField(data, Lists(reals), offsets, step=lanes)


def _copy(
    backend: Backend, buffer: Field[Any], source: Field[Any], destination: Field[Any]
) -> Launch:
    count, *_, lanes = buffer.data.shape
    sites = Sites(np.arange(count, dtype=np.int32), np.array([0, count]), lanes)
    return backend.bind(copy_at, sites, source, destination)
