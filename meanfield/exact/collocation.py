"""One step of Radau IIA collocation: an L-stable implicit Runge-Kutta method of very high order.

The solution over a step is the polynomial u of degree s with u' = f(t, u) at the s Radau nodes. All nodes are
evaluated in one call, so a high order costs little, and one step spans several radians or e-foldings.
See Hairer and Wanner, Solving Ordinary Differential Equations II, sections IV.5 and IV.8.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.polynomial import legendre

from meanfield.runtime.arguments import Floats

MOST_ITERATIONS = 40
LARGEST_DENSE = 48
"""Beyond this many unknowns, the linear systems are solved as sparse ones."""


class Tableau(NamedTuple):
    """Radau IIA with s stages, on a step from 0 to 1.

    Attributes:
        nodes: 0, then the s Radau nodes c, of which the last is 1.
        matrix: A, with u(c) = u(0) + A u'(c).
        to_series: takes values at `nodes` to the coefficients of their Legendre series.
        from_series, derivative: take a series to those values, and to the series of its derivative on [-1, 1].
        first_slope: takes values at `nodes` to u'(0).
        eigenvalues, vectors, covectors: A = 2 Re(vectors diag(eigenvalues) covectors), with one of each
            conjugate pair.
    """

    nodes: Floats
    matrix: Floats
    to_series: Floats
    from_series: Floats
    derivative: Floats
    first_slope: Floats
    eigenvalues: np.ndarray
    vectors: np.ndarray
    covectors: np.ndarray


@functools.cache
def radau(stages: int) -> Tableau:
    """The tableau for an even number of stages. The nodes are the roots of P_s - P_(s-1)."""
    roots = legendre.legroots([0] * (stages - 1) + [-1, 1]).real
    roots[-1] = 1
    integrals = legendre.legint(np.linalg.inv(legendre.legvander(roots, stages - 1)), lbnd=-1) / 2
    matrix = legendre.legvander(roots, stages) @ integrals
    to_series = np.linalg.inv(from_series := legendre.legvander([-1, *roots], stages))
    derivative = np.pad(legendre.legder(np.eye(stages + 1)), ((0, 1), (0, 0)))
    first_slope = 2 * legendre.legval(-1, legendre.legder(to_series))
    eigenvalues, vectors = np.linalg.eig(matrix)
    upper = eigenvalues.imag > 0
    pairs = (eigenvalues[upper], vectors[:, upper], np.linalg.inv(vectors)[upper])
    return Tableau(
        (np.append(-1, roots) + 1) / 2, matrix, to_series, from_series, derivative, first_slope, *pairs
    )


class Step:
    """The collocation equations on [t, t + h], with the factors that simplified Newton iteration needs.

    Args:
        jacobian: an approximation to df/dy. With None the iteration is Picard's, which needs a short step.
        sizes: of the unknowns. The linear algebra works in these units, so that the rounding error of a
            large unknown does not reach a small one.
    """

    def __init__(self, tableau: Tableau, t: float, h: float, jacobian: Floats | None, sizes: Floats) -> None:
        self.tableau, self.h, self.sizes = tableau, h, sizes
        # A jump in time at either end belongs to the neighbouring step.
        margin = min(h / 4, 4 * np.spacing(t + h))
        self.times = np.clip(t + h * tableau.nodes, t + margin, t + h - margin)
        self._solve, self.operations = None, 0.0
        if jacobian is not None:
            self._solve, self.operations = _factor(tableau.eigenvalues, h * jacobian * sizes / sizes[:, None])

    def predict(self, start: Floats, rate: Floats) -> Floats:
        """The values `(solution, s + 1, unknown)` at the nodes if f were affine, with this rate at the start."""
        change = self._precondition(self.h * self.tableau.nodes[1:, None] * rate[:, None])
        return start[:, None] + np.concatenate([0 * change[:, :1], change], 1)

    def iterate(
        self, rates: Callable[[Floats], Floats], guess: Floats, tolerance: Callable[[Floats], Floats]
    ) -> tuple[Floats, Floats]:
        """Solve for the values at the nodes, for several solutions at once.

        Args:
            rates: f at the Radau nodes, for values `(solution, s, unknown)` there.
            guess: `(solution, s + 1, unknown)`, with the right value at node 0.
            tolerance: the change `(solution, unknown)` that is negligible beside the given values.

        Returns:
            The values, and how far each unknown may still be off, which is large if the iteration failed.
        """
        values, previous = guess.copy(), np.inf
        for iteration in range(MOST_ITERATIONS):
            residual = values[:, :1] - values[:, 1:] + self.h * (self.tableau.matrix @ rates(values[:, 1:]))
            update = self._precondition(residual)
            values[:, 1:] += update
            change = np.abs(update).max(1)
            excess = np.max(change / tolerance(values))
            # What remains of a geometric series, with a margin.
            remains = np.clip(4 * excess / previous, 0.02, 1) if iteration else 1
            if not excess * remains > 1 or (
                iteration > (3 if self._solve else 12) and excess > 0.7 * previous
            ):
                break
            previous = excess
        return values, remains * change

    def local_error(self, values: Floats, first_rate: Floats | None = None) -> Floats:
        """A bound on the error of the polynomial, from its last Legendre coefficient and its defect at t.

        The coefficient sees what the nodes resolve badly, and the defect a jump before the first node.
        """
        increments = values - values[:, :1]
        error = np.abs(self.tableau.to_series[-1] @ increments)
        if first_rate is None:
            return error
        return error + self.effect(self.h * first_rate - self.tableau.first_slope @ increments)

    def jump_error(self, values: Floats, first_rate: Floats) -> Floats:
        """The error if f jumps before the first node.

        Just before a jump that speeds it up, the equations of a step are also solved by a path that crosses at
        once. So the defect may last for the whole step.
        """
        slopes = self.tableau.first_slope @ (values - values[:, :1])
        defects = self.h * first_rate - slopes
        return len(self.tableau.matrix) ** 2 / 2 * self.effect(defects * (abs(defects) > abs(slopes) / 10))

    def kink_error(self, values: Floats, rounding: Floats) -> Floats:
        """The error that `local_error` misses across a kink, beyond `rounding`.

        The coefficients then fall less than a hundredfold over the second half of the series, and the error
        is up to four times the largest of them. For a smooth solution they fall far more.
        """
        series = np.abs(self.tableau.to_series[len(self.times) // 2 :] @ (values - values[:, :1]))
        largest, last = series.max(1), np.maximum(series[:, -3:].max(1) - rounding, 0)
        return 4 * largest * np.minimum(100 * last / (largest + np.finfo(float).tiny), 1) ** 4

    def effect(self, defects: Floats) -> Floats:
        """Roughly the error from defects h (f - u') `(m, unknown)` that last for the narrowest gap between nodes."""
        stages = len(self.tableau.matrix)
        # The Newton matrix removes the stiff components, which a defect hardly moves.
        return 2 * np.abs(self._precondition(np.repeat(defects[:, None], stages, 1))[:, 0]) / stages**2

    def turning_points(self, signals: Floats) -> Floats:
        """Where signals `(node, signal)` have a zero or an extremum, and midway between those, in [-1, 1]."""
        series = (
            self.tableau.to_series @ signals[:, np.isfinite(signals).all(0) & (np.ptp(signals, axis=0) > 0)]
        )
        series = np.hstack([series, self.tableau.derivative @ series])
        values, nodes = self.tableau.from_series @ series, 2 * self.tableau.nodes - 1
        gaps, columns = np.nonzero(np.diff(np.sign(values), axis=0))
        if not gaps.size:
            return np.empty(0)
        low, high, series = nodes[gaps], nodes[gaps + 1], series[:, columns]
        points = low - (high - low) * values[gaps, columns] / np.diff(values, axis=0)[gaps, columns]
        for _ in range(3):
            basis = legendre.legvander(points, len(series) - 1).T
            newton = (basis * series).sum(0) / (basis * (self.tableau.derivative @ series)).sum(0)
            points = np.clip(points - np.nan_to_num(newton), low, high)
        points = np.unique(points)
        return np.union1d(points, (points[1:] + points[:-1]) / 2)

    def _precondition(self, residual: Floats) -> Floats:
        """(I - h A ⊗ J)^-1 residual, in the eigenvectors of A."""
        if self._solve is None:
            return residual
        modes = (self.tableau.covectors @ (residual / self.sizes)).transpose(1, 2, 0)
        return 2 * (self.tableau.vectors @ self._solve(modes).transpose(2, 0, 1)).real * self.sizes


def _factor(eigenvalues: np.ndarray, matrix: Floats) -> tuple[Callable[[np.ndarray], np.ndarray], float]:
    """The map from right sides `(eigenvalue, unknown, solution)` to the x with (I - eigenvalue matrix) x = b.

    The second result estimates the operations that a sparse factorisation took.
    """
    if len(matrix) <= LARGEST_DENSE:
        return np.linalg.inv(np.eye(len(matrix)) - eigenvalues[:, None, None] * matrix).__matmul__, 0.0
    from scipy import sparse
    from scipy.sparse.linalg import splu

    blocks = sparse.kron(sparse.diags_array(eigenvalues), sparse.csc_array(matrix), "csc")
    factors = splu(sparse.eye_array(blocks.shape[0], format="csc") - blocks)
    operations = factors.nnz**2 / blocks.shape[0]
    return lambda sides: factors.solve(sides.reshape(-1, sides.shape[-1])).reshape(sides.shape), operations
