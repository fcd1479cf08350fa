"""Random increments with mean 0 and variance 1. Drawing them is most of the cost of a step."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array


def gaussian(key: Array, dim: int, n: int) -> Array:
    """Standard normals `(dim, n)` in float32, so their tails stop at 5.4.

    `jax.random.normal` uses half of what threefry generates; this uses both halves.
    """
    axis = dim % 2
    words = jax.random.bits(key, (dim, (n + 1) // 2) if axis else (dim // 2, n), jnp.uint64)
    halves = [_normal(half.astype(jnp.int32)) for half in (words >> 32, words)]
    return jnp.concatenate(halves, axis)[:, :n]


def _normal(bits: Array) -> Array:
    # The midpoints of 2^24 equal intervals of (-1, 1) are exact in float32 and symmetric about 0.
    uniform = ((bits >> 7) | 1).astype(jnp.float32) * np.float32(2**-24)
    return np.float32(np.sqrt(2)) * jax.lax.erf_inv(uniform)


def two_point(key: Array, dim: int, n: int) -> Array:
    """±1 from one random bit each: the Gaussian's first three moments, enough for weak order 1."""
    words = jax.random.bits(key, (dim, 1, -(-n // 32)), jnp.uint32)
    bits = (words >> jnp.arange(32, dtype=jnp.uint32)[None, :, None]) & 1
    return (2 * bits.astype(jnp.float32) - 1).reshape(dim, -1)[:, :n]


def three_point(key: Array, dim: int, n: int) -> Array:
    """±sqrt(3) with probability 1/6 each, else 0: five moments, enough for weak order 2."""
    words = jax.random.bits(key, (dim, 1, -(-n // 4)), jnp.uint64)
    draws = (words >> jnp.arange(0, 64, 16, dtype=jnp.uint64)[None, :, None]).astype(jnp.uint16)
    sixth = round(2**16 / 6)
    signs = (draws < sixth).astype(jnp.float32) - (draws >= 2**16 - sixth)
    # The height makes the variance exactly 1 although 6 does not divide 2^16.
    return signs.reshape(dim, -1)[:, :n].astype(float) * np.sqrt(2**15 / sixth)


Sampler = Callable[[Array, int, int], Array]


def centred(draws: Array) -> Array:
    """Draws `(dim, n)` that sum to zero over the particles and still have variance 1.

    Additive noise then leaves the cloud's mean alone. Two particles' draws have correlation -1 / (n - 1).
    """
    n = draws.shape[-1]
    if n < 2:
        raise ValueError(f"Centred increments need at least 2 particles; got {n}.")
    return (draws - draws.mean(-1, keepdims=True)) * (n / (n - 1)) ** 0.5


def centred_gaussian(key: Array, dim: int, n: int) -> Array:
    return centred(gaussian(key, dim, n).astype(float))


SAMPLERS: dict[str, dict[int, Sampler]] = {
    "gaussian": {1: gaussian, 2: gaussian},
    "centred": {1: centred_gaussian, 2: centred_gaussian},
    "discrete": {1: two_point, 2: three_point},
}
"""By kind, then by the weak order that the increments must keep."""
