"""Random increments with mean 0 and variance 1. Drawing them is most of the cost of a step."""

from collections.abc import Callable
from statistics import NormalDist

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from particles.engine import threefry

BLOCK = 4096
_MEDIANS = [-NormalDist().inv_cdf(0.75 * 2.0 ** -(24 + k)) for k in range(9)]
TAIL = np.polyfit(range(9), _MEDIANS, 2).astype(np.float32)
"""A parabola in k for the median of the Gaussian's tail between the probabilities 2^-(24 + k) and half that."""


def gaussian(key: Array, dim: int, n: int) -> Array:
    """Standard normals `(dim, n)` in float32. Their tails reach 6.3, beyond which lies a probability of 2e-10."""
    # The generator gives two arrays at once. They are joined in blocks, which a device can draw by itself.
    blocks = 1 + n // BLOCK
    shape, axis = ((dim, blocks, -(-n // (2 * blocks))), 2) if dim % 2 else ((dim // 2, n), 0)
    # The barrier keeps this loop apart from float64 work, which would halve its vector width.
    halves = jax.lax.optimization_barrier([_normal(half) for half in threefry.words(key, shape)])
    return jnp.concatenate(halves, axis).reshape(dim, -1)[:, :n]


def _normal(bits: Array) -> Array:
    # The midpoints of 2^24 equal intervals of (-1, 1) are exact in float32 and symmetric about 0.
    uniform = ((bits.astype(jnp.int32) >> 7) | 1).astype(jnp.float32) * np.float32(2**-24)
    # In the outermost intervals the eight unused bits go on halving the tail, one leading zero at a time.
    halvings = (jax.lax.clz(bits & np.uint32(255)) - np.uint32(24)).astype(jnp.int32).astype(jnp.float32)
    tail = uniform * (TAIL[2] + halvings * (TAIL[1] + halvings * TAIL[0]))
    return jnp.where(
        jnp.abs(uniform) == np.float32(1 - 2**-24), tail, np.float32(np.sqrt(2)) * jax.lax.erf_inv(uniform)
    )


def _short_integers(key: Array, dim: int, n: int, bits: int) -> Array:
    """Uniform integers `(dim, n)` below 2^bits, several from each random word."""
    shifts = jnp.arange(0, 32, bits, dtype=jnp.uint32)
    word, _ = threefry.words(key, (dim, 1, -(-n // len(shifts))))
    pieces = (word >> shifts[None, :, None]) & np.uint32(2**bits - 1)
    return jax.lax.optimization_barrier(pieces.astype(jnp.float32)).reshape(dim, -1)[:, :n]


def two_point(key: Array, dim: int, n: int) -> Array:
    """±1 from one random bit each: the Gaussian's first three moments, enough for weak order 1."""
    return 2 * _short_integers(key, dim, n, 1) - 1


def three_point(key: Array, dim: int, n: int) -> Array:
    """±sqrt(3) with probability 1/6 each, else 0: five moments, enough for weak order 2."""
    draws, sixth = _short_integers(key, dim, n, 16), round(2**16 / 6)
    # The height makes the variance exactly 1 although 6 does not divide 2^16.
    return ((draws < sixth).astype(float) - (draws >= 2**16 - sixth)) * np.sqrt(2**15 / sixth)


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
    """Standard normals `(dim, n)` that sum to zero over the particles."""
    return centred(gaussian(key, dim, n).astype(float))


SAMPLERS: dict[str, Sampler] = {"gaussian": gaussian, "centred": centred_gaussian}
"""The kinds of increment that suit every scheme. Each scheme names its own discrete ones."""
