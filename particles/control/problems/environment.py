"""Any Gymnasium environment as a task. Its episodes run in Python, so it is slow beside a `Problem`."""

import itertools
from collections.abc import Callable, Iterator
from typing import ClassVar, NamedTuple, Self

import equinox as eqx
import jax
import numpy as np
from jax import Array

from meanfield.runtime.arguments import Floats, whole_number
from meanfield.runtime.compilation import compiled
from particles.control.core.recipe import Recipe
from particles.control.core.task import Task
from particles.control.policies.base import AnyPolicy, actions_on_paths, stack_one
from particles.control.problems.pool import Pool, Source

#: A replay is kept this short, lest chaos blow up the rounding of another processor.
REPLAYED_STEPS = 100


class Episodes(NamedTuple):
    costs: Floats
    """`(agent, path)`"""
    seen: Floats
    """The first agent's observations, `(time, coordinate, path)`."""
    done: Floats
    """Its outputs, likewise."""


class Environment(Task[list[int]]):
    """A Gymnasium environment. The cost of an episode is minus its return; agents share the episodes' seeds.

    A policy sees the flattened observation, and t counts steps. Its output is clipped to a `Box`, and rounded
    if that holds integers. Of two `Discrete` actions a positive output picks the second; of more, the largest
    output picks. Each simultaneous episode has an environment of its own. All are closed by `close`, at the end
    of a `with` block, or when the task is no longer used.

    Args:
        source: an id for `gymnasium.make`, or a function that returns a new environment at each call.
        steps: the longest episode; by default the environment's time limit. It replaces the limit of an id,
            but cannot exceed that of a function's `TimeLimit` wrapper.

    >>> with Environment("CartPole-v1") as task:
    ...     task.steps
    500
    """

    pool: Pool
    episodic: ClassVar[bool] = True
    traceable: ClassVar[bool] = False

    def __init__(self, source: Source, *, steps: int | None = None) -> None:
        self.pool = Pool(source)
        if (steps := self.pool.usual_steps if steps is None else steps) is None:
            raise ValueError("This environment has no time limit; give steps, the longest episode.")
        self.steps, self.action_shape = self._check_steps(steps), (self.pool.outputs,)
        self.t_end = float(self.steps)

    def close(self) -> None:
        """Close every environment made so far. Further use makes new ones."""
        self.pool.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def observation_shape(self) -> tuple[int, ...]:
        return (self.pool.inputs,)

    def recipe(self, policy: str | None) -> Recipe:
        return Recipe(policy=policy or "mlp", paths=4, iterations=100, sigma=(1, 0.3), ess=(0.5, 0.8))

    def draw_batches(self, rng: np.random.Generator, paths: int) -> Iterator[list[int]]:
        """The seeds of the episodes."""
        while True:
            yield rng.integers(2**31, size=paths).tolist()

    def costs(self, policies: AnyPolicy, draws: list[int]) -> Floats:
        arrays = jax.tree.leaves(eqx.filter(policies, eqx.is_array))
        return self._play(compiled(_act, policies), len(arrays[0]) if arrays else 1, draws, self.steps).costs

    def visit(self, policy: AnyPolicy, draws: list[int]) -> tuple[Floats, Floats]:
        return self._play(compiled(_act, stack_one(policy)), 1, draws, self.steps)[1:]

    def describe(self) -> str:
        return self.pool.description

    def replay(self) -> tuple[Floats, ...]:
        """Episodes with fixed seeds and actions, unless the environment does not repeat them."""
        steps = min(self.steps, REPLAYED_STEPS)
        # Actions of many sizes, since the environment's units are unknown.
        outputs = np.sin(np.arange(steps * self.pool.outputs) ** 2.0).reshape(steps, 1, 1, -1)
        outputs = outputs * np.array([0.01, 1, 1, 100])[:, None]
        first, again = (self._play(lambda t, x: outputs[int(t)], 1, [0, 1, 2, 3], steps) for _ in range(2))
        repeats = all(np.array_equal(*pair, equal_nan=True) for pair in zip(first, again, strict=True))
        # Each path and coordinate apart, so that each is compared at its own scale.
        return (*first.costs.T, *first.seen.reshape(len(first.seen), -1).T) if repeats else ()

    def _check_steps(self, steps: int) -> int:
        if (steps := whole_number("steps", steps)) > self.pool.most_steps:
            raise ValueError(
                f"steps must be at most {self.pool.most_steps}, where the environment's TimeLimit wrapper ends "
                f"an episode; got {steps}. Make the environment with a larger max_episode_steps."
            )
        return steps

    def _play(
        self, act: Callable[[Floats, Floats], Array | Floats], agents: int, seeds: list[int], steps: int
    ) -> Episodes:
        """No episode is stepped after its end. One whose policy returns NaN ends there, at the cost NaN."""
        pool, paths = self.pool, len(seeds)
        episodes = itertools.product(range(agents), range(paths))
        running = dict(zip(episodes, pool.take(agents * paths), strict=True))
        x, costs, seen, done = np.empty((agents, paths, pool.inputs)), np.zeros((agents, paths)), [], []
        for episode, environment in running.items():
            x[episode] = pool.reset(environment, seeds[episode[1]])
        for step in range(steps):
            outputs = np.asarray(act(np.asarray(step, float), x))
            seen.append(x[0].T.copy())
            done.append(outputs[0].T)
            actions, diverged = pool.decode(outputs), np.isnan(outputs).any(axis=-1)
            for episode, environment in list(running.items()):
                if diverged[episode]:
                    reward, ended = np.nan, True
                else:
                    x[episode], reward, ended = pool.step(environment, actions[episode])
                costs[episode] -= reward
                if ended:
                    del running[episode]
            if not running:
                break
        return Episodes(costs, np.array(seen), np.array(done))


def _act(policies: AnyPolicy, t: Array, x: Array) -> Array:
    return eqx.filter_vmap(lambda policy, x: actions_on_paths(policy, t, x.T).T)(policies, x)
