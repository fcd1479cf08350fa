"""Manufactured solutions: models built so that a chosen density solves their Fokker-Planck equation."""

from collections.abc import Callable, Sequence

import jax.numpy as jnp
import sympy as sp
from jax import Array

from meanfield.core.model import Model
from meanfield.core.terms import MatrixNoise
from meanfield.symbolic.translation import symbolic


class Manufactured(Model):
    velocity: Callable[..., list[Array]]
    amplitude: Callable[..., list[Array]]

    def drift(self, t: Array, z: Array, field: None) -> Array:
        return jnp.asarray(self.velocity(t, *z))

    def noise(self, t: Array, z: Array, field: None) -> Array | MatrixNoise:
        amplitude = jnp.asarray(self.amplitude(t, *z), float)
        return amplitude if amplitude.ndim == 1 else MatrixNoise(amplitude)


def manufactured(
    t: sp.Symbol,
    state: Sequence[sp.Symbol],
    *,
    base: sp.Expr,
    displacement: Sequence[sp.Expr],
    noise: sp.Matrix,
) -> tuple[Model, sp.Expr]:
    """A model with this noise matrix, and its exact solution rho = base + div(displacement).

    The drift is chosen to make the flux -d(displacement)/dt, so no source term is needed, and walls on which
    the normal displacement vanishes are no-flux walls.

    Args:
        t, state: the symbols of time and of the coordinates.
        base: a density that does not depend on time.
        displacement: a vector field of `t` and `state`, small enough that rho stays positive.
        noise: the matrix that multiplies dW.

    Returns:
        The model, and rho.
    """
    t, base, noise = map(symbolic, (t, base, noise))
    state, displacement = list(map(symbolic, state)), list(map(symbolic, displacement))
    density = base + sum(sp.diff(part, x) for part, x in zip(displacement, state, strict=True))
    spread = noise * noise.T * density / 2
    drift = [
        (sum(spread[row, column].diff(x) for column, x in enumerate(state)) - sp.diff(part, t)) / density
        for row, part in enumerate(displacement)
    ]
    amplitude = list(noise.diagonal()) if noise.is_diagonal() else noise.tolist()
    return Manufactured(*(sp.lambdify([t, *state], f, "jax", cse=True) for f in (drift, amplitude))), density
