"""Preconditioned conjugate gradients on a block of sources, in single precision.

The sources share one Krylov space, which saves iterations (O'Leary, Linear Algebra Appl. 29 (1980)
293). Their residuals tend to become dependent, so they are kept as R = W C, and W is made
orthonormal again when need be (Dubrulle, Electron. Trans. Numer. Anal. 12 (2001) 216). An
iteration for the operator A is

    Z = W / p̂²,   P ← Z + P (WᵀZ)_old⁻¹ WᵀZ,   Q = AP,
    α = (PᵀQ)⁻¹ WᵀZ,   W ← W − Q α,   X ← X + P α C.

Z or P in 16 bits would cost more in iterations than it saves.
"""

from collections.abc import Callable, Iterator
from itertools import count

import numpy as np

from gaugefix.kernels.backend import Floats
from gaugefix.kernels.fields import Site
from gaugefix.linalg.columns import Columns, ColumnSpace, add_product_at, multiply_at
from gaugefix.linalg.parts import ByPart
from gaugefix.linalg.vectors import Call

# Ratios of the least squared length in a block to the greatest.
_SKEWED = 1e-2  # below this, W is made orthonormal again
_DEPENDENT = 1e-4  # below this, a direction is left to the next pass
_FLAT = 1e-6  # a ratio of curvatures that may be mere rounding
_CENTRE_EVERY = 20  # iterations. Constant modes have no norm, so they would grow unseen


class NotPositiveError(ArithmeticError):
    """The operator has negative curvature along a direction of the search."""


def step_at(site: Site, x: Columns, p: Columns, z: Columns, step: ByPart, beta: ByPart) -> None:
    """Go along the old directions, and then replace them."""
    add_product_at(site, x, p, step)
    multiply_at(site, p, beta, z)


class BlockIteration:
    """The vectors of the iteration. Between two runs, P and Q are free for other uses."""

    def __init__(self, columns: ColumnSpace) -> None:
        self.columns = columns
        self.x, self.p, self.w, self.q = (columns.new() for _ in range(4))

    def run(self, apply: Callable[[Columns, Columns], Floats], goals: Floats) -> Iterator[Floats]:
        """Add A⁻¹W to X, until each squared residual has met its goal. Collective.

        `apply` makes Q = AP, and returns PᵀQ. Before each iteration, this yields the squared
        residuals. They and the goals are `[system, source]`, with a column's parts side by side.
        Systems leave the space's active ones as they finish.
        """
        columns, space = self.columns, self.columns.space
        x, p, w, q = self.x, self.p, self.w, self.q
        z = q  # the two are never needed at the same time
        gram, unit = columns.precondition(w, z), np.eye(columns.width)
        c, step, carry = np.broadcast_to(unit, gram.shape), np.zeros_like(gram), np.zeros_like(gram)
        goals = goals.reshape(len(goals), columns.width, -1).swapaxes(1, 2)
        unsolved = np.repeat(space.active[:, None], columns.parts.count, axis=1)
        # `carry` is (WᵀZ)_old⁻¹, and allows for any change of W's basis since.
        for iteration in count(1):
            squares = np.einsum("...ij,...ij->...j", c, gram @ c)
            space.run(step_at, x, p, z, *columns.matrices(step, carry @ gram))
            unsolved &= ~(squares <= goals).all(axis=2)
            space.active &= unsolved.any(axis=1)
            if not space.active.any():
                return
            yield squares.swapaxes(1, 2).reshape(len(squares), -1)

            whiten, lengths = _inverse_root(gram, _DEPENDENT)
            whiten[~unsolved] = 0
            alpha = _inverted(apply(p, q) * unsolved[..., None, None], whiten) @ gram
            step, carry = alpha @ c, whiten @ _transposed(whiten)
            # Parts are compared with each other too, since a transform mixes their rounding errors.
            shortest = np.where(unsolved, lengths[..., 0], np.inf).min(axis=1)
            skewed = (shortest < _SKEWED * lengths.max(axis=(1, 2)))[:, None, None, None]
            minus_alpha, turn = columns.matrices(-alpha, np.where(skewed, whiten, unit))
            update: list[Call] = [(add_product_at, w, q, minus_alpha)]
            if skewed.any():
                update.append((multiply_at, w, turn))
                c = np.where(skewed, _transposed(whiten) @ gram @ c, c)
                carry = np.where(skewed, whiten, carry)
            if iteration % _CENTRE_EVERY == 0:
                columns.centre(w)
            gram = columns.precondition(w, z, *update)


def _inverted(curvatures: Floats, whiten: Floats) -> Floats:
    """(PᵀAP)⁻¹, in the directions that `whiten` keeps."""
    values = np.linalg.eigvalsh(curvatures)
    if not (values[..., 0] >= -_FLAT * values[..., -1]).all():
        raise NotPositiveError
    roots = whiten @ _inverse_root(_transposed(whiten) @ curvatures @ whiten, _FLAT)[0]
    return np.asarray(roots @ _transposed(roots))


def _transposed(matrices: Floats) -> Floats:
    return matrices.swapaxes(-1, -2)


def _inverse_root(matrices: Floats, least: float) -> tuple[Floats, Floats]:
    """T with Tᵀ A T = 1, and A's eigenvalues, rising.

    T has a zero column instead for each eigenvalue that is not above `least` times the greatest.
    """
    values, axes = np.linalg.eigh(matrices)
    kept = values > least * np.maximum(values[..., -1:], 0)
    return axes * (kept / np.sqrt(np.where(kept, values, 1.0)))[..., None, :], values
