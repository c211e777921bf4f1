"""The ghost propagator from plane-wave sources (Cucchieri, Nucl. Phys. B 508 (1997) 353).

    G(p) = Σ_a Σ_x,y exp(−ip·(x − y)) M⁻¹(a, x; a, y) / ((N² − 1) V),

with M inverted on the fields that have no constant mode. M is real and symmetric, so this takes a
cosine and a sine for each generator. In Coulomb gauge, G is the mean over slices of volume V.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from gaugefix.errors import FieldError, SettingsError
from gaugefix.kernels.backend import Floats
from gaugefix.lattice.geometry import dotted
from gaugefix.linalg.inverses import InverseMaker
from gaugefix.observables.fixed_field import FixedField
from gaugefix.observables.ghost_solver import NO_GHOST, PlaneWaveSolver
from gaugefix.observables.momenta import Integers, Momenta
from gaugefix.options import FROM_ONE, require_number


def ghost(
    fixed: FixedField,
    inverse: InverseMaker,
    max_iterations: int,
    momenta: ArrayLike | None,
    all_equivalent: bool,
    cylinder: float | None = None,
) -> tuple[Integers, Integers, Floats]:
    """Each class of `source_momenta`: its representative, its size and its mean G. Collective."""
    lattice, symmetries = fixed.layout.lattice, fixed.momenta()
    with lattice.comm.together(max_iterations=max_iterations):
        require_number("max_iterations", max_iterations, int, FROM_ONE)
        classes = source_momenta(symmetries, momenta, all_equivalent, cylinder)
    lattice.comm.require_same({"`momenta`": [members.tolist() for members in classes]})
    # G(−p) = G(p), and where the two are the same momentum there is no sine.
    halves = [
        sorted({max(tuple(k), tuple(-k % lattice.extents)) for k in members}) for members in classes
    ]
    values: dict[tuple[int, ...], float] = {}
    for with_sines in (True, False):
        chosen = [k for half in halves for k in half if _has_sine(k, lattice.extents) == with_sines]
        if chosen:
            solve = PlaneWaveSolver(fixed, inverse, max_iterations, with_sines)
            values |= {k: solve(np.array(k)) for k in chosen}
            del solve  # before the next takes its memory
    labels = symmetries.representative(np.array([members[0] for members in classes]))
    means = [np.mean([values[k] for k in half]) for half in halves]
    return labels, np.array([*map(len, classes)]), np.array(means)


def _has_sine(k: Sequence[int], extents: Sequence[int]) -> bool:
    return any(2 * n % extent for n, extent in zip(k, extents, strict=True))


def positive_eigenvalue(fixed: FixedField, inverse: InverseMaker, max_iterations: int) -> float:
    """M's lowest, having refused a field that has no ghost propagator. Collective."""
    fixed.momenta()
    if (lowest := fixed.operator(inverse).lowest_eigenvalue(max_iterations)) <= 0:
        raise FieldError(f"the lowest Faddeev–Popov eigenvalue is {lowest:.6g}, so {NO_GHOST}")
    return lowest


def source_momenta(
    symmetries: Momenta, momenta: ArrayLike | None, all_equivalent: bool, cylinder: float | None
) -> list[Integers]:
    """The momenta to average for each row of the result. −p comes with p."""
    k = symmetries.ladder() if momenta is None else _checked(momenta, symmetries)
    if cylinder is not None and not len(k := k[symmetries.in_cylinder(k, cylinder)]):
        raise SettingsError(f"no momentum lies within `cylinder={cylinder:g}`")
    k = np.unique(np.concatenate([k, -k]) % symmetries.extents, axis=0)
    labels = symmetries.representative(k)
    return [
        symmetries.equivalents(label) if all_equivalent else k[(labels == label).all(axis=1)]
        for label in symmetries.in_order(labels)
    ]


def _checked(momenta: ArrayLike, symmetries: Momenta) -> Integers:
    condition, time = symmetries.condition, symmetries.condition.slice_axis
    count = {2: "two", 3: "three", 4: "four"}[len(condition.axes)]
    wrong = SettingsError(
        f"`momenta` must be rows of {count} integers ({', '.join(condition.axes)}), not {momenta!r}"
    )
    try:
        k = np.atleast_2d(momenta)
    except ValueError:
        raise wrong from None
    if k.dtype.kind not in "iu" or k.shape[1:] != (len(condition.axes),) or not len(k):
        raise wrong
    for row in (k := k.astype(np.int64)):
        if condition.per_slice and row[time]:
            raise SettingsError(
                f"the momentum {dotted(row)} must be 0 along {condition.axes[time]}, since "
                f"{condition.title}'s propagator is at equal times"
            )
        if not (row % symmetries.extents).any():
            raise SettingsError(f"the momentum {dotted(row)} is zero, where G does not exist")
    return k
