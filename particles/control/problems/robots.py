"""Planar robots that steer to their targets round circular obstacles."""

from typing import ClassVar, NamedTuple

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import Array

from meanfield.runtime.arguments import Floats, whole_number
from particles.control.core.problem import ControlledSDE
from particles.control.core.recipe import Recipe, recipe_in_given_units
from particles.control.core.task import Reference


class Course(NamedTuple):
    """Points are complex numbers here. The constants are those of the authors' code; the recipe is ours."""

    starts: np.ndarray
    targets: np.ndarray
    centres: np.ndarray
    radii: np.ndarray
    gain: float
    noise: float
    jitter: float
    steps: int
    recipe: Recipe
    terminal_weight: float = 1.0
    logarithmic: bool = False
    """Whether the terminal cost is ln(1 + D) in place of terminal_weight D."""
    hard: bool = False
    """Whether the penalty drops to 0 at an obstacle's edge, and not smoothly at 1.2 times its radius."""


def _two() -> Course:
    starts = np.array([1j, -1j])
    recipe = recipe_in_given_units(
        "tracking", width=12, paths=16, iterations=4000, sigma=(0.12, 0.012), ess=(0.6, 0.98)
    )
    centres, radii = np.array([2.5]), np.array([1.2])
    return Course(starts, starts + 5, centres, radii, 10, 0.1, 0.1, 20, recipe, terminal_weight=10)


def _four() -> Course:
    cluster = np.array([0, 0.75**0.5 + 0.5j, 0.75**0.5 - 0.5j]) - 5.5
    centres = 7.5 + np.append(np.outer(np.exp(0.4j * np.pi * np.arange(5)), cluster), 0)
    starts, targets = np.array([3j, 1j, -1j, -3j]), np.array([18 + 2j, 16 + 2j, 16 - 2j, 18 - 2j])
    radii, recipe = (
        np.append(np.ones(15), 1.5),
        recipe_in_given_units("tracking", paths=8, iterations=1500),
    )
    return Course(starts, targets, centres, radii, 20, 0.1, 0.25, 20, recipe, logarithmic=True)


def _fifty() -> Course:
    row, column = np.divmod(np.arange(50), 5)
    starts, targets = -column / 3 + 1j * (row / 3 - 1.5), 2 + column / 2 + 1j * (row / 4 - 1.125)
    centres = np.array([0.9 + 1.5j, 0.8 + 0.9j, 0.7 + 0.3j, 0.9 - 0.2j, 1.2 - 0.6j, 1 - 1.3j])
    radii = np.array([0.2, 0.18, 0.2, 0.12, 0.17, 0.15])
    recipe = recipe_in_given_units(
        "tracking", width=6, paths=1, iterations=6000, sigma=(0.03, 0.004), ess=(0.8, 0.98)
    )
    return Course(starts, targets, centres, radii, 10, 0.02, 0.01, 50, recipe, hard=True)


COURSES = {2: _two(), 4: _four(), 50: _fifty()}


def _coordinates(points: np.ndarray) -> Floats:
    return np.stack([points.real, points.imag], axis=-1)


class Robots(ControlledSDE):
    """dx_i = gain a_i dt + noise dW_i for 2, 4 or 50 robots; the state has shape `(count, 2)`.

    The running cost is |a|² plus 1 for each robot inside each obstacle. The terminal cost grows with D, the
    sum of the squared distances to the targets. No term couples two robots. A policy sees x - targets.
    The problem is from Lyu and Chen (ICML 2025).

    Args:
        count: the number of robots, which also selects the course.
        steps: the time steps; by default the paper's 20, 20 or 50.

    >>> round(Robots(2).reference().cost, 4)
    0.5213
    """

    count: int = eqx.field(static=True)
    simulates_in_float32: ClassVar[bool] = True

    def __init__(self, count: int = 2, *, steps: int | None = None) -> None:
        self.count = whole_number("count", count)
        if self.count not in COURSES:
            raise ValueError(f"count must be 2, 4 or 50, the paper's three courses; got {count!r}.")
        self.steps = self.course.steps if steps is None else whole_number("steps", steps)
        self.t_end, self.action_shape = 1.0, (self.count, 2)

    @property
    def course(self) -> Course:
        return COURSES[self.count]

    def starts(self, rng: np.random.Generator, paths: int) -> Floats:
        return rng.normal(_coordinates(self.course.starts), self.course.jitter, (paths, self.count, 2))

    def observe(self, x: Array) -> Array:
        return x - _coordinates(self.course.targets)

    def drift(self, t: Array, x: Array, a: Array) -> Array:
        return self.course.gain * a

    def noise(self, t: Array, x: Array, a: Array) -> float:
        return self.course.noise

    def running_cost(self, t: Array, x: Array, a: Array) -> Array:
        penalties = sum(
            self._penalty(((x[:, 0] - centre.real) ** 2 + (x[:, 1] - centre.imag) ** 2) / radius**2)
            for centre, radius in zip(self.course.centres.tolist(), self.course.radii.tolist(), strict=True)
        )
        return jnp.sum(a[:, 0] ** 2 + a[:, 1] ** 2 + penalties)

    def _penalty(self, squared_radii: Array) -> Array:
        if self.course.hard:
            return jnp.where(squared_radii <= 1, 1.0, 0.0)
        return (1 + jnp.cos(jnp.pi * jnp.clip((jnp.sqrt(squared_radii) - 1) / 0.2, 0, 1))) / 2

    def terminal_cost(self, x: Array) -> Array:
        missed = jnp.sum(self.observe(x) ** 2)
        return jnp.log1p(missed) if self.course.logarithmic else self.course.terminal_weight * missed

    def costate(self, t: Array, x: Array, a: Array) -> Array:
        return -2 * a / self.course.gain

    def recipe(self, policy: str | None) -> Recipe:
        if policy not in (None, "tracking"):
            return recipe_in_given_units(policy, paths=max(1, 32 // self.count), sigma=(0.03, 0.005))
        return self.course.recipe

    def reference(self) -> Reference:
        """The optimum without obstacles, which is a lower bound: by the Riccati recursion, if quadratic."""
        course, dt = self.course, self.t_end / self.steps
        distance = float(np.sum(np.abs(course.targets - course.starts) ** 2))
        if course.logarithmic:
            from scipy.optimize import minimize_scalar

            # Without noise the robots go straight, all by the same share of the way.
            best = minimize_scalar(
                lambda share: distance * (share / course.gain) ** 2 + np.log1p(distance * (1 - share) ** 2),
                bounds=(0, 1),
            )
            return Reference(float(best.fun), "the optimum without obstacles or noise")
        curvatures = 1 / (1 / course.terminal_weight + course.gain**2 * dt * np.arange(self.steps + 1))
        from_start = curvatures[-1] * (distance + 2 * self.count * course.jitter**2)
        from_noise = 2 * self.count * course.noise**2 * dt * curvatures[:-1].sum()
        return Reference(float(from_start + from_noise), "the optimum without obstacles, a lower bound")

    def touches(self, states: Floats) -> np.ndarray:
        """Whether each robot `(path, robot)` enters an obstacle, given states `(path, time, robot, 2)`.

        The straight line between two steps counts too, though the cost sees only its ends.
        """
        points = states[..., 0, None] + 1j * states[..., 1, None] - self.course.centres
        tails, moves = points[:, :-1], np.diff(points, axis=1)
        along = -(tails * moves.conj()).real / np.maximum(np.abs(moves) ** 2, np.finfo(float).tiny)
        return (np.abs(tails + np.clip(along, 0, 1) * moves) <= self.course.radii).any(axis=(1, 3))
