"""Cell probabilities as a Measure."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from meanfield.core.measure import Measure, gibbs_exponents, resolves
from meanfield.core.model import Model, objective_of
from meanfield.core.state import State, at_each, position
from meanfield.fokker_planck.space.convolution import convolved
from meanfield.fokker_planck.space.grid import GHOSTS, Grid, Window, along, centres, span, stencil
from meanfield.runtime.arguments import Floats
from meanfield.runtime.errors import NumericalError, require

WEIGHT_AT_EDGE = 1e-5
LOOKOUT_NODES = {1: 256, 2: 32, 3: 12, 4: 8}


class WindowTooSmall(NumericalError):
    """Something that matters lies at or beyond the edge of a window that follows the law."""


@functools.cache
def _reconstruction(subcells: int) -> Floats:
    """`(7, subcells)`: from the averages of seven cells to the sextic's values inside the middle one."""
    powers, cells = np.arange(2 * GHOSTS + 1), centres(2 * GHOSTS + 1)[:, None]
    averages = ((cells + 0.5) ** (powers + 1) - (cells - 0.5) ** (powers + 1)) / (powers + 1)
    return np.linalg.solve(averages.T, (centres(subcells) / subcells) ** powers[:, None])


def node_weights(grid: Grid, masses: Array, subcells: int) -> Array:
    """Quadrature weights on `subcells` even nodes a cell, along every axis that `masses` has."""
    for axis in range(masses.ndim):
        shape, padded = list(masses.shape), jnp.expand_dims(grid.padded(masses, axis), axis + 1)
        taps = [along(row, axis + 1, padded.ndim) for row in _reconstruction(subcells)]
        values = stencil(padded, axis, taps, shape[axis])
        shape[axis] *= subcells
        rule = np.ones(shape[axis])
        if not grid.wraps(axis):  # Gregory's end correction lifts the midpoint rule to order 4.
            rule[[0, 1, 2, -1, -2, -3]] += np.tile([2, -3, 1], 2) / 24
        masses = values.reshape(shape) * along(rule, axis, len(shape))
    return masses * (1 / masses.sum())


@dataclasses.dataclass(kw_only=True)
class GridMeasure(Measure):
    """One node a cell for the whole state, and several for the position, where Gibbs weights are sharp."""

    grid: Grid
    window: Window
    masses: Array

    @classmethod
    def of(cls, model: Model, grid: Grid, window: Window, masses: Array) -> "GridMeasure":
        points = window.states(model.state, [centres(n) for n in grid.cells])
        weights = node_weights(grid, masses, 1)
        return cls(points, weights, objective_of(model), grid=grid, window=window, masses=masses)

    def positions(self) -> Measure:
        dim, fine = len(position(self.points)), self.grid.subcells
        marginal = self.masses.sum(tuple(self.grid.axes[dim:]))
        points = self.window.states(None, [centres(n * fine) / fine for n in marginal.shape])
        spacing = jnp.exp(self.window.log_width[:dim].mean()) / fine
        return Measure(points, node_weights(self.grid, marginal, fine), self.objective, spacing=spacing)

    def convolve(
        self, kernel: Callable[[Array], Any], x: Array, factor: Callable[[State], Array] | None = None
    ) -> Any:
        dim, sources = len(position(self.points)), jnp.asarray(self.weights)
        if factor is not None:
            sources *= at_each(factor, self.points)
        sources = sources.sum(tuple(range(dim - len(self.grid.cells), 0)))
        return convolved(kernel, jnp.broadcast_to(jnp.asarray(x), dim), sources, self.grid, self.window)

    def gibbs(self, beta: Array | float) -> Measure:
        weighted = super().gibbs(beta)
        weights = jnp.asarray(weighted.weights)
        axes = range(weights.ndim)
        if moving := [axis for axis in axes if self.grid.follows[axis]]:
            fine = self.grid.subcells
            rim = sum(span(weights, a, 0, fine).sum() + span(weights, a, -fine, None).sum() for a in moving)
            outside = WindowTooSmall(
                "The Gibbs weight exp(-beta J) rho lies in a tail that the window does not hold. Lower "
                "beta, start nearer the minimiser, or use the exact flow."
            )
            weights = require((rim < WEIGHT_AT_EDGE) & self._nothing_beyond(beta, moving), weights, outside)
        too_sharp = NumericalError(
            f"The Gibbs weight exp(-beta J) rho is narrower than a cell's {self.grid.subcells} nodes can "
            "resolve. Raise cells or subcells, lower beta, or use the exact flow."
        )
        return dataclasses.replace(weighted, weights=require(resolves(weights, axes), weights, too_sharp))

    def _nothing_beyond(self, beta: Array | float, moving: list[int]) -> Array:
        """Whether no deeper well within four windows would outweigh this one, were the tails Gaussian."""
        dim, law = len(position(self.points)), self.positions()
        nodes = [
            centres(LOOKOUT_NODES[dim]) / LOOKOUT_NODES[dim] * n * (4 if axis in moving else 1)
            for axis, n in enumerate(self.grid.cells[:dim])
        ]
        points, mesh = self.window.states(None, nodes), np.meshgrid(*nodes, indexing="ij")
        beyond = np.any([np.abs(mesh[axis]) > self.grid.cells[axis] / 2 for axis in moving], axis=0)
        mean, variance = law.mean(), law.variance()
        scores = at_each(lambda x: jnp.sum((x - mean) ** 2 / variance), points)[beyond]
        values = jnp.append(law.values(), at_each(self.objective_at, points)[beyond])
        inside = jnp.maximum(jnp.asarray(law.weights), 0)
        exponents = gibbs_exponents(values, beta, jnp.append(jnp.log(inside / inside.max()), -scores / 2))
        return exponents[inside.size :].max() < np.log(WEIGHT_AT_EDGE * 10)
