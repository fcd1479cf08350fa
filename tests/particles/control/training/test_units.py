"""Training gives the same policy in any units, and finds them on problems that make it hard."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import meanfield as mf
from particles import control
from particles.control.training.calibration import guess_units

STEPS = 10
SHORT = {"seed": 0, "iterations": 300, "paths": 32}


class Cart(control.ControlledSDE):
    """A double integrator, whose units are parameters so that all versions share their programs."""

    state: np.ndarray
    origin: np.ndarray
    action: float
    cost: float
    fee: float

    def __init__(self, state=(1, 1), origin=(0, 0), action=1, cost=1, fee=0):
        self.state, self.origin = np.array(state, float), np.array(origin, float)
        self.action, self.cost, self.fee = float(action), float(cost), float(fee)
        self.steps, self.t_end, self.action_shape = STEPS, 1.0, (1,)

    def starts(self, rng, paths):
        return np.tile(self.origin + self.state * [1, 0], (paths, 1))

    def drift(self, t, x, a):
        return self.state * jnp.array([(x[1] - self.origin[1]) / self.state[1], a[0] / self.action])

    def noise(self, t, x, a):
        return self.state * jnp.array([0, 0.3])

    def running_cost(self, t, x, a):
        return self.cost * (a[0] / self.action) ** 2

    def terminal_cost(self, x):
        return self.fee + 10 * self.cost * jnp.sum(((x - self.origin) / self.state) ** 2)


def cart_optimum():
    move, push, P, constant = np.array([[1, 1 / STEPS], [0, 1]]), np.array([0, 1 / STEPS]), 10 * np.eye(2), 0
    for _ in range(STEPS):
        constant += 0.09 / STEPS * P[1, 1]
        P = move.T @ (P - np.outer(P @ push, P @ push) / (1 / STEPS + push @ P @ push)) @ move
    return P[0, 0] + constant


def trained_cost(cart, **settings):
    found = control.score(cart, control.train(cart, **SHORT, **settings).policy, seed=0, paths=20_000)
    return (found.cost - cart.fee) / cart.cost


@pytest.fixture(scope="module")
def in_plain_units():
    return trained_cost(Cart())


def test_training_closes_the_gap_to_the_riccati_optimum(in_plain_units):
    idle = control.score(Cart(), lambda t, x: 0, seed=0).cost
    assert abs(in_plain_units - cart_optimum()) < 0.03 * (idle - cart_optimum())


@pytest.mark.parametrize(
    "units",
    [
        {"state": (1e4, 1e-4), "action": 1e-4},
        {"state": (3e-4, 7e3), "action": 1e4, "cost": 1e-20},
        {"origin": (1e7, -273), "cost": 10, "fee": 1e9},
    ],
)
def test_other_units_give_the_same_cost(units, in_plain_units):
    # The runs differ by rounding alone, and two seeds would differ by far more than this.
    assert trained_cost(Cart(**units)) == pytest.approx(in_plain_units, rel=1e-4)


def test_given_units_are_taken_as_they_are():
    assert trained_cost(Cart(action=1e4), units="given") > 1.5 * cart_optimum()


def guess(step, start=0.0, steps=1, kind="skip", **shapes):
    problem = control.from_step(step, start=start, steps=steps, **shapes)
    return guess_units(
        problem, control.POLICIES[kind], lambda task: next(task.draw_batches(np.random.default_rng(0), 8))
    )


@pytest.mark.parametrize(
    ("cost", "low", "high"),
    [
        (lambda a: (a - 1) ** 2, 0.99, 1.01),
        (lambda a: -jnp.clip(a, 0, 1), 1, 2),
        (lambda a: a - 2 * jnp.sqrt(a), 0.1, 2),
        (lambda a: (a**2 - 1) ** 2, 1, 4),
        (lambda a: 1 + a**2, 1, 4),
    ],
    ids=["quadratic", "clipped", "positive only", "flat at zero", "useless"],
)
def test_an_actions_unit_is_near_the_size_that_matters(cost, low, high):
    assert low < guess(lambda t, x, a, z: (x, cost(a / 7e-6))).action.item() / 7e-6 < high


def test_an_action_of_which_only_the_sign_counts_keeps_its_unit():
    assert guess(lambda t, x, a, z: (x, jnp.where(a > 0, 0, 1))).action == 1


def test_an_unstable_state_is_measured_before_it_blows_up():
    units = guess(lambda t, x, a, z: (2 * x + a, x**2), start=1e-6, steps=64)
    assert 1e-7 < units.spread.item() < 1e-4


def test_a_symmetric_policy_keeps_its_symmetry_and_serves_any_size():
    policy = control.train(control.SystemicRisk(3, sigma=1e4), seed=0, iterations=20, steps=4).policy
    x = np.array([3e3, -1e4, 2e4])
    act = jax.jit(lambda x: policy(0.4, x))
    assert np.abs(act(x)).min() > 100
    assert act(np.tile(x[::-1], 2)) == pytest.approx(np.tile(act(x)[::-1], 2), rel=1e-4)


def test_a_system_that_explodes_without_control_is_held():
    problem = control.from_dynamics(
        drift=lambda t, x, a: x**3 + a,
        noise=0.1,
        start=1,
        running_cost=lambda t, x, a: x @ x + a @ a,
        t_end=2,
    )
    with pytest.raises(mf.NumericalError):
        control.score(problem, lambda t, x: 0, seed=0)
    # The optimum without noise, over an endless horizon.
    known = control.score(problem, lambda t, x: -(x**3) - x * jnp.sqrt(1 + x**4), seed=0).cost
    policy = control.train(problem, seed=0, iterations=1000, paths=16).policy
    assert control.score(problem, policy, seed=0).cost < 1.03 * known


def test_further_training_keeps_the_units_and_a_file_keeps_them_too(tmp_path):
    cart = Cart(state=(1e4, 1e-4), action=1e3)
    first = control.train(cart, **SHORT).policy
    control.save(first, tmp_path / "policy")
    again = control.train(cart, **SHORT, policy=control.load(tmp_path / "policy"))
    assert jax.tree.all(jax.tree.map(np.array_equal, again.policy.units, first.units))
    assert again.history[0].cost < 1.1 * cart_optimum()


def test_a_run_resumes_in_the_units_that_it_measured(tmp_path):
    def stop(validation, recipe):
        if validation.iteration >= 150:
            raise KeyboardInterrupt

    cart, path = Cart(action=1e3), tmp_path / "run"
    whole = control.train(cart, **SHORT)
    assert control.train(cart, **SHORT, checkpoint=path, callback=stop).interrupted
    resumed = control.train(cart, **SHORT, checkpoint=path)
    assert (whole.pilot_iterations > 0, resumed.pilot_iterations) == (True, 0)
    assert jax.tree.all(jax.tree.map(np.array_equal, resumed.policy, whole.policy))


def test_ctrl_c_among_the_pilots_returns_the_best_of_them(monkeypatch):
    draw_batches, calls = Cart.draw_batches, iter(range(10**6))

    def interrupting(self, rng, paths):
        for draws in draw_batches(self, rng, paths):
            if next(calls) == 30:
                raise KeyboardInterrupt
            yield draws

    monkeypatch.setattr(Cart, "draw_batches", interrupting)
    result = control.train(Cart(), **SHORT)
    assert result.interrupted
    assert control.score(Cart(), result.policy, seed=0).cost < 0.8 * result.history[0].cost
