"""Quantities recorded along a run, written once for clouds and densities.

A monitor is any JAX function `(model, t, mu) -> number or array`. Engines take a mapping from names to
monitors, in which None leaves out one of the model's own.
"""

from collections.abc import Callable, Mapping
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from meanfield.core.laws import Samples
from meanfield.core.measure import Measure
from meanfield.core.model import Model, coefficients, diffusion_matrix, measure_of, prepared
from meanfield.core.state import State, flatten, layout_of, unflatten
from meanfield.runtime.compilation import compiled
from meanfield.runtime.precision import in_float64
from meanfield.runtime.purity import require_repeatable
from meanfield.runtime.tracing import tracing_advice, with_traced_numbers

Monitor = Callable[[Any, Array, Measure], Any]
Monitors = Mapping[str, Monitor | None] | None

RESERVED_NAMES = (
    "means",
    "variances",
    "state",
    "density",
    "time",
    "replica",
    "particle",
    "component",
    "label",
)


def means(model: Model, t: Array, mu: Measure) -> Array:
    return flatten(mu.mean())


def variances(model: Model, t: Array, mu: Measure) -> Array:
    return flatten(mu.variance())


def variance(model: Model, t: Array, mu: Measure) -> Array:
    """The total variance, <|z - <z>|²>."""
    return variances(model, t, mu).sum()


def consensus(model: Any, t: Array, mu: Measure) -> Array:
    """The mean position under the weights exp(-beta J), for a model with a parameter `beta`."""
    return mu.gibbs(model.beta).mean()


def effective_sample_share(model: Any, t: Array, mu: Measure) -> Array | float:
    """<w>² / <w²> for w = exp(-beta J): the effective sample size divided by N."""
    return mu.gibbs(model.beta).effective_share


def excluded_share(model: Model, t: Array, mu: Measure) -> Array:
    """The share of the law that gets no Gibbs weight because its objective is NaN or +inf."""
    law = mu.positions()
    return law.mean(lambda x: ~(law.objective_at(x) < jnp.inf))


def consensus_monitors() -> dict[str, Monitor]:
    """What every model with a consensus point records."""
    return {monitor.__name__: monitor for monitor in (consensus, effective_sample_share, excluded_share)}


class Moment(eqx.Module):
    """<|z - about|^order>, on the flat state."""

    order: float
    about: Any = 0.0

    def __call__(self, model: Model, t: Array, mu: Measure) -> Array:
        return mu.mean(lambda z: jnp.sum((flatten(z) - self.about) ** 2) ** (self.order / 2))


class MassInBall(eqx.Module):
    """The probability that the position lies within `radius` of `centre`."""

    radius: float
    centre: Any = 0.0

    def __call__(self, model: Model, t: Array, mu: Measure) -> Array:
        law = mu.positions()

        def share_inside(x: Array) -> Array:
            depth = self.radius - jnp.linalg.norm(x - self.centre)
            # A quadrature point stands for a cell, which the sphere may cut.
            return jnp.where(
                law.spacing > 0, jnp.clip(depth / jnp.asarray(law.spacing) + 0.5, 0, 1), depth >= 0
            )

        return law.mean(share_inside)


class Snapshot(eqx.Module):
    """The law itself, for animations: the first `count` particles, or a grid's centres and then its density."""

    count: int = 1000

    def __call__(self, model: Model, t: Array, mu: Measure) -> Array:
        return mu.snapshot(self.count)


class Generator(eqx.Module):
    """<L f> = <drift . grad f + tr(noise noise' Hess f) / 2>, by differentiating `f(model, z)`.

    By Itô's formula it is the time derivative of <f>.
    """

    f: Callable[[Any, State], Array]

    def __call__(self, model: Model, t: Array, mu: Measure) -> Array:
        return mu.mean(lambda z: self.at(model, t, z, mu))

    def at(self, model: Model, t: Array, z: State, mu: Measure) -> Array:
        def flat_f(flat: Array) -> Array:
            return self.f(model, unflatten(layout_of(z), flat))

        drift, noise = coefficients(model, t, z, mu)
        curvature = jnp.sum(diffusion_matrix(noise) * jax.hessian(flat_f)(flatten(z)))
        return jnp.sum(flatten(drift) * jax.grad(flat_f)(flatten(z))) + curvature / 2


