"""The pieces that policies are made of.

Inputs have shape `(feature, path)`: with the paths last, rollouts run several times faster than under `vmap`.
Parameters are of order one and are scaled in the forward pass, so that one noise level suits them all.
"""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.random import Generator
from numpy.typing import NDArray

Weights = NDArray

#: Factors on the weights of x, of its squares and of the gain. All parameters get the same noise, so a larger
#: factor makes its term learn faster. The additive read-out shares the small one, which favours the gain.
LINEAR_RATE, SQUARE_RATE, GAIN_RATE = 0.3, 3.0, 3.0
#: The factor on a layer that starts at random: its units are then nonlinear over the range of the inputs.
HIDDEN_RATE = 2.5
#: The factor on an open-loop plan, relative to the feedback gain beside it.
PLAN_RATE = 0.15


def clock(t: Array | float, t_end: float) -> Array:
    """2 - 3 sqrt(1 - t / t_end): from -1 to 2, and fastest near the end, where optimal controls change most."""
    return 2 - 3 * jnp.sqrt(jnp.maximum(1 - t / t_end, 0))


def time_basis(now: Array) -> Array:
    """A quadratic in the clock, and one term for a steep rise over the last steps."""
    return jnp.stack([jnp.ones_like(now), now, now**2 - 0.5, (now + 1) ** 4 / 15])


def hats(position: Array, knots: int) -> Array:
    """The weights that interpolate linearly between even knots on [0, 1]."""
    return jnp.maximum(1 - jnp.abs(position * (knots - 1) - jnp.arange(knots)), 0)


def squash(u: Array) -> Array:
    """u / sqrt(1 + u²): shaped like tanh, and cheaper."""
    return u * jax.lax.rsqrt(1 + u * u)


class Hidden(eqx.Module):
    """h = squash(A x + B x² + b + c clock), with the squares taken by coordinate."""

    linear: Weights
    square: Weights
    bias: Weights
    time: Weights

    def __init__(self, inputs: int, width: int, rng: Generator) -> None:
        self.linear = self.square = np.zeros((width, inputs))
        self.bias, self.time = rng.standard_normal((2, width))

    def __call__(self, now: Array, x: Array) -> Array:
        weights = jnp.hstack([LINEAR_RATE * self.linear, SQUARE_RATE * self.square]) / len(x) ** 0.5
        return squash(weights @ jnp.vstack([x, x * x]) + (self.bias + self.time * now)[:, None])


class Readout(eqx.Module):
    """W(t) x, with W in the span of the first `terms` of `time_basis`. All paths share W(t)."""

    weights: Weights

    def __init__(self, inputs: int, outputs: int, terms: int = 3) -> None:
        self.weights = np.zeros((outputs, inputs, terms))

    def __call__(self, now: Array, x: Array) -> Array:
        matrix = self.weights @ time_basis(now)[: self.weights.shape[-1]]
        return (matrix / matrix.size**0.5) @ x


class GatedNetwork(eqx.Module):
    """(1 + gain(h)) K x + C h: one hidden layer, and a linear skip whose gain that layer schedules."""

    hidden: Hidden
    gain: Readout
    skip: Weights
    readout: Weights

    def __init__(self, inputs: int, outputs: int, width: int, rng: Generator) -> None:
        self.hidden, self.gain = Hidden(inputs, width, rng), Readout(width, 1)
        self.skip, self.readout = np.zeros((outputs, inputs)), np.zeros((outputs, width))

    def __call__(self, now: Array, x: Array) -> Array:
        hidden = self.hidden(now, x)
        feedback = (self.skip / self.skip.size**0.5) @ x
        offset = (LINEAR_RATE / self.readout.size**0.5 * self.readout) @ hidden
        return (1 + GAIN_RATE * self.gain(now, hidden)) * feedback + offset
