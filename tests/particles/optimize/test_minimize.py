"""`minimize` as its users meet it. Most cases are two-dimensional, so that they share compiled programs."""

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
from particles.optimize import MCBO, Search, adaptive, annealed, paper

MINIMISER = np.array([1.0, -2.0])
ORIGIN = [0, 0]
CLOSE = 1e-6  # A run ends when the agents are 1e-8 apart.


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


def test_many_coordinates_learn_their_lengths():
    dim = adaptive.MOST_CORRELATED + 1
    result = once(mf.Quadratic(1, np.logspace(0, 3, dim)), np.zeros(dim), target=1e-4, max_evals=2000 * dim)
    assert result.fun <= 1e-4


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


def test_an_iterations_agents_share_one_fresh_seed():
    seeds = []
    result = minimize(lambda x, seed: seeds.append(seed) or bowl(x), ORIGIN, noisy=True, max_evals=78)
    iterations = np.reshape(seeds[2:62], (result.nit, 12))
    assert (iterations == iterations[:, :1]).all()
    assert len(set(seeds[2:])) == 5 + 16


def test_undefined_values_are_counted_and_the_edge_is_found():
    f = Logged(lambda x: np.nan if x[0] > 0.5 else np.inf if x[1] < -1 else bowl(x))
    result = minimize(f, ORIGIN, restarts=1)
    assert_allclose(result.x, [0.5, -1], atol=CLOSE)
    assert 0 < result.excluded == sum(not f.f(x) < np.inf for x in f.points[2:-2])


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


def test_callbacks_follow_scipys_conventions():
    seen = []

    def watch(intermediate_result):
        seen.append(intermediate_result.fun)
        if len(seen) == 5:
            raise StopIteration

    result = minimize(bowl, ORIGIN, callback=watch)
    assert (result.nit, result.success, result.status) == (5, False, 99)
    assert seen == sorted(seen, reverse=True)
    assert 1e-6 < minimize(bowl, ORIGIN, callback=lambda x: bowl(x) < 0.1).fun < 0.1


def test_it_is_a_method_of_scipy():
    result = scipy.optimize.minimize(
        lambda x, shift: bowl(x - shift),
        ORIGIN,
        args=(1,),
        method=minimize,
        bounds=[(-5, 5), (-0.5, 5)],
        tol=1e-5,
        options={"seed": 1, "restarts": 0},
    )
    assert_allclose(result.x, [2, -0.5], atol=1e-3)


def test_ask_and_tell_make_the_same_search():
    search = Search(ORIGIN, restarts=1, reserved=4)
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
        ({"max_evals": 5}, ValueError, "max_evals must be at least 16"),
        ({"seed": -1}, ValueError, "seed must be at least 0"),
        ({"spread": [1, 2, 3]}, ValueError, "spread must be a positive number or 2"),
        ({"bounds": [(0, 1)] * 3}, ValueError, r"shape \(2, 2\); got shape \(3, 2\)"),
        ({"bounds": (1, -1)}, ValueError, "low <= high"),
        ({"bounds": (1, 2)}, ValueError, r"coordinate 0 is 0, outside \[1, 2\]"),
        ({"constraints": {"type": "eq"}}, ValueError, "constraints are not supported"),
        ({"maxiter": 3}, TypeError, "no argument 'maxiter'"),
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
