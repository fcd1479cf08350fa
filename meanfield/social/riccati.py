"""The algebraic Riccati equation A'X + XA - XBR⁻¹B'X + Q = 0, and when it has a stabilising solution."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from meanfield.runtime.arguments import Floats
from meanfield.runtime.errors import NumericalError
from meanfield.social.matrices import (
    Booleans,
    Complexes,
    frobenius,
    is_semidefinite,
    read_matrix,
    read_symmetric,
    square_root,
    state_size,
    symmetric,
)

TOLERANCE = 1e-8  # on the distance to the solution, as `is_solved` measures it
NEWTON_STEPS = 100
MOST_STALLS = 2  # Newton steps that fail to shrink; rounding then exceeds the distance left
SMALL = 4  # the most states for which a stack of Lyapunov equations is solved as linear systems


class Equation(Protocol):
    """A Riccati map, known or estimated from data. Leading axes hold independent equations."""

    def residual(self, X: Floats) -> Floats:
        """The left side of the equation."""

    def gain(self, X: Floats) -> Floats:
        """The K of the feedback u = -Kx that is greedy for the value x'Xx."""

    def rates(self, X: Floats) -> Complexes:
        """The eigenvalues of the derivative of `residual`: sums of two closed-loop poles."""

    def correction(self, X: Floats) -> Floats:
        """Newton's step. Near a solution it is the distance left, which the residual is not."""

    def first_guess(self) -> Floats:
        """A multiple of the identity whose gain is about as fast as the plant and the cost ask for."""


@dataclass(frozen=True, eq=False)
class Riccati:
    """The equation Ric(X) = A'X + XA - XBR⁻¹B'X + Q = 0, with the methods of `Equation`.

    It belongs to the regulator dx = (Ax + Bu) dt with the running cost x'Qx + u'Ru. A number stands for
    that multiple of the identity, and leading axes hold independent equations.

    Args:
        A: the drift, (n, n).
        B: the input matrix, (n, m).
        Q: the weight on the state, (n, n).
        R: the weight on the input, (m, m).
    """

    A: Floats
    B: Floats
    Q: Floats
    R: Floats

    def __post_init__(self) -> None:
        given = vars(self)
        if not all(getattr(value, "ndim", 0) >= 2 for value in given.values()):
            n = state_size(A=self.A, Q=self.Q, B=self.B)
            m = read_matrix("B", self.B, n).shape[1]
            shapes = {"A": (n, n), "B": (n, m), "Q": (n, n), "R": (m, m)}
            given = {name: read_matrix(name, given[name], *shape) for name, shape in shapes.items()}
        for name, value in given.items():
            array = np.asarray(value, dtype=float)
            object.__setattr__(self, name, read_symmetric(name, array) if name in "QR" else array)

    def residual(self, X: Floats) -> Floats:
        """Ric(X)."""
        return symmetric(X @ (2 * self.A - self.B @ self.gain(X))) + self.Q

    def gain(self, X: Floats) -> Floats:
        """K = R⁻¹B'X."""
        return np.linalg.inv(self.R) @ self.B.mT @ X

    def rates(self, X: Floats) -> Complexes:
        """The sums λ_i + λ_j, i ≤ j, of the eigenvalues of A - BK, for K = `gain(X)`."""
        poles = np.linalg.eigvals(self.A - self.B @ self.gain(X))
        first, second = np.triu_indices(poles.shape[-1])
        return poles[..., first] + poles[..., second]

    def correction(self, X: Floats) -> Floats:
        """Newton's step E, which solves (A - BK)'E + E(A - BK) + Ric(X) = 0."""
        # Near the solution Ric(X) is a small difference of large terms, and slow modes magnify its rounding.
        residual = self.residual(X.astype(np.longdouble)).astype(float)
        return _solve_lyapunov(self.A - self.B @ self.gain(X), residual)

    def first_guess(self) -> Floats:
        # The positive root of the scalar equation 2ax - sx² + q = 0 lies just below this.
        """(2a + √(qs))/s times I, where a, q and s are the norms of A, Q and BR⁻¹B'."""
        a, q, s = map(frobenius, (self.A, self.Q, self.B @ np.linalg.solve(self.R, self.B.mT)))
        s = np.where(s > 0, s, 1.0)
        return np.multiply.outer((q > 0) * (2 * a + np.sqrt(q * s)) / s, np.eye(self.Q.shape[-1]))

    def value(self, K: Floats) -> Floats | None:
        """The cost x'Xx of the feedback u = -Kx from the state x.

        Returns:
            The X with (A - BK)'X + X(A - BK) + Q + K'RK = 0, or None if K does not stabilise.
        """
        closed = self.A - self.B @ K
        if np.linalg.eigvals(closed).real.max() >= -1e-13 * frobenius(closed).max():
            return None
        return _solve_lyapunov(closed, self.Q + K.mT @ self.R @ K)

    def solve(self) -> Floats:
        """The stabilising solution, by SciPy's Schur method, refined and checked by `newton`.

        Source: Laub, A Schur method for solving algebraic Riccati equations, IEEE Trans. Automat. Control 24
        (1979).

        Raises:
            NumericalError: if no such solution can be confirmed.
        """
        from scipy.linalg import solve_continuous_are

        schur = np.vectorize(solve_continuous_are, signature="(n,n),(n,m),(n,n),(m,m)->(n,n)")
        try:
            X = schur(self.A, self.B, self.Q, self.R)
        except ValueError as failure:
            raise NumericalError(
                f"The Riccati equation has no computable solution. {_ILL_POSED}"
            ) from failure
        # Without a state cost the solution is zero, where SciPy's rounding noise has no relative accuracy.
        return newton(self, X * self.Q.any(axis=(-2, -1), keepdims=True))


