"""HiRep's configurations, which are only read: colours, extents, the plaquette, then the links."""

import struct
from dataclasses import replace

import numpy as np

from gaugefix.formats.base import Format
from gaugefix.formats.description import Description, Encoding, Hints, Matrices
from gaugefix.formats.groups import MOST_COLOURS
from gaugefix.formats.reordering import Order, by_site, read_run
from gaugefix.formats.source import SourceFile

_HEADER = struct.Struct(">5id")  # colours, t, x, y, z, and the mean of Re tr P / N
_T_X_Y_Z = (3, 0, 1, 2)  # the order of the axes, slowest first, and of a site's links


class HiRep(Format):
    """The format of HiRep (Del Debbio, Patella and Pica, arXiv:0805.2058)."""

    name = "hirep"
    title = "HiRep"
    has_magic = False
    weights_open_boundaries = True

    def recognises(self, source: SourceFile) -> bool:
        colours, *extents, _ = source.peek(_HEADER)
        return bool(2 <= colours <= MOST_COLOURS and min(extents) > 0)

    def describe(self, source: SourceFile, hints: Hints) -> Description:
        colours, t, x, y, z, plaquette = source.unpack_header(_HEADER, "a HiRep")
        source.checked_colours(colours, _HEADER.size)
        claimed = self.describe_by_plaquette(source, (x, y, z, t), plaquette, _HEADER, colours)
        return source.sized(claimed, spare=0, forms=[(2, 1)] if colours == 2 else [])

    def order(self, encoding: Encoding) -> Order:
        order = by_site(encoding.extents, _T_X_Y_Z, _T_X_Y_Z)
        return replace(order, read=_read_quaternions) if encoding.rows == 1 else order


def _read_quaternions(source: SourceFile, description: Description, numbers: range) -> Matrices:
    """HiRep usually stores SU(2) as four reals, with U = q0 + i (q1 σ1 − q2 σ2 + q3 σ3)."""
    q0, q1, q2, q3 = read_run(source, description, numbers).view(">f8").reshape(-1, 4).T
    reals = np.stack([q0, q3, -q2, q1, q2, q1, q0, -q3], axis=1, dtype=np.float64)
    return reals.view(np.complex128).reshape(-1, 2, 2)


FORMAT = HiRep()
