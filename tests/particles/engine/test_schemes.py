import jax
import jax.numpy as jnp
import numpy as np
import pytest
from cases import Linear

import meanfield as mf
import particles
from meanfield.core.terms import Drift


class BackwardEuler(particles.Scheme):
    """y = z + b(y) dt + sigma dW in the field of the step's start, by Newton's method."""

    iterations: int = 4

    def step(self, model, t, dt, points, dw, law_of):
        mu = law_of(points)

        def move(z, dw):
            field = model.field(z, mu)

            def residual(y):
                return y - z - dt * model.drift(t + dt, y, field) - model.noise(t, z, field) * dw

            y = z
            for _ in range(self.iterations):
                y -= jnp.linalg.solve(jax.jacfwd(residual)(y), residual(y))
            return y

        return jax.vmap(move, in_axes=1, out_axes=1)(points, dw)

    def amplification(self, x):
        return 1 / (1 - x)


def test_backward_euler_runs_a_stiff_model_that_euler_refuses():
    model, law, n = Linear(rate=300, push=600), mf.Gaussian(0, 1), 4000
    options = {"n": n, "t_end": 0.2, "dt": 0.01, "seed": 0}
    with pytest.raises(mf.NumericalError, match="unstable"):
        particles.simulate(model, law, scheme=particles.Euler(), **options)
    run = particles.simulate(model, law, scheme=BackwardEuler(), **options).isel(time=-1)
    variance = 0.01 / (4**2 - 1)  # The fixed point of v -> (v + dt) / (1 + rate dt)².
    assert run.means.item() == pytest.approx(2, abs=4 * np.sqrt(variance / n))
    assert run.variances.item() == pytest.approx(variance, rel=4 * np.sqrt(2 / n))
    assert run.attrs["scheme"] == "BackwardEuler()"


def test_a_scheme_is_the_same_by_name_and_as_an_object():
    def run(scheme):
        return particles.simulate(Linear(), mf.Gaussian(0, 1), n=5, t_end=1, dt=0.1, seed=0, scheme=scheme)

    assert run("heun").identical(run(particles.Heun()))


def test_a_scheme_refuses_a_term_that_it_does_not_declare():
    class Deterministic(particles.Euler):
        terms = (Drift,)

    with pytest.raises(ValueError, match=r"Deterministic.* the term noise of Linear"):
        particles.simulate(Linear(), mf.Gaussian(0, 1), n=5, t_end=1, dt=0.1, seed=0, scheme=Deterministic())
