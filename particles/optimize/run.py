"""One run of an optimiser, with its bounds and stopping rules, as the compiled time loop sees it."""

import enum
from typing import Generic, NamedTuple, Protocol, TypeVar

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from meanfield.runtime.arguments import Floats
from particles.optimize.adaptive import Frame
from particles.optimize.objective import Objective
from particles.optimize.optimizer import Agents
from particles.optimize.space import Space

FLAT_ITERATIONS = 10
ROUNDING = 2**-50
DIVERGED_SPREAD = 1e30

Swarm = TypeVar("Swarm", Agents, Frame)


class Method(Protocol[Swarm]):
    """An `Optimizer`, or an `Adaptive` around one."""

    def init(self, key: Array, start: Array, spread: Array) -> Swarm: ...

    def ask(self, state: Swarm) -> Array: ...

    def tell(self, state: Swarm, values: Array) -> Swarm: ...


class Ending(enum.IntEnum):
    """Why a run stopped. Where several hold, the first counts."""

    MINUS_INFINITY = 0
    DIVERGED = 1
    NO_USABLE_VALUE = 2
    TARGET = 3
    XTOL = 4
    FTOL = 5
    NOT_YET = 6


class RunState(NamedTuple, Generic[Swarm]):
    """The swarm of the current run, and what the search has found over all its runs."""

    clock: Array
    """Iterations so far, over all runs."""
    swarm: Swarm
    asked: Array
    """`(batch, D)`, within the bounds."""
    consensus: Array
    """Within the bounds, and averaged over the later iterations if the values are noisy."""
    best: Array
    best_value: Array
    flat_for: Array
    """For how many iterations in a row the values have agreed within ftol."""
    ending: Array


class Run(eqx.Module):
    """The system that `march` steps. Without an `objective`, the caller tells the values."""

    optimizer: Method
    space: Space
    first_seed: NDArray[np.int64]
    xtol: Floats
    ftol: Floats
    target: Floats
    noisy: bool = eqx.field(static=True)
    objective: Objective | None = None

    def start(self, key: Array, clock: Array, best: Array, best_value: Array) -> RunState:
        swarm = self.optimizer.init(key, jnp.asarray(self.space.start), jnp.asarray(self.space.spread))
        asked, ending = self.space.fold(self.optimizer.ask(swarm)), jnp.int64(Ending.NOT_YET)
        return RunState(clock, swarm, asked, swarm.consensus, best, best_value, jnp.int64(0), ending)

    def seed(self, clock: Array | int) -> Array | NDArray[np.int64]:
        """What all the evaluations of an iteration share."""
        return (self.first_seed + clock) % 2**31

    def tell(self, state: RunState, values: Array) -> RunState:
        swarm = self.optimizer.tell(state.swarm, values)
        free = self.optimizer.ask(swarm)
        values = jnp.where(values < jnp.inf, values, jnp.inf)
        lowest = values.min()
        is_flat = values.max() - lowest <= self.ftol + ROUNDING * jnp.abs(lowest)
        flat_for = jnp.where(is_flat, state.flat_for + 1, 0)
        scatter = jnp.abs(free - swarm.consensus).mean(0) * (self.space.spread > 0)  # 0 between equal bounds.
        is_usable = lowest < jnp.inf
        has_gathered = (scatter <= self.xtol * jnp.minimum(self.space.spread, 1)).all()
        consensus = self.space.fold(swarm.consensus)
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
        return RunState(
            state.clock + 1,
            swarm,
            self.space.fold(free),
            jnp.where(is_usable, consensus, state.consensus),
            jnp.where(lowest < state.best_value, state.asked[values.argmin()], state.best),
            jnp.minimum(lowest, state.best_value),
            flat_for,
            jnp.array(endings).argmax(),
        )

    def step(self, state: RunState, stop: Array) -> RunState:
        assert self.objective is not None
        return self.tell(
            state, self.objective.traced_values(state.asked, jnp.asarray(self.seed(state.clock)))
        )

    def observe(self, state: RunState) -> dict[str, Array]:
        return {}

    def halted(self, state: RunState) -> Array:
        return state.ending != Ending.NOT_YET
