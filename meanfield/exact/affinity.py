"""Whether a model keeps Gaussians Gaussian: its drift must be affine in z, and its noise must ignore z."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from meanfield.core.measure import Measure
from meanfield.core.model import Model, coefficients, measure_of, objective_of
from meanfield.core.state import flatten, unflatten, unless_it_varies
from meanfield.core.terms import diffusion_matrix
from meanfield.exact.mixture import Components, MixtureMeasure

PROBES, PROBED_TIMES, SCANNED_TIMES = 64, 9, 513


def flat_coefficients(model: Model, t: Array, flat: Array, mu: Measure) -> tuple[Array, Array]:
    drift, noise = coefficients(model, t, unflatten(model.state, flat), mu)
    return flatten(drift), diffusion_matrix(noise)


def survey(model: Model, t_end: Array, centre: Array) -> tuple[Any, Array]:
    """Whether the model is affine, and whether its coefficients change abruptly in time."""
    dim = len(centre)
    directions = np.cos(np.arange(PROBES * dim).reshape(PROBES, dim) ** 2 + 1.0)
    offsets = directions * np.geomspace(0.01, 1000, PROBES)[:, None]
    mu = measure_of(model, unflatten(model.state, (centre + offsets[:24:4]).T))

    def at(t: Array, flat: Array) -> tuple[Array, Array]:
        return flat_coefficients(model, t, flat, mu)

    def on_a_gaussian(centre: Array) -> Any:
        law = Components(jnp.ones(1), centre[None], jnp.eye(dim)[None])
        return flat_coefficients(
            model, t_end, centre, MixtureMeasure.of(law, model.state, objective_of(model))
        )

    def bend(t: Array) -> Array:
        """Steps have no slope, so they show only in values."""
        probes = centre + np.stack([offsets, -0.5 * offsets, 0 * offsets])
        drift = jax.vmap(jax.vmap(lambda flat: at(t, flat)[0]))(probes)
        return jnp.abs(drift[0] + 2 * drift[1] - 3 * drift[2]).max(1) / (1e-300 + jnp.abs(drift).max((0, 2)))

    history = jax.vmap(lambda t: jnp.append(*at(t, centre + offsets[30])))(
        t_end * np.linspace(0, 1, SCANNED_TIMES)
    )
    is_abrupt = jnp.any(jnp.abs(jnp.diff(history, 2, 0)).max(0) > 0.01 * jnp.abs(history).max(0))
    if not unless_it_varies(lambda z: (jax.jacfwd(at, 1)(t_end, z)[0], at(t_end, z)[1]), centre):
        return False, is_abrupt
    jax.eval_shape(on_a_gaussian, centre)  # Raises NoExactFlow for a field that a mixture cannot integrate.
    return jax.vmap(bend)(t_end * np.linspace(0, 1, PROBED_TIMES)).max() < 1e-9, is_abrupt
