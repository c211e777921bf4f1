"""What a format must provide, and the reading and writing that it gets in return."""

import math
import struct
import sys
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import Any, ClassVar

from gaugefix.formats.checksums import ByteOrder, Checksum
from gaugefix.formats.description import Description, Encoding, Extents, Header, Hints, Matrices
from gaugefix.formats.reordering import Order, read_reordered, write_reordered
from gaugefix.formats.sites import read_sites, write_sites
from gaugefix.formats.source import SourceFile
from gaugefix.groups.su import COLOURS
from gaugefix.lattice.geometry import Lattice
from gaugefix.lattice.streaming import AnyLinks


class Format(ABC):
    """A file format that can be read. A file is a header, the sites, and a trailer."""

    name: ClassVar[str]
    title: ClassVar[str]  # the name in prose
    checksum_type: ClassVar[type[Checksum]] = Checksum
    has_magic: ClassVar[bool] = True  # without one, it is tried after all that have one
    is_text: ClassVar[bool] = False
    # Whether its header's plaquette may give half weight to the slices at an open boundary.
    weights_open_boundaries: ClassVar[bool] = False

    @abstractmethod
    def recognises(self, source: SourceFile) -> bool:
        """Whether the content is of this format. Of those with a magic, at most one says yes."""

    @abstractmethod
    def describe(self, source: SourceFile, hints: Hints) -> Description:
        """Read the headers and check the file's size."""

    def describe_by_plaquette(
        self,
        source: SourceFile,
        extents: Extents,
        plaquette: float,
        header: struct.Struct,
        colours: int = 3,
    ) -> Description:
        """Describe doubles after a binary header, whose plaquette stands in for a checksum."""
        # Two programs' means over the 6V plaquettes differ by their rounding errors.
        tolerance = 1e-12 + math.sqrt(6 * math.prod(extents)) * sys.float_info.epsilon
        return Description(
            source.checked_extents(extents),
            colours=colours,
            rows=colours,
            byte_order="little" if header.format.startswith("<") else "big",
            path=source.path,
            format=self.name,
            data_offset=header.size,
            plaquette=plaquette or None,
            plaquette_tolerance=tolerance,
        )

    def order(self, encoding: Encoding) -> Order | None:
        """The order of the matrices, or None if the sites run as t, z, y, x, with x fastest."""
        return None

    def sections(self, encoding: Encoding) -> list[slice]:
        """Which of a site's matrices lie together in the file.

        The file holds the first section for all sites, then the second, and so on.
        """
        return [slice(None)]

    def stored_sections(self, stored: Description) -> list[tuple[Description, slice]]:
        """Each of the `sections`, with a description of it alone."""
        sections = self.sections(stored)
        one = replace(stored, matrices=stored.matrices // len(sections))
        starts = range(
            stored.data_offset, stored.data_offset + stored.payload_bytes, one.payload_bytes
        )
        return [(replace(one, data_offset=a), b) for a, b in zip(starts, sections, strict=True)]

    def possible_checksums(self, description: Description) -> list[type[Checksum]]:
        """The types that the stored checksum may be of, the likeliest first."""
        return [self.checksum_type]

    def read(
        self,
        source: SourceFile,
        description: Description,
        lattice: Lattice,
        out: Matrices,
        checksum_type: type[Checksum],
    ) -> Checksum:
        """Fill `out` [matrix, local site, N, N], and return the file's checksum, of this type."""
        if order := self.order(description):
            read_reordered(source, description, lattice, order, out)
            return checksum_type()
        sections = self.stored_sections(description)
        sums = [
            read_sites(source, one, lattice, out[section], checksum_type)
            for one, section in sections
        ]
        return reduce(checksum_type.combine, sums)


class WritableFormat(Format):
    """A format that can be written too, in the forms that it lists."""

    precisions: ClassVar[tuple[int, ...]] = (32, 64)
    colours: ClassVar[Sequence[int]] = COLOURS
    dimensions: ClassVar[Sequence[int]] = (4,)
    can_drop_last_row: ClassVar[bool] = False
    holds_transformations: ClassVar[bool] = False
    holds_record: ClassVar[bool] = True  # whether it has room for the record of a fixing
    holds_keys: ClassVar[bool] = False  # and for NERSC's descriptive keys, such as BOUNDARY_n
    byte_order: ClassVar[ByteOrder] = "big"
    needs_even_extents: ClassVar[bool] = False

    def rows_for(self, colours: int) -> tuple[int, ...]:
        """The numbers of rows in which a matrix can be stored."""
        return (colours - 1, colours) if self.can_drop_last_row else (colours,)

    @property
    def rows(self) -> tuple[int, ...]:
        """The `rows_for` SU(3)."""
        return self.rows_for(3)

    @abstractmethod
    def before_data(self, header: Header, checksum: Any) -> bytes:
        """The bytes before the sites. Their number does not depend on the checksum."""

    def after_data(self, header: Header, checksum: Any) -> bytes:
        return b""

    def write(
        self,
        descriptor: int,
        offset: int,
        header: Header,
        lattice: Lattice,
        matrices: AnyLinks,
        threads: int,
    ) -> Checksum:
        """Store `matrices` [matrix, t, ..., x, N, N] from `offset` on."""
        if order := self.order(header):
            write_reordered(descriptor, offset, header, lattice, order, matrices, threads)
            return self.checksum_type()
        sections = self.sections(header)
        return write_sites(
            descriptor, offset, header, lattice, matrices, self.checksum_type, threads, sections
        )
