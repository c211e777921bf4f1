"""Tell a maximum of F from a minimum or a saddle point, where θ vanishes just as well.

The Faddeev–Popov operator's lowest mode v is the direction in which F curves most upwards. Unless
its eigenvalue is clearly positive, F is measured at g = exp(s v) for a few steps s. A higher F
there proves that the links are not at a maximum, even where the curvature is exactly zero.
"""

from dataclasses import dataclass

import numpy as np

from gaugefix.conditions.condition import Condition, HasHessian
from gaugefix.groups.algebra import Algebra
from gaugefix.groups.matrices import Matrix
from gaugefix.kernels.backend import Floats, Mask
from gaugefix.kernels.fields import Field, Parameters, Site
from gaugefix.kernels.tracer import Scalar, total
from gaugefix.lattice.layout import Layout
from gaugefix.lattice.links import Links
from gaugefix.linalg.inverses import InverseMaker
from gaugefix.linalg.lobpcg import lowest_modes
from gaugefix.linalg.vectors import Vector, VectorSpace
from gaugefix.observables.faddeev_popov import FaddeevPopov

_RESIDUAL = 1e-2  # against the lowest p̂², which is enough to tell the eigenvalue's sign
_STEPS = (0.3, -0.3, 0.03, -0.03, 0.003, -0.003)  # root mean squares over the sites
_LARGEST_STEP = 0.8  # on any one site
_THETA_OF_ROUNDING = 1e-12  # of links in single precision
_NOISE = 0.02  # added to a step off a saddle point


def _rotation(step: Algebra) -> Matrix:
    return step.capped(_LARGEST_STEP).exponential().reunitarised()


def gain_at(
    site: Site, links: Links, condition: Condition, v: Vector, step: Parameters
) -> list[Scalar]:
    """What g = exp(step v) adds to the terms of N F on the links U_mu(x), with their weights."""
    assert isinstance(condition, HasHessian)

    def g(x: Site) -> Matrix:
        return _rotation(v[x] * step[site])

    def gain(mu: int) -> Scalar:
        return condition.gain(links[site, mu], g(site) @ links[site, mu] @ g(site.up(mu)).H)

    return [total(gain(mu) * condition.weights[mu] for mu in condition.directions)]


def step_at(site: Site, v: Vector, g: Field[Matrix]) -> None:
    g[site] = (_rotation(v[site]) @ g[site]).reunitarised()


@dataclass(frozen=True)
class Saddles:
    """The `systems` that are not at a maximum, and for each the step along `mode` that raises F."""

    systems: Mask
    steps: Floats
    mode: Vector
    space: VectorSpace

    def leave(self, g: Field[Matrix]) -> None:
        """Take those steps. Collective.

        Noise breaks whatever symmetry is left, which could lead straight to another saddle point.
        """
        space, step = self.space, self.space.new()
        space.white_noise(step)
        space.active = self.systems
        space.combine(step, (self.steps, self.mode), (_NOISE, step))
        space.run(step_at, step, g)


def find_saddles(
    layout: Layout,
    links: Links,
    condition: Condition,
    inverse: InverseMaker,
    thetas: Floats,
    among: Mask,
    iterations: int,
) -> Saddles | None:
    """Search the systems `among`, whose θ are given, for that many iterations. Collective."""
    if all(layout.lattice.extents[mu] == 1 for mu in condition.directions):
        return None  # one site has no waves to search
    m = FaddeevPopov(layout, links, condition, inverse)
    space, sites, residual = m.space, m.space.systems.sites, _RESIDUAL * m.lowest_p_squared
    values, mode, _ = lowest_modes(m, iterations, residual, among)
    space.active = among & (values < residual)
    if not space.active.any():
        return None

    steps = np.array(_STEPS)
    gains = np.array(
        [
            space.run(gain_at, links, condition, mode, space.parameters(step))[0]
            for step in steps * np.sqrt(sites)
        ]
    ) / (condition.normalisation / 2 * sites)
    # Short of θ = 0, F also has a slope. That accounts for well under this much of the gain.
    gains -= np.outer(np.abs(steps), np.sqrt(thetas + _THETA_OF_ROUNDING))
    found = space.active & (gains.max(axis=0) > 0)
    best = steps[gains.argmax(axis=0)] * np.sqrt(sites)
    return Saddles(found, best, mode, space) if found.any() else None
