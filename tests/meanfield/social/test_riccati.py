"""The Riccati solver at the limits of precision: its own, and that of its input."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import meanfield as mf
from meanfield.social import Riccati, paper_example
from meanfield.social.riccati import newton


def regulator(A, B, Q, R=1):
    return mf.SocialLQ(A=A, B=B, G=0, D=1, Q=Q, R=R, Gamma=0, n_agents=2)


def test_newton_gives_up_soon_when_rounding_exceeds_its_tolerance():
    rng, calls = np.random.default_rng(0), []

    class Rounded(Riccati):
        def correction(self, X):
            calls.append(noise := 1e-5 * rng.normal(size=X.shape))
            return super().correction(X) + noise + noise.T

    equation = Rounded(-np.eye(6), np.eye(6), np.eye(6), np.eye(6))
    with pytest.raises(mf.NumericalError, match="Newton's method stalls"):
        newton(equation, (np.sqrt(2) - 1) * np.eye(6))
    assert len(calls) <= 6


def test_newton_does_not_give_up_on_a_long_way():
    equation = paper_example().deviation
    far = Riccati(equation.A, equation.B, 1e12 * equation.Q, equation.R)
    assert_allclose(newton(equation, far.solve()), equation.solve(), rtol=1e-7)


@pytest.mark.parametrize("seed", range(5))
def test_newton_reaches_its_tolerance_in_bad_units(seed):
    rng, units = np.random.default_rng(seed), np.geomspace(1e-6, 1e6, 8)
    A, B, scale = rng.normal(size=(8, 8)), rng.normal(size=(8, 3)), np.outer(units, units)
    X = Riccati(A, B, np.eye(8), np.eye(3)).solve()
    scaled = Riccati(A * units / units[:, None], B / units[:, None], np.diag(units**2), np.eye(3))
    assert_allclose(newton(scaled, 1.01 * X * scale) / scale, X, atol=1e-6 * np.abs(X).max())


@pytest.mark.skipif(np.finfo(np.longdouble).eps > 1e-18, reason="needs extended precision")
def test_rounding_of_the_residual_does_not_pass_for_convergence():
    """X = I exactly. The unreachable mode has the rate 2⁻³⁴, and mixes with the other in every entry."""
    slow, fast = np.array([[1, -1], [-1, 1]]) / 2, np.full((2, 2), 0.5)
    equation = Riccati(-(2.0**-34) * slow - fast, np.ones((2, 1)), 2.0**-33 * slow + 4 * fast, np.eye(1))
    for offset in np.geomspace(2e-7, 1e-5, 20):
        assert_allclose(newton(equation, np.eye(2) + offset * slow), np.eye(2), atol=2e-8)


@pytest.mark.parametrize("written", [np.asarray, np.float64, np.ndarray.tolist])
@pytest.mark.parametrize("rank", [1, 4])
def test_weights_computed_in_single_precision_are_accepted(written, rank):
    rng = np.random.default_rng(rank)
    for _ in range(10):
        A, B, C, E = (rng.normal(size=shape) for shape in [(4, 4), (4, 2), (4, rank), (2, 5)])
        factors = [(M, rng.uniform(1, 2, M.shape[1])) for M in (C, E)]
        double = [M * d @ M.T for M, d in factors]
        single = [written(np.float32(M) * np.float32(d) @ np.float32(M).T) for M, d in factors]
        P, rounded = (regulator(A, B, *weights).solve().P for weights in (double, single))
        assert_allclose(rounded, P, atol=1e-4 * np.abs(P).max())


def test_equation_given_in_single_precision_is_solved_in_double():
    Q = np.float32([[4, 0.1], [0.1 + 1e-7, 5]])
    X = Riccati(np.float32([[0, 1], [0, 0]]), np.float32([[0], [1]]), Q, np.float32([[3]])).solve()
    assert_allclose(X, Riccati([[0, 1], [0, 0]], [0, 1], [[4, 0.1], [0.1, 5]], 3).solve(), rtol=1e-6)


@pytest.mark.parametrize(
    ("Q", "message"),
    [
        ([[1, 0.501], [0.5, 1]], "symmetric"),
        ([[1, 1.001], [1.001, 1]], "indefinite"),
        (np.diag([1e8, -1]), "indefinite"),
    ],
)
def test_more_than_rounding_is_refused(Q, message):
    with pytest.raises(ValueError, match=message):
        regulator(-1, 1, Q)
