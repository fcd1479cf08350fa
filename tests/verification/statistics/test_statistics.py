import numpy as np
import pytest
from hypothesis import given
from scipy import stats

import meanfield as mf
from verification import assumption_4_1, fit_rate, strategies, wasserstein
from verification.core import rules
from verification.statistics import curves, intervals
from verification.statistics.error_bars import Twin, error_bars
from verification.statistics.intervals import Estimate

SIZES = np.array([16, 64, 256, 1024])
NOISES = {
    "normal": lambda rng, shape: rng.normal(1, 0.2, shape),
    "chi-squared": lambda rng, shape: rng.chisquare(1, shape),
    "lognormal": lambda rng, shape: rng.lognormal(0, 1, shape),
    "shared by the sizes": lambda rng, shape: rng.chisquare(2, shape[1]) * rng.lognormal(0, 0.3, shape),
}


@pytest.mark.parametrize("noise", NOISES)
def test_slope_intervals_keep_their_level(noise):
    rng = np.random.default_rng(0)
    rates = [fit_rate(SIZES, NOISES[noise](rng, (4, 24)) / SIZES[:, None]) for _ in range(400)]
    covered, others = ([low <= slope <= high for _, (low, high) in rates] for slope in (-1, -0.5))
    assert np.mean(covered) == pytest.approx(0.95, abs=3.5 * np.sqrt(0.95 * 0.05 / 400))
    assert np.mean(others) < 0.3


def test_one_error_a_size_uses_the_scatter():
    errors = [1.0, 0.3, 0.06, 0.016]
    line = stats.linregress(np.log(SIZES), np.log(errors))
    assert fit_rate(SIZES, errors).interval == pytest.approx(
        stats.t.interval(0.95, 2, line.slope, line.stderr)
    )


@pytest.mark.parametrize(
    ("sizes", "errors", "cause"),
    [
        ([1, 2], np.ones((3, 2)), "shape"),
        ([1, 1], [1, 2], "sizes"),
        ([1, 2], [0, 1], "positive"),
        ([1, 2], [1, np.nan], "finite"),
    ],
)
def test_bad_rates_name_the_cause(sizes, errors, cause):
    with pytest.raises(ValueError, match=cause):
        fit_rate(sizes, errors)


@pytest.mark.parametrize(
    ("gap", "errors", "equality", "bound"),
    [
        (0.001, {"sampling": 0.01}, "supported", "supported"),
        (0.009, {"sampling": 0.01}, "inconclusive", "inconclusive"),
        (0.009, {"time_step": 0.01}, "supported", "supported"),
        (0.0, {"sampling": 0.03}, "inconclusive", "inconclusive"),
        (-0.2, {"sampling": 0.1}, "refuted", "supported"),
        (2e-8, {"grid": 1e-8}, "refuted", "refuted"),
        (np.nan, {}, "inconclusive", "inconclusive"),
    ],
)
def test_verdict_rules(gap, errors, equality, bound):
    overs = (rules.violation(Estimate(gap, **errors), relation) for relation in ("equals", "at_most"))
    assert [rules.verdict_on(over, rules.RESOLUTION) for over in overs] == [equality, bound]


@pytest.mark.parametrize("order", [0.25, 0.5, 1, 2])
def test_a_ladder_measures_its_order_and_covers_the_limit(order):
    fine, *coarser = ([3 + n**-order] for n in (1024, 256, 64))
    estimate = error_bars(fine, [Twin("finite_n", rung) for rung in coarser])
    assert estimate.low < 3 < estimate.value
    # One twin alone assumes order 1/2, and misses a slower bias.
    assert (error_bars(fine, [Twin("finite_n", coarser[0])]).low < 3) == (order >= 0.5)


def test_stated_errors_of_two_entries_do_not_cancel():
    history, bounds = np.ones((1, 100)), {"grid": np.full(100, 0.01)}
    assert error_bars(history, statistic=lambda q: q[17] - q[81], bounds=bounds).grid == pytest.approx(0.02)


@pytest.mark.parametrize("curve", [lambda t: -np.abs(t - 0.437), lambda t: np.cos(6 * (t - 0.437)) - 1])
def test_the_rise_between_times_covers_a_peak(curve):
    times = np.linspace(0, 1, 21)
    rise = curves.rise_between(times, curve(times), 0)
    assert 0 <= curve(times[8:10]).max() + rise[8] < -2 * curve(0.437 + 0.05)
    assert not rise[:7].any()


def test_the_looks_share_one_error_rate():
    assert sum(1 - intervals.level_at(look) for look in range(1, 1000)) < intervals.FALSE_ALARM


@given(strategies.clouds(1, counts=(1, 5)), strategies.clouds(1, counts=(3,)))
def test_the_line_agrees_with_scipy_and_with_transport_in_the_plane(x, y):
    weights = {"x_weights": x.weights, "y_weights": y.weights}
    expected = stats.wasserstein_distance(x.points[:, 0], y.points[:, 0], x.weights, y.weights)
    assert wasserstein(x.points, y.points, p=1, **weights) == pytest.approx(expected, abs=1e-12)
    slanted = wasserstein(x.points * [0.6, 0.8], y.points * [0.6, 0.8], **weights)
    assert slanted**2 == pytest.approx(wasserstein(x.points, y.points, **weights) ** 2, abs=1e-9)


def test_distances_of_integers_are_not_squared_or_truncated():
    assert wasserstein([[0, 0], [1, 0]], [[4, 4], [3, 4]]) == 5
    assert wasserstein([1, 0], [0], x_weights=[1, 3]) == 0.5
    with pytest.raises(ValueError, match="finite"):
        wasserstein([0, np.nan], [0, 1])


@pytest.mark.parametrize(
    ("objective", "items"),
    [
        (mf.GaussianWell(), (True, True, True, True)),
        (mf.CappedQuadratic(2), (True, True, True, True)),
        (mf.GaussianWell(1), (True, False, True, True)),
        (mf.Rastrigin(), (False, True, True, True)),
        (mf.DoubleWell(), (False, False, False, True)),
        (mf.DoubleWell(0), (False, False, False, False)),
    ],
    ids=repr,
)
def test_assumption_4_1(objective, items):
    assert assumption_4_1(objective)[:4] == items


def test_assumption_4_1_in_more_dimensions_and_with_a_jump():
    assert assumption_4_1(mf.GaussianWell(), dim=3).lipschitz_constant == pytest.approx(0.5, rel=1e-3)
    assert not assumption_4_1(lambda x: mf.GaussianWell()(x) + (x[0] > 1), minimiser=0).locally_lipschitz


def test_an_unfinished_transport_solve_gives_no_distance(monkeypatch):
    import ot

    solve, rng = ot.emd, np.random.default_rng(0)
    monkeypatch.setattr(ot, "emd", lambda *args, **options: solve(*args, **options | {"numItermax": 2}))
    with pytest.raises(ValueError, match="not solved"), pytest.warns(UserWarning, match="numItermax"):
        wasserstein(rng.normal(size=(30, 2)), rng.normal(size=(40, 2)))
