"""What a feedback policy is."""

import abc
import dataclasses
import math
from collections.abc import Callable
from typing import ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike
from numpy.random import Generator

from particles.control.policies.layers import (
    clock,
)

#: A `Policy`, or any function `(t, observation) -> action` that JAX can trace.
AnyPolicy = Callable[..., ArrayLike]


@dataclasses.dataclass(frozen=True)
class Signature:
    """All that a policy knows of its problem."""

    observation_shape: tuple[int, ...]
    action_shape: tuple[int, ...]
    t_end: float
    """Infinite for a policy that ignores the time."""
    scale: tuple[float, ...]
    """What each observed coordinate is divided by."""
    width: int

    @property
    def inputs(self) -> int:
        return math.prod(self.observation_shape)

    @property
    def outputs(self) -> int:
        return math.prod(self.action_shape)


class Policy(eqx.Module):
    """`policy(t, x)` is the action at time `t` for one observation `x`. JAX can trace it.

    A subclass defines `on_paths`. Its floating-point arrays are the parameters that training changes.
    """

    signature: eqx.AbstractVar[Signature]
    #: The axes of an observation and of an action along which a symmetry makes coordinates share their units.
    tied_axes: ClassVar[slice] = slice(0)
    #: Whether observations are measured from their mean, and not from the problem's origin.
    centres_inputs: ClassVar[bool] = True

    @abc.abstractmethod
    def __init__(self, signature: Signature, rng: Generator) -> None: ...

    @abc.abstractmethod
    def on_paths(self, t: Array, x: Array) -> Array:
        """The actions for observations stacked along a last axis."""

    def __call__(self, t: ArrayLike, x: ArrayLike) -> Array:
        return self.on_paths(jnp.asarray(t, float), self._observation(x)[..., None])[..., 0]

    def _observation(self, x: ArrayLike) -> Array:
        x, shape = jnp.atleast_1d(jnp.asarray(x, float)), self.signature.observation_shape
        if not self.fits(x.shape):
            raise ValueError(f"x must be one observation of shape {shape}; got shape {x.shape}.")
        return x

    def fits(self, observation_shape: tuple[int, ...]) -> bool:
        """Whether the policy can act on observations of this shape."""
        return observation_shape == self.signature.observation_shape

    def _clock(self, t: Array) -> Array:
        return clock(t, self.signature.t_end)

    def _flat(self, x: Array) -> Array:
        """Each coordinate in units of its typical size."""
        return x.reshape(-1, x.shape[-1]) / jnp.asarray(self.signature.scale, x.dtype)[:, None]

    def _actions(self, flat: Array) -> Array:
        return flat.reshape(*self.signature.action_shape, -1)


def stack_one(policy: AnyPolicy) -> AnyPolicy:
    """A swarm of one policy: its arrays gain a first axis of length 1."""
    return jax.tree.map(lambda leaf: leaf[None] if eqx.is_array(leaf) else leaf, policy)


def actions_on_paths(policy: AnyPolicy, t: Array, x: Array) -> Array:
    """`Policy.on_paths`, also for a user's function of one observation."""
    if isinstance(policy, Policy):
        return policy.on_paths(t, x)
    return jax.vmap(lambda x: jnp.atleast_1d(jnp.asarray(policy(t, x), float)), -1, -1)(x)
