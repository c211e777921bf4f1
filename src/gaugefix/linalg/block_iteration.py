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

from gaugefix.kernels.backend import Floats, Mask
from gaugefix.kernels.fields import Site
from gaugefix.linalg.columns import Columns, ColumnSpace, add_product_at, groups_of, multiply_at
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
        vectors = columns.space.new_singles(4 * columns.width)
        self.x, self.p, self.w, self.q = (
            vectors[x] for x in groups_of(len(vectors), columns.width)
        )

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

            whiten, inverse = np.zeros((2, *gram.shape))  # so a part that is solved stays put
            whiten[unsolved], lengths = _inverse_root(gram[unsolved], _DEPENDENT)
            inverse[unsolved] = _inverted(apply(p, q)[unsolved], whiten[unsolved])
            alpha = inverse @ gram
            step, carry = alpha @ c, whiten @ _transposed(whiten)
            skewed = _is_skewed(gram, lengths, unsolved)[:, None, None, None]
            minus_alpha, turn = columns.matrices(-alpha, np.where(skewed, whiten, unit))
            update: list[Call] = [(add_product_at, w, q, minus_alpha)]
            if skewed.any():
                update.append((multiply_at, w, turn))
                c = np.where(skewed, _transposed(whiten) @ gram @ c, c)
                carry = np.where(skewed, whiten, carry)
            if iteration % _CENTRE_EVERY == 0:
                columns.centre(w)
            gram = columns.precondition(w, z, *update)


def _is_skewed(gram: Floats, lengths: Floats, unsolved: Mask) -> Mask:
    """For each system. `lengths` are the eigenvalues of `gram[unsolved]`.

    A system's parts are compared with each other too, since a transform mixes their rounding.
    """
    shortest, longest = np.full(unsolved.shape, np.inf), gram.max(axis=(2, 3))
    shortest[unsolved], longest[unsolved] = lengths[:, 0], lengths[:, -1]
    return np.asarray(shortest.min(axis=1) < _SKEWED * longest.max(axis=1))


def _inverted(curvatures: Floats, whiten: Floats) -> Floats:
    """(PᵀAP)⁻¹, in the directions that `whiten` keeps."""
    root, values = _inverse_root(_transposed(whiten) @ curvatures @ whiten, _FLAT)
    if not (values > 0).all():  # whitening magnifies rounding errors, so judge without it
        plain = np.linalg.eigvalsh(curvatures)
        if not (plain[..., 0] >= -_FLAT * plain[..., -1]).all():
            raise NotPositiveError
    root = whiten @ root
    return np.asarray(root @ _transposed(root))


def _transposed(matrices: Floats) -> Floats:
    return matrices.swapaxes(-1, -2)


def _inverse_root(matrices: Floats, least: float) -> tuple[Floats, Floats]:
    """T with Tᵀ A T = 1, and A's eigenvalues, rising.

    T has a zero column instead for each eigenvalue that is not above `least` times the greatest.
    """
    values, axes = np.linalg.eigh(matrices)
    kept = values > least * np.maximum(values[..., -1:], 0)
    return axes * (kept / np.sqrt(np.where(kept, values, 1.0)))[..., None, :], values
