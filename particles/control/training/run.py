"""One training run: it advances a search, and keeps the best policy even if Ctrl-C stops it."""

import dataclasses
import functools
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
from particles.control.core.recipe import Recipe
from particles.control.policies.base import AnyPolicy
from particles.control.policies.units import Rescaled
from particles.control.training.search import Search, bind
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


def is_clearly_worse(costs: Floats, others: Floats) -> bool:
    """Whether the mean of `costs` exceeds that of `others`, on the same paths, by three standard errors.

    The error leaves out the extreme hundredth on either side. Otherwise one ruinous path would raise the error
    as much as the mean, and never count.
    """
    excess = costs - others
    excess = excess / (np.abs(excess).max() or 1)  # Lest the squares overflow.
    deviation = np.clip(excess, *np.quantile(excess, [0.01, 0.99])).std()
    return bool(excess.mean() > 3 * deviation / math.sqrt(len(excess)))


class Run:
    """Validations fall on fixed iterations, so the result does not depend on the machine's speed."""

    def __init__(
        self,
        search: Search,
        recipe: Recipe,
        rng: np.random.Generator,
        began: float,
        checkpoint: Checkpoint,
        callback: OnValidation,
        show: Callable[[float], None],
    ) -> None:
        self.search, self.recipe, self.began = search, recipe, began
        self._callback, self._show = callback, show
        self.history: list[Validation] = []
        self.interrupted = False
        self._rng, self._checkpoint = rng, checkpoint
        self._iterate = bind(Search.iterate, search, traceable=search.task.traceable, network=True)
        self._costs = bind(Search.costs, search, traceable=search.task.traceable, network=True)
        self._validation = next(search.task.draw_batches(rng, recipe.validation_paths))
        self._batches = search.task.draw_batches(rng, recipe.paths)
        self._swarms: list[Agents] = []
        # The parameters to return and the lowest validation costs so far. Empty until a cost is finite.
        self._chosen, self._lowest = np.empty(0), np.empty(0)

    @property
    def diverged(self) -> int:
        return sum(int(swarm.excluded) for swarm in self._swarms)

    @functools.cached_property
    def policy(self) -> AnyPolicy:
        """The last validated policy that was not clearly worse than the best."""
        return self.search.policy(self._chosen)

    @functools.cached_property
    def costs(self) -> Floats:
        """Those of `policy` on the validation paths."""
        return self._validation_costs(self._chosen).astype(np.float64)

    @property
    def has_policy(self) -> bool:
        """Whether any policy had a finite cost on every validation path."""
        return bool(self._chosen.size)

    @property
    def went_astray(self) -> bool:
        """Whether the latest validation is worse than the first."""
        return self.history[-1].cost > self.history[0].cost

    def complete(self, starts: Sequence[Agents]) -> None:
        """Try each start, and go on with the best."""
        self._swarms, self._start, index = list(starts), np.asarray(starts[0].consensus), 0
        if self.search.task.traceable:
            alone = dataclasses.replace(self.search, mesh=None)
            self._checkpoint.require_program(Search.costs, alone, self._start[None], self._validation)
        self._replay = self.search.task.replay() if self._checkpoint.path else ()
        if self._checkpoint.arrays:
            self._resume()
        try:
            for tried, stop in self._plan_validations()[len(self.history) :]:
                index = self._best_start() if tried is None else tried
                self._advance(index, stop)
                self._validate(index)
                if self._callback is not None:
                    self._callback(self.history[-1], self.recipe)
            self._write_checkpoint()
        except KeyboardInterrupt:
            self.interrupted = True
            self._validate(index)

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
        first = int(self._swarms[index].iteration)
        of_others = sum(int(swarm.iteration) for swarm in self._swarms) - first
        for iteration in range(first, stop):
            following = self._iterate(self._swarms[index], next(self._batches))
            # One iteration runs while the next is drawn. A longer queue would delay Ctrl-C.
            jax.block_until_ready(self._swarms[index].consensus)
            self._swarms[index] = following
            self._show((of_others + iteration) / self.recipe.total_iterations)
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
        if not is_clearly_worse(costs, self._lowest):
            self._chosen = parameters

    def _validation_costs(self, parameters: Array | Floats) -> Floats:
        return np.asarray(self._costs(np.asarray(parameters)[None], self._validation))[0]

    def _probe(self) -> Floats:
        """Costs that a resumed run must reproduce. An Environment is slow, and has its `replay` instead."""
        return (
            self._validation_costs(self._swarms[0].consensus) if self.search.task.traceable else np.empty(0)
        )

    def _write_checkpoint(self) -> None:
        if not self._checkpoint.path:
            return
        progress = {"swarms": self._swarms, "history": np.array(self.history), "probe": self._probe()}
        identity = {
            "replay": self._replay,
            "units": template.units if isinstance(template := self.search.template, Rescaled) else None,
        }
        if sharding.writes_files(self.search.mesh):
            rng = json.dumps(self._rng.bit_generator.state)
            self._checkpoint.write(
                **progress, **identity, start=self._start, kept=self._chosen, lowest=self._lowest, rng=rng
            )

    def _resume(self) -> None:
        stored = self._checkpoint.arrays
        self._checkpoint.confirm("start", self._start)
        if "replay/0" in stored:
            self._checkpoint.confirm("replay", self._replay)
        self._swarms = self._checkpoint.restore("swarms", self._swarms)
        self._checkpoint.confirm("probe", self._probe())
        self._chosen, self._lowest = stored["kept"], stored["lowest"]
        self._rng.bit_generator.state = json.loads(stored["rng"].item())
        self.history = [Validation(int(count), *rest) for count, *rest in stored["history"].tolist()]
        self.began -= self.history[-1].seconds
