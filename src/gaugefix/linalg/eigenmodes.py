"""Accurate low modes of a symmetric operator M, one after another, in mixed precision.

The iteration is that of `lobpcg.py`, in single precision. It updates the residual r = Mx − λx
itself, and keeps what it adds to x apart, so its rounding errors shrink with r. Whenever r has
fallen far enough, x, λ and r are taken afresh in double precision, and the iteration goes on.
"""

import numpy as np

from gaugefix.kernels.arrays import fill
from gaugefix.kernels.backend import Floats, Mask
from gaugefix.kernels.fields import Parameters, Site
from gaugefix.kernels.tracer import Scalar
from gaugefix.linalg.columns import Columns, ColumnSpace
from gaugefix.linalg.lobpcg import lowest_ritz_pair
from gaugefix.linalg.vectors import Operator, Stencil, Vector

_FALL = 0.03  # of the residual, between two visits to double precision
_MARGIN = 0.7  # the iterations judge the residual in another norm, so they aim this much lower
_DEPENDENT = 1e-5  # a direction whose squared length is below this is only rounding
_FACTORS = 6  # of a step


def bytes_per_site(components: int, count: int) -> int:
    """The modes and two more vectors in double precision, and seven in single."""
    return (8 * (count + 2) + 4 * 7) * components


def products_at(site: Site, m: Stencil, basis: Columns, images: Columns) -> list[Scalar]:
    """Make Mw. The sums are the upper triangles of (x, w, p) with itself and with (r, Mw, Mp)."""
    images[1][site] = mw = m(site, basis[1])
    x, w, p = (v[site] for v in basis)
    r, mp = images[0][site], images[2][site]
    pairs = [(x, x), (x, w), (x, p), (w, w), (w, p), (p, p)]
    pairs += [(r, x), (r, w), (r, p), (w, mw), (w, mp), (p, mp)]
    return [a.dot(b) for a, b in pairs]


def step_at(
    site: Site, basis: Columns, images: Columns, added: Vector, factors: Parameters
) -> None:
    """Make the new step p, move x by it, and update r for that and for λ's `change`."""
    (x, w, p), (r, mw, mp) = basis, images
    of_x, of_w, of_p, along, value, change = (factors[site, n] for n in range(_FACTORS))
    p[site] = step = w[site] * of_w + p[site] * of_p + x[site] * -along
    mp[site] = image = mw[site] * of_w + mp[site] * of_p + (r[site] + x[site] * value) * -along
    x[site] = moved = x[site] * of_x + step
    added[site] = added[site] * of_x + step
    r[site] = r[site] * of_x + image + step * -value + moved * -change


class Eigenmodes:
    """A search that finds each system's modes in turn, and keeps them in `found`. Collective."""

    def __init__(self, m: Operator) -> None:
        self._m = m
        self._space = space = m.space
        self._columns = ColumnSpace.whole(space, 1)
        vectors = space.new_singles(7)
        self._basis, self._images, self._added = vectors[:3], vectors[3:6], vectors[6]
        self._mode, self._residual = space.new(), space.new()
        self._factors = space.layout.parameters(_FACTORS, np.float32)
        self._products = (products_at, m.in_single, self._basis, self._images)
        space.launch(*self._products)  # before the preconditioner, which must know to send w's halo
        self.found: list[Vector] = []

    def find_next(self, max_iterations: int, goal: float, among: Mask) -> tuple[Floats, Floats]:
        """The lowest mode orthogonal to those found, until |Mx − λx| is at most the `goal`.

        Returns λ, which is an upper bound, and that residual, for the systems `among`.
        """
        space, mode = self._space, self._mode
        space.active = among.copy()
        space.white_noise(self._residual, seed=len(self.found))
        space.precondition(self._residual, mode)
        for step in (self._basis[2], self._images[2]):
            space.combine(step, (0, mode))
        values, residuals = np.full((2, len(among)), np.inf)
        unsolved, left = among.copy(), max_iterations
        while True:
            for known, fresh in zip((values, residuals), self._refresh(), strict=True):
                known[unsolved] = fresh[unsolved]
            unsolved &= ~(residuals <= goal)
            if not (left and unsolved.any()):
                break
            space.active = unsolved.copy()
            falls = np.maximum(_FALL, _MARGIN * goal / np.maximum(residuals, goal))
            scales, done = self._iterate(np.where(unsolved, values, 0), falls, left)
            space.active, left = unsolved.copy(), left - done
            space.combine(mode, (scales, mode), (1, self._added))
        space.active = among.copy()
        self.found.append(space.new())
        space.combine(self.found[-1], (1, mode))
        return values, residuals

    def _refresh(self) -> tuple[Floats, Floats]:
        """Normalise x, start the iteration's vectors from it, and return λ and |Mx − λx|."""
        space, mode, r = self._space, self._mode, self._residual
        space.centre(mode, mode)
        space.orthogonalise(mode, self.found)
        lengths = np.sqrt(space.dots((mode, mode))[0])
        space.combine(mode, (space.ratio(np.ones_like(lengths), lengths), mode))
        self._m(mode, r)
        (values,) = space.dots((mode, r))
        space.combine(r, (1, r), (-values, mode))
        space.centre(r, r)
        space.orthogonalise(r, self.found)
        space.combine(self._basis[0], (1, mode))
        space.combine(self._images[0], (1, r))
        space.combine(self._added, (0, r))
        return values, np.sqrt(space.dots((r, r))[0])

    def _iterate(self, values: Floats, falls: Floats, most: int) -> tuple[Floats, int]:
        """Until the residuals have fallen by these factors, but at least once.

        Returns how much of the old x the new one holds, beside what was added, and the iterations.
        """
        space, basis, images = self._space, self._basis, self._images
        scales, goals = np.ones(len(values)), None
        for iteration in range(most):
            squares = self._columns.precondition(images[:1], basis[1:2]).ravel()
            if goals is None:
                goals = falls**2 * squares
            else:
                space.active &= ~(squares <= goals)
            if not space.active.any():
                return scales, iteration
            space.orthogonalise(basis[1], self.found)
            products = space.run(*self._products)
            gram, form = np.split(products, 2)  # views of the two triangles
            form[3:] -= values * gram[3:]  # the first row has r, and so is M − λ's already
            form[0] = 0  # r·x is only rounding
            factors = np.zeros((len(values), _FACTORS))
            for system in np.flatnonzero(space.active):
                change, (of_x, *others) = lowest_ritz_pair(products[:, system], _DEPENDENT)
                # The step is kept orthogonal to x, or it could turn towards x until it is lost.
                along = others @ gram[1:3, system]
                factors[system] = of_x + along, *others, along, values[system], change
                scales[system] *= np.float32(of_x + along)
            values += factors[:, -1]
            fill(self._factors.data, space.systems.own(factors))
            space.run(step_at, basis, images, self._added, self._factors)
        return scales, most
