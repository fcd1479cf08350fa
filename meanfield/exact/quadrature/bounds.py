"""Bounds on what a quadrature gets wrong: what its nodes resolve badly, fall between, and do not reach.

The first is read from the values at the nodes. The other two come from interval arithmetic on the integrand's
program, so that they do not share the nodes' blind spots.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.extend.core import ClosedJaxpr

from meanfield.runtime.intervals import Interval, enclose
from meanfield.runtime.structure import operations_per_argument

MOST_AT_ONCE = 4e7
"""Operations on all nodes together. A costlier integrand runs in blocks, so that it fits in memory."""
FARTHEST = 38
"""Beyond so many standard deviations, a normal density is below the smallest float."""


class Integrand(NamedTuple):
    """A program from a few coordinates to several arrays, which are joined into one vector of entries."""

    program: ClosedJaxpr

    def at(self, points: Array) -> Array:
        """The entries `(entry, ...)` at points `(coordinate, ...)`."""

        def one(point: Array) -> Array:
            return _join(jax.core.eval_jaxpr(self.program.jaxpr, self.program.consts, point))

        flat = points.reshape(len(points), -1)
        if self.fits(flat.shape[1]):
            values = jax.vmap(one, -1, -1)(flat)
        else:
            values = jax.lax.map(
                one, flat.T, batch_size=1 + int(MOST_AT_ONCE / 8 / operations_per_argument(self.program))
            ).T
        return values.reshape(-1, *points.shape[1:])

    def over(self, centres: Array, radii: Array) -> Interval:
        """Bounds on the entries over the boxes around these points."""

        def one(low: Array, high: Array) -> Interval:
            return Interval(*map(_join, zip(*enclose(self.program, [Interval(low, high)]), strict=True)))

        ends = centres - radii, centres + radii
        bounds = jax.vmap(one, -1, -1)(*(end.reshape(len(end), -1) for end in ends))
        return Interval(*(bound.reshape(-1, *ends[0].shape[1:]) for bound in bounds))

    def fits(self, points: int) -> bool:
        return points * operations_per_argument(self.program) <= MOST_AT_ONCE

    def frozen(self) -> "Integrand":
        """The same function, for computations that JAX must not differentiate."""
        consts = [
            jax.lax.stop_gradient(c) if isinstance(c, jax.core.Tracer) else c for c in self.program.consts
        ]
        return Integrand(ClosedJaxpr(self.program.jaxpr, consts))


def _join(arrays: list[Array] | tuple[Array, ...]) -> Array:
    return jnp.concatenate([jnp.ravel(array).astype(jnp.result_type(array, float)) for array in arrays])


def lattice_error(f: Integrand, points: Array, radii: Array, weights: Array, values: Array) -> Array:
    """The error of a weighted sum over equally spaced nodes, for each entry, within the region that they cover.

    Args:
        points: `(coordinate, component, *lattice)`.
        radii: of a box around each point that holds its cell.
        weights: `(component, *lattice)`.
        values: `(entry, component, *lattice)`.
    """
    axes, every = tuple(range(2, values.ndim)), tuple(range(1, values.ndim))
    # The weights sum to 1, so a constant has no error.
    centred = (values - (weights * values).sum(every, keepdims=True)) * weights
    # By Poisson summation the error is the integrand's spectrum at twice the highest frequency that the nodes
    # show. The top of the visible spectrum bounds it for a jump, and is far above it for a smooth function.
    frequencies = np.meshgrid(*(np.abs(np.fft.fftfreq(count)) for count in values.shape[2:]), indexing="ij")
    is_high = np.max(frequencies, 0) >= 0.42
    aliased = (jnp.abs(jnp.fft.fftn(centred, axes=axes)) * is_high).max(axes).sum(1)
    if not f.fits(8 * weights.size):
        return aliased
    # A cell's range is suspect where it exceeds what both the slopes and the changes nearby account for.
    shrink = np.array([1, 1e-3]).reshape(2, *[1] * weights.ndim)
    low, high = f.over(points[:, None], radii[:, None] * shrink)
    widths = jnp.abs(high - low)
    changes = functools.reduce(jnp.maximum, (jnp.abs(values - jnp.roll(values, 1, axis)) for axis in axes))
    usual = 8e3 * widths[:, 1] + 2 * changes + 1e-12 * jnp.abs(values)
    for axis in axes:
        usual = functools.reduce(jnp.maximum, (jnp.roll(usual, step, axis) for step in range(-2, 3)))
    hidden = jnp.where((widths[:, 0] > usual) & (weights > 0), weights * widths[:, 0], 0)
    return aliased + hidden.sum(every)


def reach(f: Integrand, means: Array, roots: Array, radii: np.ndarray) -> tuple[Array, Array]:
    """Two estimates `(entry, component, radius)` of the largest |f| within so many standard deviations.

    The first is a bound, by intervals, and is infinite where they give none. The second comes from a few points.
    """
    low, high = f.over(means.T[:, :, None], jnp.abs(roots).sum(2).T[:, :, None] * radii)
    dim = means.shape[1]
    directions = np.hstack(
        [np.eye(dim), np.ones((dim, 1)), np.random.default_rng(0).normal(size=(dim, 2 * (dim > 1)))]
    )
    directions = np.hstack([directions, -directions]) / np.tile(np.linalg.norm(directions, axis=0), 2)
    probes = means.T[:, :, None, None] + (roots @ directions).swapaxes(0, 1)[..., None] * radii
    bound = jnp.maximum(jnp.abs(low), jnp.abs(high))
    return jnp.where(jnp.isnan(bound), jnp.inf, bound), jnp.nanmax(jnp.abs(f.at(probes)), 2, initial=0)


def tail_error(f: Integrand, shares: Array, means: Array, roots: Array, start: int) -> Array:
    """<|f|> outside the box of `start` standard deviations, by shells. It is huge if the average is infinite."""
    inner = np.arange(start, FARTHEST)
    bound, probed = reach(f, means, roots, inner + 1.0)
    masses = 2 * means.shape[1] * np.exp(-(inner**2) / 2) / (inner * np.sqrt(2 * np.pi))
    # Bounds that grow exponentially may be an artefact, as for exp(x (-x)), so the points then have a say.
    is_tame = (bound[..., -1:] <= 100 * bound[..., -9:-8]) | (bound[..., -9:-8] == 0)
    is_trusted = (bound[..., -1:] < jnp.inf) & is_tame
    return jnp.where(is_trusted, bound, jnp.minimum(bound, 100 * probed)) @ masses @ shares
