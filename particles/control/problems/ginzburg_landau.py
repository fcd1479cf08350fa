"""A chain of double wells under one scalar control, with references by dynamic programming and by LQR."""

import math
from typing import ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from meanfield.runtime.arguments import Floats, number, whole_number
from meanfield.runtime.precision import in_float64
from particles.control.core.problem import ControlledSDE
from particles.control.core.recipe import Recipe, recipe_in_given_units
from particles.control.core.scoring import costs_to_go, score
from particles.control.core.task import Reference
from particles.control.policies.base import AnyPolicy

COUPLING, TERMINAL_WEIGHT = 0.2, 10.0


class GinzburgLandau(ControlledSDE):
    """dx = (-grad U(x) + 2 a w) dt + sqrt(2) dW on `dim` sites with spacing h = 1 / (dim + 1), from zero.

    -dU/dx_i = (0.2 / h) (x_{i-1} - 2 x_i + x_{i+1}) + mu h (x_i - x_i³), with zero beyond the ends. w marks
    the sites strictly between 0.25 and 0.6. The cost is a² + mean(x²) in unit time and 10 mean(x²) at the
    end. The paper prints mu = 10 and |a|; its saved results are those of mu = 5 and a².
    The problem is from Lyu and Chen (ICML 2025).

    Args:
        dim: the number of sites.
        mu: the depth of the wells.
        steps: the time steps; the explicit scheme needs at least 0.4 (dim + 1).

    >>> GinzburgLandau(8).controlled_sites
    array([0., 0., 1., 1., 1., 0., 0., 0.])
    """

    dim: int = eqx.field(static=True)
    mu: float
    simulates_in_float32: ClassVar[bool] = True

    def __init__(self, dim: int = 2, *, mu: float = 5, steps: int = 20) -> None:
        self.dim, self.mu = whole_number("dim", dim), number("mu", mu, at_least=0)
        self.steps, self.t_end, self.action_shape = self._check_steps(steps), 1.0, (1,)

    def _check_steps(self, steps: int) -> int:
        stable = math.ceil(2 * COUPLING * (self.dim + 1))
        if whole_number("steps", steps) < stable:
            raise ValueError(
                f"steps must be at least {stable} for a stable scheme at dim={self.dim}; got {steps}."
            )
        return int(steps)

    @property
    def controlled_sites(self) -> Floats:
        sites, length = np.arange(1, self.dim + 1), self.dim + 1
        return ((4 * sites > length) & (5 * sites < 3 * length)).astype(float)

    def starts(self, rng: np.random.Generator, paths: int) -> Floats:
        return np.zeros((paths, self.dim))

    def drift(self, t: Array, x: Array, a: Array) -> Array:
        h, padded = 1 / (self.dim + 1), jnp.pad(x, 1)
        force = COUPLING / h * (padded[:-2] - 2 * x + padded[2:]) + self.mu * h * (x - x**3)
        return force + 2 * a[0] * self.controlled_sites

    def noise(self, t: Array, x: Array, a: Array) -> float:
        return math.sqrt(2)

    def running_cost(self, t: Array, x: Array, a: Array) -> Array:
        return a[0] ** 2 + jnp.mean(x**2)

    def terminal_cost(self, x: Array) -> Array:
        return TERMINAL_WEIGHT * jnp.mean(x**2)

    def recipe(self, policy: str | None) -> Recipe:
        """Short chains have noisier costs, and gain more from a nonlinear control."""
        if self.dim <= 4:
            return recipe_in_given_units(
                policy or "skip",
                agents=16,
                paths=256,
                iterations=6000,
                sigma=(0.15, 0.03),
                ess=(0.85, 0.995),
            )
        return recipe_in_given_units(policy or "skip", iterations=2500, sigma=(0.1, 0.03), ess=(0.9, 0.998))

    def reference(self) -> Reference:
        if self.dim == 2:
            return Reference(
                self.optimal_cost(), f"the optimum on {self.steps} steps, by dynamic programming"
            )
        linear = score(self, self.linear_feedback(), seed=0, standard_error=0.002)
        return Reference(linear.cost, "linear feedback, an upper bound on the optimum", linear.standard_error)

    @in_float64
    def linear_feedback(self) -> AnyPolicy:
        """The LQR policy of the chain without its wells."""
        dt, eye = self.t_end / self.steps, np.eye(self.dim)
        chain = eqx.tree_at(lambda problem: problem.mu, self, 0.0)
        move = eye + dt * chain._idle_drift(eye)
        push, curvature, gains = 2 * dt * self.controlled_sites, TERMINAL_WEIGHT * eye / self.dim, []
        for _ in range(self.steps):
            gains.append(push @ curvature @ move / (dt + push @ curvature @ push))
            curvature = dt * eye / self.dim + move.T @ curvature @ (move - np.outer(push, gains[-1]))
        table = np.array(gains[::-1], np.float32)
        return lambda t, x: -jnp.asarray(table)[jnp.floor(t / dt + 1e-3).astype(int)] @ x

    @in_float64
    def optimal_cost(self, points: int = 321) -> float:
        """The optimum over all feedback policies for dim = 2, by dynamic programming on [-4, 4]²."""
        from scipy import ndimage

        if self.dim != 2:
            raise ValueError(f"Dynamic programming needs dim=2; got dim={self.dim}. Use reference().")
        dt, (axis, spacing) = self.t_end / self.steps, np.linspace(-4, 4, points, retstep=True)
        x = np.stack(np.meshgrid(axis, axis, indexing="ij"), axis=-1)
        drift = self._idle_drift(x.reshape(-1, 2))
        drifted = np.moveaxis(x + dt * np.reshape(drift, x.shape) - axis[0], -1, 0) / spacing
        size = np.mean(x**2, axis=-1)
        value = TERMINAL_WEIGHT * size
        for _ in range(self.steps):
            expected = ndimage.gaussian_filter(value, math.sqrt(2 * dt) / spacing, mode="nearest", truncate=6)
            value = dt * size + ndimage.map_coordinates(
                _best_push(expected, axis, dt), drifted, mode="nearest"
            )
        return float(ndimage.map_coordinates(value, np.full((2, 1), (points - 1) / 2))[0])

    def _idle_drift(self, states: Floats) -> Floats:
        return np.asarray(jax.jit(jax.vmap(lambda x: self.drift(jnp.zeros(()), x, jnp.zeros(1))))(states))

    def implied_control(
        self, policy: AnyPolicy, t: float, states: Floats, *, seed: int, paths: int
    ) -> Floats:
        """-w . grad u at `states` `(n, dim)`, where u is the policy's own cost-to-go.

        An optimal policy equals it in continuous time. It is a check of consistency, not an error.
        """
        shift = 0.01 * self.controlled_sites
        up, down = (
            costs_to_go(self, policy, t, states + side, seed=seed, paths=paths) for side in (shift, -shift)
        )
        return (down - up) / 0.02


def _best_push(expected: Floats, axis: Floats, dt: float) -> Floats:
    """min over a of a² dt + expected(x + 2 a dt e_1): the best grid point, refined by a parabola."""
    effort = (axis[:, None] - axis) ** 2 / (4 * dt)
    best = np.empty_like(expected)
    for row, columns in enumerate(effort):
        totals = columns[:, None] + expected
        nearest = totals.argmin(axis=0).clip(1, len(axis) - 2)
        left, middle, right = np.take_along_axis(totals, nearest + np.array([[-1], [0], [1]]), axis=0)
        best[row] = middle - (right - left) ** 2 / (8 * (left - 2 * middle + right))
    return best
