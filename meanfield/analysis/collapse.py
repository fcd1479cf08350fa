"""Whether an equation can gather its law in a point at all. No engine reports a blow-up of one that cannot."""

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array

from meanfield.core.census import laws_of
from meanfield.core.measure import Measure
from meanfield.core.model import Equation, Model, members_of
from meanfield.core.state import State, flatten
from meanfield.core.terms import Diffusion, Drift

SHRINKAGE = 1e-6


def can_collapse(model: Model, t: Array, species: int, shrunk: Callable[[list[int]], Measure]) -> Array:
    """Whether the variance of a species still falls once it has been shrunk, alone or with all the others.

    This is the virial argument. For Keller-Segel it holds exactly above the mass 8 pi. A smooth potential, a repulsion,
    and an attraction that the diffusion outgrows at small scales all fail it.

    Args:
        shrunk: gives the law in which the species with these numbers are shrunk by `SHRINKAGE` about one point.
    """
    members = list(members_of(model).values())
    choices = [[species]] + [list(range(len(members)))] * (len(members) > 1)
    rates = [_variance_rate(members[species], t, laws_of(shrunk(chosen))[species]) for chosen in choices]
    return ~jnp.all(jnp.stack(rates) >= 0)


def _variance_rate(model: Model, t: Array, mu: Measure) -> Array:
    equation, mean = Equation.of(model, t, mu), flatten(mu.mean())

    def rate(z: State) -> Array:
        terms = equation.terms(z)
        return 2 * (flatten(z) - mean) @ flatten(terms[Drift].velocity) + jnp.trace(
            terms[Diffusion].covariance()
        )

    return mu.mean(rate)
