"""The public Fokker-Planck solver: checks its input, runs, and refuses what the grid cannot hold."""

import dataclasses
import math
import operator
from typing import TYPE_CHECKING, NoReturn

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from meanfield import results
from meanfield.core.laws import Law, check_law
from meanfield.core.model import Equation, Model, prepare_model, space_of
from meanfield.fokker_planck.space import placement
from meanfield.fokker_planck.space.fluxes import FLUXES
from meanfield.fokker_planck.space.grid import ROUGHEST
from meanfield.fokker_planck.space.operator import moment_rates
from meanfield.fokker_planck.space.quadrature import WindowTooSmall
from meanfield.fokker_planck.time.stepping import MOST_FAILURES, Solver, SolverState, Unknowns
from meanfield.monitors import Monitors, Recorder
from meanfield.runtime.arguments import Floats, number
from meanfield.runtime.checkpoints import Checkpoint, Location
from meanfield.runtime.compilation import compiled
from meanfield.runtime.errors import NumericalError, explaining
from meanfield.runtime.marching import join_trees, march, one_step, saved_times, traced_step
from meanfield.runtime.precision import in_float64
from meanfield.runtime.tracing import tracing_advice

if TYPE_CHECKING:
    import xarray

WIDENING = 1.3


@in_float64
def solve(
    model: Model,
    law: Law,
    *,
    t_end: float,
    cells: ArrayLike,
    box: ArrayLike | None = None,
    times: ArrayLike | None = None,
    monitors: Monitors = None,
    subcells: int | None = None,
    checkpoint: Location = None,
    progress: bool = True,
) -> "xarray.Dataset":
    """Solve the model's Fokker-Planck equation on 1 to 4 axes, to fourth order in space and time:

        d rho / dt = -div(drift rho) + div div(noise noise' rho) / 2,    rho(0) = law

    Args:
        cells: the number of cells on every axis, or one number for each.
        box: `[(low, high), ...]` for fixed no-flux walls; by default a window follows the law.
        times: when to record; by default 21 even times.
        monitors: functions `(model, t, mu)` by name, recorded beside the model's own.
        subcells: the nodes that a cell has on each axis of the position, for Gibbs weights.
        checkpoint: a file that keeps the run's progress. The same call resumes from it.

    Returns:
        `means`, `variances` and the monitors over `time`, and the final `density` as cell averages.

    >>> import meanfield as mf
    >>> model = mf.MomentumCBO(mf.Quadratic(1), beta=2, m=1, gamma1=1, gamma2=1, sigma=0.5)
    >>> solve(model, mf.Gaussian([-1, 0], 0.25), t_end=1, cells=48).means[-1].values.round(3)
    array([-0.373,  0.264])
    """
    traced = prepare_model(model, check_law(law).dim, tuple(FLUXES), "The grid")
    stops = saved_times(times, number("t_end", t_end, at_least=0))
    space = space_of(model, law.dim)
    walls = placement.walls_of(box, space.periods)
    grid = placement.grid_for(model, law, cells, subcells, walls, space)
    recorder, reach = Recorder(model, monitors), placement.first_reach(law)
    identity = {"model": model, "law": law, "moments": np.append(law.mean, law.cov), "cells": grid.cells}
    identity |= {"box": walls, "subcells": grid.subcells, "times": stops.tolist()}
    with Checkpoint(checkpoint, engine="grid", monitors=sorted(recorder.monitors), **identity) as kept:
        reach = kept.arrays.get("reach", reach)
        while True:
            box_width = np.diff(walls)[:, 0] / grid.cells
            widest = placement.CELLS_PER_DEVIATION * box_width * 2 * reach / grid.cells
            solver = Solver(traced, recorder, np.asarray(stops[-1] / 16), np.stack([*walls.T, widest]), grid)
            try:
                with tracing_advice():
                    final, observed = _run(solver, law, walls, reach, stops, kept, progress)
                break
            except WindowTooSmall as error:
                kept.arrays.clear()
                reach = reach * np.where(getattr(error, "axes", True), WIDENING, 1)
                if (reach > np.array(grid.cells) / 2)[list(grid.follows)].any() or reach.max() > 100:
                    raise NumericalError(f"{error} No wider window fits in cells = {grid.cells}.") from None

    density = np.asarray(final.unknowns.masses) / np.exp(np.sum(np.asarray(final.unknowns.window.log_width)))
    settings = {"engine": "grid", "cells": list(grid.cells), "steps": int(final.steps)}
    settings["box"] = "follows the law" if box is None else walls.ravel().tolist()
    coords = final.unknowns.window.coordinates(model.state, grid.cells)
    return results.dataset(
        model, law, stops, observed, settings, final={"density": (list(coords), density)}, coords=coords
    )


def _start(solver: Solver, law: Law, walls: Floats, reach: Floats) -> SolverState:
    grid = solver.grid
    window = placement.window_on(grid, walls, law.mean, 2 * reach * placement.deviations(law))
    u = Unknowns(np.zeros(()), placement.first_masses(law, grid, window), window, {})
    if solver.recorder.residuals:
        u = u._replace(integrals=compiled(_first_integrals, solver)(u))
    return _restart(u, 0)


def _first_integrals(solver: Solver, u: Unknowns) -> dict[str, jax.Array]:
    return solver.recorder.start(solver.model, solver.measure(u))


