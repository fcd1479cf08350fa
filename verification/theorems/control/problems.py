"""Appendix E of Lyu and Chen: the value of the LQG problem, and the Ginzburg-Landau cost."""

import functools
import itertools
from collections.abc import Iterator
from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from meanfield.runtime.arguments import Floats
from meanfield.runtime.precision import in_float64
from particles.control import LQG, GinzburgLandau
from verification import strategies
from verification.claims.computed import Computed, Sides
from verification.claims.derivation import Derivation
from verification.core.claim import AllOf, Claim, Setting
from verification.core.readings import Labels
from verification.search.for_all import ForAll
from verification.search.outcomes import Pair
from verification.statistics.error_bars import Twin, error_bars
from verification.theorems.mcbo.setting import PAPER
from verification.theorems.twins import erratum, with_false_variant

if TYPE_CHECKING:
    from sympy import Expr

STARTS = np.array([0, 0.5, 1, 2])


def cole_hopf(variance: int, dim: int) -> Iterator[tuple["Expr", "Expr"]]:
    """u = -ln v solves u_t + Δu + min_a (2 a · ∇u + |a|²) = 0, for v = E f(x + sqrt(variance) W_{T-t})."""
    import sympy as sp

    x = sp.symbols(f"x:{dim}")
    # Only derivatives up to the second occur, so a general quadratic stands for any v at any point.
    v = sp.Add(*(sp.Dummy() * a * b for a, b in itertools.combinations_with_replacement((1, *x), 2)))
    u, v_t = -sp.log(v), -variance * sum(v.diff(each, 2) for each in x) / 2
    yield -v_t / v + sum(u.diff(each, 2) - u.diff(each) ** 2 for each in x), sp.Integer(0)


@in_float64
def by_dynamic_programming(problem: LQG, steps: int, points: int) -> Floats:
    """The least cost from `STARTS` over all feedback policies on `steps` steps, for the problem's own code."""
    from scipy.ndimage import gaussian_filter1d

    (x, spacing), dt, zero = np.linspace(-10, 10, points, retstep=True), 1 / steps, jnp.zeros(1)
    gain, effort = (float(f(zero, zero, zero + 1).sum()) for f in (problem.drift, problem.running_cost))
    value = np.asarray(jax.vmap(problem.terminal_cost)(jnp.array(x)[:, None]))
    for _ in range(steps):
        value = gaussian_filter1d(value, problem.noise(zero, zero, zero) * dt**0.5 / spacing, mode="nearest")
        # The best action against the parabola through three neighbouring values.
        slope = np.gradient(value, spacing)
        value = value - (gain * slope) ** 2 * dt / (
            4 * effort + 2 * gain**2 * dt * np.gradient(slope, spacing)
        )
    return np.interp(STARTS, x, value)


def optimal_value(terminal: str, variance: int, setting: Setting) -> Sides:
    problem = LQG(1, terminal)
    fine, fewer_steps, fewer_points = (
        [by_dynamic_programming(problem, *size)] for size in ((1000, 2001), (500, 2001), (1000, 1001))
    )
    measured = error_bars(fine, [Twin("time_step", fewer_steps), Twin("grid", fewer_points)])
    return Sides(measured, problem.value(1 - variance / 2, STARTS[:, None]), STARTS)


def value_formula(variance: int) -> dict[str, Claim]:
    return {"it solves the HJB equation": Derivation(functools.partial(cole_hopf, variance))} | {
        f"dynamic programming, {terminal.replace('_', ' ')} cost": Computed(
            functools.partial(optimal_value, terminal, variance), method="grid", labels=Labels(x_label="x")
        )
        for terminal in ("convex", "double_well")
    }


class PrintedCost(GinzburgLandau):
    """The control costs |a|, not a²."""

    def running_cost(self, t: Array, x: Array, a: Array) -> Array:
        return jnp.abs(a[0]) + jnp.mean(x**2)


def feedback_is_best(problem: GinzburgLandau, x: ArrayLike, gradient: ArrayLike, other: float) -> Pair:
    """The Hamiltonian b(x, a) · ∇u + f(x, a) is no larger at a = -ω · ∇u than at any `other` action."""
    t, state, costate = jnp.zeros(()), jnp.array(x, float), np.array(gradient, float)
    best, rival = (
        problem.drift(t, state, a) @ costate + problem.running_cost(t, state, a)
        for a in jnp.array([[-problem.controlled_sites @ costate], [other]])
    )
    return best, rival


ACTIONS = {"x": strategies.vectors(8, 2), "gradient": strategies.vectors(8, 2), "other": strategies.real()}
VALUE = (
    r"For $dx = 2a\,dt + \sqrt{2}\,dW$ and the cost $\mathbb{E}[\int |a|^2 dt + g(x_T)]$,"
    r"$$u(t, x) = -\ln \mathbb{E} \exp(-g(x + %s W_{T - t}))$$"
)
FEEDBACK = r"With the running cost $|x|^2 / d + %s$, the optimal control is $a = -\omega \cdot \nabla u$."

CLAIMS = [
    *with_false_variant(
        AllOf(
            value_formula(2),
            id="control/lqg-value",
            title="The value function of the LQG problem",
            statement=VALUE % r"\sqrt{2}",
            source=f"{PAPER}, appendix E.1",
            note="The equation is derived in up to three dimensions, and the values are compared in one.",
        ),
        "unit-noise",
        "The value function of the LQG problem without its factor √2",
        VALUE % "",
        cases=value_formula(1),
    ),
    *erratum(
        ForAll(
            feedback_is_best,
            ACTIONS | {"problem": PrintedCost(8)},  # type: ignore[call-arg]
            id="control/ginzburg-landau-cost",
            title="The Ginzburg-Landau cost",
            statement=FEEDBACK % "|a|",
            source=f"{PAPER}, section 5 and appendix E.2",
            note="The authors' code has the square, and so does the control that the paper compares with.",
        ),
        FEEDBACK % "a^2",
        typo=True,
        over=ACTIONS | {"problem": GinzburgLandau(8)},
    ),
]
