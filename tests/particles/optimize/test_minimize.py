"""`minimize` as its users meet it. Most cases are two-dimensional, so that they share compiled programs."""

import contextlib
import itertools
import math
import signal
from dataclasses import dataclass

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.optimize
from numpy.testing import assert_allclose

import meanfield as mf
from particles import minimize
from particles.optimize import MCBO, Search, annealed, minimization, paper
from particles.optimize.restarts import Restarts
from particles.optimize.space import Space

MINIMISER = np.array([1.0, -2.0])
ORIGIN = [0, 0]
CLOSE = 1e-6


def bowl(x):
    return np.sum((x - MINIMISER) ** 2)


def once(f, x0=ORIGIN, **options):
    return minimize(f, x0, restarts=0, **options)


class Logged:
    def __init__(self, f):
        self.f, self.points = f, []

    def __call__(self, x):
        self.points.append(np.array(x))
        return self.f(x)


@pytest.mark.parametrize("method", ["m-cbo", "adam-cbo", "cbo"])
def test_each_method_finds_the_global_minimum(method):
    result = minimize(mf.Ackley(MINIMISER), ORIGIN, method=method, seed=0)
    assert isinstance(result, scipy.optimize.OptimizeResult)
    assert result.success
    assert_allclose(result.x, MINIMISER, atol=CLOSE)


def test_slower_restarts_escape_where_one_run_is_trapped():
    shifts = np.random.default_rng(0).uniform(-2, 2, (6, 10))

    def solved(**options):
        results = [minimize(mf.Rastrigin(shift), np.zeros(10), target=1e-3, **options) for shift in shifts]
        return sum(result.fun <= 1e-3 for result in results)

    assert solved(restarts=0) <= 1
    assert solved() >= 4


def test_the_axes_learn_a_rotated_narrow_valley():
    result = once(lambda x: bowl(x) + 1e8 * (x.sum() + 1) ** 2, max_evals=4000)
    assert_allclose(result.x, MINIMISER, atol=CLOSE)


@pytest.mark.parametrize(("unit", "shift"), [(1e-30, 0), (1e30, 0), (1, 1e6)])
def test_units_and_distance_do_not_matter(unit, shift):
    assert_allclose(once(lambda x: unit * bowl(x - shift)).x - shift, MINIMISER, atol=CLOSE)


def test_huge_starts_and_boxes_do_not_end_a_run_early():
    assert_allclose(once(lambda x: bowl(x / 1e20), [1e20, 1e20]).x / 1e20, MINIMISER, atol=CLOSE)
    assert_allclose(once(bowl, bounds=(-1e9, 1e9)).x, MINIMISER, atol=CLOSE)


def test_a_coordinate_that_does_not_matter_does_not_run_away():
    result = once(lambda x: (x[0] - 1) ** 2)
    assert result.success
    assert (np.abs(result.x - [1, 0]) < [CLOSE, 100]).all()


def test_an_offset_of_1e8_is_resolved_in_float64():
    result = once(lambda x: jnp.sum((x - MINIMISER) ** 2) + 1e8)
    assert_allclose(result.x, MINIMISER, atol=3 * np.sqrt(np.spacing(1e8)))
    assert result.x.dtype == np.float64
    assert not jax.config.jax_enable_x64


def overwriting(x):
    x -= MINIMISER
    return x @ x


@pytest.mark.parametrize(
    "f",
    [
        lambda x: np.array([bowl(x)]),
        lambda x: math.hypot(x[0] - 1, x[1] + 2),
        lambda x: jnp.sum((x - MINIMISER) ** 2) if x[0] > -5 else jnp.array(100.0),
        lambda x: jnp.sum(x.at[0].add(-1).at[1].add(2) ** 2, keepdims=True),
        overwriting,
    ],
)
def test_objectives_as_people_write_them(f):
    assert_allclose(once(f).x, MINIMISER, atol=CLOSE)


def test_a_black_box_is_called_exactly_as_counted_and_within_the_budget():
    f = Logged(bowl)
    result = minimize(f, ORIGIN, max_evals=101)
    assert 101 - 12 < len(f.points) == result.nfev <= 101
    assert result.fun == bowl(result.x) == min(map(bowl, f.points))
    assert not result.success


def test_a_jax_function_is_compiled_and_sees_changed_globals():
    calls, centre = [], np.zeros(2)

    def f(x):
        calls.append(x)
        return jnp.sum((x - centre) ** 2)

    assert once(f).nfev > 100 * len(calls)
    centre = MINIMISER
    assert_allclose(once(f).x, MINIMISER, atol=CLOSE)


