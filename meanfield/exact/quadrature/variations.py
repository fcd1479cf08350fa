"""How the error of an average reaches whatever is computed from it.

A field or a monitor may be any function of averages. So it is evaluated several times: once as it is, and then
with other quadrature nodes and with every average moved by a bound on its own error. The spread is its error.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from meanfield.runtime.precision import EPSILON
from meanfield.runtime.structure import overlooked


class Variation(NamedTuple):
    """One way to take every average.

    Attributes:
        shift: of equally spaced nodes, as a share of their spacing.
        smoothing: multiplies `mu.spacing`, so that a monitor's smoothing of a jump counts as error.
        direction: 1 or -1 moves each average that way by its error, and 2 either way. With 0 it stays.
        stretch: each average <f> also moves by this multiple of <|f|>, which measures its scale.
    """

    shift: ArrayLike = 0.0
    smoothing: ArrayLike = 1.0
    direction: ArrayLike = 0.0
    stretch: ArrayLike = 0.0

    def move(self, average: Array, error: ArrayLike, size: Array) -> Array:
        """The average of a function of this size, moved by one to two times its error and its rounding."""
        average_, error, size = jax.lax.stop_gradient((average, error, size))
        # Unequal factors, or the errors of a numerator and a denominator would cancel.
        bits = jax.lax.bitcast_convert_type(average_.real, np.uint64)
        bits += np.arange(1, average.size + 1, dtype=np.uint64).reshape(average.shape) * np.uint64(
            0x632BE59BD9B4E019
        )
        share = ((bits ^ (bits >> 29)) * np.uint64(0x9E3779B97F4A7C15) >> 40) / 2.0**23
        sign = jnp.where(self.direction == 2, jnp.where(share < 1, -1, 1), self.direction)
        change = jnp.where(self.direction == 0, self.stretch * size, sign * (error + 16 * EPSILON * size))
        return average + overlooked(
            jnp.where((self.direction == 0) & (self.stretch == 0), 0, change * (1 + share % 1))
        )


PLAIN = Variation()
CHECKS = (Variation(0.37, 0.0, 1.0), Variation(0.74, 2.0, -1.0), Variation(0.19, 1.0, 2.0))
