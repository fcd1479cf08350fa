"""Wasserstein distances between weighted point sets."""

import numpy as np
from numpy.typing import ArrayLike

from meanfield.core.laws import Samples
from meanfield.runtime.arguments import Floats, number, require_memory
from meanfield.runtime.errors import NumericalError

ACCURACY = 1e-6
"""The relative error beyond which no distance is returned."""
ROUNDING = 1e-15
"""Less mass than this comes from rounding the weights. Sent far enough, it would outweigh all the rest."""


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
    x, y = (law.points[law.weights > 0] for law in (first, second))
    a, b = (law.weights[law.weights > 0] for law in (first, second))
    return _on_the_line(x[:, 0], y[:, 0], a, b, p) if first.dim == 1 else _in_space(x, y, a, b, p)


def _norm(distances: Floats, masses: Floats, p: float) -> float:
    """(sum of masses distances^p)^(1/p), without overflow or underflow."""
    largest = distances.max() or 1.0
    return float(largest * (masses @ (distances / largest) ** p) ** (1 / p))


def _on_the_line(x: Floats, y: Floats, a: Floats, b: Floats, p: float) -> float:
    """The L^p norm of the difference of the quantile functions."""

    def quantile_steps(points: Floats, weights: Floats) -> tuple[Floats, Floats]:
        order = np.argsort(points)
        ends = np.cumsum(weights[order], dtype=np.longdouble)
        return ends / ends[-1], points[order]

    steps = quantile_steps(x, a), quantile_steps(y, b)
    levels = np.sort(np.concatenate([[0], steps[0][0], steps[1][0]]))
    is_real = np.diff(levels) > ROUNDING
    left, right = (values[np.searchsorted(ends, levels[1:][is_real])] for ends, values in steps)
    distances, masses = [np.abs(left - right)], [np.diff(levels)[is_real].astype(float)]
    # A point lighter than the rounding of the levels must still travel to the nearest of the other set.
    for points, weights, others in ((x, a, steps[1][1]), (y, b, steps[0][1])):
        light = points[weights <= ROUNDING]
        neighbours = others.take(np.searchsorted(others, light) + np.array([[-1], [0]]), mode="clip")
        distances.append(np.abs(neighbours - light).min(0))
        masses.append(weights[weights <= ROUNDING])
    return _norm(np.concatenate(distances), np.concatenate(masses), p)


def _in_space(x: Floats, y: Floats, a: Floats, b: Floats, p: float) -> float:
    """The linear program, solved again in the units of each answer until its error is small beside it.

    The solver errs by a share of the largest cost, so costs far above the answer are capped. That can only
    lower the optimum, while the true cost of the plan can only exceed it: together they bound the error.
    """
    from scipy.spatial.distance import cdist

    require_memory(
        f"Transport between {len(x):,} and {len(y):,} points", 48 * len(x) * len(y), "Use fewer points."
    )
    distances, solver_error = cdist(x, y), 1e-15 * (len(x) + len(y))
    unit = distances.max()
    while unit > 0:
        costs = np.minimum(distances / unit, 1e300 ** (1 / p)) ** p
        # Every plan pays each point's way to its nearest partner.
        costs -= (from_x := costs.min(1))[:, None]
        costs -= (from_y := costs.min(0))
        cap = min(costs.max() or 1.0, p * ACCURACY / solver_error / 4)
        rows, columns, masses = _optimal_plan(np.minimum(costs, cap) / cap, a, b)
        total = a @ from_x + b @ from_y + masses @ costs[rows, columns]
        error = solver_error * cap + masses @ np.maximum(costs[rows, columns] - cap, 0)
        if error <= p * ACCURACY * total:
            return float(unit * total ** (1 / p))
        found = max(_norm(distances[rows, columns], masses, p), unit * total ** (1 / p))
        if found > unit * 0.5 ** (1 / p):
            raise NumericalError(
                f"The weights and the distances to the power p = {p:g} span too many orders of magnitude for "
                "double precision. Use a smaller p, or leave out the lightest points."
            )
        unit = found
    return 0.0


def _optimal_plan(costs: Floats, a: Floats, b: Floats) -> tuple[np.ndarray, np.ndarray, Floats]:
    """The rows, columns and masses of the routes in use."""
    from scipy.optimize import linear_sum_assignment

    if len(a) == len(b) and np.ptp(a) == np.ptp(b) == 0:
        rows, columns = linear_sum_assignment(costs)
        return rows, columns, a
    import ot

    plan, log = ot.emd(a, b, costs, numItermax=10**8, log=True)
    if log["warning"]:
        raise NumericalError(f"The transport problem was not solved: {log['warning']}")
    rows, columns = np.nonzero(plan > ROUNDING * np.sqrt(len(a) + len(b)))
    return rows, columns, plan[rows, columns]
