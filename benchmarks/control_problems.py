"""Control problems with known optima, written as a user would write them, in the units of their fields.

The defaults of `train` were chosen on `DEVELOPMENT` alone. `HELD_OUT` is only for reporting.
Each optimum is that of the discrete problem which is simulated, so no time step stands between them.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike
from scipy import optimize, stats

import meanfield as mf
from particles import control

NODES, WEIGHTS = np.polynomial.hermite_e.hermegauss(21)
WEIGHTS = WEIGHTS / WEIGHTS.sum()


class Case(NamedTuple):
    problem: control.Problem
    optimum: float
    policy: Callable
    """An optimal one."""


def regulator(
    A: ArrayLike,
    B: ArrayLike,
    Q: ArrayLike,
    R: ArrayLike,
    F: ArrayLike,
    *,
    noise: ArrayLike,
    start: ArrayLike,
    spread: ArrayLike = 0.0,
    target: ArrayLike = 0.0,
    t_end: float = 1.0,
    steps: int = 50,
) -> Case:
    """dy = (A y + B a) dt + noise dW for y = x - target, with cost y'Qy + a'Ra in unit time and y'Fy at the end.

    Q, R and F are given by their diagonals. The optimum comes from the Riccati recursion.
    """
    A, B, dt = np.array(A, float), np.array(B, float), t_end / steps
    Q, F, noise, start, spread = (np.ones(len(A)) * row for row in (Q, F, noise, start, spread))
    R, target = np.ones(B.shape[1]) * R, np.asarray(target)
    move, push, P, constant, gains = np.eye(len(A)) + dt * A, dt * B, np.diag(F), 0.0, []
    for _ in range(steps):
        constant += dt * noise**2 @ P.diagonal()
        gains.insert(0, np.linalg.solve(np.diag(dt * R) + push.T @ P @ push, push.T @ P @ move))
        closed = move - push @ gains[0]
        P = dt * (np.diag(Q) + gains[0].T * R @ gains[0]) + closed.T @ P @ closed
    problem = control.from_dynamics(
        drift=lambda t, x, a: A @ (x - target) + B @ a,
        noise=noise,
        start=mf.Gaussian(start, spread**2) if spread.any() else start,
        running_cost=lambda t, x, a: Q @ (x - target) ** 2 + R @ a**2,
        terminal_cost=lambda x: F @ (x - target) ** 2,
        action_shape=len(R),
        t_end=t_end,
        steps=steps,
    )
    optimum = (start - target) @ P @ (start - target) + spread**2 @ P.diagonal() + constant
    return Case(
        problem, optimum, lambda t, x: -jnp.array(gains)[jnp.round(t / dt).astype(int)] @ (x - target)
    )


def bounded(
    move: Callable,
    cost: Callable,
    *,
    low: float,
    high: float,
    noise: float,
    start: float,
    box: tuple,
    steps: int,
) -> Case:
    """x <- move(x, a) + noise Z in one dimension, with a clipped to [low, high]; by dynamic programming."""
    states, actions = np.linspace(*box, 1601), np.linspace(low, high, 201)
    value, table = np.zeros_like(states), []
    for _ in range(steps):
        expected = np.interp(states[:, None] + noise * NODES, states, value) @ WEIGHTS
        x = states[:, None]
        totals = cost(x, actions) + np.interp(move(x, actions), states, expected)
        value = totals.min(axis=1)
        table.insert(0, actions[totals.argmin(axis=1)])

    def step(t: Array, x: Array, a: Array, normal: Array) -> tuple[Array, Array]:
        a = jnp.clip(a, low, high)
        return move(x, a) + noise * normal, cost(x, a)

    return Case(
        control.from_step(step, start=start, steps=steps),
        float(np.interp(start, states, value)),
        lambda t, x: jnp.interp(x, states, jnp.array(table)[jnp.round(t).astype(int)]),
    )


def inventory(
    *, demand: float, deviation: float, holding: float, shortage: float, lead: int, steps: int
) -> Case:
    """Orders arrive after `lead` periods, and unmet demand waits. The state is the stock and the open orders.

    Ordering up to the newsvendor's level is optimal (Karlin and Scarf 1958). The optimum neglects negative
    demand, which is over three standard deviations away.
    """

    def step(t: Array, x: Array, a: Array, normal: Array) -> tuple[Array, Array]:
        arrivals = jnp.concatenate([x[1:], jnp.maximum(a, 0)])
        stock = x[0] + arrivals[0] - demand - deviation * normal[0]
        return jnp.concatenate([stock[None], arrivals[1:]]), jnp.maximum(holding * stock, -shortage * stock)

    safety = stats.norm.ppf(shortage / (holding + shortage))
    level = (lead + 1) * demand + safety * deviation * np.sqrt(lead + 1)
    # Until the first order arrives, the open orders meet the mean demand, and the stock is centred at zero.
    before = stats.norm.pdf(0) * np.sqrt(np.arange(1, lead + 1)).sum()
    after = stats.norm.pdf(safety) * np.sqrt(lead + 1) * (steps - lead)
    problem = control.from_step(step, start=[0] + [demand] * lead, steps=steps, action_shape=1, noise_shape=1)
    return Case(problem, (holding + shortage) * deviation * (before + after), lambda t, x: level - x.sum())


def random_regulator(states: int, actions: int) -> Case:
    rng = np.random.default_rng(states)
    A = rng.standard_normal((states, states)) / states**0.5 - 0.5 * np.eye(states)
    B = rng.standard_normal((states, actions))
    return regulator(A, B, 1, 0.5, 1, noise=0.3, start=0, spread=1, t_end=2, steps=40)


def cart() -> Case:
    return regulator([[0, 1], [0, 0]], [[0], [1]], 0, 1, 10, noise=[0, 0.3], start=[1, 0])


def springs() -> Case:
    """Three masses, with positions in micrometres, velocities in km/s, and forces in mN and in kN."""
    stiffness = np.array([[-3, 2, 0], [2, -3, 1], [0, 1, -1]])
    A = np.block([[np.zeros((3, 3)), np.eye(3)], [stiffness, -0.2 * np.eye(3)]])
    x, a = np.repeat([1e6, 1e-3], 3), np.array([1e3, 1e-3])
    B = x[:, None] * np.eye(6)[:, [3, 5]] / a
    noise, start = x * np.repeat([0, 0.2], 3), x * [1, 0, -1, 0, 0, 0]
    return regulator(x[:, None] * A / x, B, x**-2, 0.2 * a**-2, x**-2, noise=noise, start=start, t_end=5)


def inverted_pendulum() -> Case:
    """Without control the angle grows 10,000-fold."""
    A, B = [[0, 1], [9.81, 0]], [[0], [0.5]]
    return regulator(A, B, [10, 1], 0.1, 1, noise=[0, 0.1], start=0, spread=0.1, t_end=3.2, steps=80)


def thermostat() -> Case:
    """The air and the walls of a room in kelvin, heated in watts, over six hours in seconds."""
    A, B = np.array([[-3, 2], [0.5, -0.6]]) / 3600, [[2e-6], [0]]
    return regulator(
        A, B, [1, 0], 1e-6, 0, noise=[0.01, 0], start=[288, 289], spread=1, target=293, t_end=21600, steps=60
    )


def saturated() -> Case:
    return bounded(
        lambda x, a: 1.02 * x + 0.1 * a,
        lambda x, a: x**2 + 0.05 * a**2,
        low=-1,
        high=1,
        noise=0.1,
        start=1.5,
        box=(-6, 6),
        steps=40,
    )


def merton() -> Case:
    """The share of a wealth of 50,000 to hold in a stock, under the utility -1 / wealth²."""
    steps, dt, wealth = 50, 0.1, 5e4
    returns = 0.06 * dt + 0.2 * dt**0.5 * NODES
    best = optimize.minimize_scalar(lambda a: WEIGHTS @ (1 + a * returns) ** -2.0, bounds=(0, 1))
    problem = control.from_dynamics(
        drift=lambda t, x, a: 0.06 * a * x,
        noise=lambda t, x, a: 0.2 * a * x,
        start=wealth,
        terminal_cost=lambda x: x**-2,
        t_end=steps * dt,
        steps=steps,
    )
    return Case(problem, best.fun**steps / wealth**2, lambda t, x: best.x)


def shop() -> Case:
    return inventory(demand=400, deviation=100, holding=0.02, shortage=0.1, lead=0, steps=20)


def motor() -> Case:
    """A servo's angle, speed and current in SI units, driven in volts for 50 ms."""
    A, B = [[0, 1, 0], [0, -1, 4000], [0, -20, -500]], [[0], [0], [500]]
    Q, start = [1e4, 1e-2, 0], [0.1, 0, 0]
    return regulator(
        A, B, Q, 1, 0, noise=[0, 20, 0], start=start, spread=[0.05, 1, 0.01], t_end=0.05, steps=100
    )


