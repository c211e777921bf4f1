"""Links in even-odd order, as PyQUDA holds them: `[mu, 2, t, z, y, x/2, N, N]`.

The sites with even x + y + z + t come first. No other array of links has eight axes, so the shape
tells the order. A kernel finds its sites there through a table, as it would in one of our arrays.
So it is the same kernel, and gives the same bits.
"""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

import numpy as np

from gaugefix.kernels.arrays import module_of, where_it_lies
from gaugefix.kernels.fields import Array
from gaugefix.lattice.geometry import Lattice


def is_even_odd(links: Any) -> bool:
    return len(links.shape) == 8


def even_odd_shape(lattice: Lattice, colours: int) -> tuple[int, ...] | None:
    """The shape of this rank's links in even-odd order, or None if they cannot be held in it."""
    x, *others = lattice.local_extents
    if len(others) != 3 or x % 2:
        return None
    return 4, 2, *others[::-1], x // 2, colours, colours


def even_odd_numbers(lattice: Lattice, sites: Array) -> Array:
    """Where the local sites with these numbers lie. Those of the halo keep their numbers."""
    volume, rest = lattice.local_volume, sites
    parity = np.full_like(sites, sum(lattice.origin) % 2)
    for extent in lattice.local_extents:
        rest, x = np.divmod(rest, max(1, extent))
        parity ^= x & 1
    return np.where(sites < volume, parity * (volume // 2) + sites // 2, sites)


def even_odd_parts(origin: Sequence[int]) -> Iterator[tuple[Any, Any]]:
    """Pairs of indices that pick the same sites from an even-odd array and from one of ours.

    Both begin at the site `origin`. Strided views need no table of sites, and no temporary copy.
    """
    matrix = (slice(None), slice(None))
    for parity, *starts in product((0, 1), repeat=4):
        rows = [slice(start, None, 2) for start in starts]
        along_x = slice((parity + sum(starts) + sum(origin)) % 2, None, 2)
        yield (..., parity, *rows, slice(None), *matrix), (..., *rows, along_x, *matrix)


def to_lexicographic(matrices: Array, origin: Sequence[int]) -> Array:
    """A copy of `[..., 2, t, z, y, x/2, N, N]` as `[..., t, z, y, x, N, N]`, where it lies."""
    *leading, _, t, z, y, half, n, _ = matrices.shape
    with where_it_lies(matrices):
        ours = _empty(matrices, (*leading, t, z, y, 2 * half, n, n))
        for even_odd, lexicographic in even_odd_parts(origin):
            ours[lexicographic] = matrices[even_odd]
    return ours


def to_even_odd(matrices: Array, origin: Sequence[int]) -> Array:
    """The reverse of `to_lexicographic`."""
    *leading, t, z, y, x, n, _ = matrices.shape
    with where_it_lies(matrices):
        theirs = _empty(matrices, (*leading, 2, t, z, y, x // 2, n, n))
        for even_odd, lexicographic in even_odd_parts(origin):
            theirs[even_odd] = matrices[lexicographic]
    return theirs


def _empty(like: Array, shape: Sequence[int]) -> Array:
    array: Array = module_of(like).empty(shape, like.dtype.newbyteorder("="))
    return array
