"""Sweeps, success rates and gradients, on a model with closed forms."""

import numpy as np
import pytest
import xarray
from cases import Linear, compilations
from scipy.stats import binomtest, norm

import meanfield as mf
import particles

LAW = mf.Gaussian(0, 1)


class Herd(mf.Model):
    pull: float = 1.0
    sigma: float = 0.5

    def field(self, z, mu):
        return mu.mean()

    def drift(self, t, z, field):
        return -self.pull * (z - field)

    def noise(self, t, z, field):
        return self.sigma

    def validate(self):
        if self.sigma < 0:
            raise ValueError("sigma must not be negative.")


def variance(pull, sigma, t=1):
    return np.exp(-2 * pull * t) + sigma**2 * (1 - np.exp(-2 * pull * t)) / (2 * pull)


def by_pull(f):
    return f(1 + 1e-20j).imag * 1e20


def test_a_sweep_is_labelled_and_compiles_its_model_once():
    options = {"t_end": 1, "monitors": {"cube": lambda model, t, mu: mu.mean(lambda z: z**3)}}
    mf.exact_flow(Herd(), LAW, **options)
    with compilations() as seen:
        runs = mf.sweep(
            mf.exact_flow, Herd(), LAW, {"pull": [2, 1], "sigma": np.array([0.1, 0.7, 1])}, **options
        )
    assert not seen
    assert runs.variances.dims == ("pull", "sigma", "time", "component")
    np.testing.assert_allclose(runs.variances[..., -1, 0], variance(runs.pull, runs.sigma), rtol=1e-9)


def test_gradients_on_the_exact_flow_also_at_a_parameters_limit():
    slopes = mf.gradient(mf.exact_flow, Herd(sigma=0), LAW, of="variances", wrt=["pull", "sigma"], t_end=1)
    exact = [by_pull(lambda pull: variance(pull, 0)), 0]
    assert (abs(slopes.gradient[:, -1, 0] - exact) <= slopes.step_error[:, -1, 0] + 1e-8).all()
    assert slopes.step_error.max() < 1e-3
    assert [line.get_label() for line in mf.plots.sensitivities(slopes).lines] == ["pull", "sigma"]


def test_particles_differentiate_a_monitor_with_a_jump():
    options = {"n": 4096, "replicas": 32, "t_end": 1, "dt": 0.05, "scheme": "heun", "seed": 0}
    monitors = {"near": mf.monitors.MassInBall(0.5)}
    slopes = mf.gradient(particles.simulate, Herd(), LAW, of="near", wrt="pull", monitors=monitors, **options)
    last, v = slopes.isel(parameter=0, time=-1), variance(1, 0.5)
    exact = -norm.pdf(0.5 / v**0.5) * 0.5 / v**1.5 * by_pull(lambda pull: variance(pull, 0.5))
    assert abs(last.gradient - exact) < 4 * last.standard_error + last.step_error < exact / 4


def test_success_rates_have_exact_intervals_and_are_drawn():
    wins = xarray.DataArray([[0, 7], [20, 1]], {"beta": [1, 2], "n": [10, 20]})
    rates = mf.success_rate(xarray.DataArray(np.arange(20), dims="replica") < wins, level=0.9)
    for cell in np.ndindex(2, 2):
        interval = binomtest(int(wins[cell]), 20).proportion_ci(0.9)
        assert [rates.low[cell], rates.high[cell]] == pytest.approx(list(interval))
    assert mf.plots.success_diagram(rates).images[0].get_array().tolist() == [[0, 0.35], [1, 0.05]]
    assert mf.plots.success_diagram(rates.sel(n=20)).get_xlabel() == "beta"


@pytest.mark.parametrize(
    ("over", "message"),
    [
        ({}, "over must map"),
        ({"push": [1]}, "has only"),
        ({"pull": []}, "non-empty"),
        ({"pull": [1, 1]}, "different"),
        ({"pull[0]": [1]}, "has shape"),
    ],
)
def test_bad_sweeps_are_refused(over, message):
    with pytest.raises((ValueError, TypeError), match=message):
        mf.sweep(mf.exact_flow, Herd(), LAW, over, t_end=1)


def test_sweeps_over_the_step_and_the_horizon():
    model, law, options = Linear(sigma=0), mf.PointMass(1), {"n": 1, "seed": 0}
    by_step = mf.sweep(
        particles.simulate, model, law, {"dt": np.array([0.1, 0.05, 0.01])}, t_end=0.7, **options
    )
    assert by_step.means.sel(time=0.7).values.ravel() == pytest.approx([0.9**7, 0.95**14, 0.99**70])
    assert by_step.means.sel(dt=[0.1, 0.05]).dropna("time").sizes["time"] == 8
    by_end = mf.sweep(particles.simulate, model, law, {"t_end": [1, 2]}, dt=0.01, **options)
    assert by_end.means.sel(time=1).values.ravel() == pytest.approx([0.99**100] * 2)
