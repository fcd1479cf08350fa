"""Replicas of an N-particle system, as the compiled time loop sees them."""

import functools
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from meanfield.compilation import compiled
from meanfield.model import Model, measure_of
from meanfield.monitors import Recorder
from meanfield.state import State, at_each, position, unflatten
from particles import threefry
from particles.increments import Sampler
from particles.schemes import LawOf, Scheme
from particles.stability import drift_jacobians


class Clouds(NamedTuple):
    clock: Any
    """The number of steps taken."""
    points: State
    """Each part has shape `(replica, coordinate, particle)`."""
    integrals: dict[str, Array]


class Swarm(eqx.Module):
    """Steps every replica. Increments depend on the seed, the replica and the step, and on nothing else."""

    model: Model
    recorder: Recorder
    dt: Any
    key_data: Any
    """One generator key for each replica."""
    scheme: Scheme = eqx.field(static=True)
    sampler: Sampler = eqx.field(static=True)
    periods: tuple[float | None, ...] = eqx.field(static=True)
    draws_per_step: int = eqx.field(static=True)

    def start(self, points: State) -> Clouds:
        if any(self.periods) or self.recorder.residuals:
            return compiled(Swarm._start, self)(points)
        return Clouds(np.int64(0), points, {})

    def _start(self, points: State) -> Clouds:
        def integrals(points: State) -> dict[str, Array]:
            mu = measure_of(self.model, points)
            return self._add_rates(self.recorder.start(self.model, mu), jnp.zeros(()), points, -0.5)

        points = jax.vmap(self.wrapped)(points)
        return Clouds(np.int64(0), points, jax.vmap(integrals)(points))

    def step(self, state: Clouds, stop: Array) -> Clouds:
        def one_replica(points: State, integrals: dict[str, Array], key_data: Array) -> tuple[State, Any]:
            dw = self.increments(state.clock, key_data, position(points).shape[-1])
            moved = self.move(state.clock, points, dw, functools.partial(measure_of, self.model))
            return moved, self._add_rates(integrals, state.clock * self.dt, points, 1)

        return Clouds(state.clock + 1, *jax.vmap(one_replica)(state.points, state.integrals, self.key_data))

    def move(self, clock: Array, points: State, dw: State, law_of: LawOf) -> State:
        return self.wrapped(self.scheme.step(self.model, clock * self.dt, self.dt, points, dw, law_of))

    def increments(self, clock: Array, key_data: Array, n: int) -> State:
        """The Brownian increment of one step, summed from draws that finer runs use one at a time."""
        key = jax.random.wrap_key_data(key_data, impl="threefry2x32")
        dim, count = len(self.periods), self.draws_per_step

        def draw(index: Array | int) -> Array:
            return self.sampler(threefry.fold_in(key, clock * count + index), dim, n)

        total = (
            draw(0)
            if count == 1
            else jax.lax.fori_loop(0, count, lambda i, s: s + draw(i), jnp.zeros((dim, n)))
        )
        return jax.tree.map(
            lambda part: jnp.sqrt(self.dt / count) * part.astype(float), unflatten(self.model.state, total)
        )

    def wrapped(self, points: State) -> State:
        """Periodic coordinates brought into [-period / 2, period / 2)."""
        if not any(self.periods):
            return points
        periods = unflatten(self.model.state, np.array([period or 0.0 for period in self.periods]))

        def wrap(x: Array, period: Any) -> Array:
            return x - period * jnp.floor(x / np.where(period > 0, period, 1) + 0.5)

        return at_each(lambda z: jax.tree.map(wrap, z, periods), points)

    def observe(self, state: Clouds) -> dict[str, Array]:
        t = state.clock * self.dt

        def one_replica(points: State, integrals: dict[str, Array]) -> dict[str, Array]:
            mu = measure_of(self.model, points)
            values = self.recorder.observe(self.model, t, mu, self._add_rates(integrals, t, points, 0.5))
            return values | {"jacobians": drift_jacobians(self.model, t, mu)}

        values = jax.vmap(one_replica)(state.points, state.integrals)
        return values | {"jacobians": values["jacobians"][0]}

    def halted(self, state: Clouds) -> bool:
        return False

    def _add_rates(self, integrals: dict[str, Array], t: Array, points: State, weight: float) -> Any:
        """One term of the trapezoid rule."""
        rates = self.recorder.rates(self.model, t, measure_of(self.model, points))
        return jax.tree.map(lambda total, rate: total + weight * self.dt * rate, integrals, rates)
