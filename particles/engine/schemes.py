"""One time step of a cloud, for any model.

`law_of` turns the points of a stage into the measure that they feel: their own empirical measure in a
simulation, the mean-field law in a coupling. `dw` is the Brownian increment, in the structure of the state.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from meanfield.core.measure import Measure
from meanfield.core.model import MatrixNoise, Model, coefficients, coefficients_in_field
from meanfield.core.state import State, at_each, flatten, layout_of, unflatten

LawOf = Callable[[State], Measure]


def euler(model: Model, t: Array, dt: Array, points: State, dw: State, law_of: LawOf) -> State:
    """The Euler-Maruyama step."""
    mu = law_of(points)

    def move(z: State, dw: State) -> State:
        drift, noise = coefficients(model, t, z, mu)
        return moved(z, dt, drift, kick(noise, dw))

    return at_each(move, points, dw)


def heun(model: Model, t: Array, dt: Array, points: State, dw: State, law_of: LawOf) -> State:
    """Heun's step: weak order 2 for additive noise, and order 1 for noise that depends on the state.

    Only the drift is averaged, since averaging the noise would solve the Stratonovich equation.
    The noise is taken at the middle time, which order 2 needs when it depends on time.
    """
    mu = law_of(points)

    def predict(z: State, dw: State) -> tuple[State, State]:
        field = model.field(z, mu)
        drift, _ = coefficients_in_field(model, t, z, field)
        _, noise = coefficients_in_field(model, t + dt / 2, z, field)
        return moved(z, dt, drift, kick(noise, dw)), drift

    predicted, first_drift = at_each(predict, points, dw)
    predicted_mu = law_of(predicted)
    second_drift = at_each(lambda z: coefficients(model, t + dt, z, predicted_mu)[0], predicted)
    return jax.tree.map(lambda z, old, new: z + dt / 2 * (new - old), predicted, first_drift, second_drift)


def semi_implicit(model: Model, t: Array, dt: Array, points: State, dw: State, law_of: LawOf) -> State:
    """Euler's step, one part of the state at a time from the last: the position moves with the new momentum.

    The field and the noise stay those of the start of the step. An undamped oscillation does not grow.
    """
    mu = law_of(points)

    def move(z: State, dw: State) -> State:
        field = model.field(z, mu)
        kicks = kick(coefficients_in_field(model, t, z, field)[1], dw)
        parts, layout = jax.tree.flatten(z)
        for index in reversed(range(len(parts))):
            drift, _ = coefficients_in_field(model, t, z, field)
            parts[index] = jax.tree.leaves(moved(z, dt, drift, kicks))[index]
            z = jax.tree.unflatten(layout, parts)
        return z

    return at_each(move, points, dw)


def kick(noise: Any, dw: State) -> State:
    if isinstance(noise, MatrixNoise):
        return unflatten(layout_of(dw), noise.matrix @ flatten(dw))
    return jax.tree.map(jnp.multiply, noise, dw)


def moved(z: State, dt: Array, drift: State, kick: State) -> State:
    return jax.tree.map(lambda z, drift, kick: z + dt * drift + kick, z, drift, kick)


class Scheme(NamedTuple):
    step: Callable[[Model, Array, Array, State, State, LawOf], State]
    order: int
    """The weak order for additive noise."""
    in_turn: bool = False
    """Whether the parts of the state move one after another."""


SCHEMES = {
    "euler": Scheme(euler, 1),
    "heun": Scheme(heun, 2),
    "semi-implicit": Scheme(semi_implicit, 1, in_turn=True),
}
