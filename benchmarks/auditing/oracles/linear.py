"""Means and variances of linear equations, as sums over eigenvalues."""

import numpy as np
from scipy import special

from auditing.oracles.curves import Curve, Floats, composed, exponentials


def means(matrix: Floats, start: Floats, force: Floats | float = 0.0, frequency: float = 1.0) -> list[Curve]:
    """Each coordinate of the solution of m' = matrix m + force cos(frequency t)."""
    rates, modes = np.linalg.eig(matrix)
    response = np.linalg.solve(1j * frequency * np.eye(len(start)) - matrix, force + 0j * start)
    free = modes * np.linalg.solve(modes, start - response.real)
    return [
        exponentials([*row, last], [*rates, 1j * frequency]) for row, last in zip(free, response, strict=True)
    ]


def variance(matrix: Floats, noise: Floats, start: Floats, weights: Floats) -> Curve:
    """Σ weights_i C_ii, where C' = matrix C + C matrixᵀ + diag(noise²) and C(0) = start."""
    rates, modes = np.linalg.eig(matrix)
    inverse, sums = np.linalg.inv(modes), np.add.outer(rates, rates)
    steady = -inverse * noise**2 @ inverse.T / sums
    seen = modes.T * weights @ modes
    transient = seen * (inverse @ start @ inverse.T - steady)
    return exponentials([*transient.ravel(), np.sum(seen * steady)], [*sums.ravel(), 0])


def gaussian_above(level: float, mean: Curve, variance: Curve) -> Curve:
    """P(x > level) for a Gaussian x."""
    return composed(lambda m, v: special.ndtr((m - level) / np.sqrt(v)), mean, variance)


def gaussian_distance(mean: Curve, variance: Curve) -> Curve:
    """E|x| for a Gaussian x."""

    def folded(m: Floats, v: Floats) -> Floats:
        return np.sqrt(2 * v / np.pi) * np.exp(-(m**2) / (2 * v)) + m * special.erf(m / np.sqrt(2 * v))

    return composed(folded, mean, variance)
