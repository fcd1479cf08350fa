"""Paths of a controlled system. Every array has the paths along its last axis."""

from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from particles.control.policies import AnyPolicy, actions_on_paths

if TYPE_CHECKING:
    from particles.control.problem import Problem


class Chance(NamedTuple):
    """All that is random in a batch of paths. Policies that share it differ only by their own merit."""

    starts: Any
    """`(*state, path)`"""
    normals: Any
    """`(step, *noise, path)`"""


class Paths(NamedTuple):
    cost: Array
    control_variate: Array
    states: Array
    """`(step + 1, *state, path)`. Compilation drops it where nothing reads it."""


def rollout(problem: "Problem", policy: AnyPolicy, chance: Chance, t_start: Any = 0.0) -> Paths:
    """Follow `policy` from `t_start` on. A path that has ended stays put and pays for no more steps."""
    starts = chance.starts.astype(float)
    dt = (problem.t_end - t_start) / problem.steps

    def one_path(t: Array, x: Array, a: Array, normal: Array) -> tuple[Array, Array, Array, Array]:
        return *problem.step(t, x, a, dt, normal), problem.control_variate(t, x, a, dt, normal)

    def step(carry: Any, inputs: tuple[Array, Array]) -> tuple[Any, Array]:
        (x, cost, variate, alive), (t, normal) = carry, inputs
        a = actions_on_paths(policy, t, observations(problem, x))
        moved, step_cost, ended, step_variate = jax.vmap(one_path, (None, -1, -1, -1), -1)(t, x, a, normal)
        x = jnp.where(alive, moved, x)
        cost, variate = cost + jnp.where(alive, step_cost, 0), variate + jnp.where(alive, step_variate, 0)
        return (x, cost, variate, alive & ~ended), x

    zeros = jnp.zeros(starts.shape[-1])
    times = t_start + dt * jnp.arange(problem.steps, dtype=float)
    (ends, cost, variate, _), states = jax.lax.scan(
        step, (starts, zeros, zeros, zeros == 0), (times, chance.normals.astype(float))
    )
    cost += jax.vmap(problem.terminal_cost, -1)(ends)
    return Paths(cost, variate, jnp.concatenate([starts[None], states]))


def observations(problem: "Problem", x: Array) -> Array:
    return jax.vmap(problem.observe, -1, -1)(x)
