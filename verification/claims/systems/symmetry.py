"""A symmetry that makes the centre of a particle system wander away from that of its limit."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

import meanfield as mf
from meanfield.core.model import all_coefficients, domain_of, evaluate_term, measure_of
from meanfield.core.state import State, at_each, unflatten
from meanfield.core.terms import Diffusion
from meanfield.monitors import Monitor
from meanfield.runtime.arguments import Floats
from meanfield.runtime.precision import in_float64

POINTS = 16
SHIFTS = np.array([0, 0.7, -31.3, 1009.1])
"""In units of the initial spread."""


@in_float64
def wanders(model: mf.Model, law: mf.Law, t_end: float, monitor: Monitor | None = None) -> bool:
    """Whether some coordinate has a constant noise, and no coefficient changes if all particles move along it.

    Nothing then pulls the centre of N particles back, and its variance grows like t / N. This is tested on a
    sample, so it only seconds a growth that was measured, or withholds support.

    Args:
        monitor: counts only the coordinates along which this changes.
    """
    if domain_of(model) is not None:
        return False
    spread = np.sqrt(np.where(np.isfinite(law.variances), law.variances, 0)) + 1
    cloud = spread[:, None] * np.random.default_rng(0).normal(size=(law.dim, POINTS))

    def coefficients(t: Array, flat: Array) -> tuple[Array, Array, Array]:
        mu = measure_of(model, points := unflatten(model.state, flat))

        def at(z: State) -> tuple[Array, Array]:
            field = model.field(z, mu)
            noise = evaluate_term(Diffusion, model, t, z, field).covariance().diagonal()
            return jnp.hstack([part.ravel() for part in all_coefficients(model, t, z, field)]), noise

        values, noises = at_each(at, points)
        return values, noises, flat if monitor is None else jnp.asarray(monitor(model, t, mu))

    evaluate = jax.jit(jax.vmap(coefficients))

    def is_free(axis: int) -> bool:
        moves = SHIFTS[:, None, None] * (spread * (np.arange(law.dim) == axis))[:, None]
        values, noises, seen = map(np.asarray, evaluate(t_end * np.abs(SHIFTS), cloud + moves))
        noise = noises[:, axis]
        is_constant = noise.min() > 0 and _agree(noise, noise.max())
        return is_constant and _agree(values, values[0]) and not np.allclose(seen, seen[0], 1e-6, 0)

    return any(map(is_free, range(law.dim)))


def _agree(values: Floats, reference: Floats) -> bool:
    """To the rounding that the largest shift causes."""
    return bool(np.abs(values - reference).max() <= 1e-11 * np.abs(reference).max())
