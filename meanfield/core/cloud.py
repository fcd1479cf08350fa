"""A law as weighted points: particles, or the nodes of a quadrature."""

import dataclasses
from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from meanfield.core.measure import Measure, Potential
from meanfield.core.state import State, as_inexact, at_each, flatten, position
from meanfield.runtime.errors import NumericalError, require

T = TypeVar("T")
C = TypeVar("C", bound="Cloud")
SOURCES_PER_BLOCK = 32


@dataclasses.dataclass(frozen=True, eq=False)
class Cloud(Measure):
    """The law sum_i w_i δ(z_i).

    Attributes:
        _points: the states z_i, with the point axes last.
        _weights: the w_i, which sum to 1; None for equal weights.
        known_values: the objective at each point, where the caller has evaluated it.
        _first_log_weights: log w_i before any reweighting; None if there has been none.
    """

    _points: State
    _weights: Array | None = None
    _: dataclasses.KW_ONLY
    known_values: Array | None = None
    _first_log_weights: Array | float | None = None

    @property
    def zero(self) -> State:
        return jax.tree.map(lambda part: jnp.zeros(len(part)), self._points)

    @property
    def size(self) -> float:
        return position(self._points)[0].size

    def snapshot(self, count: int) -> Array:
        return flatten(self._points)[:, :count] if self._weights is None else super().snapshot(count)

    def _mean(self, f: Callable[[State], T] | None) -> T:
        values = self._points if f is None else at_each(f, self._points)
        if f is not None and self._weights is not None:
            # A point without weight may lie where the function is undefined.
            values = jax.tree.map(lambda value: jnp.where(self._weights == 0, 0, value), values)
        return jax.tree.map(self._average, values)

    def _average(self, values: Array) -> Array:
        axes = tuple(range(1 - position(self._points).ndim, 0))
        if self._weights is None:
            average = jnp.mean(as_inexact(values), axes)
        else:
            average = jnp.tensordot(values, self._weights, len(axes))
        # Without a barrier XLA's reduction library takes over the arithmetic that follows, five times slower.
        return jax.lax.optimization_barrier(average)

    def _positions(self) -> Measure:
        periods = self.periods and self.periods[: len(position(self._points))]
        return dataclasses.replace(self, _points=position(self._points), periods=periods)

    def _gibbs(self, beta: Array | float) -> Measure:
        values = at_each(self.objective_at, self._points) if self.known_values is None else self.known_values
        return dataclasses.replace(self, known_values=values)._tilted(self.objective_at, beta, values)

    def _tilted(self, potential: Potential, beta: Array | float, values: Array | None = None) -> "Cloud":
        """`values` is the potential at each point, if it is known."""
        weights = self._weights
        log_weights = None if weights is None else jnp.where(weights <= 0, -jnp.inf, jnp.log(weights))
        return tilt(self, at_each(potential, self._points) if values is None else values, beta, log_weights)

    def _pairwise(self, kernel: Callable[[State], T]) -> T:
        weights = weights_of(self)
        padding = -weights.size % SOURCES_PER_BLOCK

        def in_blocks(array: Array, mode: str) -> Array:
            rows = jnp.pad(array.reshape(-1, weights.size), ((0, 0), (0, padding)), mode)
            return rows.reshape(len(rows), -1, SOURCES_PER_BLOCK).swapaxes(0, 1)

        def add_block(total: T, block: tuple[State, Array]) -> tuple[T, None]:
            return jax.tree.map(jnp.add, total, Cloud(block[0], block[1][0]).mean(kernel)), None

        points = jax.tree.map(lambda part: in_blocks(part, "edge"), self._points)
        result = jax.eval_shape(lambda points: Cloud(points).mean(kernel), self._points)
        start = jax.tree.map(jnp.zeros_like, result)
        return jax.lax.scan(add_block, start, (points, in_blocks(weights, "constant")))[0]

    def _convolve(self, kernel: Callable[[Array], T], x: Array, factor: Potential | None) -> T:
        total = super()._convolve(kernel, x, factor)
        if self.periods is None:
            return total
        lengths = jnp.array([0.0 if period is None else period for period in self.periods])
        lengths = lengths[: len(position(self._points))]
        return jax.tree.map(lambda leaf: require_periodic(kernel, lengths, leaf), total)


