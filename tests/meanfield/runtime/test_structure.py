import jax
import jax.numpy as jnp
import numpy as np
import pytest

from meanfield.runtime.intervals import Interval, enclose
from meanfield.runtime.structure import entries_read, is_piecewise, operation_count, structure_of, trace

Z = np.ones(3)
FUNCTIONS = [
    (lambda z: jnp.exp(2.0) + 0 * z, 0, False),
    (lambda z: jnp.where(jnp.arange(3) > 1, z, 2 * z[::-1]) / jnp.abs(-2.0), 1, False),
    (lambda z: jnp.linalg.solve(jnp.eye(3), jnp.zeros(3).at[1].add(z[0])), 1, False),
    (lambda z: jax.lax.fori_loop(0, 9, lambda _, total: total + z**2, z), 2, False),
    (lambda z: jnp.prod(z) * (z @ z) ** 2.0, 7, False),
    (lambda z: jax.lax.fori_loop(0, 9, lambda _, total: total * z, z), np.inf, False),
    (lambda z: jnp.tanh(z) - jnp.cos(3 * z) / (2 + z * z), np.inf, False),
    (lambda z: 1 / z[0] + z[1] ** -2 + z[2] ** -3, np.inf, False),
    (lambda z: jax.nn.relu(z) + jnp.linalg.norm(z), np.inf, True),
    (lambda z: jnp.where((z > 0.2) & ~(z[0] == z[1]), z, -z), np.inf, True),
    (lambda z: z.astype(int) + jnp.sort(z), np.inf, True),
    (lambda z: jax.lax.cond(z[0] > 0, jnp.sin, jnp.cos, z), np.inf, True),
]


@pytest.mark.parametrize(("function", "degree", "piecewise"), FUNCTIONS)
def test_degree_and_pieces(function, degree, piecewise):
    assert structure_of(function, Z)[:2] == (degree, piecewise)


def test_intervals_hold_every_value():
    rng = np.random.default_rng(0)
    low, widths = rng.normal(size=(40, 3)), rng.exponential(size=(40, 3))
    points = low + widths * rng.uniform(size=(200, 40, 3))

    def everything(z):
        return jnp.hstack([function(z) for function, _, _ in FUNCTIONS])

    with jax.enable_x64(True):
        program = trace(everything, Z)
        lower, upper = jax.jit(jax.vmap(lambda *ends: enclose(program, [Interval(*ends)])[0]))(
            low, low + widths
        )
        values = jax.jit(jax.vmap(jax.vmap(everything)))(points)
        assert not jnp.any((values < lower - 1e-9) | (values > upper + 1e-9))
        assert jnp.isfinite(upper - lower).mean() > 0.5


def test_structure_is_read_while_tracing():
    def scaled(factor):
        assert is_piecewise(lambda z: jnp.abs(factor * z), Z)
        assert not is_piecewise(lambda z: jnp.abs(factor) * z, Z)
        return factor

    jax.make_jaxpr(scaled)(2.0)


def test_loops_are_multiplied_out():
    assert (
        operation_count(lambda z: jax.lax.scan(lambda x, _: (jnp.sin(x), None), z, length=1000)[0], Z) == 3000
    )


def test_entries_read():
    assert entries_read(trace(lambda z: jnp.cos(z[:5][3]) + jnp.linalg.norm(z[6:9:2]), np.ones(10))) == [
        3,
        6,
        8,
    ]
