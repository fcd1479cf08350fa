import jax
import jax.numpy as jnp
import numpy as np
import pytest

from meanfield.runtime.jaxprs import CALLS, bind, inner_programs, walk


def test_walking_with_jaxs_own_operations_gives_the_functions_value():
    weights = np.arange(3.0)

    def function(x):
        looped = jax.lax.scan(lambda total, y: (total + y, total), 0.0, jax.nn.relu(x) * weights)[1]
        return jax.checkpoint(jnp.sin)(looped) + jax.lax.cond(x[0] > 0, jnp.exp, jnp.cos, x)

    def opening_calls(equation, operands):
        if equation.primitive.name in CALLS:
            return walk(inner_programs(equation)[0], operands, opening_calls, np.asarray)
        return bind(equation, operands)

    x = jnp.array([1.0, -2.0, 3.0])
    for apply in (bind, opening_calls):
        assert walk(jax.make_jaxpr(function)(x), [x], apply, np.asarray)[0] == pytest.approx(function(x))
