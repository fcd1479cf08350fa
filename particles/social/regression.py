"""Two ways from samples to a Riccati equation: fit the plant, or fit Itô's formula for x'Xx."""

from dataclasses import dataclass

import numpy as np

from meanfield.runtime.arguments import Floats
from meanfield.runtime.errors import NumericalError
from meanfield.social import Riccati, Weights
from meanfield.social.matrices import Complexes, frobenius, symmetric
from particles.social.sums import Fit


def fit_plant(fit: Fit, n: int) -> tuple[Floats, Floats]:
    """The drifts A and A + G and their one B, from separate fits of the deviations and the mean on (x, u)."""
    free = fit.generator[..., :n]
    # With x regressed out, what is left of u gives the precision of each estimate of B.
    u_on_x = np.linalg.solve(fit.gram[..., :n, :n], fit.gram[..., :n, n:])
    precision = fit.gram[..., n:, n:] - fit.gram[..., n:, :n] @ u_on_x
    pooled = (term.sum(axis=-3, keepdims=True) for term in (precision, precision @ free[..., n:, :]))
    B = np.linalg.solve(*pooled).mT
    return (free[..., :n, :] + u_on_x @ (free[..., n:, :] - B.mT)).mT, B


class QuadraticFeatures:
    """The paper's ψ or φ, without its factors of 2: the products z_a z_b, a ≤ b, of z = (x, u, 1).

    With two `groups`, x = (x̃, x̄) and u = (ũ, ū), and no product mixes them. That is Algorithm D1's stack
    of ψ on φ with one constant where the paper has two, which make its Gram matrix singular.
    """

    def __init__(self, n: int, m: int, groups: int = 1) -> None:
        self.n, self.m = groups * n, groups * m
        group = np.concatenate([np.repeat(np.arange(groups), n), np.repeat(np.arange(groups), m), [-1]])
        self.pairs = np.argwhere(np.triu((group[:, None] == group) | (group == -1)))
        self.size = len(self.pairs)
        # z'Mz = Σ_j <basis_j, M> f_j, and Σ_j c_j f_j = z'(Σ_j c_j basis_j / count_j)z.
        self._basis = np.zeros((self.size, len(group), len(group)))
        for j, (a, b) in enumerate(self.pairs):
            self._basis[j, a, b] = self._basis[j, b, a] = 1
        self._of_states = np.flatnonzero(self.pairs[:, 1] < self.n)

    def fill(self, out: Floats, x: Floats, u: Floats) -> None:
        """Write the features along the first axis of `out`; x and u have their components there too."""
        z = [*x, *u, 1.0]
        for feature, (a, b) in zip(out, self.pairs, strict=True):
            np.multiply(z[a], z[b], out=feature)

    def equation(self, fit: Fit, weights: Weights | None) -> "EstimatedRiccati":
        """The estimate (B8) or (B9) of the Riccati map. Without `weights`, the cost is the fitted one."""
        from scipy.linalg import block_diag

        counts = self._basis.sum(axis=(1, 2))
        as_form = self._basis / counts[:, None, None]
        slopes = np.tensordot((fit.generator * counts)[..., self._of_states].mT, as_form, 1)
        if weights is None:
            cost = np.tensordot(fit.cost[..., 0], as_form, 1)
        else:
            cost = np.stack([block_diag(Q, weights.R, 0) for Q in weights.pair])
        return EstimatedRiccati(self._basis[self._of_states, : self.n, : self.n], slopes, cost)


@dataclass(frozen=True, eq=False)
class EstimatedRiccati:
    """The Riccati map of the estimate (B8) or (B9), an `Equation` that needs no A or B.

    By Itô's formula, E[d(x'Xx)]/dt + r = z' form(X) z for any X and any input, where

        form(X) = [A'X + XA + Q, XB, 0; B'X, R, 0; 0, 0, noise term]

    is affine in X. Minimising over u leaves the Riccati map. Matrix `basis[j]` adds `slopes[j]` to the form.
    """

    basis: Floats
    slopes: Floats
    cost: Floats

    def form(self, X: Floats) -> Floats:
        """θ̂(X) as a symmetric matrix."""
        return self.cost + np.einsum("...j,...jab->...ab", self._coordinates(X), self.slopes)

    def gain(self, X: Floats) -> Floats:
        _, xu, uu = self._blocks(self.form(X))
        return np.linalg.solve(uu, xu.mT).astype(float)

    def residual(self, X: Floats) -> Floats:
        return self._close_loop(self.gain(X), self.form(X))

    def rates(self, X: Floats) -> Complexes:
        return np.linalg.eigvals(self._jacobian(self.gain(X)))

    def correction(self, X: Floats) -> Floats:
        return self._solve_lyapunov(self.gain(X), self.residual(X))

    def first_guess(self) -> Floats:
        identity = np.eye(self.basis.shape[-1])
        Q, _, R = self._blocks(self.cost)
        twice_A, B, _ = self._blocks(self.form(identity) - self.cost)
        guess = Riccati(twice_A / 2, B, Q, R).first_guess()
        # The true uu block is R for every X, so its slopes are noise: keep their effect to a tenth of R.
        noise = frobenius(np.linalg.inv(R)[..., None, :, :] @ self._blocks(self.slopes)[2]).sum(axis=-1)
        return guess / np.maximum(10 * noise * frobenius(guess), 1)[..., None, None]

    def value(self, K: Floats) -> Floats:
        """The X for which u = -Kx costs x'Xx from the state x."""
        if np.linalg.eigvals(self._jacobian(K)).real.max() >= 0:
            raise NumericalError(
                "Policy iteration must start from a stabilising gain, and by these data the given one is "
                "not. Pass the gain of the behaviour as K, or use another method."
            )
        return self._solve_lyapunov(K, self._close_loop(K, self.cost))

    def _coordinates(self, X: Floats) -> Floats:
        return np.tensordot(X, self.basis, ((-2, -1), (1, 2))) / self.basis.sum(axis=(1, 2))

    def _blocks(self, form: Floats) -> tuple[Floats, Floats, Floats]:
        n = self.basis.shape[-1]
        return form[..., :n, :n], form[..., :n, n:-1], form[..., n:-1, n:-1]

    def _close_loop(self, K: Floats, form: Floats) -> Floats:
        """The form in x alone that `form` becomes when u = -Kx."""
        xx, xu, uu = self._blocks(form)
        return symmetric(xx + (K.mT @ uu - 2 * xu) @ K)

    def _jacobian(self, K: Floats) -> Floats:
        return self._coordinates(self._close_loop(K[..., None, :, :], self.slopes)).mT

    def _solve_lyapunov(self, K: Floats, source: Floats) -> Floats:
        solution = np.linalg.solve(self._jacobian(K), -self._coordinates(source)[..., None])
        return np.tensordot(solution[..., 0], self.basis, 1)
