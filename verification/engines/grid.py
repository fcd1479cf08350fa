"""Finite volumes as an engine."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import PyTree
from numpy.typing import ArrayLike

import meanfield as mf
from meanfield.core.cloud import points_of, weights_of
from meanfield.core.state import at_each
from meanfield.fokker_planck.space import placement
from meanfield.fokker_planck.space.quadrature import GridMeasure
from meanfield.runtime.arguments import Floats
from meanfield.runtime.compilation import unrecorded
from meanfield.runtime.structure import is_piecewise, operation_count
from verification.core.experiment import Engine, Record, Resolution, Run
from verification.engines.averages import Integrand, record_of, with_sensitivities
from verification.statistics.error_bars import Twin

if TYPE_CHECKING:
    import xarray

FIRST_CELLS = {1: 96, 2: 48, 3: 28, 4: 22}
"""On each axis, by the number of axes."""
UNKNOWN = 1e30
"""The error of an average that the nodes do not represent, as a multiple of their sum."""


@dataclasses.dataclass(frozen=True)
class Cells(Resolution):
    """`count` cells on each of `axes` axes, with twins of 3/4 and, on one or two axes, 1/2 as many.

    Attributes:
        is_disturbed: whether the run starts from `Disturbed`, as the first twin does.
        pilot: the coarse run that gave the times and shows the cost.
    """

    count: int
    axes: int
    pilot: "Pilot" = dataclasses.field(compare=False)
    is_disturbed: bool = False

    def twins(self) -> Sequence[Twin["Cells"]]:
        near = dataclasses.replace(self, count=round(self.count * 3 / 4), is_disturbed=True)
        far = dataclasses.replace(self, count=self.count // 2)
        return [Twin("grid", near), Twin("grid", far)][: 2 if self.axes <= 2 else 1]

    def finer(self, source: str) -> "Cells":
        return dataclasses.replace(self, count=round(self.count * (2 if self.axes == 1 else 4 / 3)))

    def confirming(self) -> "Cells":
        return dataclasses.replace(self, count=round(self.count * (4 / 3 if self.axes == 1 else 7 / 6)))

    def after_failure(self, error: mf.NumericalError) -> "Cells | None":
        return self.finer("grid") if "cell" in str(error) else None

    def __str__(self) -> str:
        return f"{self.count} cells an axis"


class Pilot(NamedTuple):
    """A run on `cells` cells an axis took `steps` steps, each stage with `work` operations in the field."""

    cells: int
    times: Floats
    steps: int
    work: float


class Disturbed(mf.Law):
    """`law`, changed in the ways that all grids would otherwise share.

    Its window is wider, a coordinate that starts at one value gets more width, and every symmetry is broken far
    above rounding. The errors of a narrow window, of that width and of an unstable symmetric state then show.
    """

    def __init__(self, law: mf.Law) -> None:
        self.law, spread = law, placement.deviations(law)
        self.singular = np.flatnonzero(spread > np.sqrt(np.diag(law.cov))).tolist()
        self.spread = spread * np.where(np.isin(np.arange(law.dim), self.singular), 2, 1)
        self.mean, self.cov = law.mean, law.cov + np.diag(np.where(self.spread > spread, self.spread**2, 0))

    def sample(self, rng: np.random.Generator, replicas: int, n: int) -> Floats:
        raise NotImplementedError

    def bounds(self) -> Floats:
        reach = np.maximum(np.abs(self.law.bounds() - self.mean).max(0), 6 * self.spread)
        return self.mean + np.outer([-1.1, 1.1], reach)

    def cell_masses(self, edges: Sequence[Floats]) -> Floats:
        masses = self.law.cell_masses(
            [e[[0, -1]] if axis in self.singular else e for axis, e in enumerate(edges)]
        )
        for axis in self.singular:
            profile = mf.Gaussian(self.mean[axis], self.spread[axis] ** 2).cell_masses([edges[axis]])
            masses = masses * profile.reshape(-1, *[1] * (self.dim - 1 - axis))
        return masses * (1 + 1e-11 * np.cos(np.arange(masses.size) ** 2.0).reshape(masses.shape))

    def __repr__(self) -> str:
        return repr(self.law)


def unseen(law: mf.Measure, f: Integrand) -> PyTree:
    """A bound on what the nodes of a grid miss of <f>: at jumps, between them, and beyond the window."""
    assert isinstance(law, GridMeasure)
    weights, has_jumps = jnp.abs(weights_of(law)), is_piecewise(f, law.zero)
    axes = tuple(range(-weights.ndim, 0))

    def bound(values: Array) -> Array:
        values = jnp.where(weights > 0, values * 1.0, 0)
        terms = jnp.abs(values) * weights
        total, error = terms.sum(axes), jnp.zeros(())
        for axis in axes:
            if has_jumps:  # A jump may lie anywhere between two nodes. Its fourth differences sum to 8.
                inner = jax.lax.slice_in_dim(weights, 2, -2, axis=axis % weights.ndim)
                error += (jnp.abs(jnp.diff(values, 4, axis)) * inner).sum(axes) / 16
            else:  # If one node carries the sum, the integrand has a peak that the nodes do not resolve.
                error += jnp.where(jnp.abs(jnp.diff(terms, 2, axis)).sum(axes) > 3 * total, UNKNOWN, 0)
            if law.grid.follows[axis % weights.ndim]:
                error += _beyond_window(terms, axis, axes)
        if has_jumps:  # A set that no node lies in is smaller than a cell.
            height = jnp.abs(values).max(axes)
            is_flat = jnp.all((values == jnp.expand_dims(values.max(axes), axes)) | (weights == 0), axes)
            error += jnp.where(is_flat, weights.max() * jnp.where(height > 0, height, 1), 0)
        return error

    return jax.tree.map(bound, at_each(f, points_of(law)))


def _beyond_window(terms: Array, axis: int, axes: tuple[int, ...]) -> Array:
    """The terms of the two outer sixteenths of an axis, continued as a geometric series."""
    band, profile = (
        max(1, terms.shape[axis] // 16),
        jnp.moveaxis(terms, axis, -1).sum(tuple(a - 1 for a in axes[1:])),
    )
    folded = profile + profile[..., ::-1]
    outer, inner = folded[..., :band].sum(-1), folded[..., band : 2 * band].sum(-1)
    ratio = jnp.minimum(outer / (inner + 1e-300), 0.9)
    return outer * jnp.where(
        (ratio > 0.5) & (outer > 0.01 * profile.sum(-1)), UNKNOWN, 2 * ratio / (1 - ratio)
    )


@unrecorded()
def _work(model: mf.Model, t: Array, mu: mf.Measure) -> float:
    return operation_count(lambda points: at_each(lambda z: model.field(z, mu), points), points_of(mu))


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
        if run.law.dim not in FIRST_CELLS:
            return f"The state has {run.law.dim} coordinates, and a grid has at most {max(FIRST_CELLS)} axes."
        return None

    def first(self, runs: Sequence[Run], seconds: float) -> Cells:
        """Its coarsest twin runs first, and may take only so many steps that the whole ladder stays in budget."""
        axes, no_pilot = max(run.law.dim for run in runs), Pilot(1, np.empty(0), 1, 0)
        cells = Cells(self.cells or FIRST_CELLS[axes], axes, no_pilot)
        for attempts_left in reversed(range(max(1, min(4 - axes, round(seconds))))):
            count = cells.twins()[-1].data.count
            one_step = dataclasses.replace(cells, pilot=no_pilot._replace(cells=count))
            most = int(seconds / sum(self.cost(run, one_step) for run in runs)) + 24
            try:
                pilots = [self._solve(run, count, "steps", {"work": _work}, most) for run in runs]
                break
            except ValueError as error:  # Also a start that no grid can hold.
                if not attempts_left or "cell" not in str(error):
                    raise mf.NumericalError(str(error)) from error
                cells = dataclasses.replace(cells, count=2 * cells.count)
        times = np.unique(np.concatenate([pilot.time for pilot in pilots]))
        steps, work = (
            max(pilot.attrs["steps"] for pilot in pilots),
            max(float(pilot.work[0]) for pilot in pilots),
        )
        cells = dataclasses.replace(cells, pilot=Pilot(count, _with_ends(times), steps, work))
        if (cost := sum(self.cost(run, cells) for run in runs)) > 4 * seconds:
            raise mf.NumericalError(f"A grid would take about {cost:.0f} s here. Raise budget.")
        return cells

    def cost(self, run: Run, resolution: Cells) -> float:
        (count, _, steps, work), cells = resolution.pilot, resolution.count**run.law.dim
        # Diffusion limits the step to the square of a cell's width. A field is linear in the cells, or sums pairs.
        ratio, pilot_cells = resolution.count / count, count**run.law.dim
        field = work * (cells / pilot_cells) ** (2 if work > pilot_cells**2 + 1000 * pilot_cells else 1)
        return (
            steps
            * ratio ** (2 if steps > 40 or count == 1 else 1)
            * (5e-5 + 3e-7 * cells * run.law.dim + 1e-8 * field)
        )

    def run(self, run: Run, resolution: Cells, seed: int) -> "_OnGrid":
        return _OnGrid(
            self, run._replace(law=Disturbed(run.law)) if resolution.is_disturbed else run, resolution
        )

    def _solve(
        self, run: Run, count: int, times: ArrayLike, monitors: dict, max_steps: int
    ) -> "xarray.Dataset":
        solve = functools.partial(mf.solve, run.model, run.law, t_end=run.t_end, cells=count, box=self.box)
        monitors = dict.fromkeys(run.model.monitors()) | monitors
        return solve(times=times, monitors=monitors, max_steps=max_steps, progress=False)


class _OnGrid(NamedTuple):
    engine: Grid
    run: Run
    cells: Cells

    @property
    def steps(self) -> Floats:
        return self.cells.pilot.times

    def at(self, times: Floats) -> Record:
        pilot, monitors = self.cells.pilot, with_sensitivities(self.run.monitors, unseen)
        most = int(2 * pilot.steps * max(1, self.cells.count / pilot.cells) ** 2) + 2 * len(times) + 100
        result = self.engine._solve(self.run, self.cells.count, times, monitors, most)
        values = {name: result[name].sel(time=times, method="nearest").values[None] for name in monitors}
        return record_of(values, self.run.monitors)


def _with_ends(steps: Floats) -> Floats:
    """At least 64 intervals, and shrinking ones at the start, where most claims are tight."""
    if len(steps) < 2:
        return steps
    parts = -(-64 // (len(steps) - 1))
    times = np.linspace(steps[:-1], steps[1:], parts, endpoint=False).ravel()
    return np.unique(np.concatenate([times, steps[-1:], steps[1] / parts * 0.25 ** np.arange(1, 5)]))
