"""Any Gymnasium environment as a task. Its episodes run in Python, so it is slow beside a `Problem`."""

import functools
import math
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, ClassVar

import equinox as eqx
import jax
import numpy as np
from jax import Array

from meanfield.runtime.arguments import Floats, whole_number
from meanfield.runtime.compilation import compiled
from particles.control.core.recipe import Recipe
from particles.control.core.task import Task
from particles.control.policies.base import AnyPolicy, actions_on_paths

if TYPE_CHECKING:
    from gymnasium import Env


class Environment(Task[list[int]]):
    """The cost of an episode is minus its return. Agents share episodes by sharing their seeds.

    A policy sees the flattened observation, and t counts steps. Its output is clipped to a `Box`. Of two
    `Discrete` actions a positive output picks the second; of more, the largest output picks.

    Args:
        source: an id for `gymnasium.make`, or a function that returns a new environment.
        steps: the longest episode; by default the environment's time limit.

    >>> Environment("CartPole-v1").steps
    500
    """

    pool: "_Pool"
    episodic: ClassVar[bool] = True
    traceable: ClassVar[bool] = False

    def __init__(self, source: str | Callable[[], "Env"], *, steps: int | None = None) -> None:
        import gymnasium

        if not isinstance(source, str) and not callable(source):
            raise TypeError(f"source must be an id, or a function that makes an environment; got {source!r}.")
        self.pool = _Pool(source)
        try:
            (first,) = self.pool.take(1)
        except gymnasium.error.Error as error:
            raise ValueError(f"Gymnasium cannot make source={source!r}: {error}") from error
        if not isinstance(first.action_space, gymnasium.spaces.Box | gymnasium.spaces.Discrete):
            raise ValueError(f"The action space must be a Box or Discrete; got {first.action_space}.")
        limit = steps or getattr(first.spec, "max_episode_steps", None)
        if limit is None:
            raise ValueError("This environment has no time limit; give steps, the longest episode.")
        self.steps = whole_number("steps", limit)
        choices = int(getattr(first.action_space, "n", 0))
        self.action_shape = (choices if choices > 2 else math.prod(first.action_space.shape or ()),)
        self.t_end = float(self.steps)

    @property
    def observation_shape(self) -> tuple[int, ...]:
        from gymnasium.spaces import flatdim

        return (flatdim(self.pool.made[0].observation_space),)

    def recipe(self, policy: str | None) -> Recipe:
        return Recipe(policy=policy or "mlp", paths=4, iterations=100, sigma=(1, 0.3), ess=(0.5, 0.8))

    def draw_batches(self, rng: np.random.Generator, paths: int) -> Iterator[list[int]]:
        """The seeds of the episodes."""
        while True:
            yield rng.integers(2**31, size=paths).tolist()

    def costs(self, policies: AnyPolicy, draws: list[int]) -> Floats:
        arrays = jax.tree.leaves(eqx.filter(policies, eqx.is_array))
        return self._play(compiled(_act, policies), len(arrays[0]) if arrays else 1, draws)[0]

    def idle_observations(self, draws: list[int]) -> Floats:
        return self._play(lambda t, x: np.zeros((*x.shape[:2], *self.action_shape)), 1, draws)[1]

    def _play(
        self, act: Callable[[Floats, Floats], Array | Floats], agents: int, seeds: list[int]
    ) -> tuple[Floats, Floats]:
        """The costs `(agent, path)`, and what the first agent saw. Nothing is stepped after its end."""
        from gymnasium import spaces

        flat: Any = functools.partial(spaces.flatten, self.pool.made[0].observation_space)
        paths = len(seeds)
        running = dict(zip(np.ndindex(agents, paths), self.pool.take(agents * paths), strict=True))
        x, costs, seen = np.empty((agents, paths, *self.observation_shape)), np.zeros((agents, paths)), []
        for episode, environment in running.items():
            x[episode] = flat(environment.reset(seed=seeds[episode[1]])[0])
        for step in range(self.steps):
            seen.append(x[0].copy())
            outputs = np.asarray(act(np.asarray(step, float), x))
            actions, diverged = self._decode(np.nan_to_num(outputs)), np.isnan(outputs.max(axis=-1))
            for episode, environment in list(running.items()):
                observation, reward, terminated, truncated, _ = environment.step(actions[episode])
                x[episode] = flat(observation)
                costs[episode] += np.nan if diverged[episode] else -float(reward)
                if terminated or truncated:
                    del running[episode]
            if not running:
                break
        return costs, np.concatenate(seen)

    def _decode(self, outputs: Floats) -> np.ndarray:
        space: Any = self.pool.made[0].action_space
        if hasattr(space, "n"):
            return space.start + (
                outputs.argmax(axis=-1) if space.n > 2 else (outputs[..., 0] > 0) * (space.n - 1)
            )
        return (
            outputs.reshape(*outputs.shape[:2], *space.shape).clip(space.low, space.high).astype(space.dtype)
        )


class _Pool:
    """Environments are made once and then reset."""

    def __init__(self, source: str | Callable[[], "Env"]) -> None:
        self.source = source
        self.made: list[Env] = []

    def __repr__(self) -> str:
        return repr(self.source)

    def take(self, count: int) -> list["Env"]:
        import gymnasium

        while len(self.made) < count:
            self.made.append(gymnasium.make(self.source) if isinstance(self.source, str) else self.source())
        return self.made[:count]


def _act(policies: AnyPolicy, t: Array, x: Array) -> Array:
    return eqx.filter_vmap(lambda policy, x: actions_on_paths(policy, t, x.T).T)(policies, x)
