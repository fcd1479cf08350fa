"""Theorems that compare two flows: two models, two starts, or particles and their mean-field copies."""

import jax.numpy as jnp
import numpy as np
from jax import Array

import meanfield as mf
from verification import Bound, Order, PathGap, Supremum, UniformInTime, WassersteinGap
from verification.theorems.twins import with_false_variant

ZERO_INERTIA = with_false_variant(
    Order(
        Supremum(PathGap(model=mf.AnisotropicCBO(mf.Quadratic(), beta=0.5, sigma=0.5))),
        "inertia",
        [0.08, 0.04, 0.02, 0.01],
        at_least=1,
        model=mf.ParticleSwarm(mf.Quadratic(), beta=0.5, sigma=0.5),
        law=mf.Gaussian([1, 0], [1, 0]),
        t_end=0.25,
        id="literature/zero-inertia",
        title="Particle swarm optimisation tends to CBO",
        statement=r"On the same noise, $\sup_{t \le T} E|X^m_t - X_t|^2 = O(m)$ as the inertia $m$ tends to 0.",
        source="Cipriani, Huang and Qiu, SIAM J. Math. Anal. 54, 2022",
    ),
    "second-order",
    "Particle swarm optimisation tends to CBO at second order",
    r"On the same noise, $\sup_{t \le T} E|X^m_t - X_t|^2 = O(m^2)$ as the inertia $m$ tends to 0.",
    at_least=2,
)

CONTRACTION = with_false_variant(
    Bound(
        WassersteinGap(law=mf.Gaussian(1, 0.25)),
        at_most=lambda model, t, start: start * np.exp(-t),
        model=mf.GranularMedia(lambda x: x**2 / 2, lambda r: jnp.sqrt(1 + r**2)),
        law=mf.Gaussian(0, 1),
        t_end=1,
        engine="grid",
        id="literature/contraction",
        title="Granular media contract in W2",
        statement=r"If $V'' \ge 1$ and $W$ is convex, two solutions satisfy $W_2(t) \le e^{-t} W_2(0)$.",
        source="Carrillo, McCann and Villani, Arch. Ration. Mech. Anal. 179, 2006",
    ),
    "faster",
    "The interaction speeds up the contraction of granular media",
    r"If $V'' \ge 1$ and $W$ is convex, two solutions satisfy $W_2(t) \le e^{-3t/2} W_2(0)$.",
    at_most=lambda model, t, start: start * np.exp(-1.5 * t),
)


class ConvexMedia(mf.Model):
    """Granular media with V = x² / 4 + sqrt(1 + x²) / 2 and W = r² / 2."""

    def field(self, z: Array, mu: mf.Measure) -> Array:
        return mu.mean()

    def drift(self, t: Array, z: Array, field: Array) -> Array:
        return -(z + z / jnp.sqrt(1 + z**2)) / 2 - (z - field)

    def noise(self, t: Array, z: Array, field: Array) -> float:
        return 1.0


UNIFORM_CHAOS = with_false_variant(
    UniformInTime(
        "coupling_constant",
        model=ConvexMedia(),
        law=mf.Gaussian(0, 0.3),
        t_end=4,
        id="literature/uniform-chaos",
        title="Convex potentials propagate chaos uniformly in time",
        statement=r"For convex $V$ and $W$, $\sup_{t \ge 0} E|X^i_t - \bar X^i_t|^2 = O(1/N)$.",
        source="Malrieu, Stochastic Process. Appl. 95, 2001",
    ),
    "kuramoto",
    "Synchronised oscillators propagate chaos uniformly in time",
    r"For Kuramoto's model above its threshold, $\sup_{t \ge 0} E|X^i_t - \bar X^i_t|^2 = O(1/N)$.",
    model=mf.Kuramoto(coupling=2),
)

CLAIMS = [*ZERO_INERTIA, *CONTRACTION, *UNIFORM_CHAOS]
