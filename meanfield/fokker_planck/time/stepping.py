"""Time stepping: Ketcheson's ten-stage, fourth-order SSP Runge-Kutta method, with its own step size.

Every stage is a positive, conservative Euler step, and the result is a convex combination of them.
"""

import dataclasses
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from meanfield.core.cloud import points_of, roughness
from meanfield.core.model import Equation, Model, diffusion_matrix, equation_at
from meanfield.core.state import flatten, unflatten
from meanfield.fokker_planck.space.fluxes import fluxes, transported
from meanfield.fokker_planck.space.grid import Grid, Window, along, centres
from meanfield.fokker_planck.space.quadrature import GridMeasure
from meanfield.monitors import Recorder

# The method's weights (all 1/10) minus those of an embedded third-order one, per Euler step of dt / 6.
ERROR_WEIGHTS = 6 * (0.1 - np.array([[0, 2 / 9, 0, 0, 5 / 18], [1 / 3, 0, 0, 0, 1 / 6]]))
KEPT = np.array([9 / 25, 3 / 5])

STABLE_SHARE = 0.92
TIME_ERROR_PER_ROUGHNESS = 1e-4
WINDOW_TOLERANCE = 1e-7
MOST_FAILURES = 8
ROUGHEST = 2.0
"""The fourth difference of a Gaussian whose standard deviation is one cell."""
VARIANCE_AT_EDGE = 2e-4


class Unknowns(NamedTuple):
    t: Any
    masses: Any
    window: Window
    integrals: dict[str, Array]


class Progress(NamedTuple):
    unknowns: Unknowns
    dt: Any
    """The next step to try. The first has length 0, and only measures the stiffness."""
    steps: Any
    failures: Any
    """How many steps have given NaN."""
    roughness: Any
    """Along each axis."""
    must_move: Any
    """Whether a window that follows the law must widen, or hand over to the box."""

    @property
    def clock(self) -> Any:
        return self.unknowns.t


