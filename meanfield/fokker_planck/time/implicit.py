"""Long steps for stiff stretches: an exponential Rosenbrock method, which is linearly implicit.

With the Jacobian J at the start of a step, u' = J (u - u0) + F(u0) + g. The linear part is solved exactly, so a
small disturbance grows, decays and turns at its true rate, however long the step (Hochbruck, Ostermann and
Schweitzer, SIAM J. Numer. Anal. 47, 2009). Each sweep fits a polynomial in time to the remainder g along the
path so far, and adds the response to it. The last sweep's change is the estimate of the error, and so a
nearly linear step needs only one.
"""

import functools
import math
from typing import NamedTuple

import jax
import numpy as np

from meanfield.core.model import field_reads, probe_at
from meanfield.fokker_planck.space.grid import ROUGHEST
from meanfield.fokker_planck.space.matrices import Unsolved
from meanfield.fokker_planck.time.exponential import NODES, Response, fastest_unstable, respond
from meanfield.fokker_planck.time.linearisation import Dynamics, Signs, packed
from meanfield.fokker_planck.time.stepping import (
    Solver,
    SolverState,
    Unknowns,
    error_ratio,
    step_tolerance,
)
from meanfield.runtime.arguments import Floats

MOST_CELLS = 2**16
SWEEPS = ((4, 8, 12), (3, 6, 9, 12), (2, 4, 6, 8, 10, 12), (1, 2, 4, 6, 8, 10, 11, 12))
"""The `NODES` through which each sweep fits its polynomial. The last are close to Chebyshev's."""
ORDER = 8
GROWTH = 4.0
UNSTABLE_REACH = 2.0
"""The radians or e-foldings of an unstable mode that a step aims for. It is rejected at twice as many."""
LINEAR_TOLERANCE = 1e-9
ERROR_PER_CHANGE = 1e-4
"""The error of a step may be this share of what the step changes, which keeps slow tails right."""
FAINTEST = 1e-14
"""Down to cells with this mass, the linear part is solved to a share of the square root of each."""
NEGATIVE_MASS = 10.0
"""In tolerances of a step. Beyond it the density needs the limiter of the explicit method."""


class Path(NamedTuple):
    """The solution over one step, which starts at `start` and has the length `dt`."""

    dynamics: Dynamics
    start: SolverState
    dt: float
    responses: list[Response]
    changes: Floats
    """Of the packed unknowns, from the start to each of the `NODES`."""

    def at(self, t: float) -> Unknowns:
        return self._every(t - float(self.start.clock), 1)[0]._replace(t=np.asarray(t))

    def corners(self) -> list[Unknowns]:
        """States inside the step, between which it is linear in time to within the tolerance of a step."""
        start, changes = self.start, np.vstack([0 * self.changes[0], self.changes])
        unpacked = functools.partial(self.dynamics.packing.unpacked, start.clock)
        bends = np.diff(changes, 2, axis=0) * NODES**2 / 8
        by_tolerance = max(float(error_ratio(start, start.unknowns, unpacked(bend))) for bend in bends)
        by_change = 1e3 * _size(bends) / (_size(changes) + 1e-12)
        parts = max(math.sqrt(max(by_tolerance, by_change)), 16 * self.dt / float(start.clock + self.dt))
        parts = math.ceil(min(parts, self.dt * float(start.stiffness)))
        return self._every(self.dt / parts, parts - 1) if parts > 1 else []

    def _every(self, spacing: float, count: int) -> list[Unknowns]:
        u = self.start.unknowns
        rows = packed(u) + sum(response.every(spacing / self.dt, count) for response in self.responses)
        return [
            self.dynamics.packing.unpacked(u.t + spacing * number, row) for number, row in enumerate(rows, 1)
        ]


