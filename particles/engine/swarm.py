"""Replicas of an N-particle system, as the compiled time loop sees them."""

import functools
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import PyTree

from meanfield.core.model import Model, measure_of
from meanfield.core.space import Space
from meanfield.core.state import State, Values, position, unflatten
from meanfield.monitors import Recorder
from meanfield.runtime.compilation import compiled
from particles.engine import threefry
from particles.engine.increments import Sampler
from particles.engine.schemes import LawOf, Scheme
from particles.engine.stability import inspect, probes_of

Observation = tuple[dict[str, Array], dict[str, Array]]
"""The monitors of each replica, and what `stability.inspect` sees of the first."""


class Clouds(NamedTuple):
    """The state of a run. Checkpoints store these fields by name."""

    clock: Values
    """The number of steps taken."""
    points: State
    """Each part has shape `(replica, coordinate, particle)`."""
    integrals: dict[str, Array]


class Swarm(eqx.Module):
    """Steps every replica. Increments depend on the seed, the replica and the step, and on nothing else."""

    model: Model
    recorder: Recorder
    dt: Values
    key_data: Values
    """One generator key for each replica."""
    scheme: Scheme
    sampler: Sampler = eqx.field(static=True)
    space: Space = eqx.field(static=True)
    draws_per_step: Values | None
    batch: int | None = eqx.field(static=True)

    def start(self, points: State) -> Clouds:
        if any(self.space.periods) or self.recorder.residuals:
            return compiled(Swarm._start, self)(points)
        return Clouds(np.zeros((), np.int64), points, {})

    def _start(self, points: State) -> Clouds:
        points = jax.vmap(self.space.project)(points)
        integrals = jax.vmap(lambda points: self.recorder.start(self.model, measure_of(self.model, points)))
        return Clouds(np.zeros((), np.int64), points, integrals(points))

    def step(self, state: Clouds, stop: Array) -> Clouds:
        return self.step_with_increments(state)[0]

    def step_with_increments(self, state: Clouds) -> tuple[Clouds, State]:
        def one_replica(
            points: State, integrals: dict[str, Array], key_data: Values
        ) -> tuple[State, dict[str, Array], State]:
            dw = self.increments(state.clock, key_data, position(points).shape[-1])
            if self.batch is None:
                moved = self.move(state.clock, points, dw)
            else:
                moved = self._move_in_batches(state.clock, points, dw, key_data, self.batch)
            weight = jnp.where((state.clock == 0) & (self.scheme.order > 1), 0.5, 1)
            return moved, self._add_rates(integrals, state.clock * self.dt, points, weight), dw

        points, integrals, dw = jax.vmap(one_replica)(state.points, state.integrals, self.key_data)
        return Clouds(state.clock + 1, points, integrals), dw

    def move(self, clock: Array, points: State, dw: State, law_of: LawOf | None = None) -> State:
        law_of = law_of or functools.partial(measure_of, self.model)
        return self.space.project(self.scheme.step(self.model, clock * self.dt, self.dt, points, dw, law_of))

    def _move_in_batches(self, clock: Array, points: State, dw: State, key_data: Array, size: int) -> State:
        """A fresh random partition, in which each particle feels its own batch. The last may be smaller."""
        n = position(points).shape[-1]
        order = jax.random.permutation(threefry.fold_in(threefry.key(~key_data), clock), n)

        def move(members: Array) -> State:
            return self.move(clock, *jax.tree.map(lambda part: part[:, members], (points, dw)))

        moved = points
        for batches in (order[: n - n % size].reshape(-1, size), order[None, n - n % size :]):
            if batches.size:
                new = jax.vmap(move, out_axes=1)(batches)
                moved = jax.tree.map(
                    lambda part, new, batches=batches: part.at[:, batches].set(new), moved, new
                )
        return moved

    def increments(self, clock: Array, key_data: Array, n: int) -> State:
        """The Brownian increment of one step, summed from draws that finer runs use one at a time."""
        dim, count = self.space.dim, 1 if self.draws_per_step is None else self.draws_per_step

        def draw(index: Array | int) -> Array:
            return self.sampler(threefry.fold_in(threefry.key(key_data), clock * count + index), dim, n)

        if self.draws_per_step is None:
            total = draw(0)
        else:
            total = jax.lax.fori_loop(0, count, lambda index, sum_: sum_ + draw(index), jnp.zeros((dim, n)))
        parts = unflatten(self.model.state, total)
        return jax.tree.map(lambda part: jnp.sqrt(self.dt / count) * part.astype(float), parts)

    def observe(self, state: Clouds) -> Observation:
        t = state.clock * self.dt

        def one_replica(points: State, integrals: dict[str, Array]) -> tuple[dict[str, Array], PyTree]:
            mu = measure_of(self.model, points)
            if self.scheme.order > 1:
                integrals = self._add_rates(integrals, t, points, 0.5 * (state.clock > 0))
            return self.recorder.observe(self.model, t, mu, integrals), probes_of(self.model, mu)

        values, probes = jax.vmap(one_replica)(state.points, state.integrals)
        return values, inspect(self.model, t, self.dt, *jax.tree.map(lambda leaf: leaf[0], probes))

    def halted(self, state: Clouds) -> bool:
        return False

    def _add_rates(
        self, integrals: dict[str, Array], t: Array, points: State, weight: Array
    ) -> dict[str, Array]:
        """One term of the left-point rule, or of the trapezoid rule for a scheme of order 2."""
        rates = self.recorder.rates(self.model, t, measure_of(self.model, points))
        return jax.tree.map(lambda total, rate: total + weight * self.dt * rate, integrals, rates)
