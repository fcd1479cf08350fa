"""A policy that works in the problem's natural units, whatever units the problem is written in."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from meanfield.runtime.arguments import Floats
from particles.control.policies.base import AnyPolicy, Policy, Signature


class Units(eqx.Module):
    """The typical sizes of a problem's coordinates. They are measured, and training leaves them alone.

    Attributes:
        centre: the typical observation.
        spread: the typical distance of each observed coordinate from it.
        action: the typical size of each coordinate of the action.
    """

    centre: Floats
    spread: Floats
    action: Floats

    def distance(self, other: "Units") -> float:
        """The largest factor between a size of these units and the same size of the `other`."""
        ratios = np.append(self.spread / other.spread, self.action / other.action)
        return float(max(ratios.max(), 1 / ratios.min()))


class Rescaled(Policy):
    """a = units.action * inner(t, (x - units.centre) / units.spread), coordinate by coordinate."""

    signature: Signature = eqx.field(static=True)
    inner: Policy
    units: Units

    def __init__(self, inner: Policy, units: Units) -> None:
        self.signature, self.inner, self.units = inner.signature, inner, units

    def fits(self, observation_shape: tuple[int, ...]) -> bool:
        return self.inner.fits(observation_shape)

    def on_paths(self, t: Array, x: Array) -> Array:
        centre, spread, action = (size[..., None] for size in jax.tree.leaves(self.units))
        # Once the inputs are of order one, the precision of the weights is enough for them too.
        dtype = jnp.result_type(*jax.tree.leaves(self.inner))
        return (
            self.inner.on_paths(jnp.asarray(t, dtype), ((x - centre) * (1 / spread)).astype(dtype)) * action
        )


def split_trainable(policy: AnyPolicy) -> tuple[AnyPolicy, AnyPolicy]:
    """The floating-point arrays of a policy apart from its units, and the rest, as `equinox.partition`."""
    trainable = jax.tree.map(eqx.is_inexact_array, policy, is_leaf=lambda node: isinstance(node, Units))
    return eqx.partition(policy, trainable)
