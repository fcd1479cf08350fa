"""One training run: it advances a search, and keeps the best policy even if Ctrl-C stops it."""

import math
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from jax import Array

from meanfield.arguments import Floats
from meanfield.errors import NumericalError
from particles.control.recipe import Recipe
from particles.control.search import Search
from particles.optimize import Agents

CHECKPOINTS = 20


class Checkpoint(NamedTuple):
    iteration: int
    """All so far, with those of the starts that were dropped."""
    seconds: float
    cost: float
    """Of the consensus, on validation paths and the training grid. `score` gives an unbiased figure."""


Progress = Callable[[Checkpoint, Recipe], Any] | None


class Run:
    """Checkpoints fall on fixed iterations, so the result does not depend on the machine's speed."""

    def __init__(
        self, search: Search, recipe: Recipe, rng: np.random.Generator, began: float, progress: Progress
    ) -> None:
        self.recipe, self.began, self.progress = recipe, began, progress
        self.history: list[Checkpoint] = []
        self.iterations = self.diverged = 0
        self.interrupted = False
        self._iterate, self._costs = search.bound(Search.iterate), search.bound(Search.costs)
        self._validation = next(search.task.chances(rng, recipe.validation_paths))
        self._chances = search.task.chances(rng, recipe.paths)
        self._kept: Array | None = None
        self._lowest: Floats | None = None

    def complete(self, starts: Sequence[Agents]) -> Array:
        """Try each start, go on with the best, and return the parameters to keep."""
        self._latest = starts[0]
        try:
            self._check(starts[0])
            trials = (self._advance(state, self.recipe.trial) for state in starts)
            state = min(trials, key=self._check) if len(starts) > 1 else starts[0]
            for stop in np.linspace(0, self.recipe.iterations, CHECKPOINTS + 1).astype(int).tolist():
                if stop > int(state.iteration):
                    state = self._advance(state, stop)
                    self._check(state)
        except KeyboardInterrupt:
            self.interrupted = True
            self._validate(self._latest)
        if self._kept is None:
            raise NumericalError(
                "No policy had a finite cost on every validation path, not even the first. Check the "
                "problem's functions for NaN, or take more steps."
            )
        return self._kept

    def _advance(self, state: Agents, stop: int) -> Agents:
        excluded = int(state.excluded)
        for _ in range(int(state.iteration), stop):
            following = self._iterate(state, next(self._chances))
            # One iteration runs while the next is drawn. A longer queue would delay Ctrl-C.
            state.consensus.block_until_ready()
            state = self._latest = following
            self.iterations += 1
        self.diverged += int(state.excluded) - excluded
        return state

    def _check(self, state: Agents) -> float:
        self._validate(state)
        if self.progress is not None:
            self.progress(self.history[-1], self.recipe)
        return self.history[-1].cost

    def _validate(self, state: Agents) -> None:
        """A later policy is kept unless it is clearly worse; else noise would pick an early, lucky one."""
        costs = np.asarray(self._costs(np.asarray(state.consensus)[None], self._validation), np.float64)[0]
        mean = float(costs.mean()) if np.isfinite(costs).all() else math.inf
        self.history.append(Checkpoint(self.iterations, time.perf_counter() - self.began, mean))
        if mean == math.inf:
            return
        if self._lowest is None or mean < self._lowest.mean():
            self._lowest = costs
        excess = costs - self._lowest
        if excess.mean() <= 3 * excess.std() / math.sqrt(len(excess)):
            self._kept = state.consensus
