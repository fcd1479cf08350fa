"""Learning from noisy sensors, and the refusal of data that do not fit the model."""

import functools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.signal import lfilter

import meanfield as mf
from meanfield.social import paper_example
from particles.social import EXAMPLE_BEHAVIOUR, Behaviour, Learner, diagnosis, estimator, learn, record
from particles.social.plant import discretise

EXAMPLE = paper_example()
WEIGHTS = EXAMPLE.weights._asdict()
DT, STEPS = 0.05, 8000
TIMES = DT * np.arange(STEPS + 1)
GAIN = np.array([8.0, 5.0])


def noise(shape, memory=0.0, seed=1):
    """Of unit variance, and correlated along the first axis."""
    draws = np.random.default_rng(seed).normal(size=shape)
    return lfilter([np.sqrt(1 - memory**2)], [1, -memory], draws, axis=0)


def simulate(*, replicas=1, white=False, gain=0 * GAIN, sensor=0.0, actuator=None, force=None):
    """The stacked system under feedback from noisy sensors, with what the model leaves out."""
    whole, shape = EXAMPLE.centralised(), (STEPS, replicas, 4)
    F, H, covariance = discretise(whole.A, whole.B, whole.D, DT)
    kicks = np.random.default_rng(0).multivariate_normal(np.zeros(8), covariance, shape[:2])
    inputs = 150 * noise(shape, seed=2) if white else 50 * noise(shape, 0.9, seed=2)
    measured, x = sensor * noise((STEPS + 1, replicas, 4, 2), seed=3), np.zeros((replicas, 4, 2))
    for k, u in enumerate(inputs):
        u -= measured[k] @ gain
        step = x.reshape(-1, 8) @ F.T + (actuator(u) if actuator else u) @ H.T + kicks[k]
        x = step.reshape(x.shape) + (DT * force(k, x) if force else 0)
        measured[k + 1] += x
    return (
        (measured[:, 0], inputs[:, 0]) if replicas == 1 else (measured.swapaxes(0, 1), inputs.swapaxes(0, 1))
    )


@functools.cache
def clean():
    return simulate()


def scores(learned, problem=EXAMPLE):
    exact, errors = problem.solve(), learned.standard_errors
    return np.stack(
        [(learned.K - exact.K) / errors.K, (learned.K_mean - exact.K_mean) / errors.K_mean], axis=-3
    )


def assert_honest(scores, *, tight=True):
    """Each entry's squared scores, over the replicas, are about χ²."""
    low, high = stats.chi2.interval(0.9999, len(scores))
    squares = (scores**2).sum(axis=0)
    assert tight * low < squares.min() <= squares.max() < high


@pytest.mark.parametrize("share", [0, 0.003, 0.03, 0.1])
def test_standard_errors_account_for_the_whole_error_at_any_noise(share):
    times, states, inputs = record(EXAMPLE, EXAMPLE_BEHAVIOUR, t_end=400, dt=DT, seed=0, replicas=48)
    noisy = states + share * states.std(axis=(0, 1, 2)) * noise(states.shape)
    assert_honest(scores(learn(times, noisy, inputs, **WEIGHTS)))


def test_least_squares_alone_would_be_far_off(monkeypatch):
    states, inputs = clean()
    assert np.abs(scores(learn(TIMES, states + noise(states.shape), inputs, **WEIGHTS))).max() < 4
    monkeypatch.setattr(estimator, "SUSPICION", 0)
    monkeypatch.setattr(estimator, "FALSE_REFUSAL", 0)
    assert np.abs(scores(learn(TIMES, states + noise(states.shape), inputs, **WEIGHTS))).max() > 10


def test_needless_instruments_cost_little_accuracy(monkeypatch):
    errors = []
    for suspicion in 0, np.inf:
        monkeypatch.setattr(estimator, "SUSPICION", suspicion)
        errors.append(learn(TIMES, *clean(), **WEIGHTS).standard_errors.K)
    assert not np.array_equal(*errors)
    assert_allclose(*errors, rtol=0.1)


@pytest.mark.parametrize("white", [False, True])
@pytest.mark.parametrize("in_loop", [False, True])
def test_feedback_may_read_the_true_state_or_the_noisy_one(white, in_loop):
    """White exploration cannot tell the two apart, so its standard errors cover both."""
    states, inputs = simulate(replicas=24, white=white, gain=GAIN, sensor=in_loop)
    states += (not in_loop) * noise(states.shape)
    assert_honest(scores(learn(TIMES, states, inputs, **WEIGHTS)), tight=not white)


