"""The stages of a training: short pilot runs that settle the units, then the run that counts."""

import dataclasses
import itertools
import math
from collections.abc import Callable
from typing import cast

import numpy as np
from jax.sharding import Mesh

from meanfield.runtime.arguments import Floats, require_memory
from meanfield.runtime.checkpoints import Checkpoint
from meanfield.runtime.compilation import compiled
from meanfield.runtime.marching import progress_bar
from meanfield.runtime.tracing import with_traced_numbers
from particles import optimize
from particles.control.core.recipe import Recipe
from particles.control.core.scoring import PILOTS, TRAINING, check_policy, make_generator
from particles.control.core.task import Task
from particles.control.policies.base import AnyPolicy, Policy, Signature
from particles.control.policies.names import POLICIES
from particles.control.policies.units import Rescaled, Units
from particles.control.training.calibration import choose_input_scale, guess_units, refine_units
from particles.control.training.run import OnValidation, Run, is_clearly_worse
from particles.control.training.search import Search, flatten_parameters
from particles.engine.increments import two_point

MOST_PILOTS = 5
#: The most paths on which sizes are measured.
MEASURED_PATHS = 32
#: Units that a pilot run changes by less than this factor have settled.
SETTLED = 2
#: The factor by which the unit of actions changes after a pilot run that fails.
LEAP = 8

#: Draws another starting policy.
Builder = Callable[[], AnyPolicy]


