"""What the claims about Wang, Li and Cao's paper share."""

from typing import Any

import numpy as np

from meanfield.social import paper_example

PAPER = (
    "Wang, Li and Cao, An Online Value Iteration Method for Linear-Quadratic Mean Field Social Control "
    "with Unknown Dynamics (supplement)"
)
EXAMPLE = paper_example()


def relative_error(X: Any, exact: Any) -> Any:
    return np.linalg.matrix_norm(X - exact) / np.linalg.matrix_norm(exact)
