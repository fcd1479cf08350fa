"""Training a policy from the costs of its rollouts alone."""

import dataclasses
import math
import time
from collections.abc import Callable

import equinox as eqx
import jax
import numpy as np

from meanfield.runtime.arguments import Floats, one_of, require_memory
from meanfield.runtime.checkpoints import Checkpoint, Location
from meanfield.runtime.compilation import compiled
from meanfield.runtime.precision import default_settings
from meanfield.runtime.tracing import tracing_advice, with_traced_numbers
from particles import optimize
from particles.control.core.recipe import Recipe
from particles.control.core.scoring import TRAINING, check_policy, make_generator, require_task
from particles.control.core.task import Task
from particles.control.policies.base import AnyPolicy, Signature
from particles.control.policies.names import POLICIES
from particles.control.training.run import OnValidation, Run, Validation
from particles.control.training.search import Search, flatten_parameters
from particles.engine.increments import two_point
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
    progress: OnValidation = None,
    **settings: object,
) -> Training:
    """Search for the policy of least expected cost, without gradients. Ctrl-C returns the best so far.

    Each agent of a swarm is a policy. An iteration estimates their costs J_i on shared random paths, and moves
    them towards the mean with weights exp(-beta J_i) (Lyu and Chen, ICML 2025).

    Args:
        problem: a control problem.
        seed: selects the starting policy, the agents' noise and the paths.
        policy: a name in `POLICIES`, or an Equinox module `(t, x) -> action` to start from. The default is
            "mlp", unless the problem's `recipe` names another.
        method: "m-cbo" or "adam-cbo".
        preset: "paper" for the network, start and optimiser of Lyu and Chen's LQG runs, which take days.
        double_precision: train in float64, at about half the speed. Scoring always uses it.
        devices: such as `jax.devices()`, to share the agents' rollouts among.
        checkpoint: a file that keeps the run's progress. The same call resumes from it.
        progress: called after each validation.
        settings: fields of `Recipe`, in place of the problem's defaults.

    Returns:
        The policy, the settings used and the learning curve.
    """
    began, recipe = time.perf_counter(), _choose_recipe(require_task(problem), policy, preset, settings)
    if devices is not None and not problem.traceable:
        raise ValueError("devices needs a compiled simulator; an Environment runs in Python.")
    identity = {"method": method, "preset": preset, "seed": seed, "double_precision": double_precision}
    mesh = mesh_of(devices)
    kept = Checkpoint(
        checkpoint, writes_files(mesh), problem=problem, **identity, **dataclasses.asdict(recipe)
    )
    with kept, jax.enable_x64(double_precision), default_settings(), tracing_advice():
        task, rng = problem.with_steps(recipe.steps), make_generator(seed, TRAINING)
        optimizer = _make_optimizer(recipe, method, preset)
        build = _make_builder(task, policy, recipe, rng)
        search = Search(with_traced_numbers(task), optimizer, build(), mesh)
        starts = _start_swarms(search, build, recipe, rng, apart=preset is not None)
        run = Run(search, recipe, rng, began, progress, kept)
        trained = jax.device_get(eqx.filter_jit(search.policy)(run.complete(starts)))
    return Training(trained, recipe, run.history, run.diverged, run.interrupted)


def _choose_recipe(
    problem: Task, policy: str | AnyPolicy | None, preset: str | None, settings: dict[str, object]
) -> Recipe:
    name = one_of("policy", policy, POLICIES) if isinstance(policy, str) else None
    recipe = problem.recipe(name)
    if preset is not None:
        one_of("preset", preset, ["paper"])
        if settings.get("sigma") is not None or settings.get("ess") is not None:
            raise ValueError("preset='paper' has its own schedules; leave out sigma and ess.")
        recipe = Recipe(policy=name or "paper", agents=5000, paths=64, steps=20, iterations=500_000)
    if recipe.policy == "paper":
        recipe = recipe.replace(width=5 * math.prod(problem.observation_shape))
    return recipe.replace(**settings, policy=name if policy is None or name else type(policy).__name__)


def _start_swarms(
    search: Search, build: Callable[[], AnyPolicy], recipe: Recipe, rng: np.random.Generator, *, apart: bool
) -> list[optimize.Agents]:
    """The paper draws every agent `apart`. Ours scatter about one draw, which trains far faster."""
    width = math.prod(search.task.observation_shape) + recipe.width
    per_agent = recipe.starts * flatten_parameters(search.template).size + recipe.paths * width
    require_memory("The swarm", 64 * recipe.agents * per_agent, "Use fewer agents or paths.")
    check_policy(search.task, search.template)

    def parameters() -> Floats:
        if apart:
            return np.stack([flatten_parameters(build()) for _ in range(recipe.agents)])
        return flatten_parameters(build())

    start = compiled(Search.start, search)
    return [start(rng.integers(2**32, size=2, dtype=np.uint32), parameters()) for _ in range(recipe.starts)]


def _make_optimizer(recipe: Recipe, method: str, preset: str | None) -> optimize.Optimizer:
    if preset is None:
        optimizer = optimize.annealed(
            method,
            recipe.iterations,
            agents=recipe.agents,
            sigma=recipe.sigma,
            share=recipe.ess,
            noise=two_point,
        )
    else:
        optimizer = optimize.paper(method, agents=recipe.agents)
    optimizer.validate()
    return with_traced_numbers(optimizer)


def _make_builder(
    task: Task, policy: str | AnyPolicy | None, recipe: Recipe, rng: np.random.Generator
) -> Callable[[], AnyPolicy]:
    if not (policy is None or isinstance(policy, str)):
        return lambda: policy
    seen = task.idle_observations(next(task.draw_batches(rng, 32)))
    size = np.sqrt(np.mean(np.where(np.isfinite(seen), seen, 0) ** 2, axis=0)).ravel()
    # Powers of two, so that coordinates which play the same part get the same scale despite sampling error.
    scale = 2 ** np.round(np.log2(np.maximum(size, 1)))
    t_end = math.inf if task.episodic else float(task.t_end)
    signature = Signature(
        task.observation_shape, task.action_shape, t_end, tuple(scale.tolist()), recipe.width
    )
    return lambda: POLICIES[recipe.policy](signature, rng)
