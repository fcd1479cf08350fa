"""Symbolic verdicts at every scale and precision, and where Itô's formula does not apply."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import sympy as sp
from cases import Herd, Linear, model_of

import meanfield as mf
import verification as v

x, y = sp.symbols("x y")
even = sp.Symbol("k", even=True)
c, single = 1234.567, float(np.float32(0.7))


def derivation(left, right, **options):
    return v.check(v.Derivation(lambda dim: [(left, right)], dims=(1,)), **options).verdict


def ito(functional, rate, model, dim=1, **options):
    return v.check(v.ItoIdentity(functional, rate, dims=(dim,)), model, **options).verdict


def average(f):
    return lambda model, t, mu: mu.mean(lambda z: jnp.sum(f(z)))


@pytest.mark.parametrize(
    ("left", "right", "verdict"),
    [
        ((x + c) ** 2, x**2 + 2 * c * x + c**2, "derived"),
        ((x + single) ** 2, x**2 + 1.4 * x + 0.49, "derived"),
        ((x + single) ** 2, x**2 + 1.4 * x + 0.4901, "refuted"),
        ((x + 1e-20) * (x + 1), x**2 + (1 + 1e-20) * x + 1e-20, "derived"),
        (1e-12 * x, 0, "refuted"),
        (1e-200 * x, 0, "refuted"),
        (x * (1 + 1e-12), x, "refuted"),
        (x * (1 + 2e-14), x, "inconclusive"),
        (x * (1 + sp.Rational(1, 10**30)), x, "refuted"),
        (1e20 * x + 1e-3, 1e20 * x, "inconclusive"),
        (1e30 * sp.sin(2 * x), 2e30 * sp.sin(x) * sp.cos(x), "derived"),
        (sp.exp(-200 - x**2), 0, "refuted"),
        (sp.Max(sp.Symbol("u", real=True), 5), 5, "refuted"),
        (sp.sqrt(x) * sp.sqrt(y), sp.sqrt(x * y), "inconclusive"),
        (sp.sqrt(x**2), x, "refuted"),
        (sp.Mod(even**2, 4), 0, "derived"),
        (sp.exp(sp.I * x), sp.cos(x) - sp.I * sp.sin(x), "refuted"),
        (sp.Matrix([x, y]) * 2, sp.Matrix([x + x, y]), "refuted"),
    ],
)
def test_derivations(left, right, verdict):
    assert derivation(left, right) == verdict


@pytest.mark.parametrize("seed", range(6))
def test_random_products_at_any_scale(seed):
    rng = np.random.default_rng(seed)
    roots = rng.normal(size=3) * 10.0 ** rng.integers(-30, 30)
    coefficients = np.poly(roots)
    product = sp.prod(x - root for root in roots.tolist())
    assert derivation(product, sp.Poly(coefficients.tolist(), x).as_expr()) == "derived"
    assert derivation(product, sp.Poly((coefficients * (1 + 1e-9)).tolist(), x).as_expr()) == "refuted"


def variance_times(rate):
    return lambda model, t, mu: rate * mu.variance().sum()


def test_the_scale_and_precision_of_a_model_do_not_matter():
    assert ito("variance", 0, Linear(rate=1e-14, sigma=0)) == "refuted"
    assert ito("variance", variance_times(-1.75 * (1 + 1e-11)), Herd()) == "refuted"
    assert ito("variance", variance_times(0.49 - 2), Herd(sigma=jnp.array(0.7))) == "derived"
    assert ito("variance", variance_times(0.4901 - 2), Herd(sigma=jnp.array(0.7))) == "refuted"
    s = 1.23456789
    balanced = model_of(lambda t, z, f: -(s**2) / 2 * z, lambda t, z, f: s * z)
    assert ito(average(jnp.square), 0, balanced) == "derived"


def test_on_a_circle_only_periodic_functions_have_an_identity():
    free = mf.Kuramoto(0.0)
    assert ito("variance", lambda m, t, mu: 2 * m.diffusion, free) == "inconclusive"
    assert (
        ito(average(lambda z: jnp.cos(z / 2)), average(lambda z: -free.diffusion * jnp.cos(z / 2) / 4), free)
        == "inconclusive"
    )
    assert ito(average(jnp.cos), average(lambda z: -free.diffusion * jnp.cos(z)), free) == "derived"
    assert ito(average(jnp.cos), average(jnp.cos), free) == "refuted"


def test_poles_jumps_and_local_martingales_derive_nothing():
    brownian, geometric = Linear(rate=0), model_of(lambda t, z, f: 0, lambda t, z, f: z)
    assert ito(average(lambda z: 1 / jnp.linalg.norm(z)), 0, brownian, 3) == "inconclusive"
    assert ito(average(lambda z: jnp.log(z @ z)), 0, brownian, 2) == "inconclusive"
    assert ito(lambda m, t, mu: 1.0 * (mu.mean()[0] > 1), 0, Linear()) == "inconclusive"
    assert ito(average(lambda z: z), 0, model_of(lambda t, z, f: 0, lambda t, z, f: z**2)) == "inconclusive"
    assert ito(mf.free_energy.entropy, 0, brownian) == "inconclusive"
    assert ito(average(jnp.log), -0.5, geometric) == "derived"
    assert ito(average(jnp.log), 0, geometric) == "refuted"


def test_a_gradient_through_an_average():
    def field(z, mu):
        return jax.grad(lambda point: mu.convolve(lambda gap: gap @ gap / 2, point))(z)

    model = model_of(lambda t, z, f: -f, field=field)
    assert ito("variance", variance_times(-2), model) == "derived"
    assert ito("variance", variance_times(-1), model) == "refuted"


def test_an_engine_is_not_ignored():
    assert derivation(x, x, engine="particles") == "inconclusive"
    assert ito("variance", variance_times(-1.75), Herd(), engine="grid") == "inconclusive"
