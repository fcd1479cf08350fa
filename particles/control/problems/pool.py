"""The boundary to Gymnasium: environments are made, checked and closed here, and all that crosses is converted."""

import contextlib
import math
import weakref
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, cast

import numpy as np

from meanfield.runtime.arguments import Floats

if TYPE_CHECKING:
    from gymnasium import Env
    from gymnasium.spaces import Box, Discrete

Source = str | Callable[[], "Env"]


class Pool:
    """Environments of one kind, which are made once and then reset.

    Attributes:
        inputs: the length of a flattened observation.
        outputs: how many numbers a policy must return.
        usual_steps: the environment's time limit, or None.
        most_steps: the limit that cannot be lifted, or infinity.
        description: the spaces, and the id and arguments if Gymnasium knows them.
    """

    def __init__(self, source: Source) -> None:
        from gymnasium import spaces, spec

        if not isinstance(source, str) and not callable(source):
            raise TypeError(f"source must be an id, or a function that makes an environment; got {source!r}.")
        self._source, self._flatten = source, spaces.flatten
        self._made: dict[int, Env] = {}
        weakref.finalize(self, _close_all, self._made)
        first = self._make()
        self._observations, self._actions = first.observation_space, first.action_space
        if not isinstance(self._actions, spaces.Box | spaces.Discrete):
            raise ValueError(f"The action space must be a Box or Discrete; got {self._actions}.")
        if not self._observations.is_np_flattenable:
            raise ValueError(f"Observations must have a fixed size; got the space {self._observations}.")
        self._choices = int(self._actions.n) if isinstance(self._actions, spaces.Discrete) else 0
        self.inputs = spaces.flatdim(self._observations)
        self.outputs = self._choices if self._choices > 2 else math.prod(self._actions.shape or ())
        self.most_steps = min(_find_time_limits(first), default=math.inf)
        made_as = first.unwrapped.spec
        self.usual_steps = min(_find_time_limits(first), default=None)
        if self.usual_steps is None and made_as is not None:
            self.usual_steps = (spec(made_as.id) if isinstance(source, str) else made_as).max_episode_steps
        self.description = f"{made_as and (made_as.id, made_as.kwargs)} {self._observations} {self._actions}"
        self.take(2)  # A function that cannot make a second one is refused now.

    def __repr__(self) -> str:
        return repr(self._source)

    def take(self, count: int) -> list["Env"]:
        """This many distinct environments."""
        while len(self._made) < count:
            made = self._make()
            if (made.observation_space, made.action_space) != (self._observations, self._actions):
                raise ValueError(
                    f"source must always make the same spaces; got {self._observations} and {self._actions}, "
                    f"then {made.observation_space} and {made.action_space}."
                )
        return list(self._made.values())[:count]

    def close(self) -> None:
        _close_all(self._made)

    def reset(self, environment: "Env", seed: int) -> Floats:
        """The first observation of an episode."""
        result = environment.reset(seed=seed)
        if not isinstance(result, tuple) or len(result) != 2:
            raise TypeError(f"The environment's reset must return (observation, info); got {result!r}.")
        return self._read_observation(result[0])

    def step(self, environment: "Env", action: np.ndarray) -> tuple[Floats, float, bool]:
        """The next observation, the reward, and whether the episode has ended, for an action from `decode`."""
        # The environment gets a copy, which it may keep or change.
        result = environment.step(int(action) if self._choices else np.array(action))
        if not isinstance(result, tuple) or len(result) != 5:
            raise TypeError(
                "The environment's step must return (observation, reward, terminated, truncated, info); "
                f"got {result!r}."
            )
        observation, reward, terminated, truncated, _ = result
        if (value := np.asarray(reward)).size != 1 or value.dtype.kind not in "biuf":
            raise ValueError(f"The environment's reward must be one real number; got {reward!r}.")
        return self._read_observation(observation), float(value.item()), bool(terminated or truncated)

    def decode(self, outputs: Floats) -> np.ndarray:
        """Members of the action space, for policies' outputs along a last axis."""
        outputs = np.nan_to_num(outputs.astype(np.float64))
        if self._choices:
            picked = (
                outputs.argmax(axis=-1) if self._choices > 2 else (outputs[..., 0] > 0) * (self._choices - 1)
            )
            return int(cast("Discrete", self._actions).start) + picked
        space = cast("Box", self._actions)
        outputs = outputs.reshape(*outputs.shape[:-1], *space.shape).clip(space.low, space.high)
        if space.dtype.kind == "f":
            largest = np.finfo(space.dtype.name).max
            return outputs.clip(-largest, largest).astype(space.dtype)
        return np.rint(outputs).astype(space.dtype)

    def _read_observation(self, observation: object) -> Floats:
        flat = np.asarray(self._flatten(self._observations, observation))
        if flat.size != self.inputs:
            raise ValueError(f"The observation {observation!r} does not fit its space, {self._observations}.")
        return flat

    def _make(self) -> "Env":
        import gymnasium

        try:
            # An id's own time limit is lifted, since `Environment` counts the steps.
            made = (
                gymnasium.make(self._source, max_episode_steps=-1)
                if isinstance(self._source, str)
                else self._source()
            )
        except gymnasium.error.Error as error:
            raise ValueError(f"Gymnasium cannot make source={self._source!r}: {error}") from error
        if not isinstance(made, gymnasium.Env):
            raise TypeError(f"source must return one gymnasium.Env; got {made!r}.")
        if id(made.unwrapped) in self._made:
            del self._made[id(made.unwrapped)]  # It is the caller's own, so it stays open.
            raise ValueError(
                "source returned the same environment twice, but episodes run side by side and each needs its "
                "own. Make it inside the function, as in lambda: gymnasium.make(...)."
            )
        self._made[id(made.unwrapped)] = made
        return made


def _find_time_limits(environment: "Env") -> Iterator[int]:
    from gymnasium import Wrapper, wrappers

    while isinstance(environment, Wrapper):
        if isinstance(environment, wrappers.TimeLimit):
            yield environment._max_episode_steps
        environment = environment.env


def _close_all(made: dict[int, "Env"]) -> None:
    """One that fails to close does not keep the others open."""
    with contextlib.ExitStack() as stack:
        while made:
            stack.callback(made.popitem()[1].close)
