"""Monitors for Itô's formula."""

from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import PyTree

from meanfield.core.measure import Measure
from meanfield.core.model import Model, evaluate_terms
from meanfield.core.state import State, flatten, layout_of, unflatten
from meanfield.core.terms import Jet
from meanfield.monitors.moments import Monitor


class Generator(eqx.Module):
    """<L f> = <drift . grad f + tr(noise noise' Hess f) / 2>, by differentiating `f(model, z)`.

    By Itô's formula it is the time derivative of <f>.
    """

    f: Callable[[Any, State], Array]

    def __call__(self, model: Model, t: Array, mu: Measure) -> Array:
        return mu.mean(lambda z: self.at(model, t, z, mu))

    def at(self, model: Model, t: Array, z: State, mu: Measure) -> Array:
        """(L f)(z), for one state."""

        def flat_f(flat: Array) -> Array:
            return self.f(model, unflatten(layout_of(z), flat))

        jet = Jet(flat_f, jax.grad(flat_f)(flatten(z)), jax.hessian(flat_f)(flatten(z)))
        terms = evaluate_terms(model, t, z, model.field(z, mu))
        return jnp.asarray(sum(term.generator(jet) for term in terms.values()))


class Residual(eqx.Module):
    """value(t) - value(0) - the integral of rate: zero if `rate` is the time derivative of `value`.

    Engines integrate `rate` at every step, however few times are saved.
    """

    value: Monitor
    rate: Monitor

    def __call__(self, model: Model, t: Array, mu: Measure) -> PyTree:
        return self.value(model, t, mu)
