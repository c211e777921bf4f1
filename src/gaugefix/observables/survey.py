"""What kind of matrices a field holds: how far they are from SU(N), and its boundaries."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Generic, TypeVar

import numpy as np

from gaugefix.errors import FieldError
from gaugefix.groups.matrices import Matrix, identity
from gaugefix.groups.su import SU
from gaugefix.kernels.arrays import on_host
from gaugefix.kernels.backend import Floats
from gaugefix.kernels.complex import Complex
from gaugefix.kernels.elements import REALS
from gaugefix.kernels.fields import Array, Field, Parameters, Site
from gaugefix.kernels.tracer import Scalar, maximum, sqrt, where_greater
from gaugefix.lattice.extremes import Extreme, largest
from gaugefix.lattice.geometry import Lattice, axis_names
from gaugefix.lattice.layout import Layout
from gaugefix.lattice.links import Boundary
from gaugefix.lattice.streaming import AnyLinks, sample_of, slabs_of

LIMIT = 1e-4  # how far from SU(N) a matrix may be
_NEARLY_UNITARY = 0.1  # and how far from −1 times SU(N), to count towards an antiperiodic boundary
_SAMPLED = 32  # links, from which an anisotropy is read

W = TypeVar("W", bound=Extreme | None, covariant=True)


@dataclass(frozen=True)
class Survey(Generic[W]):
    """What a field's matrices are.

    `defect` is the mean of |cofactors(U)* − U|², which decides what dropping a row would cost.
    `worst` is the largest entry of U U† − 1, or det U − 1, that no boundary accounts for. `screen`
    gives None for it if that is within the limit. `staggered` says that the links carry the signs
    of staggered fermions, and `anisotropy` is a number by which the spatial ones were divided.
    """

    group: SU
    boundaries: tuple[Boundary, ...]
    worst: W
    defect: float
    staggered: bool = False
    anisotropy: float | None = None

    def require_in_group(self, consequence: str) -> None:
        if self.worst is not None and not self.worst.value <= LIMIT:
            axes = axis_names(len(self.worst.site))
            where = f"in direction {axes[self.worst.index]} " if self.boundaries else ""
            if self.staggered:
                consequence += (
                    ". Most likely the links carry staggered phases, since their signs multiply "
                    "to −1 around every plaquette; take the phases out first"
                )
            if self.anisotropy:
                consequence += (
                    ". Most likely the spatial links were divided by an anisotropy of "
                    f"{self.anisotropy:.6g}, as by PyQUDA's setAnisotropy; undo that first"
                )
            raise FieldError(
                f"the matrix {where}at site {self.worst.site} is {self.worst.value:.3g} from "
                f"{self.group}, past the limit of {LIMIT:g}; {consequence}"
            )

    def require_last_row_redundant(self) -> None:
        colours = self.group.colours
        fewer = {2: "one row", 3: "two rows"}.get(colours, f"{colours - 1} rows")
        self.require_in_group(f"{fewer} cannot hold it, so use `rows={colours}`")
        if "antiperiodic" in self.boundaries and colours % 2:
            raise FieldError(f"{fewer} cannot hold the antiperiodic sign; use `rows={colours}`")


def survey_at(
    site: Site, matrices: Field[Matrix], deviations: Field[Scalar], signs: Field[Scalar]
) -> list[Scalar]:
    signs[site], deviations[site], defect = _examined(matrices[site])
    return [defect]


def screen_at(site: Site, matrices: Field[Matrix], limit: Parameters) -> list[Scalar]:
    """The defect, and 1 unless the matrix is within `limit` of the group."""
    sign, deviation, defect = _examined(matrices[site])
    return [defect, where_greater(limit[site], deviation + (1.0 - sign), 0.0, 1.0)]


def _examined(u: Matrix) -> tuple[Scalar, Scalar, Scalar]:
    """The matrix as 1, −1 or 0 times one of SU(N): that sign, its deviation, and its defect."""
    determinant, gram = u.determinant, u @ u.H
    sign = where_greater(gram.real_trace, 0.0, where_greater(0.0, determinant.re, -1.0, 1.0), 0.0)
    gram, off = gram - identity(len(u)) * (sign * sign), determinant - Complex(sign)
    errors = [z for i, row in enumerate(gram.rows) for z in row[i:]] + [off]
    nan_unless_finite = gram.real_trace - gram.real_trace
    deviation = sqrt(maximum(*(z.norm2 for z in errors))) + nan_unless_finite
    # To first order, cofactors(U)* − U = [(det U − 1)* − (U U† − 1)] U.
    scalar = Matrix([off.conj * (sign * (i == j)) for j in range(len(u))] for i in range(len(u)))
    return sign, deviation, (scalar - gram).norm2


def screen(
    layout: Layout, array: AnyLinks, declared: Sequence[str] | None = None
) -> Survey[Extreme | None]:
    """As `survey`, but all in one kernel if every matrix is in the group. Collective."""
    defect, outliers = _screened(layout, array, LIMIT)
    if outliers:
        return survey(layout, array, declared)
    group, directions = SU(array.shape[-1]), layout.lattice.directions if len(array) > 1 else ()
    boundaries = tuple(_as_declared(group, declared[mu] if declared else "") for mu in directions)
    return Survey(group, boundaries, None, defect / (len(array) * layout.lattice.volume))


def is_in_group(layout: Layout, array: Array, limit: float) -> bool:
    """Whether every matrix is within `limit` of SU(N). Collective."""
    return not _screened(layout, array, limit)[1]


def _screened(layout: Layout, array: AnyLinks, limit: float) -> Floats:
    bound = layout.parameters(1, np.float64, limit)
    launches = [layout.bind(screen_at, one, bound) for one in _each_index(layout, array)]
    return np.asarray(layout.total(layout.chain(launches)()).reshape(-1, 2).sum(axis=0))


def _each_index(layout: Layout, array: AnyLinks) -> list[Field[Matrix]]:
    """A field for each direction, so that one short kernel serves them all."""
    whole = layout.natural(array)
    return [replace(whole, data=whole.data[k : k + 1], halo=None) for k in range(len(array))]


def survey(
    layout: Layout, array: AnyLinks, declared: Sequence[str] | None = None
) -> Survey[Extreme]:
    """Survey links `[d, ...]` or a transformation `[1, ...]`, which must be finite. Collective.

    For even N, −U is in SU(N) too. So only the `declared` boundaries can say that there is an
    antiperiodic sign. For odd N the determinants tell, and the declaration is not needed.
    """
    lattice, group, are_links = layout.lattice, SU(array.shape[-1]), len(array) > 1
    found = layout.backend.zeros((2, len(array), *lattice.local_shape), np.float32)
    launches = [
        layout.bind(survey_at, one, *(layout.natural(found[k, mu : mu + 1], REALS) for k in (0, 1)))
        for mu, one in enumerate(_each_index(layout, array))
    ]
    defect = layout.total(layout.chain(launches)()).sum()
    if not np.isfinite(defect):
        require_finite(lattice, array)
    deviations, signs = on_host(found)
    boundaries = tuple(
        _boundary(lattice, mu, signs[mu], deviations[mu], group, declared[mu] if declared else "")
        for mu in lattice.directions
        if are_links
    )
    np.maximum(deviations, 1 - signs, out=deviations)  # |det U − 1| where no boundary explains it
    worst = largest(lattice, deviations)
    sound = Survey(group, boundaries, worst, defect / (len(array) * lattice.volume))
    if not are_links or worst.value <= LIMIT:
        return sound
    anisotropy = _anisotropy(lattice, array, deviations) if np.isfinite(worst.value) else None
    return replace(sound, staggered=_are_staggered(lattice, signs), anisotropy=anisotropy)


def require_finite(lattice: Lattice, array: AnyLinks) -> None:
    """Collective."""
    faulty = np.empty((len(array), *lattice.local_shape), bool)
    for times, slab in slabs_of(lattice, array):
        for mu, k in np.ndindex(slab.shape[:2]):
            faulty[mu, times[k]] = ~np.isfinite(on_host(slab[mu, k])).all(axis=(-2, -1))
    if (first := largest(lattice, faulty)).value:
        where = f", direction {lattice.axis_names[first.index]}" if len(array) > 1 else ""
        raise FieldError(f"NaN or infinity at site {first.site}{where}")


def _are_staggered(lattice: Lattice, signs: Array) -> bool:
    """Whether the signs multiply to −1 around the plaquettes, as in every convention. Collective.

    Plaquettes that leave a rank's part are left out, and so are the signs of boundaries.
    """
    counts = np.zeros(2)
    for mu, nu in combinations(lattice.directions, 2):
        along_mu, along_nu = (np.moveaxis(signs[k], (-1 - mu, -1 - nu), (0, 1)) for k in (mu, nu))
        loops = along_mu[:-1, :-1] * along_nu[1:, :-1] * along_mu[:-1, 1:] * along_nu[:-1, :-1]
        counts += np.sum(loops < 0), np.sum(loops > 0)
    negative, positive = lattice.comm.sum(counts)
    return bool(negative and not positive)


def _anisotropy(lattice: Lattice, links: AnyLinks, deviations: Array) -> float | None:
    """ξ, if only the spatial links are off the group, and a sample of them by 1/ξ. Collective."""
    squares = np.zeros(0)
    if lattice.local_volume:
        spatial = (len(links) - 1) * lattice.local_volume
        u = sample_of(lattice, links, np.linspace(0, spatial - 1, _SAMPLED, dtype=np.intp))
        squares = np.linalg.eigvalsh(u @ u.conj().swapaxes(-1, -2)).ravel()
    own = squares.min(initial=np.inf), squares.max(initial=0), deviations[-1].max(initial=0)
    lows, highs, temporal = np.transpose(lattice.comm.gather_all(own))
    low, high = lows.min(), highs.max()
    is_scaled = 0 < high <= low * (1 + LIMIT) and abs(low - 1) > LIMIT
    return float(low**-0.5) if is_scaled and temporal.max() <= LIMIT else None


def _boundary(
    lattice: Lattice, mu: int, signs: Array, deviations: Array, group: SU, declared: str
) -> Boundary:
    """Name the boundary in direction `mu`, and set the `signs` that it explains to 1."""
    beyond = lattice.extents[mu] - 1 - lattice.origin[mu]
    last, errors = (np.moveaxis(a, -1 - mu, 0)[beyond:] for a in (signs, deviations))
    others = [np.sum((last != -1) | (errors > _NEARLY_UNITARY)), np.sum(last != 0)]
    unflipped, nonzero = lattice.comm.sum(np.array(others, float))
    if nonzero and group.colours % 2 == 0:
        return _as_declared(group, declared)
    if unflipped and nonzero:
        return "periodic"
    last[...] = 1
    return "antiperiodic" if nonzero else "open"


def _as_declared(group: SU, declared: str) -> Boundary:
    """The boundary of links that are all in the group."""
    return "antiperiodic" if declared == "antiperiodic" and group.colours % 2 == 0 else "periodic"
