import jax.numpy as jnp
import numpy as np
import pytest
import sympy as sp
from cases import ORACLE_TIMES, ORACLES, Circle, Correlated, Herd, Linear, mcbo, oracle_columns
from hypothesis import given, settings

import meanfield as mf
from meanfield.models.momentum_cbo import energy_residual
from meanfield.symbolic import manufactured
from verification import strategies

PLANE = mf.Gaussian([1, 0], 1)


def edges_of(result):
    centres = [result[name].values for name in result.density.dims]
    return [np.append(x, x[-1] + (x[1] - x[0])) - (x[1] - x[0]) / 2 for x in centres]


def masses_of(result):
    return result.density.values * np.prod([(e[-1] - e[0]) / (len(e) - 1) for e in edges_of(result)])


def distance(result, law):
    return np.abs(masses_of(result) - law.cell_masses(edges_of(result))).sum()


def final_law(model, law, t_end):
    flow = mf.exact_flow(model, law, t_end=t_end, times=[t_end])
    return mf.Gaussian(flow.means[-1], flow.covariance[-1])


def assert_is_a_law(result):
    assert result.density.min() >= 0
    assert masses_of(result).sum() == pytest.approx(1, abs=1e-12)


@pytest.mark.parametrize("name", ORACLES)
def test_oracles(name):
    model, law, rows = ORACLES[name]
    result = mf.solve(model, law, t_end=5, cells=64, times=ORACLE_TIMES)
    assert oracle_columns(result) == pytest.approx(np.array(rows), abs=1e-4)
    assert_is_a_law(result)


@pytest.mark.parametrize("box", [None, [(-4, 5), (-9, 9)]], ids=["window", "box"])
def test_order_four(box):
    model, law, _ = ORACLES["Q2"]
    exact = final_law(model, law, 0.5)
    coarse, fine = (distance(mf.solve(model, law, t_end=0.5, cells=n, box=box), exact) for n in (64, 128))
    assert np.log2(coarse / fine) >= 3.7


class Formula(mf.Law):
    """A density given as an expression, integrated by Gauss's rule in each cell."""

    def __init__(self, expression, state):
        self.density, self.mean, self.cov = sp.lambdify(state, expression), np.full(2, 0.5), np.eye(2) / 12

    def sample(self, rng, replicas, n):
        raise NotImplementedError

    def cell_masses(self, edges):
        nodes, weights = np.polynomial.legendre.leggauss(4)
        x, y = (e[:-1, None] + np.diff(e)[:, None] * (1 + nodes) / 2 for e in edges)
        values = self.density(x[:, None, :, None], y[None, :, None, :]) * np.ones((len(x), len(y), 4, 4))
        return values @ weights @ weights * np.outer(*map(np.diff, edges)) / 4

    def __repr__(self):
        return "Formula()"


@pytest.mark.parametrize("coupling", [0, 0.1], ids=["diagonal noise", "matrix noise"])
def test_order_four_at_walls_with_noise_that_depends_on_state_and_time(coupling):
    t, x, y = sp.symbols("t x y", real=True)
    displacement = [sp.sin(3 * t) * x * (1 - x) * sp.exp(y) / 8, t * sp.sin(sp.pi * y) * x / 10]
    noise = sp.Matrix([[(2 + x * y + t) / 8, 0], [coupling * sp.cos(x + y), (2 + sp.sin(3 * x)) / 8]])
    model, density = manufactured(
        t, [x, y], base=(1 + x + 2 * y) * 2 / 5, displacement=displacement, noise=noise
    )
    start, end = (Formula(density.subs(t, time), [x, y]) for time in (0, 0.5))
    coarse, fine = (
        distance(mf.solve(model, start, t_end=0.5, cells=n, box=[(0, 1)] * 2), end) for n in (24, 48)
    )
    assert np.log2(coarse / fine) >= 3.7


def test_pure_transport_round_a_circle():
    law, model = mf.Gaussian(0, 0.2), Circle(rate=0, sigma=0, push=2 * np.pi)
    results = [mf.solve(model, law, t_end=2, cells=n) for n in (48, 96)]
    assert np.log2(distance(results[0], law) / distance(results[1], law)) >= 3.7
    assert_is_a_law(results[1])


@pytest.mark.parametrize("box", [None, [(-4, 5)]])
def test_zero_diffusion_moves_and_does_not_spread(box):
    result = mf.solve(Linear(rate=0, sigma=0, push=1), mf.Gaussian(0, 0.25), t_end=1, cells=128, box=box)
    assert [result.means[-1, 0], result.variances[-1, 0]] == pytest.approx([1, 0.25], abs=1e-6)


