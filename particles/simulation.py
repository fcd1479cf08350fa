"""Simulation of the N-particle system of any model."""

import math
import operator
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

import jax
import numpy as np

from meanfield import results
from meanfield.arguments import Floats, number, one_of, require_memory, whole_number
from meanfield.compilation import compiled
from meanfield.errors import explaining
from meanfield.laws import Law, checked_law
from meanfield.marching import SAVES_PER_CHUNK, System, advance, joined, march, saved_times
from meanfield.model import Model, measure_of, periods_of, prepared, tracing_advice
from meanfield.monitors import Monitors, Recorder
from meanfield.precision import in_float64
from meanfield.state import State, position, unflatten
from particles.increments import SAMPLERS
from particles.schemes import SCHEMES
from particles.stability import UnstableStep, require_stable
from particles.swarm import Swarm

if TYPE_CHECKING:
    import xarray

COPIES_OF_STATE = 8
MOST_STEPS = 2**32 - 1  # The generator's counter has 32 bits.


class Plan(NamedTuple):
    """A run whose arguments have been checked."""

    swarm: Swarm
    points: State
    stops: Floats
    times: Floats
    settings: dict[str, Any]


@in_float64
def simulate(
    model: Model,
    law: Law,
    *,
    n: int,
    t_end: float,
    dt: float,
    seed: int,
    replicas: int = 1,
    scheme: str = "euler",
    increments: str = "gaussian",
    times: Any = None,
    monitors: Monitors = None,
    batch: int | None = None,
    draws_per_step: int | None = None,
    progress: bool = True,
) -> "xarray.Dataset":
    """Simulate independent replicas of `n` interacting particles that start from `law`.

    Args:
        dt: the longest step; it is shortened so that the run ends at `t_end`.
        scheme: "euler"; "heun" for weak order 2 under additive noise; "semi-implicit" for oscillations.
        increments: "gaussian"; "discrete" for faster ones of the same weak order; "centred" for Gaussian
            ones that sum to zero over the particles.
        times: when to record, snapped to steps; by default 21 even times.
        monitors: functions `(model, t, mu)` by name, recorded beside the model's own.
        batch: each particle feels only a batch of this size, in a fresh random partition at each step.
        draws_per_step: with k, the run follows the Brownian path of the run with step `dt / k`.

    Returns:
        `means`, `variances` and the monitors over `(replica, time, ...)`, and the final `state`.

    >>> import meanfield as mf
    >>> model = mf.MomentumCBO(mf.Quadratic(1), beta=2, m=1, gamma1=1, gamma2=1, sigma=0.5)
    >>> simulate(model, mf.Gaussian([-1, 0], 0.25), n=100, t_end=1, dt=0.01, seed=0).state.shape
    (1, 100, 2)
    """
    plan = planned(
        model, law, n, t_end, dt, seed, replicas, scheme, increments, times, monitors, draws_per_step, batch
    )
    with tracing_advice():
        final, observed = run(plan, plan.swarm, plan.swarm.start(plan.points), progress)
    return labelled(model, law, plan, observed, state=final.points)


