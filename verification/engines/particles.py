"""Replicas of the N-particle system as an engine: for its limit, or for that very system."""

import dataclasses
import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

import meanfield as mf
from meanfield.analysis.forcing import find_forcing
from meanfield.core.cloud import Probe
from meanfield.core.model import all_coefficients, field_reads, kinds_of, measure_of, probe_at, refusal_of
from meanfield.core.species import sizes_of
from meanfield.core.state import at_each, unflatten
from meanfield.core.terms import CommonNoise, Update
from meanfield.runtime.arguments import Floats
from meanfield.runtime.precision import in_float64
from meanfield.runtime.structure import operation_count
from meanfield.runtime.tracing import tracing_advice
from particles.engine.schemes import Euler, Scheme, find_scheme
from verification.core.experiment import Doubt, Engine, Record, Run
from verification.engines.clouds import FIRST_SIZES, FIRST_STEPS, Clouds, CouplingError, Sampled, coupling_in
from verification.engines.sampling_limits import first_doubt, rare_events
from verification.statistics.error_bars import Twin

FEWEST_REPLICAS, MOST_REPLICAS = 32, 4096
"""Of a batch, where the law is random and the replicas do not draw together."""
RANDOM_LAW_REPLICAS = 128
LEAST_COST = 0.02
"""Seconds, for setting up a run however short."""


class Iteration(Euler):
    """Euler's step as the subject of a claim. If it amplifies a mode, that is a result and no fault."""

    def excess_growth(self, matrices: Floats, parts: int) -> Floats:
        return np.zeros(matrices.shape[:-2])


@dataclasses.dataclass(frozen=True)
class Particles(Engine[Clouds]):
    """`particles.simulate`: any model, in any dimension, with sampling error and a bias from N and the step.

    Args:
        scheme: as in `particles.simulate`; by default Heun's, and Euler's for a claim about a given step.
        batch: each particle feels only a random batch of this size. That is another system, with another limit.
    """

    scheme: str | Scheme | None = None
    batch: int | None = None

    name = "particles"
    is_random, has_dense_output, precision = True, False, 0.01

    def refusal(self, run: Run) -> str | None:
        features, coupling = find_scheme(self._scheme(run))[1].features, coupling_in(run)
        if coupling and coupling.is_scaled != (run.n is None):
            return 'The quantity "coupling" needs n=, and "coupling_constant" is a limit that takes none.'
        if Update in kinds_of(run.model) and run.dt is None:
            return f"{type(run.model).__name__} has an update after each step, so the claim must give that step: dt=."
        if run.n is None and reads_density(run):
            return "On particles a density is mollified, and the bias of that is not measured. Give n= to judge it."
        if coupling:
            return refusal_of(run.model, "The coupling", features - {CommonNoise, "absorbing walls"})
        return refusal_of(run.model, "The particles", features)

    def first(self, runs: Sequence[Run], seconds: float) -> Clouds:
        (run, *_), work = runs, np.max([_work(run) for run in runs], axis=0)
        # The twin, with half as many steps, must resolve whatever depends on time itself.
        forced = (run.t_end / find_forcing(*run[:3]).longest_step() for run in runs)
        steps = (
            max(FIRST_STEPS, 2 * math.ceil(1.05 * max(forced)))
            if run.dt is None
            else round(run.t_end / run.dt)
        )
        is_random = any(CommonNoise in kinds_of(run.model) or coupling_in(run) for run in runs)
        given = {
            "has_step": run.dt is not None,
            "order": 0.5 if any(_is_rough(run, is_random) for run in runs) else 1.0,
        }
        first = Clouds(0, steps, (work[0], work[1]), **given)  # type: ignore[arg-type]
        if run.n is not None:
            n = max(max(sizes_of(run.model, run.n or 1)) for run in runs)
            # Small systems scatter most, and cost least.
            most = int(np.clip(2 ** round(15 - 1.25 * math.log2(n)), FEWEST_REPLICAS, MOST_REPLICAS))
            counts = [most >> k for k in range(8) if most >> k >= FEWEST_REPLICAS]
            choices = [dataclasses.replace(first, n=n, replicas=count, has_size=True) for count in counts]
        elif is_random:
            counts = [4 * RANDOM_LAW_REPLICAS, RANDOM_LAW_REPLICAS]
            choices = [
                dataclasses.replace(first, n=FIRST_SIZES[-1], replicas=count, is_random=True)
                for count in counts
            ]
        else:
            choices = [dataclasses.replace(first, n=n) for n in FIRST_SIZES]
        for clouds in choices:
            if (
                cost := (1 + len(clouds.twins())) * sum(self.cost(run, clouds) for run in runs)
            ) < seconds / 2:
                return clouds
        if cost > 4 * seconds:
            raise mf.NumericalError(f"Particles would take about {cost:.0f} s here. Raise budget.")
        return clouds

    def cost(self, run: Run, resolution: Clouds) -> float:
        n, (linear, quadratic) = resolution.size_in(run), resolution.work
        each = 1.2e-8 * run.law.dim + 4e-10 * (linear + quadratic * (self.batch or n))
        # Paths are recorded at every step. A row of a few particles takes as long as a row of eight.
        each *= (1 + 2 * bool(run.along)) * (1 + bool(coupling_in(run)))
        reading_paths = 1.5e-4 * resolution.replicas * bool(run.along)
        return max(
            LEAST_COST, resolution.steps * (resolution.replicas * max(n, 8) * each + 2e-5) + reading_paths
        )

    def run(self, run: Run, resolution: Clouds, seed: int) -> Sampled:
        return Sampled(self._scheme(run), self.batch, run, resolution, seed)

    def doubt(self, resolution: Clouds, record: Record, twins: Sequence[Twin[Record]]) -> Doubt | None:
        if np.any((shortfall := record.values["shortfall"]).mean(0) > 0.05 + shortfall.std(0)):
            return Doubt(0, "a part of the initial law is too rare to be sampled", "finite_n")
        doubts, is_random = [], resolution.has_size or resolution.is_random
        smaller = [twin.data for twin in twins if twin.source == "finite_n"]
        if "watched" in record.values:
            ladder = [rung.values["watched"] for rung in (record, *smaller)]
            in_a_row = resolution.n * (resolution.replicas if resolution.has_size else 1)
            doubts.append(first_doubt(in_a_row, ladder, is_random))
        doubts += rare_events(record, resolution.n, is_random)
        return min(filter(None, doubts), default=None)

    def _scheme(self, run: Run) -> str | Scheme:
        return self.scheme or ("heun" if run.dt is None else Iteration())


