"""Claims that are not about one history: Itô's formula for every law, and orders of convergence."""

import equinox as eqx
import jax.numpy as jnp
from jax import Array
from numpy.random import Generator

import meanfield as mf
import verification
from auditing import models, monitors
from auditing.cases import Case, Statement, draw_gap, pick
from auditing.oracles.starts import draw_start


class VarianceRate(eqx.Module):
    """d Var / dt, with the term from the noise multiplied by `factor`."""

    factor: float

    def __call__(
        self, model: models.Herd | models.Student | mf.DesaiZwanzig, t: Array, mu: mf.Measure
    ) -> Array:
        variance, mean = mu.variance().sum(), mu.mean()
        if isinstance(model, models.Herd):
            return (self.factor * model.sigma**2 - 2 * model.pull) * variance
        if isinstance(model, models.Student):
            return (
                self.factor * model.sigma**2 * mu.mean(lambda z: jnp.sum(1 + z**2))
                - 2 * model.pull * variance
            )
        cubic = mu.mean(lambda z: jnp.sum((z - mean) * z**3))
        return 2 * (1 - model.coupling) * variance - 2 * cubic + self.factor * 2 * mean.size / model.beta


def _factor(rng: Generator, true: bool) -> tuple[float, float]:
    gap = 0.0 if true else draw_gap(rng)
    return (1 + gap) ** pick(rng, [1, -1]), gap


def ito_identity(rng: Generator, true: bool) -> tuple[Case, Statement]:
    a, b = map(float, rng.uniform(0.3, 2, 2))
    model = pick(rng, [models.Herd, models.Student, mf.DesaiZwanzig])(a, b)
    factor, gap = _factor(rng, true)
    claim = verification.ItoIdentity(mf.monitors.variance, VarianceRate(factor))
    case = Case(model, draw_start(rng, pick(rng, [1, 2])), 1.0)
    return case, Statement(claim, f"Itô's term is multiplied by {factor:.6g}", gap)


def convergence_rate(rng: Generator, true: bool) -> tuple[Case, Statement]:
    """Squared errors fall like 1 / N for Lipschitz coefficients, and Euler's weak error like the step."""
    sigma, pull = rng.uniform(0.2, 0.5), rng.uniform(0.6, 1.5)
    herd, tipping = models.Herd(sigma, pull), models.Tipping(sigma, 1 + pull)
    model, quantity, vary, order = pick(
        rng,
        [
            (herd, monitors.mean, "n", -1),
            (herd, "coupling", "n", -1),
            (tipping, "coupling", "n", -1),
            (models.Student(sigma, pull), monitors.mean, "dt", 1),
        ],
    )
    factor, gap = _factor(rng, true)
    claim = verification.ConvergenceRate(quantity, vary=vary, equals=order * factor)
    case = Case(model, draw_start(rng, 1, ("gaussian",), (0.5, 2)), pick(rng, [1.0, 2.0]))
    return case, Statement(claim, f"claimed {order * factor:.6g} in {vary}, the order being {order}", gap)
