"""Sets of sites whose links along one direction share no plaquette, and so can change at once."""

import numpy as np

from gaugefix.kernels.program import Sites
from gaugefix.lattice.layout import Layout


def independent_sets(layout: Layout) -> list[Sites]:
    """The two parities, or three sets if an extent is odd. Needs a checkerboard layout.

    Count 0, 1, 0, 1, … along each axis, but end an odd one with 2. A hop then changes the sum of
    the counts by 1 or 2, and so changes its remainder modulo 3.
    """
    extents = layout.lattice.extents
    count = 3 if any(extent % 2 for extent in extents) else 2
    total = np.zeros(layout.blocks, np.int32)
    for mu in layout.lattice.directions:
        x = layout.coordinate(mu)[:, 0]
        total += np.where((x == extents[mu] - 1) & (x % 2 == 0), 2, x % 2)
    return [layout.sites_where(total % count == k) for k in range(count)]
