"""Feedback policies. All but the paper's network start as the zero policy."""

import abc
import dataclasses
import itertools
import math
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.random import Generator

from particles.control.layers import (
    GAIN_RATE,
    HIDDEN_RATE,
    PLAN_RATE,
    GatedNetwork,
    Hidden,
    Readout,
    Weights,
    clock,
    hats,
    squash,
)

#: One of the classes below, or any function `(t, observation) -> action` that JAX can trace.
AnyPolicy = Callable[[Any, Any], Any]


@dataclasses.dataclass(frozen=True)
class Signature:
    """All that a policy knows of its problem."""

    observation_shape: tuple[int, ...]
    action_shape: tuple[int, ...]
    t_end: float
    """Infinite for a policy that ignores the time."""
    scale: tuple[float, ...]
    """The typical size of each observed coordinate, at least 1."""
    width: int

    @property
    def inputs(self) -> int:
        return math.prod(self.observation_shape)

    @property
    def outputs(self) -> int:
        return math.prod(self.action_shape)


class Policy(eqx.Module):
    """`policy(t, x)` is the action for one observation `x`. JAX can trace it."""

    signature: eqx.AbstractVar[Signature]

    @abc.abstractmethod
    def __init__(self, signature: Signature, rng: Generator) -> None: ...

    @abc.abstractmethod
    def on_paths(self, t: Array, x: Array) -> Array:
        """The actions for observations stacked along a last axis."""

    def __call__(self, t: Any, x: Any) -> Array:
        return self.on_paths(jnp.asarray(t, float), self._observation(x)[..., None])[..., 0]

    def _observation(self, x: Any) -> Array:
        x, shape = jnp.atleast_1d(jnp.asarray(x, float)), self.signature.observation_shape
        if not self.fits(x.shape):
            raise ValueError(f"x must be one observation of shape {shape}; got shape {x.shape}.")
        return x

    def fits(self, observation_shape: tuple[int, ...]) -> bool:
        return observation_shape == self.signature.observation_shape

    def _clock(self, t: Array) -> Array:
        return clock(t, self.signature.t_end)

    def _flat(self, x: Array) -> Array:
        """Each coordinate in units of its typical size."""
        return x.reshape(-1, x.shape[-1]) / jnp.asarray(self.signature.scale)[:, None]

    def _actions(self, flat: Array) -> Array:
        return flat.reshape(*self.signature.action_shape, -1)


def actions_on_paths(policy: AnyPolicy, t: Array, x: Array) -> Array:
    """`Policy.on_paths`, also for a user's function of one observation."""
    if isinstance(policy, Policy):
        return policy.on_paths(t, x)
    return jax.vmap(lambda x: jnp.atleast_1d(jnp.asarray(policy(t, x), float)), -1, -1)(x)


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
        return self._actions(self.readout(self._clock(t), jnp.vstack([self._flat(x), jnp.ones(x.shape[-1])])))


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


class Radial(Policy):
    """a = phi(t, |x|) x, for problems that rotations leave unchanged."""

    signature: Signature = eqx.field(static=True)
    hidden: Hidden
    gain: Readout

    def __init__(self, signature: Signature, rng: Generator) -> None:
        _require_equal_shapes("radial", signature)
        self.signature = signature
        self.hidden, self.gain = Hidden(1, signature.width, rng), Readout(signature.width, 1)

    def on_paths(self, t: Array, x: Array) -> Array:
        now, x = self._clock(t), x.reshape(-1, x.shape[-1]) / max(self.signature.scale)
        radius = jnp.sqrt(jnp.mean(x * x, axis=0, keepdims=True))
        return self._actions(GAIN_RATE * self.gain(now, self.hidden(now, radius)) * x / len(x) ** 0.5)


