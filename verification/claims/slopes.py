"""A claim on the slope of any sampled error, for statements that are not about a monitor's limit."""

import dataclasses
import math
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from meanfield import Model
from meanfield.runtime.arguments import Floats
from verification.core import rules
from verification.core.claim import Claim, Constant, Setting, claimed, on_its_engine
from verification.core.finding import Evidence, Verdict
from verification.core.readings import Converged, Relation
from verification.report.wording import study_labels, worded
from verification.statistics.error_bars import Twin, error_bars
from verification.statistics.intervals import Estimate, level_at
from verification.statistics.studies import Study, fitted_study, slope_of

MOST_BATCHES = 16
"""At budget 1."""
BENDS = 2
SLOW_BENDS, SLOW_BIAS = 30, 0.1
FLAT, LOGARITHMIC = 0.05, 0.2
"""An error has no order if its slope is this close to 0, and 1 / log N passes for any order below the second."""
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
    studies: Iterable[Study],
    slope: float | None,
    tolerance: float,
    hidden: float,
    y_label: str,
    relation: Relation = "equals",
) -> Converged:
    """Read ever larger studies until one decides whether their slope stands in this relation to `slope`.

    Args:
        slope: None claims some order: a negative slope under "at_most", and a positive one under "at_least".
        tolerance: a slack of the slope.
        hidden: the largest error that may hide in the interval of a tight claim that is supported.
    """
    for study in studies:
        if slope is None:
            verdict = _on_some_order(study, relation)
        elif relation == "equals":
            verdict = _on_order(study, slope, tolerance, hidden)
        else:
            verdict = _on_one_side(study, slope, relation, tolerance, hidden)
        if verdict != Verdict.INCONCLUSIVE or study.errors.shape[1] <= 1:
            break
    over = rules.violation(gap := _gap(study, slope or 0), relation, tolerance)
    excess = np.clip((over.low if verdict == Verdict.REFUTED else over.high) / abs(slope or 1), -1, 1)
    labels = study_labels(study, y_label)
    return Converged(
        verdict, gap, slope, study, relation=relation, tolerance=tolerance, excess=excess, labels=labels
    )


def _gap(study: Study, slope: float) -> Estimate:
    gap = study.estimate.centred_at(study.slope - slope)
    return dataclasses.replace(gap, drift=study.bend) if study.errors.shape[1] == 1 else gap


def _room(study: Study, slow_bias: float = SLOW_BIAS) -> float:
    """How far beyond its interval the order may lie, since a bent line may go on bending.

    A bias that fades like a logarithm is small, but far larger than the bend that it causes.
    """
    slow = min(slow_bias, SLOW_BENDS * (study.bend + study.estimate.sampling))
    return max(BENDS * study.bend, slow, 1e-9)


def _on_order(study: Study, slope: float, tolerance: float, hidden: float) -> Verdict:
    """Support needs the interval to lie within `tolerance + hidden` of the slope, and to hold no simpler order."""
    over = rules.violation(_gap(study, slope), "equals", tolerance)
    if _holds_simpler_order(_gap(study, 0), slope):
        # Any biased slope equals some number, so the bias must be small too, unless a tolerance allows for it.
        hidden = rules.RESOLUTION * abs(slope) - (0 if tolerance else _room(study))
    verdict = rules.verdict_on(over, hidden, 1e-9)
    # A bend that hides in the noise can carry the order -1 to -1.01.
    half = np.round(2 * slope) / 2
    if verdict == Verdict.SUPPORTED and tolerance + 1e-6 < abs(half - slope) < FLAT:
        return (
            verdict
            if rules.violation(_gap(study, half), "equals").low > _room(study)
            else Verdict.INCONCLUSIVE
        )
    return Verdict.INCONCLUSIVE if verdict == Verdict.REFUTED and over.low <= _room(study) else verdict


