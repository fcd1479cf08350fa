"""The integrator's error bounds, on equations with known solutions."""

import numpy as np
import pytest
from scipy.linalg import expm

from meanfield import NumericalError
from meanfield.exact.integration import System, integrate
from meanfield.runtime.precision import EPSILON


def solve(rates, start, t_end, start_error=0.0, max_steps=2000, refinement=0):
    start = np.array(start, float)
    system = System(rates, lambda t, y: 8 * EPSILON * np.abs(rates(t, y)), start, start_error + 0 * start)
    return integrate(system, np.array([t_end]), refinement, max_steps)


def column(f):
    return lambda t, y: f(t[:, None], y)


CASES = {
    "a long oscillation": (lambda t, y: y[:, ::-1] * [1, -1], lambda t: np.hstack([np.cos(t), -np.sin(t)]), 3000, 1e-8),
    "stiff and slaved": (column(lambda t, y: np.cos(t) - 1e9 * (y - np.sin(t))), np.sin, 10, 1e-8),
    "algebraic decay": (lambda t, y: -(y**2), lambda t: 1 / (1 + t), 1e12, 1e-9),
    "near a blow-up": (lambda t, y: y**2, lambda t: 1 / (1 - t), 0.999, 1e-3),
    "a high power from rest": (column(lambda t, y: 41 * t**40 + 0 * y), lambda t: t**41, 1, 1e-9),
    "a slow passage": (column(lambda t, y: 400 * (t - 1) * y), lambda t: np.exp(200 * t * (t - 2)), 2, 1e-7),
    "below the floor": (column(lambda t, y: 800 * (t - 1) * y), lambda t: np.exp(400 * t * (t - 2)), 2, np.inf),
    "a changing rate": (column(lambda t, y: 20 * np.cos(t) * y), lambda t: np.exp(20 * np.sin(t) - 20), 20, 1e-7),
}  # fmt: skip


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("refinement", [0, 1])
def test_the_error_is_bounded_at_all_times(name, refinement):
    rates, truth, t_end, accuracy = CASES[name]
    trajectory = solve(rates, truth(np.zeros((1, 1)))[0], t_end, refinement=refinement)
    times = np.append(trajectory.times, np.linspace(0, t_end, 1001))
    (values, errors), exact = trajectory.at(times), truth(times[:, None])
    assert np.all(np.abs(values - exact) <= errors + 1e-14 * np.abs(exact))
    assert errors.max() <= accuracy


@pytest.mark.parametrize("seed", range(6))
def test_units_do_not_matter(seed):
    rng = np.random.default_rng(seed)
    size = [3, 60][seed % 2]
    matrix, start = rng.normal(size=(size, size)) / size**0.5 - np.eye(size), rng.normal(size=size)
    units = 10 ** rng.uniform(-20, 20, size)
    values, errors = solve(lambda t, y: (y / units) @ matrix.T * units, start * units, 5).at(np.array([5.0]))
    exact = expm(5 * matrix) @ start
    assert np.all(np.abs(values / units - exact) <= errors / units + 1e-14)
    assert np.all(errors / units < 1e-8 * np.abs(exact).max())


def test_many_stiff_unknowns_each_keep_their_digits():
    rates = np.geomspace(1, 1e6, 60)
    values, errors = solve(lambda t, y: -rates * y, np.ones(60), 1).at(times := np.geomspace(1e-7, 1, 20))
    exact = np.exp(-np.outer(times, rates))
    assert np.all(np.abs(values - exact) <= errors + 1e-13 * exact)
    assert np.all(errors <= 1e-7 * exact + 1e-125)


def test_the_times_resolve_an_oscillation():
    trajectory = solve(CASES["a long oscillation"][0], [1, 0], 300)
    assert np.diff(trajectory.times).max() < 2 * np.pi / 8


def test_an_error_in_the_start_grows_at_an_unstable_rest_point():
    values, errors = solve(lambda t, y: y, [0], 100, start_error=1e-50).at(np.array([100.0]))
    assert values == 0
    assert 1 <= errors / (1e-50 * np.exp(100)) < 100
    assert solve(lambda t, y: y, [0], 100).at(np.array([100.0]))[1] == 0


@pytest.mark.parametrize(
    ("rates", "message"),
    [
        (lambda t, y: y**2, r"blows up .* t = 0.9999"),
        (lambda t, y: -np.sign(y), r"t = 1\b"),
        (column(lambda t, y: np.cos(1e9 * t) + 0 * y), "max_steps"),
    ],
)
def test_what_cannot_be_integrated_raises(rates, message):
    with pytest.raises(NumericalError, match=message):
        solve(rates, [1], 2)
