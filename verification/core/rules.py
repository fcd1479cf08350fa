"""The rules that turn intervals into verdicts."""

import dataclasses
from collections.abc import Callable

import numpy as np

from meanfield.runtime.arguments import Floats
from verification.core.finding import Verdict
from verification.core.readings import Compared, Relation
from verification.statistics import curves
from verification.statistics.intervals import Estimate, Numbers

RESOLUTION = 0.02
"""The largest violation that may hide in the error bars of a supported claim, as a share of its size."""
PLAUSIBLE = 0.6
"""The share of its sampling interval by which a supported claim may appear to be violated."""
ROUNDING = 1e-12
"""Of a short computation in double precision, as a share of its result."""
SINGLE_ROUNDING = 1e-6
NO_RATE = ROUNDING
"""A rate of relaxation below this share of the inverse time scale cannot be told from 0, and counts as none."""
UNRESOLVED = 0.1
"""Times do not resolve a curve that leaves its chords by this share of its size."""
SCANNED_TIMES = 20_001
NEIGHBOURHOOD = 1 / 32
"""The share of the horizon on either side of a time over which a claimed curve has one size."""


def violation(gap: Estimate, relation: Relation, tolerance: Numbers = 0.0) -> Estimate:
    """From measured minus claimed, the amount by which the claim fails; negative where it holds with room."""
    sign = {"at_most": 1, "at_least": -1, "equals": np.sign(gap.value)}[relation]
    return gap.centred_at(sign * gap.value - tolerance)


def verdict_on(over: Estimate, hidden: Numbers, rounding: Numbers = 0.0) -> Verdict:
    """The verdict on the claim that every entry of `over` is at most 0.

    It is refuted if an interval lies above 0. A claim that is tight lies inside its interval at any budget, so
    support asks that no violation shows, and that none above `hidden` fits into the interval.
    """
    if np.any(over.low > rounding):
        return Verdict.REFUTED
    is_plausible = over.low + (1 - PLAUSIBLE) * over.sampling <= rounding
    return (
        Verdict.SUPPORTED if np.all(is_plausible & (over.high <= rounding + hidden)) else Verdict.INCONCLUSIVE
    )


def compare(
    x: Floats,
    measured: Estimate,
    gap: Estimate,
    relation: Relation,
    tolerance: Numbers = 0.0,
    *,
    size: Floats | None = None,
    rounding: Numbers = None,
) -> Compared:
    """Judge each of the entries `(len(x), k)` by its own error, and pick the one that decides.

    Args:
        gap: measured minus claimed, whose errors may cancel.
        tolerance: an absolute slack.
        size: against which an interval counts as narrow; by default the larger side.
        rounding: below which a violation means nothing; by default 1e-9 of that size.
    """
    claimed, over = measured.value - gap.value, violation(gap, relation, tolerance)
    larger = np.maximum(np.abs(measured.value), np.abs(claimed))
    size = larger if size is None else size
    rounding = 1e3 * ROUNDING * size if rounding is None else rounding
    verdict = verdict_on(over, RESOLUTION * size, rounding)
    scores = (over.low - rounding if verdict == Verdict.REFUTED else over.high) / (
        np.maximum(size, larger) + 1e-300
    )
    # Sides that agree by construction, as a bound does at its start, say nothing.
    scores = np.where(
        (gap.value != 0) | (gap.margin != 0), np.nan_to_num(scores, nan=1e9, posinf=1e9), -np.inf
    )
    row, column = worst = np.unravel_index(np.argmax(scores), scores.shape)
    return Compared(
        verdict,
        gap[worst],
        x,
        measured[:, column],
        claimed[:, column],
        int(row),
        relation=relation,
        tolerance=np.broadcast_to(tolerance, size.shape)[worst],
        excess=np.clip(scores[worst], -1, 1),
    )


