"""Fields on a rank's blocks, and kernels bound to them."""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any, TypeVar, overload

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from gaugefix.groups.matrices import Matrix
from gaugefix.groups.su import SU
from gaugefix.kernels.arrays import fill
from gaugefix.kernels.backend import Backend, BoundKernel, Floats, Launch, Mask
from gaugefix.kernels.cpu.sums import rounded
from gaugefix.kernels.elements import Element
from gaugefix.kernels.fields import Array, BlockedField, Parameters, SiteField
from gaugefix.kernels.program import Kernel, Sites
from gaugefix.kernels.sums import Sums
from gaugefix.kernels.variables import with_variables
from gaugefix.lattice.blocks import Blocks
from gaugefix.lattice.even_odd import even_odd_numbers, is_even_odd
from gaugefix.lattice.geometry import Lattice
from gaugefix.lattice.halo_updates import HaloTracker, SharedLaunch, require_within_halo
from gaugefix.lattice.lanes import lanes_for
from gaugefix.lattice.streaming import (
    AnyLinks,
    StreamedField,
    StreamedLinks,
    chain_by_slabs,
    slab_by_slab,
)

T = TypeVar("T")

_GAP = 5  # blocks


class Layout:
    """How a rank's sites lie in blocks on a back end. It makes fields, and binds kernels."""

    def __init__(
        self, lattice: Lattice, backend: Backend, slice_axis: int = -1, checkerboard: bool = False
    ) -> None:
        """With `checkerboard`, all lanes of a block have the same parity."""
        self.lattice = lattice
        self.backend = backend
        self.slice_axis = slice_axis = lattice.directions[slice_axis]
        lanes = lanes_for(backend, lattice)
        self._blocks = blocks = Blocks(lattice, lanes, slice_axis, checkerboard)
        self._halos = HaloTracker(backend, blocks)
        self.axes, self.lanes, self.blocks = blocks.axes, blocks.lanes, blocks.count
        self.numbered = blocks.numbered
        self.slices = lattice.local_extents[slice_axis]
        self._in_window: NDArray[np.int32] | None = None  # site numbers, once links are streamed

    @cached_property
    def sites(self) -> Sites:
        return self.sites_where(np.ones(self.blocks, bool))

    def sites_of_parity(self, parity: int) -> Sites:
        """The sites with (x + y + z + t) mod 2 == parity. Needs a checkerboard layout."""
        total = self.numbered([1] * len(self.axes))[:, 0] + sum(self.lattice.origin)
        return self.sites_where(total % 2 == parity)

    def sites_where(self, chosen: Mask) -> Sites:
        """The blocks for which `chosen` is true."""
        blocks = self._blocks
        counts = chosen.reshape(blocks.shape).sum(axis=tuple(range(1, len(self.axes))))
        starts = np.concatenate([[0], np.cumsum(counts)])
        lane_bits = tuple(  # a step along a shared axis ends in the halo, and never wraps
            0 if mu in blocks.split else blocks.lane_bits[mu] for mu in self.lattice.directions
        )
        numbers = np.flatnonzero(chosen).astype(np.int32)
        return Sites(numbers, starts, self.lanes, blocks.neighbours, lane_bits)

    def coordinate(self, mu: int) -> NDArray[np.int32]:
        return (
            self.numbered([int(nu == mu) for nu in self.lattice.directions])
            + self.lattice.origin[mu]
        )

    def bind(self, kernel: Kernel, *arguments: object, sites: Sites | None = None) -> Launch:
        """The kernel on these arguments, over `sites` or else all of this rank's.

        The launch fetches what it reads from other ranks, so it is collective.
        """
        sites = sites or self.sites
        arguments = with_variables(arguments, partial(self.parameters, 1, np.float64))
        whole = self.backend.bind(kernel, sites, *arguments)
        require_within_halo(kernel, whole.footprint)

        def streamed(launch: BoundKernel) -> Launch:
            return launch if self._in_window is None else slab_by_slab(launch, arguments)

        if not self._blocks.split:
            return streamed(whole)
        own = np.zeros(self.blocks, bool)
        own[sites.blocks] = True

        def bind_where(chosen: Mask) -> Launch:
            return streamed(self.backend.bind(kernel, self.sites_where(own & chosen), *arguments))

        return SharedLaunch(self._halos, streamed(whole), whole.footprint, bind_where)

    def chain(self, launches: Sequence[Launch]) -> Launch:
        """As `Backend.chain`. Launches on the same streamed links share each slab."""
        plain = [
            part
            for x in launches
            for part in (x.for_a_chain() if isinstance(x, SharedLaunch) else [x])
        ]
        return chain_by_slabs(self.backend, plain)

    def blocked(self, element: Element[T], dtype: DTypeLike, count: int = 1) -> BlockedField[T]:
        shape = (self.blocks + self._blocks.halo_count, count, element.reals, self.lanes)
        return BlockedField(self.backend.zeros(shape, dtype), element)

    def staggered(
        self, element: Element[T], dtype: DTypeLike, number: int
    ) -> tuple[BlockedField[T], ...]:
        """Fields with gaps between them, so that a site's elements fall in different cache sets."""
        blocks = self.blocks + self._blocks.halo_count
        data = self.backend.zeros((number, blocks + _GAP, 1, element.reals, self.lanes), dtype)
        return tuple(BlockedField(own[:blocks], element) for own in data)

    @overload
    def natural(self, array: AnyLinks) -> SiteField[Matrix]: ...

    @overload
    def natural(self, array: Array, element: Element[T]) -> SiteField[T]: ...

    def natural(self, array: AnyLinks, element: Element[Any] | None = None) -> SiteField[Any]:
        """A view of a contiguous array `[index, t, z, y, x, ...]` of real or complex numbers.

        Links may also be in even-odd order, or streamed.
        Each view has a halo of its own, which does not see writes through another.
        """
        even_odd = element is None and is_even_odd(array)
        element = element or SU(array.shape[-1]).matrices
        if isinstance(array, StreamedLinks):
            window = self.window_of(array)
            return StreamedField(window.data, element, window.numbers, window.halo, links=array)
        numbers = self._even_odd if even_odd else self._blocks.site_numbers
        return self._site_field(array, self.lattice.local_volume, element, numbers)

    @cached_property
    def _even_odd(self) -> NDArray[np.int32]:
        return even_odd_numbers(self.lattice, self._blocks.site_numbers)

    def window_of(self, links: StreamedLinks) -> SiteField[Matrix]:
        """A view for the kernel that makes these links. All that read them take `natural`."""
        if self.slice_axis != self.lattice.directions[-1]:
            raise ValueError("streamed links need a layout whose slices lie along t")
        if self._in_window is None:
            self._in_window = links.in_window(self._blocks.site_numbers)
        sites = links.window.shape[1] * links.slice_sites
        return self._site_field(links.window, sites, SU(links.shape[-1]).matrices, self._in_window)

    def _site_field(
        self, array: Array, sites: int, element: Element[T], numbers: NDArray[np.int32]
    ) -> SiteField[T]:
        reals = array.view(np.finfo(array.dtype).dtype)
        data, halo = reals.reshape(len(array), sites, element.reals), None
        if self._blocks.split:
            shape = (len(array), self._blocks.halo_count * self.lanes, element.reals)
            halo = self.backend.zeros(shape, data.dtype)
        return SiteField(data, element, numbers, halo)

    def matrices(self, group: SU, count: int) -> Array:
        """A new array `[count, t, z, y, x, N, N]`."""
        shape = (count, *self.lattice.local_shape, group.colours, group.colours)
        return self.backend.zeros(shape, np.complex128)

    def parameters(self, count: int, dtype: DTypeLike, values: ArrayLike = 0) -> Parameters:
        data = self.backend.zeros((self.slices, count), dtype)
        fill(data, values)
        return Parameters(data)

    def total(self, sums: Sums) -> Floats:
        """A launch's sums over the whole lattice. Collective."""
        return rounded(self.lattice.comm.sum(np.add.reduce(sums, axis=0)))

    def slice_totals(self, sums: Sums) -> Floats:
        """A launch's sums over each slice of the whole lattice. Collective."""
        totals = np.zeros((self.lattice.extents[self.slice_axis], *sums.shape[1:]), np.int64)
        totals[self.own_slices] = sums
        return rounded(self.lattice.comm.sum(totals))

    @property
    def own_slices(self) -> slice:
        return self.lattice.local_slices[-1 - self.slice_axis]
