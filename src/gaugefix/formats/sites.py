"""The reader and writer of sites in standard order, which streams through a small buffer."""

import math
import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gaugefix.errors import FormatError
from gaugefix.formats.bands import Band
from gaugefix.formats.checksums import ChecksumT, SiteBytes
from gaugefix.formats.description import Description, Encoding, Matrices
from gaugefix.formats.last_row import LastRowDecoder
from gaugefix.formats.source import SourceFile
from gaugefix.formats.threads import Threads
from gaugefix.lattice.geometry import Lattice
from gaugefix.lattice.streaming import AnyLinks, slabs_of

CHUNK_BYTES = 1 << 20  # stays in cache between the checksum and the conversion
PARALLEL_CHUNK_BYTES = 4 << 20  # a parallel file system charges more for each call


def read_sites(
    source: SourceFile,
    stored: Description,
    lattice: Lattice,
    out: Matrices,
    checksum_type: type[ChecksumT],
) -> ChecksumT:
    """Fill `out` [matrix, local site, N, N]; return the whole file's checksum. Collective."""
    band = Band(lattice, chunk_bytes(lattice) // stored.site_bytes)
    failures: list[Exception] = []

    def read(rounds: Sequence[range]) -> ChecksumT:
        checksum, buffer = checksum_type(), np.zeros((band.batch, stored.site_bytes), np.uint8)
        decode = decoder(stored, out)
        for sites in rounds:
            batch = buffer[: len(band.turn(sites))]
            for first, run in () if failures else band.runs(sites, batch):
                try:
                    source.read_into(run, stored.data_offset + first * stored.site_bytes)
                except (OSError, FormatError) as error:
                    failures.append(error)  # the rest of the band still waits for our pieces
                checksum = checksum.combine(checksum_type.of(run, first, stored.byte_order))
            decode(band.to_boxes(sites, batch), band.local_sites(sites).start)
        return checksum

    with Threads(1 if band.is_shared else source.threads) as readers:  # only one may call MPI
        checksum = reduce(checksum_type.combine, readers.share(read, band.rounds))
    raise_on_all(lattice, failures)
    return reduce(checksum_type.combine, lattice.comm.gather_all(checksum))


def write_sites(
    descriptor: int,
    data_offset: int,
    encoding: Encoding,
    lattice: Lattice,
    matrices: AnyLinks,
    checksum_type: type[ChecksumT],
    threads: int = 1,
    sections: Sequence[slice] = (slice(None),),
) -> ChecksumT:
    """Store `matrices` [matrix, t, ..., x, N, N]; return the whole file's checksum. Collective.

    The file has all its sites with the first of the `sections` of matrices, then with the next.
    """
    encoding = replace(encoding, matrices=encoding.matrices // len(sections))
    band, checksums = Band(lattice, chunk_bytes(lattice) // encoding.site_bytes), [checksum_type()]
    failures: list[Exception] = []

    def write(offset: int, slab: Matrices, first_own: int, rounds: Sequence[range]) -> ChecksumT:
        checksum = checksum_type()
        for sites in rounds:
            own = band.local_sites(sites)
            batch = band.from_boxes(
                sites, _encode(encoding, slab[:, own.start - first_own : own.stop - first_own])
            )
            for first, run in () if failures else band.runs(sites, batch):
                checksum = checksum.combine(checksum_type.of(run, first, encoding.byte_order))
                try:
                    write_at(descriptor, run, offset + first * encoding.site_bytes)
                except OSError as error:
                    failures.append(error)
        return checksum

    slice_sites = math.prod(lattice.local_extents[:-1])
    with Threads(1 if band.is_shared else threads) as writers:
        for times, slab in slabs_of(lattice, matrices) if lattice.local_volume else ():
            slab = slab.reshape(len(slab), -1, *slab.shape[-2:])
            for number, section in enumerate(sections):
                offset = data_offset + number * encoding.payload_bytes
                work = partial(write, offset, slab[section], times.start * slice_sites)
                checksums += writers.share(work, band.rounds_within(times))
    raise_on_all(lattice, failures)
    own_share = reduce(checksum_type.combine, checksums)
    return reduce(checksum_type.combine, lattice.comm.gather_all(own_share))


def decoder(stored: Encoding, out: Matrices) -> Callable[[SiteBytes, int], None]:
    """A function that puts some stored sites in `out` [matrix, site, N, N], from a given one on."""
    whole = stored.rows == stored.colours
    return partial(_decode, stored, out) if whole else LastRowDecoder(stored, out)


def chunk_bytes(lattice: Lattice) -> int:
    return CHUNK_BYTES if lattice.comm.size == 1 else PARALLEL_CHUNK_BYTES


def raise_on_all(lattice: Lattice, failures: Sequence[Exception]) -> None:
    with lattice.comm.together():
        if failures:
            raise failures[0]


def write_at(descriptor: int, data: bytes | NDArray[Any], offset: int) -> None:
    rest = np.frombuffer(data, np.uint8).data
    while len(rest):
        count = os.pwrite(descriptor, rest, offset)
        rest, offset = rest[count:], offset + count


@np.errstate(all="ignore")  # NaN and infinity pass through, for the caller to locate
def _decode(encoding: Encoding, out: Matrices, stored: SiteBytes, first_site: int) -> None:
    n = encoding.colours
    reals = stored.view(encoding.real_dtype).reshape(len(stored), len(out), n, 2 * n)
    out[:, first_site : first_site + len(stored)].view(np.float64)[...] = reals.swapaxes(0, 1)


@np.errstate(all="ignore")
def _encode(encoding: Encoding, matrices: Matrices) -> SiteBytes:
    rows = np.require(matrices[:, :, : encoding.rows].swapaxes(0, 1), np.complex128)
    if rows.strides[-1] != rows.itemsize:
        rows = np.ascontiguousarray(rows)
    reals = rows.view(np.float64).astype(encoding.real_dtype, order="C")
    return reals.view(np.uint8).reshape(len(rows), encoding.site_bytes)
