import contextlib

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from meanfield import NumericalError
from particles.control import LQG, GinzburgLandau, from_dynamics, from_step, score, train
from particles.control.training import trainer
from particles.control.training.run import is_clearly_worse

WELL = LQG(2, "double_well", steps=20)
# The optimum over all feedback policies on 20 steps, by dynamic programming in the radius.
WELL_OPTIMUM = 1.0301


def test_the_network_closes_most_of_the_gap_and_a_seed_repeats_it():
    first, again, other = (train(WELL, seed=seed, steps=20, iterations=600) for seed in (0, 0, 1))
    found = score(WELL, first.policy, seed=0, paths=20_000)
    assert -4 * found.standard_error < found.cost - WELL_OPTIMUM < (WELL.idle_cost() - WELL_OPTIMUM) / 10
    assert eqx.tree_equal(first.policy, again.policy)
    assert not eqx.tree_equal(first.policy, other.policy)


class Constant(eqx.Module):
    action: np.ndarray

    def __call__(self, t, x):
        return self.action


@jax.custom_jvp
def cost_without_gradient(a):
    """Least at 1, and NaN a little beyond."""
    return jnp.where(a < 1.1, (a - 1) ** 2, jnp.nan)


@cost_without_gradient.defjvp
def refuse_gradients(primals, tangents):
    raise AssertionError("Training must not differentiate.")


CLIFF = from_step(lambda t, x, a, normal: (x, cost_without_gradient(a)), start=0, steps=1)


def on_the_cliff(start=0.0, **settings):
    return train(CLIFF, seed=0, policy=Constant(np.array([start])), **{"iterations": 200} | settings)


@pytest.mark.parametrize("method", ["m-cbo", "adam-cbo"])
def test_a_diverging_rollout_costs_the_agent_and_not_the_run(method):
    result = on_the_cliff(method=method)
    assert result.diverged > 0
    # The last noise level is 0.01.
    assert result.policy.action == pytest.approx(1, abs=0.02)


def test_a_run_without_one_finite_cost_raises():
    with pytest.raises(NumericalError, match="No policy had a finite cost"):
        on_the_cliff(start=100.0)


def test_a_run_that_goes_astray_returns_its_best_validation():
    result = on_the_cliff(sigma=(0.1, 1000))
    costs = [validation.cost for validation in result.history]
    assert costs[-1] > 10 * min(costs)
    assert (result.policy.action - 1) ** 2 == pytest.approx(min(costs), rel=1e-3)


def test_an_interrupted_run_keeps_its_best_policy():
    def interrupt(validation, recipe):
        if validation.iteration >= 50:
            raise KeyboardInterrupt

    result = on_the_cliff(callback=interrupt)
    assert (result.interrupted, result.history[-1].iteration) == (True, 50)
    assert (result.policy.action - 1) ** 2 == pytest.approx(min(c.cost for c in result.history), rel=1e-3)
    assert result.policy.action > 0.5


def test_several_starts_count_towards_the_iterations():
    result = on_the_cliff(starts=3)
    assert result.history[-1].iteration == result.recipe.total_iterations == 250


def test_the_papers_preset_draws_its_agents_apart():
    result = train(LQG(1), seed=0, method="adam-cbo", preset="paper", agents=100, iterations=2)
    assert (result.recipe.policy, result.recipe.width, result.recipe.steps) == ("paper", 5, 20)
    # The mean of 100 independent draws is a tenth of the size of one.
    assert result.history[0].cost == pytest.approx(LQG(1).idle_cost(), abs=0.06)


def test_a_users_dynamics_far_from_unit_scale_reach_the_riccati_optimum():
    problem = from_dynamics(
        drift=lambda t, x, a: 100 * a,
        noise=0,
        start=100,
        running_cost=lambda t, x, a: a**2,
        terminal_cost=lambda x: (x / 100) ** 2,
        steps=10,
    )
    result = train(problem, seed=0, paths=1, iterations=300, double_precision=True)
    assert score(problem, result.policy, seed=0, paths=2).cost == pytest.approx(0.5, abs=0.002)


