"""What the claims about Wang, Li and Cao's paper share."""

import numpy as np

from meanfield.runtime.arguments import Floats
from meanfield.social import paper_example
from particles.social.regression import QuadraticFeatures

PAPER = (
    "Wang, Li and Cao, An Online Value Iteration Method for Linear-Quadratic Mean Field Social Control "
    "with Unknown Dynamics (supplement)"
)
EXAMPLE = paper_example()
STEP = 0.1
"""Between two samples of the plant."""


def relative_error(X: Floats, exact: Floats) -> Floats:
    """|X - exact| / |exact| in the Frobenius norm, for each matrix of a stack."""
    return np.asarray(np.linalg.matrix_norm(X - exact) / np.linalg.matrix_norm(exact))


def features_of(states: Floats, inputs: Floats) -> Floats:
    """ψ of the first agent and φ, over (part, feature, replica, time)."""
    features = QuadraticFeatures(*EXAMPLE.B.shape)
    x, u = (np.moveaxis(array, -1, 0) for array in (states, inputs))
    both = np.empty((2, features.size, *x.shape[1:-1]))
    features.fill(both[0], x[..., 0] - x.mean(axis=-1), u[..., 0] - u.mean(axis=-1))
    features.fill(both[1], x.mean(axis=-1), u.mean(axis=-1))
    return both
