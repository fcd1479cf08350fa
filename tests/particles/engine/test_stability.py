from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from cases import Linear
from scipy import stats

import meanfield as mf
import particles
from particles.engine import increments


def run(model, dim=1, **changes):
    return particles.simulate(
        model, mf.Gaussian(np.ones(dim), 1), **{"n": 8, "t_end": 1, "dt": 0.01, "seed": 0} | changes
    )


@pytest.mark.parametrize("place", [0, 16, 299])
def test_one_stiff_coordinate_among_many_is_found(place):
    def rates(fastest):
        return np.where(np.arange(300) == place, fastest, np.linspace(1, 150, 300))

    with pytest.raises(mf.NumericalError, match="unstable"):
        run(Linear(rate=rates(203)), 300)
    assert run(Linear(rate=rates(197)), 300).variances.max() < 10


def test_an_instability_between_the_saved_times_is_found():
    class Easing(Linear):
        def drift(self, t, z, field):
            return -jnp.where(t < 0.4, 210, 1) * z

    with pytest.raises(mf.NumericalError, match="unstable"):
        run(Easing(), times=[1])


class Pair(NamedTuple):
    x: jax.Array
    v: jax.Array


class Springs(Linear):
    state = Pair

    def drift(self, t, z, field):
        return z.v, -(self.rate**2) * z.x


def test_many_oscillators_are_judged_by_the_scheme_that_moves_them():
    def springs(fastest, scheme):
        return run(Springs(rate=np.append(np.linspace(1, 10, 39), fastest)), 80, scheme=scheme)

    springs(190, "semi-implicit")
    for fastest, scheme in [(201, "semi-implicit"), (20, "euler")]:
        with pytest.raises(mf.NumericalError, match="unstable"):
            springs(fastest, scheme)


def test_particles_at_rest_on_a_jump_are_stable():
    class Friction(Linear):
        def drift(self, t, z, field):
            return -jnp.sign(z)

    assert (
        particles.simulate(Friction(sigma=0), mf.PointMass(0), n=5, t_end=1, dt=0.1, seed=0).means.max() == 0
    )


@jax.custom_vjp
def reverse_only(x):
    return x


reverse_only.defvjp(lambda x: (x, None), lambda _, cotangent: (cotangent,))


def in_numpy(x):
    return jax.pure_callback(np.asarray, jax.ShapeDtypeStruct(x.shape, x.dtype), x, vmap_method="expand_dims")


@pytest.mark.parametrize("identity", [reverse_only, in_numpy])
def test_a_drift_needs_no_derivative(identity):
    class Opaque(Linear):
        def drift(self, t, z, field):
            return -self.rate * identity(z)

    assert run(Opaque()).state.values == pytest.approx(run(Linear()).state.values, abs=1e-14)
    assert mf.solve(Opaque(), mf.Gaussian(1, 1), t_end=0.1, cells=32).means[-1] == pytest.approx(np.exp(-0.1))
    with pytest.raises(mf.NumericalError, match="unstable"):
        run(Opaque(rate=210))


def test_normal_draws_have_their_tails_beyond_single_precision():
    spare = np.arange(256, dtype=np.uint32)
    for outermost in (0x7FFFFF00, 0x80000000):
        draws = np.abs(increments._normal(jnp.asarray(spare + np.uint32(outermost))))
        for level in (5.42, 5.66, 6.0):
            assert np.sum(draws > level) / 2**32 == pytest.approx(stats.norm.sf(level), rel=0.1)
