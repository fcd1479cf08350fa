"""The right side of the discretised Fokker-Planck equation, for any method in time and for steady states."""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from meanfield.core.cloud import points_of
from meanfield.core.model import Equation, Model
from meanfield.core.state import State, at_each, flatten
from meanfield.core.terms import Diffusion, Drift, diffusion_matrix
from meanfield.fokker_planck.space.fluxes import FLUXES
from meanfield.fokker_planck.space.grid import Grid, Window, span
from meanfield.fokker_planck.space.quadrature import GridMeasure


class Transport(NamedTuple):
    """How probability moves between the cells at one instant.

    Attributes:
        fluxes: through the faces of each axis, relative to the window.
        stiffness: the reciprocal of the longest stable step of the explicit method.
        motion: the time derivative of the window.
    """

    grid: Grid
    fluxes: list[Array]
    stiffness: Array
    motion: Window

    def rates(self) -> Array:
        """The time derivative of the cells' probabilities: minus the divergence of the fluxes."""
        return -jnp.asarray(sum(jnp.diff(flux, axis=axis) for axis, flux in enumerate(self.fluxes)))

    def positive_step(self, masses: Array, dt: Array) -> Array:
        """`masses + dt * rates()`, with each cell's outflow scaled down to what it holds."""
        outflow = dt * sum(
            jnp.maximum(span(flux, axis, 1, None), 0) + jnp.maximum(-span(flux, axis, 0, -1), 0)
            for axis, flux in enumerate(self.fluxes)
        )
        allowed = dt * jnp.where(outflow > masses, masses / outflow, 1)
        allowed = jax.lax.optimization_barrier(allowed)
        result = jnp.maximum(masses - outflow, 0)
        for axis, flux in enumerate(self.fluxes):
            widths = [(1, 1) if other == axis else (0, 0) for other in self.grid.axes]
            donors = jnp.pad(allowed, widths, "wrap" if self.grid.wraps(axis) else "constant")
            result += span(donors, axis, 0, -2) * jnp.maximum(span(flux, axis, 0, -1), 0)
            result += span(donors, axis, 2, None) * jnp.maximum(-span(flux, axis, 1, None), 0)
        return result


def transport(model: Model, t: Array, mu: GridMeasure, *, keeps_positive: bool = True) -> Transport:
    """The spatial operator: the sum over the model's terms of their fluxes, with none through a wall.

    Args:
        keeps_positive: whether the caller steps with `positive_step`, which suppresses false modes at walls.
    """
    equation, grid = Equation.of(model, t, mu), mu.grid
    if not keeps_positive:
        mu = dataclasses.replace(mu, grid=grid._replace(mirroring=_mirroring(equation, mu)))
    motion = _window_motion(equation, mu)
    by_term, stiffnesses = zip(*(FLUXES[kind](equation, mu, motion) for kind in equation.kinds), strict=True)
    fluxes = []
    for axis, parts in enumerate(zip(*by_term, strict=True)):
        flux = sum(parts[1:], parts[0])
        if grid.wraps(axis):  # The first and last face are one face, whatever rounding says.
            flux = jnp.concatenate([span(flux, axis, 0, -1), span(flux, axis, 0, 1)], axis)
        fluxes.append(jnp.where(grid.open_faces(axis), flux, 0))
    return Transport(grid, jax.lax.optimization_barrier(fluxes), jnp.max(sum(stiffnesses)), motion)


def moment_rates(equation: Equation, mu: GridMeasure) -> tuple[Array, Array]:
    """d mean / dt, and `(2, axis)`: the drift's and the noise's parts of d log(standard deviation) / dt."""
    mean, variance = flatten(mu.mean()), flatten(mu.variance())
    velocity = flatten(mu.mean(lambda z: equation.term(Drift, z).velocity))

    def variance_rates(z: State) -> Array:
        drift, noise = _drift_and_variance(equation, z)
        return jnp.stack([(flatten(z) - mean) * (drift - velocity), noise / 2])

    return velocity, mu.mean(variance_rates) / variance


def _drift_and_variance(equation: Equation, z: State) -> tuple[Array, Array]:
    terms = equation.terms(z)
    return flatten(terms[Drift].velocity), jnp.diag(diffusion_matrix(terms[Diffusion].amplitude))


def _window_motion(equation: Equation, mu: GridMeasure) -> Window:
    """On an axis that follows the law, the mean and the standard deviation stay fixed in cell units."""
    if not any(mu.grid.follows):
        return Window(*np.zeros((2, len(mu.grid.cells))))
    velocity, growth = moment_rates(equation, mu)
    growth = growth.sum(0)
    velocity -= growth * (flatten(mu.mean()) - mu.window.centre)
    return Window(*(jnp.where(np.array(mu.grid.follows), rate, 0) for rate in (velocity, growth)))


def _mirroring(equation: Equation, mu: GridMeasure) -> Array:
    """The share by which each wall's ghost cells are mirror images in place of extrapolations.

    Where drift leaves a wall far faster than noise returns, extrapolation makes false unstable modes. The
    share is P⁴ / (1 + P⁴) for the cell Péclet number P = b h / (2 sigma²), so the order stays 4.
    """
    drift, noise = at_each(lambda z: _drift_and_variance(equation, z), points_of(mu))

    def share(axis: int, end: int) -> Array:
        width = jnp.exp(mu.window.log_width[axis])
        inwards = jnp.maximum((1 + 2 * end) * drift[axis].take(end, axis), 0) * width
        return jnp.max(inwards**4 / (inwards**4 + (2 * noise[axis].take(end, axis)) ** 4 + 1e-100))

    return jnp.array([[share(axis, 0), share(axis, -1)] for axis in mu.grid.axes])
