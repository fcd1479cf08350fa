"""Finite volumes as an engine."""

import contextlib
import dataclasses
import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple, cast

import numpy as np
from jax import Array
from numpy.typing import ArrayLike

import meanfield as mf
from meanfield.core.census import laws_of
from meanfield.core.cloud import points_of
from meanfield.core.laws import factors_of
from meanfield.core.model import Equation, kinds_of, populations_of, refusal_of
from meanfield.core.state import at_each
from meanfield.core.terms import Jumps
from meanfield.fokker_planck.space import jumps
from meanfield.fokker_planck.space.operator import FEATURES
from meanfield.fokker_planck.space.placement import first_reach
from meanfield.fokker_planck.space.quadrature import GridMeasure
from meanfield.fokker_planck.time.timetable import TooManySteps
from meanfield.monitors import Monitor
from meanfield.runtime.arguments import Floats
from meanfield.runtime.compilation import unrecorded
from meanfield.runtime.structure import operation_count
from verification.core.experiment import Engine, Record, Resolution, Run
from verification.engines.averages import record_of, with_sensitivities
from verification.engines.clouds import coupling_in
from verification.engines.grid_box import box_round, open_ends, widened
from verification.engines.grid_limits import Disturbed, Unseen, Windowed, for_each_species
from verification.engines.particles import reads_density
from verification.statistics import curves
from verification.statistics.error_bars import Twin, error_bars

if TYPE_CHECKING:
    import xarray

FIRST_CELLS = {1: 96, 2: 48, 3: 28, 4: 22}
"""On each axis, by the number of axes."""
SLOW_TAILS = 2 / 3
"""At least a third of the error of a grid's edge is taken to vanish when the edge moves out by a half."""
STRAIGHT = 3e-3
FREE_BOUNDARY = 30.0
"""Where the model reads its own density, a front may form. The relative error is then up to this over cells².

Its size depends on where the front lies in its cell, which two grids may share: Barenblatt's variance errs by
4.5e-3 on 62 cells and by 1.4e-4 on 64, within an envelope of 20 / cells².
"""
SCATTERED = 3
"""An operation of the jumps counts as so many, since they write to scattered cells."""
QUICK_STEPS = 1500
"""A window that follows the law gives way to a fixed box if its pilot needs more steps than this."""


