"""Algorithm B1 against SciPy, on the example and on random systems."""

import itertools

import numpy as np
import pytest
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st
from numpy.linalg import matrix_norm
from scipy.linalg import solve_continuous_are

import meanfield as mf
from meanfield.social import Adapted, Printed, Riccati, iterates, paper_example, value_iteration

EXAMPLE = paper_example().deviation
scales = st.floats(-3, 3).map(lambda exponent: 10**exponent)


@st.composite
def unstable_equations(draw, ratios=scales):
    """Gaussian matrices are controllable and observable. Hypothesis picks sizes, scales and instability."""
    n, m = draw(st.integers(1, 6)), draw(st.integers(1, 3))
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    A, B = rng.normal(size=(n, n)), rng.normal(size=(n, m))
    A += (draw(st.floats(0.1, 1)) - np.linalg.eigvals(A).real.max()) * np.eye(n)
    C, E = rng.normal(size=(n, draw(st.integers(1, n)))), rng.normal(size=(m, m))
    scale = draw(scales)
    return Riccati(A, B, scale * draw(ratios) * C @ C.T, scale * (E @ E.T + np.eye(m)))


def reference(equation):
    """SciPy's solution, and how many Euler steps of the best fixed size shrink an error by e."""
    X = solve_continuous_are(equation.A, equation.B, equation.Q, equation.R)
    rates = equation.rates(X)
    return X, (np.abs(rates) ** 2 / -rates.real).max() / -rates.real.max()


def last(path):
    *_, final = path
    return final


def error(X, exact):
    return np.sqrt(np.mean(matrix_norm(X - exact) ** 2)) / matrix_norm(exact)


@settings(suppress_health_check=list(HealthCheck))
@given(unstable_equations())
def test_default_converges_on_random_systems(equation):
    exact, slowness = reference(equation)
    assume(slowness < 1000)  # only to keep the test short
    assert error(value_iteration.converge(equation), exact) < 1e-6


