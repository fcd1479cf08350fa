"""A control problem given by one step of one path, and its simulation. Paths lie along the last axis."""

import abc
import math
from collections.abc import Iterator
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from meanfield.runtime.arguments import Floats, require_memory
from meanfield.runtime.precision import in_float64
from particles.control.core.task import Task
from particles.control.policies.base import AnyPolicy, actions_on_paths

#: The state, the cost and the control variate so far, and whether the path goes on.
Carry = tuple[Array, Array, Array, Array]


class Draws(NamedTuple):
    """All that is random in a batch of paths. Sharing it takes most noise out of a difference of costs."""

    starts: Array | Floats
    """`(*state, path)`"""
    normals: Array | Floats
    """`(step, *noise, path)`"""


class Paths(NamedTuple):
    """The outcome of `rollout`, for each path."""

    cost: Array
    control_variate: Array
    states: Array
    """`(step + 1, *state, path)`. Compilation drops it where nothing reads it."""
    actions: Array
    """`(step, *action, path)`, likewise."""


class Problem(Task[Draws]):
    """Minimise E[sum of the step costs + terminal cost] over feedback policies a = policy(t, observe(x)).

    The dynamics and the costs are plain JAX, written for one path. A subclass defines `starts` and `step`.
    """

    @abc.abstractmethod
    def starts(self, rng: np.random.Generator, paths: int) -> Floats:
        """Draws `(path, *state)` of the initial state."""

    @abc.abstractmethod
    def step(
        self, t: Array, x: Array, a: Array, dt: Array, normal: Array
    ) -> tuple[Array, Array, Array | bool]:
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
    @in_float64
    def observation_shape(self) -> tuple[int, ...]:
        return jax.eval_shape(lambda: self.observe(jnp.zeros(self.state_shape))).shape

    def draw_batches(self, rng: np.random.Generator, paths: int) -> Iterator[Draws]:
        """NumPy draws them: it is as fast as JAX here, and adds nothing to the compilation."""
        shape = (self.steps, *self.noise_shape, paths)
        size = math.prod(self.noise_shape) + math.prod(self.state_shape)
        require_memory(f"{paths} paths", 16 * self.steps * size * paths, "Use fewer paths or steps.")
        while True:
            yield Draws(np.moveaxis(self.starts(rng, paths), 0, -1), rng.standard_normal(shape, np.float32))

    def costs(self, policies: AnyPolicy, draws: Draws) -> Array:
        return eqx.filter_vmap(lambda policy: rollout(self, policy, draws).cost)(policies)

    def visit(self, policy: AnyPolicy, draws: Draws) -> tuple[Array, Array]:
        paths = rollout(self, policy, draws)
        return jax.vmap(jax.vmap(self.observe, -1, -1))(paths.states), paths.actions


class ControlledSDE(Problem):
    """dx = drift dt + noise dW, with cost E[integral of running_cost dt + terminal_cost].

    The scheme is Euler-Maruyama, with the action held over a step and the running cost taken at its start.
    A subclass defines `starts`, `drift`, `noise` and `running_cost`.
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

    def step(
        self, t: Array, x: Array, a: Array, dt: Array, normal: Array
    ) -> tuple[Array, Array, Array | bool]:
        moved = x + self.drift(t, x, a) * dt + self._shock(t, x, a, dt, normal)
        return moved, self.running_cost(t, x, a) * dt, False

    def control_variate(self, t: Array, x: Array, a: Array, dt: Array, normal: Array) -> Array:
        return jnp.sum(self.costate(t, x, a) * self._shock(t, x, a, dt, normal))

    def _shock(self, t: Array, x: Array, a: Array, dt: Array, normal: Array) -> Array:
        return self.noise(t, x, a) * jnp.sqrt(dt) * normal


def rollout(problem: Problem, policy: AnyPolicy, draws: Draws, t_start: Array | float = 0.0) -> Paths:
    """Follow `policy` from `t_start` on. A path that has ended stays put and pays for no more steps."""
    starts = jnp.asarray(draws.starts, float)
    dt = jnp.asarray(problem.t_end - t_start) / problem.steps

    def one_path(t: Array, x: Array, a: Array, normal: Array) -> tuple[Array, Array, Array | bool, Array]:
        return *problem.step(t, x, a, dt, normal), problem.control_variate(t, x, a, dt, normal)

    def step(carry: Carry, inputs: tuple[Array, Array]) -> tuple[Carry, tuple[Array, Array]]:
        (x, cost, variate, alive), (t, normal) = carry, inputs
        a = actions_on_paths(policy, t, jax.vmap(problem.observe, -1, -1)(x))
        moved, step_cost, ended, step_variate = jax.vmap(one_path, (None, -1, -1, -1), -1)(t, x, a, normal)
        x = jnp.where(alive, moved, x)
        cost, variate = cost + jnp.where(alive, step_cost, 0), variate + jnp.where(alive, step_variate, 0)
        return (x, cost, variate, alive & ~ended), (x, a)

    zeros = jnp.zeros(starts.shape[-1])
    times = t_start + dt * jnp.arange(problem.steps, dtype=float)
    (ends, cost, variate, _), (states, actions) = jax.lax.scan(
        step, (starts, zeros, zeros, zeros == 0), (times, jnp.asarray(draws.normals, float))
    )
    cost += jax.vmap(problem.terminal_cost, -1)(ends)
    return Paths(cost, variate, jnp.concatenate([starts[None], states]), actions)