@dataclasses.dataclass
class Trainer:
    """The checked arguments of one call of `train`.

    Attributes:
        module: the user's own policy to start from, or None for the one that `recipe` names.
        dtype: that of the parameters.
        began: when the call began, by `time.perf_counter`.
    """

    task: Task
    recipe: Recipe
    module: AnyPolicy | None
    method: str
    preset: str | None
    seed: int
    dtype: type[np.floating]
    mesh: Mesh | None
    progress: bool
    began: float
    pilot_iterations: int = 0

    def train(self, checkpoint: Checkpoint, callback: OnValidation) -> Run:
        """The finished run; after Ctrl-C among the pilots, the best of those."""
        rng, optimizer = make_generator(self.seed, TRAINING), self._make_optimizer(self.recipe)
        self._require_memory(parameters=0)
        start: Floats | None = None
        if self.module is not None:
            build = _always(self.module)
        elif self.recipe.units == "given":
            scale = choose_input_scale(
                with_traced_numbers(self.task), next(self.task.draw_batches(rng, MEASURED_PATHS))
            )
            build = self._make_builder(rng, scale)
        else:
            self._make_builder(make_generator(self.seed, PILOTS))()  # A policy that does not fit says so now.
            if checkpoint.arrays:
                units, start = (
                    checkpoint.restore("units", Units(*np.ones((3, 1)))),
                    checkpoint.arrays["start"],
                )
            else:
                units, pilot = self._measure_units()
                if pilot is not None and pilot.interrupted:
                    return pilot
                if pilot is not None and pilot.history[0].cost == math.inf:
                    # Without control the paths diverge, and short moves might never find a way to hold them.
                    units, start = cast(Rescaled, pilot.policy).units, flatten_parameters(pilot.policy)
            build = _in_units(self._make_builder(rng), units)
        return self._run(build, self.recipe, optimizer, rng, checkpoint, callback, "Training", start)

    def _measure_units(self) -> tuple[Units, Run | None]:
        """Guess units; then train briefly and measure them under the result, for as long as that helps.

        Also returns the best pilot run. All pilots share their paths, so their costs compare closely.
        """
        task, kind, best = with_traced_numbers(self.task), POLICIES[self.recipe.policy], None
        # A Gymnasium episode is slow, so measure on no more of them than an agent gets.
        paths = MEASURED_PATHS if task.traceable else min(MEASURED_PATHS, self.recipe.paths)

        def draw(task: Task) -> object:
            return next(task.draw_batches(make_generator(self.seed, PILOTS), paths))

        units = guess_units(task, kind, draw)
        if (recipe := self.recipe.pilot()) is None:
            return units, None
        for _ in range(MOST_PILOTS):
            rng, optimizer = make_generator(self.seed, PILOTS), self._make_optimizer(recipe)
            build = _in_units(self._make_builder(rng), units)
            pilot = self._run(build, recipe, optimizer, rng, Checkpoint(None), None, "Measuring units")
            self.pilot_iterations += pilot.history[-1].iteration
            if pilot.interrupted:
                best = best or pilot
                best.interrupted = True
                break
            if pilot.went_astray or not pilot.has_policy:
                # The swarm ended above its start, so push less; or no path stayed finite, so push harder.
                units = dataclasses.replace(
                    units, action=units.action * (1 / LEAP if pilot.has_policy else LEAP)
                )
                if best is None:
                    continue
                break
            if best is not None and not is_clearly_worse(best.costs, pilot.costs):
                break
            best = pilot
            units, before = refine_units(task, kind, draw(task), pilot.policy, units), units
            if units.distance(before) < SETTLED:
                break
        return units, best

    def _run(
        self,
        build: Builder,
        recipe: Recipe,
        optimizer: optimize.Optimizer,
        rng: np.random.Generator,
        checkpoint: Checkpoint,
        callback: OnValidation,
        label: str,
        start: Floats | None = None,
    ) -> Run:
        """`start` replaces the parameters of the first swarm."""
        search = Search(with_traced_numbers(self.task), optimizer, build(), self.mesh)
        self._require_memory(flatten_parameters(search.template).size)
        check_policy(search.task, search.template)
        draws = [
            (rng.integers(2**32, size=2, dtype=np.uint32), self._draw_parameters(build))
            for _ in range(recipe.starts)
        ]
        if start is not None:
            draws[0] = draws[0][0], start.astype(self.dtype)
        swarms = list(itertools.starmap(compiled(Search.start, search), draws))
        with progress_bar(self.progress, label) as show:
            run = Run(search, recipe, rng, self.began, checkpoint, callback, show)
            run.complete(swarms)
        return run

    def _draw_parameters(self, build: Builder) -> Floats:
        """The paper draws every agent independently. Ours scatter about one draw, which trains far faster."""
        if self.preset is None:
            return flatten_parameters(build()).astype(self.dtype)
        return np.array([flatten_parameters(build()) for _ in range(self.recipe.agents)], self.dtype)

    def _make_builder(
        self, rng: np.random.Generator, scale: tuple[float, ...] | None = None
    ) -> Callable[[], Policy]:
        task, shape = self.task, self.task.observation_shape
        t_end = math.inf if task.episodic else float(task.t_end)
        signature = Signature(
            shape, task.action_shape, t_end, scale or (1.0,) * math.prod(shape), self.recipe.width
        )
        return lambda: POLICIES[self.recipe.policy](signature, rng)

    def _make_optimizer(self, recipe: Recipe) -> optimize.Optimizer:
        if self.preset is None:
            optimizer = optimize.annealed(
                self.method,
                recipe.iterations,
                agents=recipe.agents,
                sigma=recipe.sigma,
                share=recipe.ess,
                noise=two_point,
            )
        else:
            optimizer = optimize.paper(self.method, agents=recipe.agents)
        optimizer.validate()
        return with_traced_numbers(optimizer)

    def _require_memory(self, parameters: int) -> None:
        recipe = self.recipe
        width = math.prod(self.task.observation_shape) + recipe.width
        per_agent = recipe.starts * parameters + recipe.paths * width
        require_memory("The swarm", 64 * recipe.agents * per_agent, "Use fewer agents or paths.")


def _always(module: AnyPolicy) -> Builder:
    return lambda: module


def _in_units(build: Callable[[], Policy], units: Units) -> Builder:
    return lambda: Rescaled(build(), units)
