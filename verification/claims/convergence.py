"""Convergence studies in the number of particles, the time step or the cell size."""

import dataclasses
import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

import meanfield as mf
import particles
from meanfield.runtime.arguments import Floats, finite_array, number, one_of, whole_number
from meanfield.runtime.checkpoints import Location, StudyCheckpoint
from meanfield.runtime.errors import NoExactFlow
from verification.claims import study_runs
from verification.claims.quantities import Quantity, monitor_for, name_of
from verification.claims.slopes import claimed_order, doubling, judge_slope, optional_relation, step_error
from verification.claims.systems import moment_studies
from verification.core.claim import Claim, Constant, Setting, on_its_engine, setting_for
from verification.core.finding import Evidence, Verdict
from verification.core.readings import Reading, Unread
from verification.engines.grid import Grid
from verification.engines.particles import Particles
from verification.engines.sampling_limits import FEWEST_WEIGHTED
from verification.report.wording import worded
from verification.statistics.intervals import Estimate, level_at
from verification.statistics.studies import AXES, Study, fitted_study

HIDDEN = {"n": 0.2, "dt": 0.1, "cells": 0.1}
"""The largest error of a supported slope, as a share of it. Slopes in N carry logarithms and a bias of order N* / N."""
WORK = 3e8
"""The default budget, in coordinates times steps."""
WEAK_EFFORT = 8
"""Multiplies it for a weak order, whose error shrinks like the square of its noise."""
STEPS, REPLICAS, FEWEST_REPLICAS = 16, 64, 256

Level = Callable[[int], float]
"""The confidence level of each look at the data."""