def cart_and_pole() -> Case:
    A = [[0, 1, 0, 0], [0, 0, -0.7, 0], [0, 0, 0, 1], [0, 0, 15.8, 0]]
    B, Q = [[0], [1], [0], [-1.5]], [1, 0.1, 10, 0.1]
    return regulator(A, B, Q, 0.05, Q, noise=[0, 0.05, 0, 0.05], start=0, spread=0.1, t_end=2, steps=80)


def liquidation() -> Case:
    """Selling a million shares in a day, against market impact and the risk of holding (Almgren and Chriss)."""
    return regulator([[0]], [[-1]], 2e-6, 2.5e-7, 1e-5, noise=2e4, start=1e6)


def reservoir() -> Case:
    """A volume in cubic metres, with a steady inflow and an outlet that cannot pump back."""
    return bounded(
        lambda x, a: x + 3e3 - a,
        lambda x, a: ((x - 5e4) / 1e4) ** 2 + (a / 1e4) ** 2,
        low=0,
        high=5e3,
        noise=2e3,
        start=4e4,
        box=(0, 1.2e5),
        steps=30,
    )


def two_stocks() -> Case:
    """The amounts to hold in two stocks, under the utility -exp(-wealth / 20,000)."""
    excess, volatility, tolerance = np.array([0.08, 0.03]), np.array([0.25, 0.08]), 2e4

    def step(t: Array, x: Array, a: Array, normal: Array) -> tuple[Array, Array]:
        x = x + a @ (excess / 12 + volatility * normal / 12**0.5)
        return x, jnp.where(t == 23, jnp.exp(5 - x / tolerance), 0)

    problem = control.from_step(step, start=5 * tolerance, steps=24, action_shape=2, noise_shape=2)
    return Case(
        problem, np.exp(-np.sum((excess / volatility) ** 2)), lambda t, x: tolerance * excess / volatility**2
    )


def warehouse() -> Case:
    return inventory(demand=20, deviation=5, holding=3, shortage=27, lead=2, steps=30)


DEVELOPMENT: dict[str, Callable[[], Case]] = {
    "lqr-8x3": lambda: random_regulator(8, 3),
    **{
        case.__name__: case
        for case in (cart, springs, inverted_pendulum, thermostat, saturated, merton, shop)
    },
}
HELD_OUT: dict[str, Callable[[], Case]] = {
    "lqr-4x2": lambda: random_regulator(4, 2),
    "lqr-12x4": lambda: random_regulator(12, 4),
    **{case.__name__: case for case in (motor, cart_and_pole, liquidation, reservoir, two_stocks, warehouse)},
}
