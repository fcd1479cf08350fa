"""Gymnasium's Pendulum-v1 as a compiled simulator."""

from typing import ClassVar

import jax.numpy as jnp
import numpy as np
from jax import Array

from meanfield.runtime.arguments import Floats
from particles.control.core.problem import Problem
from particles.control.core.recipe import Recipe, recipe_in_given_units

MAX_TORQUE, MAX_SPEED, DT = 2.0, 8.0, 0.05


class Pendulum(Problem):
    """Swing up and balance. The state is (angle, speed), and a policy sees (cos, sin, speed).

    The action is the torque, clipped to [-2, 2]. The cost is minus Gymnasium's reward.
    """

    episodic: ClassVar[bool] = True
    simulates_in_float32: ClassVar[bool] = True

    def __init__(self) -> None:
        self.steps, self.t_end, self.action_shape = 200, 200 * DT, (1,)

    @property
    def noise_shape(self) -> tuple[int, ...]:
        return (0,)

    def starts(self, rng: np.random.Generator, paths: int) -> Floats:
        return rng.uniform([-np.pi, -1], [np.pi, 1], (paths, 2))

    def observe(self, x: Array) -> Array:
        return jnp.stack([jnp.cos(x[0]), jnp.sin(x[0]), x[1]])

    def step(
        self, t: Array, x: Array, a: Array, dt: Array, normal: Array
    ) -> tuple[Array, Array, Array | bool]:
        (angle, speed), torque = x, jnp.clip(a[0], -MAX_TORQUE, MAX_TORQUE)
        from_top = angle - 2 * jnp.pi * jnp.round(angle / (2 * jnp.pi))
        cost = from_top**2 + 0.1 * speed**2 + 0.001 * torque**2
        speed = jnp.clip(speed + (15 * jnp.sin(angle) + 3 * torque) * dt, -MAX_SPEED, MAX_SPEED)
        return jnp.stack([angle + speed * dt, speed]), cost, False

    def recipe(self, policy: str | None) -> Recipe:
        """More than half of the starts settle for spinning round and round, at a return near -780."""
        return recipe_in_given_units(
            policy or "skip", width=20, paths=16, iterations=480, starts=8, sigma=(0.8, 0.2), ess=(0.2, 0.8)
        )
