"""Links that are never in memory whole, but are made again whenever a kernel needs them.

A rank's time slices are grouped into slabs, and a window has room for two neighbouring ones. A
kernel finds its sites in the window through a table, as it would in a whole array. So it is the
same kernel, and gives the same bits. It is only launched a slab at a time.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from gaugefix.groups.su import SU
from gaugefix.kernels.arrays import copied_beside, fill, on_host, where_it_lies
from gaugefix.kernels.backend import Backend, BoundKernel, Launch, Mask
from gaugefix.kernels.fields import Array, SiteField
from gaugefix.kernels.program import signature_of
from gaugefix.kernels.sums import Sums
from gaugefix.lattice.even_odd import even_odd_numbers, is_even_odd, to_lexicographic
from gaugefix.lattice.geometry import Lattice

T = TypeVar("T")
Numbers: TypeAlias = NDArray[np.intp]

SLAB_BYTES = 8 << 20  # thinner slabs would leave threads idle


def window_slices(extents: Sequence[int], site_bytes: int) -> tuple[int, int]:
    """The slices in a slab of a box with these extents, and those in its window.

    Slabs take the window's two places in turn. If their number is odd, the last has a third place,
    since it lies beside the first.
    """
    depth = max(1, SLAB_BYTES // (math.prod(extents[:-1]) * site_bytes))
    slabs = -(-extents[-1] // depth)
    return depth, min(extents[-1], 2 * depth + slabs % 2 * (extents[-1] - (slabs - 1) * depth))


class StreamedLinks(ABC):
    """A stand-in for a rank's array of links `[mu, t, ..., x, N, N]`, which `make` provides.

    The `window` lies on `backend`, or on the host if there is none. Slice t has its place there
    at `places[t]`. Nothing here is collective.
    """

    def __init__(self, lattice: Lattice, colours: int, backend: Backend | None = None) -> None:
        self.lattice, self.backend = lattice, backend
        self.shape = (len(lattice.extents), *lattice.local_shape, colours, colours)
        self.slice_sites = math.prod(lattice.local_extents[:-1])
        # Slabs are sized for the largest box, so that ranks with the same slices cut them alike.
        box = (*(planes[0] for planes in lattice.planes[:-1]), lattice.local_extents[-1])
        self.depth, room = window_slices(box, len(self) * SU(colours).matrix_bytes)
        times = np.arange(box[-1])
        self.slabs = -(-len(times) // self.depth) if lattice.local_volume else 0
        self.slab_of = times // self.depth
        turns = self.slab_of % 2
        if self.slabs % 2 and self.slabs > 1:
            turns[self.slab_of == self.slabs - 1] = 2
        self.places = turns * self.depth + times % self.depth
        zeros = backend.zeros if backend else np.zeros
        self.window: Array = zeros((len(self), room, *self.shape[2:]), np.complex128)
        self._held: dict[int, int] = {}  # the slab that starts at each place

    def __len__(self) -> int:
        return self.shape[0]

    @abstractmethod
    def make(self, slab: int) -> None:
        """Fill this slab's part of the window."""

    def times(self, slab: int) -> range:
        return range(self.shape[1])[slab * self.depth :][: self.depth]

    def part(self, slab: int) -> Array:
        """This slab's part of the window, whatever that now holds."""
        first = int(self.places[slab * self.depth])
        return self.window[:, first : first + len(self.times(slab))]

    def hold(self, slab: int) -> Array:
        """Make the slab unless it is in the window. Holding a neighbour does not displace it."""
        first = int(self.places[slab * self.depth])
        if self._held.get(first) != slab:
            self._held.pop(first, None)
            self.make(slab)
            self._held[first] = slab
        return self.part(slab)

    def take(self, numbers: Numbers) -> Array:
        """The matrices with these numbers in the whole array, on the host, in one pass."""
        mu, sites = np.divmod(numbers, max(1, self.lattice.local_volume))
        places = mu * (self.window.shape[1] * self.slice_sites) + self.in_window(sites)
        slabs = sites // max(1, self.depth * self.slice_sites)
        needed = np.flatnonzero(np.bincount(slabs.ravel())).tolist()

        def taken(held: list[int], places: Numbers) -> Array:
            for slab in held:
                self.hold(slab)
            return np.take(on_host(self.window).reshape(-1, *self.shape[-2:]), places, axis=0)

        if not needed or needed[-1] - needed[0] <= 1:  # all can be held at once
            return taken(needed, places)
        found = np.empty((*numbers.shape, *self.shape[-2:]), np.complex128)
        for slab in needed:
            found[slabs == slab] = taken([slab], places[slabs == slab])
        return found

    def sample(self, numbers: Numbers) -> Array:
        """As `take`, for a few matrices that only inform a diagnosis."""
        return self.take(numbers)

    def in_window(self, sites: Array) -> Array:
        """Sites' numbers in the window. As in an array, those of the halo follow on."""
        volume, room = self.lattice.local_volume, self.window.shape[1] * self.slice_sites
        shifts = np.append(
            (self.places - np.arange(self.shape[1])) * self.slice_sites, room - volume
        )
        slices = np.minimum(sites // max(1, self.slice_sites), self.shape[1])
        return np.asarray(sites + shifts.astype(np.int32)[slices])

    def on(self, backend: Backend) -> "StreamedLinks":
        """These links, with a window that this back end's kernels can read."""
        here = self.backend.device_type if self.backend else "cpu"
        return self if here == backend.device_type else _Moved(self, backend)


class _Moved(StreamedLinks):
    """Streamed links that are copied to or from a GPU."""

    def __init__(self, source: StreamedLinks, backend: Backend) -> None:
        super().__init__(source.lattice, source.shape[-1], backend)
        self._source = source

    def make(self, slab: int) -> None:
        held, part = self._source.hold(slab), self.part(slab)
        for mu in range(len(self)):  # each of which is contiguous
            fill(part[mu], on_host(held[mu]))


# Links are a lexicographic array, an even-odd one, or streamed. They differ in where a site lies,
# which `Layout.natural` hides from kernels, and the next two functions from code on the host.
AnyLinks: TypeAlias = Array | StreamedLinks


def sample_of(lattice: Lattice, links: AnyLinks, numbers: Numbers) -> Array:
    """A few matrices for a diagnosis, on the host. The numbers are those in an array of ours."""
    if isinstance(links, StreamedLinks):
        return links.sample(numbers)
    if is_even_odd(links):
        sites = numbers % max(1, lattice.local_volume)
        numbers = numbers - sites + even_odd_numbers(lattice, sites)
    matrices = links.reshape(-1, *links.shape[-2:])
    if isinstance(matrices, np.ndarray):
        return matrices.take(numbers, axis=0)  # three times as fast as indexing
    with where_it_lies(matrices):
        return on_host(matrices[copied_beside(matrices, numbers)])


def slabs_of(lattice: Lattice, links: AnyLinks) -> Iterator[tuple[range, Array]]:
    """Some local times and the links there, in our order and valid until the next."""
    if isinstance(links, StreamedLinks):
        yield from ((links.times(slab), links.hold(slab)) for slab in range(links.slabs))
    elif is_even_odd(links):
        for t in range(lattice.local_extents[-1]):
            origin = (*lattice.origin[:-1], lattice.origin[-1] + t)
            yield range(t, t + 1), to_lexicographic(links[:, :, t : t + 1], origin)
    else:
        yield range(links.shape[1]), links


@dataclass(eq=False, repr=False, kw_only=True)
class StreamedField(SiteField[T]):
    """The window of `links`, as kernels see it."""

    links: StreamedLinks

    @property
    def signature(self) -> tuple[object, ...]:
        return (SiteField, *super().signature[1:])


@dataclass
class StreamedLaunch:
    """A launch that reads streamed links, at each site's own time and `reach` slices from it."""

    launch: Launch
    links: StreamedLinks
    reach: int = 0

    def __call__(self, active: Mask | None = None) -> Sums:
        links, lattice = self.links, self.links.lattice
        times = np.arange(links.shape[1])
        active = np.ones(len(times), bool) if active is None else active
        if not links.slabs or not active.any():
            return self.launch(active)
        in_halo = lattice.owners_along(lattice.directions[-1]) > 1
        beside = links.slab_of.take(times + self.reach, mode="clip" if in_halo else "wrap")
        for slab in sorted(set(links.slab_of[active].tolist())):
            due = active & (links.slab_of == slab)
            for needed in sorted({slab, *beside[due].tolist()}):
                links.hold(needed)
            sums = self.launch(due)  # the other slices keep theirs
        return sums


def chain_by_slabs(backend: Backend, launches: Sequence[Launch]) -> Launch:
    """As `Backend.chain`. If all read the same streamed links, each slab is made only once.

    That is not possible if one reads beyond a site's own slice.
    """
    local = [x for x in launches if isinstance(x, StreamedLaunch) and not x.reach]
    if len(local) == len(launches) and len({x.links for x in local}) == 1:
        return StreamedLaunch(backend.chain([x.launch for x in local]), local[0].links)
    return backend.chain(launches)


def slab_by_slab(launch: BoundKernel, arguments: tuple[object, ...]) -> Launch:
    """The launch itself, unless it has streamed links among its arguments."""
    fields: list[Any] = []
    signature_of(arguments, fields)
    streamed = {field.links for field in fields if isinstance(field, StreamedField)}
    if not streamed:
        return launch
    [links] = streamed
    reaches = {
        sum(sign for mu, sign in path if mu == len(links) - 1)
        for field, _, path in launch.footprint.reads
        if isinstance(field, StreamedField)
    }
    if reaches >= {-1, 1}:
        raise ValueError("a kernel may read streamed links ahead in time or behind, but not both")
    return StreamedLaunch(launch, links, sum(reaches))
