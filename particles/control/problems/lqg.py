"""Steering Brownian motion against a terminal cost, with the value function by quadrature."""

import math
from collections.abc import Callable
from typing import ClassVar

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from meanfield.runtime.arguments import Floats, finite_array, number, one_of, whole_number
from meanfield.runtime.precision import in_float64
from particles.control.core.problem import ControlledSDE
from particles.control.core.recipe import Recipe, recipe_in_given_units
from particles.control.core.task import Reference

#: g as a function of |x|². The paper prints a division by 2 in all three, but its figures have it only in
#: the first. It lowers every value by ln 2 and leaves the control as it is.
TERMINAL_COSTS: dict[str, Callable[[Array | Floats], Array]] = {
    "convex": lambda squared: jnp.log((1 + squared) / 2),
    "double_well": lambda squared: jnp.log1p((squared - 1) ** 2),
    "ring5": lambda squared: jnp.log1p((squared - 5) ** 2),
}


class LQG(ControlledSDE):
    """dx = 2 a dt + sqrt(2) dW in R^dim from N(0, spread² I), with cost E[integral of |a|² dt + g(x_1)].

    The Cole-Hopf transform gives the value u(t, x) = -ln E exp(-g(x + sqrt(2 (1 - t)) Z)).
    The problem is from Lyu and Chen (ICML 2025).

    Args:
        dim: the dimension of the state and of the action.
        terminal: g, as "convex" ln((1 + |x|²) / 2), "double_well" ln(1 + (|x|² - 1)²) or "ring5"
            ln(1 + (|x|² - 5)²).
        spread: the standard deviation of each coordinate at the start.
        steps: the time steps for scoring. Training takes fewer.

    >>> round(LQG(dim=4, terminal="double_well").reference().cost, 6)
    2.038122
    """

    dim: int = eqx.field(static=True)
    terminal: str = eqx.field(static=True)
    spread: float
    simulates_in_float32: ClassVar[bool] = True

    def __init__(
        self, dim: int = 1, terminal: str = "convex", *, spread: float = 0, steps: int = 1000
    ) -> None:
        self.dim, self.terminal = whole_number("dim", dim), one_of("terminal", terminal, TERMINAL_COSTS)
        self.spread, self.steps = number("spread", spread, at_least=0), whole_number("steps", steps)
        self.t_end, self.action_shape = 1.0, (self.dim,)

    def starts(self, rng: np.random.Generator, paths: int) -> Floats:
        return rng.normal(0, self.spread, (paths, self.dim))

    def drift(self, t: Array, x: Array, a: Array) -> Array:
        return 2 * a

    def noise(self, t: Array, x: Array, a: Array) -> float:
        return math.sqrt(2)

    def running_cost(self, t: Array, x: Array, a: Array) -> Array:
        return jnp.sum(a * a)

    def terminal_cost(self, x: Array) -> Array:
        return TERMINAL_COSTS[self.terminal](jnp.sum(x * x))

    def costate(self, t: Array, x: Array, a: Array) -> Array:
        return -a

    def recipe(self, policy: str | None) -> Recipe:
        """More dimensions need shorter moves; they also smooth the control, so fewer time steps do."""
        low = self.dim <= 4
        if policy == "radial" and low and self.terminal == "ring5":
            return recipe_in_given_units(policy, agents=16, paths=256, steps=100, sigma=(0.05, 0.008))
        if policy == "radial":
            return recipe_in_given_units(
                policy, agents=16, paths=128 if low else 64, steps=100 if low else 30, sigma=(0.06, 0.01)
            )
        if policy == "equivariant":
            return recipe_in_given_units(
                policy, agents=16, paths=max(8, 256 // self.dim), steps=40 if low else 20
            )
        lost = 0.4 / max(self.dim, 4)
        return recipe_in_given_units(
            policy or "mlp",
            steps=40 if low else 20,
            iterations=6000 if low else 4000,
            sigma=(0.07, 0.005),
            ess=(1 - lost, 1 - lost / 20),
        )

    def reference(self) -> Reference:
        squares, weights = _law_of_squared_norm(self.dim, np.zeros(()), self.spread**2)
        cost = weights @ -np.log(self._expected(_desirability, self.dim, squares, 2.0))
        return Reference(float(cost), "the optimum in continuous time, by quadrature")

    def idle_cost(self) -> float:
        """The cost of the zero policy, on any grid."""
        return float(self._expected(lambda g: g, self.dim, np.zeros(()), 2 + self.spread**2))

    def value(self, t: float, x: ArrayLike) -> Floats:
        """u(t, x) for states `(..., dim)` and t < 1."""
        variance, squared = self._variance_to_come(t), np.sum(self._states(x) ** 2, axis=-1)
        return -np.log(self._expected(_desirability, self.dim, squared, variance))

    def optimal_control(self, t: float, x: ArrayLike) -> Floats:
        """-grad u. A noncentral chi-squared density has the derivative (f_{dim + 2} - f_dim) / 2."""
        x, variance = self._states(x), self._variance_to_come(t)
        squared = np.sum(x**2, axis=-1, keepdims=True)
        own, wider = (self._expected(_desirability, self.dim + more, squared, variance) for more in (0, 2))
        return x * (wider / own - 1) / variance

    @in_float64
    def _expected(self, f: Callable[[Floats], Floats], dim: int, squared: Floats, variance: float) -> Floats:
        squares, weights = _law_of_squared_norm(dim, squared, variance)
        return np.sum(weights * f(np.asarray(TERMINAL_COSTS[self.terminal](squares))), axis=-1)

    def _states(self, x: ArrayLike) -> Floats:
        x = np.atleast_1d(finite_array("x", x))
        if x.shape[-1] != self.dim:
            raise ValueError(f"x must have shape (..., {self.dim}); got {x.shape}.")
        return x

    def _variance_to_come(self, t: float) -> float:
        if number("t", t) >= self.t_end:
            raise ValueError(f"t must be less than 1, where the value is the terminal cost; got {t!r}.")
        return 2 * (self.t_end - t)


def _desirability(cost: Floats) -> Floats:
    return np.exp(-cost)


def _law_of_squared_norm(dim: int, squared_mean: Floats, variance: float) -> tuple[Floats, Floats]:
    """Nodes and weights, along a last axis, for |m + sqrt(variance) Z|².

    The rule is Gauss-Legendre in the norm, whose density is smooth at zero and lies within 10 of its centre.
    """
    from scipy import special, stats

    if variance == 0:
        return squared_mean[..., None], np.ones(1)
    offset = squared_mean[..., None] / variance
    low, high = np.maximum(np.sqrt(offset + dim) - 10, 0), np.sqrt(offset + dim) + 10
    nodes, weights = special.roots_sh_legendre(600)
    norms = low + (high - low) * nodes
    return variance * norms**2, (high - low) * weights * 2 * norms * stats.ncx2.pdf(norms**2, dim, offset)
