"""Putting a law on a grid: the box, the cells, the first window, and moving mass from a window into the box."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from meanfield.core.laws import Law, Product, factors_of
from meanfield.core.model import Model, members_of
from meanfield.core.space import Space
from meanfield.fokker_planck.space.grid import Grid, Window
from meanfield.runtime.arguments import Floats, finite_array, require_memory, whole_number
from meanfield.runtime.errors import NumericalError

SINGULAR_WIDTH = 1e-6
"""The standard deviation given to a coordinate that starts at one value, relative to that value's size."""
VARIANCE_OUTSIDE_BOX = 0.004
"""A bound on the share of the variance that a box may cut off. For a Gaussian it allows 1e-4 of the mass."""
MASS_OUTSIDE_WINDOW = 0.01
MASS_AT_WALL = 0.5
WINDOW_DEVIATIONS = 7
MOST_AXES = 4
FEWEST_CELLS = 8
COPIES_OF_GRID = 80
SUBCELLS = {1: 8, 2: 6, 3: 3, 4: 2}
"""By the number of coordinates of the position."""
CELLS_PER_DEVIATION = 3.0
"""A box takes over an axis from the window once it resolves the law this well."""


def walls_of(box: ArrayLike | None, space: Space) -> Floats:
    """`(d, 2)`: the ends of each axis, infinite where the window follows the law for good."""
    own, periods = space.limits(), space.periods
    if box is None:
        if (is_half := np.isfinite(own).sum(1) == 1).any():
            name = space.names[np.argmax(is_half)]
            raise ValueError(
                f"{name} has a wall on one side only. Give box, to say where the grid ends on the other."
            )
        return np.where(
            np.isfinite(own), own, np.array([[-0.5, 0.5]]) * [[period or np.inf] for period in periods]
        )
    walls = np.atleast_2d(finite_array("box", box))
    if walls.shape != (len(periods), 2) or (walls[:, 0] >= walls[:, 1]).any():
        raise ValueError(f"box must be {len(periods)} pairs (low, high) with low < high; got {box!r}.")
    for (low, high), period in zip(walls, periods, strict=True):
        if period is not None and not math.isclose(high - low, period, rel_tol=1e-6):
            raise ValueError(f"box gives ({low:g}, {high:g}) to an axis whose period is {period:g}.")
    if np.any(np.isfinite(own) & ((walls - own) * [1, -1] > 1e-6 * np.diff(walls))):
        raise ValueError(f"box must reach the model's walls {own.tolist()}; got {walls.tolist()}.")
    return np.where(np.isfinite(own), own, walls)


def grid_for(
    model: Model, law: Law, cells: ArrayLike, subcells: int | None, walls: Floats, space: Space
) -> Grid:
    """Check the sizes, and choose the axes that begin by following the law."""
    if np.shape(cells) not in ((), (law.dim,)):
        raise ValueError(f"cells must be one number or {law.dim} of them; got {cells!r}.")
    counts = tuple(whole_number("cells", n, at_least=FEWEST_CELLS) for n in np.broadcast_to(cells, law.dim))
    shapes = [np.array(counts, float)[space.owners == number] for number in range(len(space.parts))]
    size = 8.0 * COPIES_OF_GRID * sum(map(math.prod, shapes))
    if (axes := max(map(len, shapes))) > MOST_AXES:
        raise ValueError(
            f"law has {axes} coordinates and a grid has at most {MOST_AXES} axes; this one would need "
            f"about {size / 1e9:,.1f} GB. Use particles."
        )
    dim = max(part.position_dim for part in space.parts)
    subcells = SUBCELLS[dim] if subcells is None else whole_number("subcells", subcells)
    for member, shape in zip(members_of(model).values(), shapes, strict=True):
        size += 8.0 * 8 * math.prod(shape[:dim] * subcells) * hasattr(member, "objective")
    require_memory(f"cells = {counts}", size, "Use fewer cells.")
    periodic = tuple(period is not None for period in space.periods)
    if any((law.mean < walls[:, 0]) | (law.mean > walls[:, 1]) > np.array(periodic)):
        raise ValueError(f"law has its mean {law.mean.tolist()} outside box {walls.tolist()}.")
    # A start too narrow for the box gets a window of its own until it has spread.
    narrow = deviations(law) * counts < CELLS_PER_DEVIATION / 2 * np.diff(walls)[:, 0]
    kinds = {(wall.axis, wall.side): wall.kind for wall in space.walls}
    ends = tuple(tuple(kinds.get((axis, side), "") for side in (0, 1)) for axis in range(law.dim))
    return Grid(counts, periodic, tuple(narrow.tolist()), subcells, ends)


def deviations(law: Law) -> Floats:
    """The standard deviation of each coordinate, or `SINGULAR_WIDTH` of its size if it has one value."""
    own, size = np.sqrt(law.variances), np.abs(law.mean)
    return np.where(own > 1e-11 * size, own, SINGULAR_WIDTH * np.maximum(size, 1e-2))


def first_reach(law: Law) -> Floats:
    """The standard deviations that a window spans each way: seven, unless the law has far parts."""
    return WINDOW_DEVIATIONS * np.maximum(1, np.abs(law.bounds() - law.mean).max(0) / deviations(law) / 6)


