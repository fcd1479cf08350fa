import jax
import jax.numpy as jnp
import numpy as np
import pytest
from cases import Herd, mcbo
from hypothesis import given
from hypothesis import strategies as st

import meanfield as mf
import particles
from meanfield.core.cloud import Cloud
from meanfield.monitors import MassInBall, Moment, consensus, effective_sample_share, evaluate
from verification import strategies

POSITIONS = strategies.vectors(6)
BETAS = strategies.positive(0.01, 1e15)


def gibbs_mean(positions, values, beta, weights=None):
    with jax.enable_x64(True):
        weights = None if weights is None else jnp.array(weights)
        law = Cloud(jnp.array([positions], float), weights, known_values=jnp.array(values, float))
        return float(law.gibbs(beta).mean()[0])


@given(POSITIONS, POSITIONS, BETAS, st.permutations(range(6)), strategies.real(), strategies.positive())
def test_consensus_invariances(positions, values, beta, order, shift, scale):
    x, values = np.array(positions), np.round(np.array(values) * 8) / 8  # so that adding 1e8 is exact
    point = gibbs_mean(x, values, beta)
    assert x.min() - 1e-12 <= point <= x.max() + 1e-12
    assert gibbs_mean(x[order], values[order], beta) == pytest.approx(point, abs=1e-12)
    assert gibbs_mean(x, values + 1e8, beta) == pytest.approx(point, abs=1e-12)
    assert gibbs_mean(x, values * scale, beta / scale) == pytest.approx(point, abs=1e-12)
    assert gibbs_mean(scale * x + shift, values, beta) == pytest.approx(scale * point + shift, abs=1e-11)
    assert gibbs_mean(np.tile(x, 2), np.tile(values, 2), beta) == pytest.approx(point, abs=1e-12)
    assert gibbs_mean(x, values, 0) == pytest.approx(x.mean(), abs=1e-12)


def test_tied_minima_share_the_weight_at_huge_beta():
    assert gibbs_mean([1, 3, 10], [7, 7, 7.001], 1e15) == 2


def test_bad_values_get_no_weight():
    assert gibbs_mean([1, 3, 1e8, 1e8], [0, 0, np.nan, np.inf], 0) == 2
    assert gibbs_mean([1, 3], [5, -1e9], 1e15, weights=[1.0, 0.0]) == 1


@pytest.mark.parametrize(("values", "cause"), [([np.nan, np.inf], "every point"), ([0, -np.inf], "-inf")])
def test_no_usable_value_is_an_error(values, cause):
    with pytest.raises(mf.NumericalError, match=cause):
        gibbs_mean([0, 1], values, 1)


def test_monitors_on_weighted_points():
    model, law = mcbo(mf.Quadratic(), beta=np.log(3) / 2), mf.Samples([[0, 1], [2, 0]], [1, 3])
    assert evaluate(consensus, model, law) == pytest.approx([1])
    assert evaluate(effective_sample_share, model, law) == pytest.approx(0.5**2 / (1 / 4 + 3 / 4 / 9))
    assert evaluate(Moment(4), model, law) == pytest.approx(1 / 4 + 3 / 4 * 16)
    assert evaluate(MassInBall(0.5, centre=2), model, law) == 0.75


@pytest.mark.parametrize("count", [1, 33, 70])
def test_pairwise_sums_equal_the_double_sum(count):
    def interaction(model, t, mu):
        return mu.mean(lambda z: mu.convolve(lambda gap: jnp.exp(-(gap**2)), z))

    x = np.linspace(-1, 2, count)
    expected = np.exp(-(np.subtract.outer(x, x) ** 2)).mean()
    assert evaluate(interaction, Herd(), mf.Samples(x)) == pytest.approx([expected])


@pytest.mark.parametrize(
    "objective",
    [
        mf.Quadratic([1, 2], [[2, 1], [1, 2]]),
        mf.Rastrigin(1),
        mf.Ackley(-1),
        mf.DoubleWell(),
        mf.DoubleWell(-2),
    ],
)
def test_objectives_know_their_minimiser(objective):
    with jax.enable_x64(True):
        best = np.broadcast_to(objective.minimiser, 2)
        others = best + np.random.default_rng(0).normal(size=(999, 2)) * np.logspace(-6, 1, 999)[:, None]
        assert (jax.vmap(objective)(others) > objective(best)).all()


