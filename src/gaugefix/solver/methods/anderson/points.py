"""The points that were visited last, and a step that is made of them."""

from dataclasses import dataclass

from gaugefix.groups.algebra import Algebra
from gaugefix.kernels.fields import Field, Parameters, Site
from gaugefix.kernels.roles import role
from gaugefix.kernels.tracer import Scalar, to_bfloat16
from gaugefix.solver.methods.anderson.mixing import DEPTH
from gaugefix.solver.methods.lbfgs.control import LARGEST_STEP
from gaugefix.solver.trial_links import TrialLinks


@dataclass(frozen=True)
class Point:
    """What is kept of an earlier point, in 16 bits: its z, and the step that left it."""

    z: Field[Algebra]
    step: Field[Algebra]


@role("gradient")
def residual_at(
    site: Site, links: TrialLinks, r: Field[Algebra], earlier: tuple[Point, ...]
) -> list[Scalar]:
    delta, share = links.gradient(site)
    r[site] = delta
    return [delta.dot(delta), share, *(delta.dot(point.z[site]) for point in earlier)]


@role("step")
def mixed_step_at(
    site: Site, links: TrialLinks, z: Field[Algebra], earlier: tuple[Point, ...], w: Parameters
) -> None:
    """`earlier` begins with the latest point. The present one takes the place of the oldest."""
    step = z[site] * w[site, 0]
    for k, point in enumerate(earlier, 1):
        step += point.z[site] * w[site, k] + point.step[site] * w[site, DEPTH + k]
    step = step.capped(LARGEST_STEP).map(to_bfloat16)
    earlier[-1].z[site], earlier[-1].step[site] = z[site], step
    links.advance(site, step)
