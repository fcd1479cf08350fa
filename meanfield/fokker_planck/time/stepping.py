"""Explicit steps: Ketcheson's ten-stage, fourth-order SSP Runge-Kutta method, with its own step size.

Every stage is a positive, conservative Euler step, and the result is a convex combination of them
(Ketcheson, SIAM J. Sci. Comput. 30, 2008).
"""

import dataclasses
from typing import NamedTuple, cast

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import PyTree

from meanfield.core.census import map_laws
from meanfield.core.cloud import points_of, roughness
from meanfield.core.model import Model, populations_of
from meanfield.core.state import Values, flatten, layout_of, unflatten
from meanfield.fokker_planck.space.grid import ROUGHEST, Grid, Window, along, centres
from meanfield.fokker_planck.space.inspection import guard_tails, is_sound
from meanfield.fokker_planck.space.operator import joint_motion, transports
from meanfield.fokker_planck.space.quadrature import GridMeasure, measure_on
from meanfield.monitors import Recorder

# The method's weights (all 1/10) minus those of an embedded third-order one, per Euler step of dt / 6.
ERROR_WEIGHTS = 6 * (0.1 - np.array([[0, 2 / 9, 0, 0, 5 / 18], [1 / 3, 0, 0, 0, 1 / 6]]))
KEPT = np.array([9 / 25, 3 / 5])

STABLE_SHARE = 0.92
TIME_ERROR_PER_ROUGHNESS = 1e-4
WINDOW_TOLERANCE = 1e-7
MOST_FAILURES = 8
VARIANCE_AT_EDGE = 2e-4


class Unknowns(NamedTuple):
    """What the method in time advances. Checkpoints store these fields, and those below, by name.

    Attributes:
        masses: the probabilities of the cells, given survival; for several species, a tuple of such arrays.
        log_mass: if a wall absorbs, the logarithm of each species' chance to have survived.
    """

    t: Values
    masses: Values
    window: Window
    integrals: dict[str, Array]
    log_mass: Values | None = None

    def axes(self) -> list[tuple[Values, int]]:
        """For each axis of the grid, the masses that have it, and its place among their axes."""
        return [(masses, axis) for masses in jax.tree.leaves(self.masses) for axis in range(masses.ndim)]


class SolverState(NamedTuple):
    """The unknowns, with what the step control and the host need to know."""

    unknowns: Unknowns
    dt: Values
    """The next step to try. The first has length 0, and only measures the stiffness."""
    steps: Values
    failures: Values
    """How many steps have given NaN."""
    roughness: Values
    """Along each axis."""
    must_move: Values
    """Whether a window that follows the law must widen, or hand over to the box."""
    stiffness: Values
    """The reciprocal of the longest stable explicit step."""

    @property
    def clock(self) -> Array:
        return self.unknowns.t


