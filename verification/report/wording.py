"""A reading in words, figures and a plot."""

import dataclasses
import functools

import numpy as np

from verification.core.finding import Evidence, Plot, Series, Verdict
from verification.core.readings import Compared, Converged, Decayed, Labels, Reached, Reading
from verification.statistics.intervals import Estimate, Numbers
from verification.statistics.studies import AXES, Study

RELATIONS = {"at_most": "at most ", "at_least": "at least ", "equals": ""}


def worded(reading: Reading, engine: str) -> Evidence:
    """The evidence that `engine` gave by this reading."""
    sentence, numbers, series = _described(reading, engine)
    method = f"({reading.gap.method})" if reading.gap.method else ""
    numbers |= {f"{source}_error": error for source, error in reading.gap.errors.items()}
    plot = Plot(series=series, **dataclasses.asdict(reading.labels)) if series else None
    summary = " ".join(filter(None, [sentence, reading.remark, method]))
    return Evidence(engine, reading.verdict, summary, numbers | {"excess": reading.excess}, plot)


Description = tuple[str, dict[str, float], list[Series]]


@functools.singledispatch
def _described(reading: Reading, engine: str) -> Description:
    return "", {}, []


@_described.register
def _compared(reading: Compared, engine: str) -> Description:
    x, measured, claimed = reading.x[reading.at], reading.measured[reading.at], reading.claimed[reading.at]
    is_worst = reading.verdict == Verdict.REFUTED or reading.relation == "equals"
    place = f"{'Worst' if is_worst else 'Closest'} at {reading.labels.x_label} = {x:.4g}:"
    opening = f"{place if len(reading.x) > 1 else 'The value is'} {measured}"
    if isinstance(reading, Reached):
        opening = f"Its minimum is {measured}, at t = {x:.4g}"
    series = [
        _curve(engine, reading.x, reading.measured),
        Series("claimed", reading.x, reading.claimed, claimed=True),
    ]
    return (
        f"{opening}; {_claim(reading, claimed)}.",
        {"measured": measured.value, "claimed": claimed, reading.labels.x_label: x},
        series * (len(reading.x) > 1),
    )


@_described.register
def _decayed(reading: Decayed, engine: str) -> Description:
    rate, times = reading.gap.centred_at(reading.gap.value + reading.claimed), reading.times[reading.start :]
    line = reading.history.value[reading.start] * np.exp(-reading.claimed * (times - times[0]))
    return (
        f"The rate is {rate}; {_claim(reading, reading.claimed)}.",
        {"measured": rate.value, "claimed": reading.claimed},
        [_curve(engine, reading.times, reading.history), Series("claimed rate", times, line, claimed=True)],
    )


@_described.register
def _converged(reading: Converged, engine: str) -> Description:
    study, claimed = reading.study, reading.claimed
    if study.obstacle:
        return str(study), {"needed_n": study.needed_n or np.nan}, []
    return (
        f"The slope is {study.estimate}; {_claim(reading, claimed)}.",
        {"measured": study.slope, "claimed": claimed},
        study_series(study, claimed, f"slope {claimed:g}", engine),
    )


def study_labels(study: Study, y_label: str = "error") -> Labels:
    return Labels(x_label=AXES.get(study.vary, study.vary), y_label=y_label, log_x=True, log_y=True)


def study_series(study: Study, slope: float, legend: str, engine: str = "measured") -> list[Series]:
    """The errors in a band of two standard errors, and a line of this slope through their middle."""
    means, logs = study.errors.mean(1), np.log(study.sizes)
    errors = Estimate(means, 2 * study.errors.std(1) / np.sqrt(study.errors.shape[1]))
    line = np.exp(np.log(means).mean() + slope * (logs - logs.mean()))
    return [_curve(engine, study.sizes, errors), Series(legend, study.sizes, line, claimed=True)]


def _claim(reading: Reading, value: float) -> str:
    slack = f", within {reading.tolerance:.2g}" if reading.tolerance else ""
    return f"claimed {RELATIONS[reading.relation]}{value:.5g}{slack}"


def _curve(label: str, x: Numbers, estimate: Estimate) -> Series:
    return Series(label, x, estimate.value, estimate.low, estimate.high)
