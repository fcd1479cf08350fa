"""Policies that build in a symmetry or another structure of the problem. They start as the zero policy."""

import abc
from typing import ClassVar

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.random import Generator

from particles.control.policies.base import Policy, Signature
from particles.control.policies.layers import (
    GAIN_RATE,
    PLAN_RATE,
    GatedNetwork,
    Hidden,
    Readout,
    Weights,
    hats,
)


class Radial(Policy):
    """a = phi(t, |x|) x, for problems that rotations leave unchanged."""

    signature: Signature = eqx.field(static=True)
    hidden: Hidden
    gain: Readout
    tied_axes: ClassVar[slice] = slice(None)
    centres_inputs: ClassVar[bool] = False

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
    tied_axes: ClassVar[slice] = slice(1)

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
    tied_axes: ClassVar[slice] = slice(1)
    centres_inputs: ClassVar[bool] = False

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
