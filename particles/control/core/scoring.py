"""The cost of a policy on fresh paths, in double precision and with a standard error."""

import dataclasses
import math
from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from meanfield.runtime.arguments import Floats, finite_array, number, whole_number
from meanfield.runtime.compilation import compiled
from meanfield.runtime.errors import NumericalError
from meanfield.runtime.precision import in_float64
from meanfield.runtime.tracing import tracing_advice, with_traced_numbers
from particles.control.core.problem import ControlledSDE, Draws, Problem, rollout
from particles.control.core.task import Task
from particles.control.policies.base import AnyPolicy, stack_one

#: A batch of paths holds about this many numbers, which bounds memory and lets Ctrl-C in.
BATCH_NUMBERS = 2**21
MAX_PATHS = 10**8
SCORING, TRAINING, PILOTS = 0, 1, 2


@dataclasses.dataclass(frozen=True)
class Score:
    """A Monte Carlo estimate of a policy's expected cost.

    Attributes:
        cost: the mean over the paths. For an episodic task, the mean return is minus this.
        standard_error: the costs' standard deviation over sqrt(paths). It leaves out the time step's error.
        paths: how many paths were simulated.
        steps: the steps of each.
    """

    cost: float
    standard_error: float
    paths: int
    steps: int


def make_generator(seed: int, purpose: int = SCORING) -> np.random.Generator:
    """Training and scoring never share a path, even under one seed."""
    return np.random.default_rng([purpose, whole_number("seed", seed, at_least=0)])


@in_float64
def score(
    problem: Task,
    policy: AnyPolicy,
    *,
    seed: int,
    paths: int = 1000,
    standard_error: float | None = None,
    steps: int | None = None,
    t: float = 0,
) -> Score:
    """The mean cost of `policy` on `paths` fresh paths, or on as many more as `standard_error` needs.

    Args:
        problem: a control problem.
        policy: a function `(t, x) -> action` that JAX can trace.
        seed: selects the paths. No seed gives paths that training used.
        paths: the least number of paths.
        standard_error: the largest standard error to accept.
        steps: the steps of a path, by default the problem's own.
        t: the time at which the paths of an SDE start.

    Returns:
        The mean cost and its standard error.

    >>> from particles.control import LQG
    >>> idle = score(LQG(2, steps=1), lambda t, x: 0 * x, seed=0, standard_error=0.01)
    >>> abs(idle.cost - LQG(2).idle_cost()) < 4 * idle.standard_error
    True
    """
    problem, paths = require_task(problem).with_steps(steps), whole_number("paths", paths, at_least=2)
    target = math.inf if standard_error is None else number("standard_error", standard_error, above=0)
    check_policy(problem, policy)
    sample = _sample_costs(problem, policy, _start_time(problem, t), paths, make_generator(seed))
    batches, wanted = [_require_finite(next(sample))], paths
    while wanted <= MAX_PATHS:
        while len(batches) * len(batches[0]) < wanted:
            batches.append(_require_finite(next(sample)))
        costs = np.concatenate(batches)[:wanted]
        error = float(costs.std(ddof=1)) / math.sqrt(wanted)
        if error <= target:
            return Score(float(costs.mean()), error, wanted, problem.steps)
        wanted = math.ceil(1.05 * wanted * (error / target) ** 2)
    raise ValueError(
        f"The score would need {wanted:.2g} paths and the limit is {MAX_PATHS:.0g}. "
        "Ask for fewer paths or a larger standard_error."
    )


@in_float64
def trajectories(problem: Problem, policy: AnyPolicy, *, seed: int, paths: int = 100) -> Floats:
    """Simulate fresh paths under a policy.

    Args:
        problem, policy, seed: as for `score`; the problem must not be an `Environment`.
        paths: how many.

    Returns:
        The states, of shape `(path, step + 1, *state)`.
    """
    check_policy(problem, policy)
    states = compiled(_states, (with_traced_numbers(problem), policy))(_draw_one_batch(problem, seed, paths))
    return np.moveaxis(_require_finite(states), -1, 0)


