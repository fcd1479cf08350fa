"""SocialLQ against independent values: 40-digit solutions, the stacked system, and closed forms."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import solve_continuous_are, solve_continuous_lyapunov

import meanfield as mf
from meanfield.social import paper_example
from meanfield.social.riccati import unstabilisable_modes

EXAMPLE = paper_example()
METHODS = ["schur", "value-iteration"]


def regulator(A, B, Q, R=1):
    return mf.SocialLQ(A=A, B=B, G=0, D=1, Q=Q, R=R, Gamma=0, n_agents=2)


def general_problem(n_agents):
    rng = np.random.default_rng(0)
    A, G, Gamma = rng.normal(size=(3, 3, 3))
    B, D = rng.normal(size=(2, 3, 2))
    R = [[2, 0.5], [0.5, 1]]
    return mf.SocialLQ(A=A, B=B, G=G, D=D, Q=np.diag([1, 2, 3]), R=R, Gamma=Gamma, n_agents=n_agents)


@pytest.mark.parametrize("method", METHODS)
def test_example_matches_a_solution_refined_in_40_digits(method):
    solution = EXAMPLE.solve(method)
    assert_allclose(solution.P, [[7.180384389, 3.405844751], [3.405844751, 4.856253034]], rtol=2e-8)
    assert_allclose(solution.Pi, [[11.741267345, 5.568314274], [5.568314274, 7.438572159]], rtol=2e-8)
    assert_allclose(solution.K, [[1.421329082, 0.933435403]], rtol=2e-8)
    assert_allclose(solution.K_mean, [[2.324067917, 1.486016057]], rtol=2e-8)
    assert solution.cost == pytest.approx(326.063493012, rel=2e-8)


@pytest.mark.parametrize("n_agents", [1, 2, 5])
def test_solution_is_that_of_the_stacked_system(n_agents):
    problem = general_problem(n_agents)
    solution, whole = problem.solve(), problem.centralised()
    X = solve_continuous_are(whole.A, whole.B, whole.Q, whole.R)
    average = np.full((n_agents, n_agents), 1 / n_agents)
    expected = np.kron(np.eye(n_agents) - average, solution.P) + np.kron(average, solution.Pi)
    assert_allclose(X, expected, atol=1e-8 * np.abs(X).max())
    assert solution.cost == pytest.approx(np.trace(whole.D.T @ X @ whole.D))


def test_cost_of_a_law_is_the_running_cost_under_its_stationary_covariance():
    problem = general_problem(3)
    other, whole = problem.replace(R=0.3).solve(), problem.centralised()
    average = np.full((3, 3), 1 / 3)
    gain = np.kron(np.eye(3) - average, other.K) + np.kron(average, other.K_mean)
    covariance = solve_continuous_lyapunov(whole.A - whole.B @ gain, -whole.D @ whole.D.T)
    points = np.linalg.cholesky(covariance).T  # their outer products sum to the covariance
    states, inputs = points.reshape(-1, 3, 3), (-points @ gain.T).reshape(-1, 3, 2)
    cost = problem.cost(other.K, other.K_mean)
    assert cost == pytest.approx(problem.weights.running_cost(states, inputs).sum())
    assert cost == pytest.approx(problem.weights.split_cost(states, inputs).sum())
    assert cost == pytest.approx(whole.cost(gain))
    assert cost > problem.solve().cost


def test_unstable_law_costs_infinity_unless_it_acts_on_nobody():
    assert EXAMPLE.cost([-20, -20]) == math.inf
    assert EXAMPLE.replace(n_agents=1).cost([-20, -20], 0) == EXAMPLE.replace(n_agents=1).cost(0)


@pytest.mark.parametrize("method", METHODS)
def test_agents_that_only_want_to_agree_leave_the_mean_alone(method):
    solution = EXAMPLE.replace(Gamma=1).solve(method)
    assert not solution.Pi.any()
    assert_allclose(solution.P, EXAMPLE.solve().P, rtol=1e-7)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("speed", [1e-4, 1, 1e6])
def test_badly_scaled_double_integrator(method, speed):
    root = math.sqrt(1 + 2 * speed)
    solution = regulator([[0, speed], [0, 0]], [0, 1], Q=1).solve(method)
    assert_allclose(solution.P, [[root / speed, 1], [1, root]], rtol=1e-5)


@pytest.mark.parametrize("method", METHODS)
def test_plant_without_inputs_gives_the_lyapunov_solution(method):
    assert regulator(A=-2, B=0, Q=3).solve(method).P.item() == pytest.approx(0.75)


def test_plain_input_gives_the_same_problem():
    plain = mf.SocialLQ(A=[[0, 1], [0, 0]], B=[0, 1], G=0, D=2, Q=3, R=[1], Gamma=0.5, n_agents=1e2)
    identity = np.eye(2)
    clean = plain.replace(B=[[0.0], [1.0]], G=0 * identity, D=2 * identity, Q=3 * identity, n_agents=100)
    assert plain.solve().cost == clean.replace(R=[[1.0]], Gamma=identity / 2).solve().cost


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"A": [[1, 2, 3], [4, 5, 6]]}, r"A must have shape \(2, 2\); got \(2, 3\)"),
        ({"A": []}, "A must have shape"),
        ({"B": [1, 2, 3]}, "B must have shape"),
        ({"D": [1, np.nan]}, "D must be finite"),
        ({"Q": [[1, 0], [0, -1]]}, "Q must be positive semidefinite.*indefinite"),
        ({"Q": [[1, 1], [0, 1]]}, "Q must be symmetric"),
        ({"R": 0}, "R must be positive definite"),
        ({"R": np.eye(2)}, "R must have shape"),
        ({"n_agents": 0}, "n_agents must be at least 1"),
    ],
)
def test_bad_argument_is_named(change, message):
    with pytest.raises(ValueError, match=message):
        EXAMPLE.replace(**change)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"A": np.diag([1, -1]), "B": [0, 1]}, r"\(A, B\) is not stabilisable"),
        ({"A": -np.eye(2), "G": np.diag([2, 0]), "B": [0, 1]}, r"\(A \+ G, B\) is not stabilisable"),
        ({"A": np.diag([0, -1]), "Q": np.diag([0, 1])}, r"\(A, Q\) is not detectable"),
        ({"G": 1, "Gamma": 1}, r"\(A \+ G, .*\) is not detectable"),
    ],
)
def test_failed_assumption_is_named(method, change, message):
    with pytest.raises(ValueError, match=message):
        EXAMPLE.replace(**change).solve(method)


@pytest.mark.parametrize("jordan", [False, True])
def test_mode_hidden_by_a_rotation_is_found_only_if_unstable(jordan):
    rng = np.random.default_rng(0)
    for _ in range(50):
        A = np.triu(rng.normal(size=(4, 4)), 1 if jordan else 0)
        A[3, 3] = 0
        turn = np.linalg.qr(rng.normal(size=(4, 4)))[0]
        A, B = turn @ A @ turn.T, turn @ np.array([[1.0], [1.0], [1.0], [0.0]])
        with pytest.raises(ValueError, match="not stabilisable"):
            regulator(A + 0.5 * np.eye(4), B, Q=1).solve()
        assert not unstabilisable_modes(A - 0.5 * np.eye(4), B)


def test_an_undamped_oscillation_costs_infinity():
    problem = mf.SocialLQ(A=[[2, 5], [-1, -2]], B=1, G=0, D=1, Q=1, R=1, Gamma=0, n_agents=3)
    assert problem.cost(0) == np.inf


def test_a_number_for_a_takes_its_size_from_the_other_matrices():
    assert mf.SocialLQ(A=-1, B=[1, 0], G=0, D=1, Q=1, R=1, Gamma=0, n_agents=2).A.tolist() == [
        [-1, 0],
        [0, -1],
    ]