@settings(max_examples=12, suppress_health_check=list(HealthCheck))
@given(unstable_equations(ratios=st.floats(0.1, 10)))
def test_stochastic_approximation_converges_on_random_systems(equation):
    """Under noise that never fades, the error falls to the level that linearisation predicts."""
    exact, slowness = reference(equation)
    assume(slowness < 30)
    n, steps, replicas = len(exact), 1000, 8
    closed = equation.A - equation.B @ equation.gain(exact)
    jacobian = np.kron(closed.T, np.eye(n)) + np.kron(np.eye(n), closed.T)
    size = 0.01 * matrix_norm(exact) / matrix_norm(np.linalg.inv(jacobian))
    draws = size * np.random.default_rng(0).normal(size=(steps, replicas, n, n))
    path = [iterate.X for iterate in iterates(equation, (draws + draws.mT) / 2)]
    # The average of the last half has the error -J⁻¹ (mean noise), whose RMS is below 0.01 / sqrt(500).
    # One draw held fixed would leave up to 0.01, so the bound also shows that the noise averages out.
    assert error(np.mean(path[steps // 2 :], axis=0), exact) < 3 * 0.01 / np.sqrt(steps / 2)
    assert error(path[-1], exact) < 0.01


def test_printed_rule_restarts_once_for_each_unit_of_the_norm():
    exact = EXAMPLE.solve()
    path = iterates(EXAMPLE, itertools.repeat(0.0, 2000), Printed())
    first = next(iterate for iterate in path if error(iterate.X, exact) < 1e-6)
    assert first.resets == np.ceil(matrix_norm(exact))


def test_printed_step_is_eulers():
    first, second = iterates(EXAMPLE, [0.0, np.eye(2)], Printed(step=0.01, decay=1, offset=1, radius=10))
    A, B, Q, X = EXAMPLE.A, EXAMPLE.B, EXAMPLE.Q, first.X
    assert np.allclose(X, 0.01 * Q)
    assert np.allclose(second.X, X + 0.005 * (A.T @ X + X @ A - X @ B @ B.T @ X / 1.25 + Q + np.eye(2)))


def test_replicas_restart_separately():
    after = last(iterates(EXAMPLE, [np.stack([np.eye(2), -100 * np.eye(2)])], Printed(radius=10)))
    assert after.resets.tolist() == [0, 1]
    assert after.radius.tolist() == [10, 11]
    assert after.X[0].any()
    assert not after.X[1].any()


def test_default_rule_does_not_depend_on_units():
    """Costs a million times larger and time a thousand times faster."""
    scaled = Riccati(1e3 * EXAMPLE.A, 1e3 * EXAMPLE.B, 1e9 * EXAMPLE.Q, 1e9 * EXAMPLE.R)
    assert np.allclose(last(iterates(scaled, [0.0] * 30)).X, 1e6 * last(iterates(EXAMPLE, [0.0] * 30)).X)


def test_slow_mode_is_solved_and_not_mistaken_for_converged():
    """Its residual is below 1e-9 from the start, and plain steps would need 1e6 iterations."""
    equation = Riccati(np.diag([-1.0, -1e-5]), np.array([[1.0], [0.0]]), np.diag([1, 1e-9]), np.eye(1))
    assert np.allclose(np.diag(value_iteration.converge(equation)), [np.sqrt(2) - 1, 5e-5], rtol=1e-6, atol=0)


def test_unconverged_iteration_raises(monkeypatch):
    monkeypatch.setattr(value_iteration, "MAX_CYCLES", 5)
    oscillator = mf.SocialLQ(A=[[0, 1], [-1, 0]], B=[0, 1], G=0, D=1, Q=1e-8, R=1, Gamma=0, n_agents=2)
    with pytest.raises(mf.NumericalError, match="lightly damped"):
        oscillator.solve("value-iteration")


@pytest.mark.parametrize("q", [1e-4, 1e-8, 1e-12])
def test_very_lightly_damped_loop_is_solved(q):
    """The damping ratio is about √(q/2), so Euler's method alone would need 1/q steps."""
    cross = q / (1 + np.sqrt(1 + q))
    last = np.sqrt(q + 2 * cross)
    X = value_iteration.converge(Riccati([[0, 1], [-1, 0]], [0, 1], q, 1))
    assert error(X, np.array([[last * (1 + cross), cross], [cross, last]])) < 1e-7


def test_disturbance_may_be_symmetric_to_single_precision():
    rounded = np.array([[1, 0.1], [np.float32(0.1), 1]])
    assert np.allclose(*(last(iterates(EXAMPLE, [noise] * 5)).X for noise in (rounded, [[1, 0.1], [0.1, 1]])))


def test_equation_without_a_solution_raises():
    with pytest.raises(mf.NumericalError, match="no stabilising solution"):
        value_iteration.converge(Riccati(np.eye(1), np.zeros((1, 1)), np.eye(1), np.eye(1)))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Adapted(decay=2), "decay must be at most 1"),
        (lambda: next(iterates(EXAMPLE, [[[0, 1], [0, 0]]])), "noises must be symmetric"),
        (lambda: next(iterates(EXAMPLE, [np.eye(3)])), "noises must hold symmetric matrices of size 2"),
        (lambda: Printed(step=0), "step must be greater than 0"),
        (lambda: Printed(start=-1).begin(EXAMPLE), "start must be positive semidefinite"),
    ],
)
def test_bad_rule_is_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_skewed_noise_of_mean_zero_leaves_no_bias():
    rng = np.random.default_rng(0)
    noises = (rng.exponential(size=(200, 1, 1)) - 1 for _ in range(4000))
    *_, last = iterates(Riccati(0, 1, 1, 1), noises)
    # A step h leaves a bias of about -h / 8, since the equation is concave.
    assert abs(last.X.mean() - 1) < 4 * last.X.std() / np.sqrt(200) + 0.01


def test_an_equation_reads_numbers_and_lists_as_a_problem_does():
    written = Riccati(A=-1, B=[1, 0], Q=1, R=2)
    clean = Riccati(-np.eye(2), np.array([[1.0], [0.0]]), np.eye(2), np.array([[2.0]]))
    assert np.array_equal(written.residual(np.eye(2)), clean.residual(np.eye(2)))


def test_a_number_as_disturbance_is_that_multiple_of_the_identity():
    ends = [list(iterates(paper_example().deviation, [noise] * 20))[-1].X for noise in (1, np.eye(2))]
    assert np.array_equal(*ends)


@pytest.mark.parametrize("equation", [Riccati(1, 0, 1, 1), Riccati(0, 1, 0, 1)])
def test_an_equation_without_a_stabilising_solution_gives_no_matrix(equation):
    with pytest.raises(ValueError, match="not stabilisable or not detectable"):
        equation.solve()