def test_variance_is_followed_over_eight_decades():
    model, law = (
        mcbo(mf.Quadratic(1, 2), beta=10, m=4, gamma1=2, gamma2=0.5, sigma=1, decay=1.5),
        ORACLES["Q2"].law,
    )
    grid, exact = mf.solve(model, law, t_end=9, cells=64), mf.exact_flow(model, law, t_end=9)
    assert (exact.variances[-1] / exact.variances[0]).max() < 1e-8
    assert np.abs(grid.variances / exact.variances - 1).max() < 1e-3


@pytest.mark.parametrize("box", [None, [(-6, 7), (-5, 5)]], ids=["window", "box"])
@pytest.mark.parametrize(
    "law", [mf.Gaussian([1, 0], [1, 0]), mf.PointMass([2, 1])], ids=["no momentum", "point"]
)
def test_singular_starts(law, box):
    model = mcbo(mf.Quadratic(), sigma=1)
    grid, exact = mf.solve(model, law, t_end=1, cells=64, box=box), mf.exact_flow(model, law, t_end=1)
    for name in ("means", "variances", "consensus"):
        assert grid[name].values == pytest.approx(exact[name].values, abs=2e-4)
    assert_is_a_law(grid)


def test_a_point_start_on_a_circle_spreads_round_it():
    cosine = {"cosine": lambda model, t, mu: mu.mean(lambda z: jnp.cos(z[0] - 3))}
    result = mf.solve(Circle(rate=0), mf.PointMass(3), t_end=2, cells=96, monitors=cosine)
    assert result.cosine.values == pytest.approx(np.exp(-result.time.values / 2), abs=1e-5)
    assert edges_of(result)[0][[0, -1]] == pytest.approx([-np.pi, np.pi])


def test_the_window_widens_for_heavy_tails():
    result = mf.solve(Herd(), mf.Gaussian(0, 1), t_end=1, cells=128)
    assert result.variances.values[:, 0] == pytest.approx(np.exp(-1.75 * result.time.values), rel=1e-3)


def test_a_rare_far_component_is_not_cut_off():
    law = mf.Mixture([0.999, 0.001], [mf.Gaussian(0, 1), mf.Gaussian(20, 1)])
    result = mf.solve(Linear(), law, t_end=0.5, cells=256)
    assert result.means[-1, 0] == pytest.approx(0.02 * np.exp(-0.5), abs=1e-6)


class Cubic(Linear):
    def drift(self, t, z, field):
        return z - z**3


def test_a_cubic_drift_reaches_its_gibbs_state():
    result = mf.solve(Cubic(), mf.Uniform(-1, 1), t_end=12, cells=96)
    x = np.linspace(-6, 6, 4001)
    weights = np.exp(x**2 - x**4 / 2)
    assert result.variances[-1, 0] == pytest.approx(weights @ x**2 / weights.sum(), rel=1e-3)


class Sudden(Linear):
    def drift(self, t, z, field):
        return jnp.where(t > 0.5, 2.0, 0.0)


def test_a_drift_that_starts_late_is_not_stepped_over():
    result = mf.solve(Sudden(sigma=0), mf.Gaussian(0, 0.25), t_end=1, cells=128, box=[(-4, 5)], times=[1])
    assert result.means[-1, 0] == pytest.approx(1, abs=1e-4)


def test_chosen_walls_hold_the_mass():
    result = mf.solve(Linear(rate=0, push=1), mf.Gaussian(0, 0.04), t_end=10, cells=64, box=[(-1, 1)])
    assert masses_of(result) == pytest.approx(
        np.diff(np.exp(2 * edges_of(result)[0])) / (2 * np.sinh(2)), abs=1e-6
    )
    assert result.means[-1, 0] == pytest.approx(1 / np.tanh(2) - 0.5, abs=1e-5)


def test_matrix_noise():
    exact = final_law(Correlated(), PLANE, 1)
    coarse, fine = (distance(mf.solve(Correlated(), PLANE, t_end=1, cells=n), exact) for n in (48, 96))
    assert np.log2(coarse / fine) >= 3.7


@pytest.mark.parametrize(
    "model", [Linear(sigma=[1, 0.5, 2]), mcbo(mf.Quadratic([1, 0], [[2, 1], [1, 2]]), m=2)]
)
def test_three_and_four_axes(model):
    law = mf.Gaussian([0.5, -0.5, 0, 1][: 3 if isinstance(model, Linear) else 4], 1)
    grid, exact = (
        mf.solve(model, law, t_end=0.1, cells=24, times=[0.1]),
        mf.exact_flow(model, law, t_end=0.1, times=[0.1]),
    )
    assert grid.means.values == pytest.approx(exact.means.values, abs=1e-4)
    assert grid.variances.values == pytest.approx(exact.variances.values, rel=1e-3)
    assert_is_a_law(grid)