def _on_one_side(study: Study, slope: float, relation: Relation, tolerance: float, hidden: float) -> Verdict:
    """Either verdict needs room. Without it, the claim follows from a supported order that implies it."""
    over = rules.violation(_gap(study, slope), relation, tolerance)
    if over.low > _room(study):
        return Verdict.REFUTED
    if over.high < -_room(study):
        return Verdict.SUPPORTED
    half = np.round(2 * study.slope) / 2
    # The order need not be that half, so what could hide in its support must not cross the claimed slope.
    spare = -float(rules.violation(Estimate(half - slope), relation, tolerance).value) - BENDS * study.bend
    verdicts = [_on_order(study, slope, tolerance, hidden)]
    verdicts += [_on_order(study, half, 0, min(hidden, spare))] if spare > 0 else []
    return Verdict.SUPPORTED if Verdict.SUPPORTED in verdicts else Verdict.INCONCLUSIVE


def _on_some_order(study: Study, relation: Relation) -> Verdict:
    over = rules.violation(_gap(study, 0), relation)
    if over.high < -_room(study, LOGARITHMIC):
        return Verdict.SUPPORTED
    is_flat = over.high >= -1e-9 and over.low - BENDS * study.bend > -FLAT
    return Verdict.REFUTED if is_flat else Verdict.INCONCLUSIVE


def claimed_order(claim: Claim, model: Model, is_falling: bool) -> tuple[float | None, Relation]:
    """The slope and the relation that a claim gives as `equals`, `at_most` or `at_least`, for `judge_slope`.

    Args:
        is_falling: whether the error should fall as the size grows. It matters if the claim gives no slope.
    """
    if (relation := optional_relation(claim, "equals", "at_most", "at_least")) is None:
        return None, "at_most" if is_falling else "at_least"
    return claimed(relation, getattr(claim, relation), model), relation


def optional_relation(claim: Claim, *names: Relation) -> Relation | None:
    """Which one of the alternative arguments `names` was given, if any."""
    given = [name for name in names if getattr(claim, name) is not None]
    if len(given) > 1:
        raise TypeError(f"{type(claim).__name__} takes at most one of {', '.join(names)}; got {given}.")
    return next(iter(given), None)


def _holds_simpler_order(interval: Estimate, slope: float) -> bool:
    """Whether a fraction with a smaller denominator fits too, as -1 does in an interval that supports -1.1."""
    candidates = np.arange(
        1, next((q for q in range(1, 100) if abs(slope * q - round(slope * q)) < 1e-9), 100)
    )
    return bool(np.any(np.floor(interval.high * candidates) >= interval.low * candidates))


@dataclasses.dataclass
class Slope(Claim):
    """The mean of `errors(setting, size, seed, substeps)` is proportional to size ** p.

    Args:
        errors: returns one error for each replica. `substeps` is 1 or 2: with 2 it must halve its time step and
            keep its Brownian path, which measures the step's effect on the slope.
        sizes: at least three, far enough into the asymptotic regime.
        equals, at_most, at_least: the slope p. Without any, the error tends to 0 at some order.
        limit: what the size tends to, infinity or 0. Only a claim without a slope needs it.
        tolerance: a slack of the slope itself.
    """

    errors: Callable[[Setting, float, int, int], Floats]
    sizes: Sequence[float]
    _: dataclasses.KW_ONLY
    equals: Constant | None = None
    at_most: Constant | None = None
    at_least: Constant | None = None
    limit: float = math.inf
    tolerance: float = 0.0
    x_label: str = "n"
    y_label: str = "error"

    def __post_init__(self) -> None:
        optional_relation(self, "equals", "at_most", "at_least")
        if self.limit not in (0, math.inf):
            raise ValueError(f"limit must be 0 or infinity; got {self.limit!r}.")

    def evidence(self, setting: Setting) -> list[Evidence]:
        slope, relation = claimed_order(self, setting.model, is_falling=self.limit > 0)
        reading = judge_slope(self._studies(setting), slope, self.tolerance, HIDDEN, self.y_label, relation)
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
