"""Inputs on which a checker could quietly give a wrong number or verdict."""

import linecache
import types

import jax.numpy as jnp
import numpy as np
import pytest
import sympy as sp
from cases import Circle, Herd, Linear, mcbo

import meanfield as mf
import particles
import verification as v
from meanfield.monitors import Generator, MassInBall, Moment

LINE, AT_REST = mf.Gaussian(1, 1), Linear(sigma=2**0.5)


def verdict(claim, model=AT_REST, law=LINE, **options):
    return v.check(claim, model, law, **{"t_end": 1} | options).verdict


def positive_mass(model, t, mu):
    return mu.mean(lambda z: z[0] > 0)


@pytest.mark.parametrize("functional", [MassInBall(1), positive_mass])
def test_ito_calculus_refuses_kinks(functional):
    assert verdict(v.ItoIdentity(functional, 0)) == "inconclusive"


def test_the_effective_share_is_no_constant():
    assert verdict(v.ItoIdentity("effective_sample_share", 0, (2,)), mcbo(), None) == "refuted"


def test_floating_point_constants_do_not_refute_an_identity():
    x = sp.Symbol("x")
    assert v.check(v.Derivation(lambda dim: [((x + 0.1) ** 2, x**2 + 0.2 * x + 0.01)])).verdict == "derived"
    claim = v.ItoIdentity("variance", lambda m, t, mu: (1.4**2 - 2) * mu.variance().sum())
    assert verdict(claim, Herd(sigma=1.4)) == "derived"


def test_a_fourth_moment_in_ten_dimensions_is_exact():
    law = mf.Gaussian(np.zeros(10), 1)
    assert mf.exact_flow(AT_REST, law, t_end=0, monitors={"q": Moment(4)}).q.item() == pytest.approx(120)
    assert verdict(v.Bound(Moment(4), at_most=105), law=law, t_end=0.1) == "refuted"


def test_a_general_objective_in_many_dimensions_falls_to_particles():
    finding = v.check(
        v.Bound("variance", at_most=9),
        mcbo(mf.Rastrigin(), beta=0.01),
        mf.Gaussian(np.zeros(8), 1),
        t_end=0.1,
    )
    assert (finding.verdict, finding.evidence[0].engine) == ("supported", "particles")


@pytest.mark.parametrize(
    ("claim", "law", "t_end"),
    [
        (v.Bound(positive_mass, at_least=0.5), mf.Gaussian(0, 1), 1),
        (v.Bound("means", at_most=lambda m, t, start: start * np.exp(-t)), LINE, 10),
        (v.DecayRate(lambda m, t, mu: abs(mu.mean()[0]), equals=1), LINE, 40),
        (v.Inequality(Generator(lambda m, z: z @ z), 0), mf.Gaussian(0, 1), 1),
        (v.Bound("means", at_least=0.9, as_long_as=lambda m, t, mu: mu.mean()[0] > 1), mf.Gaussian(5, 1), 5),
    ],
)
def test_the_exact_flows_own_error_refutes_no_true_claim(claim, law, t_end):
    assert verdict(claim, law=law, t_end=t_end) in ("supported", "inconclusive")


def test_heavy_tails_refute_no_true_rate():
    claim = v.DecayRate("variance", equals=1)
    assert {
        verdict(claim, Herd(sigma=1), t_end=10, seed=seed, budget=0.1, engine="particles")
        for seed in range(3)
    } == {"inconclusive"}


class OwnConsensus(Linear):
    def objective(self, x):
        return x @ x / 2

    def field(self, z, mu):
        return mu.gibbs(30).mean()

    def drift(self, t, z, field):
        return field - z


def test_too_few_effective_particles_refute_no_true_claim():
    model, law = OwnConsensus(sigma=0.5), mf.Gaussian(6, 1)
    claim = v.Bound(lambda m, t, mu: mu.gibbs(30).mean(), at_most=0.3)
    assert verdict(claim, model, law, t_end=0.2, engine="exact") == "supported"
    assert verdict(claim, model, law, t_end=0.2, engine="particles", budget=0.05) == "inconclusive"
    assert verdict(v.ConvergenceRate("coupling", equals=-1), model, law) == "inconclusive"


