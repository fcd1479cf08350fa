import jax.numpy as jnp
import numpy as np
import pytest
from cases import ORACLE_TIMES, ORACLES, Circle, Herd, Linear, mcbo, oracle_columns
from hypothesis import given
from scipy.special import ndtr

import meanfield as mf
from meanfield.models.momentum_cbo import energy_residual
from verification import strategies


@pytest.mark.parametrize("name", ORACLES)
def test_oracles(name):
    model, law, rows = ORACLES[name]
    assert oracle_columns(mf.exact_flow(model, law, t_end=5, times=ORACLE_TIMES)) == pytest.approx(
        np.array(rows), abs=1e-9
    )


@pytest.mark.parametrize("beta", [0, 3, 1e6, 1e12])
@pytest.mark.parametrize("start", [1, 300])
def test_quadrature_agrees_with_the_closed_form_at_any_beta(beta, start):
    law = mf.Mixture([1, 2], [mf.Gaussian([start, 0], [1, 0]), mf.Gaussian([start + 1, 1], 0.5)])
    general, closed = (
        mf.exact_flow(mcbo(objective, beta=beta), law, t_end=1, times=[0, 1])
        for objective in (mf.Rastrigin(amplitude=0), mf.Quadratic(hessian=2))
    )
    for name in ("consensus", "means"):
        assert general[name].values == pytest.approx(closed[name].values, abs=1e-8 * start)
    assert general.effective_sample_share.values == pytest.approx(
        closed.effective_sample_share.values, rel=1e-5
    )


def test_a_matrix_hessian_in_two_dimensions():
    hessian, target = np.array([[2, 1], [1, 3]]), np.array([1, -1])
    law = mf.Gaussian([0, 1, 0, 0], [[1, 0.5, 0, 0], [0.5, 2, 0, 0], [0, 0, 1, 0], [0, 0, 0, 0]])
    general = mcbo(lambda x: (x - target) @ hessian @ (x - target) / 2, beta=5)
    first, second = (
        mf.exact_flow(model, law, t_end=0.1, times=[0])
        for model in (general, mcbo(mf.Quadratic(target, hessian), beta=5))
    )
    assert first.consensus.values == pytest.approx(second.consensus.values, abs=1e-8)


@given(
    strategies.momentum_cbo(objective=mf.Quadratic(1), gamma1=strategies.positive(0.1, 5)),
    strategies.gaussians(2),
)
def test_the_energy_identity_has_no_residual(model, law):
    flow = mf.exact_flow(model, law, t_end=0.5, monitors={"residual": energy_residual})
    assert np.abs(flow.residual).max() < 1e-8 * (1 + flow.energy.max())


def test_mass_in_a_ball():
    flow = mf.exact_flow(Linear(), mf.Gaussian(1, 2), t_end=0, monitors={"mass": mf.monitors.MassInBall(0.7)})
    assert flow.mass.item() == pytest.approx(ndtr(-0.3 / 2**0.5) - ndtr(-1.7 / 2**0.5), abs=1e-5)


class CubicLater(Linear):
    def drift(self, t, z, field):
        return -jnp.where(t > 0.5, z**3, z)


@pytest.mark.parametrize(
    ("model", "law"),
    [
        (Herd(), mf.Gaussian(0, 1)),
        (CubicLater(), mf.Gaussian(0, 1)),
        (Circle(), mf.PointMass(0)),
        (Linear(), mf.Uniform(0, 1)),
    ],
)
def test_flows_that_leave_the_gaussians_are_refused(model, law):
    with pytest.raises(ValueError, match=r"no exact flow|must be a Gaussian"):
        mf.exact_flow(model, law, t_end=1)


def test_tied_narrow_wells_are_refused():
    with pytest.raises(mf.NumericalError, match="too narrow"):
        mf.exact_flow(mcbo(mf.DoubleWell(0), beta=1e7), mf.Gaussian([0.3, 0], 1), t_end=1)


def test_an_overflow_is_an_error_that_gives_the_time():
    with pytest.raises(mf.NumericalError, match="t = "):
        mf.exact_flow(Linear(rate=-500), mf.Gaussian(1, 1), t_end=1)