@dataclasses.dataclass
class ConvergenceRate(Claim):
    """The error of `quantity` at `t_end` is proportional to size ** p, as `vary` is refined.

    In N, a monitor's error is computed without sampling if the moments close.

    Args:
        quantity: a monitor or its name. In N its error is squared, and these are known too: "coupling", "w1"
            and "w2" (of the first coordinate), "joint_w1" and "joint_w2". In dt: "paths". In cells: "density".
        equals, at_most, at_least: the slope p. An error that is O(1 / N) has at_most=-1, and one that is O(dt)
            has at_least=1. Without any, the error tends to 0 at some order.
        vary: "n", "dt" or "cells".
        sizes: the values of `vary`; by default three or four that are far enough into the asymptotic regime.
        tolerance: a slack, as a share of the claimed slope.
        n, scheme: the number of particles and the time-stepping scheme, for a study in dt.
        box: the grid's domain, for a study in cells.
        checkpoint: a file that keeps the finished runs. The same study resumes from it, at any budget.
    """

    quantity: Quantity
    _: dataclasses.KW_ONLY
    equals: Constant | None = None
    at_most: Constant | None = None
    at_least: Constant | None = None
    vary: str = "n"
    sizes: Sequence[float] | None = None
    tolerance: float = 0.0
    n: int = 256
    scheme: str = "euler"
    box: ArrayLike | None = None
    checkpoint: Location = None

    def __post_init__(self) -> None:
        optional_relation(self, "equals", "at_most", "at_least")

    def describe(self) -> str:
        return f"Convergence of {name_of(self.quantity)} in {self.vary}"

    def needs(self) -> tuple[str, ...]:
        return ("model", "law", "t_end")

    def evidence(self, setting: Setting) -> list[Evidence]:
        engine = "grid" if one_of("vary", self.vary, AXES) == "cells" else "particles"
        is_monitor_in_n = self.vary == "n" and str(self.quantity) not in study_runs.PATHWISE
        # A checkpoint keeps the runs of particles, so whoever gives one expects them.
        if is_monitor_in_n and not setting.engines and self.checkpoint is None:
            reading = self._confirmed(setting, is_exact=True)
            if reading.verdict != Verdict.INCONCLUSIVE:
                return [worded(reading, "moments")]

        def on(name: str) -> Evidence:
            return worded(self._confirmed(setting, is_exact=name == "moments"), name)

        asked = [each if isinstance(each, str) else each.name for each in setting.engines]
        return [
            on(name) if is_monitor_in_n and name == "moments" else evidence
            for name, evidence in zip(
                asked or [engine], on_its_engine(self, setting, engine, lambda: on(engine)), strict=True
            )
        ]

    def _confirmed(self, setting: Setting, is_exact: bool) -> Reading:
        """An order does not depend on the horizon, but the sizes at which it shows do, often exponentially."""
        effort = WEAK_EFFORT if self.vary == "dt" and self.quantity != "paths" else 1
        reading = self._read(setting._replace(budget=effort * setting.budget), is_exact)
        is_fixed = self.vary != "n" and self.sizes is not None
        is_long = self.vary == "dt" or (self.vary == "n" and setting.t_end > 2)
        is_doubtful = reading.verdict == Verdict.REFUTED or (reading.verdict == Verdict.SUPPORTED and is_long)
        if is_fixed or not (is_doubtful and setting.confirm):
            return reading
        # On paths a term of lower order gains on the others in proportion to 1 / t_end.
        shortening = 1 if self.vary == "cells" else 1024 if self.quantity == "paths" else 16
        early = setting._replace(t_end=setting.t_end / shortening, seed=setting.seed + 2**32)
        if reading.verdict == Verdict.REFUTED:
            early = early._replace(budget=effort * setting.budget)
        second = dataclasses.replace(self, checkpoint=None)._read(early, is_exact, finer=True)
        if (second.verdict == Verdict.REFUTED) == (reading.verdict == Verdict.REFUTED):
            return reading
        remark = "A shorter horizon or finer grids give another slope, so these sizes may be pre-asymptotic."
        return dataclasses.replace(reading, verdict=Verdict.INCONCLUSIVE, remark=remark, is_final=True)

    def _read(self, setting: Setting, is_exact: bool, finer: bool = False) -> Reading:
        (slope, relation), claim = claimed_order(self, setting.model, self.vary != "dt"), self
        for engine in setting.engines:
            if isinstance(engine, Grid | Particles):
                given = {"box": engine.box} if isinstance(engine, Grid) else {"scheme": engine.scheme}
                claim = dataclasses.replace(claim, **{k: v for k, v in given.items() if v is not None})  # type: ignore[arg-type]
        if finer and self.vary == "cells":
            claim = dataclasses.replace(claim, sizes=[3 * cells // 2 for cells in _first_cells(setting.law)])
        slack, hidden = (share * abs(slope or 1) for share in (self.tolerance or 0, HIDDEN[self.vary]))
        try:
            studies = claim._of_moments(setting) if is_exact else claim.studies(setting, level_at)
            return judge_slope(studies, slope, slack, hidden, name_of(self.quantity), relation)
        except (mf.NumericalError, NoExactFlow) as error:
            return Unread.because(str(error))

    def studies(self, setting: Setting, level: Level) -> Iterator[Study]:
        """Studies with twice the replicas each time, until the budget ends."""
        self._validate(setting)
        method = {"n": self._in_particles, "dt": self._in_time_step, "cells": self._in_cells}
        identity = {name: getattr(self, name) for name in ("quantity", "vary", "sizes", "n", "scheme", "box")}
        identity |= {name: getattr(setting, name) for name in ("model", "law", "t_end", "seed")}
        identity["refinement"] = 1  # Checkpoints of format 1 list it.
        with StudyCheckpoint(self.checkpoint, **identity) as kept:
            for result in method[one_of("vary", self.vary, AXES)](setting, level, kept):
                kept.flush()
                yield result

    def _validate(self, setting: Setting) -> None:
        number("t_end", setting.t_end, above=0)
        if self.sizes is not None and len(np.unique(finite_array("sizes", self.sizes))) < 3:
            raise ValueError(
                f"sizes must hold at least 3 different values, to show a straight line; got {self.sizes}."
            )

    def _of_moments(self, setting: Setting) -> Iterator[Study]:
        self._validate(setting)
        monitor = monitor_for(self.quantity, setting.model)
        yield moment_studies.study_of_moments(monitor, setting, self._counts(moment_studies.SIZES))

    def _counts(self, default: Sequence[int]) -> list[int]:
        return sorted(
            {whole_number("sizes", size) for size in (default if self.sizes is None else self.sizes)}
        )

    def _in_particles(self, setting: Setting, level: Level, kept: StudyCheckpoint) -> Iterator[Study]:
        needed = _needed_particles(setting)
        first = max(64, 2 ** math.ceil(math.log2(needed)))
        sizes, steps = (
            self._counts([first, 4 * first, 16 * first]),
            STEPS * math.ceil(setting.t_end),
        )
        cost = REPLICAS * sum(sizes) * steps * setting.law.dim
        if sizes[0] < needed or (
            self.sizes is None and first > 64 and cost * FEWEST_REPLICAS / REPLICAS > WORK * setting.budget
        ):
            obstacle = (
                f"The Gibbs weights leave one particle in {needed / FEWEST_WEIGHTED:.3g} effective, so smaller "
                f"systems are pre-asymptotic. It needs N from {needed:,} to {16 * needed:,}, and the budget for them."
            )
            yield Study("n", np.array(sizes), np.empty((len(sizes), 0)), Estimate(np.nan), obstacle, needed)
            return

        runs = study_runs.ParticleRuns(self.quantity, setting, sizes, REPLICAS)

        def sample(seed: int, steps: int = steps, draws: int = 2) -> Floats:
            def errors(n: int) -> Floats:
                compute = functools.partial(runs.errors, n, steps, draws, seed + n)
                return kept.compute_once(f"seed {seed}, {steps} steps, {n} particles", compute)

            return np.array([errors(n) for n in sizes])

        batches = doubling(sample, setting.seed, FEWEST_REPLICAS // REPLICAS, WORK * setting.budget / cost)
        for look, (seeds, errors) in enumerate(batches, 1):
            if look == 1:
                halved = np.hstack([sample(seed, 2 * steps, 1) for seed in seeds[:2]])
                from_step = 2 * step_error(sizes, halved, errors[:, : 2 * REPLICAS])
            method = f"N = {sizes[0]:,} to {sizes[-1]:,}, {errors.shape[1]} replicas, {steps} Euler steps"
            yield fitted_study("n", sizes, errors, level(look), method, time_step=from_step)

    def _in_time_step(self, setting: Setting, level: Level, kept: StudyCheckpoint) -> Iterator[Study]:
        steps = [STEPS * 2**k * math.ceil(setting.t_end) for k in range(4)]
        if self.sizes is not None:
            steps = sorted(
                {math.ceil(setting.t_end / number("sizes", dt, above=0) - 1e-9) for dt in self.sizes}
            )
        if np.lcm.reduce(steps) > 64 * steps[-1]:
            raise ValueError(
                f"sizes must be steps that divide one another, to share a Brownian path; got {self.sizes}."
            )

        def sample(seed: int) -> Floats:
            options: study_runs.Options = {"n": self.n, "replicas": REPLICAS, "scheme": self.scheme}
            return study_runs.in_time_step(self.quantity, setting, steps, kept, seed, **options)

        cost = REPLICAS * self.n * 2 * steps[-1] * (len(steps) + 1) * setting.law.dim
        for look, (_, gaps) in enumerate(doubling(sample, setting.seed, 1, WORK * setting.budget / cost), 1):
            method = f"{gaps.shape[1]} replicas of {self.n:,} particles, {self.scheme}"
            yield fitted_study(
                "dt", setting.t_end / np.array(steps), study_runs.along_mean(gaps), level(look), method
            )

    def _in_cells(self, setting: Setting, level: Level, kept: StudyCheckpoint) -> Iterator[Study]:
        cells = self._counts(_first_cells(setting.law))
        errors = study_runs.in_cells(self.quantity, setting, cells, kept, self.box)
        yield fitted_study("cells", cells, errors, level(1), f"{cells[0]} to {cells[-1]} cells")


def _first_cells(law: mf.Law) -> list[int]:
    return [40, 60, 90] if law.dim <= 2 else [20, 25, 30]


def gibbs_shares(model: mf.Model, t: Array, mu: mf.Measure) -> Array:
    """The effective sample share of every reweighted law that the model's field averages over."""
    shares = []

    def note_share(law: mf.Measure, f: object, average: Array) -> Array:
        if law.is_reweighted:
            shares.append(law.effective_share)
        return average

    model.field(mu.zero, mu.observed_by(note_share))
    return jnp.array(shares, float)


def _needed_particles(setting: Setting) -> int:
    """30 N*, with N* = <w²> / <w>² from the limit law: a cloud cannot show that it is too small."""
    model, law, t_end = setting[:3]
    if not mf.monitors.evaluate(_count_of_weights, model, mf.Samples(law.bounds())):
        return 1
    options: study_runs.Options = {
        "t_end": t_end,
        "monitors": dict.fromkeys(model.monitors()) | {"shares": gibbs_shares},
    }
    try:
        run = mf.exact_flow(model, law, **options)
    except (NoExactFlow, mf.NumericalError):
        run = particles.simulate(
            model, law, n=2**16, dt=1 / STEPS / 2, seed=setting.seed, progress=False, **options
        )
    return math.ceil(FEWEST_WEIGHTED / max(float(run.shares.min()), 1e-300))


def _count_of_weights(model: mf.Model, t: Array, mu: mf.Measure) -> int:
    return gibbs_shares(model, t, mu).size


def study(
    quantity: Quantity,
    model: mf.Model,
    law: mf.Law,
    *,
    t_end: float,
    seed: int = 0,
    precision: float = 0.1,
    budget: float = 1.0,
    **options: Any,
) -> Study:
    """Measure the order p in error ~ size^p of a quantity at `t_end`, without a claim about it.

    Args:
        precision: replicas are added until the sampling error of p is this small, or the budget ends.
        options: those of `ConvergenceRate`: `vary`, `sizes`, `n`, `scheme`, `box` and `checkpoint`.

    Returns:
        The errors at each size, with `slope` and its 95% `interval`.
    """
    claim = ConvergenceRate(quantity, **options)
    for result in claim.studies(setting_for(claim, model, law, t_end, seed, None, budget), lambda _: 0.95):
        if result.estimate.sampling <= precision:
            break
    return result
