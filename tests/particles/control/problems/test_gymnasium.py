import jax
import numpy as np
import pytest

from particles.control import CartPole, Environment, Pendulum, score, train

gymnasium = pytest.importorskip("gymnasium")


@pytest.mark.parametrize(("problem", "name"), [(Pendulum(), "Pendulum-v1"), (CartPole(), "CartPole-v1")])
def test_compiled_simulators_follow_gymnasium_step_by_step(problem, name):
    environment, rng, endings = gymnasium.make(name), np.random.default_rng(0), 0
    environment.reset(seed=0)
    assert problem.steps == environment.spec.max_episode_steps
    with jax.enable_x64(True):
        step, observe = (
            jax.jit(lambda x, a: problem.step(0.0, x, a, problem.t_end / problem.steps, None)),
            jax.jit(lambda x: problem.observe(x)),
        )
        for _ in range(600):
            x, output = np.array(environment.unwrapped.state), rng.normal(0.5, 2, 1)
            seen, reward, terminated, truncated, _ = environment.step(
                output if name == "Pendulum-v1" else int(output[0] > 0)
            )
            moved, cost, ended = step(x, output)
            np.testing.assert_allclose(moved, environment.unwrapped.state, rtol=1e-12, atol=1e-12)
            np.testing.assert_allclose(observe(moved), seen, atol=1e-6)
            assert (float(cost), bool(ended)) == (pytest.approx(-reward), terminated)
            if terminated or truncated:
                endings += 1
                environment.reset()
    assert endings >= 3


@pytest.mark.parametrize(("problem", "name"), [(Pendulum(), "Pendulum-v1"), (CartPole(), "CartPole-v1")])
def test_whole_episodes_agree_with_gymnasium(problem, name):
    def policy(t, x):
        return x[2]

    ours, theirs = score(problem, policy, seed=0), score(Environment(name), policy, seed=0, paths=50)
    assert abs(ours.cost - theirs.cost) < 4 * np.hypot(ours.standard_error, theirs.standard_error)


class Choice(gymnasium.Env):
    """Pays 1 a step for action 7. An episode lasts 3 or 5 steps, and refuses a step after its end."""

    observation_space = gymnasium.spaces.Discrete(2)
    action_space = gymnasium.spaces.Discrete(3, start=5)

    def reset(self, *, seed=None, options=None):
        self.left = 3 + 2 * (seed % 2)
        return seed % 2, {}

    def step(self, action):
        assert self.left > 0
        self.left -= 1
        return 0, float(action == 7), self.left == 0, False, {}


def test_episodes_of_3_and_5_steps_return_3_and_5():
    costs = Environment(Choice, steps=10).costs(lambda t, x: np.array([0, 0, 1]), [10, 11])
    assert costs.tolist() == [[-3, -5]]


def test_training_in_an_environment_maximises_its_reward():
    task = Environment(Choice, steps=10)
    result = train(task, seed=0, policy="linear", agents=8, iterations=20)
    assert result.history[0].cost == 0
    assert score(task, result.policy, seed=0, paths=20).cost <= -3


def test_an_environment_without_a_time_limit_needs_one():
    with pytest.raises(ValueError, match="give steps"):
        Environment(Choice)
