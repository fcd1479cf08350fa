"""Claims about all times, on models that relax up to 10¹⁰ times more slowly than the horizon that is given."""

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.random import Generator

import meanfield as mf
import verification
from auditing.cases import Case, Statement, log_uniform, pick
from auditing.oracles.starts import DENSITIES, draw_start


class Leaking(mf.Model):
    """Var' = -2 (leak + speed Var) Var + sigma². It is bounded unless only the noise acts."""

    leak: float
    speed: float
    sigma: float

    def field(self, z: Array, mu: mf.Measure) -> Array:
        return jnp.stack([mu.mean(), mu.variance()])

    def drift(self, t: Array, z: Array, field: Array) -> Array:
        return -(self.leak + self.speed * field[1]) * (z - field[0])

    def noise(self, t: Array, z: Array, field: Array) -> float:
        return self.sigma


class Wealth(mf.Model):
    """Bouchaud and Mézard's model. The second moment relaxes at the rate 2 exchange - sigma²."""

    exchange: float
    sigma: float

    def field(self, z: Array, mu: mf.Measure) -> Array:
        return mu.mean()

    def drift(self, t: Array, z: Array, field: Array) -> Array:
        return self.exchange * (field - z)

    def noise(self, t: Array, z: Array, field: Array) -> Array:
        return self.sigma * z


def slow_relaxation(rng: Generator, true: bool) -> tuple[Case, Statement]:
    """A small rate makes the claim true. Without it, or with the other sign, the claim is false."""
    # The size has an exact square, so that a rate of 0 is exactly that.
    t_end, size = log_uniform(rng, 0.1, 10), float(rng.integers(20, 128) / 64)
    rate = log_uniform(rng, 1e-10, 1e-2) / t_end * (1 if true else pick(rng, [0, -1]))
    bounded, decays = verification.UniformInTime("variance"), verification.DecayRate("variance")
    model, claim = pick(
        rng,
        [
            (Leaking(rate, 0.0, size), bounded),
            (Leaking(0.0, max(rate, 0.0), size), bounded),
            (Wealth(size**2 / 2 + rate, size), bounded),
            (Leaking(rate, 0.0, 0.0), decays),
            (Leaking(rate, size, 0.0), decays),
        ],
    )
    law = draw_start(rng, 1, DENSITIES)
    return Case(model, law, t_end), Statement(
        claim, f"the slow rate is {rate:.6g}", float(np.abs(rate) * t_end)
    )


THEOREMS = {"slow-relaxation": slow_relaxation}
ENGINES_OF = dict.fromkeys(THEOREMS, ("default",))
