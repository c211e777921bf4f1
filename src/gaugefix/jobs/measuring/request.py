"""What is to be measured on each file, and how the ensemble's result is to be given."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from gaugefix.errors import SettingsError
from gaugefix.observables import gluon
from gaugefix.observables.scale import SPACINGS
from gaugefix.options import FROM_ONE, NOT_NEGATIVE, POSITIVE, require_number
from gaugefix.solver.record import tolerance_meant

WILSON = "wilson"  # as a spacing, it is that of the Wilson action at the files' β
WILSON_LINE = "wilson-line"

QUANTITIES = ("gluon", "ghost", "eigenvalue", "coupling", WILSON_LINE)
_CURVES = ("gluon", "ghost", "coupling")
_SOLVED = ("ghost", "eigenvalue", "coupling")
_OF_THE_GHOST = ("ghost", "coupling"), "the ghost propagator and the coupling"
# The options that only some quantities take, with those quantities and the words for them.
_OWNERS = {
    "momenta": _OF_THE_GHOST,
    "all_equivalent": _OF_THE_GHOST,
    "polarisation": (("gluon",), "the gluon propagator"),
    "lambda_": (("gluon", WILSON_LINE), f"the gluon propagator, or to {WILSON_LINE}"),
    "count": (("eigenvalue",), "the eigenvalue"),
    "preconditioner": (_SOLVED, "the ghost and the eigenvalue"),
    "renormalise": (("gluon", "ghost"), "a propagator"),
    "cylinder": (_CURVES, "a propagator or the coupling"),
    "tolerance": ((*_CURVES, "eigenvalue"), f"the other quantities; {WILSON_LINE} takes any θ"),
    **dict.fromkeys(("axis", "original"), ((WILSON_LINE,), WILSON_LINE)),
    **dict.fromkeys(
        ("bin", "spacing", "beta"),
        ((*_CURVES, WILSON_LINE), f"a propagator or the coupling, or to {WILSON_LINE}"),
    ),
}
_NUMBERS = {
    "max_iterations": (int, FROM_ONE),
    "count": (int, FROM_ONE),
    "bin": (int, FROM_ONE),
    "cylinder": (float, NOT_NEGATIVE),
    "renormalise": (float, POSITIVE),
    "beta": (float, POSITIVE),
}
_OF_THE_SOLVES = ("max_iterations", "preconditioner")
_OF_THE_POOLING = ("bin", "spacing", "beta", "renormalise")
_FILES = ("original", "lambda_")  # which count by their content, and not by their names


@dataclass(frozen=True, kw_only=True)
class Request:
    """The options of `gaugefix measure`, with None for those not given. It checks them.

    `gauge` holds the gauge's name and options, as for `as_fixed`.
    """

    quantity: str
    gauge: Mapping[str, Any]
    lambda_: str | None
    tolerance: float | None
    allow_unfixed: bool
    polarisation: str | None
    momenta: Sequence[Sequence[int]] | None
    all_equivalent: bool
    cylinder: float | None
    count: int | None
    axis: str | None
    original: str | None
    extents: Sequence[int] | None
    antiperiodic: str | None
    ignore_checksum: bool
    max_iterations: int
    preconditioner: str | None
    bin: int | None
    spacing: float | str | None
    beta: float | None
    renormalise: float | None

    def __post_init__(self) -> None:
        if self.quantity not in QUANTITIES:
            listed = ", ".join(QUANTITIES)
            raise SettingsError(f"cannot measure {self.quantity!r}; choose from {listed}")
        given = {name: x for name, x in vars(self).items() if x is not None and x is not False}
        for name, (quantities, words) in _OWNERS.items():
            if name in given and self.quantity not in quantities:
                raise SettingsError(f"`{name}` belongs to {words}")
        for name, (kind, allowed) in _NUMBERS.items():
            if name in given:
                require_number(name, given[name], kind, allowed)
        if self.spacing not in (None, WILSON):
            require_number("spacing", self.spacing, float, SPACINGS)
            if self.beta:
                raise SettingsError("`beta` gives the spacing, so leave out that or `spacing`")
        if self.renormalise and not (self.spacing or self.beta):
            raise SettingsError("`renormalise` is in GeV, so it needs a `spacing`")
        if self.polarisation is not None:
            gluon.require_polarisation(self.polarisation, None)
        if self.renormalise and self.polarisation == gluon.LONGITUDINAL:
            raise SettingsError(
                "the gauge sets the longitudinal part, so it cannot give the factor for "
                "`renormalise`; without `polarisation`, covariant gauge gives both parts"
            )
        tolerance_meant(self.tolerance, None)

    @property
    def of_a_file(self) -> dict[str, Any]:
        """The options on which one file's numbers depend."""
        others = (*_OF_THE_SOLVES, *_OF_THE_POOLING, *_FILES)
        return {name: value for name, value in asdict(self).items() if name not in others}

    @property
    def of_the_result(self) -> dict[str, Any]:
        """The options on which the outputs depend."""
        return {name: x for name, x in asdict(self).items() if name not in _OF_THE_SOLVES}