@in_float64
def costs_to_go(
    problem: Problem, policy: AnyPolicy, t: float, states: ArrayLike, *, seed: int, paths: int = 1000
) -> Floats:
    """Estimate u(t, x) = E[cost from time t on | state x at t] under a policy.

    Args:
        problem, policy, seed: as for `score`; the problem must not be an `Environment`.
        t: the starting time.
        states: the starting states, of shape `(n, *state)`.
        paths: how many paths leave each state. All states share their noise, so differences are accurate.

    Returns:
        The `n` mean costs.
    """
    check_policy(problem, policy)
    states, start = finite_array("states", states), _start_time(problem, t)
    if states.shape[1:] != problem.state_shape:
        raise ValueError(f"states must have shape (n, *{problem.state_shape}); got {states.shape}.")
    draws = _draw_one_batch(problem, seed, paths)
    costs = compiled(_costs, (with_traced_numbers(problem), policy), network=True)
    starts = (np.broadcast_to(x[..., None], draws.starts.shape) for x in states)
    return np.array([_require_finite(costs(draws._replace(starts=x), start)).mean() for x in starts])


def require_task(problem: object) -> Task:
    if not isinstance(problem, Task):
        raise TypeError(
            f"problem must be a control problem such as LQG(dim=2); got {problem!r}. Build your own with "
            "from_dynamics, from_step or Environment."
        )
    return problem


def check_policy(problem: Task, policy: object) -> None:
    """Refuse a policy whose actions would only broadcast against the problem's."""
    if not callable(policy):
        raise TypeError(f"policy must be a function (t, x) -> action, such as result.policy; got {policy!r}.")
    with tracing_advice():
        shape = jax.eval_shape(
            lambda t, x: jnp.atleast_1d(jnp.asarray(policy(t, x))), 0.0, np.zeros(problem.observation_shape)
        ).shape
    if shape != problem.action_shape:
        raise ValueError(f"policy must return an action of shape {problem.action_shape}; got shape {shape}.")


def _start_time(problem: Task, t: float) -> Floats:
    if not 0 <= number("t", t) <= (problem.t_end if isinstance(problem, ControlledSDE) else 0):
        raise ValueError(f"t must lie between 0 and t_end, and be 0 unless the problem is an SDE; got {t!r}.")
    return np.asarray(t, np.float64).reshape(())


def _sample_costs(
    problem: Task, policy: AnyPolicy, t: Floats, paths: int, rng: np.random.Generator
) -> Iterator[Array | Floats]:
    """An endless sequence of the costs of further batches of paths."""
    if not isinstance(problem, Problem):
        return (
            problem.costs(stack_one(policy), seeds)[0] for seeds in problem.draw_batches(rng, min(paths, 250))
        )
    fitting = int(np.clip(BATCH_NUMBERS // (problem.steps * math.prod(problem.state_shape)), 8, 4096))
    costs = compiled(_costs, (with_traced_numbers(problem), policy), network=True)
    # A power of two fills the processor's vectors.
    return (costs(draws, t) for draws in problem.draw_batches(rng, 2 ** int(math.log2(fitting))))


def _draw_one_batch(problem: Problem, seed: int, paths: int) -> Draws:
    if not isinstance(problem, Problem):
        raise TypeError(f"problem must have a compiled simulator; got {type(problem).__name__}.")
    return next(problem.draw_batches(make_generator(seed), whole_number("paths", paths)))


def _costs(system: tuple[Problem, AnyPolicy], draws: Draws, t: Array) -> Array:
    paths = rollout(*system, draws, t)
    return paths.cost - paths.control_variate


def _states(system: tuple[Problem, AnyPolicy], draws: Draws) -> Array:
    return rollout(*system, draws).states


def _require_finite(values: ArrayLike) -> Floats:
    values = np.asarray(values, np.float64)
    if not np.isfinite(values).all():
        raise NumericalError("A path diverged under this policy, so it has no finite cost. Try more steps.")
    return values