class Exchangeable(Policy):
    """a_i = network(t, x_i, a summary of all x_j), for observations of shape `(n,)` or `(n, k)`.

    Permuting the members permutes their actions, and a trained policy serves any `n`.
    """

    network: eqx.AbstractVar[GatedNetwork]

    @abc.abstractmethod
    def summary(self, now: Array, members: Array) -> Array:
        """Features `(feature, path)` of the empirical law of `members` `(k, n, path)`."""

    def fits(self, observation_shape: tuple[int, ...]) -> bool:
        return observation_shape[1:] == self.signature.observation_shape[1:]

    def on_paths(self, t: Array, x: Array) -> Array:
        now, n, paths = self._clock(t), len(x), x.shape[-1]
        members = x.reshape(n, -1, paths).swapaxes(0, 1) / max(self.signature.scale)
        summary = jnp.repeat(self.summary(now, members)[:, None], n, axis=1)
        actions = self.network(now, jnp.vstack([members, summary]).reshape(-1, n * paths))
        return (
            actions.reshape(-1, n, paths).swapaxes(0, 1).reshape(n, *self.signature.action_shape[1:], paths)
        )


class Equivariant(Exchangeable):
    """The summary is the members' mean and root mean square."""

    signature: Signature = eqx.field(static=True)
    network: GatedNetwork

    def __init__(self, signature: Signature, rng: Generator) -> None:
        inputs, outputs = _sizes_of_a_member("equivariant", signature)
        self.signature = signature
        self.network = GatedNetwork(3 * inputs, outputs, signature.width, rng)

    def summary(self, now: Array, members: Array) -> Array:
        return jnp.vstack([members.mean(axis=1), jnp.sqrt(jnp.mean(members**2, axis=1))])


class Cylindrical(Exchangeable):
    """The summary is the mean of psi(t, x_j), where psi is x_j itself and as many learned features.

    This is the mean-field network of Appendix F of Lyu and Chen, with our layers.
    """

    signature: Signature = eqx.field(static=True)
    features: Hidden
    network: GatedNetwork

    def __init__(self, signature: Signature, rng: Generator) -> None:
        inputs, outputs = _sizes_of_a_member("cylindrical", signature)
        self.signature = signature
        self.features = Hidden(inputs, inputs, rng)
        self.network = GatedNetwork(3 * inputs, outputs, signature.width, rng)

    def summary(self, now: Array, members: Array) -> Array:
        learned = self.features(now, members.reshape(len(members), -1)).reshape(members.shape)
        return jnp.vstack([members, learned]).mean(axis=1)


class Tracking(Policy):
    """a_i = plan_i(t) - sinh(gain(t)) x_i: an open-loop plan for each member, and one gain for each axis.

    Both are linear between `width` knots in time. It suits steering many members with little noise.
    """

    signature: Signature = eqx.field(static=True)
    plan: Weights
    gain: Weights

    def __init__(self, signature: Signature, rng: Generator) -> None:
        _require_equal_shapes("tracking", signature)
        self.signature = signature
        self.plan = np.zeros((*signature.action_shape, signature.width))
        self.gain = np.zeros((*signature.action_shape[1:], signature.width))

    def on_paths(self, t: Array, x: Array) -> Array:
        # Knots are even in time for the plan, and even on the clock for the gain, which soars near the end.
        plan = self.plan @ hats(t / self.signature.t_end, self.signature.width)
        gain = jnp.sinh(self.gain @ hats((self._clock(t) + 1) / 3, self.signature.width))
        # All members feel the gain, so the more there are, the larger a plan's moves must be to matter.
        return PLAN_RATE * len(x) ** 0.5 * plan[..., None] - gain[..., None] * x / max(self.signature.scale)


def _require_equal_shapes(name: str, signature: Signature) -> None:
    if signature.action_shape != signature.observation_shape:
        raise ValueError(
            f"policy={name!r} needs actions shaped like the observations; got {signature.action_shape} and "
            f"{signature.observation_shape}. Use policy='mlp'."
        )


def _sizes_of_a_member(name: str, signature: Signature) -> tuple[int, int]:
    members = signature.observation_shape[0]
    if signature.action_shape[0] != members:
        raise ValueError(
            f"policy={name!r} needs one action for each of the {members} members; got actions of shape "
            f"{signature.action_shape}. Use policy='mlp'."
        )
    return signature.inputs // members, signature.outputs // members


POLICIES: dict[str, type[Policy]] = {
    "mlp": MLP,
    "skip": Skip,
    "paper": PaperNetwork,
    "linear": Linear,
    "radial": Radial,
    "equivariant": Equivariant,
    "cylindrical": Cylindrical,
    "tracking": Tracking,
}
