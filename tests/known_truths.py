"""Models and quantities with closed forms, for the tests of verdicts."""

import jax.numpy as jnp

import meanfield as mf
import verification as v

G = mf.Gaussian
TRUE, FALSE, OPEN = "supported", "refuted", "inconclusive"


class Oscillator(mf.Model):
    """x'' + friction x' + stiffness x = force sin(frequency t)."""

    friction: float
    stiffness: float = 1.0
    force: float = 0.0
    frequency: float = 1.0

    def drift(self, t, z, field):
        push = self.force * jnp.sin(self.frequency * t)
        return jnp.stack([z[1], push - self.stiffness * z[0] - self.friction * z[1]])

    def noise(self, t, z, field):
        return 0.0


class Feedback(mf.Model):
    """The mean obeys m' = gain tanh(m) - m, so the symmetric state is unstable for gain > 1."""

    gain: float

    def field(self, z, mu):
        return mu.mean()

    def drift(self, t, z, field):
        return self.gain * jnp.tanh(field) - z

    def noise(self, t, z, field):
        return 1.0


class SelfDamped(mf.Model):
    """Var' = -2 Var², so the variance falls like 1 / t."""

    def field(self, z, mu):
        return mu.variance()

    def drift(self, t, z, field):
        return -field * z

    def noise(self, t, z, field):
        return 0.0


def first_mean(model, t, mu):
    return mu.mean()[0]


def distance(model, t, mu):
    return jnp.abs(mu.mean()[0])


def verdict(claim, model, law, t_end, **options):
    return v.check(claim, model, law, t_end=t_end, **options).verdict
