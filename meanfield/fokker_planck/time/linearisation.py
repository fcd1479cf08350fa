"""The discretised equation as an ordinary one for a flat vector, with the linear systems of its Jacobian."""

import functools
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from meanfield.core.model import populations_of
from meanfield.core.state import Values
from meanfield.fokker_planck.space.krylov import Iteration
from meanfield.fokker_planck.space.matrices import LinearMap, colouring_of, resolvent
from meanfield.fokker_planck.space.operator import frozen_rates, joint_motion, transports
from meanfield.fokker_planck.time.exponential import SHIFT
from meanfield.fokker_planck.time.stepping import Solver, Unknowns
from meanfield.runtime.arguments import Floats
from meanfield.runtime.compilation import compiled

DENSE_UP_TO = 400
MOST_COLUMNS_PER_CALL = 136
MOST_STATES = 8


class Signs(NamedTuple):
    """What the step control reads off states, along a first axis."""

    stiffness: Values
    roughness: Values
    must_move: Values


def packed(u: Unknowns) -> Values:
    """The masses, and then the window and the logarithms of the chances to survive."""
    leaves = jax.tree.leaves((u.masses, u.window, u.log_mass))
    return leaves[0].__array_namespace__().concatenate([leaf.ravel() for leaf in leaves])


class Packing(NamedTuple):
    """The inverse of `packed`."""

    structure: object
    shapes: tuple[tuple[int, ...], ...]

    @classmethod
    def of(cls, u: Unknowns) -> "Packing":
        leaves, structure = jax.tree.flatten((u.masses, u.window, u.log_mass))
        return cls(structure, tuple(leaf.shape for leaf in leaves))

    def unpacked(self, t: Values, flat: Values) -> Unknowns:
        leaves, start = [], 0
        for shape in self.shapes:
            leaves.append(flat[start : (start := start + math.prod(shape))].reshape(shape))
        masses, window, log_mass = jax.tree.unflatten(self.structure, leaves)  # type: ignore[arg-type]
        return Unknowns(t, masses, window, {}, log_mass)


class Dynamics:
    """The compiled right side, without the limiter, and its derivatives. `like` gives the shapes."""

    def __init__(self, solver: Solver, like: Unknowns) -> None:
        owner, self._like, self.packing = (solver, like), like, Packing.of(like)
        self._rates, self._products = compiled(_rates, owner), compiled(_products, owner)
        self._local_products = compiled(_local_products, owner)
        self._grids = [
            solver.grid.part(*axes) for _, _, *axes in populations_of(solver.model, len(solver.grid.cells))
        ]

    def is_differentiable(self) -> bool:
        """JAX cannot differentiate a callback, or forwards through a `custom_vjp`."""
        point = np.append(packed(self._like), self._like.t)
        try:
            self._products(point, np.zeros((_columns_per_call(len(point) - 1), len(point) - 1)))
        except (TypeError, ValueError, NotImplementedError):
            return False
        return True

    def rates(self, times: ArrayLike, states: Floats) -> tuple[Floats, Signs]:
        """For up to `MOST_STATES` rows in one call, which on a small grid costs more than its arithmetic."""
        count, size = states.shape
        points = np.full((MOST_STATES, size + 1), np.nan)
        points[:count, :size], points[:count, size] = states, times
        result = np.asarray(self._rates(points))[:count]
        return result[:, :size], Signs(result[:, size], result[:, size + 2 :], result[:, size + 1] > 0)

    def linearised(
        self, t: float, flat: Floats, dt: float, scale: Floats, tolerance: float
    ) -> tuple[LinearMap, LinearMap]:
        """Products of the Jacobian J with rows, and the map from b to the x with (SHIFT - dt J) x = b.

        Args:
            scale, tolerance: the unit of each entry of b and x, and the relative residual that is enough.
        """
        point, size = np.append(flat, t), len(flat)
        if size <= DENSE_UP_TO:
            return self._dense(point, dt, scale)

        def products(rows: Floats) -> Floats:
            return np.concatenate([self._products(point, row[None]) for row in rows])

        shift, blocks, ends = SHIFT / dt, [], np.cumsum([math.prod(grid.cells) for grid in self._grids])
        for grid, local in zip(self._grids, self._local_products(point), strict=True):
            blocks.append(resolvent(colouring_of(grid).matrix(np.asarray(local)), shift, grid))

        def approximate(b: Floats) -> Floats:
            b = b * scale
            parts = [block(b[start:end]) for block, start, end in zip(blocks, [0, *ends], ends, strict=False)]
            return np.concatenate([*parts, b[ends[-1] :] / shift]) / scale

        def shifted(x: Floats) -> Floats:
            return shift * x - np.asarray(self._products(point, (x * scale)[None]))[0] / scale

        iteration = Iteration(shifted, approximate, tolerance)
        return products, lambda b: iteration(b / dt)

    def _dense(self, point: Floats, dt: float, scale: Floats) -> tuple[LinearMap, LinearMap]:
        from scipy.linalg.lapack import dgetrf, dgetrs

        size, width = len(scale), _columns_per_call(len(scale))
        blocks = [self._products(point, np.eye(width, size, first)) for first in range(0, size, width)]
        transposed = np.concatenate(blocks)[:size]
        factors, pivots, _ = dgetrf((SHIFT * np.eye(size) - transposed * np.outer(dt * scale, 1 / scale)).T)
        return lambda rows: rows @ transposed, lambda b: dgetrs(factors, pivots, b)[0]