def test_other_numbers_do_not_recompile(caplog):
    minimize(mf.Ackley(MINIMISER), ORIGIN, max_evals=500)
    with jax.log_compiles():
        minimize(mf.Ackley([0.5, 3]), [1, 1], seed=5, spread=2, xtol=1e-3, max_evals=3000)
    assert "Compiling" not in caplog.text


@pytest.mark.parametrize("backend", [np, jnp])
def test_numpy_randomness_is_not_frozen(backend):
    rng = np.random.default_rng(0)
    result = minimize(
        lambda x: backend.sum((x - MINIMISER - rng.normal(size=2)) ** 2), ORIGIN, max_evals=6000
    )
    assert "schedule" in result.message
    # Frozen, the error would be one draw, of size 1.
    assert_allclose(result.x, MINIMISER, atol=0.25)


def test_shared_randomness_leads_to_the_minimiser_of_the_mean_not_the_median():
    def f(x, seed):
        return (x[0] - jax.random.exponential(jax.random.key(seed))) ** 2

    result = minimize(f, 5, noisy=True, max_evals=8 * 20_000)
    # The mean is 1 and the median 0.69. Averaging with weights k² keeps 5/9 of the 20,000 draws.
    assert abs(result.x[0] - 1) < 4.5 / np.sqrt(20_000 * 5 / 9)


def test_shared_randomness_leaves_no_smoothing_bias_in_a_lopsided_loss():
    def pinball(x, seed):
        error = jax.random.exponential(jax.random.key(seed)) - x[0]
        return jnp.maximum(0.9 * error, -0.1 * error)

    # The minimiser is the 0.9 quantile, log 10, whose estimate from N draws has the variance 9 / N.
    result = minimize(pinball, 0, noisy=True, max_evals=8 * 20_000)
    assert abs(result.x[0] - np.log(10)) < 4.5 * np.sqrt(9 / (20_000 * 5 / 9))


def test_noise_that_vanishes_at_the_start_is_noticed():
    rng = np.random.default_rng(0)
    result = minimize(lambda x: bowl(x) + x[0] * rng.normal(), ORIGIN, max_evals=6000)
    assert "schedule" in result.message
    assert_allclose(result.x, MINIMISER, atol=0.25)


def test_a_lucky_value_is_no_success():
    calls = itertools.count()
    result = minimize(lambda x: bowl(x) - 100 * (next(calls) == 20), ORIGIN, target=-1)
    assert (result.success, result.status, result.fun) == (False, 3, pytest.approx(bowl(result.x)))
    assert "noisy=True" in result.message


def narrow_well(x):
    """Its global minimum lies at 0, in a well too narrow for any agent to hit."""
    return bowl(x) - 20 * np.exp(-(x @ x) / 1e-6)


IN_THE_WELL = np.array([3e-4, 3e-4])


@pytest.mark.parametrize("method", ["m-cbo", "cbo"])
def test_the_result_is_no_worse_than_the_start_and_no_success_if_no_run_went_there(method):
    result = once(narrow_well, IN_THE_WELL, method=method)
    assert (result.x == IN_THE_WELL).all()
    assert (result.fun, result.success) == (narrow_well(IN_THE_WELL), False)


def test_a_good_start_that_the_first_run_leaves_is_refined_by_the_next():
    search = Search(IN_THE_WELL, restarts=1)
    while not search.done:
        search.tell([narrow_well(x) for x in search.ask()])
    assert search.result().success
    assert_allclose(search.result().x, 0, atol=CLOSE)


def test_a_noisy_search_that_ends_above_its_start_returns_the_start():
    def f(x, seed):
        return narrow_well(x) + np.random.default_rng(seed).normal() * x[0]

    result = minimize(f, IN_THE_WELL, noisy=True, max_evals=600)
    assert (result.x == IN_THE_WELL).all()
    assert (result.success, result.status) == (False, 4)


def test_slow_restarts_from_the_start_alternate_with_quick_ones_from_elsewhere():
    restarts, starts = Restarts(Space([5, 5], None, None), np.random.default_rng(0)), []
    for _ in range(5):
        restarts.advance(iterations=100 / restarts.start.pace, unexplored=None)
        starts.append(restarts.start)
    assert [start.pace for start in starts] == pytest.approx([1 / 3, 1, 1 / 9, 1, 1])
    assert [(start.centre == 5).all() for start in starts] == [start.pace < 1 for start in starts]


def test_a_run_that_closes_in_on_a_worse_minimum_is_given_up():
    assert once(narrow_well, IN_THE_WELL).nfev < once(narrow_well, [0.1, 0.1]).nfev / 2