def compare_over_time(
    times: Floats,
    measured: Estimate,
    gap: Estimate,
    relation: Relation,
    tolerance: float = 0.0,
    *,
    scale: Numbers = 0.0,
    precision: float = ROUNDING,
    claimed_at: Callable[[Floats], Floats] | None = None,
    has_gaps: bool = True,
) -> Compared:
    """`compare` for histories `(len(times), k)`, which must also hold between the times.

    Args:
        tolerance: the slack, as a share of the size of the two sides.
        scale: the least size, for sides that vanish.
        precision: the relative rounding of the model's and the claim's constants.
        claimed_at: the claimed side at any times, if it is known between those given.
        has_gaps: false for an iteration, which has no values between these times.

    Returns:
        A reading that asks for more times wherever a violation could hide between those given.
    """
    claimed, span = np.abs(measured.value - gap.value), NEIGHBOURHOOD * times[-1]
    largest = np.fmax.reduce(np.abs(measured.value))

    def nearby(values: Floats, before: float = span, after: float = span) -> Floats:
        return curves.largest_between(times, values, times - before, times + after)

    # A curve that starts at 0 or passes through it keeps the size that it has on both sides, and a claim on a
    # sign has no size but that of the whole history.
    larger, past, future = (
        np.maximum(np.abs(measured.value), claimed),
        nearby(claimed, after=0),
        nearby(claimed, 0),
    )
    changes_sign = np.ptp(np.sign(measured.value - gap.value), axis=0) == 2
    past[times < span], future[times > times[-1] - span] = np.inf, np.where(changes_sign, np.inf, 0)
    size = np.maximum(larger, np.minimum(np.minimum(past, future), np.minimum(nearby(claimed), largest)))
    size = np.maximum(np.where(claimed == 0, np.maximum(size, largest), size), scale) + 1e-150 * largest
    # A rounded rate errs in proportion to the exponent. Cancellation in a formula shows as jitter.
    rounding = precision * larger * (1 + np.abs(np.log((larger + 1e-300) / (largest + 1e-300))))
    rounding += np.fmin(4 * nearby(curves.jitter(times, gap.value)), 1e-7 * size)
    cancellation = np.fmin(
        4 * nearby(curves.jitter(times, gap.value / (size + 1e-300))) * size, 1e-15 * largest
    )
    slack = tolerance * size

    def read(gap: Estimate) -> Compared:
        reading = compare(times, measured, gap, relation, slack, size=size, rounding=rounding)
        if reading.verdict == Verdict.REFUTED and not np.any(
            violation(gap, relation, slack).low > rounding + cancellation
        ):
            remark = "The gap is as irregular as rounding, and below that of the largest value."
            return dataclasses.replace(reading, verdict=Verdict.INCONCLUSIVE, remark=remark, is_final=True)
        return reading

    reading, over = read(gap), violation(gap, relation, slack)
    if not has_gaps:
        return reading
    rise = curves.rise_between(times, over.value, over.margin - over.sampling / 2 + rounding)
    unit, bends = np.maximum(size[:-1], size[1:]), curves.jitter(times, measured.value)
    bends = np.maximum(bends[:-1], bends[1:])
    # Where the times do not resolve the measured curve, the gap may be as large as its bend.
    noise, is_open = 2 * np.broadcast_to(measured.margin, size.shape)[1:], np.diff(times) > 1e-9 * times[1:]
    rise = np.maximum(rise, bends * ((bends > UNRESOLVED * unit + noise) & is_open[:, None]))
    # Steps that err by so much do not resolve the motion either, and may miss as much again between the times.
    from_step = np.broadcast_to(measured.time_step, size.shape)
    from_step = np.maximum(from_step[:-1], from_step[1:])
    rise = np.maximum(rise, np.where(np.isfinite(from_step) & (from_step > UNRESOLVED * unit), from_step, 0))
    if claimed_at is not None and len(times) > 1:
        dense = np.union1d(times, np.linspace(0, times[-1], SCANNED_TIMES))
        between = np.interp(dense, times, measured.value[:, 0]) - claimed_at(dense)
        peaks = curves.largest_between(
            dense, violation(Estimate(between), relation).value, times[:-1], times[1:]
        )
        ends = violation(gap, relation).value
        rise = np.fmax(rise, peaks[:, None] - np.maximum(ends[:-1], ends[1:]) - bends)
    rise *= rise > 1e-7 * unit
    if reading.verdict == Verdict.REFUTED:
        beside = np.isin(np.arange(len(rise)), [reading.at - 1, reading.at])
        return dataclasses.replace(
            reading, wanted_times=curves.subdivided(times, beside * rise.max(1, initial=0))
        )
    rise *= np.maximum(over.high[:-1], over.high[1:]) + rise > 0
    if not rise.any():
        return reading
    padded = np.pad(rise, ((1, 1), (0, 0)))
    reading = read(dataclasses.replace(gap, time_step=gap.time_step + np.maximum(padded[:-1], padded[1:])))
    return dataclasses.replace(
        reading, wanted_times=curves.subdivided(times, (rise / (unit + 1e-300)).max(1))
    )