def _restart(u: Unknowns, steps: int) -> SolverState:
    return SolverState(u, np.zeros(()), np.int64(steps), np.int64(0), np.zeros(np.ndim(u.masses)), np.False_)


def _run(
    solver: Solver, law: Law, walls: Floats, reach: Floats, stops: Floats, kept: Checkpoint, progress: bool
) -> tuple[SolverState, dict[str, Floats]]:
    state = _start(solver, law, walls, reach)
    rows: list[dict[str, Floats]] = []
    kept.require_program(
        lambda solver, start: (traced_step(solver, start), solver.record(start.unknowns)), solver, state
    )
    if kept.arrays:
        solver, state, rows = _resume(solver, state, kept)
    budget = min(200, 5e8 / math.prod(solver.grid.cells) ** 2)  # The field may cost cells² until timed.
    while len(rows) < len(stops):
        record = compiled(Solver.record, solver)
        for chunk in march(_stepper(solver), state, stops[len(rows) :], budget=budget, progress=progress):
            for index in range(len(chunk.saved.t)):
                u = jax.tree.map(operator.itemgetter(index), chunk.saved)
                rows.append(jax.tree.map(np.asarray, record(u)))
                if any(np.isnan(value).any() for value in rows[-1].values()):
                    with explaining(float(u.t)):
                        solver.record(u)
            state = jax.tree.map(np.asarray, chunk.after)
            if solver.halted(state):
                solver, state = _resolve_halt(solver, state, walls)
                break
            if kept.path and rows and (kept.is_due() or len(rows) == len(stops)):
                place = {"reach": reach, "follows": np.array(solver.grid.follows), "state": state}
                kept.write(observed=join_trees(rows, np.stack), next=_probe(solver, state), **place)
    still_following = np.isfinite(walls[:, 0]) & solver.grid.follows
    return _move_into_box(solver, state, walls, still_following)[1], join_trees(rows, np.stack)


def _stepper(solver: Solver) -> Solver:
    return dataclasses.replace(solver, recorder=solver.recorder.for_stepping())


def _probe(solver: Solver, state: SolverState) -> dict[str, Floats]:
    """What the monitors show one step after `state`."""
    return compiled(Solver.record, solver)(one_step(_stepper(solver), state)[1])


def _resume(
    solver: Solver, start: SolverState, kept: Checkpoint
) -> tuple[Solver, SolverState, list[dict[str, Floats]]]:
    grid = solver.grid._replace(follows=tuple(kept.arrays["follows"].tolist()))
    solver, state = dataclasses.replace(solver, grid=grid), kept.restore("state", start)
    kept.confirm("next", probe := _probe(solver, state))
    table = kept.restore("observed", probe)
    rows = [jax.tree.map(operator.itemgetter(index), table) for index in range(len(table["means"]))]
    return solver, state, rows


def _resolve_halt(solver: Solver, state: SolverState, walls: Floats) -> tuple[Solver, SolverState]:
    """Deal with a halt: hand axes over to the box, or raise."""
    t = float(state.clock)
    if state.failures >= MOST_FAILURES:
        with explaining(t):
            solver.step(state._replace(dt=jnp.asarray(2 * state.dt)), state.clock + max(2 * state.dt, 1e-300))
        raise NumericalError(
            f"The drift or the noise is NaN or infinite somewhere on the grid at t = {t:.6g}."
        )
    if np.any(outgrown := np.asarray(solver.outgrown(state.unknowns.window))):
        return _move_into_box(solver, state, walls, outgrown)
    if state.roughness.max() > ROUGHEST:
        _refuse_roughness(solver, state)
    if state.must_move:
        error = WindowTooSmall(f"At t = {t:.6g} the law's tails reach the edge of the window.")
        error.axes = np.asarray(solver.truncates(state.unknowns))  # type: ignore[attr-defined]
        raise error
    raise NumericalError(
        f"The time step fell to zero at t = {t:.6g}: the solution blows up or collapses there."
    )


def _move_into_box(
    solver: Solver, state: SolverState, walls: Floats, axes: np.ndarray
) -> tuple[Solver, SolverState]:
    u = state.unknowns
    grid = solver.grid._replace(follows=tuple((solver.grid.follows & ~axes).tolist()))
    window = placement.window_on(grid, walls, u.window.centre, np.exp(u.window.log_width) * grid.cells)
    masses = u.masses
    for axis in np.flatnonzero(axes).tolist():
        masses = placement.remap(masses, u.window, window, grid, axis)
    return dataclasses.replace(solver, grid=grid), _restart(
        u._replace(masses=masses, window=window), state.steps
    )


def _refuse_roughness(solver: Solver, state: SolverState) -> NoReturn:
    axis, u = int(np.argmax(state.roughness)), state.unknowns
    # Where drift narrows the law and noise widens it, the width at which they balance sets the need.
    mu = solver.measure(u)
    narrowing, widening = np.asarray(moment_rates(Equation.of(solver.model, u.t, mu), mu)[1])[:, axis]
    factor = max(1.0, math.sqrt(-narrowing / widening)) if narrowing < 0 < widening else 1.0
    needed = math.ceil(2 * factor * solver.grid.cells[axis])
    alternative = (
        "use particles" if solver.grid.follows[axis] else "leave out box so that a window follows the law"
    )
    raise NumericalError(
        f"At t = {float(u.t):.6g} the density is narrower than a cell on axis {axis}. It needs at least "
        f"{needed:,} cells there, not {solver.grid.cells[axis]}; or {alternative}."
    )
