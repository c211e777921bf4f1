"""The caller's matrices, as NumPy sees them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np

from gaugefix.errors import SettingsError
from gaugefix.kernels.fields import Array
from gaugefix.lattice.even_odd import even_odd_shape
from gaugefix.lattice.geometry import Lattice
from gaugefix.options import require_choice

LEXICOGRAPHIC, EVEN_ODD = 0, 1
_SITES_AT_ONCE = 2048  # so that reordering needs no memory to speak of


@dataclass(frozen=True)
class Strides:
    """A `gaugefix_layout`, member for member."""

    precision: int
    order: int
    site_stride: int
    direction_stride: int
    row_stride: int
    column_stride: int
    parity_stride: int


class CallersMemory:
    """One matrix at each of this rank's sites, laid out by `strides` from any address."""

    def __init__(self, lattice: Lattice, colours: int, strides: Strides) -> None:
        require_choice("precision", strides.precision, (32, 64))
        require_choice("order", strides.order, (LEXICOGRAPHIC, EVEN_ODD))
        self._lattice, self._colours, self._strides = lattice, colours, strides
        self._dtype = np.dtype(np.complex64 if strides.precision == 32 else np.complex128)
        entry = self._dtype.itemsize
        within = strides.row_stride, strides.column_stride
        self._steps = (strides.site_stride, *(within if any(within) else (colours * entry, entry)))
        # The lexicographic numbers of the sites, in each run of the caller's memory.
        self._runs = [np.arange(lattice.local_volume, dtype=np.int32)]
        if strides.order == EVEN_ODD:
            sums = sum(np.indices(lattice.local_shape, sparse=True), np.array(sum(lattice.origin)))
            self._runs = [self._runs[0][sums.ravel() % 2 == parity] for parity in (0, 1)]
        elif strides.parity_stride:
            raise SettingsError("`parity_stride` needs the `order` GAUGEFIX_EVEN_ODD")
        self._require_no_overlap()

    def directions_from(self, address: int) -> list[int]:
        """The address of each direction's first link."""
        step, directions = self._strides.direction_stride, self._lattice.directions
        self._require_no_overlap(direction_stride=(step, len(directions)))
        # NULL stays NULL in every direction, for `require_addresses` to refuse.
        return [address and address + mu * step for mu in directions]

    def require_addresses(self, what: str, addresses: Sequence[int]) -> None:
        if self._lattice.local_volume and not all(addresses):
            raise SettingsError(f"`{what}` is NULL")
        if self._lattice.local_volume and len(set(addresses)) < len(addresses):
            raise SettingsError(f"two directions of `{what}` have the same address")

    def as_our_links(self, addresses: Sequence[int]) -> Array | None:
        """A view of the links, if they lie just as kernels read them, in either order."""
        n, lattice, first = self._colours, self._lattice, addresses[0]
        matrix, volume = 16 * n * n, lattice.local_volume
        shape = (len(addresses), *lattice.local_shape, n, n)
        fitting = even_odd_shape(lattice, n) if self._strides.order == EVEN_ODD else shape
        is_packed = (
            self._strides.precision == 64
            and self._steps == (matrix, 16 * n, 16)
            and self._strides.parity_stride in (0, volume // 2 * matrix)
            and set(np.diff(addresses)) == {volume * matrix}
        )
        if not (fitting and is_packed and volume and first % 8 == 0):
            return None
        return self._view(first, len(addresses) * volume).reshape(fitting)

    def read(self, address: int, out: Array) -> None:
        """Copy the matrices at `address` into a contiguous array `[t, z, y, x, N, N]`."""
        ours = out.reshape(-1, self._colours, self._colours)
        for sites, theirs in self._pieces(address):
            ours[sites] = theirs

    def write(self, address: int, matrices: Array) -> None:
        """The reverse of `read`."""
        ours = matrices.reshape(-1, self._colours, self._colours)
        for sites, theirs in self._pieces(address):
            theirs[...] = ours[sites]

    def _pieces(self, address: int) -> Iterator[tuple[Array, Array]]:
        """The numbers of a few sites at a time, each with a view of the caller's matrices there."""
        for sites in self._runs:
            for first in range(0, len(sites), _SITES_AT_ONCE):
                piece = sites[first : first + _SITES_AT_ONCE]
                yield piece, self._view(address + first * self._steps[0], len(piece))
            address += self._strides.parity_stride or len(sites) * self._steps[0]

    def _view(self, address: int, sites: int) -> Array:
        interface = {
            "version": 3,
            "data": (address, False),
            "typestr": self._dtype.str,
            "shape": (sites, self._colours, self._colours),
            "strides": self._steps,
        }
        return np.asarray(SimpleNamespace(__array_interface__=interface))

    def _require_no_overlap(self, **axes: tuple[int, int]) -> None:
        """Refuse strides under which two entries overlap. Further `axes` are (stride, count).

        This catches a stride that was forgotten, or counted in anything but bytes.
        """
        site, row, column = self._steps
        gap, volume = self._strides.parity_stride, self._lattice.local_volume
        axes["column_stride"], axes["row_stride"] = (column, self._colours), (row, self._colours)
        axes["site_stride"] = (site, max(map(len, self._runs)) if gap else volume)
        axes["parity_stride"] = (gap, 2 if gap else 1)
        span = self._dtype.itemsize
        for name, (stride, count) in sorted(axes.items(), key=lambda axis: abs(axis[1][0])):
            if volume and count > 1 and abs(stride) < span:
                raise SettingsError(
                    f"`{name}` is {stride}, and must pass at least {span} bytes, or entries would "
                    "overlap; strides are in bytes"
                )
            span += abs(stride) * (count - 1)
