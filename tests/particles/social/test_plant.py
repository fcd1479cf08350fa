"""The sampled plant against the stacked Nn-state system."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.integrate import quad_vec
from scipy.linalg import expm

from meanfield.social import PAPER_START, paper_example
from particles.social import EXAMPLE_BEHAVIOUR, Behaviour, plant, record

EXAMPLE = paper_example()


def integral(function, dt):
    return quad_vec(function, 0, dt, epsrel=1e-12)[0]


@pytest.mark.parametrize("A", [EXAMPLE.A, [[0, 1], [0, 0]], [[-1000, 30], [500, -20]]])
def test_discretisation_matches_quadrature(A):
    A, B, D = np.array(A, float), EXAMPLE.B, EXAMPLE.D
    F, H, covariance = plant.discretise(A, B, D, 0.5)
    assert_allclose(F, expm(0.5 * A), atol=1e-12)
    assert_allclose(H, integral(lambda s: expm(s * A) @ B, 0.5), rtol=1e-9)
    assert_allclose(covariance, integral(lambda s: expm(s * A) @ D @ D.T @ expm(s * A.T), 0.5), rtol=1e-9)


def test_one_long_step_has_the_law_of_the_stacked_system():
    problem, replicas = EXAMPLE.replace(G=5 * EXAMPLE.G - 2 * np.eye(2), D=[[1, 0], [3, 1]]), 40_000
    behaviour = Behaviour(K=[1, 2], K_mean=[3, 0], exploration=5)
    data = record(problem, behaviour, t_end=0.7, dt=1, seed=0, start=PAPER_START, replicas=replicas)
    whole = problem.centralised()
    F, H, covariance = plant.discretise(whole.A, whole.B, whole.D, 0.7)
    before, after = data.states.reshape(replicas, 2, 8).swapaxes(0, 1)
    noise = after - before @ F.T - data.inputs.reshape(replicas, 4) @ H.T
    white = np.linalg.solve(np.linalg.cholesky(covariance), noise.T)
    assert np.abs(white.mean(axis=1)).max() < 4.5 / np.sqrt(replicas)
    assert np.abs(np.cov(white) - np.eye(8)).max() < 4.5 * np.sqrt(2 / replicas)


def test_input_is_feedback_plus_independent_stationary_exploration():
    behaviour = Behaviour(K=[1, 2], K_mean=[3, 0], exploration=5, correlation_time=0.5)
    _, states, inputs = record(
        EXAMPLE, behaviour, t_end=1, dt=0.1, seed=0, start=PAPER_START, replicas=20_000
    )
    mean = states[:, :-1].mean(axis=2, keepdims=True)
    exploration = inputs[..., 0] + (states[:, :-1] - mean) @ [1, 2] + mean @ [3, 0]
    lags = np.abs(np.subtract.outer(np.arange(10), np.arange(10)))
    expected = np.kron(np.exp(-0.1 * lags / 0.5), np.eye(4))
    assert np.abs(np.cov(exploration.reshape(20_000, -1).T / 5) - expected).max() < 5 * np.sqrt(2 / 20_000)


def test_run_depends_on_the_seed_and_not_on_the_pieces(monkeypatch):
    def run(seed):
        return record(EXAMPLE, EXAMPLE_BEHAVIOUR, t_end=2, dt=0.02, seed=seed)

    whole = run(0)
    monkeypatch.setattr(plant, "MOST_STEPS_PER_PIECE", 7)
    for expected, actual in zip(whole, run(0), strict=True):
        assert_allclose(actual, expected, atol=1e-11)
    assert not np.allclose(run(1).states, whole.states)


@pytest.mark.parametrize(("dt", "steps"), [(0.3, 4), (0.1, 10), (5, 1)])
def test_run_ends_at_the_horizon(dt, steps):
    data = record(EXAMPLE, Behaviour(), t_end=1, dt=dt, seed=0, start=PAPER_START)
    assert (len(data.times), len(data.inputs), data.times[-1]) == (steps + 1, steps, 1)
    assert_array_equal(data.states[0], PAPER_START)


def test_new_numbers_compile_nothing():
    record(EXAMPLE, Behaviour(), t_end=1, dt=0.1, seed=0)
    compiled = plant._compiled_run._cache_size()
    record(EXAMPLE.replace(G=0), EXAMPLE_BEHAVIOUR, t_end=3, dt=0.01, seed=1)
    assert plant._compiled_run._cache_size() == compiled


@pytest.mark.parametrize(
    ("problem", "behaviour", "options", "message"),
    [
        (EXAMPLE.replace(A=EXAMPLE.A + np.eye(2)), Behaviour(), {}, "unstable.*the deviations"),
        (EXAMPLE.replace(G=1), Behaviour(), {}, "unstable.*the mean"),
        (EXAMPLE, Behaviour(K=[300, 0]), {}, "unstable.*reduce dt"),
        (EXAMPLE, Behaviour(K=[1, 2, 3]), {}, "K must have shape"),
        (EXAMPLE, Behaviour(), {"start": np.zeros((3, 2))}, "start must have shape"),
        (EXAMPLE, Behaviour(), {"dt": 0}, "dt must be greater than 0"),
        (EXAMPLE.replace(n_agents=1e12), Behaviour(), {}, "would need about"),
    ],
)
def test_run_that_cannot_be_made_is_refused(problem, behaviour, options, message):
    with pytest.raises(ValueError, match=message):
        record(problem, behaviour, **{"t_end": 1, "dt": 0.1, "seed": 0} | options)
