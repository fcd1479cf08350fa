"""A symmetry that makes the centre of a particle system wander away from that of its limit."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

import meanfield as mf
from meanfield.core.model import all_coefficients, domain_of, evaluate_term, measure_of, prepare_model
from meanfield.core.state import State, at_each, unflatten
from meanfield.core.terms import Diffusion
from meanfield.monitors import Monitor
from meanfield.runtime.arguments import Floats
from meanfield.runtime.compilation import compiled
from meanfield.runtime.precision import in_float64

POINTS = 16
SHIFTS = np.append(0, np.outer(0.75 * 4.0 ** np.arange(21), [1, -1]))
"""In units of the initial spread, up to 10¹². They and the points have few binary digits, so their sums are exact."""
NEAR = 32
ROUNDING, SLIGHT = 1e-14, 1e-11
"""The change of a coefficient, relative to its size and to the shift, that is surely rounding, and that may be."""


def wanders(model: mf.Model, law: mf.Law, t_end: float) -> bool:
    """Whether some coordinate has a constant noise, and no coefficient changes if all particles move along it.

    Nothing then pulls the centre of N particles back, and its variance grows like t / N. This is tested on a
    sample, at shifts and times up to 10¹² times their scales, so it only seconds a growth that was measured.
    """
    return bool(np.any(_asymmetries(model, law, t_end, None).max(1) <= ROUNDING))


def may_wander(model: mf.Model, law: mf.Law, t_end: float, monitor: Monitor | None = None) -> bool:
    """As `wanders`, but true in doubt: far shifts are left out, where a symmetric formula may lose its digits.

    Args:
        monitor: counts only the coordinates along which this changes.
    """
    return bool(np.any(_asymmetries(model, law, t_end, monitor)[:, np.abs(SHIFTS) < NEAR].max(1) <= SLIGHT))


@in_float64
def _asymmetries(model: mf.Model, law: mf.Law, t_end: float, monitor: Monitor | None) -> Floats:
    """`(axis, shift)`: how far the coefficients change. It is infinite along an axis that cannot wander."""
    found = np.full((law.dim, len(SHIFTS)), np.inf)
    if domain_of(model) is not None:
        return found
    spread = 2 ** np.round(np.log2(np.sqrt(np.where(np.isfinite(law.variances), law.variances, 0)) + 1))
    cloud = spread[:, None] * np.round(256 * np.random.default_rng(0).normal(size=(law.dim, POINTS))) / 256
    evaluate = compiled(_coefficients, (prepare_model(model, law.dim), monitor))
    near = np.abs(SHIFTS) < NEAR
    for axis in range(law.dim):
        moves = SHIFTS[:, None, None] * (spread * (np.arange(law.dim) == axis))[:, None]
        values, noises, seen = map(np.asarray, evaluate(t_end * np.abs(SHIFTS), cloud + moves))
        noise = noises[:, axis]
        if noise[0].min() > 0 and not np.allclose(seen[near], seen[0], 1e-6, 0):
            found[axis] = np.maximum(_change(values, values[0]), _change(noise, noise[0].max()))
    return found


def _change(values: Floats, reference: Floats) -> Floats:
    changes = np.abs(values - reference).reshape(len(SHIFTS), -1).max(1)
    return changes / (np.abs(reference).max() * (1 + np.abs(SHIFTS)))


def _coefficients(owner: tuple[mf.Model, Monitor | None], times: Array, clouds: Array) -> tuple[Array, ...]:
    """For each cloud at its time: all coefficients, the variances of the noise, and the monitor or the points."""
    model, monitor = owner

    def of_cloud(t: Array, flat: Array) -> tuple[Array, Array, Array]:
        mu = measure_of(model, points := unflatten(model.state, flat))

        def at(z: State) -> tuple[Array, Array]:
            field = model.field(z, mu)
            noise = evaluate_term(Diffusion, model, t, z, field).covariance().diagonal()
            return jnp.hstack([part.ravel() for part in all_coefficients(model, t, z, field)]), noise

        values, noises = at_each(at, points)
        return values, noises, flat if monitor is None else jnp.asarray(monitor(model, t, mu))

    return jax.vmap(of_cloud)(times, clouds)
