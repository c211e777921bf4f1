"""The step of Anderson acceleration, from scalar products alone.

Of the latest points x_i, with the residuals r_i and z_i = r_i / p̂², take the mean Σ c_i x_i whose
interpolated residual is least in the norm z·r, and go on from it along its z. This is the method
of Anderson, J. ACM 12 (1965) 547, in the form of Pulay, Chem. Phys. Lett. 73 (1980) 393. On a
linear problem it is akin to GMRES (Walker and Ni, SIAM J. Numer. Anal. 49 (2011) 1715), so it needs
no maximum.
"""

import numpy as np

from gaugefix.kernels.backend import Floats

DEPTH = 6  # the earlier points that are kept
STEP_LENGTH = 0.7
_REGULARISER = 1e-6


def weights(products: Floats) -> tuple[Floats, Floats]:
    """The step's factors of each z_i, and of each step s_i = x_i−1 − x_i that was taken.

    `products[i, j]` is z_i·r_j. Point 0 is the present one, and point i lies i steps back.
    """
    count = len(products)
    differences = np.eye(count - 1, count) - np.eye(count - 1, count, 1)
    gram = differences @ products @ differences.T
    gram += np.diag(_REGULARISER * np.abs(gram.diagonal()))
    undone = np.zeros(count - 1)  # the share of each step that the mean takes back
    if np.isfinite(products).all():
        undone = np.linalg.lstsq(gram, differences @ products[0])[0]
    return STEP_LENGTH * (np.eye(count)[0] - undone @ differences), -undone
