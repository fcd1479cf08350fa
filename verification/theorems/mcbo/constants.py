"""The explicit constants of Lemma D.3 and Theorem 4.5, for D = 1."""

import dataclasses

import numpy as np

import meanfield as mf
from meanfield.runtime.arguments import Floats
from verification.theorems.mcbo.setting import Well, log_mollifier

CORE = 0.67
"""The k of Lemma D.3, which must be at least 2/3."""


def mass_loss_rate(
    speed: float, radius: float, drift_bound: float, sigma_low: float, sigma_high: float
) -> float:
    """The p of Lemma D.3, where `speed` is its lambda and `drift_bound` its B."""
    k, root = CORE, np.sqrt(CORE)
    drift = 4 * speed * (root * radius + drift_bound) * root / ((1 - k) ** 2 * radius)
    inner = drift + 2 * sigma_high**2 * (k + 1) / ((1 - k) ** 4 * radius**2)
    return float(
        max(inner, 8 * (drift_bound + radius) ** 2 * speed**2 / (2 * k - 1) / (sigma_low**2 + 1e-300))
    )


def corrected_speed(model: mf.MomentumCBO) -> float:
    """max(gamma1, sqrt(m)), which replaces lambda in Lemma D.3."""
    return max(model.gamma1, model.m**0.5)


def initial_energy(model: mf.MomentumCBO, law: mf.Law) -> float:
    second_moments = (law.mean - [model.target, 0]) ** 2 + np.diag(law.cov)
    return float(second_moments @ [1, 1 / model.m]) / 2


def log_mollified_mass(model: mf.MomentumCBO, law: mf.Law, radius: float) -> float:
    """The logarithm of the integral of the mollifier against a Gaussian law."""
    from scipy.special import logsumexp

    nodes = radius * (np.arange(-32, 32) + 0.5) / 32
    x, v = (axis[np.hypot.outer(nodes, nodes) < radius] for axis in np.meshgrid(nodes, nodes))
    offsets = np.column_stack([model.target + x, model.m**0.5 * v]) - law.mean
    form = (
        np.sum(offsets @ np.linalg.inv(law.cov) * offsets, axis=1) + np.linalg.slogdet(2 * np.pi * law.cov)[1]
    )
    cell = (radius / 32) ** 2 * model.m**0.5
    return float(logsumexp(log_mollifier(x**2 + v**2, radius) - form / 2) + np.log(cell))


@dataclasses.dataclass(frozen=True)
class Envelope:
    """The corrected Theorem 4.5 at one tau: E stays below U(t) while |M - minimiser| <= c sqrt(E)."""

    tau: float

    def __call__(self, model: mf.MomentumCBO, t: float | Floats, start: float) -> Floats:
        """U(t), the solution of U' = -2 (1 - tau) gamma U + sigma(t)²."""
        from scipy.special import exprel

        rate, noise_rate = 2 * (1 - self.tau) * min(model.gamma1, model.gamma2), 2 * model.sigma.rate
        fed = t * np.exp(-min(rate, noise_rate) * t) * exprel(-abs(rate - noise_rate) * t)
        return start * np.exp(-rate * t) + model.sigma.start**2 * fed

    def c(self, model: mf.MomentumCBO) -> float:
        """c = 2 tau gamma / sqrt(2 (gamma1² + m)). The minimum is spelt with abs, so that JAX can trace it too."""
        gamma = (model.gamma1 + model.gamma2 - abs(model.gamma1 - model.gamma2)) / 2
        return 2 * self.tau * gamma / (2 * (model.gamma1**2 + model.m)) ** 0.5

    def horizon(self, model: mf.MomentumCBO, start: float, accuracy: float) -> float:
        """T*, the first time at which U is `accuracy`. U rises at most once, so it crosses only there."""
        from scipy.optimize import brentq

        late = 1.0
        while self(model, late, start) > accuracy:
            late *= 2
        return float(brentq(lambda t: self(model, t, start) - accuracy, 0, late))

    def least_beta(self, model: mf.MomentumCBO, law: mf.Law, well: Well, accuracy: float) -> float:
        """beta_0 = (log(2 sqrt(2) / c) + p T* - log <phi_r, rho_0>) / q, with p from Lemma D.3."""
        start, c = initial_energy(model, law), self.c(model)
        horizon = self.horizon(model, start, accuracy)
        q = min((well.eta * c * np.sqrt(accuracy) / 2) ** (1 / well.mu), well.depth) / 2
        radii = well.radius * np.logspace(-12, 0, 1024)
        radius = radii[well.height(radii) <= q].max()
        peak = self(model, np.linspace(0, horizon, 1000), start).max()
        sigmas = model.sigma.start * np.exp([-model.sigma.rate * horizon, 0])
        p = mass_loss_rate(corrected_speed(model), radius, c * np.sqrt(peak), *sigmas)
        return float(
            np.log(2 * np.sqrt(2) / c) + p * horizon - log_mollified_mass(model, law, radius)
        ) / float(q)
