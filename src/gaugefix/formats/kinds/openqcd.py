"""openQCD's exported configurations: extents, the plaquette, then the links around odd sites."""

import math
import struct

import numpy as np

from gaugefix.formats.base import WritableFormat
from gaugefix.formats.checksums import Checksum
from gaugefix.formats.description import Description, Encoding, Extents, Header, Hints
from gaugefix.formats.reordering import Order, Places
from gaugefix.formats.source import SourceFile

HEADER = struct.Struct("<4id")  # t, x, y, z, and the mean of Re tr P
_LARGEST_LIKELY_EXTENT = 4096


class OpenQcd(WritableFormat):
    """The format of Lüscher and Schaefer's openQCD, also called the CERN format."""

    name = "openqcd"
    title = "openQCD"
    holds_record = False
    has_magic = False
    precisions = (64,)
    colours = (3,)
    byte_order = "little"
    needs_even_extents = True

    def recognises(self, source: SourceFile) -> bool:
        """Likely extents or a likely plaquette will do, so that a damaged file is still named."""
        *extents, trace = source.peek(HEADER)
        likely = max(extents) <= _LARGEST_LIKELY_EXTENT or 1e-6 < abs(trace) < 3.001
        return bool(min(extents) > 0 and likely)

    def describe(self, source: SourceFile, hints: Hints) -> Description:
        t, x, y, z, trace = source.unpack_header(HEADER, "an openQCD")
        return source.sized(self.describe_by_plaquette(source, (x, y, z, t), trace / 3, HEADER), 0)

    def before_data(self, header: Header, checksum: Checksum) -> bytes:
        x, y, z, t = header.extents
        return HEADER.pack(t, x, y, z, 3 * (header.plaquette or 0.0))

    def order(self, encoding: Encoding) -> Order:
        return _order(encoding.extents)


def _order(extents: Extents) -> Order:
    """Odd sites by t, x, y, z (fastest), each with U_mu(x) and U_mu(x − mu) for mu = t, x, y, z."""
    lx, ly, lz, lt = extents
    strides = (1, lx, lx * ly, lx * ly * lz)

    def places(records: range) -> Places:
        t, x, y, pair = np.unravel_index(
            np.arange(records.start, records.stop), (lt, lx, ly, lz // 2)
        )
        z = 2 * pair + (t + x + y + 1) % 2
        site = ((t * lz + z) * ly + y) * lx + x
        links = []
        for mu, along in ((3, t), (0, x), (1, y), (2, z)):
            forward = mu * math.prod(extents) + site
            links += [forward, forward + strides[mu] * np.where(along, -1, extents[mu] - 1)]
        return np.stack(links, axis=1).reshape(-1)

    def numbers(places: Places) -> Places:
        """A link is stored with its odd end."""
        *along, mu = np.unravel_index(places, (*extents, 4), order="F")
        even = 1 - sum(along) % 2
        x, y, z, t = ((a + even * (mu == nu)) % extents[nu] for nu, a in enumerate(along))
        record = np.ravel_multi_index((t, x, y, z // 2), (lt, lx, ly, lz // 2))
        return np.asarray(8 * record + 2 * ((mu + 1) % 4) + even)

    return Order(8, places, numbers)


FORMAT = OpenQcd()
