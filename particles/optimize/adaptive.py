"""An optimiser run in coordinates that learn the objective's scale and shape."""

from typing import NamedTuple

import equinox as eqx
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from meanfield.core.cloud import Cloud, weights_of
from meanfield.runtime.arguments import number
from particles.optimize.optimizer import Agents, Optimizer, running_mean
from particles.optimize.schedules import EffectiveSize, Geometric

MOST_CORRELATED = 128
"""Above this many coordinates only their lengths are learnt, which costs D and not D² an agent."""
SIZE_RATE, SHAPE_RATE, LENGTH_RATE = 0.7, 0.12, 0.01
FULL_SELECTION = 1.5
"""The standard deviation of the weights over their mean, at full pace."""
SLOW_SHRINKAGE = 1.5
"""A run keeps its pace until the logarithm of its size has fallen by this much."""
NOISY_PACES = 0.3, 0.03
BETA_DECAY = 0.95
EVALUATIONS_TO_SETTLE = 400
"""With fewer than this left for each coordinate, every run goes at full pace."""


class Frame(NamedTuple):
    """The agent at theta stands for the point consensus + axes (theta - agents.consensus)."""

    agents: Agents
    consensus: Array
    axes: Array
    """`(D, D)`, or its diagonal."""
    log_size: Array
    """Of the axes, relative to their start."""
    log_beta: Array
    """Its running mean, as the effective sample size would choose it. Only noisy runs use it."""

    @property
    def excluded(self) -> Array:
        return self.agents.excluded


class Adaptive(eqx.Module):
    """Runs `optimizer` unchanged, in axes that stretch where the Gibbs weights favour outlying agents.

    With z the agents' standardised offsets and G = sum (w_i - 1/n) z_i z_i', the axes are multiplied by
    about I + rate G / 2: the update of a natural evolution strategy. It is no part of the paper's methods.

    `pace`, in (0, 1], sets beta through the effective sample size. A slow run averages over more agents
    before it contracts, and so passes over more local minima. It quickens as the axes shrink, and as
    `iterations`, its budget, runs out. For a `noisy` objective it falls instead, to average out the noise.
    The frame takes the share max(pace², `stride`) of each step, to offset the momentum of a slow run.
    """

    optimizer: Optimizer
    iterations: float
    pace: float = 1.0
    stride: float = 1.0
    noisy: bool = eqx.field(static=True, default=False)

    def init(self, key: Array, start: ArrayLike, spread: ArrayLike = 1.0) -> Frame:
        start = jnp.asarray(start, float)
        lengths = jnp.broadcast_to(jnp.asarray(spread, float), start.shape)
        axes = jnp.diag(lengths) if len(start) <= MOST_CORRELATED else lengths
        agents = self.optimizer.init(key, jnp.zeros_like(start), 1.0)
        return Frame(agents, start, axes, jnp.zeros(()), jnp.zeros(()))

    def ask(self, state: Frame) -> Array:
        return state.consensus + _along(state.axes, self.optimizer.ask(state.agents) - state.agents.consensus)

    def tell(self, state: Frame, values: Array) -> Frame:
        before, values = state.agents, jnp.asarray(values, float).ravel()
        pace = self._pace(state, len(values))
        beta, log_beta = self._beta(state, values, pace)
        after = self.optimizer.replace(beta=beta).tell(before, values)
        offsets = self.optimizer.ask(before) - before.consensus
        weights = weights_of(Cloud(offsets.T, known_values=values).gibbs(beta))
        axes, growth = _adapt(state.axes, offsets, weights - 1 / len(values))
        stride = jnp.maximum(pace**2, self.stride) * (after.consensus - before.consensus)
        consensus = state.consensus + _along(state.axes, stride)
        return Frame(after, consensus, axes, state.log_size + growth, log_beta)

    @property
    def batch_size(self) -> int:
        return self.optimizer.batch_size

    def validate(self) -> None:
        self.optimizer.validate()
        number("iterations", self.iterations, at_least=0)
        for name in ("pace", "stride"):
            if number(name, getattr(self, name), above=0) > 1:
                raise ValueError(f"{name} must be at most 1; got {getattr(self, name)!r}.")

    def _beta(self, state: Frame, values: Array, pace: Array) -> tuple[Array, Array]:
        k, selection = state.agents.iteration, (FULL_SELECTION * pace) ** 2
        beta = EffectiveSize(selection / (1 + selection)).beta(k, values)
        if not self.noisy:
            return beta, state.log_beta
        # A beta that depended on this iteration's noise would lead to a median of minimisers, not the mean's.
        log_beta = running_mean(
            state.log_beta, jnp.where(beta > 0, jnp.log(beta), state.log_beta), BETA_DECAY, k
        )
        return jnp.where(k > 0, jnp.exp(state.log_beta), beta), log_beta

    def _pace(self, state: Frame, n: int) -> Array:
        if self.noisy:
            return self.pace * Geometric(*NOISY_PACES, self.iterations)(state.agents.iteration)
        left = n * jnp.maximum(self.iterations - state.agents.iteration, 1)
        slowest = (EVALUATIONS_TO_SETTLE * len(state.consensus) / left) ** 2
        quickened = self.pace * jnp.exp(jnp.maximum(-state.log_size - SLOW_SHRINKAGE, 0))
        return jnp.minimum(1, jnp.maximum(quickened, slowest))


def _along(axes: Array, offsets: Array) -> Array:
    return offsets @ axes.T if axes.ndim == 2 else offsets * axes


def _adapt(axes: Array, offsets: Array, favour: Array) -> tuple[Array, Array]:
    """New axes, and the logarithm of their growth. The rates keep the noise in G from building up."""
    n, dim = offsets.shape
    mean = offsets.mean(0)
    unit = jnp.sqrt(jnp.mean((offsets - mean) ** 2))
    z = (offsets - mean) / unit
    diagonal = favour @ z**2
    growth = SIZE_RATE / 2 * diagonal.mean()
    if axes.ndim == 1:
        return axes * jnp.exp(growth + LENGTH_RATE * n / dim**0.5 / 2 * (diagonal - diagonal.mean())), growth
    # The same product as in `ask`, which the compiler then computes once.
    images = (_along(axes, offsets) - _along(axes, mean)) / unit
    change = (images.T * favour) @ z - diagonal.mean() * axes
    return (axes + min(0.5, SHAPE_RATE * n / dim**1.5) / 2 * change) * jnp.exp(growth), growth
