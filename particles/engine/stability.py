"""Noticing a time step that is unstable, long before anything overflows."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from meanfield.core.cloud import Cloud, points_of
from meanfield.core.measure import Measure
from meanfield.core.model import Model, coefficients_in_field
from meanfield.core.state import State, at_each, flatten, layout_of, unflatten
from meanfield.runtime.arguments import Floats
from meanfield.runtime.compilation import unrecorded
from meanfield.runtime.errors import NumericalError
from particles.engine.schemes import Scheme

PROBED_PARTICLES = 5
PROBED_COORDINATES = 16
TOLERATED_GROWTH = 2.0


class UnstableStep(NumericalError):
    """A shorter step would help."""


@unrecorded()
def drift_jacobians(model: Model, t: Array, mu: Measure) -> Array:
    """`(2, particle, k, k)`: the drift's Jacobians at a few particles, in the first coordinates of each part.

    The first moves the particle in a frozen field. The second moves the whole law with it, as a point mass.
    """

    def jacobians(z: State) -> Array:
        field = model.field(z, mu)

        def probed_drifts(probed: Array) -> Array:
            parts = unflatten(layout_of(z), probed)
            state = jax.tree.map(lambda part, head: part.at[: len(head)].set(head), z, parts)
            alone = Cloud(
                jax.tree.map(lambda part: part[:, None], state),
                objective=mu.objective,
                known_values=jnp.zeros(1),
            )
            drifts = (
                coefficients_in_field(model, t, state, f)[0] for f in (field, model.field(state, alone))
            )
            return jnp.stack([flatten(_heads(drift)) for drift in drifts])

        return jax.jacfwd(probed_drifts)(flatten(_heads(z)))

    probes = jax.tree.map(lambda part: part[:, :PROBED_PARTICLES], points_of(mu))
    return jnp.moveaxis(at_each(jacobians, probes), -1, 1)


def _heads(z: State) -> State:
    return jax.tree.map(lambda part: part[:PROBED_COORDINATES], z)


def require_stable(jacobians: Floats, steps: Floats, dt: float, scheme: Scheme, parts: int) -> None:
    """Raise if the scheme amplifies a mode that the equation does not.

    `jacobians[k]` was seen after `steps[k]` steps. The median over particles ignores a lone excursion.
    """
    scaled, lengths = np.nan_to_num(jacobians * dt, posinf=0, neginf=0), np.diff(steps, prepend=0)
    # A step of size x errs by less than x² in its logarithmic growth, so most runs need no eigenvalues.
    if np.abs(scaled).sum(-1).max(initial=0) < math.sqrt(math.log(TOLERATED_GROWTH) / max(1, lengths.sum())):
        return
    excess = np.maximum(scheme.excess_growth(scaled, parts), 0)
    growth = np.cumsum(lengths * np.median(excess, axis=-1).max(-1))
    if growth[-1] > math.log(TOLERATED_GROWTH):
        first = np.argmax(growth > math.log(TOLERATED_GROWTH))
        fastest = np.abs(np.linalg.eigvals(scaled[first])).max() / dt
        raise UnstableStep(
            f"The step dt = {dt:g} is unstable by t = {steps[first] * dt:.6g}: it amplifies a mode that the "
            f"equation does not (the drift has rates up to {fastest:.3g}). Reduce dt."
        )