@dataclasses.dataclass(frozen=True)
class Cells(Resolution):
    """`count` cells on each of `axes` axes, with twins of 3/4 and, on one or two axes, 1/2 as many.

    Attributes:
        is_twin: whether it only measures the error of a finer grid, and so needs no errors of its own.
        pilot: the coarse run that gave the times and shows the cost.
    """

    count: int
    axes: int
    pilot: "Pilot" = dataclasses.field(compare=False)
    is_twin: bool = False

    def twins(self) -> Sequence[Twin["Cells"]]:
        counts = (round(self.count * 3 / 4), self.count // 2)[: 2 if self.axes <= 2 else 1]
        return [Twin("grid", dataclasses.replace(self, count=count, is_twin=True)) for count in counts]

    def finer(self, source: str) -> "Cells":
        return dataclasses.replace(self, count=round(self.count * (2 if self.axes == 1 else 4 / 3)))

    def confirming(self) -> "Cells":
        """On one axis compilation is the cost, and 4/3 as many cells make this grid a twin of the next."""
        more = self.count // 3 if self.axes == 1 else max(4, self.count // 48 * 8)
        return dataclasses.replace(self, count=self.count + more)

    def after_failure(self, error: mf.NumericalError) -> "Cells | None":
        return self.finer("grid") if "cell" in str(error) else None

    def __str__(self) -> str:
        return f"{self.count} cells an axis"


class Pilot(NamedTuple):
    """A run on `cells` cells an axis took `steps` steps, each stage with `work` operations in the field.

    Its `box` is None for a window that follows the law, which spans `reach` standard deviations each way.
    """

    cells: int
    times: Floats
    steps: int
    work: float
    box: Floats | None = None
    reach: Floats | float = 0.0
    is_implicit: bool = False


@unrecorded()
def _work(model: mf.Model, t: Array, mu: GridMeasure) -> float:
    def of_species(member: mf.Model, law: GridMeasure) -> float:
        count = operation_count(
            lambda points: at_each(lambda z: member.field(z, law), points), points_of(law)
        )
        if Jumps in kinds_of(member):
            count += SCATTERED * operation_count(lambda: jumps.sources(Equation.of(member, t, law), law))
        return count

    return sum(map(of_species, (each.model for each in populations_of(model, mu.dim)), laws_of(mu)))


def _axes(run: Run) -> int:
    """Those of the species that has the most."""
    return max(factor.dim for factor in factors_of(run.law))


@dataclasses.dataclass(frozen=True)
class Grid(Engine[Cells]):
    """`meanfield.solve`: the Fokker-Planck equation on one to four axes.

    Args:
        box: `[(low, high), ...]` for fixed no-flux walls; by default a window follows the law.
        cells: on each axis of the first grid, which is refined as far as the verdict needs.
    """

    box: ArrayLike | None = None
    cells: int | None = None

    name = "grid"

    def refusal(self, run: Run) -> str | None:
        if _axes(run) not in FIRST_CELLS:
            return f"The state has {_axes(run)} coordinates, and a grid has at most {max(FIRST_CELLS)} axes."
        if coupling_in(run):
            return "The grid has no particles to couple."
        return refusal_of(run.model, "The grid", FEATURES) or run.refusal_of_system("The grid")

    def first(self, runs: Sequence[Run], seconds: float) -> Cells:
        """A moving window suits most laws. But it is slow if the drift is steep at its edge, or has a jump."""
        if self.box is not None:
            return self._piloted(runs, seconds, np.asarray(self.box, float))
        if (open_ends(runs[0]).sum(1) == 1).any():  # A window cannot follow the law along a half-line.
            return self._piloted(runs, seconds, box_round(runs, seconds))
        with contextlib.suppress(TooManySteps):
            return self._piloted(runs, seconds, None, QUICK_STEPS)
        with contextlib.suppress(mf.NumericalError):
            if (box := box_round(runs, seconds)) is not None:
                return self._piloted(runs, seconds, box)
        return self._piloted(runs, seconds / 2, None)

    def _piloted(
        self, runs: Sequence[Run], seconds: float, box: Floats | None, most_steps: float = np.inf
    ) -> Cells:
        """The coarsest twin runs first, and may take only so many steps that the whole ladder stays in budget."""
        axes = max(map(_axes, runs))
        cells = Cells(self.cells or FIRST_CELLS[axes], axes, Pilot(1, np.empty(0), 1, 0))
        for attempts_left in reversed(range(max(1, min(4 - axes, round(seconds))))):
            count = cells.twins()[-1].data.count
            one_step = sum(
                self.cost(run, dataclasses.replace(cells, pilot=Pilot(count, np.empty(0), 1, 0)))
                for run in runs
            )
            most = int(min(most_steps, seconds / one_step + 24))
            try:
                # A run starts again whenever its window proves too narrow, so the first one records little.
                monitors = [_monitors(run, self.box is not None) for run in runs]
                reach = np.max(
                    [
                        _reach(run, _solve(run, count, box, [], each, most), box)
                        for run, each in zip(runs, monitors, strict=True)
                    ],
                    axis=0,
                )
                pilots = [
                    _solve(_windowed(run, reach), count, box, "steps", each, 2 * most)
                    for run, each in zip(runs, monitors, strict=True)
                ]
                break
            except ValueError as error:  # Also a start that no grid can hold.
                if not attempts_left or "cell" not in str(error):
                    raise (
                        error if isinstance(error, mf.NumericalError) else mf.NumericalError(str(error))
                    ) from None
                cells = dataclasses.replace(cells, count=2 * cells.count)
        times = _with_ends(np.unique(np.concatenate([*map(_telling_times, runs, pilots)])))
        steps, work = np.max([(pilot.attrs["steps"], float(pilot.work[0])) for pilot in pilots], axis=0)
        is_implicit = all(pilot.attrs["implicit_steps"] for pilot in pilots)
        cells = dataclasses.replace(
            cells, pilot=Pilot(count, times, int(steps), work, box, reach, is_implicit)
        )
        if self.cells is None and axes == 1 and sum(self.cost(run, cells) for run in runs) > seconds / 8:
            cells = dataclasses.replace(cells, count=cells.count * 2 // 3)
        if (cost := sum(self.cost(run, cells) for run in runs)) > seconds:
            raise TooManySteps(f"A grid would take about {cost:.0f} s here. Raise budget.")
        return cells

    def cost(self, run: Run, resolution: Cells) -> float:
        (count, _, steps, work, *_), cells = resolution.pilot, _cells(run, resolution.count)
        # Diffusion limits an explicit step to the square of a cell's width.
        # A field is linear in the cells, or sums pairs.
        ratio, pilot_cells = resolution.count / count, _cells(run, count)
        field = work * (cells / pilot_cells) ** (2 if work > pilot_cells**2 + 1000 * pilot_cells else 1)
        is_limited = (steps > 40 or count == 1) and not resolution.pilot.is_implicit
        return steps * ratio ** (2 if is_limited else 1) * (3e-5 + 2e-7 * cells * _axes(run) + 1e-8 * field)

    def run(self, run: Run, resolution: Cells, seed: int) -> "_OnGrid":
        return _OnGrid(_windowed(run, resolution.pilot.reach), resolution, has_walls=self.box is not None)


def _cells(run: Run, count: int) -> int:
    return sum(count**factor.dim for factor in factors_of(run.law))


class _OnGrid(NamedTuple):
    run: Run
    cells: Cells
    has_walls: bool
    """Whether the box belongs to the equation, and is not only where the grid ends."""

    @property
    def steps(self) -> Floats:
        return self.cells.pilot.times

    def at(self, times: Floats) -> Record:
        record = self._record(self.run, self.cells.count, self.cells.pilot.box, times)
        if self.cells.is_twin:
            return record
        shared = self._shared_errors(times)
        if reads_density(self.run._replace(monitors={})):
            for name in self.run.monitors:
                size = np.maximum(record.scales[name], np.abs(record.values[name][0]))
                shared[name] = shared[name] + FREE_BOUNDARY / self.cells.count**2 * size
        return record._replace(errors={name: error + shared[name] for name, error in record.errors.items()})

    def _shared_errors(self, times: Floats) -> dict[str, Floats]:
        """The change on the coarsest grid when its start is `Disturbed`, and more cells of that width extend it."""
        run, box, count = self.run, self.cells.pilot.box, self.cells.twins()[-1].data.count
        wider = count + 2 * (count // 4 if self.cells.axes <= 2 else count // 8)
        is_open = open_ends(run).any(1) & (not self.has_walls)
        extended = box if box is None or self.has_walls else widened(box, run, wider / count)
        disturbed = run._replace(law=for_each_species(lambda law, _: Disturbed(law, wider / count), run.law))
        one = self._record(run, count, box, times)
        other = self._record(disturbed, np.where(is_open, wider, count), extended, times)
        return {
            name: error_bars(values, [Twin("grid", other.values[name], SLOW_TAILS)]).grid
            for name, values in one.values.items()
        }

    def _record(self, run: Run, cells: ArrayLike, box: Floats | None, times: Floats) -> Record:
        pilot, monitors = self.cells.pilot, _monitors(run, self.has_walls)
        most = int(4 * pilot.steps * max(1, self.cells.count / pilot.cells) ** 2) + 2 * len(times) + 100
        result = _solve(run, cells, box, times, monitors, most).sel(time=times, method="nearest")
        return record_of({name: result[name].values[None] for name in monitors}, run.monitors)


def _monitors(run: Run, has_walls: bool) -> dict[str, Monitor]:
    return with_sensitivities(run.monitors, Unseen(has_walls)) | {"work": cast(Monitor, _work)}


def _reach(run: Run, result: "xarray.Dataset", box: Floats | None) -> Floats:
    """The standard deviations that the window of a finished run spans each way; 0 on an axis that stands still."""
    extents = [np.ptp(result[axis].values) / (1 - 1 / result.sizes[axis]) for axis in result.label.values]
    follows = open_ends(run).all(1) & (box is None)
    return np.where(follows, np.round(extents / np.sqrt(4 * result.variances.values[-1]), 1), 0)


def _windowed(run: Run, reach: Floats | float) -> Run:
    if not np.any(reach > 1.1 * first_reach(run.law)):
        return run
    return run._replace(
        law=for_each_species(lambda law, axes: Windowed(law, np.asarray(reach)[axes]), run.law)
    )


def _telling_times(run: Run, pilot: "xarray.Dataset") -> Floats:
    """The pilot's steps, less those over which every monitor moves along a straight line."""
    record = record_of({name: pilot[name].values[None] for name in _monitors(run, False)}, run.monitors)
    values, scales = (
        np.hstack(
            [np.reshape(part[name], (pilot.sizes["time"], -1)) for name in run.monitors] or [pilot.means]
        )
        for part in (record.values, record.scales)
    )
    return curves.thinned(pilot.time.values, values, STRAIGHT * np.abs(values) + 1e-11 * scales)


def _solve(
    run: Run,
    cells: ArrayLike,
    box: Floats | None,
    times: ArrayLike,
    monitors: dict[str, Monitor],
    max_steps: int,
) -> "xarray.Dataset":
    solve = functools.partial(
        mf.solve, run.model, run.law, t_end=run.t_end, cells=cells, box=box, progress=False
    )
    return solve(times=times, monitors=run.only_monitors | monitors, max_steps=max_steps)


def _with_ends(steps: Floats) -> Floats:
    """At least 64 intervals, and shrinking ones at the start, where most claims are tight."""
    if len(steps) < 2:
        return steps
    parts = -(-64 // (len(steps) - 1))
    times = np.linspace(steps[:-1], steps[1:], parts, endpoint=False).ravel()
    return np.unique(np.concatenate([times, steps[-1:], steps[1] / parts * 0.25 ** np.arange(1, 5)]))
