"""Monitors that need a density, so they run on the grid and on the exact flow, and not on particles.

A *gradient flow* is a model dz = -grad(dE / d rho) dt + sqrt(2 D) dW that gives E as the method `energy(mu)`
and D as the attribute `diffusion`. Along it, d free_energy / dt = -dissipation.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from meanfield.core.measure import Measure
from meanfield.core.model import Model, equation_at
from meanfield.core.state import at_each, flatten
from meanfield.exact.mixture import MixtureMeasure
from meanfield.fokker_planck.space.fluxes import CELL_SLOPE
from meanfield.fokker_planck.space.quadrature import GridMeasure, node_weights
from meanfield.runtime.errors import NumericalError, require


def entropy(model: Model, t: Array, mu: Measure) -> Array:
    """-<log rho>, for any model."""
    return -jnp.sum(_log_density_and_score(mu)[0] * jnp.asarray(mu.weights))


def energy(model: Any, t: Array, mu: Measure) -> Array:
    """E, which particles can measure too."""
    return _gradient_flow(model).energy(mu)


def free_energy(model: Any, t: Array, mu: Measure) -> Array:
    """E - D entropy."""
    return energy(model, t, mu) - model.diffusion * entropy(model, t, mu)


def dissipation(model: Any, t: Array, mu: Measure) -> Array:
    """<|drift - D grad log rho|²>: the mean square of the velocity that transports the density."""
    equation = equation_at(model, t, mu)
    velocity = flatten(at_each(lambda z: equation(z)[0], mu.points))
    velocity -= _gradient_flow(model).diffusion * _log_density_and_score(mu)[1]
    return jnp.sum(velocity**2 * jnp.maximum(jnp.asarray(mu.weights), 0))


def _gradient_flow(model: Any) -> Any:
    if not (callable(getattr(model, "energy", None)) and hasattr(model, "diffusion")):
        raise TypeError(
            f"{type(model).__name__} is not written as a gradient flow: give it a method energy(self, mu) "
            "and an attribute diffusion."
        )
    return model


@functools.singledispatch
def _log_density_and_score(mu: Measure) -> tuple[Array, Array]:
    """log rho and its gradient, at the points of `mu`."""
    raise TypeError(
        "Particles have no density, so no entropy, free energy or dissipation. Use meanfield.solve or "
        "meanfield.exact_flow."
    )


@_log_density_and_score.register
def _on_grid(mu: GridMeasure) -> tuple[Array, Array]:
    widths = jnp.exp(mu.window.log_width)
    volumes = node_weights(mu.grid, jnp.ones(mu.grid.cells), 1) * mu.masses.size * widths.prod()
    density = jnp.asarray(mu.weights) / volumes
    # Differences of the square root stay tame in the tails, where cells are empty to rounding.
    root, occupied = jnp.sqrt(jnp.maximum(density, 0)), density > 1e-200
    slopes = jnp.stack([mu.grid.smoothed(root, axis, CELL_SLOPE) / widths[axis] for axis in mu.grid.axes])
    return jnp.where(occupied, jnp.log(density), 0), jnp.where(occupied, 2 * slopes / root, 0)


@_log_density_and_score.register
def _on_mixture(mu: MixtureMeasure) -> tuple[Array, Array]:
    weights, means, covs = mu.components

    def log_density(z: Array) -> Array:
        parts = jax.vmap(jax.scipy.stats.multivariate_normal.logpdf, (None, 0, 0))(z, means, covs)
        return jax.nn.logsumexp(parts + jnp.log(weights))

    values, scores = at_each(jax.value_and_grad(log_density), flatten(mu.points))
    singular = NumericalError("The law has no density. Give it some width, or record only later times.")
    has_density = jnp.isfinite(values).all()
    return require(has_density, values, singular), require(has_density, scores, singular)
