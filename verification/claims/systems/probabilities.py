"""A comparison that holds along whole paths of a random law, with a given probability."""

import dataclasses

import numpy as np

from meanfield.core.model import kinds_of
from meanfield.core.terms import CommonNoise
from meanfield.runtime.arguments import Floats, number
from verification.core import rules
from verification.core.claim import Setting
from verification.core.experiment import Experiment, Measurement, Record
from verification.core.finding import Verdict
from verification.core.readings import Compared, Labels, Reading, Relation
from verification.engines.sampling_limits import UNSEEN_HITS
from verification.statistics.intervals import Estimate


def chance_that_it_holds(
    comparison: Experiment, setting: Setting, relation: Relation, slack: float
) -> Experiment:
    """The probability that a path has obeyed the comparison at all times so far.

    Args:
        comparison: its statistic stacks the measured side, its gap to the claimed side, and the condition.
        slack: the violation that is allowed, as a share of the larger side.
    """
    if setting.n is None and CommonNoise not in kinds_of(setting.model):
        raise ValueError("probability= needs a random law: give n=, or a model with common noise.")
    if len(comparison.runs) > 1:
        raise ValueError("probability= compares quantities of one run, and these need several.")
    ((key, run),) = comparison.runs.items()
    name = next(iter(run.monitors))

    def has_held(times: Floats, record: Record) -> Record:
        def on_path(replica: int) -> np.ndarray:
            path = {key: {each: record.values[each][replica] for each in run.monitors}}
            left, gap, condition = np.swapaxes(comparison.statistic(times, path), 0, 1)
            over = {"at_most": gap, "at_least": -gap, "equals": np.abs(gap)}[relation]
            holds = np.all(over <= slack * np.maximum(np.abs(left), np.abs(left - gap)) + rounding, axis=1)
            return np.logical_and.accumulate(holds | np.logical_or.accumulate(condition[:, 0] < 0))

        rounding = sum(
            np.reshape(record.scales.get(each, 0 * times), (len(times), -1)) for each in run.monitors
        )
        rounding = rules.ROUNDING * np.max(rounding, axis=1, keepdims=True)
        held = 1.0 * np.array([*map(on_path, range(len(record.values[name])))])
        # The other monitors have done their work, and their own tails no longer matter.
        return Record({**record.values, name: held}, {name: np.full(len(times), UNSEEN_HITS / len(held))})

    runs = {key: run._replace(along=(*run.along, has_held))}
    return Experiment(runs, lambda times, histories: histories[key][name])


def read_chance(measurement: Measurement, probability: float) -> Reading:
    """Whether the measured chance is at least `probability`."""
    if not 0 < number("probability", probability) <= 1:
        raise ValueError(f"probability must lie in (0, 1]; got {probability!r}.")
    chance = measurement.estimate[:, None]

    def compared(times: Floats, measured: Estimate) -> Compared:
        gap = measured.centred_at(measured.value - probability)
        return rules.compare(times, measured, gap, "at_least", size=np.full(gap.value.shape, probability))

    reading = compared(measurement.times, chance)
    if measurement.doubt is None:
        # The chance can only fall, so the last time decides alone, and need not share its level with the others.
        end = measurement.derived(lambda values: values[-1])
        chance = dataclasses.replace(chance, sampling=np.vstack([chance.sampling[:-1], end.sampling]))
        last = compared(measurement.times[-1:], chance[-1:])
        reading = dataclasses.replace(
            last, x=reading.x, measured=chance[:, 0], claimed=reading.claimed, at=len(reading.x) - 1
        )
    reading = dataclasses.replace(reading, labels=Labels(y_label="probability that it has held so far"))
    if probability == 1 and reading.verdict == Verdict.SUPPORTED and chance.value.min() < 1:
        remark = "A few paths violate it, but too few to rule out an error of the computation."
        return dataclasses.replace(reading, verdict=Verdict.INCONCLUSIVE, remark=remark)
    return reading
