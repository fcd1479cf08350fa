"""Parameters that depend on time."""

from typing import Any

import equinox as eqx
import jax.numpy as jnp
from jax import Array


class ExponentialDecay(eqx.Module):
    """t -> start exp(-rate t). Unlike a lambda, other numbers in it do not recompile a run."""

    start: float
    rate: float

    def __call__(self, t: Array) -> Array:
        return self.start * jnp.exp(-self.rate * t)


def at_time(parameter: Any, t: Array | float) -> Any:
    """The value of a parameter that is a number or a function of time."""
    return parameter(t) if callable(parameter) else parameter
