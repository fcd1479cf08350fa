"""Theorems about finitely many particles, and about iterations with a given step."""

import jax.numpy as jnp
import numpy as np
from jax import Array

import meanfield as mf
from verification import Bound, DecayRate, Identity, Reaches, Rise, Typical
from verification.theorems.twins import with_false_variant

ALDI = with_false_variant(
    Identity(
        mf.monitors.Moment(2),
        1,
        model=mf.ALDI(mf.Quadratic()),
        law=mf.Gaussian(0, 1),
        t_end=0.5,
        n=6,
        id="literature/aldi",
        title="ALDI keeps the posterior among six particles",
        statement=r"Six particles that start as samples of the target $N(0, 1)$ keep $E \langle x^2 \rangle = 1$.",
        source="Garbuno-Inigo, Nüsken and Reich, SIAM J. Appl. Dyn. Syst. 19, 2020",
    ),
    "uncorrected",
    "The ensemble Kalman sampler keeps the posterior among six particles",
    r"Without the drift $(d + 1)(x - m)/N$, six samples of $N(0, 1)$ still keep $E \langle x^2 \rangle = 1$.",
    model=mf.EnsembleKalmanSampler(mf.Quadratic()),
)


class SharedNoiseCBO(mf.AnisotropicCBO):
    """All particles share one noise. Euler's step h multiplies the gap between two by 1 - pull h + sigma sqrt(h) Z."""

    def noise(self, t: Array, z: Array, field: Array) -> Array:
        return jnp.zeros(())

    def common_noise(self, t: Array, z: Array, field: Array) -> Array:
        return super().noise(t, z, field)


DISCRETE = {"law": mf.Gaussian(0, 1), "n": 4, "source": "Ha, Jin and Kim, Numer. Math. 147, 2021"}
MEAN_SQUARE = with_false_variant(
    Identity(
        "variance",
        lambda model, t, mu: 0.75 * ((1 - 0.5) ** 2 + 0.5 * model.sigma**2) ** (t / 0.5),
        model=SharedNoiseCBO(mf.Quadratic(), beta=1, sigma=0.1),
        t_end=3,
        dt=0.5,
        id="literature/discrete-cbo/mean-square",
        title="Discrete CBO contracts in mean square",
        statement=r"Each step $h$ multiplies the expected variance by $(1 - \lambda h)^2 + \sigma^2 h$.",
        **DISCRETE,  # type: ignore[arg-type]
    ),
    "continuous-rate",
    "Discrete CBO contracts as its equation does",
    r"Each step $h$ multiplies the expected variance by $e^{-(2\lambda - \sigma^2) h}$.",
    rhs=lambda model, t, mu: 0.75 * jnp.exp(-(2 - model.sigma**2) * t),
)
ALMOST_SURELY = with_false_variant(
    DecayRate(
        Typical("variance"),
        equals=np.euler_gamma + np.log(2) - 2 * np.log(1.2),
        model=SharedNoiseCBO(mf.Quadratic(), beta=1, sigma=1.2),
        t_end=16,
        dt=1,
        id="literature/discrete-cbo/almost-surely",
        title="Discrete CBO contracts almost surely where its mean square grows",
        statement=r"The variance decays at the rate $-2 E \log|1 - \lambda h + \sigma\sqrt{h} Z| / h$ on almost every "
        r"path. For $\lambda = h = 1$ and $\sigma = 1.2$ that is $0.906$, although $\sigma^2 > 1$.",
        **DISCRETE,  # type: ignore[arg-type]
    ),
    "any-noise",
    "Discrete CBO contracts almost surely under any noise",
    r"With $\lambda = h = 1$ and $\sigma = 2.5$ the variance decays on almost every path, at a rate of $0.1$ or more.",
    model=SharedNoiseCBO(mf.Quadratic(), beta=1, sigma=2.5),
    equals=None,
    at_least=0.1,
)


def best_value(model: mf.MemoryCBO, t: Array, mu: mf.Measure) -> Array:
    return mu.mean(lambda z: model.objective(z.best))


def present_value(model: mf.MemoryCBO, t: Array, mu: mf.Measure) -> Array:
    return mu.mean(lambda z: model.objective(z.x))


MEMORY = with_false_variant(
    Bound(
        Rise(best_value),
        at_most=0,
        probability=1,
        model=mf.MemoryCBO(mf.Rastrigin(), beta=10, sigma=1),
        law=mf.Gaussian([2, 2], [[1, 1], [1, 1]]),
        t_end=1,
        n=10,
        dt=0.05,
        id="literature/memory-cbo",
        title="The remembered values never rise",
        statement=r"On every path, the mean of $J$ over the particles' best points does not increase.",
        source="Totzeck and Wolfram, Math. Biosci. Eng. 17, 2020",
    ),
    "present-points",
    "The present values never rise",
    r"On every path, the mean of $J$ over the particles' present points does not increase.",
    quantity=Rise(present_value),
)