@pytest.mark.parametrize("seed", range(6))
def test_noisy_generated_plants_are_learned(seed):
    n, m, rng = 1 + seed % 3, 1 + seed % 2, np.random.default_rng(seed)
    A, G, Gamma, D = rng.normal(size=(4, n, n)) / np.sqrt(n)
    B = rng.normal(size=(n, m)) + 3 * np.eye(n, m)
    problem = mf.SocialLQ(A=A - np.eye(n), B=B, G=G / 4, D=D, Q=1, R=1, Gamma=Gamma / 4, n_agents=2 + seed)
    law = problem.replace(R=5).solve()
    times, states, inputs = record(problem, Behaviour(law.K, law.K_mean, 3, 0.5), t_end=400, dt=DT, seed=seed)
    states = states + 0.1 * states.std(axis=(0, 1)) * noise(states.shape)
    assert np.abs(scores(learn(times, states, inputs, **problem.weights._asdict()), problem)).max() < 4


SENSORS = {
    "heavy tails": lambda x: x + np.random.default_rng(1).standard_t(3, x.shape),
    "rounded": np.round,
    "relative": lambda x: x * (1 + 0.1 * noise(x.shape)),
    "unequal": lambda x: x + noise(x.shape) * [[0], [0.3], [1], [2]],
    "shared": lambda x: x + noise(x[:, :1].shape),
    "as large as the state": lambda x: x + 10 * noise(x.shape),
}


@pytest.mark.parametrize("sensor", SENSORS)
def test_any_noise_that_is_independent_between_steps_will_do(sensor):
    states, inputs = clean()
    assert np.abs(scores(learn(TIMES, SENSORS[sensor](states), inputs, **WEIGHTS))).max() < 4


def test_noisy_stretches_may_continue_each_other_or_not():
    states, inputs = clean()
    states, results = states + noise(states.shape), []
    for order in 1, -1:
        learner = Learner(2, 1, **WEIGHTS)
        for k in range(0, STEPS, 5)[::order]:
            learner.observe(TIMES[k : k + 6], states[k : k + 6], inputs[k : k + 5])
        results.append(learner.result())
    assert_allclose(results[0].K, learn(TIMES, states, inputs, **WEIGHTS).K, rtol=1e-7)
    assert np.abs(scores(results[1])).max() < 4


@pytest.mark.parametrize("method", ["value-iteration", "policy-iteration"])
def test_the_papers_least_squares_refuse_noisy_states(method):
    states, inputs = clean()
    learner = Learner(2, 1, **WEIGHTS, method=method)
    learner.observe(TIMES, states + 0.3 * noise(states.shape), inputs)
    for ask in [learner.result, learner.equation] + [learner.history] * (method == "value-iteration"):
        with pytest.raises(mf.NumericalError, match=r"measured with noise.*method='identification'"):
            ask()


def test_instruments_that_predict_too_little_are_refused(monkeypatch):
    states, inputs = clean()
    monkeypatch.setattr(diagnosis, "LEAST_STRENGTH", 1e6)
    with pytest.raises(mf.NumericalError, match="too poorly to serve as instruments"):
        learn(TIMES, states + noise(states.shape), inputs, **WEIGHTS)


def spoiled(states=lambda x: x, inputs=lambda u: u):
    return lambda: (states(clean()[0]), inputs(clean()[1]))


MISFITS = {
    "delay": (spoiled(inputs=lambda u: np.roll(u, -1, axis=0)), "with a delay"),
    "slow sensor": (spoiled(lambda x: lfilter([0.5], [1, -0.5], x, axis=0)), "state that is not recorded"),
    "coloured noise": (spoiled(lambda x: x + noise(x.shape, 0.5)), "correlated in time"),
    "noisy inputs": (spoiled(inputs=lambda u: u + 15 * noise(u.shape)), "recorded with noise"),
    "offset": (spoiled(lambda x: x + 2), "from an equilibrium"),
    "cubic drift": (lambda: simulate(force=lambda k, x: -1e-3 * x**3), "nonlinear"),
    "saturation": (lambda: simulate(actuator=lambda u: np.clip(u, -75, 75)), "saturate"),
    "white saturation": (lambda: simulate(white=True, actuator=lambda u: np.clip(u, -220, 220)), "saturate"),
    "switch": (lambda: simulate(force=lambda k, x: -0.3 * x * (k > STEPS / 2)), "changes during the record"),
    "unlike agents": (lambda: simulate(force=lambda k, x: x * [[-0.3], [0], [0], [0]]), "agents of one kind"),
    "shared actuator": (lambda: simulate(actuator=lambda u: u + 0.3 * u.mean()), "move other agents"),
}


@pytest.mark.parametrize("case", MISFITS)
def test_data_that_do_not_fit_are_refused_with_the_cause(case):
    make, cause = MISFITS[case]
    with pytest.raises(mf.NumericalError, match=f"do not fit the model.*{cause}"):
        learn(TIMES, *make(), **WEIGHTS)


def test_noise_does_not_hide_a_misfit():
    states, inputs = simulate(sensor=0.3, actuator=lambda u: np.clip(u, -50, 50))
    with pytest.raises(mf.NumericalError, match="saturate"):
        learn(TIMES, states, inputs, **WEIGHTS)
