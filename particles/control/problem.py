"""What a control problem is: one step of one path, and what that step costs."""

import abc
import copy
import dataclasses
import math
from collections.abc import Iterator
from typing import Any, ClassVar, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from meanfield.core.model import with_traced_numbers
from meanfield.runtime.arguments import Floats, require_memory, whole_number
from meanfield.runtime.compilation import compiled
from particles.control.policies import AnyPolicy
from particles.control.recipe import Recipe
from particles.control.rollout import Chance, rollout


@dataclasses.dataclass(frozen=True)
class Reference:
    """A cost that was found without training, and what it is the cost of."""

    cost: float
    meaning: str
    standard_error: float = 0.0


class Task(eqx.Module):
    """What training and scoring need: a way to find the costs of policies on shared random paths."""

    _: dataclasses.KW_ONLY
    steps: int = eqx.field(static=True)
    t_end: float
    action_shape: tuple[int, ...] = eqx.field(static=True)
    #: An episodic task reports minus the cost as its return, and its policies ignore the time.
    episodic: ClassVar[bool] = False
    #: Whether JAX can trace `costs`.
    traceable: ClassVar[bool] = True

    @property
    @abc.abstractmethod
    def observation_shape(self) -> tuple[int, ...]: ...

    @abc.abstractmethod
    def chances(self, rng: np.random.Generator, paths: int) -> Iterator[Any]:
        """Without end, all that is random in another batch of `paths` paths."""

    @abc.abstractmethod
    def costs(self, policies: AnyPolicy, chance: Any) -> Any:
        """The costs `(agent, path)` of policies whose arrays are stacked along a first axis."""

    @abc.abstractmethod
    def idle_observations(self, chance: Any) -> Floats:
        """A sample `(draw, *observation)` of what is seen under zero actions, to scale a policy's inputs."""

    def reference(self) -> Reference | None:
        """What to compare a trained policy with. Training never sees it."""
        return None

    def recipe(self, policy: str | None) -> Recipe:
        """The default settings for training the named policy, or this problem's usual one."""
        return Recipe(policy=policy or "mlp")

    def with_steps(self, steps: int | None) -> Self:
        """The same problem with another number of steps: a finer grid for an SDE, else a longer episode."""
        if steps is None:
            return self
        other, steps = copy.copy(self), whole_number("steps", steps)
        object.__setattr__(other, "steps", steps)
        object.__setattr__(other, "t_end", self._t_end_after(steps))
        return other

    def _t_end_after(self, steps: int) -> float:
        return self.t_end / self.steps * steps


class Problem(Task):
    """Minimise E[sum of the step costs + terminal cost] over feedback policies a = policy(t, observe(x)).

    The dynamics and the costs are plain JAX, written for one path.
    """

    @abc.abstractmethod
    def starts(self, rng: np.random.Generator, paths: int) -> Floats:
        """Draws `(path, *state)` of the initial state."""

    @abc.abstractmethod
    def step(self, t: Array, x: Array, a: Array, dt: Array, normal: Array) -> tuple[Array, Array, Any]:
        """The next state, the cost of the step, and whether the path has ended.

        `normal` holds standard normal draws of shape `noise_shape`. They are made outside so that all
        agents of a swarm can share them.
        """

    def terminal_cost(self, x: Array) -> Array:
        return jnp.zeros(())

    def observe(self, x: Array) -> Array:
        """What the policy sees of the state."""
        return x

    def control_variate(self, t: Array, x: Array, a: Array, dt: Array, normal: Array) -> Array:
        """A term of mean zero that scoring subtracts at each step. Training never sees it."""
        return jnp.zeros(())

    @property
    def state_shape(self) -> tuple[int, ...]:
        return self.starts(np.random.default_rng(0), 1).shape[1:]

    @property
    def noise_shape(self) -> tuple[int, ...]:
        return self.state_shape

    @property
    def observation_shape(self) -> tuple[int, ...]:
        return jax.eval_shape(lambda: self.observe(jnp.zeros(self.state_shape))).shape

    def chances(self, rng: np.random.Generator, paths: int) -> Iterator[Chance]:
        """NumPy draws them: it is as fast as JAX here, and adds nothing to the compilation."""
        shape = (self.steps, *self.noise_shape, paths)
        size = math.prod(self.noise_shape) + math.prod(self.state_shape)
        require_memory(f"{paths} paths", 16 * self.steps * size * paths, "Use fewer paths or steps.")
        while True:
            yield Chance(np.moveaxis(self.starts(rng, paths), 0, -1), rng.standard_normal(shape, np.float32))

    def costs(self, policies: AnyPolicy, chance: Chance) -> Array:
        return eqx.filter_vmap(lambda policy: rollout(self, policy, chance).cost)(policies)

    def idle_observations(self, chance: Chance) -> Floats:
        return np.asarray(compiled(Problem._idle_observations, with_traced_numbers(self))(chance), np.float64)

    def _idle_observations(self, chance: Chance) -> Array:
        states = rollout(self, lambda t, x: jnp.zeros(self.action_shape), chance).states
        return jax.vmap(self.observe)(jnp.moveaxis(states, -1, 0).reshape(-1, *states.shape[1:-1]))


class ControlledSDE(Problem):
    """dx = drift dt + noise dW, with cost E[integral of running_cost dt + terminal_cost].

    The scheme is Euler-Maruyama, with the action held over a step and the running cost taken at its start.
    """

    @abc.abstractmethod
    def drift(self, t: Array, x: Array, a: Array) -> Array: ...

    @abc.abstractmethod
    def noise(self, t: Array, x: Array, a: Array) -> Array | float:
        """The Itô amplitude: a number, or one for each coordinate of `x`."""

    @abc.abstractmethod
    def running_cost(self, t: Array, x: Array, a: Array) -> Array: ...

    def costate(self, t: Array, x: Array, a: Array) -> Array:
        """The gradient of the value function for which `a` would be the optimal action.

        Any function leaves a score unbiased; the true gradient removes nearly all its variance.
        """
        return jnp.zeros_like(x)

    def _t_end_after(self, steps: int) -> float:
        return self.t_end

    def step(self, t: Array, x: Array, a: Array, dt: Array, normal: Array) -> tuple[Array, Array, Any]:
        moved = x + self.drift(t, x, a) * dt + self._shock(t, x, a, dt, normal)
        return moved, self.running_cost(t, x, a) * dt, False

    def control_variate(self, t: Array, x: Array, a: Array, dt: Array, normal: Array) -> Array:
        return jnp.sum(self.costate(t, x, a) * self._shock(t, x, a, dt, normal))

    def _shock(self, t: Array, x: Array, a: Array, dt: Array, normal: Array) -> Array:
        return self.noise(t, x, a) * jnp.sqrt(dt) * normal
