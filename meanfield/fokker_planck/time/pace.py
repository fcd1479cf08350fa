"""Which method takes the next steps. It depends on the run alone, never on a timing or on what is compiled."""

import math
from typing import NamedTuple

import jax
import numpy as np

from meanfield.fokker_planck.time.stepping import STABLE_SHARE, SolverState

IMPLICIT_COST = 64
"""How many explicit steps an implicit one counts as."""
FIRST_STRIDE = 2 * IMPLICIT_COST
"""The length of the first implicit step, in explicit ones. A younger run still changes too quickly for it."""
FEWEST_IMPLICIT_STEPS = 32
COMPILATION = {1: 0.5, 2: 6.0}
"""Roughly the seconds that the implicit step takes to compile, by the most axes that a species has."""
FIRST_WAIT, LONGEST_WAIT = 16, 4096


class Pace(NamedTuple):
    """The choice of method. Checkpoints store these fields by name.

    Attributes:
        is_promising: whether implicit steps seemed to pay at the last review.
        review: the count of steps at which the explicit method is next put in question.
        wait: how many steps it then has until the review after that.
        clock, stiffness: at the last review.
    """

    is_implicit: bool = False
    is_promising: bool = False
    implicit_steps: int = 0
    review: float = FIRST_WAIT
    wait: int = FIRST_WAIT
    clock: float = 0.0
    stiffness: float = 0.0

    def reviewed(self, state: SolverState, barriers: np.ndarray, steps_left: float) -> "Pace":
        """Turn implicit if stiffness limits the explicit step, and enough of them remain to repay the change.

        Args:
            barriers: the times that no step may cross; the last is the end of the run.
        """
        least = IMPLICIT_COST * (FEWEST_IMPLICIT_STEPS + 2 * int(np.sum(barriers > state.clock)))
        steps = self._explicit_steps(state, barriers[-1])
        pays = min(steps, steps_left) > least and _repays_compilation(state, steps)
        seen = self._replace(is_promising=pays, clock=float(state.clock), stiffness=float(state.stiffness))
        return seen._replace(is_implicit=pays and bool(state.steps >= FIRST_STRIDE)).waiting(state)

    def waiting(self, state: SolverState) -> "Pace":
        return self._replace(review=int(state.steps + self.wait), wait=int(min(2 * self.wait, LONGEST_WAIT)))

    def explicit_for_good(self) -> "Pace":
        return self._replace(is_implicit=False, is_promising=False, review=math.inf)

    def _explicit_steps(self, state: SolverState, end: float) -> float:
        """How many remain if the stable step keeps growing as it has; 0 unless stability limits the step."""
        if not (
            self.stiffness and state.dt * state.stiffness > STABLE_SHARE / 2 and state.clock > self.clock
        ):
            return 0
        growth = max((1 / state.stiffness - 1 / self.stiffness) / (state.clock - self.clock), 1e-15)
        return math.log1p(growth * (end - state.clock) * state.stiffness) / growth


def _repays_compilation(state: SolverState, steps: float) -> bool:
    densities = jax.tree.leaves(state.unknowns.masses)
    seconds = steps * sum(3e-5 + 2e-7 * masses.size * masses.ndim for masses in densities)
    return bool(seconds > COMPILATION.get(max(masses.ndim for masses in densities), math.inf))