@pytest.mark.parametrize("jit", [False, True])
@pytest.mark.parametrize("progress", [False, True])
def test_one_progress_bar_follows_the_whole_search(progress, jit, monkeypatch):
    bars = []

    @contextlib.contextmanager
    def progress_bar(wanted, label):
        bars.append((wanted, []))
        yield bars[-1][1].append

    monkeypatch.setattr(minimization, "progress_bar", progress_bar)
    assert minimize(mf.Ackley(MINIMISER), ORIGIN, max_evals=3000, progress=progress, jit=jit).restarts > 0
    [(wanted, shares)] = bars
    assert (wanted, shares, shares[-1]) == (progress, sorted(shares), 1)


def test_an_iterations_agents_share_one_fresh_seed():
    seeds = []
    result = minimize(lambda x, seed: seeds.append(seed) or bowl(x), ORIGIN, noisy=True, max_evals=94)
    iterations = np.reshape(seeds[2:62], (result.nit, 12))
    assert (iterations == iterations[:, :1]).all()
    assert len(set(seeds[2:])) == 5 + 16


def test_undefined_values_are_counted_and_the_edge_is_found():
    f = Logged(lambda x: np.nan if x[0] > 0.5 else np.inf if x[1] < -1 else bowl(x))
    result = minimize(f, ORIGIN, restarts=1)
    assert_allclose(result.x, [0.5, -1], atol=CLOSE)
    assert result.success
    assert 0 < result.excluded == sum(not f.f(x) < np.inf for x in f.points[2:-5])


def test_an_undefined_iteration_costs_one_run_and_not_the_search():
    search = Search(ORIGIN, restarts=1)
    for values in (np.arange(12), np.full(12, np.nan), np.full(12, np.nan)):
        search.tell(values)
    result = search.result()
    assert (search.done, result.success, result.fun, result.excluded) == (True, False, 0, 24)
    assert "strayed" in result.message


@pytest.mark.parametrize(
    ("f", "options", "message"),
    [
        (lambda x: np.nan, {}, r"NaN or \+inf at every point of iteration 1"),
        (lambda x: -np.inf if x[0] > 0.5 else bowl(x), {}, "-inf"),
        (lambda x: x[0], {}, r"diverged by iteration \d+.*give bounds"),
        (bowl, {"method": MCBO(agents=12, sigma=0.1, beta=1.0, dt=3.0)}, "diverged.*reduce dt"),
    ],
)
def test_a_run_that_cannot_be_trusted_raises(f, options, message):
    with pytest.raises(mf.NumericalError, match=message):
        minimize(f, ORIGIN, **options)


@pytest.mark.parametrize(
    ("bounds", "low", "high"),
    [
        ((-0.5, 0.5), -0.5, 0.5),
        ([(None, 0.5), (-1, None)], [-np.inf, -1], [0.5, np.inf]),
        (scipy.optimize.Bounds([0, -3], [0, 3]), [0, -3], [0, 3]),
    ],
)
def test_bounds_are_never_crossed(bounds, low, high):
    f = Logged(bowl)
    assert_allclose(once(f, bounds=bounds).x, np.clip(MINIMISER, low, high), atol=CLOSE)
    assert (np.clip(f.points, low, high) == f.points).all()


def test_parameters_may_be_a_pytree():
    result = once(lambda p: bowl(np.array([p["w"][0, 0], p["b"]])), {"w": [[0]], "b": 0})
    assert result.x["w"].shape == (1, 1)
    assert_allclose([result.x["w"][0, 0], result.x["b"]], MINIMISER, atol=CLOSE)


def test_parameters_may_be_a_network():
    network = eqx.nn.MLP(1, "scalar", width_size=1, depth=0, key=jax.random.key(0))
    result = once(lambda net: net(jnp.zeros(1)) ** 2 + (net(jnp.ones(1)) - 3) ** 2, network)
    assert float(result.x(np.array([2.0]))) == pytest.approx(6, abs=1e-5)


def test_a_mutable_callable_with_arguments_is_compiled():
    @dataclass
    class Distance:
        power: int

        def __call__(self, x, centre, label):
            return jnp.sum((x - centre) ** self.power)

    assert_allclose(once(Distance(2), args=(MINIMISER, {"unhashable"}), jit=True).x, MINIMISER, atol=CLOSE)


def test_the_seed_decides_everything_whatever_the_chunks():
    def run(seed, **options):
        return minimize(mf.Ackley(MINIMISER), ORIGIN, seed=seed, max_evals=300, **options).x

    assert (run(1) == run(1)).all()
    assert_allclose(run(1), run(1, callback=lambda x: None), atol=1e-12)
    assert np.abs(run(1) - run(2)).max() > 1e-6