def _columns_per_call(size: int) -> int:
    return math.ceil(size / math.ceil(size / MOST_COLUMNS_PER_CALL)) if size <= DENSE_UP_TO else 1


Owner = tuple[Solver, Unknowns]


def _derivative(owner: Owner, t: Array, flat: Array) -> tuple[Array, Array]:
    solver, u = owner[0], Packing.of(owner[1]).unpacked(t, flat)
    moves = transports(solver.model, t, solver.measure(u), keeps_positive=False)
    rates, losses = [], []
    for move, masses in zip(moves, jax.tree.leaves(u.masses), strict=True):
        losses.append(jnp.zeros(()) if move.absorption is None else move.absorption / masses.sum())
        rates.append(move.rates() + losses[-1] * masses)
    change = Unknowns(t, rates, joint_motion(moves), {}, None if u.log_mass is None else -jnp.stack(losses))  # type: ignore[arg-type]
    return jnp.asarray(packed(change)), jnp.stack([move.stiffness for move in moves]).max()


def _rates(owner: Owner, points: Array) -> Array:
    """With the `Signs` appended. Each row ends in its time, or in NaN if it is unused.

    One array carries it all, since each that crosses to the device costs more.
    """

    def fill(row: Array, table: Array) -> Array:
        t, flat = points[row, -1], points[row, :-1]
        rates, stiffness = _derivative(owner, t, flat)
        roughness, must_move = owner[0].examine(Packing.of(owner[1]).unpacked(t, flat))
        return table.at[row].set(jnp.hstack([rates, stiffness, must_move, roughness]))

    empty = jnp.zeros((len(points), points.shape[1] + 1 + len(owner[1].axes())))
    return jax.lax.fori_loop(0, jnp.isfinite(points[:, -1]).sum(), fill, empty)


def _products(owner: Owner, point: Array, rows: Array) -> Array:
    rates = functools.partial(_derivative, owner, point[-1])
    return jax.vmap(lambda row: jax.jvp(rates, (point[:-1],), (row,))[1][0])(rows)


def _local_products(owner: Owner, point: Array) -> list[Array]:
    solver, u = owner[0], Packing.of(owner[1]).unpacked(point[-1], point[:-1])
    return frozen_rates(solver.model, u.t, solver.measure(u))  # type: ignore[arg-type]
