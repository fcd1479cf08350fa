"""One run on one window: stepping between the stops, recording, and what to do when the solver halts."""

import dataclasses
import operator
from collections.abc import Iterable

import jax
import jax.numpy as jnp
import numpy as np

from meanfield.core.model import populations_of
from meanfield.fokker_planck.space import placement
from meanfield.fokker_planck.space.grid import ROUGHEST
from meanfield.fokker_planck.space.inspection import is_sound
from meanfield.fokker_planck.space.quadrature import WindowTooSmall
from meanfield.fokker_planck.time.concentration import refuse_roughness
from meanfield.fokker_planck.time.implicit import ImplicitStepper, Path, positive
from meanfield.fokker_planck.time.pace import FIRST_STRIDE, IMPLICIT_COST, Pace
from meanfield.fokker_planck.time.stepping import MOST_FAILURES, STABLE_SHARE, Solver, SolverState, Unknowns
from meanfield.fokker_planck.time.timetable import Timetable
from meanfield.runtime.arguments import Floats
from meanfield.runtime.checkpoints import Checkpoint
from meanfield.runtime.compilation import compiled
from meanfield.runtime.errors import BlowUp, NumericalError, explaining
from meanfield.runtime.marching import Chunk, join_trees, march, one_step, progress_bar, traced_step