def share_missing(model: mf.Model, t: Array, mu: mf.Measure) -> Array:
    """How far the smaller of the two groups at the minima falls short of half of the particles."""
    return 0.5 - jnp.minimum(*(mf.monitors.MassInBall(0.3, centre)(model, t, mu) for centre in (-1, 1)))


def two_wells(x: Array) -> Array:
    return jnp.sum((x**2 - 1) ** 2)


SEVERAL_MINIMA = with_false_variant(
    Reaches(
        share_missing,
        0.2,
        model=mf.PolarisedCBO(two_wells, beta=10, sigma=0.3, width=0.3),
        law=mf.Uniform(-2, 2),
        t_end=8,
        n=32,
        dt=0.1,
        id="literature/polarised-cbo/several-minima",
        title="Polarised CBO finds both minima",
        statement=r"For $J = (x^2 - 1)^2$, the smaller of the groups within $0.3$ of $\pm 1$ comes to hold 30% of "
        "the particles on average.",
        source="Bungert, Roith and Wacker, Math. Program. 211, 2025",
    ),
    "one-consensus",
    "Plain CBO finds both minima",
    r"With one consensus for all, the smaller of the groups within $0.3$ of $\pm 1$ comes to hold 30% as well.",
    model=mf.AnisotropicCBO(two_wells, beta=10, sigma=0.3),
)


class PolarisedSampling(mf.Model):
    """dx = -(x - M(x)) dt + sqrt(2 heat C(x)) dW, under the weights exp(-y² / 2 - (x - y)² / 2) at beta = 1."""

    heat: float = 2.0

    def field(self, z: Array, mu: mf.Measure) -> tuple[Array, Array]:
        sums = mu.pairwise(
            lambda y: jnp.exp(-(y**2) / 2 - (z - y) ** 2 / 2) * jnp.concatenate([y**0, y, y**2])
        )
        return sums[1] / sums[0], sums[2] / sums[0] - (sums[1] / sums[0]) ** 2

    def drift(self, t: Array, z: Array, field: tuple[Array, Array]) -> Array:
        return field[0] - z

    def noise(self, t: Array, z: Array, field: tuple[Array, Array]) -> Array:
        return jnp.sqrt(2 * self.heat * field[1])


SAMPLING = with_false_variant(
    Identity(
        "variance",
        1,
        model=PolarisedSampling(),
        law=mf.Gaussian(0, 1),
        t_end=1,
        engine="grid",
        id="literature/polarised-cbo/sampling",
        title="Polarised sampling keeps a Gaussian target",
        statement=r"With the noise $\sqrt{2 (1 + \beta) C(x)}$ the target $N(0, 1)$ keeps its variance.",
        source="Bungert, Roith and Wacker, Math. Program. 211, 2025",
    ),
    "cold",
    "Polarised sampling needs no extra heat",
    r"With the noise $\sqrt{2 C(x)}$ the target $N(0, 1)$ keeps its variance.",
    model=PolarisedSampling(heat=1),
)


def steep_mirror(y: Array) -> Array:
    """Its slope lies between 1 and 2."""
    return y + jnp.tanh(y)


MIRROR = with_false_variant(
    Bound(
        "variance",
        at_most=lambda model, t, start: start * np.exp(-2 * t),
        model=mf.MirrorCBO(mf.Quadratic(), steep_mirror, beta=0.2, sigma=0),
        law=mf.Gaussian(1, 0.25),
        t_end=1,
        engine="grid",
        id="literature/mirror-cbo",
        title="A strongly monotone mirror map contracts the dual points",
        statement=r"Without noise, if the mirror map has slopes of at least $\ell = 1$, the variance of the dual "
        r"points falls at least like $e^{-2\ell t}$.",
        source="For the model of Bungert, Hoffmann, Kim and Roith, arXiv:2501.12189; the bound is derived here",
    ),
    "largest-slope",
    "The largest slope of the mirror map sets the rate",
    r"With slopes of at most $L = 2$, the variance of the dual points falls at least like $e^{-2Lt}$.",
    at_most=lambda model, t, start: start * np.exp(-4 * t),
)

CLAIMS = [*ALDI, *MEAN_SQUARE, *ALMOST_SURELY, *MEMORY, *SEVERAL_MINIMA, *SAMPLING, *MIRROR]
