"""Read a rank's part of some time slices of a file, by itself and as often as it is asked for.

Each reading has a fingerprint, which shows whether the file has changed since an earlier one.
"""

import math
import os
import zlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import partial, reduce
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gaugefix.formats import sites
from gaugefix.formats.checksums import Checksum
from gaugefix.formats.description import Description, Matrices
from gaugefix.formats.kinds import FORMATS
from gaugefix.formats.reordering import Order, Places, as_items
from gaugefix.formats.source import SourceFile
from gaugefix.formats.threads import Threads
from gaugefix.lattice.geometry import Lattice

_PERIOD = 1021  # a prime, so that no pattern of a lattice repeats with it
_LONGEST_GAP = 64  # matrices that are read and dropped, to save a call


class SlabDigest(NamedTuple):
    """The fingerprint of what was read, and its share in each of the file's possible checksums."""

    fingerprint: int
    checksums: list[Checksum]


def why_not_by_slabs(stored: Description) -> str | None:
    order = FORMATS[stored.format].order(stored)
    if order and order.numbers is None:
        return "the file does not keep the links of a time slice together"
    return None


def slab_reader(source: SourceFile, stored: Description, lattice: Lattice) -> "SlabReader":
    if order := FORMATS[stored.format].order(stored):
        return _SortingReader(source, stored, lattice, order)
    return _LineReader(source, stored, lattice)


class SlabReader(ABC):
    """A reader of this rank's links. It sends no messages."""

    def __init__(self, source: SourceFile, stored: Description, lattice: Lattice) -> None:
        self._source, self._stored, self._lattice = source, stored, lattice
        self._threads = Threads(source.threads)

    @abstractmethod
    def read(
        self, times: range, out: Matrices, first: int, checksum_types: Sequence[type[Checksum]]
    ) -> SlabDigest:
        """Put these local slices in the contiguous `out` [mu, site, N, N], from site `first` on."""

    @abstractmethod
    def take(self, numbers: Places) -> Matrices:
        """The matrices with these numbers in this rank's array `[mu, t, ..., x]`."""

    def _in_whole_lattice(self, numbers: Places) -> Places:
        lattice, count = self._lattice, self._stored.matrices
        mu, *local = np.unravel_index(numbers, (count, *lattice.local_shape))
        along = [x + first for x, first in zip(local, lattice.origin[::-1], strict=True)]
        return np.asarray(np.ravel_multi_index((mu, *along), (count, *lattice.extents[::-1])))