class Solver(eqx.Module):
    """`handover` holds, for each axis of a box, its walls and the widest cell that may still follow the law."""

    model: Model
    recorder: Recorder
    longest_step: Any
    handover: Any
    grid: Grid = eqx.field(static=True)

    def measure(self, u: Unknowns) -> GridMeasure:
        return GridMeasure.of(self.model, self.grid, u.window, u.masses)

    def observe(self, state: Progress) -> Unknowns:
        """Monitors are applied afterwards, by `record`: a step takes much longer to compile than they do."""
        return state.unknowns

    def record(self, u: Unknowns) -> dict[str, Array]:
        mu = self.measure(u)
        if (roams := np.array(self.grid.periodic) & self.grid.follows).any():
            # A window that follows the law may have left the period that results are stated in.
            low, high = (along(end, 0, len(roams) + 1) for end in self.handover[:2])
            flat, roams = flatten(points_of(mu)), along(roams, 0, len(roams) + 1)
            flat = jnp.where(roams, low + (flat - low) % (high - low), flat)
            mu = dataclasses.replace(mu, _points=unflatten(self.model.state, flat))
        return self.recorder.observe(self.model, u.t, mu, u.integrals)

    def halted(self, state: Progress) -> Any:
        stalled = (state.dt > 0) & (state.clock + state.dt <= state.clock)
        return (
            stalled | state.must_move | (state.failures >= MOST_FAILURES) | (state.roughness.max() > ROUGHEST)
        )

    def step(self, state: Progress, stop: Array) -> Progress:
        u, remaining = state.unknowns, stop - state.clock
        dt = jnp.where(state.dt > 0, remaining / jnp.ceil(remaining / state.dt), 0)
        new, error, stiffness = self._attempt(u, dt)
        new = new._replace(t=jnp.where(dt == remaining, stop, u.t + dt))
        excess = self._excess(state, new, error)
        failed = ~jnp.isfinite(excess + stiffness)
        accepted = (excess <= 1) & (dt * stiffness <= 1)
        by_error = jnp.where(excess > 1e-4, dt * jnp.maximum(0.85 * excess**-0.25, 0.1), jnp.inf)
        proposal = jnp.minimum(jnp.minimum(by_error, self.longest_step), STABLE_SHARE / stiffness)
        proposal = jnp.where(accepted, proposal, jnp.maximum(proposal, dt / 100))
        u = jax.tree.map(lambda new, old: jnp.where(accepted, new, old), new, u)
        return Progress(
            u,
            jnp.where(failed, dt / 2, proposal),
            state.steps + accepted,
            state.failures + failed,
            jnp.stack([roughness(u.masses, axis, 4) for axis in self.grid.axes]),
            jnp.any(self.truncates(u) | self.outgrown(u.window)) if any(self.grid.follows) else False,
        )

    def motion(self, equation: Equation, mu: GridMeasure) -> tuple[Array, Array]:
        """The law's own equations: d mean / dt, and the drift's and the noise's parts of d log(sd) / dt."""
        mean, variance = flatten(mu.mean()), flatten(mu.variance())
        velocity = flatten(mu.mean(lambda z: equation(z)[0]))

        def variance_rates(z: Any) -> Array:
            drift, noise = equation(z)
            stretching = (flatten(z) - mean) * (flatten(drift) - velocity)
            return jnp.stack([stretching, jnp.diag(diffusion_matrix(noise)) / 2])

        return velocity, mu.mean(variance_rates) / variance

    def truncates(self, u: Unknowns) -> Array:
        """For each axis, whether it follows the law and its outer sixteenths hold much of the variance."""
        shares = []
        for axis, n in enumerate(self.grid.cells):
            x = along(centres(n), axis, len(self.grid.cells))
            shares.append(
                jnp.sum(u.masses * x**2 * (np.abs(x) >= 7 / 16 * n - 0.5)) / jnp.sum(u.masses * x**2)
            )
        return (jnp.stack(shares) > VARIANCE_AT_EDGE) & np.array(self.grid.follows)

    def outgrown(self, window: Window) -> Array:
        """For each axis, whether it still follows the law although the box should take over."""
        low, high, widest = self.handover
        width = jnp.exp(window.log_width)
        reach = width * np.array(self.grid.cells) / 2
        touches = (window.centre - reach < low) | (window.centre + reach > high)
        return ((touches & ~np.array(self.grid.periodic)) | (width > widest)) & np.array(self.grid.follows)

    def _euler(self, u: Unknowns, dt: Array) -> tuple[Unknowns, Array]:
        mu, motion = self.measure(u), Window(*np.zeros((2, len(self.grid.cells))))
        equation = equation_at(self.model, u.t, mu)
        if any(self.grid.follows):
            velocity, growth = self.motion(equation, mu)
            growth = growth.sum(0)
            velocity -= growth * (flatten(mu.mean()) - u.window.centre)
            motion = Window(*(jnp.where(np.array(self.grid.follows), rate, 0) for rate in (velocity, growth)))
        face_fluxes, stiffness = fluxes(equation, mu, motion)
        rates = (motion, self.recorder.rates(self.model, u.t, mu))
        window, integrals = _plus((u.window, u.integrals), dt, rates)
        return Unknowns(
            u.t + dt, transported(self.grid, u.masses, face_fluxes, dt), window, integrals
        ), stiffness

    def _attempt(self, u: Unknowns, dt: Array) -> tuple[Unknowns, Unknowns, Array]:
        """The result, its estimated error, and the largest stiffness met. The stages are two runs of five."""

        def stage(carry: tuple[Any, ...], weight: Array) -> tuple[tuple[Any, ...], None]:
            v, error, stiffness = carry
            new, now = self._euler(v, dt / 6)
            return (new, _plus(error, weight, _plus(new, -1, v)), jnp.maximum(stiffness, now)), None

        def run(carry: tuple[Any, ...], row: Any) -> tuple[tuple[Any, ...], None]:
            (v, error, stiffness), _ = jax.lax.scan(stage, carry[1:], row[0])
            change = _plus(v, -1, u)
            return (_plus(carry[0], row[1], change), _plus(u, 2 / 5, change), error, stiffness), None

        start = (u, u, jax.tree.map(jnp.zeros_like, u), jnp.zeros(()))
        (result, _, error, stiffness), _ = jax.lax.scan(run, start, (ERROR_WEIGHTS, KEPT))
        return result, error, stiffness

    def _excess(self, state: Progress, new: Unknowns, error: Unknowns) -> Array:
        """The step's error over its tolerance, which shrinks with the grid's own error."""
        old = state.unknowns.window
        extent = jnp.exp(old.log_width) * np.array(self.grid.cells)
        length = extent + jnp.abs(new.window.centre - old.centre) + 1e-7 * jnp.abs(old.centre)
        window = jnp.maximum(jnp.abs(error.window.centre) / length, jnp.abs(error.window.log_width)).max()
        tolerance = 1e-12 + TIME_ERROR_PER_ROUGHNESS * state.roughness.sum()
        return jnp.maximum(jnp.abs(error.masses).sum() / tolerance, window / WINDOW_TOLERANCE)


def _plus(tree: Any, factor: Any, other: Any) -> Any:
    return jax.tree.map(lambda a, b: a + factor * b, tree, other)
