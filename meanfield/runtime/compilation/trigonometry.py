"""Sines and cosines of large arrays as polynomials, which a CPU evaluates for several entries at once.

XLA calls the C library for each entry instead, and again in each kernel that reads it. The argument is reduced as
by Cody and Waite (Software Manual for the Elementary Functions, 1980).
"""

import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.extend.core import JaxprEqn

from meanfield.runtime.jaxprs import dtype_of, shape_of

FEWEST_ENTRIES = 4096
"""Smaller arrays do not repay the compilation."""
QUARTER_TURN = (1.570796325802803, 9.920935791635221e-10, 5.17018297889025e-19, 2.9038559739793605e-28)
"""Parts that sum to π / 2. All but the last have at most 30 binary digits."""
LARGEST = 2.0**23
"""Up to this argument the multiples of those parts are exact. Beyond it the C library takes over."""
SINE, COSINE = ([(-1) ** k / math.factorial(2 * k + odd) for k in range(8, 0, -1)] for odd in (1, 0))


def vectorised(equation: JaxprEqn) -> JaxprEqn:
    """An operation with the same result to rounding, if this is a large sine or cosine; otherwise itself."""
    if (name := equation.primitive.name) not in ("sin", "cos"):
        return equation
    (x,) = equation.invars
    if dtype_of(x) != np.float64 or math.prod(shape_of(x)) < FEWEST_ENTRIES:
        return equation
    (call,) = jax.make_jaxpr(functools.partial(_wave, is_cosine=name == "cos"))(x.aval).eqns
    return call.replace(invars=equation.invars, outvars=equation.outvars)


@functools.partial(jax.jit, static_argnames="is_cosine")
def _wave(x: Array, is_cosine: bool) -> Array:
    def by_polynomials(x: Array) -> Array:
        quarters = lax.round(x * (2 / np.pi), lax.RoundingMethod.TO_NEAREST_EVEN)
        rest = functools.reduce(lambda rest, part: rest - quarters * part, QUARTER_TURN, x)
        square, quadrant = rest * rest, quarters.astype(np.int32) + is_cosine
        sine, cosine = (square * _horner(coefficients, square) for coefficients in (SINE, COSINE))
        value = lax.select(quadrant & 1 == 0, rest + rest * sine, 1 + cosine)
        return lax.select(quadrant & 2 == 0, value, -value)

    return lax.cond(jnp.any(abs(x) > LARGEST), lax.cos if is_cosine else lax.sin, by_polynomials, x)


def _horner(coefficients: list[float], x: Array) -> Array:
    return functools.reduce(
        lambda total, c: total * x + c, coefficients[2:], coefficients[0] * x + coefficients[1]
    )
