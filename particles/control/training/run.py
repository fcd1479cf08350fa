"""One training run: it advances a search, and keeps the best policy even if Ctrl-C stops it."""

import dataclasses
import json
import math
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import numpy as np
from jax import Array

from meanfield.runtime.arguments import Floats
from meanfield.runtime.checkpoints import Checkpoint
from meanfield.runtime.errors import NumericalError
from particles.control.core.recipe import Recipe
from particles.control.training.search import Search
from particles.engine import sharding
from particles.optimize import Agents

VALIDATIONS = 20


class Validation(NamedTuple):
    """One point of a learning curve."""

    iteration: int
    """All so far, with those of the starts that were dropped."""
    seconds: float
    cost: float
    """Of the consensus, on validation paths and the training grid. `score` gives an unbiased figure."""


OnValidation = Callable[[Validation, Recipe], object] | None


class Run:
    """Validations fall on fixed iterations, so the result does not depend on the machine's speed."""

    def __init__(
        self,
        search: Search,
        recipe: Recipe,
        rng: np.random.Generator,
        began: float,
        progress: OnValidation,
        checkpoint: Checkpoint,
    ) -> None:
        self.search, self.recipe, self.began, self.progress = search, recipe, began, progress
        self.history: list[Validation] = []
        self.interrupted = False
        self._rng, self._checkpoint = rng, checkpoint
        self._iterate, self._costs = search.bind(Search.iterate), search.bind(Search.costs)
        self._validation = next(search.task.draw_batches(rng, recipe.validation_paths))
        self._batches = search.task.draw_batches(rng, recipe.paths)
        self._swarms: list[Agents] = []
        # The parameters to return and the lowest validation costs so far. Empty until a cost is finite.
        self._chosen, self._lowest = np.empty(0), np.empty(0)

    @property
    def diverged(self) -> int:
        return sum(int(swarm.excluded) for swarm in self._swarms)

    def complete(self, starts: Sequence[Agents]) -> Floats:
        """Try each start, go on with the best, and return the parameters to keep."""
        self._swarms, self._start, index = list(starts), np.asarray(starts[0].consensus), 0
        if self.search.task.traceable:
            alone = dataclasses.replace(self.search, mesh=None)
            self._checkpoint.require_program(Search.costs, alone, self._start[None], self._validation)
        if self._checkpoint.arrays:
            self._resume()
        try:
            for tried, stop in self._plan_validations()[len(self.history) :]:
                index = self._best_start() if tried is None else tried
                self._advance(index, stop)
                self._validate(index)
                if self.progress is not None:
                    self.progress(self.history[-1], self.recipe)
            self._write_checkpoint()
        except KeyboardInterrupt:
            self.interrupted = True
            self._validate(index)
        if not self._chosen.size:
            raise NumericalError(
                "No policy had a finite cost on every validation path, not even the first. Check the "
                "problem's functions for NaN, or take more steps."
            )
        return self._chosen

    def _plan_validations(self) -> list[tuple[int | None, int]]:
        """For each validation, which swarm to advance (None for the best after the trials), and how far."""
        count = len(self._swarms)
        trials = [(index, self.recipe.trial) for index in range(count)] if count > 1 else []
        stops = np.unique(np.linspace(0, self.recipe.iterations, VALIDATIONS + 1).astype(int)).tolist()
        return [(0, 0), *trials, *((None, stop) for stop in stops if stop > self.recipe.trial * (count > 1))]

    def _best_start(self) -> int:
        trials = self.history[1 : 1 + len(self._swarms)]
        return int(np.argmin([trial.cost for trial in trials] or [0]))

    def _advance(self, index: int, stop: int) -> None:
        for _ in range(int(self._swarms[index].iteration), stop):
            following = self._iterate(self._swarms[index], next(self._batches))
            # One iteration runs while the next is drawn. A longer queue would delay Ctrl-C.
            jax.block_until_ready(self._swarms[index].consensus)
            self._swarms[index] = following
            if self._checkpoint.path and sharding.agreed(self.search.mesh, self._checkpoint.is_due()):
                self._write_checkpoint()

    def _validate(self, index: int) -> None:
        """Choose the latest policy unless it is 3 standard errors worse than the best, which may be lucky."""
        parameters = np.asarray(self._swarms[index].consensus)
        costs = self._validation_costs(parameters).astype(np.float64)
        mean = float(costs.mean()) if np.isfinite(costs).all() else math.inf
        iterations = sum(int(swarm.iteration) for swarm in self._swarms)
        self.history.append(Validation(iterations, time.perf_counter() - self.began, mean))
        if mean == math.inf:
            return
        if not self._lowest.size or mean < self._lowest.mean():
            self._lowest = costs
        excess = costs - self._lowest
        if excess.mean() <= 3 * excess.std() / math.sqrt(len(excess)):
            self._chosen = parameters

    def _validation_costs(self, parameters: Array | Floats) -> Floats:
        return np.asarray(self._costs(np.asarray(parameters)[None], self._validation))[0]

    def _probe(self) -> Floats:
        """Costs that a resumed run must reproduce. An Environment may be slow or not repeat itself: it has none."""
        return (
            self._validation_costs(self._swarms[0].consensus) if self.search.task.traceable else np.empty(0)
        )

    def _write_checkpoint(self) -> None:
        if not self._checkpoint.path:
            return
        progress = {"swarms": self._swarms, "history": np.array(self.history), "probe": self._probe()}
        if sharding.writes_files(self.search.mesh):
            rng = json.dumps(self._rng.bit_generator.state)
            self._checkpoint.write(
                **progress, start=self._start, kept=self._chosen, lowest=self._lowest, rng=rng
            )

    def _resume(self) -> None:
        stored = self._checkpoint.arrays
        self._checkpoint.confirm("start", self._start)
        self._swarms = self._checkpoint.restore("swarms", self._swarms)
        self._checkpoint.confirm("probe", self._probe())
        self._chosen, self._lowest = stored["kept"], stored["lowest"]
        self._rng.bit_generator.state = json.loads(stored["rng"].item())
        self.history = [Validation(int(count), *rest) for count, *rest in stored["history"].tolist()]
        self.began -= self.history[-1].seconds