def planned(
    model: Model,
    law: Law,
    n: int,
    t_end: float,
    dt: float,
    seed: int,
    replicas: int,
    scheme: str,
    increments: str,
    times: Any,
    monitors: Monitors,
    draws_per_step: int | None,
    batch: int | None = None,
) -> Plan:
    traced = prepared(model, checked_law(law).dim)
    n, replicas = whole_number("n", n), whole_number("replicas", replicas)
    seed = whole_number("seed", seed, at_least=0)
    draws = None if draws_per_step is None else np.asarray(whole_number("draws_per_step", draws_per_step))
    if batch is not None and (batch := whole_number("batch", batch)) > n:
        raise ValueError(f"batch must be at most n = {n}; got {batch}.")
    stepper = SCHEMES[one_of("scheme", scheme, SCHEMES)]
    sampler = SAMPLERS[one_of("increments", increments, SAMPLERS)][stepper.order]
    size = 8 * COPIES_OF_STATE * replicas * n * law.dim
    require_memory(f"n = {n:,} with replicas = {replicas:,}", size, "Use fewer particles or replicas.")
    dt, stops, times = _steps(t_end, dt, times, MOST_STEPS // (draws_per_step or 1))

    rng = np.random.default_rng(seed)
    key_data = rng.integers(2**32, size=(replicas, 2), dtype=np.uint32)
    flat = law.sample(rng, replicas, n).transpose(2, 0, 1)
    points = jax.tree.map(lambda part: part.swapaxes(0, 1), unflatten(model.state, flat))
    recorder, periods = Recorder(model, monitors), periods_of(model, law.dim)
    swarm = Swarm(traced, recorder, np.asarray(dt), key_data, stepper, sampler, periods, draws, batch)
    settings = {"engine": "particles", "n": n, "dt": dt, "seed": seed, "scheme": scheme}
    settings |= {"increments": increments, "draws_per_step": draws_per_step or 1, "batch": batch or n}
    return Plan(swarm, points, stops, times, settings)


def _steps(t_end: float, dt: float, times: Any, most_steps: int) -> tuple[float, Floats, Floats]:
    """The step that ends at `t_end`, the numbers of the steps to save, and their times."""
    t_end, dt = number("t_end", t_end, at_least=0), number("dt", dt, above=0)
    if t_end / dt > most_steps:
        raise ValueError(f"t_end / dt is {t_end / dt:.3g} steps; the limit is {most_steps:.3g}. Increase dt.")
    steps = math.ceil(t_end / dt * (1 - 1e-12))
    dt = t_end / steps if steps else dt
    stops = np.unique(np.rint(saved_times(times, t_end) / dt))
    return dt, stops, np.append(stops[:-1] * t_end / max(steps, 1), t_end)


def run(plan: Plan, system: System, state: Any, progress: bool) -> tuple[Any, dict[str, Floats]]:
    """The final state, and the observations over `(replica, time, ...)`."""
    replicas, _, n = position(plan.points).shape
    # Until a chunk has been timed, assume the worst: every pair of particles interacts.
    budget = min(2000, 2e8 / (replicas * n * (n + 100) * len(plan.swarm.periods)))
    chunks = []
    for chunk in march(system, state, plan.stops, budget=budget, progress=progress):
        chunks.append(chunk.saved)
        if not _is_finite(chunk.latest):
            _explain_failure(plan.swarm, system, chunk.before)
        state = chunk.after
    observed = joined(chunks)
    scheme = plan.swarm.scheme
    turns = len(jax.tree.leaves(plan.points)) if scheme.in_turn else 1
    require_stable(observed.pop("jacobians"), plan.stops, float(plan.swarm.dt), scheme.order, turns)
    if any(np.isnan(values).any() for values in observed.values()):
        _explain_fields(plan.swarm, state)
    return state, {name: values.swapaxes(0, 1) for name, values in observed.items()}


def labelled(
    model: Model, law: Law, plan: Plan, observed: dict[str, Floats], **clouds: State
) -> "xarray.Dataset":
    final = {
        name: (
            ("replica", "particle", "component"),
            np.concatenate(jax.tree.leaves(points), 1).swapaxes(1, 2),
        )
        for name, points in clouds.items()
    }
    return results.dataset(
        model, law, plan.times, observed, plan.settings, leading=("replica", "time"), final=final
    )


def _is_finite(observation: Mapping[str, Any]) -> bool:
    return bool(np.isfinite(observation["variances"]).all())


def _explain_failure(swarm: Swarm, system: System, state: Any) -> NoReturn:
    """Repeat a failed chunk one step at a time, and say what went wrong at the first bad one."""
    while True:
        after, rows, _ = compiled(advance, system)(state, np.full(SAVES_PER_CHUNK, np.inf), np.array([1, 1]))
        if not _is_finite({"variances": np.asarray(rows["variances"])[0]}):
            break
        state = after
    largest = max(float(np.abs(part).max()) for part in jax.tree.leaves(state.points))
    if largest < 1e30:
        _explain_fields(swarm, state)
    raise UnstableStep(
        f"The state overflowed or became NaN at t = {float(after.clock * swarm.dt):.6g}, from values up to "
        f"{largest:.3g}. Reduce dt = {float(swarm.dt):g}, and check that drift and noise are defined there."
    )


def _explain_fields(swarm: Swarm, state: Any) -> None:
    """Raise whatever a replica's field refuses to compute."""
    with explaining(float(state.clock * swarm.dt)):
        for replica in range(len(position(state.points))):
            points = jax.tree.map(operator.itemgetter(replica), state.points)
            swarm.model.field(jax.tree.map(lambda part: part[:, 0], points), measure_of(swarm.model, points))
