"""Every quantity that can be measured on an ensemble."""

from gaugefix.jobs.measuring.eigenvalues import Eigenvalues
from gaugefix.jobs.measuring.propagators import GhostPropagator, GluonPropagator, RunningCoupling
from gaugefix.jobs.measuring.quantity import Quantity
from gaugefix.jobs.measuring.request import Request
from gaugefix.jobs.measuring.wilson_lines import WilsonLines

_KINDS: tuple[type[Quantity], ...] = (
    GluonPropagator,
    GhostPropagator,
    Eigenvalues,
    RunningCoupling,
    WilsonLines,
)


def quantity_for(request: Request) -> Quantity:
    return next(kind for kind in _KINDS if kind.name == request.quantity)(request)
