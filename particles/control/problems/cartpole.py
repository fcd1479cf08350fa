"""Gymnasium's CartPole-v1 as a compiled simulator."""

import math
from typing import ClassVar

import jax.numpy as jnp
import numpy as np
from jax import Array

from meanfield.runtime.arguments import Floats
from particles.control.core.problem import Problem
from particles.control.core.recipe import Recipe, recipe_in_given_units
from particles.control.core.task import Reference

GRAVITY, CART_MASS, POLE_MASS, HALF_LENGTH, FORCE, DT = 9.8, 1.0, 0.1, 0.5, 10.0, 0.02
MAX_POSITION, MAX_ANGLE = 2.4, math.radians(12)


class CartPole(Problem):
    """Keep a pole upright on a cart. The state is (position, velocity, angle, angular velocity).

    A positive action pushes right, any other left. Each step costs -1 until the episode ends.
    """

    episodic: ClassVar[bool] = True
    simulates_in_float32: ClassVar[bool] = True

    def __init__(self) -> None:
        self.steps, self.t_end, self.action_shape = 500, 500 * DT, (1,)

    @property
    def noise_shape(self) -> tuple[int, ...]:
        return (0,)

    def starts(self, rng: np.random.Generator, paths: int) -> Floats:
        return rng.uniform(-0.05, 0.05, (paths, 4))

    def step(
        self, t: Array, x: Array, a: Array, dt: Array, normal: Array
    ) -> tuple[Array, Array, Array | bool]:
        _, velocity, angle, spin = x
        cos, sin, mass = jnp.cos(angle), jnp.sin(angle), CART_MASS + POLE_MASS
        push = (jnp.where(a[0] > 0, FORCE, -FORCE) + POLE_MASS * HALF_LENGTH * spin**2 * sin) / mass
        spin_rate = (GRAVITY * sin - cos * push) / (HALF_LENGTH * (4 / 3 - POLE_MASS * cos**2 / mass))
        acceleration = push - POLE_MASS * HALF_LENGTH * spin_rate * cos / mass
        x = x + dt * jnp.stack([velocity, acceleration, spin, spin_rate])
        return x, -jnp.ones(()), (jnp.abs(x[0]) > MAX_POSITION) | (jnp.abs(x[2]) > MAX_ANGLE)

    def recipe(self, policy: str | None) -> Recipe:
        return recipe_in_given_units(
            policy or "mlp", paths=16, iterations=100, sigma=(0.5, 0.5), ess=(0.5, 0.5)
        )

    def reference(self) -> Reference:
        return Reference(-float(self.steps), "the pole never falls")