def on_every_engine(monitor, model, law):
    """The monitor at time 0 on the exact flow and on a grid."""
    options = {"t_end": 0, "monitors": {"value": monitor}}
    runs = mf.exact_flow(model, law, **options), mf.solve(model, law, cells=64, **options)
    return [run.value.values[-1] for run in runs]


def test_points_are_private():
    with pytest.raises(AttributeError, match=r"Write mu\.mean"):
        evaluate(lambda model, t, mu: jnp.mean(mu.points**2), Herd(), mf.Samples([0, 1]))


def test_the_effective_share_survives_any_spelling():
    def shares(model, t, mu):
        laws = [
            mu.gibbs(1.0).positions(),
            mu.positions().gibbs(0.25).gibbs(0.75),
            mu.gibbs(0.5).reweighted(lambda x: -(x**2) / 4),
            mu.reweighted(lambda z: -(z.theta**2) / 4).gibbs(0.5),
        ]
        return jnp.array([[law.effective_share, law.variance()[0]] for law in laws])

    model = mcbo(mf.Quadratic())
    for values in on_every_engine(shares, model, mf.Gaussian([0, 0], 1)):
        np.testing.assert_allclose(values, [[np.sqrt(3) / 2, 0.5]] * 4, rtol=1e-4)
    values = evaluate(shares, model, mf.Samples([[0, 1], [2, 0], [1, 1]]))
    np.testing.assert_allclose(values, [values[0]] * 4)


def test_an_observer_sees_every_average_of_every_derived_measure():
    def doubled(law, f, average):
        assert law.observer is None
        return jax.tree.map(jnp.add, average, law.mean(f))

    def averages(mu):
        laws = [mu.positions(), mu.gibbs(1.0), mu.reweighted(lambda z: z.omega).positions()]
        return jnp.array(
            [[law.mean(), law.mean(jnp.cos), law.variance(), law.pairwise(jnp.sin)] for law in laws]
        )

    def ratios(model, t, mu):
        return averages(mu.observed_by(doubled)) / averages(mu)

    np.testing.assert_allclose(evaluate(ratios, mcbo(), mf.Samples([[1, 1], [2, 0]])), 2)


def test_the_density_and_score_of_a_gaussian():
    def local(model, t, mu):
        z = mu.zero._replace(theta=jnp.array([0.73]))
        joint = mu.density(z) * np.sqrt(2 * np.pi)
        return jnp.array([joint, mu.score(z).theta[0], mu.positions().density(z.theta), 1 / mu.size])

    density = np.exp(-(0.73**2) / 2) / np.sqrt(2 * np.pi)
    for values in on_every_engine(local, mcbo(mf.Quadratic()), mf.Gaussian([0, 0], 1)):
        np.testing.assert_allclose(values, [density, -0.73, density, 0], rtol=(14 / 64) ** 4)


def test_complex_averages_keep_their_imaginary_part():
    def waves(model, t, mu):
        law = mu.positions()
        shifted = mu.convolve(lambda r: jnp.exp(-1j * r), jnp.zeros(1))
        return jnp.hstack(
            [law.mean(lambda x: jnp.exp(1j * x)), law.pairwise(lambda x: jnp.exp(1j * x)), shifted]
        )

    model = mcbo(mf.Quadratic())
    for values in on_every_engine(waves, model, mf.Gaussian([1, 0], 1))[1:]:
        np.testing.assert_allclose(values, np.exp(1j - 0.5), rtol=1e-4)
    run = particles.simulate(
        model, mf.PointMass([1, 0]), n=2, t_end=0, dt=1, seed=0, monitors={"waves": waves}
    )
    np.testing.assert_allclose(run.waves, np.exp(1j))


def test_a_complex_drift_or_objective_is_refused():
    options = {"n": 2, "t_end": 1, "dt": 1, "seed": 0}
    for model, name in [(Herd(pull=1j), "drift"), (mcbo(lambda x: 1j * x), "objective")]:
        with pytest.raises(TypeError, match=f"{name} returned complex"):
            particles.simulate(model, mf.Gaussian([0, 0], 1), **options)
