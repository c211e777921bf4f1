"""DDalphaAMG's configurations, which are only read: extents, the plaquette, then the links.

Header and size are those of an openQCD file, so only the links tell the two apart.
"""

import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from gaugefix.formats.base import Format
from gaugefix.formats.description import Description, Encoding, Extents, Hints, Matrices
from gaugefix.formats.kinds.openqcd import HEADER
from gaugefix.formats.reordering import read_run
from gaugefix.formats.source import SourceFile

_SITE_BYTES = 4 * 9 * 16
_SAMPLED_RUNS, _SITES_IN_A_RUN = 8, 128
_STANDARD_ERRORS = 6  # by which two means must differ
_SITES_AT_ONCE = 2048
_LONGEST_GAP = 64  # matrices that are read and dropped, to save a call

# Both formats number their sites with the header's first axis slowest, and list a site's
# directions in the order of the header's axes. An order maps (the header's extents, sites, an
# axis) to those links' numbers in the file.
Numbers: TypeAlias = NDArray[np.intp]
LinkOrder: TypeAlias = Callable[[Extents, Numbers, int], Numbers]


class DDalphaAmg(Format):
    """The format of the multigrid solver DDalphaAMG."""

    name = "ddalphaamg"
    title = "DDalphaAMG"
    has_magic = False

    def recognises(self, source: SourceFile) -> bool:
        """Formats are tried by name, so openQCD takes any file with this header that is left."""
        *extents, _ = source.peek(HEADER)
        if min(extents) < 1 or source.size != HEADER.size + _SITE_BYTES * math.prod(extents):
            return False
        if any(extent % 2 for extent in extents):  # which openQCD cannot store
            return True
        return _fits_better_than_openqcd(source, self.describe(source, Hints()))

    def describe(self, source: SourceFile, hints: Hints) -> Description:
        t, z, y, x, trace = source.unpack_header(HEADER, "a DDalphaAMG")
        return self.describe_by_plaquette(source, (x, y, z, t), trace / 3, HEADER)

    def sections(self, encoding: Encoding) -> list[slice]:
        """The sites are in standard order, but the directions run t, z, y, x."""
        return [slice(None, None, -1)]


class _Sample:
    """Means over some sites, with the links taken in one order, and their statistical errors.

    `smoothness` is the plaquette plus the overlap of parallel neighbouring links. The wrong order
    lowers the first in an unfixed field, but in Landau gauge only the second.
    """

    def __init__(self, source: SourceFile, description: Description, order: LinkOrder) -> None:
        starts = np.arange(_SAMPLED_RUNS) * description.volume // _SAMPLED_RUNS
        sites = np.unique(np.add.outer(starts, np.arange(_SITES_IN_A_RUN)) % description.volume)
        a, b, c, d = _plaquette_links(source, description, order, sites)
        plaquettes, *overlaps = (
            np.nan_to_num(_overlap(*pair)).clip(-1, 1)  # so that damage cannot outweigh the rest
            for pair in [(a @ b, c @ d), (a, d), (b, c)]
        )
        smoothness, root = plaquettes + sum(overlaps), math.sqrt(plaquettes.size)
        self.plaquette, self.plaquette_error = plaquettes.mean(), plaquettes.std() / root
        self.smoothness, self.smoothness_error = smoothness.mean(), smoothness.std() / root


