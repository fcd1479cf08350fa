import gc
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from meanfield import CheckpointError, NumericalError
from particles.control import CartPole, Environment, Pendulum, score, train

gymnasium = pytest.importorskip("gymnasium")
spaces = gymnasium.spaces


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


class Recorder(gymnasium.Env):
    """Keeps the actions that it gets, and pays `reward` a step."""

    observation_space = spaces.Box(-9, 9, (1,))

    def __init__(self, actions=None, reward=1, seen=None):
        self.action_space = spaces.Box(-9, 9, (1,)) if actions is None else actions
        self.reward, self.taken, self.closed = reward, [], 0
        self.seen = np.zeros(1, np.float32) if seen is None else seen

    def reset(self, *, seed=None, options=None):
        return self.seen, {}

    def step(self, action):
        self.taken.append(action)
        return self.seen, self.reward, np.False_, np.array([False]), {}

    def close(self):
        self.closed += 1


def recording(made, **options):
    def make():
        made.append(Recorder(**options))
        return made[-1]

    return make


def idle(t, x):
    return 0


@pytest.mark.parametrize(
    "reward", [np.uint8(1), True, np.True_, np.float16(1), np.ones(1), [1], jnp.ones(())]
)
def test_any_kind_of_reward_gives_the_same_cost(reward):
    assert score(Environment(lambda: Recorder(reward=reward), steps=3), idle, seed=0, paths=2).cost == -3


@pytest.mark.parametrize(
    ("space", "output", "action"),
    [
        (spaces.Discrete(2, start=-1), [0.1], 0),
        (spaces.Box(-5, 5, (3,), np.int64), [0.9, -1.9, 1e30], [1, -2, 5]),
        (spaces.Box(0, 255, (1,), np.uint8), [-3], [0]),
        (spaces.Box(-1, 1, ()), [0.5], 0.5),
        (spaces.Box(-1, 1, (2, 1)), [0.5, np.inf], [[0.5], [1]]),
    ],
)
def test_actions_arrive_as_members_of_their_space(space, output, action):
    made = []
    score(
        Environment(recording(made, actions=space), steps=1), lambda t, x: jnp.array(output), seed=0, paths=2
    )
    (taken,) = made[0].taken
    assert type(taken) is (int if isinstance(space, spaces.Discrete) else np.ndarray)
    assert space.contains(taken)
    assert np.array_equal(taken, action)


def test_a_nan_action_never_reaches_the_environment():
    made = []
    with pytest.raises(NumericalError):
        score(Environment(recording(made), steps=2), lambda t, x: jnp.nan, seed=0, paths=2)
    assert not made[0].taken


class OldInterface(Recorder):
    def step(self, action):
        return self.seen, 1, False, {}


SHARED = Recorder()


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (lambda: SHARED, "same environment twice"),
        (lambda: gymnasium.Wrapper(SHARED), "same environment twice"),
        (lambda: gymnasium.make_vec("CartPole-v1", 2), "one gymnasium.Env"),
        (lambda: Recorder(spaces.MultiBinary(2)), "Box or Discrete"),
        (lambda sizes=itertools.count(2): Recorder(spaces.Discrete(next(sizes))), "same spaces"),  # noqa: B008
        (lambda: Recorder(reward=np.ones(2)), "one real number"),
        (lambda: Recorder(reward=None), "one real number"),
        (lambda: Recorder(seen=np.zeros(2)), "does not fit its space"),
        (OldInterface, "terminated, truncated"),
    ],
)
def test_an_environment_that_breaks_the_contract_is_refused(source, message):
    with pytest.raises((TypeError, ValueError), match=message):
        score(Environment(source, steps=1), idle, seed=0, paths=2)
    assert not SHARED.closed


def test_every_environment_is_closed_once():
    made = []
    with Environment(recording(made), steps=1) as task:
        score(task, idle, seed=0, paths=5)
        assert [each.closed for each in made] == [0] * 5
    assert [each.closed for each in made] == [1] * 5
    train(task, seed=0, iterations=1, agents=4, paths=1)
    del task
    gc.collect()
    assert len(made) > 5
    assert {each.closed for each in made} == {1}


def test_steps_lift_the_limit_of_an_id_but_not_that_of_a_wrapper():
    short, long = (score(Environment("Pendulum-v1"), idle, seed=0, paths=2, steps=k) for k in (200, 400))
    assert long.cost > 1.8 * short.cost
    task = Environment(lambda: gymnasium.Wrapper(gymnasium.wrappers.TimeLimit(Recorder(), 7)))
    assert score(task, idle, seed=0, paths=2).cost == -task.steps == -7
    with pytest.raises(ValueError, match="at most 7"):
        score(task, idle, seed=0, steps=8)


class Lever(Recorder):
    """Pays most for the action `weight`, and observes noise that no seed controls if it is `wild`."""

    def __init__(self, weight, wild=False):
        super().__init__(spaces.Box(-np.inf, np.inf, (1,)))
        self.weight, self.wild = weight, wild

    def step(self, action):
        seen = self.seen + self.wild * np.random.default_rng().random(1)
        return seen, -((float(action[0]) / self.weight - 1) ** 2), False, False, {}


def test_an_environment_is_trained_in_its_own_units():
    policy = train(Environment(lambda: Lever(1e4), steps=1), seed=0, policy="linear", paths=1).policy
    assert policy(0, 0).item() == pytest.approx(1e4, rel=0.1)


@pytest.mark.parametrize(
    ("make", "other"),
    [
        (lambda g: gymnasium.make("Pendulum-v1", g=g), 1.6),
        (Lever, 11),
        (lambda weight: Lever(weight, wild=True), None),
    ],
    ids=["arguments", "behaviour", "unrepeatable"],
)
def test_a_checkpoint_serves_its_own_environment_and_no_other(make, other, tmp_path):
    def run(value):
        task = Environment(lambda: make(value), steps=3)
        return train(task, seed=0, iterations=2, agents=4, paths=1, checkpoint=tmp_path / "run").history

    assert run(10) == run(10)
    if other is not None:
        with pytest.raises(CheckpointError):
            run(other)