MODERATE = {name: strategies.positive(0.3, 3) for name in ("m", "gamma1", "gamma2", "beta")}


@settings(max_examples=15)
@given(
    strategies.momentum_cbo(objective=mf.GaussianWell(), sigma=strategies.positive(0.5, 2), **MODERATE),
    strategies.gaussians(2, size=0.5, variances=(0.1, 0.15))
    | strategies.positive(0.8, 2).map(lambda w: mf.Uniform([-w, -1], [1, w])),
)
def test_mass_and_positivity_in_a_tight_box(model, law):
    assert_is_a_law(mf.solve(model, law, t_end=0.5, cells=48, box=[(-2.2, 2.2)] * 2))


@settings(max_examples=10)
@given(strategies.momentum_cbo(objective=mf.GaussianWell(), sigma=0, **MODERATE), strategies.positive(0.5, 2))
def test_energy_decays_without_noise_from_a_symmetric_start(model, variance):
    law = mf.Gaussian([0, 0], [variance, model.m])
    result = mf.solve(model, law, t_end=0.3, cells=64, monitors={"residual": energy_residual})
    rates = -np.diff(np.log(result.energy)) / np.diff(result.time)
    error = np.abs(result.residual).max().item() / result.energy.min().item() / np.diff(result.time).min()
    assert error < 0.01
    assert rates.min() >= 2 * min(model.gamma1, model.gamma2) - 2 * error - 1e-9
    assert rates.max() <= 2 * max(model.gamma1, model.gamma2) + 2 * error + 1e-9


def test_the_gibbs_mean_is_integrated_below_cell_size():
    model = mcbo(mf.Quadratic(0.3), beta=1000)
    grid, exact = mf.solve(model, PLANE, t_end=0.2, cells=64), mf.exact_flow(model, PLANE, t_end=0.2)
    assert grid.consensus.values == pytest.approx(exact.consensus.values, abs=1e-6)


FAR_PART = mf.Mixture([1 - 1e-5, 1e-5], [mf.Gaussian(0, 1), mf.Gaussian(1e4, 1)])


class Undefined(Linear):
    def noise(self, t, z, field):
        return jnp.sqrt(z)


@pytest.mark.parametrize(
    ("model", "law", "changes", "cause"),
    [
        (
            Linear(rate=5, sigma=0.014),
            mf.Gaussian(0, 0.25),
            {"box": [(-3, 3)]},
            r"needs at least \d,\d\d\d cells",
        ),
        (Linear(), mf.Gaussian(9, 1), {"box": [(-3, 3)]}, "outside box"),
        (Linear(), mf.Gaussian(2, 1), {"box": [(-3, 3)]}, "15.9% of law lies outside box"),
        (Linear(), FAR_PART, {"box": [(-6, 6)]}, "0.001% of law lies outside box"),
        (Linear(), mf.Gaussian(0, 1), {"box": [(3, -3)]}, "low < high"),
        (Circle(), mf.Gaussian(0, 1), {"box": [(0, 1)]}, "period"),
        (Linear(), mf.Gaussian(0, 1), {"cells": 4}, "at least 8"),
        (Linear(), mf.Gaussian([0] * 6, 1), {}, "at most 4 axes.*GB"),
        (Linear(), mf.Gaussian([0] * 3, 1), {"cells": 10_000}, "would need about"),
        (Linear(), mf.Gaussian([0, 0], [[1, 1], [1, 1]]), {}, "slanted"),
        (Undefined(), mf.Gaussian(0, 1), {}, "NaN"),
        (mcbo(mf.Quadratic(), beta=1e9), PLANE, {}, "narrower than"),
        (mcbo(mf.Quadratic(40), beta=100), PLANE, {}, "tail"),
        (mcbo(mf.CappedQuadratic(14), beta=1000), PLANE, {"cells": 24}, "tail"),
    ],
)
def test_what_the_grid_cannot_hold_is_refused(model, law, changes, cause):
    with pytest.raises(ValueError, match=cause):
        mf.solve(model, law, **{"t_end": 2, "cells": 64} | changes)


def test_a_law_that_overflows_is_an_error_that_gives_the_time():
    with pytest.raises(mf.NumericalError, match="t = "):
        mf.solve(Linear(rate=-500), mf.Gaussian(1, 1), t_end=1, cells=48)
