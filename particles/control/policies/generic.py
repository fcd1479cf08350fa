"""Policies that assume no symmetry. All but the paper's network start as the zero policy."""

import itertools
import math

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array
from numpy.random import Generator

from particles.control.policies.base import Policy, Signature
from particles.control.policies.layers import (
    HIDDEN_RATE,
    GatedNetwork,
    Readout,
    Weights,
    squash,
)


class MLP(Policy):
    """One hidden layer with a gated linear skip. Every weight is free: it assumes no symmetry."""

    signature: Signature = eqx.field(static=True)
    network: GatedNetwork

    def __init__(self, signature: Signature, rng: Generator) -> None:
        self.signature = signature
        self.network = GatedNetwork(signature.inputs, signature.outputs, signature.width, rng)

    def on_paths(self, t: Array, x: Array) -> Array:
        return self._actions(self.network(self._clock(t), self._flat(x)))


class PaperNetwork(Policy):
    """Lyu and Chen's network: (x, t), three hidden SiLU layers, and a linear output without bias."""

    signature: Signature = eqx.field(static=True)
    weights: list[Weights]
    biases: list[Weights]

    def __init__(self, signature: Signature, rng: Generator) -> None:
        self.signature = signature
        sizes = [signature.inputs + 1, *[signature.width] * 3, signature.outputs]
        layers = [
            rng.normal(0, inputs**-0.5, (outputs, inputs + 1))
            for inputs, outputs in itertools.pairwise(sizes)
        ]
        self.weights = [layer[:, :-1] for layer in layers]
        self.biases = [layer[:, -1:] for layer in layers[:-1]]

    def on_paths(self, t: Array, x: Array) -> Array:
        first, time = self.weights[0], t if math.isfinite(self.signature.t_end) else 0.0
        x = jax.nn.silu(first[:, :-1] @ x.reshape(-1, x.shape[-1]) + (first[:, -1:] * time + self.biases[0]))
        for weight, bias in zip(self.weights[1:-1], self.biases[1:], strict=True):
            x = jax.nn.silu(weight @ x + bias)
        return self._actions(self.weights[-1] @ x)


class Linear(Policy):
    """a = K(t) x + k(t)."""

    signature: Signature = eqx.field(static=True)
    readout: Readout

    def __init__(self, signature: Signature, rng: Generator) -> None:
        self.signature, self.readout = signature, Readout(signature.inputs + 1, signature.outputs, terms=4)

    def on_paths(self, t: Array, x: Array) -> Array:
        return self._actions(
            self.readout(self._clock(t), jnp.vstack([self._flat(x), jnp.ones(x.shape[-1], x.dtype)]))
        )


class Skip(Policy):
    """a = K(t) x + C(t) squash(A x + b): an ordinary hidden layer beside a linear skip, with no gate."""

    signature: Signature = eqx.field(static=True)
    weights: Weights
    bias: Weights
    skip: Readout
    readout: Readout

    def __init__(self, signature: Signature, rng: Generator) -> None:
        inputs, outputs, width = signature.inputs, signature.outputs, signature.width
        self.signature = signature
        self.weights, self.bias = rng.standard_normal((width, inputs)), rng.standard_normal((width, 1))
        self.skip, self.readout = Readout(inputs, outputs, terms=4), Readout(width, outputs)

    def on_paths(self, t: Array, x: Array) -> Array:
        now, x = self._clock(t), self._flat(x)
        hidden = squash(HIDDEN_RATE * ((self.weights / len(x) ** 0.5) @ x + self.bias))
        return self._actions(self.skip(now, x) + self.readout(now, hidden))
