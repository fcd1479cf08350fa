"""The audit's equations. Every number is a field, so that a family compiles once."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

import meanfield as mf
from auditing.oracles.curves import Floats


class MeanField(mf.Model):
    """Feels the mean of the law, and has additive noise, unless a subclass says otherwise."""

    sigma: float

    def field(self, z: Array, mu: mf.Measure) -> Array:
        return mu.mean()

    def noise(self, t: Array, z: Array, field: Array) -> Array | float:
        return self.sigma


class Linear(mf.Model):
    sigma: Floats
    matrix: Floats
    coupling: float
    force: Floats
    frequency: float
    origin: Floats

    def field(self, z: Array, mu: mf.Measure) -> Array:
        return mu.mean()

    def noise(self, t: Array, z: Array, field: Array) -> Floats:
        return self.sigma

    def drift(self, t: Array, z: Array, field: Array) -> Array:
        forcing = self.force * jnp.cos(self.frequency * t)
        return jnp.dot(self.matrix, z - self.origin) + self.coupling * (field - z) + forcing


class Phase(NamedTuple):
    x: Array
    v: Array


class Kinetic(mf.Model):
    sigma: float
    stiffness: float
    friction: float
    coupling: float

    state = Phase

    def field(self, z: Phase, mu: mf.Measure) -> Array:
        return mu.mean().x

    def drift(self, t: Array, z: Phase, field: Array) -> tuple[Array, Array]:
        return z.v, -self.friction * z.v - self.stiffness * z.x - self.coupling * (z.x - field)

    def noise(self, t: Array, z: Phase, field: Array) -> tuple[float, float]:
        return 0, self.sigma


class Herd(MeanField):
    pull: float

    def drift(self, t: Array, z: Array, field: Array) -> Array:
        return self.pull * (field - z)

    def noise(self, t: Array, z: Array, field: Array) -> Array:
        return self.sigma * (z - field)


class Student(MeanField):
    """Its steady state has power tails."""

    pull: float

    def drift(self, t: Array, z: Array, field: Array) -> Array:
        return -self.pull * z

    def noise(self, t: Array, z: Array, field: Array) -> Array:
        return self.sigma * jnp.sqrt(1 + z**2)


class Tipping(MeanField):
    gain: float

    def drift(self, t: Array, z: Array, field: Array) -> Array:
        return self.gain * jnp.tanh(field) - z


class Cooling(MeanField):
    """The mean decays exponentially, and without noise the variance decays like 1 / t."""

    pull: float

    def field(self, z: Array, mu: mf.Measure) -> Array:
        return jnp.stack([mu.mean(), mu.variance()])

    def drift(self, t: Array, z: Array, field: Array) -> Array:
        mean, variance = field
        return -variance * (z - mean) - self.pull * mean


class Pushed(MeanField):
    """The mean absolute deviation of the first coordinate pushes every particle."""

    pull: float
    push: float

    def field(self, z: Array, mu: mf.Measure) -> Array:
        centre = mu.mean()[0]
        return mu.mean(lambda y: jnp.abs(y[0] - centre))

    def drift(self, t: Array, z: Array, field: Array) -> Array:
        return self.push * field - self.pull * z


class Warped(MeanField):
    """z = sinh y, where dy = (pull (<y> - y) + matrix <y> + force cos(frequency t)) dt + sigma dW."""

    pull: float
    matrix: Floats
    force: float
    frequency: float

    def field(self, z: Array, mu: mf.Measure) -> Array:
        return mu.mean(jnp.arcsinh)

    def drift(self, t: Array, z: Array, field: Array) -> Array:
        forcing = self.force * jnp.cos(self.frequency * t)
        velocity = self.pull * (field - jnp.arcsinh(z)) + self.matrix @ field + forcing
        return jnp.sqrt(1 + z**2) * velocity + self.sigma**2 * z / 2

    def noise(self, t: Array, z: Array, field: Array) -> Array:
        return self.sigma * jnp.sqrt(1 + z**2)


class Benes(MeanField):
    """The law splits into two bumps, which travel apart."""

    k: float

    def drift(self, t: Array, z: Array, field: Array) -> Array:
        return self.sigma**2 * self.k * jnp.tanh(self.k * z)


class DryFriction(MeanField):
    k: float

    def drift(self, t: Array, z: Array, field: Array) -> Array:
        return -self.k * jnp.sign(z)


class Consensus(MeanField):
    beta: float
    pull: float

    def objective(self, x: Array) -> Array:
        return x @ x / 2

    def field(self, z: Array, mu: mf.Measure) -> Array:
        return mu.gibbs(self.beta).mean()

    def drift(self, t: Array, z: Array, field: Array) -> Array:
        return self.pull * (field - z)


class Neighbours(MeanField):
    """Bounded confidence, with a Gaussian kernel."""

    pull: float
    reach: float

    def field(self, z: Array, mu: mf.Measure) -> Array:
        def kernel(y: Array) -> tuple[Array, Array]:
            weight = jnp.exp(-jnp.sum((z - y) ** 2) / (2 * self.reach**2))
            return weight, weight * y

        mass, moment = mu.pairwise(kernel)
        return moment / mass

    def drift(self, t: Array, z: Array, field: Array) -> Array:
        return self.pull * (field - z)