def window_on(grid: Grid, walls: Floats, centre: Floats, extent: Floats) -> Window:
    """The box itself, except on the axes that follow the law."""
    low, high = np.where(np.array(grid.follows)[:, None], 0, walls).T
    centre, extent = (
        np.where(grid.follows, centre, (low + high) / 2),
        np.where(grid.follows, extent, high - low),
    )
    return Window(centre, np.log(extent / grid.cells))


def start_on(law: Law, grid: Grid, window: Window, spread: Floats) -> Floats | tuple[Floats, ...]:
    """The probabilities of the cells at t = 0: an array, or a tuple with one for each of several species."""
    masses, start = [], 0
    for factor in factors_of(law):
        axes, start = (start, start + factor.dim), start + factor.dim
        own = first_masses(factor, grid.part(*axes), window.part(*axes), spread[slice(*axes)])
        require_held(factor, grid.part(*axes), own.sum())
        masses.append(own / own.sum())
    return tuple(masses) if isinstance(law, Product) else masses[0]


def first_masses(law: Law, grid: Grid, window: Window, spread: Floats) -> Floats:
    """The probability that `law` gives to each cell, with its singular coordinates widened to `spread`."""
    from scipy.special import ndtr

    edges = window.edges(grid.cells)
    # A coordinate with a single value is independent of the others, so its width is a separate factor.
    singular = np.flatnonzero(spread > np.sqrt(law.variances))
    profiles = {axis: np.diff(ndtr((edges[axis] - law.mean[axis]) / spread[axis])) for axis in singular}
    for axis in singular:
        edges[axis] = law.mean[axis] + spread[axis] * np.array([-1e3, 1e3])
    reach = 1.5 * np.abs(law.bounds() - window.centre).max(0)
    masses = _fold(law.cell_masses, edges, [grid.wraps(axis) for axis in grid.axes], reach)
    for axis, profile in profiles.items():
        masses = masses * profile.reshape(-1, *[1] * (law.dim - 1 - axis))
    return masses


def require_held(law: Law, grid: Grid, mass: float) -> None:
    """Refuse a start of which the grid holds only `mass`, if the rest could matter to its variance."""
    farthest = (np.abs(law.bounds() - law.mean).max(0) / deviations(law)).max()
    if all(grid.follows) and mass < 1 - MASS_OUTSIDE_WINDOW:
        raise ValueError(
            f"The cells hold {mass:.1%} of law: it is too thin or its tails too heavy. Raise cells."
        )
    if not all(grid.follows) and (1 - mass) * max(6, farthest) ** 2 > VARIANCE_OUTSIDE_BOX:
        place = (
            "the model's domain or box." if any(map(any, grid.walls)) else "box. Widen box, or leave it out."
        )
        raise ValueError(f"{100 * (1 - mass):.3g}% of law lies outside {place}")


def remap(masses: Floats, old: Window, new: Window, grid: Grid, axis: int) -> Floats:
    """The masses on the cells that `new` has on one axis, by a quintic spline of their running sum."""
    from scipy.interpolate import make_interp_spline

    source, target = old.edges(grid.cells)[axis], new.edges(grid.cells)[axis]
    running = np.cumsum(np.insert(np.moveaxis(masses, axis, 0), 0, 0, axis=0), axis=0)
    spline = make_interp_spline(source, running, k=5)

    def cell_masses(edges: Sequence[Floats]) -> Floats:
        inside = np.clip(edges[0], source[0], source[-1])
        inside[[0, -1]] = source[[0, -1]]  # What pokes through a wall belongs to the cell at that wall.
        return np.maximum(np.diff(spline(inside), axis=0), 0)

    reach = np.abs(source - new.centre[axis]).max(keepdims=True)
    result = np.moveaxis(_fold(cell_masses, [target], [grid.periodic[axis]], reach), 0, axis)
    _require_clear_of_walls(result / result.sum(), source, target, grid, axis)
    return result / result.sum()


def _require_clear_of_walls(masses: Floats, source: Floats, target: Floats, grid: Grid, axis: int) -> None:
    """Within the cell at an absorbing wall the place of the law is lost, and the chance of survival depends on it."""
    touches = np.array([source[0] <= target[0], source[-1] >= target[-1]]) & grid.absorbs[axis]
    if any(touches[end] and masses.take(end, axis).sum() > MASS_AT_WALL for end in (0, -1)):
        cells = math.ceil(2 * WINDOW_DEVIATIONS * np.ptp(target) / np.ptp(source))
        raise NumericalError(
            f"The law reaches an absorbing wall while it is narrower than a cell on axis {axis}. It needs about "
            f"{cells:,} cells there, not {grid.cells[axis]}; or use particles."
        )


def _fold(
    cell_masses: Callable[[Sequence[Floats]], Floats], edges: list[Floats], wraps: list[bool], reach: Floats
) -> Floats:
    """Cell masses in which each periodic axis collects all its images within `reach` of its middle."""
    sizes = {axis: len(edges[axis]) - 1 for axis in np.flatnonzero(wraps)}
    for axis, n in sizes.items():
        low, high = edges[axis][[0, -1]]
        turns = math.ceil(reach[axis] / (high - low) + 1e-9)
        edges[axis] = low + (high - low) * np.arange(-turns * n, (turns + 1) * n + 1) / n
    masses = cell_masses(edges)
    for axis, n in sizes.items():
        masses = masses.reshape(*masses.shape[:axis], -1, n, *masses.shape[axis + 1 :]).sum(axis)
    return masses
