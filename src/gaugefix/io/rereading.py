"""Links that stay in their file, and are read again whenever a kernel needs them."""

import weakref
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import reduce

import numpy as np

from gaugefix import formats
from gaugefix.errors import ConvergenceError, InputError
from gaugefix.formats.reading import verdict_on
from gaugefix.formats.slabs import SlabDigest, slab_reader
from gaugefix.formats.source import open_source
from gaugefix.formats.staging import naming_errors
from gaugefix.kernels.fields import Array
from gaugefix.lattice.geometry import Lattice
from gaugefix.lattice.streaming import AnyLinks, Numbers, StreamedLinks


class LinksInFile(StreamedLinks):
    """A file's links. Each slab must read as it first did, when it went into the checksum.

    One process raises a fault at once. A rank cannot, since the others may be waiting for it or
    iterating on other slices. It keeps the fault until the block of `unchanged` ends.
    """

    def __init__(self, stored: formats.Description, lattice: Lattice, threads: int) -> None:
        """Collective."""
        files = ExitStack()
        weakref.finalize(self, files.close)
        with lattice.comm.together(), naming_errors(stored.path):
            super().__init__(lattice, stored.colours)
            source = files.enter_context(open_source(stored.path, threads))
        self._stored, self._reader = stored, slab_reader(source, stored, lattice)
        self._checksum_types = formats.FORMATS[stored.format].possible_checksums(stored)
        self._first: dict[int, SlabDigest] = {}
        self._fault: Exception | None = None

    def make(self, slab: int) -> None:
        times, first = self.times(slab), self._first.get(slab)
        out = self.window.reshape(len(self), -1, *self.shape[-2:])
        site = int(self.places[times.start]) * self.slice_sites
        with self._keeping_faults():
            reading = self._reader.read(times, out, site, () if first else self._checksum_types)
            if self._first.setdefault(slab, reading).fingerprint != reading.fingerprint:
                raise InputError(
                    f"{self._stored.path}: changed while it was being fixed; with "
                    "`low_memory=True` the input is read several times, and must stay as it is"
                )

    def sample(self, numbers: Numbers) -> Array:
        """It is read by itself, without the slabs that it lies in."""
        with self._keeping_faults():
            return self._reader.take(numbers)
        return np.zeros((*numbers.shape, *self.shape[-2:]), np.complex128)

    def checksum(self) -> str:
        """As `formats.read` gives it. Collective."""
        for slab in sorted(set(range(self.slabs)) - self._first.keys()):
            self.hold(slab)
        self.raise_any_fault()
        totals = []
        for k, checksum_type in enumerate(self._checksum_types):
            own = reduce(
                checksum_type.combine,
                (x.checksums[k] for x in self._first.values()),
                checksum_type(),
            )
            totals.append(reduce(checksum_type.combine, self.lattice.comm.gather_all(own)))
        return verdict_on(self._stored, totals)

    def raise_any_fault(self) -> None:
        """Collective."""
        with self.lattice.comm.together():
            if self._fault:
                raise self._fault

    @contextmanager
    def _keeping_faults(self) -> Iterator[None]:
        try:
            with naming_errors(self._stored.path):
                yield
        except (InputError, OSError) as error:
            if self.lattice.comm.size == 1:
                raise
            self._fault = self._fault or error


@contextmanager
def unchanged(links: AnyLinks) -> Iterator[None]:
    """Fail unless the file held the same links throughout this block. Collective.

    That also takes the place of any error that the wrong links may have caused.
    """
    if not isinstance(links, LinksInFile):
        yield
        return
    try:
        yield
    except (ConvergenceError, InputError):
        links.raise_any_fault()
        raise
    links.raise_any_fault()
