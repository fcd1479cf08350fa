"""Estimates from particles: independent replicas, beside runs that measure the step's and the size's error."""

import dataclasses
import itertools
from collections.abc import Iterator, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import meanfield as mf
import particles
from meanfield.runtime.arguments import Floats
from particles.engine.stability import UnstableStep
from verification.core.claim import Setting
from verification.core.question import Question, times_of
from verification.statistics.intervals import SAFETY, Estimate, envelope, jackknife, level_at

PARTICLES, REPLICAS = 2048, 16
PARTICLE_STEPS = 3e8
"""The default budget, in coordinates times steps."""
ASYMPTOTIC = 30
"""Errors follow their law in N once this many particles carry the Gibbs weight."""
MOST_SKEWED = 2.0
"""Of the replicas of an average. Beyond it the average rests on rare particles, and normal intervals fail."""


def gibbs_shares(model: mf.Model, t: jax.Array, mu: mf.Measure) -> jax.Array:
    """The effective sample share of every Gibbs measure that the model's field asks for."""
    shares = []

    def note_share(law: mf.Measure, f: Any, average: Any) -> Any:
        if law.is_reweighted:
            shares.append(law.effective_share)
        return average

    model.field(mu.zero, mu.observed_by(note_share))
    return jnp.array(shares, float)


@dataclasses.dataclass
class Ensemble:
    """Each batch of replicas has a twin with twice the step on the same path, and runs with a quarter of N."""

    setting: Setting
    question: Question
    n: int
    steps: int
    runs: list[list[dict[str, Floats]]] = dataclasses.field(default_factory=list)

    @classmethod
    def first(cls, setting: Setting, question: Question) -> "Ensemble":
        return cls(setting, question, PARTICLES, 2 * setting.intervals * setting.refinement)

    @property
    def batch_cost(self) -> float:
        return 3 * self.n * REPLICAS * self.steps * self.setting.law.dim

    def grow(self, rng: np.random.Generator) -> None:
        model, law, t_end = self.setting[:3]
        monitors = self.question.only(self.setting) | {"shares": gibbs_shares}
        options = {"t_end": t_end, "times": times_of(self.setting), "monitors": monitors, "progress": False}
        dt, (seed, other_seed) = (t_end or 1) / self.steps, rng.integers(2**53, size=2).tolist()
        plans = [
            {"n": self.n, "replicas": REPLICAS, "dt": dt, "draws_per_step": 1, "seed": seed},
            {"n": self.n, "replicas": REPLICAS, "dt": 2 * dt, "draws_per_step": 2, "seed": seed},
            {"n": self.n // 4, "replicas": 4 * REPLICAS, "dt": dt, "seed": other_seed},
        ]
        results = (particles.simulate(model, law, scheme="heun", **options, **plan) for plan in plans)
        self.runs.append(
            [{name: run[name].values for name in (*self.question.monitors, "shares")} for run in results]
        )

    def estimate(self, level: float) -> Estimate:
        def statistic(values: Mapping[str, Floats]) -> Any:
            return self.question.statistic(times_of(self.setting), values)

        fine, coarse, small = (
            {name: np.concatenate([run[name] for run in runs]) for name in runs[0]}
            for runs in zip(*self.runs, strict=True)
        )
        main = jackknife(statistic, fine, 1 - (1 - level) / self.question.comparisons)
        step_gap, size_gap = (
            statistic({name: values.mean(0) for name, values in other.items()}) - main.value
            for other in (coarse, small)
        )
        # The step's error is at most its gap at order 1, and a bias in 1 / N is a third of its gap.
        sampling, finite_n = main.sampling, SAFETY / 3 * envelope(size_gap)
        method = f"{len(self.runs) * REPLICAS} replicas of {self.n:,} particles, {self.steps} Heun steps"
        is_skewed = max(_skewness(small[name]) for name in self.question.monitors) > MOST_SKEWED
        if is_skewed or self.n * fine["shares"].mean(0).min(initial=1) < ASYMPTOTIC:
            # A few particles decide the result, so a bias that shows at all may hardly shrink with N.
            finite_n = finite_n + 100 * envelope(np.maximum(np.abs(size_gap) - sampling, 0))
            sampling = sampling * (4 if is_skewed else 1)
            method += ", of which a few dominate"
        return Estimate(main.value, sampling, SAFETY * envelope(step_gap), finite_n=finite_n, method=method)


def _skewness(replicas: Floats) -> float:
    """The largest over all entries. Entries that only rounding moves have none."""
    centred = replicas - replicas.mean(0)
    spread = centred.std(0)
    moves = spread > 1e-9 * np.abs(replicas).max(0)
    return float(np.abs(np.mean((centred[:, moves] / spread[moves]) ** 3, axis=0)).max(initial=0))


def on_particles(setting: Setting, question: Question) -> Iterator[Estimate]:
    """Spend the budget on whichever error is largest: more replicas, a shorter step or more particles."""
    rng, ensemble = np.random.default_rng(setting.seed), Ensemble.first(setting, question)
    left, looks = PARTICLE_STEPS * setting.budget, itertools.count(1)
    while True:
        batches = max(1, len(ensemble.runs))
        left -= batches * ensemble.batch_cost
        try:
            for _ in range(batches):
                ensemble.grow(rng)
        except UnstableStep:
            ensemble = Ensemble(setting, question, ensemble.n, 4 * ensemble.steps)
            if ensemble.batch_cost > left:
                raise
            continue
        yield (estimate := ensemble.estimate(level_at(next(looks))))
        # Shares of each entry's margin, so that entries of any size have a say.
        shares = {
            name: np.nansum(error / (estimate.margin + 1e-300)) for name, error in estimate.errors.items()
        }
        if (worst := max(shares, key=shares.__getitem__)) == "time_step":
            ensemble = Ensemble(setting, question, ensemble.n, 2 * ensemble.steps)
        elif worst == "finite_n":
            ensemble = Ensemble(setting, question, 4 * ensemble.n, ensemble.steps)
        if max(1, len(ensemble.runs)) * ensemble.batch_cost > left:
            return
