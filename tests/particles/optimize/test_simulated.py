"""The optimisers' models, scheme and increments, as `simulate` runs them."""

import jax
import numpy as np
import pytest
from scipy.optimize import rosen

import meanfield as mf
import particles

OSCILLATOR = mf.MomentumCBO(mf.Quadratic(), beta=0, m=1, gamma1=0, gamma2=0, sigma=0)
CLOUD = mf.Gaussian([0, 0], 1)


@pytest.mark.parametrize(("kind", "noisy_coordinates"), [(mf.CBO, 3), (mf.AnisotropicCBO, 1)])
def test_first_order_variance_decays_at_its_rate(kind, noisy_coordinates):
    model = kind(mf.Quadratic(), beta=0, sigma=0.4, pull=0.8)
    run = particles.simulate(model, mf.Gaussian([1, 2, 3], 1), n=4000, t_end=1, dt=0.02, seed=0, replicas=16)
    variance = run.variances.sum("component").values
    ratios = variance[:, -1] / variance[:, 0]
    euler = ((1 - 0.8 * 0.02) ** 2 + noisy_coordinates * 0.4**2 * 0.02 * (1 - 1 / 4000)) ** 50
    assert abs(ratios.mean() - euler) < 4.5 * ratios.std(ddof=1) / 4


def oscillated(dt, scheme, t_end=100):
    return particles.simulate(OSCILLATOR, CLOUD, n=50, t_end=t_end, dt=dt, seed=0, scheme=scheme)


def test_the_semi_implicit_scheme_keeps_an_oscillation_that_euler_amplifies():
    # It conserves theta² + omega² - dt theta omega exactly.
    clouds = [oscillated(0.5, "semi-implicit", t_end).state.values[0] for t_end in (0, 100)]
    before, after = (np.sum(np.cov(cloud.T) * [[1, -0.25], [-0.25, 1]]) for cloud in clouds)
    assert after == pytest.approx(before, rel=1e-12)
    with pytest.raises(mf.NumericalError, match="unstable"):
        oscillated(0.5, "euler")


def test_the_semi_implicit_scheme_is_refused_past_its_own_limit():
    with pytest.raises(mf.NumericalError, match="unstable"):
        oscillated(2.5, "semi-implicit", t_end=25)


def test_centred_increments_spread_the_cloud_and_leave_its_mean():
    class Diffusion(mf.CBO):
        def noise(self, t, z, field):
            return 1.0

    shared = {"t_end": 1, "dt": 0.1, "seed": 0, "increments": "centred"}
    model, law = Diffusion(mf.Quadratic(), beta=0, sigma=0, pull=0), mf.PointMass([2.0])
    run = particles.simulate(model, law, n=2, replicas=2000, **shared)
    np.testing.assert_allclose(run.means, 2, atol=1e-14)
    assert abs(run.variances[:, -1].mean() - 1) < 4.5 * np.sqrt(2 / 2000)
    with pytest.raises(ValueError, match="at least 2 particles"):
        particles.simulate(model, law, n=1, **shared)


def test_rosenbrock_is_scipys_shifted():
    x, shift = np.random.default_rng(0).normal(size=(2, 5))
    with jax.enable_x64(True):
        assert float(mf.Rosenbrock()(x)) == pytest.approx(rosen(x), rel=1e-13)
        assert float(mf.Rosenbrock(shift)(x)) == pytest.approx(rosen(x - shift + 1), rel=1e-13)
    with pytest.raises(ValueError, match="at least 2 coordinates"):
        mf.Rosenbrock()(np.zeros(1))
