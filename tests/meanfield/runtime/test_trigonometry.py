import jax
import jax.numpy as jnp
import numpy as np
import pytest

from meanfield.runtime.compilation import compiled, trigonometry
from meanfield.runtime.jaxprs import rewritten
from meanfield.runtime.precision import in_float64

SIZE = 2**16
UNIFORM = np.random.default_rng(0).uniform(-1, 1, SIZE)
NEAR_ZEROS = np.round(UNIFORM * 5e6) * (np.pi / 2)


@in_float64
def waves(x):
    return np.asarray(compiled(lambda _, x: jnp.stack([jnp.sin(x), jnp.cos(x)]), ())(x))


def last_places(x):
    exact = np.stack([np.sin(x), np.cos(x)])
    return np.max(np.abs(waves(x) - exact) / np.spacing(np.abs(exact)))


@pytest.mark.parametrize(
    "x", [*(UNIFORM * size for size in (1e-200, 1e-8, 1, 10, 1e4, 8e6, 1e9, 1e300)), NEAR_ZEROS]
)
def test_the_error_is_that_of_rounding_at_every_size(x):
    """The reduction rounds twice, the polynomial once, and the reference once."""
    assert last_places(x) <= 2


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="Only a CPU takes the polynomials.")
def test_a_rounded_pi_is_not_enough(monkeypatch):
    monkeypatch.setattr(trigonometry, "QUARTER_TURN", trigonometry.QUARTER_TURN[:2])
    x = NEAR_ZEROS[1:]  # Another shape, so that it is traced anew.
    assert last_places(x) > 1e6


def test_exact_values_bounds_and_symmetry_are_kept():
    x = np.concatenate([[0, np.pi / 2, np.pi], UNIFORM[3:] * 1e-7 + np.round(9 * UNIFORM[3:]) * np.pi / 2])
    sines, cosines = values = waves(x)
    assert [sines[0], cosines[0], sines[1], cosines[2]] == [0, 1, 1, -1]
    assert np.abs(values).max() == 1
    np.testing.assert_array_equal(waves(-x), [-sines, cosines])


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_an_entry_that_is_not_finite_spoils_only_itself(bad):
    values = waves(np.append(bad, UNIFORM[1:]))
    assert np.isnan(values[:, 0]).all()
    np.testing.assert_allclose(values[:, 1:], waves(UNIFORM)[:, 1:], rtol=5e-16)


@in_float64
def test_loops_branches_and_custom_rules_are_rewritten_and_small_arrays_are_not():
    own = jax.custom_jvp(lambda x: jnp.cos(x))
    own.defjvp(lambda primals, tangents: (own(*primals), -jnp.sin(*primals) * tangents[0]))

    def nested(x):
        def step(_, x):
            return jax.lax.cond(x[0] > 0, jnp.sin, own, x) + jax.grad(lambda x: own(x).sum())(x) / 2

        return jax.lax.fori_loop(0, 3, step, x)

    large, small = (jax.make_jaxpr(nested)(x).jaxpr for x in (UNIFORM, UNIFORM[:100]))
    assert rewritten(small, trigonometry.vectorised) is small
    changed = rewritten(large, trigonometry.vectorised)
    assert str(changed).count("name=_wave") == str(large).count("= sin ") + str(large).count("= cos ") > 0
    np.testing.assert_allclose(compiled(lambda _, x: nested(x), ())(UNIFORM), nested(UNIFORM), atol=2e-15)