class ImplicitStepper:
    """Its states may have slightly negative cells, which `positive` clears from whatever leaves it.

    Clearing them at each step would disturb the approach to a steady state by an amount that varies with the step.
    """

    def __init__(self, solver: Solver, like: Unknowns) -> None:
        self.dynamics = Dynamics(solver, like)

    @classmethod
    def if_possible(cls, solver: Solver, u: Unknowns) -> "ImplicitStepper | None":
        """Nothing would control the error of a residual's integral, and a local density has no derivative at 0."""
        model, cells = solver.model, solver.grid.cells
        if u.integrals or _count_cells(u) > MOST_CELLS:
            return None
        if "density" in field_reads(model, probe_at(model, np.zeros(len(cells)))[1]):  # type: ignore[arg-type]
            return None
        stepper = cls(solver, u)
        return stepper if stepper.dynamics.is_differentiable() else None

    def step(self, state: SolverState, stop: float) -> tuple[SolverState, Path | None]:
        """Try one step that does not pass `stop`. If it is rejected, there is no path."""
        remaining = float(stop - state.clock)
        dt = remaining / math.ceil(remaining / state.dt)
        try:
            with np.errstate(all="ignore"):
                path, excess, reach, signs = self._attempt(state, dt)
        except (Unsolved, np.linalg.LinAlgError):
            return state._replace(dt=np.asarray(dt / GROWTH)), None
        spare_sweeps = len(SWEEPS) + 1 - len(path.responses)
        proposal = dt * max(0.85 * (excess + 1e-100) ** (-1 / ORDER), 1 / GROWTH) * 1.5**spare_sweeps
        proposal = min(proposal, dt * UNSTABLE_REACH / (reach + 1e-100))
        if excess > 1 or reach > 2 * UNSTABLE_REACH:
            return state._replace(dt=np.asarray(proposal)), None
        proposal = min(proposal, GROWTH * float(state.dt))
        t = np.asarray(stop if dt == remaining else state.clock + dt)
        new = self.dynamics.packing.unpacked(t, packed(state.unknowns) + path.changes[-1])
        new = new._replace(masses=jax.tree.map(lambda masses: masses / masses.sum(), new.masses))
        after = state._replace(unknowns=new, dt=np.asarray(proposal))
        return after._replace(roughness=signs.roughness[-1], stiffness=signs.stiffness[-1]), path

    def _attempt(self, state: SolverState, dt: float) -> tuple[Path, float, float, Signs]:
        """The path, its error over the tolerance, how far it takes unstable modes, and the signs along it."""
        t, flat, scale = float(state.clock), np.asarray(packed(state.unknowns)), _units(state.unknowns)
        (rates,), signs = self.dynamics.rates(t, flat[None])
        rounding, tolerance = 1e-11 + 1e-15 * dt * float(signs.stiffness[0]), float(step_tolerance(state))
        products, resolvent = self.dynamics.linearised(t, flat, dt, scale, rounding)
        response, changes = respond(
            resolvent, dt * rates[None], scale, min(LINEAR_TOLERANCE, 10 * tolerance), 0
        )
        responses, fitted = [response], np.zeros((0, len(flat)))
        by_change = ERROR_PER_CHANGE * _size(changes) + 1e-13
        for sweep in SWEEPS:
            moves = changes[(nodes := np.array(sweep)) - 1]
            there, signs = self._rates_at(t + dt * (nodes / NODES), flat + moves)
            polynomial = _polynomial_through(sweep) @ (dt * (there - rates - products(moves)))
            source, fitted = polynomial - np.vstack([fitted, 0 * polynomial[len(fitted) :]]), polynomial
            response, error = respond(resolvent, source, scale, 1e-9, min(tolerance, by_change) / 30)
            responses, changes = [*responses, response], changes + error
            new, worst = (
                self.dynamics.packing.unpacked(t, x) for x in (flat + changes[-1], abs(error).max(0))
            )
            if (excess := max(float(error_ratio(state, new, worst)), _size(error) / by_change)) < 0.1:
                break
        if _size(np.minimum(flat + changes, 0)[:, : _count_cells(new)]) > NEGATIVE_MASS * tolerance:
            raise Unsolved("The density needs the limiter.")
        return (
            Path(self.dynamics, state, dt, responses, changes),
            excess,
            fastest_unstable(resolvent, len(flat)),
            signs,
        )

    def _rates_at(self, times: Floats, states: Floats) -> tuple[Floats, Signs]:
        rates, signs = self.dynamics.rates(times, states)
        # The explicit method finds the time at which the grid stops holding the law.
        if signs.must_move.any() or not signs.roughness.max() <= ROUGHEST:
            raise Unsolved("The law outgrows the grid.")
        return rates, signs


def positive(u: Unknowns) -> Unknowns:
    """`u` with no negative cell, and with a mass of 1 in each species."""
    return u._replace(masses=jax.tree.map(lambda m: np.maximum(m, 0) / np.maximum(m, 0).sum(), u.masses))


def _units(u: Unknowns) -> Floats:
    """Near a reversible equilibrium the operator is symmetric in these units, and thin tails count in them."""
    masses = jax.tree.map(lambda m: np.sqrt(np.abs(m) + max(FAINTEST, -m.min())), u.masses)
    extents = np.exp(u.window.log_width) * [m.shape[axis] for m, axis in u.axes()]
    window = u.window._replace(centre=extents / 16, log_width=np.ones(len(extents)))
    return np.asarray(packed(Unknowns(u.t, masses, window, {}, jax.tree.map(np.ones_like, u.log_mass))))


def _count_cells(u: Unknowns) -> int:
    return sum(map(np.size, jax.tree.leaves(u.masses)))


def _size(rows: Floats) -> float:
    return float(np.abs(rows).sum(1).max())


@functools.cache
def _polynomial_through(nodes: tuple[int, ...]) -> Floats:
    """From values at these of the `NODES` to the coefficients of the polynomial that is 0 at 0."""
    return np.linalg.inv(np.vander(np.array([0, *nodes]) / NODES, increasing=True))[:, 1:]