class Nodes(Cloud):
    """The nodes of a quadrature, which stand for a law that is no sample."""

    @property
    def size(self) -> float:
        return np.inf


def points_of(mu: Measure) -> State:
    """For engines: the particles or quadrature nodes of `mu`, with the point axes last."""
    if not isinstance(mu, Cloud):
        raise TypeError(f"{type(mu).__name__} is not made of points.")
    return mu._points


def weights_of(mu: Measure) -> Array:
    """For engines: the weight of each of `points_of(mu)`."""
    one_coordinate = position(points_of(mu))[0]
    weights = getattr(mu, "_weights", None)
    return jnp.ones(one_coordinate.shape) / one_coordinate.size if weights is None else weights


def tilt(law: C, values: Array, beta: Array | float, log_weights: Array | None) -> C:
    """The points of `law` with weights proportional to exp(log_weights - beta values); None stands for equal."""
    unscaled = jnp.exp(gibbs_exponents(values, beta, log_weights))
    weights, first = unscaled * (1 / unscaled.sum()), law._first_log_weights
    if first is None:
        first = -float(np.log(weights.size)) if log_weights is None else log_weights
    if isinstance(first, float):
        share = 1 / (weights.size * jnp.sum(weights**2))
    else:
        share = 1 / jnp.sum(jnp.where(weights > 0, jnp.exp(2 * jnp.log(weights) - first), 0))
    return dataclasses.replace(law, _weights=weights, _first_log_weights=first, effective_share=share)


def gibbs_exponents(values: Array, beta: Array | float, log_prior: Array | None = None) -> Array:
    """log(prior exp(-beta values)), shifted so that the largest is 0. NaN and +inf get no weight."""
    usable = values < jnp.inf if log_prior is None else (values < jnp.inf) & (log_prior > -jnp.inf)
    best = jnp.min(jnp.where(usable, values, jnp.inf))
    nowhere = NumericalError("The objective is NaN or +inf at every point, so that no point has any weight.")
    best = require(best < jnp.inf, best, nowhere)
    infinite = NumericalError("The objective is -inf at some point, which makes its weight infinite.")
    best = require(best > -jnp.inf, best, infinite)
    # Subtracting before scaling keeps ties equal and the largest weight finite at any beta.
    exponents = jnp.where(usable, -beta * (values - best), -jnp.inf)
    if log_prior is None:
        return exponents
    return exponents + log_prior - jnp.max(exponents + log_prior)


def kernel_values(kernel: Callable[[Array], object], offsets: Array) -> Array:
    """`(entry, offset)`: every entry of the kernel's value, for offsets `(coordinate, offset)`."""
    leaves = jax.tree.leaves(at_each(kernel, offsets))
    return as_inexact(jnp.concatenate([leaf.reshape(-1, offsets.shape[1]) for leaf in leaves]))


def require_periodic(kernel: Callable[[Array], object], periods: Array, value: Array) -> Array:
    """`value`, if the kernel repeats where `periods` is not 0. Otherwise it would depend on the cut."""
    probes = jnp.where(periods > 0, periods, 0.1)[:, None] * np.geomspace(0.003, 0.93, 12)
    here, there = kernel_values(kernel, probes), kernel_values(kernel, probes - periods[:, None])
    aperiodic = NumericalError("The kernel of convolve must have the periods of the position.")
    return require(jnp.abs(here - there).max() <= 1e-5 * jnp.abs(here).max(), value, aperiodic)


def roughness(weights: Array, axis: int, order: int) -> Array:
    """The L1 norm of a difference of this order: about 2^order for a spike, and small once resolved."""
    return abs(weights.__array_namespace__().diff(weights, n=order, axis=axis)).sum()


def resolves(weights: Array, axes: range) -> Array:
    """Whether equally spaced weights vary slowly enough for their sums to be integrals.

    The limit is a Gaussian peak whose width is 0.9 spacings, which is summed to 1e-7.
    """
    return jnp.stack([roughness(weights, axis, 2) for axis in axes]).max() < 1.1
