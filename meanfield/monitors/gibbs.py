"""Monitors of models with a consensus point, which have an `objective` J and a parameter `beta`."""

from typing import Protocol

import jax.numpy as jnp
from jax import Array

from meanfield.core.measure import Measure
from meanfield.core.model import Model
from meanfield.monitors.moments import Monitor


class Tempered(Protocol):
    """A model with an inverse temperature."""

    @property
    def beta(self) -> float: ...


def consensus(model: Tempered, t: Array, mu: Measure) -> Array:
    """The mean position under the weights exp(-beta J), for a model with a parameter `beta`."""
    return mu.gibbs(model.beta).mean()


def effective_sample_share(model: Tempered, t: Array, mu: Measure) -> Array | float:
    """<w>² / <w²> for w = exp(-beta J): the effective sample size divided by N."""
    return mu.gibbs(model.beta).effective_share


def excluded_share(model: Model, t: Array, mu: Measure) -> Array:
    """The share of the law that gets no Gibbs weight because its objective is NaN or +inf."""
    law = mu.positions()
    return law.mean(lambda x: ~(law.objective_at(x) < jnp.inf))


def consensus_monitors() -> dict[str, Monitor]:
    """What every model with a consensus point records."""
    return {monitor.__name__: monitor for monitor in (consensus, effective_sample_share, excluded_share)}