@np.errstate(all="ignore")  # a damaged file holds any bits at all
def _fits_better_than_openqcd(source: SourceFile, description: Description) -> bool:
    """Whether DDalphaAMG's order explains the links better than openQCD's.

    A field from a simulation is smoother in the right order, so a sample of its sites decides, even
    in a damaged file. For random links, only the header's plaquette of the whole lattice can.
    """
    claimed, tolerance = description.plaquette, description.plaquette_tolerance
    ddalphaamg = _Sample(source, description, _ddalphaamg_order)
    openqcd = _Sample(source, description, _openqcd_order)
    rough, smooth = sorted([ddalphaamg, openqcd], key=lambda sample: sample.smoothness)
    noise = _STANDARD_ERRORS * math.hypot(rough.smoothness_error, smooth.smoothness_error)
    differ = bool(smooth.smoothness - rough.smoothness > noise + tolerance)
    looks_like_ddalphaamg = differ and smooth is ddalphaamg
    if claimed is None:
        return looks_like_ddalphaamg
    # The second allowance is for open boundaries, where the plaquette varies with time.
    allowed = max(_STANDARD_ERRORS * smooth.plaquette_error, abs(rough.plaquette - claimed) / 4)
    if differ and abs(smooth.plaquette - claimed) <= allowed:
        return looks_like_ddalphaamg
    if abs(openqcd.plaquette - claimed) <= tolerance:  # as for unit links
        return False

    openqcd_miss = abs(_plaquette(source, description, _openqcd_order) - claimed)
    if openqcd_miss <= tolerance:
        return False
    ddalphaamg_miss = abs(_plaquette(source, description, _ddalphaamg_order) - claimed)
    if ddalphaamg_miss <= tolerance:
        return True
    return looks_like_ddalphaamg if differ else ddalphaamg_miss < openqcd_miss / 10


def _plaquette(source: SourceFile, description: Description, order: LinkOrder) -> float:
    """The mean of Re tr P / 3 over the whole lattice."""
    total, volume = 0.0, description.volume
    for first in range(0, volume, _SITES_AT_ONCE):
        sites = np.arange(first, min(first + _SITES_AT_ONCE, volume))
        a, b, c, d = _plaquette_links(source, description, order, sites)
        total += _overlap(a @ b, c @ d).sum()
    return total / (6 * volume)


def _overlap(u: Matrices, v: Matrices) -> NDArray[np.float64]:
    """Re tr U V† / 3."""
    overlap: NDArray[np.float64] = (u * v.conj()).real.sum(axis=(-2, -1)) / 3
    return overlap


def _plaquette_links(
    source: SourceFile, description: Description, order: LinkOrder, sites: Numbers
) -> Matrices:
    """U_mu(x), U_nu(x+mu), U_nu(x) and U_mu(x+nu), each as [plane, site, 3, 3]."""
    shape = description.extents[::-1]
    here = [order(shape, sites, axis) for axis in range(4)]
    ahead = [_next_site(shape, sites, axis) for axis in range(4)]
    numbers = [
        [here[mu], order(shape, ahead[mu], nu), here[nu], order(shape, ahead[nu], mu)]
        for mu in range(4)
        for nu in range(mu)
    ]
    return _matrices(source, description, np.array(numbers)).swapaxes(0, 1)


def _matrices(source: SourceFile, description: Description, numbers: Numbers) -> Matrices:
    wanted, places = np.unique(numbers, return_inverse=True)
    runs = np.split(wanted, np.flatnonzero(np.diff(wanted) > _LONGEST_GAP) + 1)
    found = [read_run(source, description, range(r[0], r[-1] + 1))[r - r[0]] for r in runs]
    return np.concatenate(found)[places.reshape(numbers.shape)]


def _next_site(shape: Extents, sites: Numbers, axis: int) -> Numbers:
    coordinates = list(np.unravel_index(sites, shape))
    coordinates[axis] = coordinates[axis] + 1
    return np.ravel_multi_index(coordinates, shape, mode="wrap")


def _ddalphaamg_order(shape: Extents, sites: Numbers, axis: int) -> Numbers:
    return 4 * sites + axis


def _openqcd_order(shape: Extents, sites: Numbers, axis: int) -> Numbers:
    """A link is stored with its odd end, which lists one forward and one backward for each axis."""
    odd = np.sum(np.unravel_index(sites, shape), axis=0) % 2
    odd_end = np.where(odd, sites, _next_site(shape, sites, axis))
    numbers: Numbers = 8 * (odd_end // 2) + 2 * axis + 1 - odd
    return numbers


FORMAT = DDalphaAmg()
