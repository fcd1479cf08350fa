"""The pure iteration: its equations, written out again in NumPy, and its agreement with the simulator."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import meanfield as mf
import particles
from particles.engine import increments
from particles.optimize import CBO, MCBO, AdamCBO, EffectiveSize, Geometric, annealed, paper

KEY = jax.random.key(0)
START = np.random.default_rng(0).normal(size=(7, 3))
DRAWS = np.random.default_rng(1).normal(size=(3, 7))


@pytest.fixture(autouse=True)
def _float64():
    with jax.enable_x64(True):
        yield


def fixed_noise(key, dim, n):
    """The same draws at every step and for every part of the state."""
    return jnp.asarray(np.resize(DRAWS, (dim, n)))


def cost(points):
    return ((points - 1) ** 2).sum(-1)


def iterated(optimizer, start, iterations):
    def iterate(_, state):
        return optimizer.tell(state, cost(optimizer.ask(state)))

    return jax.jit(lambda: jax.lax.fori_loop(0, iterations, iterate, optimizer.init(KEY, start)))()


def gibbs_weights(values, beta):
    weights = np.exp(-beta * (values - values.min()))
    return weights / weights.sum()


OBJECTIVE = mf.Quadratic(1, 2)
MOMENTUM = {"m": 0.7, "gamma1": 0.4, "gamma2": 1.3}


@pytest.mark.parametrize(
    ("kind", "settings", "model"),
    [
        (MCBO, {"scheme": "euler", **MOMENTUM}, mf.MomentumCBO(OBJECTIVE, beta=2, sigma=0.5, **MOMENTUM)),
        (MCBO, MOMENTUM, mf.MomentumCBO(OBJECTIVE, beta=2, sigma=0.5, **MOMENTUM)),
        (CBO, {"pull": 0.8}, mf.AnisotropicCBO(OBJECTIVE, beta=2, sigma=0.5, pull=0.8)),
        (CBO, {"isotropic": True}, mf.CBO(OBJECTIVE, beta=2, sigma=0.5)),
    ],
)
def test_tell_takes_the_simulators_step(kind, settings, model, monkeypatch):
    monkeypatch.setitem(increments.SAMPLERS, "fixed", fixed_noise)
    optimizer = kind(agents=7, beta=2.0, sigma=0.5, dt=0.05, noise=fixed_noise, centred=False, **settings)
    law = mf.Gaussian([0] * 6, np.diag([1] * 3 + [0] * 3)) if kind is MCBO else mf.Gaussian([0] * 3, 1)
    shared = {"n": 7, "dt": 0.05, "seed": 0, "scheme": optimizer.scheme, "increments": "fixed"}
    start, end = (particles.simulate(model, law, t_end=t, **shared).state.values[0] for t in (0, 1))
    state = iterated(optimizer, start[:, :3], 20)
    np.testing.assert_allclose(np.concatenate(jax.tree.leaves(state.points)).T, end, atol=1e-12)


def test_the_recipe_is_the_documented_iteration():
    state = iterated(MCBO(agents=7, beta=2.0, sigma=Geometric(0.4, 0.1, 2), noise=fixed_noise), START, 4)
    theta, omega, xi = START, 0, (DRAWS.T - DRAWS.T.mean(0)) * np.sqrt(7 / 6)
    for sigma in (0.4, 0.2, 0.1, 0.1):
        offset = theta - gibbs_weights(cost(theta), 2) @ theta
        omega = 0.9 * omega - 0.3 * offset + sigma * np.sqrt(0.3) * xi
        theta = theta + omega - offset + sigma * xi
    np.testing.assert_allclose(state.points.theta.T, theta, atol=1e-12)


@pytest.mark.parametrize("method", ["m-cbo", "adam-cbo"])
def test_the_papers_preset_is_the_authors_iteration(method):
    state = iterated(paper(method, agents=7, batch=None, noise=fixed_noise), START / 20, 5)
    theta, omega, first, second, xi = START / 20, 0, 0, 0, DRAWS.T
    for k in range(1, 6):
        weights = gibbs_weights(cost(theta), 100 if method == "adam-cbo" else 1000)
        first = 0.9 * first + 0.1 * weights @ theta
        second = 0.999 * second + 0.001 * weights @ (theta - weights @ theta) ** 2
        offset = theta - first / (1 - 0.9**k)
        if method == "adam-cbo":
            omega += -0.01 * (offset / (second / (1 - 0.999**k) + 1e-3) + omega) + np.sqrt(0.02) * xi
            theta = theta + 0.01 * omega
        else:
            omega += -0.001 * 0.1 * (offset + omega) + np.sqrt(0.001 * 0.1) * xi
            theta = theta + 0.001 * (omega - offset) + np.sqrt(0.001) * xi
    np.testing.assert_allclose(state.points.theta.T, theta, atol=1e-11)


def test_the_papers_schedules_end_where_the_authors_do():
    adam, momentum = paper("adam-cbo"), paper("m-cbo")
    assert [adam.beta(jnp.array(k)) for k in (499, 500)] == pytest.approx([100, 100 / 0.9])
    assert adam.beta(jnp.array(32_999)) < 1e5 < adam.beta(jnp.array(33_000)) == adam.beta(jnp.array(10**6))
    assert momentum.beta(jnp.array(10**6)) == pytest.approx(1.03e5, rel=5e-3)


def test_scale_free_adam_ignores_the_parameters_units():
    @jax.jit
    def final(unit):
        optimizer = AdamCBO(agents=7, sigma=0.1 * unit, beta=1.0)

        def iterate(_, state):
            return optimizer.tell(state, cost(optimizer.ask(state) / unit))

        return jax.lax.fori_loop(0, 3, iterate, optimizer.init(KEY, START * unit)).points.theta / unit

    np.testing.assert_allclose(final(1e-6), final(1.0), atol=1e-12)


@pytest.mark.parametrize(("method", "x64"), [("m-cbo", False), ("m-cbo", True), ("adam-cbo", True)])
def test_float32_parameters_stay_float32_and_converge(method, x64):
    with jax.enable_x64(x64):
        state = iterated(annealed(method, 300, agents=16), jnp.zeros(3, jnp.float32), 300)
    assert state.consensus.dtype == state.points.omega.dtype == jnp.float32
    assert np.abs(np.asarray(state.consensus) - 1).max() < 0.02  # The last sigma.


def told(values, beta):
    optimizer = MCBO(agents=7, sigma=0.1, beta=beta)
    return optimizer.tell(optimizer.init(KEY, START), values)


def test_tied_minima_share_equally_at_huge_beta():
    np.testing.assert_allclose(told([3, 1, 2, 1, 5, 1, 4], 1e15).consensus, START[1::2].mean(0))


@pytest.mark.parametrize("beta", [0.0, EffectiveSize(0.5)])
def test_nan_and_infinity_lose_their_weight_and_are_counted(beta):
    state = told([np.nan, np.inf, 1, 1, 1, 1, 1], beta)
    np.testing.assert_allclose(state.consensus, START[2:].mean(0))
    assert state.excluded == 2
    assert np.isfinite(state.points.theta).all()


@pytest.mark.parametrize(
    ("values", "error", "message"),
    [
        ([np.nan] * 7, mf.NumericalError, "every point"),
        ([-np.inf] + [0] * 6, mf.NumericalError, "-inf"),
        ([0] * 6, ValueError, r"values must have shape \(7,\).*\(6,\)"),
    ],
)
def test_tell_refuses_unusable_values(values, error, message):
    with pytest.raises(error, match=message):
        told(values, 1.0)


@pytest.mark.parametrize("dtype", [jnp.float32, jnp.float64])
def test_beta_gives_the_wanted_effective_size_in_any_units(dtype):
    values = np.append(np.random.default_rng(0).normal(size=63), 1e12)
    for unit in (1e-20, 1, 1e20):
        for lost in (0.03, 0.5, 0.9):
            beta = EffectiveSize(lost).beta(0, jnp.asarray(unit * values, dtype))
            # The bisection finds log beta to 2e-4, and the lost share grows no faster than beta².
            size = 1 / np.sum(gibbs_weights(unit * values, float(beta)) ** 2)
            assert 1 - size / 64 == pytest.approx(lost, rel=1e-3)


def evaluated_agents(iterations, **settings):
    """Who is asked for, among agents that cannot move."""
    optimizer = CBO(agents=7, batch=3, sigma=0.0, beta=1.0, pull=0.0, **settings)

    def iterate(state, _):
        return optimizer.tell(state, jnp.zeros(3)), optimizer.ask(state)[:, 0]

    return np.asarray(jax.lax.scan(iterate, optimizer.init(KEY, np.arange(7)[:, None]), length=iterations)[1])


def test_batches_that_do_not_divide_the_agents_use_each_once_a_sweep():
    sweeps = np.sort(evaluated_agents(7).reshape(3, 7))
    assert (sweeps == np.arange(7)).all()


def test_random_batches_are_uniform_without_repeats():
    batches = evaluated_agents(700, random_batches=True).astype(int)
    assert all(len(set(batch)) == 3 for batch in batches)
    assert len({frozenset(batch) for batch in batches}) == 35
    assert np.abs(np.bincount(batches.ravel()) - 300).max() < 4.5 * np.sqrt(700 * 3 / 7 * 4 / 7)


def test_noise_is_fresh_for_each_part_and_iteration():
    optimizer = MCBO(agents=4000, sigma=1.0, beta=0.0, m=1.0, gamma2=1.0)
    tell = jax.jit(lambda state: optimizer.tell(state, np.zeros(4000)))
    first = tell(jax.jit(lambda: optimizer.init(KEY, np.zeros((4000, 1))))())
    (theta1, omega1), (theta2, omega2) = jax.device_get([first.points, tell(first).points])
    draws = np.concatenate([omega1, theta1 - omega1, omega2 + theta1, theta2 - omega2])
    np.testing.assert_allclose(np.cov(draws), np.eye(4), atol=4.5 * np.sqrt(2 / 4000))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"agents": 0}, "agents must be at least 2"),
        ({"batch": 9}, "batch must be at most agents = 7; got 9"),
        ({"sigma": -1}, "sigma must be at least 0"),
        ({"sigma": Geometric(1, 0, 10)}, "sigma.end must be greater than 0"),
        ({"beta": EffectiveSize(1)}, "lost must be less than 1"),
        ({"smoothing": 1}, "smoothing must be less than 1"),
        ({"scheme": "heun"}, "scheme must be one of"),
        ({"m": 0}, "m must be greater than 0"),
    ],
)
def test_settings_out_of_range_are_named(changes, message):
    with pytest.raises(ValueError, match=message):
        MCBO(agents=7, sigma=0.1, beta=1.0).replace(**changes).validate()


@pytest.mark.parametrize("start", [[], np.zeros((6, 3))])
def test_a_start_of_the_wrong_shape_is_refused(start):
    with pytest.raises(ValueError, match=r"start must have shape \(D,\) or \(7, D\)"):
        MCBO(agents=7, sigma=0.1, beta=1.0).init(KEY, start)
