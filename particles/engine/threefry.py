"""JAX's own generator, Threefry-2x32, written out so that it compiles to one vector loop.

On a CPU `jax.random` runs the rounds as a loop over whole arrays, which takes longer to compile and, for
small clouds, longer than the rest of a step. The tests check that the bits are the same.
"""

import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

_ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24))
_PARITY = np.uint32(0x1BD11BDA)


def key(data: Array) -> Array:
    """The Threefry key of two words, whatever generator JAX defaults to."""
    return jax.random.wrap_key_data(data, impl="threefry2x32")


@functools.partial(jax.jit, inline=True)
def _encrypted(key: Array, counter: Array) -> tuple[Array, Array]:
    """In the operations of `lax`, which are traced several times as fast as those of `jax.numpy`."""
    first, second = jax.random.key_data(key)[:2]  # The keys of other generators are longer.
    keys = (first, second, first ^ second ^ _PARITY)
    x, y = first, lax.add(counter, second)
    for group in range(5):
        for rotation in _ROTATIONS[group % 2]:
            x = lax.add(x, y)
            high, low = (
                lax.shift_left(y, np.uint32(rotation)),
                lax.shift_right_logical(y, np.uint32(32 - rotation)),
            )
            y = lax.bitwise_xor(lax.bitwise_or(high, low), x)
        x = lax.add(x, keys[(group + 1) % 3])
        y = lax.add(lax.add(y, keys[(group + 2) % 3]), np.uint32(group + 1))
    return x, y


def words(key: Array, shape: tuple[int, ...]) -> tuple[Array, Array]:
    """The high and the low halves of `jax.random.bits(key, shape, uint64)`."""
    if math.prod(shape) > 2**32:
        raise ValueError(f"One step can draw at most 2^32 words; got shape {shape}.")
    counter = jnp.arange(math.prod(shape), dtype=jnp.uint32).reshape(shape)
    return lax.optimization_barrier(_encrypted(key, counter))


def fold_in(parent: Array, number: Array) -> Array:
    """`jax.random.fold_in(parent, number)`."""
    data = jnp.stack(_encrypted(parent, jnp.asarray(number).astype(jnp.uint32)))
    return key(lax.optimization_barrier(data))
