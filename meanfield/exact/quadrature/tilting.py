"""A Gaussian mixture times exp(-beta J): in closed form for a quadratic J, and otherwise on nodes that zoom in."""

import dataclasses
import functools
from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from meanfield.core.cloud import Nodes, gibbs_exponents, resolves, tilt, weights_of
from meanfield.core.measure import Measure, Potential
from meanfield.core.state import Layout, State, at_each, flatten, layout_of, unflatten
from meanfield.exact.quadrature import bounds
from meanfield.exact.quadrature.averages import Components, trace_integrand, weighted_sum
from meanfield.exact.quadrature.variations import Variation
from meanfield.models.objectives import Quadratic
from meanfield.runtime.errors import NoExactFlow, NumericalError, require

T = TypeVar("T")
FARTHEST = 1e6
ZOOMS = {1: 3, 2: 6, 3: 10}
ZOOMED_NODES = {1: 2001, 2: 121, 3: 41}
NEGLIGIBLE = 32.0
"""Nodes whose log weight lies this far below the largest are dropped when zooming in."""


def tilt_by_quadratic(law: Components, objective: Quadratic, beta: Array | float) -> tuple[Components, Array]:
    """The mixture times exp(-beta J), which is a mixture again, and the logarithm of its mass."""
    weights, means, covs = law
    dim = means.shape[1]
    stiffness, target = beta * objective.matrix(dim), objective.centre(dim)
    shrinking = jnp.eye(dim) + covs @ stiffness
    offsets = jnp.linalg.solve(shrinking, (means - target)[:, :, None])[:, :, 0]
    exponents = jnp.sum((means - target) @ stiffness * offsets, axis=1) + jnp.linalg.slogdet(shrinking)[1]
    log_weights = jnp.log(weights) - exponents / 2
    relative = jnp.exp(log_weights - log_weights.max())
    tilted = Components(relative / relative.sum(), target + offsets, jnp.linalg.solve(shrinking, covs))
    return tilted, log_weights.max() + jnp.log(relative.sum())


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Zoomed(Nodes):
    """A lattice for each component, with points `(coordinate, component, *lattice)`."""

    variation: Variation

    def _mean(self, f: Callable[[State], T] | None) -> T:
        points, weights, layout = flatten(self._points), weights_of(self), layout_of(self._points)
        if f is None:
            return unflatten(layout, weighted_sum(points, weights, self.variation))
        integrand, unravel = trace_integrand(lambda flat: f(unflatten(layout, flat)), len(points))

        def error(values: Array) -> Array:
            axes, every = range(2, points.ndim), tuple(range(1, points.ndim))
            radii = (
                sum(jnp.abs(jnp.diff(points, axis=axis)).max(every[1:], keepdims=True) for axis in axes) / 2
            )
            inside = bounds.lattice_error(integrand.frozen(), points, jnp.asarray(radii), weights, values)
            # What lies beyond the lattice has a mass of about exp(-NEGLIGIBLE), unless f grows to make up for it.
            on_edge = np.pad(np.zeros(np.subtract(weights.shape[1:], 2)), 1, constant_values=1)
            edge = (jnp.abs(values) * weights * on_edge).sum(every) * weights.shape[1]
            return (
                inside
                + edge
                + np.exp(-NEGLIGIBLE) * jnp.where(values.any(every), jnp.abs(values).max(every), 1)
            )

        return unravel(weighted_sum(integrand.at(points), weights, self.variation, error))


def zoom_in(
    mu: Measure,
    law: Components,
    layout: Layout,
    potential: Potential,
    beta: Array | float,
    variation: Variation,
) -> Zoomed:
    """The mixture `law` times exp(-beta potential), on equally spaced nodes that cover where its weight lies."""
    if (dim := law.means.shape[1]) not in ZOOMS:
        raise NoExactFlow(
            f"The exact flow integrates a general objective in at most {max(ZOOMS)} dimensions; got {dim}. "
            "Use a Quadratic, or particles."
        )
    zoom = functools.partial(_zoom, lambda flat: potential(unflatten(layout, flat)), beta, variation)
    points, log_prior = jax.vmap(zoom)(law.means, law.roots())
    log_prior += jnp.log(law.weights).reshape(-1, *[1] * dim)
    nodes = unflatten(layout, points.swapaxes(0, 1))
    plain = Zoomed(nodes, objective=mu.objective, variation=variation)
    weighted = tilt(plain, at_each(potential, nodes), beta, log_prior)
    weights = weights_of(weighted)
    too_sharp = NumericalError("The Gibbs weight has several peaks too narrow to integrate. Lower beta.")
    return dataclasses.replace(
        weighted, _weights=require(resolves(weights, range(1, dim + 1)), weights, too_sharp)
    )


def _zoom(
    potential: Potential, beta: Array | float, variation: Variation, mean: Array, root: Array
) -> tuple[Array, Array]:
    """Even nodes on the part of one component that carries its Gibbs weight, and their log weights."""
    dim, count = len(mean), ZOOMED_NODES[len(mean)]
    even = np.linspace(0, 1, count) + variation.shift / count

    def place(axes: Array) -> tuple[Array, Array]:
        scores = jnp.stack(jnp.meshgrid(*axes, indexing="ij"))
        return at_each(lambda y: mean + (root * y).sum(1), scores), -jnp.sum(scores**2, axis=0) / 2

    def narrow(_: int, axes: Array) -> Array:
        points, log_density = place(axes)
        matters = gibbs_exponents(at_each(potential, points), beta, log_density) > -NEGLIGIBLE
        rows = jnp.stack([jnp.moveaxis(matters, a, 0).reshape(count, -1).any(1) for a in range(dim)])
        ends = jnp.stack([jnp.argmax(rows, 1) - 1, count - jnp.argmax(rows[:, ::-1], 1)], 1)
        low, high = jnp.take_along_axis(axes, jnp.clip(ends, 0, count - 1), 1).T
        return low[:, None] + (high - low)[:, None] * even

    # The first look reaches far into the tails, where a large beta may put all the weight.
    widest = jnp.tile(jnp.sinh(np.arcsinh(FARTHEST) * (2 * even - 1)), (dim, 1))
    axes = jax.lax.fori_loop(0, ZOOMS[dim], narrow, widest)
    points, log_density = place(axes)
    return points, log_density + jnp.log((axes[:, -1] - axes[:, 0]) / (count - 1) / np.sqrt(2 * np.pi)).sum()
