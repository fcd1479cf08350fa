"""The learners on exact data, on noisy data, and on data that they must refuse."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.linalg import matrix_norm
from numpy.testing import assert_allclose
from scipy import stats
from scipy.linalg import solve_discrete_are

import meanfield as mf
from meanfield.social import PAPER_START, Printed, paper_example
from particles.social import EXAMPLE_BEHAVIOUR, Behaviour, Learner, explore, learn, online, record
from particles.social.plant import discretise

EXAMPLE = paper_example()
EXACT = EXAMPLE.solve()
WEIGHTS = EXAMPLE.weights._asdict()
METHODS = ["identification", "value-iteration", "policy-iteration"]
LEARNERS = [{"method": method} for method in METHODS] + [
    {"method": "value-iteration", "agent": 1},
    {"method": "value-iteration", "agent": 1, "unseparable": True},
    {"method": "policy-iteration", "unseparable": True},
]
NAMES = ["P", "Pi", "K", "K_mean"]


def error(learned, exact, name):
    truth = getattr(exact, name)
    return np.sqrt(np.mean(matrix_norm(getattr(learned, name) - truth) ** 2)) / matrix_norm(truth)


def worst_error(learned, exact=EXACT):
    return max(error(learned, exact, name) for name in NAMES)


def noiseless(dt=0.05, **options):
    return explore(EXAMPLE.replace(D=0), EXAMPLE_BEHAVIOUR, t_end=20, dt=dt, seed=0, **options).result()


def stepped(problem, control, steps, dt=0.02):
    """A record from the stacked system, for behaviours that the plant refuses or does not offer."""
    rng, whole = np.random.default_rng(0), problem.centralised()
    F, H, covariance = discretise(whole.A, whole.B, whole.D, dt)
    states, inputs = [np.array(PAPER_START, float)], []
    for noise in rng.multivariate_normal(np.zeros(8), covariance, steps):
        inputs.append(control(states[-1], rng))
        states.append((F @ states[-1].ravel() + H @ inputs[-1] + noise).reshape(4, 2))
    return dt * np.arange(steps + 1), states, inputs


@pytest.fixture(scope="module")
def data():
    return record(EXAMPLE, EXAMPLE_BEHAVIOUR, t_end=400, dt=0.05, seed=0, start=PAPER_START)


@pytest.mark.parametrize("options", LEARNERS, ids=str)
def test_noiseless_data_give_the_exact_solution(options):
    assert worst_error(noiseless(**options)) < 1e-7


@pytest.mark.parametrize(("derivative", "order"), [("left", 1), ("trapezoid", 2)])
def test_bias_has_its_order(derivative, order):
    coarse, fine = (
        error(noiseless(dt, method="policy-iteration", derivative=derivative), EXACT, "P")
        for dt in (0.02, 0.01)
    )
    assert np.log2(coarse / fine) == pytest.approx(order, rel=0.02)


def test_left_sums_solve_the_discrete_riccati_equation():
    F, H, _ = discretise(EXAMPLE.A, EXAMPLE.B, EXAMPLE.D, 0.05)
    expected = solve_discrete_are(F, H, 0.05 * EXAMPLE.Q, 0.05 * EXAMPLE.R)
    assert_allclose(noiseless(method="value-iteration", derivative="left").P, expected, rtol=1e-7)


@settings(max_examples=8)
@given(st.sampled_from([(1, 1), (3, 2), (6, 3)]), st.floats(-3, 3), st.integers(0, 2**32))
def test_defaults_need_no_tuning_on_random_unstable_plants(sizes, exponent, seed):
    (n, m), scale, rng = sizes, 10**exponent, np.random.default_rng(seed)
    A, G, Gamma = rng.normal(size=(3, n, n)) / np.sqrt(n)
    A += (0.3 - np.linalg.eigvals(A).real.max()) * np.eye(n)
    B = rng.normal(size=(n, m)) + 2 * np.eye(n, m)
    problem = mf.SocialLQ(A=A, B=B, G=G / 4, D=0, Q=scale, R=scale, Gamma=Gamma / 4, n_agents=3)
    other = problem.replace(R=3 * scale).solve()
    behaviour = Behaviour(other.K, other.K_mean, exploration=1, correlation_time=0.3)
    for method in METHODS:
        learned = explore(problem, behaviour, t_end=100, dt=0.05, seed=0, method=method).result()
        assert worst_error(learned, problem.solve()) < 1e-5


@pytest.fixture(scope="module")
def study():
    """Identification, Algorithm 1 and Algorithm D1 on the same 64 runs."""
    run = {"t_end": 400, "dt": 0.05, "seed": 0, "replicas": 64, "update_every": 40}
    return [explore(EXAMPLE, EXAMPLE_BEHAVIOUR, **run, **LEARNERS[i]).result(max_error=1) for i in (0, 3, 4)]


def test_standard_errors_account_for_the_whole_error(study):
    for learned in study:
        for name in NAMES:
            scores = (getattr(learned, name) - getattr(EXACT, name)) / getattr(learned.standard_errors, name)
            # Each score is about Student's t with 62 degrees of freedom.
            low, high = np.array(stats.chi2.interval(0.9999, 64)) * 62 / 60
            assert low < (scores**2).sum(axis=0).min() <= (scores**2).sum(axis=0).max() < high


def test_default_learner_is_the_most_accurate(study):
    default, algorithm_1, algorithm_d1 = (
        np.hypot(error(r, EXACT, "P"), error(r, EXACT, "Pi")) for r in study
    )
    assert 1.5 * default < algorithm_1 < algorithm_d1


def test_online_iterates_keep_up_with_the_data(study):
    for learned in study[1:]:
        history = learned.history
        assert history.times[-1] == 400
        assert history.P.shape == (64, len(history.times), 2, 2)
        lag = np.sqrt(np.mean(matrix_norm(history.Pi[:, -1] - learned.Pi) ** 2)) / matrix_norm(EXACT.Pi)
        assert 0 < lag < error(learned, EXACT, "Pi") / 2


@pytest.mark.parametrize("method", METHODS)
def test_agents_that_only_want_to_agree_learn_to_leave_the_mean_alone(data, method):
    assert not learn(*data, **WEIGHTS | {"Gamma": 1}, method=method).K_mean.any()


def test_printed_rule_runs_online(data):
    history = learn(*data, **WEIGHTS, method="value-iteration", rule=Printed(), update_every=10).history
    restarts = np.count_nonzero(matrix_norm(history.P) == 0)
    assert restarts >= np.floor(matrix_norm(EXACT.P))
    assert_allclose(history.P[-1], EXACT.P, rtol=0.15)


def test_unstable_plant_is_learned_under_a_behaviour_gain():
    problem = EXAMPLE.replace(A=EXAMPLE.A + 0.8 * np.eye(2))
    data = record(problem, Behaviour([8, 5], None, 50, 0.5), t_end=400, dt=0.05, seed=0)
    for method in METHODS:
        learned = learn(*data, **WEIGHTS, method=method, K=[8, 5])
        assert (np.abs(learned.Pi - problem.solve().Pi) < 4 * learned.standard_errors.Pi).all()
    with pytest.raises(mf.NumericalError, match="must start from a stabilising gain"):
        learn(*data, **WEIGHTS, method="policy-iteration")


@pytest.mark.parametrize("method", METHODS)
def test_pieces_give_the_same_result_as_the_whole(data, method):
    learner = Learner(2, 1, **WEIGHTS, method=method)
    for first in range(0, len(data.inputs), 777):
        times, states = (array[first : first + 778] for array in data[:2])
        learner.observe(times, states, data.inputs[first : first + 777])
    whole = learn(*data, **WEIGHTS, method=method)
    assert worst_error(learner.result(), whole) < 1e-7
    assert_allclose(learner.result().standard_errors.K, whole.standard_errors.K, rtol=1e-5)


@pytest.mark.parametrize("method", METHODS)
def test_units_of_the_data_do_not_matter(data, method):
    """States in millionths, and inputs as lists without their last axis."""
    inputs = data.inputs[..., 0].tolist()
    scaled = learn(data.times, 1e6 * data.states, inputs, **WEIGHTS | {"Q": 1e-12 * EXAMPLE.Q}, method=method)
    assert_allclose(1e12 * scaled.P, learn(*data, **WEIGHTS, method=method).P, rtol=1e-6)


def test_memory_does_not_grow_with_the_data(monkeypatch):
    monkeypatch.setattr(online, "MOST_SAVED", 16)
    learner, held = Learner(2, 1, **WEIGHTS, method="value-iteration", update_every=500), []
    runs = [record(EXAMPLE, EXAMPLE_BEHAVIOUR, t_end=400, dt=0.05, seed=seed) for seed in range(16)]
    tracemalloc.start()
    for stretches in runs[:2], runs[2:]:
        for stretch in stretches:
            learner.observe(*stretch)
        held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert held[1] < 1.5 * held[0]
    assert len(learner.history().times) <= 16


def test_observed_costs_replace_the_weights_and_must_be_the_split_ones(data):
    split = EXAMPLE.weights.split_cost(data.states[:-1], data.inputs)
    learned = learn(*data, costs=split, method="value-iteration")
    assert (np.abs(learned.P - EXACT.P) < 4 * learned.standard_errors.P).all()
    assert_allclose(learn(*data, **WEIGHTS, costs=split, method="value-iteration").P, learned.P)
    own = EXAMPLE.weights.running_cost(data.states[:-1], data.inputs)
    with pytest.raises(ValueError, match="not the agent's own cost"):
        learn(*data, **WEIGHTS, costs=own, method="value-iteration")


def exploring(states, rng):
    return 50 * rng.normal(size=4)


UNLEARNABLE = {
    "no input": (EXAMPLE, lambda states, rng: np.zeros(4), 2000, "excitation"),
    "feedback alone": (EXAMPLE, lambda states, rng: -states @ [1.4, 0.9], 2000, "excitation"),
    "shared noise": (EXAMPLE, lambda states, rng: np.full(4, 50 * rng.normal()), 2000, "excitation"),
    "faint noise": (EXAMPLE, lambda states, rng: 0.1 * rng.normal(size=4), 2000, "excitation"),
    "one sample": (EXAMPLE, exploring, 1, "more samples"),
    "unstable": (EXAMPLE.replace(A=EXAMPLE.A + np.eye(2)), exploring, 5000, "unstable"),
    "overflowing": (EXAMPLE.replace(A=EXAMPLE.A + 6 * np.eye(2)), exploring, 5000, "unstable"),
    "not stabilisable": (EXAMPLE.replace(A=np.diag([1, -1]), B=[0, 1], G=0), exploring, 2000, "stabilisable"),
}


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("case", UNLEARNABLE)
def test_data_that_cannot_give_the_answer_are_refused(case, method):
    problem, control, steps, cause = UNLEARNABLE[case]
    with pytest.raises(mf.NumericalError, match=cause):
        learn(*stepped(problem, control, steps), **WEIGHTS, method=method)


def test_samples_too_far_apart_are_refused():
    with pytest.raises(mf.NumericalError, match="too far apart"):
        learn(*record(EXAMPLE, EXAMPLE_BEHAVIOUR, t_end=1000, dt=1, seed=0), **WEIGHTS)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda d: {"states": d.states[:, :1], "inputs": d.inputs[:, :1]}, "one agent"),
        (lambda d: {"times": d.times**1.1}, "uneven steps"),
        (lambda d: {"times": d.times[::-1]}, "times must increase"),
        (lambda d: {"times": d.times[1:]}, "times must have shape"),
        (lambda d: {"states": np.where(d.states > 30, np.nan, d.states)}, "states must be finite"),
        (lambda d: {"inputs": d.inputs + np.inf}, "inputs must be finite"),
        (lambda d: {"states": d.states[0]}, "states must have shape"),
        (lambda d: {"inputs": d.inputs[1:]}, r"inputs must have shape \(8000, 4, m\)"),
        (lambda d: {"Q": np.eye(3)}, "Q must have shape"),
        (lambda d: {"Gamma": None}, "Gamma is missing"),
        (lambda d: {"agent": 4}, "agent must be less than"),
        (lambda d: {"method": "newton"}, "method must be one of"),
        (lambda d: {"costs": d.inputs[..., 0]}, "Observed costs need method"),
        (lambda d: {"costs": d.times, "method": "value-iteration"}, "costs must have shape"),
        (lambda d: {"max_error": 1e-3}, "standard error of P"),
    ],
)
def test_bad_argument_is_named(data, spoil, message):
    with pytest.raises(ValueError, match=message):
        learn(**data._asdict() | WEIGHTS | spoil(data))


def test_later_pieces_must_match_the_first(data):
    learner = Learner(2, 1, **WEIGHTS)
    with pytest.raises(ValueError, match="no data yet"):
        learner.result()
    learner.observe(*data)
    with pytest.raises(ValueError, match="keep the earlier step"):
        learner.observe(2 * data.times, data.states, data.inputs)
    with pytest.raises(ValueError, match=r"\(4, 2, 1\); got \(3, 2, 1\)"):
        learner.observe(data.times, data.states[:, :3], data.inputs[:, :3])


def test_times_in_single_precision_count_as_even():
    problem = paper_example()
    times, *data = record(problem, EXAMPLE_BEHAVIOUR, t_end=600, dt=0.02, seed=0)
    single, double = (learn(t, *data, **problem.weights._asdict()) for t in (np.float32(times), times))
    assert np.allclose(single.P, double.P)
    with pytest.raises(ValueError, match="rule must be"):
        learn(times, *data, **problem.weights._asdict(), rule=Printed())