class Run:
    """Takes `start` to the end of the timetable.

    Attributes:
        times, rows: what has been recorded so far.
    """

    def __init__(self, solver: Solver, start: Unknowns, walls: Floats, timetable: Timetable) -> None:
        self.walls, self.timetable = walls, dataclasses.replace(timetable)
        self.times: list[float] = []
        self.rows: list[dict[str, Floats]] = []
        if solver.recorder.residuals:
            start = start._replace(integrals=compiled(_first_integrals, solver)(start))
        self._use(solver)
        self.start, self.state, self.pace = start, _restart(start, 0), Pace()

    def finish(self, kept: Checkpoint, reach: Floats, progress: bool) -> None:
        """Resume from `kept` if it holds anything, and run to the end. `reach` is stored with the state."""
        kept.require_program(_all_work, self.solver, self.state)
        if not self._record(start := self.state.unknowns)[1]:
            with explaining(0):
                is_sound(self.solver.model, start.t, self.solver.measure(start))
        if kept.arrays:
            self._resume(kept)
        while not self._is_over():
            (self._stride if self.pace.is_implicit else self._march)(kept, reach, progress)
        self._move_into_box(np.isfinite(self.walls[:, 0]) & self.solver.grid.follows)

    def _use(self, solver: Solver) -> None:
        self.solver, self._record = solver, compiled(Solver.record, solver)
        self._stepper = dataclasses.replace(solver, recorder=solver.recorder.for_stepping())
        self._implicit: ImplicitStepper | None = None

    def _is_over(self) -> bool:
        return bool(self.times) and self.times[-1] == self.timetable.stops[-1]

    def _march(self, kept: Checkpoint, reach: Floats, progress: bool) -> None:
        """Take explicit steps until the end, or until the method, the solver or the state has to change."""
        timetable, stops = self.timetable, self.timetable.stops
        stops = stops[(stops >= self.state.clock) & (stops > max(self.times[-1:], default=-1))]
        # Until it has been timed, the field may cost the square of the cells.
        budget = min(200, 5e8 / sum(map(np.size, jax.tree.leaves(self.state.unknowns.masses))) ** 2)

        def allowed(budget: float) -> float:
            return min(budget, timetable.steps_to_next_look(self.state), self.pace.review - self.state.steps)

        for chunk in march(
            self._stepper, self.state, stops, budget=budget, progress=progress, agreed=allowed
        ):
            after = jax.tree.map(np.asarray, chunk.after)
            if not timetable.accepts(self.state, after):
                return
            timetable.require_steps_left(after, self.pace.is_promising)
            self._keep(chunk)
            self.state = after
            if self.solver.halted(after):
                self._resolve_halt()
                return
            if after.steps >= self.pace.review:
                steps_left = timetable.max_steps - after.steps
                self.pace = self.pace.reviewed(after, timetable.barriers, steps_left)
            if self.pace.is_implicit:
                self.state = after._replace(dt=np.asarray(FIRST_STRIDE / after.stiffness))
                return
            self._store(kept, reach)

    def _stride(self, kept: Checkpoint, reach: Floats, progress: bool) -> None:
        """Take implicit steps until the end, or until they are too short to pay."""
        barriers = self.timetable.barriers
        self._implicit = self._implicit or ImplicitStepper.if_possible(self._stepper, self.state.unknowns)
        if self._implicit is None:
            self.state, self.pace = self._for_explicit_steps(), self.pace.explicit_for_good()
            return
        with progress_bar(progress) as show:
            while self.pace.is_implicit:
                state, path = self._implicit.step(self.state, barriers[barriers > self.state.clock][0])
                self.state = state._replace(steps=state.steps + IMPLICIT_COST)
                if path is not None:
                    self._keep_along(path)
                    self.pace = self.pace._replace(implicit_steps=self.pace.implicit_steps + 1)
                if self._is_over() or state.dt * state.stiffness < IMPLICIT_COST:
                    self.state = self._for_explicit_steps()
                    self.pace = self.pace._replace(is_implicit=False).waiting(self.state)
                self.timetable.require_steps_left(self.state, may_quicken=True)
                self._store(kept, reach)
                show(float(state.clock) / barriers[-1])

    def _for_explicit_steps(self) -> SolverState:
        if not self.pace.is_implicit:
            return self.state
        dt = np.asarray(STABLE_SHARE / self.state.stiffness)
        return self.state._replace(unknowns=positive(self.state.unknowns), dt=dt)

    def _store(self, kept: Checkpoint, reach: Floats) -> None:
        if kept.path and self.rows and (kept.is_due() or self._is_over()):
            place = {"reach": reach, "follows": np.array(self.solver.grid.follows), "state": self.state}
            observed, times = join_trees(self.rows, np.stack), np.array(self.times)
            kept.write(observed=observed, times=times, next=self._probe(), pace=self.pace, **place)

    def _keep(self, chunk: Chunk) -> None:
        reached = [jax.tree.map(operator.itemgetter(k), chunk.saved) for k in range(len(chunk.saved.t))]
        self._keep_due([*reached, chunk.latest])

    def _keep_along(self, path: Path) -> None:
        saved, end = self.timetable.saved, self.state.unknowns
        inside = saved[(saved > path.start.clock) & (saved < end.t)]
        states = path.corners() if self.timetable.by_steps else map(path.at, inside)
        self._keep_due(map(positive, [*states, end]))

    def _keep_due(self, states: Iterable[Unknowns]) -> None:
        for u in states:
            if u.t > max(self.times[-1:], default=-1) and self.timetable.records(u.t):
                self.rows.append(self._observe(u))
                self.times.append(float(u.t))

    def _observe(self, u: Unknowns) -> dict[str, Floats]:
        row, sound = jax.tree.map(np.asarray, self._record(u))
        if not sound or any(np.isnan(value).any() for value in row.values()):
            with explaining(float(u.t)):
                self.solver.record(u)
        return row

    def _probe(self) -> dict[str, Floats]:
        """What the monitors show one explicit step later."""
        return self._record(one_step(self._stepper, self._for_explicit_steps())[1])[0]

    def _resume(self, kept: Checkpoint) -> None:
        self._follow(kept.arrays["follows"])
        if "pace/review" in kept.arrays:
            self.pace = kept.restore("pace", self.pace)
        else:  # The release that wrote it had only explicit steps.
            kept.arrays["state/stiffness"] = np.zeros(())
        self.state = kept.restore("state", self.state)
        kept.confirm("next", probe := self._probe())
        table = kept.restore("observed", probe)
        self.rows = [jax.tree.map(operator.itemgetter(index), table) for index in range(len(table["means"]))]
        self.times = list(kept.arrays.get("times", self.timetable.saved)[: len(self.rows)])

    def _follow(self, axes: np.ndarray) -> None:
        grid = self.solver.grid._replace(follows=tuple(axes.tolist()))
        self._use(dataclasses.replace(self.solver, grid=grid))

    def _resolve_halt(self) -> None:
        """Move axes into the box, or raise."""
        solver, state, t = self.solver, self.state, float(self.state.clock)
        if state.failures >= MOST_FAILURES:
            with explaining(t):
                solver.step(
                    state._replace(dt=jnp.asarray(2 * state.dt)), state.clock + max(2 * state.dt, 1e-300)
                )
            raise NumericalError(
                f"The drift or the noise is NaN or infinite somewhere on the grid at t = {t:.6g}."
            )
        if np.any(solver.grid.follows) and np.any(
            outgrown := np.asarray(solver.outgrown(state.unknowns.window))
        ):
            return self._move_into_box(outgrown)
        if state.roughness.max() > ROUGHEST:
            refuse_roughness(solver, self.start, state)
        if state.must_move:
            axes = np.asarray(solver.truncates(state.unknowns))
            raise WindowTooSmall(f"At t = {t:.6g} the law's tails reach the edge of the window.", axes)
        raise BlowUp(
            f"The time step fell to zero at t = {t:.6g}: the solution blows up or collapses there.", t
        )

    def _move_into_box(self, axes: np.ndarray) -> None:
        """Let these axes stop following the law."""
        u = self.state.unknowns
        self._follow(self.solver.grid.follows & ~axes)
        grid, (masses, structure) = self.solver.grid, jax.tree.flatten(u.masses)
        window = placement.window_on(
            grid, self.walls, u.window.centre, np.exp(u.window.log_width) * grid.cells
        )
        for number, (_, _, *own) in enumerate(populations_of(self.solver.model, len(axes))):
            old, new = u.window.part(*own), window.part(*own)
            for axis in np.flatnonzero(axes[slice(*own)]).tolist():
                masses[number] = placement.remap(masses[number], old, new, grid.part(*own), axis)
        self.state = _restart(
            u._replace(masses=jax.tree.unflatten(structure, masses), window=window), self.state.steps
        )


def _all_work(solver: Solver, start: SolverState) -> object:
    return traced_step(solver, start), solver.record(start.unknowns)


def _first_integrals(solver: Solver, u: Unknowns) -> dict[str, jax.Array]:
    return solver.recorder.start(solver.model, solver.measure(u))


def _restart(u: Unknowns, steps: int) -> SolverState:
    return SolverState(
        u, np.zeros(()), np.int64(steps), np.int64(0), np.zeros(len(u.axes())), np.False_, np.zeros(())
    )
