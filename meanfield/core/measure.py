"""A law as weighted points, and every reduction over it."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from meanfield.core.state import State, at_each, position
from meanfield.runtime.errors import NumericalError, require

SOURCES_PER_BLOCK = 32


@dataclasses.dataclass
class Measure:
    """Weighted points: a cloud of particles, or the quadrature points of a density.

    Attributes:
        points: states, with the point axes last.
        weights: one for each point, summing to 1; None for equal weights.
        objective: the model's, which `gibbs` weighs by.
        known_values: the objective at each point, where the caller has evaluated it.
        spacing: the width that a quadrature point of the position stands for; 0 for particles.
        effective_share: of a Gibbs measure, <w>² / <w²>: its effective sample size divided by N.
        periods: the model's, which a kernel of `convolve` must share.
    """

    points: State
    weights: Array | None = None
    objective: Callable[[Array], Array] | None = None
    known_values: Array | None = None
    spacing: Array | float = 0.0
    effective_share: Array | float = 1.0
    periods: Any = None

    def mean(self, f: Callable[[State], Any] | None = None) -> Any:
        """The average of `f(z)`, or of the state `z` itself."""
        values = self.points if f is None else at_each(f, self.points)
        if f is not None and self.weights is not None:
            # A point without weight may lie where the function is undefined.
            values = jax.tree.map(lambda value: jnp.where(self.weights == 0, 0, value), values)
        return jax.tree.map(self._average, values)

    def variance(self) -> State:
        """The variance of each coordinate, in the structure of the state."""
        centre = self.mean()
        return self.mean(lambda z: jax.tree.map(lambda part, mean: (part - mean) ** 2, z, centre))

    def positions(self) -> "Measure":
        """The law of the position, which is the first part of the state."""
        return Measure(
            position(self.points), self.weights, self.objective, self.known_values, periods=self.periods
        )

    def values(self) -> Array:
        """The objective at each point."""
        if self.known_values is not None:
            return self.known_values
        return at_each(self.objective_at, position(self.points))

    def objective_at(self, x: Array) -> Array:
        if self.objective is None:
            raise TypeError("gibbs needs an objective: give the model a method or a field named objective.")
        value = jnp.asarray(self.objective(x), float)
        if value.size != 1:
            raise ValueError(f"objective must map shape {x.shape} to one number; got shape {value.shape}.")
        return value.reshape(())

    def gibbs(self, beta: Array | float) -> "Measure":
        """The law of the position, reweighted by exp(-beta J). Its mean is the consensus point."""
        law = self.positions()
        log_prior = (
            None if law.weights is None else jnp.where(law.weights <= 0, -jnp.inf, jnp.log(law.weights))
        )
        return reweighted(law, beta, log_prior)

    def pairwise(self, kernel: Callable[[State], Any]) -> Any:
        """The average of `kernel(other)`, for a kernel that also depends on the particle itself.

        It equals `mean(kernel)`, but sums in blocks, so that memory is linear in the number of points.
        """
        shape = position(self.points).shape[1:]
        weights = (jnp.ones(shape) / position(self.points)[0].size) if self.weights is None else self.weights
        padding = -weights.size % SOURCES_PER_BLOCK

        def in_blocks(array: Array, mode: str) -> Array:
            rows = jnp.pad(array.reshape(-1, weights.size), ((0, 0), (0, padding)), mode)
            return rows.reshape(len(rows), -1, SOURCES_PER_BLOCK).swapaxes(0, 1)

        def add_block(total: Any, block: tuple[State, Array]) -> tuple[Any, None]:
            return jax.tree.map(jnp.add, total, Measure(block[0], block[1][0]).mean(kernel)), None

        blocks = (
            jax.tree.map(lambda part: in_blocks(part, "edge"), self.points),
            in_blocks(weights, "constant"),
        )
        result = jax.eval_shape(lambda points: Measure(points).mean(kernel), self.points)
        return jax.lax.scan(add_block, jax.tree.map(jnp.zeros_like, result), blocks)[0]

    def convolve(
        self, kernel: Callable[[Array], Any], x: Array, factor: Callable[[State], Array] | None = None
    ) -> Any:
        """The average of `kernel(x - y)` over the positions `y`, each times `factor` of its whole state."""

        def term(other: State) -> Any:
            value = kernel(x - position(other))
            return value if factor is None else jax.tree.map(lambda leaf: leaf * factor(other), value)

        if self.periods is None:
            return self.pairwise(term)
        dim = len(position(self.points))
        periods = self.periods[:dim] if np.ndim(self.periods) else [self.periods] * dim
        lengths = jnp.array([0.0 if period is None else period for period in periods])
        return jax.tree.map(lambda total: if_periodic(kernel, lengths, total), self.pairwise(term))

    def _average(self, values: Array) -> Array:
        axes = tuple(range(1 - position(self.points).ndim, 0))
        if self.weights is None:
            average = jnp.mean(values, axes, dtype=float)
        else:
            average = jnp.tensordot(values, self.weights, len(axes))
        # Or XLA's reduction library takes over the arithmetic that follows, at a fifth of the speed.
        return jax.lax.optimization_barrier(average)


def kernel_values(kernel: Callable[[Array], Any], offsets: Array) -> Array:
    """`(entry, offset)`, for offsets `(coordinate, offset)`."""
    leaves = jax.tree.leaves(at_each(kernel, offsets))
    return jnp.concatenate([leaf.reshape(-1, offsets.shape[1]) for leaf in leaves]).astype(float)


def if_periodic(kernel: Callable[[Array], Any], periods: Array, value: Array) -> Array:
    """`value`, if the kernel repeats where `periods` is not 0. Else the result would depend on the cut."""
    probes = jnp.where(periods > 0, periods, 0.1)[:, None] * np.geomspace(0.003, 0.93, 12)
    here, there = kernel_values(kernel, probes), kernel_values(kernel, probes - periods[:, None])
    aperiodic = NumericalError("The kernel of convolve must have the periods of the position.")
    return require(jnp.abs(here - there).max() <= 1e-5 * jnp.abs(here).max(), value, aperiodic)


def gibbs_exponents(values: Array, beta: Array | float, log_prior: Array | None = None) -> Array:
    """log(prior exp(-beta values)), shifted so that the largest is 0. NaN and +inf get no weight."""
    usable = values < jnp.inf if log_prior is None else (values < jnp.inf) & (log_prior > -jnp.inf)
    best = jnp.min(jnp.where(usable, values, jnp.inf))
    best = require(best < jnp.inf, best, NumericalError("The objective is NaN or +inf at every point."))
    best = require(best > -jnp.inf, best, NumericalError("The objective is -inf at some point."))
    # Subtracting before scaling keeps ties equal and the largest weight finite at any beta.
    exponents = jnp.where(usable, -beta * (values - best), -jnp.inf)
    if log_prior is None:
        return exponents
    return exponents + log_prior - jnp.max(exponents + log_prior)


def reweighted(law: Measure, beta: Array | float, log_prior: Array | None) -> Measure:
    """The Gibbs measure of a law of positions whose weights have the logarithms `log_prior`."""
    values = law.values()
    unscaled = jnp.exp(gibbs_exponents(values, beta, log_prior))
    weights = unscaled * (1 / unscaled.sum())
    if log_prior is None:
        share = 1 / (weights.size * jnp.sum(weights**2))
    else:
        share = 1 / jnp.sum(jnp.where(weights > 0, jnp.exp(2 * jnp.log(weights) - log_prior), 0))
    return Measure(law.points, weights, law.objective, values, law.spacing, share)


def roughness(weights: Any, axis: int, order: int) -> Array:
    """The L1 norm of a difference of this order: about 2^order for a spike, and small once resolved."""
    return abs(weights.__array_namespace__().diff(weights, n=order, axis=axis)).sum()


def resolves(weights: Array, axes: range) -> Array:
    """Whether equally spaced weights vary slowly enough for their sums to be integrals.

    The limit is a Gaussian peak whose width is 0.9 spacings, which is summed to 1e-7.
    """
    return jnp.stack([roughness(weights, axis, 2) for axis in axes]).max() < 1.1