def test_an_optimiser_of_the_users_own_runs_as_it_is():
    optimizer = annealed("m-cbo", 500, batch=20)
    result = minimize(mf.Quadratic(MINIMISER), ORIGIN, method=optimizer, max_evals=500 * optimizer.batch + 4)
    assert result.nit == 500
    assert_allclose(result.x, MINIMISER, atol=0.02)


def test_stopping_rules_save_evaluations():
    full = once(bowl)
    for options, word in [({"xtol": 1e-2}, "xtol"), ({"ftol": 1e-2}, "ftol"), ({"target": 1e-2}, "target")]:
        result = once(bowl, **options)
        assert word in result.message
        assert result.nfev < full.nfev / 1.5
    assert minimize(bowl, ORIGIN, max_time=1e-9).nit == 1
    assert minimize(lambda x: 1.0, ORIGIN, restarts=3).restarts == 3


def test_ask_and_tell_make_the_same_search():
    search = Search(ORIGIN, restarts=1, reserved=7)
    while not search.done:
        search.tell([bowl(x) for x in search.ask()])
    assert (search.result().consensus == minimize(bowl, ORIGIN, restarts=1).consensus).all()
    with pytest.raises(ValueError, match="done"):
        search.tell(np.zeros(12))
    with pytest.raises(ValueError, match=r"shape \(12,\).*got \(3,\)"):
        Search(ORIGIN).tell([1, 2, 3])


def test_ctrl_c_reaches_a_compiled_run():
    endless = {"method": annealed("m-cbo", 500, batch=20), "x0": ORIGIN}
    minimize(mf.Quadratic(MINIMISER), max_evals=100, **endless)
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, 0.5)
    try:
        with pytest.raises(KeyboardInterrupt):
            minimize(mf.Quadratic(MINIMISER), max_evals=1e12, **endless)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"f": 3}, TypeError, "f must be a function"),
        ({"f": lambda x: x}, ValueError, r"one number; got shape \(2,\)"),
        ({"f": lambda x: None}, TypeError, "real number; got None"),
        ({"f": lambda x: 1j}, TypeError, "real number"),
        ({"f": lambda x: 1 / 0}, ZeroDivisionError, "division"),
        ({"f": lambda x: math.sin(x[0]), "jit": True}, TypeError, "jax.numpy"),
        ({"x0": []}, ValueError, "x0 must hold at least one number"),
        ({"x0": [0, np.nan]}, ValueError, "x0 must be finite"),
        ({"x0": "0"}, TypeError, "x0 must be a real number"),
        ({"method": "adam"}, ValueError, "method must be one of 'm-cbo'"),
        ({"agents": 0}, ValueError, "agents must be at least 2"),
        ({"agents": 1e12}, ValueError, "would need about"),
        ({"agents": 5, "method": paper("m-cbo")}, ValueError, "set it in the optimiser"),
        ({"max_evals": 5}, ValueError, "max_evals must be at least 19"),
        ({"seed": -1}, ValueError, "seed must be at least 0"),
        ({"spread": [1, 2, 3]}, ValueError, "spread must be a positive number or 2"),
        ({"bounds": [(0, 1)] * 3}, ValueError, r"shape \(2, 2\); got shape \(3, 2\)"),
        ({"bounds": (1, -1)}, ValueError, "low <= high"),
        ({"bounds": (1, 2)}, ValueError, r"coordinate 0 is 0, outside \[1, 2\]"),
        ({"constraints": {"type": "eq"}}, ValueError, "constraints are not supported"),
        ({"max_eval": 3}, TypeError, "no argument 'max_eval'"),
        ({"maxiter": 0}, ValueError, "maxiter must be at least 1"),
        ({"agents": 3}, ValueError, "4 or more agents"),
        ({"progress": print}, TypeError, "pass a function as callback="),
        ({"f": lambda x, seed: x @ x, "noisy": True, "method": "cbo"}, ValueError, "misleads it on a noisy"),
    ],
)
def test_bad_input_is_named(options, error, message):
    with pytest.raises(error, match=message):
        minimize(**{"f": bowl, "x0": ORIGIN, **options})


def test_a_noisy_objective_takes_no_target():
    with pytest.raises(ValueError, match="lucky value"):
        minimize(lambda x, seed: x @ x, [1, 1], noisy=True, target=0.1)


def test_equal_bounds_fix_a_coordinate_under_any_optimiser():
    result = minimize(mf.Quadratic(), [1.1, 2], bounds=[(1.1, 1.1), (-5, 5)], method=annealed("m-cbo", 200))
    assert result.x == pytest.approx([1.1, 0], abs=0.01)
