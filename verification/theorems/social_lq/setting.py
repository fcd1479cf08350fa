"""What the claims about Wang, Li and Cao's paper share."""

import numpy as np

from meanfield.runtime.arguments import Floats
from meanfield.social import paper_example

PAPER = (
    "Wang, Li and Cao, An Online Value Iteration Method for Linear-Quadratic Mean Field Social Control "
    "with Unknown Dynamics (supplement)"
)
EXAMPLE = paper_example()


def relative_error(X: Floats, exact: Floats) -> Floats:
    """|X - exact| / |exact| in the Frobenius norm, for each matrix of a stack."""
    return np.asarray(np.linalg.matrix_norm(X - exact) / np.linalg.matrix_norm(exact))
