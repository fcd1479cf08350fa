"""Measuring a statistic of the mean-field flow on any engine, with every source of error.

Each engine yields better and better estimates until its budget ends; the caller stops when it can decide.
"""

import dataclasses
import itertools
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

import meanfield as mf
import particles
from meanfield.arguments import Floats
from meanfield.exact.flow import TOLERANCE, has_exact_flow
from meanfield.monitors import Monitor
from particles.stability import UnstableStep
from verification.claim import Setting
from verification.intervals import SAFETY, Estimate, jackknife, level_at

INTERVALS = 32
PARTICLES, REPLICAS, STEPS = 2048, 16, 64
PARTICLE_STEPS = 3e8
"""The default budget, in coordinates times steps."""
CELLS = {1: 128, 2: 48, 3: 28, 4: 22}
GRID_CELLS = 20_000
"""The default budget: the most cells that refinement may reach."""


class Question(NamedTuple):
    """`statistic(times, values)` maps the histories of `monitors`, by name, to an array."""

    monitors: Mapping[str, Monitor]
    statistic: Callable[[Floats, Mapping[str, Floats]], Any]
    comparisons: int = 1
    """How many entries a verdict compares, so that their intervals hold together."""

    def only(self, setting: Setting) -> dict[str, Monitor | None]:
        """The monitors, with the model's own left out."""
        return dict.fromkeys(setting.model.monitors()) | dict(self.monitors)


def default_engine(setting: Setting) -> str:
    return "exact" if has_exact_flow(setting.model, setting.law, setting.t_end) else "particles"


def times_of(setting: Setting) -> Floats:
    return np.unique(np.linspace(0, setting.t_end, INTERVALS + 1))


def estimates(engine: str, setting: Setting, question: Question) -> Iterator[Estimate]:
    return {"exact": _on_exact_flow, "grid": _on_grid, "particles": _on_particles}[engine](setting, question)


def _histories(result: Any, question: Question) -> dict[str, Floats]:
    return {name: result[name].values for name in question.monitors}


def _on_exact_flow(setting: Setting, question: Question) -> Iterator[Estimate]:
    times = times_of(setting)
    result = mf.exact_flow(
        setting.model, setting.law, t_end=setting.t_end, times=times, monitors=question.only(setting)
    )
    values = _histories(result, question)
    value = np.asarray(question.statistic(times, values))

    def effect(errors: Mapping[str, Any]) -> Any:
        """The largest change of the statistic when one monitor errs by this much, steadily or drifting."""
        shapes = (np.ones(len(times)), np.linspace(-1, 1, len(times)))
        changed = (
            question.statistic(times, values | {name: (values[name].T + shape * error.T).T})
            for (name, error), shape in itertools.product(errors.items(), shapes)
        )
        return np.max([np.abs(other - value) for other in changed], axis=0)

    quadrature = {name: SAFETY * result[name].attrs["quadrature_error"] for name in values}
    stepping = {name: 100 * TOLERANCE * np.abs(history) for name, history in values.items()}
    yield Estimate(value, time_step=effect(stepping), grid=effect(quadrature), method="exact flow")


def _on_grid(setting: Setting, question: Question) -> Iterator[Estimate]:
    """Order 4 makes the finer of two grids in the ratio 3:4 err by less than their difference."""
    times, dim = times_of(setting), setting.law.dim
    cells, previous = CELLS.get(dim, 8) * 3 // 4, None
    for level in itertools.count():
        if level > 1 and cells**dim > GRID_CELLS * setting.budget / (20 if dim == 1 else 1):
            return
        options = {
            "t_end": setting.t_end,
            "times": times,
            "monitors": question.only(setting),
            "progress": False,
        }
        try:
            result = mf.solve(setting.model, setting.law, cells=cells, **options)
        except mf.NumericalError:
            if (cells * 4 / 3) ** dim > GRID_CELLS * setting.budget / (20 if dim == 1 else 1):
                raise
        else:
            value = np.asarray(question.statistic(times, _histories(result, question)))
            if previous is not None:
                yield Estimate(
                    value, grid=SAFETY * _envelope(value - previous), method=f"{cells} cells an axis"
                )
            previous = value
        cells = round(cells * 4 / 3)


def _envelope(difference: Floats) -> Floats:
    """Its size, but never below that of its neighbours in time: an error that changes sign is not zero."""
    size = np.abs(difference)
    if size.ndim < 2 or size.shape[1] < 3:
        return size
    padded = np.pad(size, [(0, 0), (1, 1)] + [(0, 0)] * (size.ndim - 2), "edge")
    return np.max([padded[:, :-2], size, padded[:, 2:]], axis=0)


@dataclasses.dataclass
class Ensemble:
    """Replicas at one size and step, each beside a run with twice the step on the same Brownian path and runs
    with a quarter of the particles."""

    setting: Setting
    question: Question
    n: int = PARTICLES
    steps: int = STEPS
    runs: list[list[dict[str, Floats]]] = dataclasses.field(default_factory=list)

    @property
    def batch_cost(self) -> float:
        return 3 * self.n * REPLICAS * self.steps * self.setting.law.dim

    def grow(self, rng: np.random.Generator) -> None:
        model, law, t_end = self.setting[:3]
        options = {
            "t_end": t_end,
            "times": times_of(self.setting),
            "monitors": self.question.only(self.setting),
        }
        dt, (seed, other_seed) = (t_end or 1) / self.steps, rng.integers(2**53, size=2).tolist()
        plans = [
            {"n": self.n, "replicas": REPLICAS, "dt": dt, "draws_per_step": 1, "seed": seed},
            {"n": self.n, "replicas": REPLICAS, "dt": 2 * dt, "draws_per_step": 2, "seed": seed},
            {"n": self.n // 4, "replicas": 4 * REPLICAS, "dt": dt, "seed": other_seed},
        ]
        results = (
            particles.simulate(model, law, scheme="heun", progress=False, **options, **plan) for plan in plans
        )
        self.runs.append([_histories(result, self.question) for result in results])

    def estimate(self, level: float) -> Estimate:
        def statistic(values: Mapping[str, Floats]) -> Any:
            return self.question.statistic(times_of(self.setting), values)

        fine, coarse, small = (
            {name: np.concatenate([run[name] for run in runs]) for name in self.question.monitors}
            for runs in zip(*self.runs, strict=True)
        )
        main = jackknife(statistic, fine, 1 - (1 - level) / self.question.comparisons)
        step_gap, size_gap = (
            statistic({name: values.mean(0) for name, values in other.items()}) - main.value
            for other in (coarse, small)
        )
        # The step's error is at most the gap at order 1; a bias in 1 / N is a third of its gap.
        return dataclasses.replace(
            main,
            time_step=SAFETY * _envelope(step_gap),
            finite_n=SAFETY / 3 * _envelope(size_gap),
            method=f"{len(self.runs) * REPLICAS} replicas of {self.n:,} particles, {self.steps} Heun steps",
        )


def _on_particles(setting: Setting, question: Question) -> Iterator[Estimate]:
    """Spend the budget on whichever error is largest: more replicas, a shorter step or more particles."""
    rng, ensemble = (
        np.random.default_rng(setting.seed),
        Ensemble(setting, question, steps=STEPS * setting.refinement),
    )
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