class _LineReader(SlabReader):
    """A reader of whole lines along x. The first rank on a line takes its checksum."""

    def read(
        self, times: range, out: Matrices, first: int, checksum_types: Sequence[type[Checksum]]
    ) -> SlabDigest:
        lattice, stored = self._lattice, self._stored
        width, own_width, own = (
            lattice.extents[0],
            lattice.local_extents[0],
            lattice.local_slices[-1],
        )
        t, *space = (np.arange(part.start, part.stop) for part in lattice.local_slices[:-1])
        lines = np.ravel_multi_index(np.ix_(t[times], *space), lattice.extents[:0:-1]).ravel()
        summed = checksum_types if lattice.origin[0] == 0 else ()

        def read(section: Description, out: Matrices, runs: Sequence[range]) -> list[SlabDigest]:
            buffer = np.empty((max(map(len, runs), default=0), width, section.site_bytes), np.uint8)
            decode, found = sites.decoder(section, out), []
            for run in runs:
                site, batch = int(lines[run.start]) * width, buffer[: len(run)]
                self._source.read_into(batch, section.data_offset + site * section.site_bytes)
                whole = batch.reshape(-1, section.site_bytes)
                sums = [each.of(whole, site, stored.byte_order) for each in summed]
                found.append(SlabDigest(_fingerprint(whole), sums))
                decode(batch[:, own].reshape(-1, section.site_bytes), first + run.start * own_width)
            return found

        found: list[SlabDigest] = []
        for section, directions in FORMATS[stored.format].stored_sections(stored):
            runs = _runs(lines, 1, sites.CHUNK_BYTES // (width * section.site_bytes))
            work = partial(read, section, out[directions])
            found += chain(*self._threads.share(work, runs))
        totals = [
            reduce(each.combine, (x.checksums[k] for x in found if summed), each())
            for k, each in enumerate(checksum_types)
        ]
        return SlabDigest(hash(tuple(x.fingerprint for x in found)), totals)

    def take(self, numbers: Places) -> Matrices:
        stored, n = self._stored, self._stored.colours
        mu, site = np.divmod(self._in_whole_lattice(numbers.ravel()), stored.volume)
        found = np.empty((stored.matrices, len(site), n, n), np.complex128)
        for section, directions in (
            FORMATS[stored.format].stored_sections(stored) if len(site) else ()
        ):
            size, descriptor = section.site_bytes, self._source.descriptor
            offsets = (section.data_offset + site * size).tolist()
            data = b"".join([os.pread(descriptor, size, offset) for offset in offsets])
            if len(data) < size * len(site):
                raise self._source.error("truncated while being read")
            batch = np.frombuffer(data, np.uint8).reshape(-1, size)
            sites.decoder(section, found[directions])(batch, 0)
        return found[mu, np.arange(len(site))].reshape(*numbers.shape, n, n)


class _SortingReader(SlabReader):
    """A reader for other orders, which sorts the wanted matrices by their places in the file."""

    def __init__(
        self, source: SourceFile, stored: Description, lattice: Lattice, order: Order
    ) -> None:
        super().__init__(source, stored, lattice)
        self._order = order
        self._sorted: dict[tuple[int, int], tuple[NDArray[Any], NDArray[Any]]] = {}

    def read(
        self, times: range, out: Matrices, first: int, checksum_types: Sequence[type[Checksum]]
    ) -> SlabDigest:
        stored, lattice = self._stored, self._lattice
        sites_in_a_slice = math.prod(lattice.local_extents[:-1])
        # A file's order repeats every two slices, so each slab is a shifted copy of an early one.
        start, count = times.start % 2, len(times) * sites_in_a_slice
        if (key := (start, count)) not in self._sorted:
            mu, site = np.divmod(np.arange(stored.matrices * count), count)
            numbers = self._in_file(mu * lattice.local_volume + start * sites_in_a_slice + site)
            ranking = np.argsort(numbers)
            self._sorted[key] = numbers[ranking], (mu * out.shape[1] + site)[ranking]
        numbers, targets = self._sorted[key]
        total = stored.matrices * stored.volume
        numbers = numbers + (times.start - start) * (total // stored.extents[-1])
        numbers[np.searchsorted(numbers, total) :] -= total
        fingerprint = self._fill(as_items(out)[first:], targets, numbers)
        return SlabDigest(fingerprint, [checksum_type() for checksum_type in checksum_types])

    def take(self, numbers: Places) -> Matrices:
        wanted, positions = np.unique(self._in_file(numbers.ravel()), return_inverse=True)
        found = np.empty((len(wanted), self._stored.colours, self._stored.colours), np.complex128)
        self._fill(as_items(found), np.arange(len(wanted)), wanted)
        return found[positions.reshape(numbers.shape)]

    def _in_file(self, numbers: Places) -> Places:
        assert self._order.numbers is not None
        return self._order.numbers(self._in_whole_lattice(numbers))

    def _fill(self, slots: NDArray[np.void], targets: Places, numbers: Places) -> int:
        @np.errstate(all="ignore")  # NaN passes through, for the caller to locate
        def read(runs: Sequence[range]) -> list[int]:
            found = []
            for run in runs:
                wanted = numbers[run.start : run.stop]
                stretch = range(wanted[0], wanted[-1] + 1)
                items = as_items(self._order.read(self._source, self._stored, stretch))
                if len(items) > len(wanted):
                    items = items.take(wanted - wanted[0])
                slots[targets[run.start : run.stop]] = items
                found.append(_fingerprint(items))
            return found

        runs = _runs(numbers, _LONGEST_GAP, sites.CHUNK_BYTES // slots.itemsize)
        return hash(tuple(chain(*self._threads.share(read, runs))))


def _runs(numbers: Places, longest_step: int, longest_span: int) -> list[range]:
    """Cut the positions in `numbers` into runs that rise by small steps, and not too far."""
    steps = np.diff(numbers)
    ends = (steps < 0) | (steps > longest_step) | (np.diff(numbers // max(1, longest_span)) != 0)
    cuts = [0, *(np.flatnonzero(ends) + 1).tolist(), len(numbers)]
    return [range(a, b) for a, b in pairwise(cuts) if a < b]


def _fingerprint(data: NDArray[Any]) -> int:
    """A CRC is too slow for every reading, so it is given only sums of words a period apart."""
    words = data.reshape(-1).view(np.uint64)
    whole = len(words) - len(words) % _PERIOD
    sums = np.add.reduce(words[:whole].reshape(-1, _PERIOD), axis=0)
    return zlib.crc32(words[whole:].data, zlib.crc32(sums.data))
