"""Where the grid could be wrong without showing it, it is right or refuses."""

import jax.numpy as jnp
import numpy as np
import pytest
from cases import Herd, Linear

import meanfield as mf
from meanfield.monitors import MassInBall, Moment

LINE = mf.Gaussian(0, 1)


def test_every_step_is_recorded():
    result = mf.solve(Linear(), LINE, t_end=1, cells=48, times="steps")
    assert result.sizes["time"] == result.attrs["steps"]  # The first step has length 0.
    assert result.variances.values[:, 0] == pytest.approx((1 + np.exp(-2 * result.time.values)) / 2, abs=1e-4)


def test_a_long_run_skips_only_steps_that_interpolation_recovers():
    result = mf.solve(Linear(push=1), LINE, t_end=200, cells=48, times="steps")
    assert result.sizes["time"] < result.attrs["steps"] / 2
    times = np.linspace(0, 200, 9001)[200:]
    assert result.means.interp(time=times).values[:, 0] == pytest.approx(1 - np.exp(-times), abs=1e-5)


def test_a_run_that_needs_too_many_steps_ends_early():
    with pytest.raises(mf.NumericalError, match=r"After [\d]{1,3} steps.*max_steps is 2,000"):
        mf.solve(Linear(), LINE, t_end=1e4, cells=48, max_steps=2000)
    steps = mf.solve(Linear(), mf.PointMass(0), t_end=1, cells=48).attrs["steps"]
    mf.solve(Linear(), mf.PointMass(0), t_end=1, cells=48, max_steps=steps)
    with pytest.raises(mf.NumericalError, match="max_steps"):
        mf.solve(Linear(), mf.PointMass(0), t_end=1, cells=48, max_steps=steps - 1)


class Shell(Linear):
    """Each particle is pushed by the density at a distance `at` behind it."""

    at: float = 1.0
    width: float = 0.02
    spelling: str = "convolve"

    def kernel(self, r):
        return jnp.exp(-(((r - self.at) / self.width) ** 2) / 2) / (self.width * np.sqrt(2 * np.pi))

    def field(self, z, mu):
        if self.spelling == "convolve":
            return mu.convolve(self.kernel, z)
        return getattr(mu, self.spelling)(lambda y: self.kernel(z - y))

    def drift(self, t, z, field):
        return field


@pytest.mark.parametrize("spelling", ["convolve", "pairwise", "mean"])
def test_a_narrow_kernel_is_refused_wherever_its_peak_lies(spelling):
    for at in (0, 14 / 48, 1.0, -2.3):
        with pytest.raises(mf.NumericalError, match="narrower than a cell"):
            mf.solve(Shell(at=at, spelling=spelling), LINE, t_end=1, cells=48)


def test_a_resolved_kernel_away_from_zero_is_right():
    speed = mf.solve(Shell(width=0.3, sigma=0), LINE, t_end=1e-3, cells=48).means[-1, 0] / 1e-3
    assert speed == pytest.approx(np.exp(-1 / (2 * 2.09)) / np.sqrt(2 * np.pi * 2.09), rel=1e-3)


def test_the_window_widens_for_an_average_that_lives_in_the_tails():
    growth = {"growth": lambda model, t, mu: mu.mean(lambda z: jnp.exp(5 * z[0])), "ball": MassInBall(1, 7.5)}
    result = mf.solve(Linear(), LINE, t_end=0, cells=256, monitors=growth)
    assert result.growth.item() == pytest.approx(np.exp(12.5), rel=1e-3)


def test_a_moment_of_heavy_tails_is_refused():
    with pytest.raises(mf.NumericalError, match="tails"):
        mf.solve(Herd(), LINE, t_end=1, cells=128, monitors={"eighth": Moment(8)})


@pytest.mark.parametrize(("at", "sigma"), [(1e6, 1), (0, 1e-10)])
def test_the_width_of_a_point_start_does_not_show(at, sigma):
    result = mf.solve(Linear(rate=0, sigma=sigma), mf.PointMass(at), t_end=1, cells=48, times=[1])
    assert result.variances.item() == pytest.approx(sigma**2, rel=1e-4, abs=0)


def test_a_point_without_noise_stays_one_or_is_refused():
    assert mf.solve(Linear(sigma=0), mf.PointMass(1), t_end=1, cells=48).variances.max() < 1e-11
    with pytest.raises(mf.NumericalError, match="single starting value"):
        mf.solve(Linear(rate=-20, sigma=0), mf.PointMass(0), t_end=1, cells=48)