@in_float64
def _is_rough(run: Run, is_random: bool) -> bool:
    """Whether the step's bias falls only like its root, as for a random path's extremes or a singular kernel."""
    if run.along and (is_random or run.n is not None):
        return True
    with tracing_advice():
        return "pole" in field_reads(run.model, probe_at(run.model, jnp.zeros(run.law.dim))[1])


@in_float64
def reads_density(run: Run) -> bool:
    """Whether the field or a monitor of the run does."""
    noted: list[str] = []

    def look(flat: jax.Array) -> None:
        z, mu = probe_at(run.model, flat, noted=noted)
        run.model.field(z, mu)
        for monitor in run.monitors.values():
            if not isinstance(monitor, CouplingError):
                monitor(run.model, flat[0], mu)

    with tracing_advice():
        jax.eval_shape(look, np.zeros(run.law.dim))
    return "density" in noted


@in_float64
def _work(run: Run) -> Floats:
    """a and b in the a n + b n² operations that the model's coefficients take on n particles."""
    noted: list[str] = []

    def on_cloud(flat: jax.Array) -> object:
        mu = measure_of(run.model, points := unflatten(run.model.state, flat), None, Probe, noted=noted)
        return at_each(lambda z: all_coefficients(run.model, flat[0, 0], z, run.model.field(z, mu)), points)

    sizes = np.array([512, 1024])
    with tracing_advice():
        counts = [
            operation_count(on_cloud, jax.ShapeDtypeStruct((run.law.dim, n), float)) for n in sizes.tolist()
        ]
    work = np.maximum(np.linalg.solve(np.transpose([sizes, sizes**2]), counts), 0)
    return work + np.array([0, 10 * run.law.dim * ("density" in noted)])