def test_a_long_horizon_does_not_hide_an_early_violation():
    model, law = mcbo(m=4, gamma1=4, gamma2=4, sigma=5, decay=1.5), mf.Gaussian([0, 0], [1, 4])
    assert verdict(v.Bound("energy", at_most=lambda m, t, start: start), model, law, t_end=30) == "refuted"


class Bump(Linear):
    def drift(self, t, z, field):
        return 20 * jnp.exp(-((z / 0.3) ** 2) / 2) - z


class Pulse(Linear):
    def drift(self, t, z, field):
        return jnp.where((t > 2) & (t < 2.2), 10, 0) - z


def test_the_exact_flow_misses_no_bump_in_space_or_pulse_in_time():
    with pytest.raises(ValueError, match="no exact flow"):
        mf.exact_flow(Bump(), mf.Gaussian(20, 1), t_end=5)
    flow = mf.exact_flow(Pulse(), mf.Gaussian(0, 1), t_end=20, times=[2.2])
    assert flow.means[0, 0] == pytest.approx(10 * (1 - np.exp(-0.2)))


def test_a_subclass_of_the_quadratic_is_not_taken_for_one():
    class Tilted(mf.Quadratic):
        def __call__(self, x):
            return super().__call__(x) + 3 * x[0]

    assert mf.exact_flow(mcbo(Tilted()), mf.Gaussian([0, 0], 1), t_end=0).consensus.item() == pytest.approx(
        -1.5
    )


def test_instability_through_the_field_is_noticed():
    class Steered(Herd):
        def drift(self, t, z, field):
            return -z - 50 * field

    with pytest.raises(mf.NumericalError, match="unstable"):
        particles.simulate(Steered(), LINE, n=50, t_end=1, dt=0.05, seed=0)


def test_parameters_in_a_namespace_are_not_stale():
    settings = types.SimpleNamespace(push=1)

    class Pushed(Linear):
        def drift(self, t, z, field):
            return settings.push

    for settings.push in (1, 5):
        assert mf.exact_flow(Pushed(), mf.PointMass(0), t_end=1).means[-1, 0] == pytest.approx(settings.push)


def test_the_grid_keeps_tiny_units():
    result = mf.solve(Linear(sigma=1e-9), mf.Gaussian(0, 1e-18), t_end=1, cells=64)
    assert 1e18 * result.variances.values[:, 0] == pytest.approx(
        (1 + np.exp(-2 * result.time.values)) / 2, rel=1e-4
    )


def test_a_narrow_law_that_travels_round_a_circle_is_reported_within_the_period():
    result = mf.solve(Circle(rate=0, push=1, sigma=0.01), mf.Gaussian(0, 1e-3), t_end=5, cells=64)
    assert result.means[-1, 0] == pytest.approx(5 - 2 * np.pi)


CELL = """
import jax.numpy as jnp, meanfield as mf, verification
from verification import strategies

class Noisy(mf.Model):
    sigma: float = 1.0
    def drift(self, t, z, field): return -z
    def noise(self, t, z, field): return self.sigma

def powers(exponent):
    def power(x): return x**exponent
    return power

square, table = powers(2), {"weights": jnp.ones(1), "cap": float("inf"), "law": mf.Samples([1] * 1024)}
other, growth = (lambda: 0), mf.monitors.Generator(lambda model, z: square(z) @ table["weights"])
def never_grows(sigma): return mf.monitors.evaluate(growth, Noisy(sigma), table["law"]), 0
claim = verification.ForAll(never_grows, {"sigma": strategies.positive(2, 3)})
"""


def test_a_counterexample_from_a_notebook_cell_with_lambdas_runs(monkeypatch):
    monkeypatch.setitem(linecache.cache, "<cell>", (len(CELL), None, CELL.splitlines(True), "<cell>"))
    exec(compile(CELL, "<cell>", "exec"), cell := {"__name__": "__main__"})
    script = v.check(cell["claim"]).evidence[0].script
    exec(script.replace('jax.config.update("jax_enable_x64", True)', ""), scope := {})
    assert scope["result"] == (2, 0)
