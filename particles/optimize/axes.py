"""Axes that learn the objective's scale and shape, by the rules of evolution strategies.

The rates follow Akimoto and Hansen, "Diagonal acceleration for covariance matrix adaptation evolution
strategies" (2020). The matrix is updated as a factor, so that it needs no eigendecomposition, as in Beyer
and Sendhoff, "Simplify your covariance matrix adaptation evolution strategy" (2017).
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

MOST_CORRELATED = 128
"""Above this many coordinates only their lengths are learnt, which costs D and not D² an agent."""
SIZE_RATE, PATH_RATE, COOLING = 0.06, 1.33, 0.027
LEAD = 3
"""The size and the shape learn at full speed down to the pace 1 / LEAD. Only the consensus slows before."""
POSITIVE_SCORES = 1 / math.sqrt(2 * math.pi)
"""E max(u, 0) for a standard normal score u."""


class Selection(NamedTuple):
    """What one iteration shows, in the axes' own coordinates."""

    z: Array
    """`(D, n)`: the agents' offsets from their mean, scaled to variance 1."""
    turned: Array
    """`Axes.turn(z)`."""
    scores: Array
    """`(n,)`: about standard normal, with sum 0, and high for the good agents."""
    step: Array
    """`(D,)`: from the agents' mean to their consensus, scaled to be standard normal if f is pure noise."""


class Axes(NamedTuple):
    """The linear map diag(lengths) shape. Above `MOST_CORRELATED` coordinates there is no `shape`."""

    lengths: Array
    shape: Array | None
    dual: Array | None
    """The transposed inverse of `shape`, at most D iterations old."""
    paths: Array
    """`(3, D)`: fading sums of the steps, for the size, the lengths and the shape."""
    log_size: Array
    """Relative to the start."""

    def turn(self, offsets: Array) -> Array:
        return offsets if self.shape is None else self.shape @ offsets


class Rates(NamedTuple):
    """Of a matrix that is learnt: the weights of the agents and of the path, and how fast the path fades."""

    agents: float
    path: float
    fading: float


def start_axes(lengths: Array) -> Axes:
    """The coordinate axes, with these lengths."""
    identity = jnp.eye(len(lengths)) if len(lengths) <= MOST_CORRELATED else None
    return Axes(lengths, identity, identity, jnp.zeros((3, len(lengths))), jnp.zeros(()))


def adapt_axes(axes: Axes, selection: Selection, pace: Array, iteration: Array, noisy: bool) -> Axes:
    """Stretch the axes in the directions in which the good agents lie far out, or the consensus keeps moving.

    With u_i the scores and p a path, let G = c sum_i u_i z_i z_i' + c' p p', less its trace. The shape is
    multiplied by I + G / 2. The lengths follow the same gradient at higher rates, since D numbers can be
    learnt D times sooner than D² can.

    All lengths also take a common factor. It exceeds 1 if the good agents lie further out than the bad ones,
    as in a natural evolution strategy, and if the path is longer than a random walk's, which is cumulative
    step-size adaptation. Where the values look like noise both terms have mean 0, and a slight cooling
    carries the run on to finer scales.
    """
    dim, n = selection.z.shape
    parents = n / math.pi  # The effective sample size of the weights max(u_i, 0).
    of_lengths, of_shape = _choose_rates(dim, dim, parents), _choose_rates(dim * (dim + 1) / 2, dim, parents)
    fading = (parents + 2) / (dim + parents + 5)
    paths = _extend(axes.paths, selection.step, [fading, of_lengths.fading, of_shape.fading])
    weights = selection.scores / (n * POSITIVE_SCORES)
    variances = selection.z**2 @ weights
    trace = variances.mean()

    # The lengths' high rates make them the noisiest part, so a slow run holds them back the most.
    lengths_pace, shape_pace = pace**1.5, jnp.minimum(1, LEAD * pace)
    path_pace, cooling = pace, shape_pace * COOLING
    if (
        noisy
    ):  # Haste would shrink the signal with the axes, and noise that the agents share lengthens the path.
        shape_pace, path_pace, cooling = pace, pace**3, 0 * pace
        of_lengths, of_shape = of_lengths._replace(path=0), of_shape._replace(path=0)

    axes = axes._replace(paths=paths)
    if axes.shape is None:
        stretch = of_lengths.agents * (variances - trace) + of_lengths.path * _less_mean(paths[1] ** 2)
    else:
        from_agents = (selection.turned * weights) @ selection.z.T - trace * axes.shape
        stretch = _stretch_under_shape(axes, _shape_times_g(axes, from_agents, of_lengths, paths[1]))
        axes = _reshape(axes, from_agents, of_shape, shape_pace, iteration)

    random_length = math.sqrt(2) * math.exp(math.lgamma((dim + 1) / 2) - math.lgamma(dim / 2))
    damping = 1 + fading + 2 * max(0, math.sqrt((parents - 1) / (dim + 1)) - 1)
    excess = jnp.linalg.norm(paths[0]) / random_length - 1
    # The trace needs at least the rate of the rest of G, or a direction that does not matter would grow.
    lacking = max(0, (of_lengths.agents + of_shape.agents) / 2 - SIZE_RATE)
    growth = (shape_pace * SIZE_RATE + lengths_pace * lacking) * trace
    growth += fading / damping * (path_pace * PATH_RATE * excess - cooling)
    lengths = axes.lengths * jnp.exp(growth + lengths_pace / 2 * stretch)
    # Without the barrier XLA repeats the exponential for each agent.
    return axes._replace(lengths=jax.lax.optimization_barrier(lengths), log_size=axes.log_size + growth)