def test_a_path_that_has_ended_pays_no_more():
    problem = from_step(lambda t, x, a, normal: (x + 1, t, x[0] >= 2), start=0, steps=10)
    assert score(problem, lambda t, x: 0, seed=0).cost == 0 + 1 + 2


def test_scoring_refuses_what_it_cannot_vouch_for():
    with pytest.raises(NumericalError, match="diverged"):
        score(CLIFF, lambda t, x: 2, seed=0)
    with pytest.raises(ValueError, match=r"shape \(2,\)"):
        score(WELL, lambda t, x: 0, seed=0)
    with pytest.raises(ValueError, match="larger standard_error"):
        score(LQG(steps=1), lambda t, x: 0, seed=0, standard_error=1e-9)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: LQG(dim=0), ValueError, "dim"),
        (lambda: LQG(terminal="ring"), ValueError, "terminal must be one of"),
        (lambda: train("lqg", seed=0), TypeError, "problem must be"),
        (lambda: train(WELL, seed=-1), ValueError, "seed"),
        (lambda: train(WELL, seed=0, policy="cnn"), ValueError, "policy must be one of"),
        (lambda: train(WELL, seed=0, policy=lambda t, x: x), TypeError, "arrays to train"),
        (lambda: train(WELL, seed=0, method="sgd"), ValueError, "method must be one of"),
        (lambda: train(WELL, seed=0, epochs=3), TypeError, "Unknown setting 'epochs'"),
        (lambda: train(WELL, seed=0, progress=print), TypeError, "callback="),
        (lambda: train(WELL, seed=0, units="metres"), ValueError, "units must be one of"),
        (lambda: on_the_cliff(units="measured"), ValueError, "leave out units"),
        (lambda: train(CLIFF, seed=0, paths=1e12), ValueError, "GB"),
        (lambda: score(GinzburgLandau(32), lambda t, x: 0, seed=0, steps=5), ValueError, "stable scheme"),
        (lambda: train(WELL, seed=0, ess=1), ValueError, "ess must be"),
        (lambda: train(WELL, seed=0, paths=1e12), ValueError, "GB"),
        (lambda: train(GinzburgLandau(), seed=0, policy="radial"), ValueError, "shaped like"),
        (lambda: from_step(lambda t, x, a, z: (x, x), start=[1, 2], steps=1), ValueError, "one number"),
        (lambda: from_step(lambda t, x, a, z: (np.sin(x), 0), start=1, steps=1), TypeError, "jax.numpy"),
        (lambda: from_dynamics(drift=lambda t, x, a: a, noise=1, start=0), ValueError, "without a cost"),
    ],
)
def test_bad_input_names_the_argument(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_one_ruinous_path_makes_a_policy_clearly_worse():
    costs = np.random.default_rng(0).normal(size=(2, 1000))
    assert not is_clearly_worse(*costs)
    costs[0, 0] = 1e200
    assert is_clearly_worse(*costs)


@pytest.mark.parametrize("units", ["measured", "given"])
def test_numpy_constants_serve_training_and_scoring_in_any_order(units):
    gain, target = np.array([0.1, 0.2]), np.array(1.1)

    def build():
        return from_step(lambda t, x, a, z: (x + gain * a, jnp.sum((x - target) ** 2)), start=[0, 0], steps=2)

    idle = score(build(), lambda t, x: 0 * gain, seed=0).cost
    policy = train(build(), seed=0, iterations=10, paths=1, units=units).policy
    assert score(build(), policy, seed=0).cost < idle == pytest.approx(4 * 1.1**2, rel=1e-14)


@pytest.mark.parametrize("wanted", [True, False])
def test_progress_switches_the_bar(wanted, monkeypatch):
    shown = []

    @contextlib.contextmanager
    def bar(switch, label):
        yield lambda share: shown.append((switch, share))

    monkeypatch.setattr(trainer, "progress_bar", bar)
    on_the_cliff(progress=wanted, starts=3)
    assert shown == [(wanted, pytest.approx(k / 250)) for k in range(250)]
