"""A damped flow along the residual, and the global rotation that helps it come to rest.

With z = r / p̂², the flow's step is

    s = α z + β s' + γ (z − z'),

where primes mark the point before. The last term damps short waves, as in Nesterov's method. The
Jacobian has complex eigenvalues, which would make plain momentum or conjugate gradients spiral out.

Λ acts on g as a force that has no potential. Where F holds some mode of g too weakly against it,
there is no root, and that mode slides round for ever, however often it is started afresh. But Λ is
not rotated with the links. A constant rotation ω of g leaves F as it is, and changes the residual
by [ω, r − 2iΛ]. So the work W = Σ s·r that the steps take up has the derivative

    −∂W/∂ω = τ = Σ [2iΛ − r, s],

and the least rotation that would undo W is ω = W τ / τ·τ.
"""

import numpy as np

from gaugefix.conditions.condition import HasSource
from gaugefix.groups.algebra import Algebra
from gaugefix.kernels.backend import Floats
from gaugefix.kernels.fields import Field, Parameters, Site
from gaugefix.kernels.roles import role
from gaugefix.kernels.tracer import Scalar
from gaugefix.solver.methods.anderson.points import Point
from gaugefix.solver.trial_links import TrialLinks

# Stable while the Jacobian over p̂² stays below 2(1 + β) / (α + 2γ). Its free value is 2.
ALPHA, BETA, GAMMA = 0.4, 0.8, 0.27
_LEAST_SHARE_OF_STEADY_WORK = 0.3  # with less, a swing takes under 20 steps


def weights(first: bool, trust: float) -> tuple[Floats, Floats]:
    """The step's factors of z and z', and that of s'. The `first` step has no point before it."""
    if first:
        return trust * np.array([ALPHA]), np.zeros(0)
    return trust * np.array([ALPHA + GAMMA, -GAMMA]), trust * np.array([BETA])


@role("gradient")
def residual_and_work_at(
    site: Site, links: TrialLinks, r: Field[Algebra], latest: Point
) -> list[Scalar]:
    """Returns the site's share of θ, F, W and τ."""
    assert isinstance(links.condition, HasSource)
    assert links.condition.source is not None
    delta, share = links.gradient(site)
    r[site], step = delta, latest.step[site]
    divergence = links.condition.source.single[site] + delta * -1.0
    torque = Algebra.of_difference(step.matrix @ divergence.matrix)
    return [delta.dot(delta), share, delta.dot(step), *torque.components]


def rotation(sums: Floats, trust: float) -> Floats:
    """ω, from some steps' sums of W, τ and z·r. It is zero if they swing rather than slide."""
    work, torque, norm = sums[0], sums[1:-1], sums[-1]
    steady_work = norm * trust * ALPHA / (1 - trust * BETA)  # if z stayed the same
    square = np.sum(torque * torque)
    sliding = work > _LEAST_SHARE_OF_STEADY_WORK * steady_work and square > 0
    return torque * work / square if sliding else np.zeros_like(torque)


@role("step")
def rotate_at(site: Site, links: TrialLinks, omega: Parameters) -> None:
    generators = range(links.condition.group.generators)
    links.advance(site, Algebra(omega[site, a] for a in generators))