_ILL_POSED = "It is too close to one that is not stabilisable or not detectable, or too badly scaled."


def _solve_lyapunov(closed: Floats, source: Floats) -> Floats:
    """The X with closed' X + X closed + source = 0."""
    if (n := closed.shape[-1]) <= SMALL and closed.ndim > 3:
        # One batched solve in the n² entries is far faster than thousands of calls of SciPy.
        operator = np.kron(closed.mT, np.eye(n)) + np.kron(np.eye(n), closed.mT)
        entries = np.linalg.solve(operator, -source.reshape(*source.shape[:-2], n * n, 1))
        return symmetric(entries.reshape(*entries.shape[:-2], n, n))
    return symmetric(np.vectorize(_solve_balanced, signature="(n,n),(n,n)->(n,n)")(closed, source))


def _solve_balanced(closed: Floats, source: Floats) -> Floats:
    """One Lyapunov equation, in the units that balance `closed`: bad ones would cost most of the digits."""
    from scipy.linalg import matrix_balance, solve_sylvester

    balanced, units = matrix_balance(closed, permute=False)
    scale = np.outer(np.diag(units), np.diag(units))
    return solve_sylvester(balanced.T, balanced, -source * scale) / scale


def is_solved(equation: Equation, X: Floats, correction: Floats) -> Booleans:
    """Whether X stabilises, and Newton's `correction` E has |E_ij| ≤ TOLERANCE √(X_ii X_jj).

    Judging each entry against the diagonal keeps a large state from hiding the error of a small one.
    """
    scale = np.sqrt(np.abs(np.linalg.diagonal(X)) + 1e-4 * frobenius(X)[..., None])
    close = np.abs(correction) <= TOLERANCE * scale[..., :, None] * scale[..., None, :]
    return close.all(axis=(-2, -1)) & (equation.rates(X).real < 0).all(axis=-1)


def newton(equation: Equation, X: Floats) -> Floats:
    """Newton's method X ← X + correction(X), which here is policy iteration.

    Source: Kleinman, On an iterative technique for Riccati equation computations, IEEE Trans. Automat.
    Control 13 (1968).

    Args:
        equation: the equation to solve.
        X: a start whose gain stabilises.

    Returns:
        The first iterate that `is_solved`.

    Raises:
        NumericalError: as soon as the steps stop shrinking.
    """
    shortest, stalls = np.array(np.inf), np.array(0)
    for _ in range(NEWTON_STEPS):
        correction = equation.correction(X)
        if (solved := is_solved(equation, X, correction)).all():
            return X
        length = frobenius(correction)
        # Far from the solution a step may be longer than the last, but there it lowers X in every direction.
        descends = (length > 0) & is_semidefinite(-correction, 1e-3)
        stalls = stalls + ~(solved | descends | (length < shortest / 1.5))
        if stalls.max() > MOST_STALLS or not np.isfinite(length).all():
            break
        X, shortest = X + correction, np.minimum(shortest, length)
    raise NumericalError(
        f"Newton's method stalls, so no stabilising solution of the Riccati equation is confirmed. {_ILL_POSED}"
    )


def unstabilisable_modes(A: Floats, B: Floats) -> list[complex]:
    """The eigenvalues λ of A with Re λ ≥ 0 and rank [A - λI, B] < n, which no input can move (Hautus's test).

    >>> [round(mode.real, 6) for mode in unstabilisable_modes(np.diag([2.0, -1.0]), np.array([[0.0], [1.0]]))]
    [2.0]
    """
    from scipy.linalg import matrix_balance

    A, units = matrix_balance(A, permute=False)
    B = np.linalg.solve(units, B)
    size = frobenius(A) or 1.0
    A, B = A / size, B / np.maximum(np.linalg.norm(B, axis=0).max(), np.finfo(float).tiny)
    # Feedback leaves these modes in place and moves the others off them. Left together they could form a
    # Jordan block, whose eigenvalues are too inaccurate for a rank test.
    return [
        complex(mode * size)
        for mode in np.linalg.eigvals(A - B @ B.T)
        if mode.real > -1e-13 and np.linalg.svdvals(np.hstack([A - mode * np.eye(len(A)), B]))[-1] < 1e-11
    ]


def undetectable_modes(A: Floats, Q: Floats) -> list[complex]:
    """The eigenvalues of A that are not stable and whose motion costs nothing under the weight Q."""
    return unstabilisable_modes(A.T, square_root(Q))