class Residual(eqx.Module):
    """value(t) - value(0) - the integral of rate: zero if `rate` is the time derivative of `value`.

    Engines integrate `rate` at every step, however few times are saved.
    """

    value: Monitor
    rate: Monitor

    def __call__(self, model: Model, t: Array, mu: Measure) -> Any:
        return self.value(model, t, mu)


class Recorder(eqx.Module):
    """The monitors of one run. Engines carry `integrals`, which grow from `start` at the `rates`."""

    monitors: dict[str, Monitor]

    def __init__(self, model: Model, extra: Monitors) -> None:
        if extra is not None and not (
            isinstance(extra, Mapping) and all(item is None or callable(item) for item in extra.values())
        ):
            raise TypeError(f"monitors must map names to functions (model, t, mu); got {extra!r}.")
        if taken := [name for name in extra or () if name in RESERVED_NAMES]:
            raise ValueError(f"monitors may not use the names {taken}: the result already does.")
        merged = {**model.monitors(), **(extra or {})}
        self.monitors = with_traced_numbers({name: item for name, item in merged.items() if item is not None})

    @property
    def residuals(self) -> dict[str, Residual]:
        return {name: monitor for name, monitor in self.monitors.items() if isinstance(monitor, Residual)}

    def for_stepping(self) -> "Recorder":
        """Only what a step integrates, so that runs with other monitors share their compiled steps."""
        return eqx.tree_at(lambda recorder: recorder.monitors, self, self.residuals)

    def start(self, model: Model, mu: Measure) -> dict[str, Array]:
        return {
            name: _as_array(monitor(model, jnp.zeros(()), mu)) for name, monitor in self.residuals.items()
        }

    def rates(self, model: Model, t: Array, mu: Measure) -> dict[str, Array]:
        return {name: _as_array(monitor.rate(model, t, mu)) for name, monitor in self.residuals.items()}

    def observe(self, model: Model, t: Array, mu: Measure, integrals: dict[str, Array]) -> dict[str, Array]:
        z = mu.zero
        require_repeatable(
            lambda: coefficients(model, t, z, measure_of(model, jax.tree.map(lambda part: part[:, None], z)))
        )
        values = {name: _as_array(monitor(model, t, mu)) for name, monitor in self.monitors.items()}
        values |= {name: values[name] - integral for name, integral in integrals.items()}
        return {"means": means(model, t, mu), "variances": variances(model, t, mu), **values}


@in_float64
def evaluate(monitor: Monitor, model: Model, law: Samples, t: float = 0.0) -> Any:
    """A monitor's value on weighted points, as NumPy.

    >>> evaluate(variance, Model(), Samples([-1, 1]))
    array(1.)
    """
    if not isinstance(law, Samples):
        raise TypeError(f"law must be Samples; got {law!r}. For a Gaussian, use exact_flow with t_end=0.")
    owner = (with_traced_numbers(monitor), prepared(model, law.dim))
    arguments = (np.asarray(t, float), law.points.T, law.weights)
    with tracing_advice():
        return jax.tree.map(np.asarray, compiled(_on_points, owner)(*arguments))


def _on_points(owner: tuple[Monitor, Model], t: Array, flat: Array, weights: Array) -> Any:
    monitor, model = owner
    return monitor(model, t, measure_of(model, unflatten(model.state, flat), weights))


def _as_array(value: Any) -> Array:
    is_state = isinstance(value, tuple) and jnp.ndim(value[0]) > 0
    return jnp.asarray(flatten(value) if is_state else value, float)
