"""A claim on the slope of any sampled error, for statements that are not about a monitor's limit."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from meanfield.runtime.arguments import Floats
from verification.core import rules
from verification.core.claim import Claim, Setting, on_its_engine
from verification.core.finding import Evidence, Verdict
from verification.core.readings import Converged
from verification.report.wording import study_labels, worded
from verification.statistics.error_bars import Twin, error_bars
from verification.statistics.intervals import Estimate, level_at
from verification.statistics.studies import Study, fitted_study, slope_of

MOST_BATCHES = 16
"""At budget 1."""
BENDS = 2
SLOW_BENDS, SLOW_BIAS = 30, 0.1
HIDDEN = 0.2
"""The largest error of a supported slope. Orders of convergence come in halves or quarters."""


def doubling(
    sample: Callable[[int], Floats], seed: int, first: int, most: float
) -> Iterator[tuple[list[int], Floats]]:
    """The seeds so far and their samples, joined along the replicas: `first` batches, doubled up to `most`."""
    rng, seeds, samples = np.random.default_rng(seed), list[int](), list[Floats]()
    while not seeds or 2 * len(seeds) <= most:
        for _ in range(len(seeds) or first):
            seeds.append(int(rng.integers(2**52)))
            samples.append(sample(seeds[-1]))
        yield seeds, np.concatenate(samples, axis=1)


def step_error(sizes: Sequence[float], errors: Floats, coarse: Floats) -> float:
    """The error of the slope of `errors`, given those with twice the time step on the same paths."""
    return float(error_bars([slope_of(sizes, errors)], [Twin("time_step", [slope_of(sizes, coarse)])]).margin)


def judge_slope(
    studies: Iterable[Study], slope: float, tolerance: float, hidden: float, y_label: str
) -> Converged:
    """Read ever larger studies until one decides whether their slope is `slope`.

    Support needs the interval to lie within `tolerance + hidden` of it, and to hold no simpler order. A bent
    line may go on bending, so a refutation must also survive BENDS times the bend.
    """
    for study in studies:
        gap = study.estimate.centred_at(study.slope - slope)
        if study.errors.shape[1] == 1:
            gap = dataclasses.replace(gap, drift=study.bend)
        over = rules.violation(gap, "equals", tolerance)
        is_simplest = not _holds_simpler_order(study.estimate, slope)
        verdict = rules.verdict_on(over, hidden if is_simplest else rules.RESOLUTION * abs(slope), 1e-9)
        # A bias that fades like a logarithm is small, but far larger than the bend that it causes.
        slow = min(SLOW_BIAS, SLOW_BENDS * (study.bend + over.sampling))
        if verdict == Verdict.REFUTED and over.low <= max(BENDS * study.bend, slow):
            verdict = Verdict.INCONCLUSIVE
        if verdict != Verdict.INCONCLUSIVE or study.errors.shape[1] <= 1:
            break
    excess = np.clip((over.low if verdict == Verdict.REFUTED else over.high) / (abs(slope) or 1), -1, 1)
    return Converged(
        verdict, gap, slope, study, tolerance=tolerance, excess=excess, labels=study_labels(study, y_label)
    )


def _holds_simpler_order(interval: Estimate, slope: float) -> bool:
    """Whether a fraction with a smaller denominator fits too, as -1 does in an interval that supports -1.1."""
    candidates = np.arange(
        1, next((q for q in range(1, 100) if abs(slope * q - round(slope * q)) < 1e-9), 100)
    )
    return bool(np.any(np.floor(interval.high * candidates) >= interval.low * candidates))


@dataclasses.dataclass
class Slope(Claim):
    """The mean of `errors(setting, size, seed, substeps)` is proportional to size ** `equals`.

    Args:
        errors: returns one error for each replica. `substeps` is 1 or 2: with 2 it must halve its time step and
            keep its Brownian path, which measures the step's effect on the slope.
        sizes: at least three, far enough into the asymptotic regime.
        tolerance: a slack of the slope itself.
    """

    errors: Callable[[Setting, float, int, int], Floats]
    sizes: Sequence[float]
    _: dataclasses.KW_ONLY
    equals: float
    tolerance: float = 0.0
    x_label: str = "n"
    y_label: str = "error"

    def evidence(self, setting: Setting) -> list[Evidence]:
        reading = judge_slope(self._studies(setting), self.equals, self.tolerance, HIDDEN, self.y_label)
        engine = "particles" if reading.study.errors.shape[1] > 1 else "exact"
        return on_its_engine(self, setting, engine, lambda: worded(reading, engine))

    def _studies(self, setting: Setting) -> Iterator[Study]:
        def sample(seed: int, substeps: int = 2) -> Floats:
            return np.array([self.errors(setting, size, seed, substeps) for size in self.sizes])

        for look, (seeds, errors) in enumerate(
            doubling(sample, setting.seed, 1, MOST_BATCHES * setting.budget), 1
        ):
            if look == 1:
                from_step = step_error(self.sizes, errors, sample(seeds[0], 1))
            method = f"{errors.shape[1]} replicas" if errors.shape[1] > 1 else "no sampling"
            study = fitted_study("n", self.sizes, errors, level_at(look), method, from_step)
            yield dataclasses.replace(study, vary=self.x_label)
