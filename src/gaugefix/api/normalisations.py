"""The definition of a measured propagator, as the line of ASCII that every output carries."""

from typing import TYPE_CHECKING

from gaugefix.observables.gluon import LONGITUDINAL, TRANSVERSE

if TYPE_CHECKING:
    from gaugefix.api.propagator import Propagator


def normalisation_of(measured: "Propagator") -> str:
    parts = _gluon(measured) if measured.quantity == "gluon" else _ghost(measured)
    if measured.anisotropy != 1:
        parts.append(f"w_t = xi^2 with xi = {measured.anisotropy:g}")
    if measured.condition.per_slice:
        parts.append("mean over slices of volume V")
    if measured.scale is not None:
        parts.append(f"then rescaled so that p^2 times it is 1 at p = {measured.scale:g}")
    return "; ".join([*parts, units(measured.spacing, measured.dimension)])


def units(spacing: float | None, dimension: int) -> str:
    if spacing is None:
        return "lattice units"
    values = f", values in GeV^{-dimension}" if dimension else ""
    return f"p in GeV{values}, for a = {spacing:.6g} fm"


def _gluon(measured: "Propagator") -> list[str]:
    condition, polarisation = measured.condition, measured.polarisation
    weight, xi = ("w_mu ", "xi ") if measured.anisotropy != 1 else ("", "")
    generators, fixed = condition.group.generators, len(condition.directions)
    parts = [
        f"D(p) = sum_mu sum_a {weight}|sum_x A_mu^a(x) exp(-ip.x)|^2 / ({generators} n {xi}V)",
        f"n = {fixed - 1} but {fixed} at p = 0"
        if polarisation == TRANSVERSE and condition.is_maximum
        else f"A projected on its n {polarisation} polarisations",
        "A^a T^a = traceless (U - U^dagger)/2i",
        "tr T^a T^b = delta^ab/2",
    ]
    if not condition.per_slice and polarisation != "temporal":
        # With a Λ of the user's own, ξ may be unknown.
        known = "0 " if condition.is_maximum else f"{measured.xi:g} " if measured.xi else "xi "
        factor = known if polarisation == LONGITUDINAL else ""
        parts.append(f"tree level {factor}g0^2/p^2")
    return parts


def _ghost(measured: "Propagator") -> list[str]:
    generators = measured.condition.group.generators
    return [
        f"G(p) = sum_a sum_xy exp(-ip.(x-y)) M^-1(ax;ay) / ({generators} V)",
        "free field 1/p^2",
    ]