def _less_mean(values: Array) -> Array:
    return values - values.mean()


def _shape_times_g(axes: Axes, from_agents: Array, rates: Rates, path: Array) -> Array:
    from_path = jnp.outer(axes.turn(path), path) - jnp.mean(path**2) * jnp.asarray(axes.shape)
    return rates.agents * from_agents + rates.path * from_path


def _stretch_under_shape(axes: Axes, shape_times_g: Array) -> Array:
    """The diagonal of shape G shape⁻¹, damped in each coordinate whose stretching would spoil correlations."""
    shape, dual = jnp.asarray(axes.shape), jnp.asarray(axes.dual)
    stiffness = jnp.sum(shape**2, 1) * jnp.sum(dual**2, 1)
    return jnp.nan_to_num(jnp.sum(jax.lax.optimization_barrier(shape_times_g) * dual, 1) / stiffness)


def _reshape(axes: Axes, from_agents: Array, rates: Rates, pace: Array, iteration: Array) -> Axes:
    path = axes.paths[2]
    shape = jnp.asarray(axes.shape) + pace / 2 * _shape_times_g(axes, from_agents, rates, path)
    dual = jax.lax.cond((iteration + 1) % len(path) == 0, lambda: jnp.linalg.inv(shape).T, lambda: axes.dual)
    # In the stretched coordinates the path is shorter. Left as it was, it would feed on its own effect.
    paths = axes.paths.at[2].divide(1 + pace / 2 * rates.path * jnp.sum(path**2))
    return axes._replace(shape=shape, dual=dual, paths=paths)


def _extend(paths: Array, step: Array, fadings: list[float]) -> Array:
    """p <- (1 - c) p + sqrt(c (2 - c)) step, which keeps p standard normal if the steps are independent."""
    dim, fading = len(step), np.array(fadings)[:, None]
    # A long first path means that the size is far too small. The others then pause, lest the shape make up for it.
    is_taken = (np.arange(len(paths)) == 0) | (jnp.sum(paths[0] ** 2) < dim * (2 + 4 / (dim + 1)))
    return (1 - fading) * paths + np.sqrt(fading * (2 - fading)) * is_taken[:, None] * step


def _choose_rates(entries: float, dim: int, parents: float) -> Rates:
    """For a matrix with so many free `entries`."""
    path = 1 / (2 * (entries / dim + 1) * (dim + 1) ** 0.75 + parents / 2)
    agents, fading = min((parents + 1 / parents - 1.6) * path, 1 - path), math.sqrt(parents * path) / 2
    # Fewer agents than usual could not correct the path's noise as fast as it builds up.
    return Rates(agents, path * min(1, parents / (2 + 1.6 * math.log(dim))), fading)
