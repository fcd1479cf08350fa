"""Wasserstein distances between weighted point sets."""

import numpy as np
from numpy.typing import ArrayLike

from meanfield.core.laws import Samples
from meanfield.runtime.arguments import Floats, number, require_memory
from meanfield.runtime.errors import NumericalError


def wasserstein(
    x: ArrayLike,
    y: ArrayLike,
    *,
    p: float = 2,
    x_weights: ArrayLike | None = None,
    y_weights: ArrayLike | None = None,
) -> float:
    """The Wasserstein distance W_p = (min over couplings of E‖X - Y‖^p)^(1/p) between two sets of points.

    See Villani, Optimal Transport: Old and New (2009), Definition 6.1. Unequal or weighted sets in two or
    more dimensions need the extra `transport`.

    Args:
        x, y: points `(n,)` or `(n, d)`.
        p: the order, at least 1.
        x_weights, y_weights: one for each point, by default equal. They are normalised.

    Returns:
        W_p itself, not its p-th power.

    >>> wasserstein([0, 1], [4, 3])
    3.0
    """
    first, second, p = Samples(x, x_weights), Samples(y, y_weights), number("p", p, at_least=1)
    if first.dim != second.dim:
        raise ValueError(
            f"x and y must have one dimension; got shapes {first.points.shape} and {second.points.shape}."
        )
    cost = _cost_on_the_line if first.dim == 1 else _cost_in_space
    return float(cost(first, second, p) ** (1 / p))


def _cost_on_the_line(first: Samples, second: Samples, p: float) -> float:
    """The integral of |difference of quantiles|^p."""

    def quantile_steps(samples: Samples) -> tuple[Floats, Floats]:
        order = np.argsort(samples.points[:, 0])
        return np.cumsum(samples.weights[order]), samples.points[order, 0]

    steps = quantile_steps(first), quantile_steps(second)
    levels = np.sort(np.concatenate([[0], steps[0][0], steps[1][0]]))
    middles = (levels[1:] + levels[:-1]) / 2
    left, right = (
        values[np.minimum(np.searchsorted(ends, middles), len(values) - 1)] for ends, values in steps
    )
    return float(np.diff(levels) @ np.abs(left - right) ** p)


def _cost_in_space(first: Samples, second: Samples, p: float) -> float:
    from scipy.optimize import linear_sum_assignment
    from scipy.spatial.distance import cdist

    n, m = len(first.points), len(second.points)
    require_memory(f"Transport between {n:,} and {m:,} points", 32 * n * m, "Use fewer points.")
    costs = cdist(first.points, second.points) ** p
    if n == m and np.ptp(first.weights) == np.ptp(second.weights) == 0:
        return float(costs[linear_sum_assignment(costs)].mean())
    import ot

    scale = costs.max() or 1.0  # The solver's tolerances are absolute.
    cost, log = ot.emd2(first.weights, second.weights, costs / scale, numItermax=10**8, log=True)
    if log["warning"]:
        raise NumericalError(f"The transport problem was not solved: {log['warning']}")
    return float(cost * scale)
