"""One run of an optimiser, with its bounds and stopping rules, as the compiled time loop sees it."""

import enum
from typing import Any, NamedTuple

import equinox as eqx
import jax.numpy as jnp
from jax import Array

from particles.optimize.objective import Objective
from particles.optimize.space import Space

FLAT_ITERATIONS = 10
ROUNDING = 2**-50
DIVERGED_SPREAD = 1e30


class Ending(enum.IntEnum):
    """Why a run stopped. Where several hold, the first counts."""

    MINUS_INFINITY = 0
    DIVERGED = 1
    NO_USABLE_VALUE = 2
    TARGET = 3
    XTOL = 4
    FTOL = 5
    NOT_YET = 6


class Progress(NamedTuple):
    clock: Any
    """Iterations so far, over all runs."""
    swarm: Any
    asked: Array
    """`(batch, D)`, within the bounds."""
    consensus: Array
    """Within the bounds, and averaged over the later iterations if the values are noisy."""
    best: Any
    best_value: Any
    flat_for: Array
    ending: Array


class Run(eqx.Module):
    optimizer: Any
    """An `Optimizer` or an `Adaptive`."""
    space: Space
    first_seed: Any
    xtol: Any
    ftol: Any
    target: Any
    noisy: bool = eqx.field(static=True)
    objective: Objective | None = None

    def start(self, key: Array, clock: Array, best: Array, best_value: Array) -> Progress:
        swarm = self.optimizer.init(key, jnp.asarray(self.space.start), self.space.spread)
        asked, ending = self.space.folded(self.optimizer.ask(swarm)), jnp.int64(Ending.NOT_YET)
        return Progress(clock, swarm, asked, swarm.consensus, best, best_value, jnp.int64(0), ending)

    def seed(self, clock: Any) -> Any:
        """What all the evaluations of an iteration share."""
        return (self.first_seed + clock) % 2**31

    def tell(self, state: Progress, values: Array) -> Progress:
        swarm = self.optimizer.tell(state.swarm, values)
        free = self.optimizer.ask(swarm)
        values = jnp.where(values < jnp.inf, values, jnp.inf)
        lowest = values.min()
        is_flat = values.max() - lowest <= self.ftol + ROUNDING * jnp.abs(lowest)
        flat_for = jnp.where(is_flat, state.flat_for + 1, 0)
        scatter = jnp.abs(free - swarm.consensus).mean(0) * (self.space.spread > 0)  # 0 between equal bounds.
        is_usable = lowest < jnp.inf
        has_gathered = (scatter <= self.xtol * jnp.minimum(self.space.spread, 1)).all()
        consensus = self.space.folded(swarm.consensus)
        if self.noisy:  # Iteration k weighs about k², so that the start is forgotten.
            mean = state.consensus + (consensus - state.consensus) * 3 / (state.clock + 3)
            consensus = jnp.where(has_gathered, consensus, mean)
        endings = [
            lowest == -jnp.inf,
            is_usable & ~(scatter <= DIVERGED_SPREAD * self.space.spread).all(),
            ~is_usable,
            lowest <= self.target,
            has_gathered,
            flat_for >= FLAT_ITERATIONS,
            True,
        ]
        return Progress(
            state.clock + 1,
            swarm,
            self.space.folded(free),
            jnp.where(is_usable, consensus, state.consensus),
            jnp.where(lowest < state.best_value, state.asked[values.argmin()], state.best),
            jnp.minimum(lowest, state.best_value),
            flat_for,
            jnp.array(endings).argmax(),
        )

    def step(self, state: Progress, stop: Array) -> Progress:
        assert self.objective is not None
        return self.tell(state, self.objective.traced_values(state.asked, self.seed(state.clock)))

    def observe(self, state: Progress) -> dict[str, Array]:
        return {}

    def halted(self, state: Progress) -> Array:
        return state.ending != Ending.NOT_YET
