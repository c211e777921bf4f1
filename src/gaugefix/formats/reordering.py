"""Stream files whose matrices are not in the standard order.

Each rank takes one long stretch of the file, a chunk at a time, and trades each chunk's matrices
with the ranks that hold them. A format only has to say where its matrices belong.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gaugefix.errors import FormatError
from gaugefix.formats import sites
from gaugefix.formats.description import Description, Encoding, Extents, Matrices
from gaugefix.formats.source import SourceFile
from gaugefix.formats.threads import Threads
from gaugefix.lattice.geometry import Lattice
from gaugefix.lattice.streaming import AnyLinks, StreamedLinks

Places: TypeAlias = NDArray[np.intp]  # flat indices into an array [matrix, t, z, y, x]


def read_run(source: SourceFile, stored: Description, numbers: range) -> NDArray[Any]:
    """The matrices with these numbers in the file, as they are stored."""
    offset = stored.data_offset + numbers.start * stored.matrix_bytes
    return source.read_into(
        np.empty((len(numbers), stored.rows, stored.colours), stored.dtype), offset
    )


@dataclass(frozen=True)
class Order:
    """The order of a file's matrices, which lie in records of `record` matrices each.

    `places` gives, for a range of records, where each of their matrices belongs in our array.
    `numbers` goes the other way, from places to matrices' numbers in the file. It lets the file be
    read in slabs, so only one in which time runs slowest has it, and the order must then repeat
    every two slices. `read` returns a run of matrices by their numbers.
    """

    record: int
    places: Callable[[range], Places]
    numbers: Callable[[Places], Places] | None = None
    read: Callable[[SourceFile, Description, range], NDArray[Any]] = read_run


def by_site(extents: Extents, axes: Sequence[int], matrices: Sequence[int]) -> Order:
    """Sites with the first of `axes` running slowest, each with its `matrices` in this order."""
    shape = [extents[axis] for axis in axes]

    def places(records: range) -> Places:
        along = np.unravel_index(np.arange(records.start, records.stop), shape)
        site = sum(x * math.prod(extents[:axis]) for axis, x in zip(axes, along, strict=True))
        return np.ravel(np.add.outer(site, math.prod(extents) * np.array(matrices)))

    def numbers(places: Places) -> Places:
        *along, matrix = np.unravel_index(places, (*extents, len(matrices)), order="F")
        record = np.ravel_multi_index([along[axis] for axis in axes], shape)
        return np.asarray(record * len(matrices) + np.argsort(matrices)[matrix])

    return Order(len(matrices), places, numbers if axes[0] == len(extents) - 1 else None)


def read_reordered(
    source: SourceFile, stored: Description, lattice: Lattice, order: Order, out: Matrices
) -> None:
    """Fill the contiguous `out` [matrix, local site, N, N]. Collective."""
    comm, slots = lattice.comm, as_items(out)
    failures: list[Exception] = []

    @np.errstate(all="ignore")  # NaN passes through, for the caller to locate
    def read_chunks(chunks: Sequence[range]) -> None:
        for records in chunks:
            numbers = range(records.start * order.record, records.stop * order.record)
            try:
                items = as_items(order.read(source, stored, numbers))
            except (OSError, FormatError) as error:
                failures.append(error)  # the others still wait for our pieces
                items = np.zeros(len(numbers), slots.dtype)
            owned = _by_owner(lattice, order.places(records))
            for places, values in comm.exchange([(local, items[mine]) for mine, local in owned]):
                slots[places] = values

    with Threads(source.threads if comm.size == 1 else 1) as readers:  # only one may call MPI
        readers.share(read_chunks, _chunks(lattice, stored, order))
    sites.raise_on_all(lattice, failures)


def write_reordered(
    descriptor: int,
    offset: int,
    encoding: Encoding,
    lattice: Lattice,
    order: Order,
    own: AnyLinks,
    threads: int,
) -> None:
    """Store this rank's matrices, `own` [matrix, t, ..., x, N, N], from `offset`. Collective."""
    comm, streamed = lattice.comm, isinstance(own, StreamedLinks)
    take: Callable[[Places], Matrices]
    if isinstance(own, StreamedLinks):
        take = own.take
    else:
        take = partial(own.reshape(-1, *own.shape[-2:]).take, axis=0)
    failures: list[Exception] = []

    def write_chunks(chunks: Sequence[range]) -> None:
        for records in chunks:
            shares = _by_owner(lattice, order.places(records))
            wanted = comm.exchange([local for _, local in shares])
            answers = comm.exchange([take(places) for places in wanted])
            stored = np.empty((len(records) * order.record, *own.shape[-2:]), encoding.dtype)
            for (chosen, _), values in zip(shares, answers, strict=True):
                stored[chosen] = values
            start = offset + records.start * order.record * encoding.matrix_bytes
            try:
                sites.write_at(descriptor, stored, start)
            except OSError as error:
                failures.append(error)

    # Streamed links are cheap only in the order of time, so ranks then go through the file abreast.
    chunks = _chunks(lattice, encoding, order, abreast=streamed)
    with Threads(1 if streamed or comm.size > 1 else threads) as writers:
        writers.share(write_chunks, chunks)
    sites.raise_on_all(lattice, failures)


def _chunks(
    lattice: Lattice, encoding: Encoding, order: Order, abreast: bool = False
) -> list[range]:
    """This rank's records. All ranks get equally many chunks, of which some may be empty."""
    records, comm = range(encoding.volume * encoding.matrices // order.record), lattice.comm
    step = max(1, sites.chunk_bytes(lattice) // (order.record * encoding.matrix_bytes))
    if abreast:
        rounds = range(0, len(records), step * comm.size)
        return [records[first + step * comm.rank :][:step] for first in rounds]
    share = -(-len(records) // comm.size)
    mine = records[share * comm.rank :][:share]
    return [mine[first : first + step] for first in range(0, share, step)]


def _by_owner(lattice: Lattice, places: Places) -> list[tuple[Places | slice, Places]]:
    """For each rank, which of `places` it holds, and where they lie in its own array."""
    if lattice.comm.size == 1:
        return [(slice(None), places)]
    matrix, site = np.divmod(places, lattice.volume)
    positions, local = lattice.locate(np.unravel_index(site, lattice.extents, order="F"))
    volumes = math.prod(map(np.take, lattice.planes, positions))
    owner, local = lattice.rank_at[*positions[::-1]], matrix * volumes + local
    by_rank = np.argsort(owner, kind="stable")
    cuts = np.searchsorted(owner[by_rank], np.arange(lattice.comm.size + 1))
    return [(by_rank[a:b], local[by_rank[a:b]]) for a, b in pairwise(cuts)]


def as_items(matrices: NDArray[Any]) -> NDArray[np.void]:
    """Each matrix as one opaque item, which NumPy moves faster than its entries."""
    whole = np.dtype((np.void, 16 * matrices.shape[-1] ** 2))
    return np.ascontiguousarray(matrices, np.complex128).reshape(-1).view(whole)
