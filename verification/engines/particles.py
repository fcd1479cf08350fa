"""Replicas of the N-particle system as an engine for its limit."""

import dataclasses
import functools
import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

import meanfield as mf
import particles
from meanfield.runtime.arguments import Floats
from verification.core.experiment import Engine, Record, Resolution, Run
from verification.engines.trial import Recomputed
from verification.statistics.error_bars import Twin

ASYMPTOTIC = 30
"""Errors follow their law in N once this many particles carry the Gibbs weight."""
MOST_SKEWED = 2.0
"""Of the replicas of an average. Beyond it the average rests on rare particles, and normal intervals fail."""


def gibbs_shares(model: mf.Model, t: jax.Array, mu: mf.Measure) -> jax.Array:
    """The effective sample share of every Gibbs measure that the model's field asks for."""
    shares = []

    def note_share(law: mf.Measure, f: object, average: jax.Array) -> jax.Array:
        if law.is_reweighted:
            shares.append(law.effective_share)
        return average

    model.field(mu.zero, mu.observed_by(note_share))
    return jnp.array(shares, float)


@dataclasses.dataclass(frozen=True)
class Clouds(Resolution):
    """`batches` times `replicas` clouds of `n` particles. Each step sums `draws` Brownian increments."""

    n: int = 2048
    steps: int = 64
    replicas: int = 16
    batches: int = 1
    draws: int = 1

    def twins(self) -> Sequence[Twin["Clouds"]]:
        return [
            Twin("time_step", dataclasses.replace(self, steps=self.steps // 2, draws=2)),
            Twin("finite_n", dataclasses.replace(self, n=self.n // 4, replicas=4 * self.replicas), 1 / 4),
        ]

    def finer(self, source: str) -> "Clouds":
        if source == "sampling":
            return dataclasses.replace(self, batches=2 * self.batches)
        return Clouds(self.n, 2 * self.steps) if source == "time_step" else Clouds(4 * self.n, self.steps)

    def __str__(self) -> str:
        return f"{self.batches * self.replicas} replicas of {self.n:,} particles, {self.steps} steps"


@dataclasses.dataclass(frozen=True)
class Particles(Engine[Clouds]):
    """`particles.simulate`: any model, in any dimension, with sampling error and a bias from N and the step.

    Args:
        scheme: as in `particles.simulate`.
    """

    scheme: str = "heun"

    name = "particles"

    def first(self, runs: Sequence[Run]) -> Clouds:
        return Clouds()

    def cost(self, run: Run, resolution: Clouds) -> float:
        return math.prod(dataclasses.astuple(resolution)) * run.law.dim / 1e8

    def run(self, run: Run, resolution: Clouds, seed: int) -> Recomputed:
        n, steps, replicas, batches, draws = dataclasses.astuple(resolution)

        def record(times: Floats) -> Record:
            simulate = functools.partial(
                particles.simulate,
                run.model,
                run.law,
                n=n,
                t_end=run.t_end,
                dt=(run.t_end or 1) / max(steps, (len(times) - 1) * 2 // draws),
                replicas=replicas,
                scheme=self.scheme,
                times=times,
                monitors=run.only_monitors | {"shares": gibbs_shares},
                draws_per_step=draws,
                progress=False,
            )
            seeds = np.random.default_rng([seed, n]).integers(2**53, size=batches).tolist()
            results = [simulate(seed=seed) for seed in seeds]
            values = {name: np.concatenate([result[name] for result in results]) for name in run.monitors}
            is_few = n * results[0].shares.values.mean(0).min(initial=1) < ASYMPTOTIC
            is_skewed = max(map(_skewness, values.values()), default=0) > MOST_SKEWED
            return Record(values, doubt="A few particles decide the result." * bool(is_few or is_skewed))

        return Recomputed(run.t_end, record)


def _skewness(replicas: Floats) -> float:
    """The largest over all entries. Entries that only rounding moves have none."""
    centred = replicas - replicas.mean(0)
    spread = centred.std(0)
    moves = spread > 1e-9 * np.abs(replicas).max(0)
    return float(np.abs(np.mean((centred[:, moves] / spread[moves]) ** 3, axis=0)).max(initial=0))
