"""The gluon propagator (Leinweber et al., Phys. Rev. D 60 (1999) 094507), by polarisation.

With A_mu(x) = A^a T^a the traceless part of (U − U†) / 2i, and tr T^a T^b = δ^ab / 2,

    D_mu,nu(p) = Σ_a √(w_mu w_nu) A_mu^a(p) A_nu^a(p)* / ((N² − 1) ξ V).

A polarisation is the mean of its diagonal over some subspace. In Coulomb gauge, x runs over a
slice of volume V, and D is the mean over slices.
"""

import math
from collections.abc import Sequence
from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from gaugefix.conditions.condition import Condition
from gaugefix.errors import FieldError, SettingsError
from gaugefix.kernels.backend import Floats, Mask
from gaugefix.observables.fixed_field import FixedField
from gaugefix.observables.momenta import Integers
from gaugefix.observables.spectra import Spectra

TRANSVERSE, LONGITUDINAL = "transverse", "longitudinal"
THAT_SINGLE_OUT_TIME = ("electric", "magnetic", "temporal")
POLARISATIONS = (TRANSVERSE, LONGITUDINAL, *THAT_SINGLE_OUT_TIME)

Columns = tuple[Integers, Integers, Floats]


def gluon(fixed: FixedField, polarisations: Sequence[str] = (TRANSVERSE,)) -> list[Columns]:
    """For each polarisation, its classes of momenta: a representative, the size and the mean D.

    Polarisations with the same classes share their transforms. Collective.
    """
    for polarisation in polarisations:
        require_polarisation(polarisation, fixed.condition)
    spectra = cache(lambda time_apart: Spectra(fixed, fixed.momenta(time_apart)))
    return [_polarised(fixed, spectra(x in THAT_SINGLE_OUT_TIME), x) for x in polarisations]


def _polarised(fixed: FixedField, spectra: Spectra, polarisation: str) -> Columns:
    condition, lattice = fixed.condition, fixed.layout.lattice
    k, directions, time = spectra.k, condition.directions, condition.slice_axis
    space = [mu for mu in directions if mu != time]
    rows: Mask = np.ones(len(k), bool)
    count: ArrayLike  # of the polarisations that `power` adds up
    if polarisation == TRANSVERSE:
        power = spectra.of_potential(directions)
        if not condition.is_maximum:  # or else the gauge has made it zero
            power = power - _longitudinal(spectra, directions)
        count = np.where(k.any(axis=1), len(directions) - 1, len(directions))
    elif polarisation == LONGITUDINAL:
        power, count = _longitudinal(spectra, directions), 1
        rows = np.asarray(k.any(axis=1))
    elif polarisation == "magnetic":
        power = spectra.of_potential(space) - _longitudinal(spectra, space)
        count = np.where(k[:, space].any(axis=1), len(space) - 1, len(space))
    elif polarisation == "electric":
        power, count = _electric(spectra, time, space), 1
    else:
        power, count = spectra.of_potential([time]), 1
        if fixed.boundaries[time] == "open":  # the last slice has no links along time
            power = power * (lattice.extents[time] / (lattice.extents[time] - 1))
    volume = math.prod(lattice.extents[mu] for mu in directions)
    anisotropy = math.sqrt(math.prod(condition.weights))
    values = power / (condition.group.generators * np.asarray(count) * anisotropy * volume)
    return k[rows], spectra.modes[rows] // (lattice.volume // volume), values[rows]


def require_polarisation(polarisation: str, condition: Condition | None) -> None:
    """It must exist, and in this gauge if one is given."""
    if polarisation not in POLARISATIONS:
        listed = ", ".join(POLARISATIONS)
        raise SettingsError(f"unknown `polarisation` {polarisation!r}; choose from {listed}")
    if condition is None:
        return
    if polarisation in ("electric", "magnetic") and condition.per_slice:
        raise SettingsError(
            f"at equal times there is no {polarisation} polarisation; in {condition.title}, "
            "choose transverse or temporal"
        )
    if polarisation == "magnetic" and len(condition.axes) == 2:
        raise FieldError("in two dimensions there is no magnetic polarisation")
    if polarisation == TRANSVERSE and len(condition.directions) == 1:
        raise FieldError(
            f"in two dimensions, {condition.title} has no transverse polarisation, and so no gluon "
            "propagator; the ghost propagator and the eigenvalue can be measured"
        )


def _longitudinal(spectra: Spectra, directions: Sequence[int]) -> Floats:
    """|p̂·A|² / p̂² within these directions, and zero where p has no part along them."""
    along = np.isin(np.arange(spectra.k.shape[1]), directions)
    squares = spectra.momenta.squared(spectra.k * along)
    return spectra.of_divergence(directions) / np.where(squares > 0, squares, np.inf)


def _electric(spectra: Spectra, time: int, space: Sequence[int]) -> Floats:
    """Transverse to p, in the plane of p and the time axis."""
    k, temporal = spectra.k, spectra.of_potential([time])
    in_the_plane = temporal + _longitudinal(spectra, space)
    power = in_the_plane - _longitudinal(spectra, [*space, time])
    # If p lies along time, every plane will do, and so electric and magnetic are the same.
    along_time = (k[:, time] != 0) & ~k[:, space].any(axis=1)
    return np.where(along_time, spectra.of_potential(space) / len(space), power)
