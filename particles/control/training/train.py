"""Training a policy from the costs of its rollouts alone."""

import dataclasses
import math
import time

import jax
import numpy as np

from meanfield.runtime.arguments import function, one_of
from meanfield.runtime.checkpoints import Checkpoint, Location
from meanfield.runtime.errors import NumericalError
from meanfield.runtime.files import read_archive
from meanfield.runtime.precision import default_settings
from meanfield.runtime.tracing import tracing_advice
from particles.control.core.recipe import Recipe
from particles.control.core.scoring import require_task
from particles.control.core.task import Task
from particles.control.policies.base import AnyPolicy
from particles.control.policies.names import POLICIES
from particles.control.training.run import OnValidation, Validation
from particles.control.training.trainer import Trainer
from particles.engine.sharding import Devices, mesh_of, writes_files


@dataclasses.dataclass(frozen=True)
class Training:
    """The result of `train`."""

    policy: AnyPolicy
    """The last validated policy that was not clearly worse than the best."""
    recipe: Recipe
    """The settings that were used."""
    history: list[Validation]
    """The learning curve."""
    diverged: int
    """How often an agent lost its weight because its rollouts had no finite cost."""
    interrupted: bool
    """Whether Ctrl-C ended the run."""
    pilot_iterations: int
    """Those of the short runs that measured the units. They come before `history`."""

    @property
    def seconds(self) -> float:
        return self.history[-1].seconds


def train(
    problem: Task,
    *,
    seed: int,
    policy: str | AnyPolicy | None = None,
    method: str = "m-cbo",
    preset: str | None = None,
    double_precision: bool = False,
    devices: Devices = None,
    checkpoint: Location = None,
    progress: bool = True,
    callback: OnValidation = None,
    **settings: object,
) -> Training:
    """Search for the policy of least expected cost, without gradients. Ctrl-C returns the best so far.

    Each agent of a swarm is a policy. An iteration estimates their costs J_i on shared random paths, and moves
    them towards the mean with weights exp(-beta J_i) (Lyu and Chen, ICML 2025). The result does not depend on
    the units of states, actions or costs, unless `policy` is a module or the recipe has units="given".

    Args:
        problem: a control problem.
        seed: selects the starting policy, the agents' noise and the paths.
        policy: a name in `POLICIES`, or an Equinox module `(t, x) -> action` to start from. The default is
            "skip", unless the problem's `recipe` names another.
        method: "m-cbo" or "adam-cbo".
        preset: "paper" for the network, start and optimiser of Lyu and Chen's LQG runs, which take days.
        double_precision: keep the policy's parameters in float64 too, at about half the speed.
        devices: such as `jax.devices()`, to share the agents' rollouts among.
        checkpoint: a file that keeps the run's progress. The same call resumes from it.
        progress: show a progress bar during a long run.
        callback: a function of the latest entry of the history and the recipe, called after each validation.
        settings: fields of `Recipe`, in place of the problem's defaults.

    Returns:
        The policy, the settings used and the learning curve.
    """
    began, problem, mesh = time.perf_counter(), require_task(problem), mesh_of(devices)
    if callable(progress):
        raise TypeError("progress must be True or False; pass a function as callback=.")
    if mesh is not None and not problem.traceable:
        raise ValueError("devices needs a compiled simulator; an Environment runs in Python.")
    is_old = _predates_units(checkpoint)
    recipe = _choose_recipe(problem, policy, preset, settings, is_old=is_old)
    identity = {"method": method, "preset": preset, "seed": seed, "double_precision": double_precision}
    identity |= dataclasses.asdict(recipe)
    if is_old and recipe.units == "given":
        del identity["units"]
    elif (description := problem.describe()) is not None:
        identity["environment"] = description
    module = None if policy is None or isinstance(policy, str) else policy
    task, dtype = problem.with_steps(recipe.steps), np.float64 if double_precision else np.float32
    trainer = Trainer(task, recipe, module, method, preset, seed, dtype, mesh, progress, began)
    in_float32 = module is None and vars(type(problem)).get("simulates_in_float32") and not double_precision
    kept = Checkpoint(checkpoint, writes_files(mesh), problem=problem, **identity)
    with kept, jax.enable_x64(not in_float32), default_settings(), tracing_advice():
        run = trainer.train(kept, callback and function("callback", callback))
    if not run.has_policy:
        raise NumericalError(
            "No policy had a finite cost on every validation path, not even the first. Check the problem's "
            "functions for NaN, or take more steps."
        )
    trained = jax.device_get(run.policy)
    return Training(trained, recipe, run.history, run.diverged, run.interrupted, trainer.pilot_iterations)


def _predates_units(checkpoint: Location) -> bool:
    """Whether release 0.1 began this run, which then goes on with that release's defaults."""
    try:
        return checkpoint is not None and "units" not in read_archive(checkpoint)[0]["settings"]
    except (OSError, ValueError, KeyError, TypeError):
        return False  # There is no such run. If the file is unusable, `Checkpoint` says why.


def _choose_recipe(
    problem: Task,
    policy: str | AnyPolicy | None,
    preset: str | None,
    settings: dict[str, object],
    *,
    is_old: bool,
) -> Recipe:
    name = one_of("policy", policy, POLICIES) if isinstance(policy, str) else None
    is_module = name is None and policy is not None
    recipe = Recipe(name or "mlp") if is_old and type(problem).recipe is Task.recipe else problem.recipe(name)
    if preset is not None:
        one_of("preset", preset, ["paper"])
        if any(settings.get(setting) is not None for setting in ("sigma", "ess", "units")):
            raise ValueError(
                "preset='paper' has its own schedules and units; leave out sigma, ess and units."
            )
        recipe = Recipe(policy=name or "paper", agents=5000, paths=64, steps=20, iterations=500_000)
    if is_module and settings.get("units") == "measured":
        raise ValueError("A module is trained in the units that it is written in; leave out units.")
    if is_old or is_module or preset is not None:
        recipe = recipe.replace(units="given")
    if recipe.policy == "paper":
        recipe = recipe.replace(width=5 * math.prod(problem.observation_shape))
    return recipe.replace(**settings, policy=type(policy).__name__ if is_module else name)