class Solver(eqx.Module):
    """`handover` holds, for each axis of a box, its walls and the widest cell that may still follow the law."""

    model: Model
    recorder: Recorder
    longest_step: Values
    handover: Values
    grid: Grid = eqx.field(static=True)

    def measure(self, u: Unknowns) -> GridMeasure:
        return cast(GridMeasure, measure_on(self.model, self.grid, u.window, u.masses, u.log_mass))

    def observe(self, state: SolverState) -> Unknowns:
        """Monitors are applied afterwards, by `record`: a step takes much longer to compile than they do."""
        return state.unknowns

    def record(self, u: Unknowns) -> tuple[dict[str, Array], Array]:
        """The monitors, and whether the grid can integrate the field."""
        mu = self.measure(u)
        seen = guard_tails(map_laws(self._within_periods, mu))
        return self.recorder.observe(self.model, u.t, seen, u.integrals), is_sound(self.model, u.t, mu)

    def _within_periods(self, species: int, mu: GridMeasure) -> GridMeasure:
        """A window that follows the law may have left the period that results are stated in."""
        if not (roams := np.array(mu.grid.periodic) & mu.grid.follows).any():
            return mu
        *_, start, stop = populations_of(self.model, len(self.grid.cells))[species]
        low, high = (along(end[start:stop], 0, len(roams) + 1) for end in self.handover[:2])
        flat, roams = flatten(points_of(mu)), along(roams, 0, len(roams) + 1)
        flat = jnp.where(roams, low + (flat - low) % (high - low), flat)
        return dataclasses.replace(mu, _points=unflatten(layout_of(mu.zero), flat))

    @staticmethod
    def halted(state: SolverState) -> Array:
        stalled = (state.dt > 0) & (state.clock + state.dt <= state.clock)
        return (
            stalled | state.must_move | (state.failures >= MOST_FAILURES) | (state.roughness.max() > ROUGHEST)
        )

    def step(self, state: SolverState, stop: Array) -> SolverState:
        u, remaining = state.unknowns, stop - state.clock
        dt = jnp.where(state.dt > 0, remaining / jnp.ceil(remaining / state.dt), 0)
        new, error, stiffness = self._attempt(u, dt)
        new = new._replace(t=jnp.where(dt == remaining, stop, u.t + dt))
        excess = error_ratio(state, new, error)
        failed = ~jnp.isfinite(excess + stiffness)
        accepted = (excess <= 1) & (dt * stiffness <= 1)
        by_error = jnp.where(excess > 1e-4, dt * jnp.maximum(0.85 * excess**-0.25, 0.1), jnp.inf)
        proposal = jnp.minimum(jnp.minimum(by_error, self.longest_step), STABLE_SHARE / stiffness)
        proposal = jnp.where(accepted, proposal, jnp.maximum(proposal, dt / 100))
        u = jax.tree.map(lambda new, old: jnp.where(accepted, new, old), new, u)
        return SolverState(
            u,
            jnp.where(failed, dt / 2, proposal),
            state.steps + accepted,
            state.failures + failed,
            *self.examine(u),
            stiffness,
        )

    def examine(self, u: Unknowns) -> tuple[Array, Values]:
        """The `roughness` and `must_move` of a state."""
        return (
            jnp.stack([roughness(masses, axis, 4) for masses, axis in u.axes()]),
            jnp.any(self.truncates(u) | self.outgrown(u.window)) if any(self.grid.follows) else np.False_,
        )

    def truncates(self, u: Unknowns) -> Array:
        """For each axis, whether it follows the law and its outer sixteenths hold much of the variance."""
        shares = []
        for (masses, axis), n in zip(u.axes(), self.grid.cells, strict=True):
            x = along(centres(n), axis, masses.ndim)
            shares.append(jnp.sum(masses * x**2 * (np.abs(x) >= 7 / 16 * n - 0.5)) / jnp.sum(masses * x**2))
        return (jnp.stack(shares) > VARIANCE_AT_EDGE) & np.array(self.grid.follows)

    def outgrown(self, window: Window) -> Array:
        """For each axis, whether it still follows the law although the box should take over."""
        low, high, widest = self.handover
        width = jnp.exp(window.log_width)
        reach = width * np.array(self.grid.cells) / 2
        touches = (window.centre - reach < low) | (window.centre + reach > high)
        return ((touches & ~np.array(self.grid.periodic)) | (width > widest)) & np.array(self.grid.follows)

    def _euler(self, u: Unknowns, dt: Array) -> tuple[Unknowns, Array]:
        mu = self.measure(u)
        moves, (before, structure) = transports(self.model, u.t, mu), jax.tree.flatten(u.masses)
        window, integrals = _plus(
            (u.window, u.integrals), dt, (joint_motion(moves), self.recorder.rates(self.model, u.t, mu))
        )
        after, lost = zip(
            *(move.positive_step(m, dt) for move, m in zip(moves, before, strict=True)), strict=True
        )
        log_mass = None if u.log_mass is None else u.log_mass - jnp.stack(lost)
        stiffness = jnp.stack([move.stiffness for move in moves]).max()
        return Unknowns(
            u.t + dt, jax.tree.unflatten(structure, after), window, integrals, log_mass
        ), stiffness

    def _attempt(self, u: Unknowns, dt: Array) -> tuple[Unknowns, Unknowns, Array]:
        """The result, its estimated error, and the largest stiffness met. The stages are two runs of five."""

        def stage(carry: tuple[PyTree, ...], weight: Array) -> tuple[tuple[PyTree, ...], None]:
            v, error, stiffness = carry
            new, now = self._euler(v, dt / 6)
            return (new, _plus(error, weight, _plus(new, -1, v)), jnp.maximum(stiffness, now)), None

        def run(carry: tuple[PyTree, ...], row: PyTree) -> tuple[tuple[PyTree, ...], None]:
            (v, error, stiffness), _ = jax.lax.scan(stage, carry[1:], row[0])
            change = _plus(v, -1, u)
            return (_plus(carry[0], row[1], change), _plus(u, 2 / 5, change), error, stiffness), None

        start = (u, u, jax.tree.map(jnp.zeros_like, u), jnp.zeros(()))
        (result, _, error, stiffness), _ = jax.lax.scan(run, start, (ERROR_WEIGHTS, KEPT))
        return result, error, stiffness


def step_tolerance(state: SolverState) -> Values:
    """The probability that a step may misplace, which shrinks with the grid's own error."""
    return 1e-12 + TIME_ERROR_PER_ROUGHNESS * state.roughness.sum()


def error_ratio(state: SolverState, new: Unknowns, error: Unknowns) -> Array:
    """The error of a step from `state` to `new` over its tolerance."""
    old, xp = state.unknowns.window, error.window.centre.__array_namespace__()
    extent = xp.exp(old.log_width) * np.array([masses.shape[axis] for masses, axis in new.axes()])
    length = extent + abs(new.window.centre - old.centre) + 1e-7 * abs(old.centre)
    window = xp.maximum(abs(error.window.centre) / length, abs(error.window.log_width)).max()
    moved = sum(abs(part).sum() for part in jax.tree.leaves((error.masses, error.log_mass)))
    return xp.maximum(moved / step_tolerance(state), window / WINDOW_TOLERANCE)


def _plus(tree: PyTree, factor: Array | float, other: PyTree) -> PyTree:
    return jax.tree.map(lambda a, b: a + factor * b, tree, other)
