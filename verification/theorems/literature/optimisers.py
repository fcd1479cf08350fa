"""Consensus for saddle points and on the sphere, and the noise at which it is lost."""

import jax.numpy as jnp
import numpy as np
from jax import Array

import meanfield as mf
from meanfield.monitors import Moment, Residual, means
from verification import AllOf, Claim, Computed, DecayRate, Identity, Sides, error_bars, threshold
from verification.theorems.twins import WithConstant, with_false_variant


def payoff(x: Array, y: Array) -> Array:
    return jnp.sum(x**2 / 2 + x * y - y**2 / 2)


def sum_of_the_variances(model: mf.Model, t: Array, mu: mf.Measure) -> Array:
    """It decays at a rate just if both of them do."""
    return jnp.sum(mu["x"].variance()) + jnp.sum(mu["y"].variance())


def sphere(tangent_directions: int) -> dict[str, Claim]:
    def velocity(directions: Array, model: mf.SphereCBO, t: Array, mu: mf.Measure) -> Array:
        best = mu.gibbs(model.beta).mean()
        correction = mu.mean(lambda v: jnp.sum((v - best) ** 2) * v) * jnp.square(model.sigma) / 2
        return model.pull * mu.mean(lambda v: best - (v @ best) * v) - directions * correction

    drift = Residual(means, WithConstant(velocity, np.float64(tangent_directions)))
    return {"norm": Identity(Moment(2), 1, n=64), "mean": Identity(drift, 0, scale=1)}


class Herd(mf.Model):
    """Consensus on the plain mean, with noise in proportion to the distance from it."""

    pull: float = 1.5
    sigma: float = 0.5

    def field(self, z: Array, mu: mf.Measure) -> Array:
        return mu.mean()

    def drift(self, t: Array, z: Array, field: Array) -> Array:
        return self.pull * (field - z)

    def noise(self, t: Array, z: Array, field: Array) -> Array:
        return self.sigma * (z - field)


def critical_noise(model: Herd, law: mf.Law, claimed: float) -> Sides:
    def reaches_consensus(square: float) -> Claim:
        return DecayRate("variance", model=model.replace(sigma=square**0.5))

    found = threshold(reaches_consensus, 0, 5 * model.pull, law=law, t_end=1)
    return Sides(
        error_bars([found.value], bounds={"grid": found.interval[1] - found.value}),
        claimed,
        remark=str(found),
    )


CLAIMS = [
    *with_false_variant(
        DecayRate(
            sum_of_the_variances,
            model=mf.SaddleCBO(payoff, beta=1, sigma=0.45),
            law={"x": mf.Gaussian(0.5, 0.5), "y": mf.Gaussian(-0.5, 0.5)},
            t_end=4,
            engine="particles",
            id="literature/saddle-cbo",
            title="Both populations of saddle-point CBO reach consensus",
            statement=r"Each population is weighted by the payoff at the other's mean. If $\sigma^2 < 2 \lambda$ and "
            "the start is well prepared, both variances decay exponentially.",
            source="Huang, Qiu and Riedl, SIAM J. Control Optim. 62, 2024",
            hypotheses=["The start is well prepared."],
        ),
        "no-ito-term",
        "Saddle-point CBO, as fast as without noise",
        r"Both variances decay at a rate of at least $2 \lambda$.",
        at_least=2,
    ),
    *with_false_variant(
        AllOf(
            sphere(tangent_directions=2),
            model=mf.SphereCBO(mf.Quadratic(), beta=1, sigma=0.7),
            law=mf.Samples([[1.0, 0, 0], [0.0, 1, 0], [0, 0.6, 0.8]]),
            t_end=1,
            id="literature/sphere-cbo",
            title="CBO stays on the sphere by Itô's correction",
            statement=r"With $P = I - V V^\top$, the drift of $V$ is $\lambda P M - \sigma^2 (d - 1) |V - M|^2 V / 2$, "
            r"and $|V| = 1$ is kept.",
            source="Fornasier, Huang, Pareschi and Sünnen, Math. Models Methods Appl. Sci. 30, 2020",
        ),
        "ambient-dimension",
        "The correction on the sphere, with d for d - 1",
        r"The correction is $-\sigma^2 d |V - M|^2 V / 2$.",
        cases=sphere(tangent_directions=3),
    ),
    *with_false_variant(
        Computed(
            lambda setting: critical_noise(setting.model, setting.law, 2 * setting.model.pull),
            model=Herd(),
            law=mf.Gaussian(0, 1),
            id="literature/best-constant",
            title="The noise at which consensus is lost",
            statement=r"For $dX = -\lambda (X - m)\, dt + \sigma (X - m)\, dW$, with $m$ the mean, the variance decays "
            r"exponentially just if $\sigma^2 < 2 \lambda$.",
            source="Itô's formula for a geometric Brownian motion",
        ),
        "one-percent-more",
        "A critical noise that is 1% too large",
        r"The variance decays exponentially just if $\sigma^2 < 2.02 \lambda$.",
        sides=lambda setting: critical_noise(setting.model, setting.law, 2.02 * setting.model.pull),
    ),
]
