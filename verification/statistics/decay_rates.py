"""The asymptotic rate of decay of a measured history, -lim log|q(t)| / t, with its error.

On a window [s, T] the rate is that of the chord of log|q| over the second half. The chords over the two
doublings before it, and over its own two halves, show how the rate still drifts. If |q| oscillates about its
trend, the chords join its peaks. With log t on the clock in the place of t, the rate is that of a power law.
"""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from meanfield.runtime.arguments import Floats
from verification.statistics.error_bars import SAFETY
from verification.statistics.intervals import Estimate

RESOLVED = 0.5
"""A value takes part if its error is below this share of it."""
SHARES = np.array([1 / 8, 1 / 4, 1 / 2, 3 / 4, 1])
"""Where the chords of a window end."""
SETTLING = 0.6
"""The most that the drift may keep of its size when the window doubles. Algebraic factors keep 1/2,
and a rate that moves like 1 / log t keeps 0.7 or more."""
UNSETTLED = 30
"""Multiplies a drift that does not shrink, whose sum is unknown."""

Clock = Callable[[Floats], Floats]
Derived = Callable[[Callable[[Floats], ArrayLike]], Estimate]


class Window(NamedTuple):
    """The rate on the window that ends at `end`.

    Attributes:
        has_settled: whether the drift shrinks from one doubling to the next, or is within the noise.
        creeps: whether the rate rises to its limit only like a power of t, as under a prefactor t^k.
        trend: 1 if the rate rises on every doubling, as it does for exp(-t²), -1 if it falls, and otherwise 0.
        slows: whether the rate moves one way, and by less on each doubling.
        hidden_drift: the drift that the errors could hide.
        hides_a_fall: whether in a shorter window the rate keeps falling, by steps that these errors would hide.
    """

    rate: Estimate
    start: float
    end: float
    has_settled: bool
    creeps: bool
    trend: int
    slows: bool
    hidden_drift: float
    hides_a_fall: bool = False


def is_resolved(history: Estimate) -> NDArray[np.bool_]:
    return (history.margin < RESOLVED * np.abs(history.value)) & (np.abs(history.value) > 1e-280)


def time_scale(times: Floats, history: Estimate) -> float | None:
    """When the quantity has first moved by half of its start or of its range. It is None if it shows no motion."""
    margin = np.broadcast_to(history.margin, times.shape)
    moved = np.abs(history.value - history.value[0]) * np.isfinite(margin)
    if not np.any(moved > 2 * (margin + margin[0]) + 1e-9 * np.abs(history.value)):
        return None
    return float(times[np.argmax(moved > min(np.nanmax(moved), abs(history.value[0])) / 2)])


def asymptotic_rate(
    times: Floats,
    history: Estimate,
    derived: Derived,
    after: float,
    shortest: float,
    clock: Clock = np.asarray,
) -> Window | None:
    """The rate from the window with the narrowest interval that agrees with those of all longer ones.

    This is Lepski's rule: long windows are noisier, but they overrule a short one that misses a slow mode.
    Only the longest window may end before `shortest`.
    """
    usable = np.flatnonzero(is_resolved(history) & (times >= after) & np.isfinite(clock(times)))
    if not len(usable):
        return None
    ends = after + (times[usable[-1]] - after) * 0.7 ** np.arange(7)
    kept: list[Window] = []
    for end in (ends[0], *ends[1:][ends[1:] > shortest]):
        window = _window(times, history, derived, usable[times[usable] <= end * (1 + 1e-12)], after, clock)
        if window is None or any(_are_apart(window.rate, longer.rate) for longer in kept):
            break
        if window.has_settled or not kept:
            kept.append(window)
        if not window.has_settled:
            fall = window.rate.drift / UNSETTLED if window.trend < 0 else np.inf
            kept = [longer._replace(hides_a_fall=fall < SAFETY * longer.hidden_drift) for longer in kept]
            break
    narrowest = min((window.rate.margin for window in kept), default=0)
    return next((w for w in kept if not w.rate.margin > max(1.2 * narrowest, 1e-9 * abs(w.rate.value))), None)


def _are_apart(one: Estimate, other: Estimate) -> bool:
    return bool(one.high < other.low or other.high < one.low)


def _window(
    times: Floats, history: Estimate, derived: Derived, usable: NDArray[np.intp], after: float, clock: Clock
) -> Window | None:
    if len(usable) < 9:
        return None
    moments, logs = times[usable], np.log(np.abs(history.value[usable]))
    peaks = _peaks(moments, logs, (history.margin / np.abs(history.value))[usable], after, clock)
    weights, misplacement = (_at_shares(moments, after), 0.0) if peaks is None else peaks
    (start, end), involved = weights[[2, 4]] @ moments, weights.any(0)
    places = weights @ clock(moments)
    if not places[1] < places[2] < places[4]:
        return None

    def rate_and_drifts(values: Floats) -> list[float]:
        anchors = weights[:, involved] @ np.log(np.abs(values[usable[involved]]))

        def chord(first: int, last: int) -> float:
            return (anchors[first] - anchors[last]) / (places[last] - places[first])

        within = chord(3, 4) - chord(2, 3) if places[2] < places[3] < places[4] else 0.0
        early = chord(1, 2) - chord(0, 1) if places[0] < places[1] else 0.0
        return [chord(2, 4), early, chord(2, 4) - chord(1, 2), within]

    result = derived(rate_and_drifts)
    (early, late, within), (_, late_noise, within_noise) = np.abs(result.value[1:]), result.margin[1:]
    noise = 1e-9 * abs(result.value[0])
    ratio = late / (early + 1e-300) if late > late_noise + noise else 0.0
    if peaks is None:
        has_settled = ratio <= SETTLING and within <= late + late_noise + within_noise + noise
        # A drift that turns round may be part of a slow oscillation, and then says nothing of the rest.
        signs = np.sign(result.value[1:]) * (np.abs(result.value[1:]) > result.margin[1:] + noise)
        has_settled &= signs[1] * signs[2] >= 0 and (signs[0] * signs[1] >= 0 or ratio < 0.1)
        drift = max(late * max(1, min(ratio, SETTLING) / (1 - min(ratio, SETTLING))), within - within_noise)
    else:  # With several frequencies the drifts need not shrink.
        has_settled, drift = True, max(late, within, early / 2) + misplacement / (places[4] - places[2])
    rate = dataclasses.replace(result[0], drift=drift * (SAFETY if has_settled else UNSETTLED))
    creeps = peaks is None and has_settled and ratio > 0.3
    if creeps:  # The limit lies on one side only.
        half = rate.drift / 2
        rate = dataclasses.replace(rate, value=rate.value + np.sign(result.value[2]) * half, drift=half)
    falls = np.all(result.high[1:3] < 0) and result.low[3] <= 0  # The last values are the least precise.
    trend = int(np.all(result.low[1:] > 0)) - int(falls) if peaks is None else 0
    rises, slows = bool(creeps and result.value[2] > 0), bool(trend and late + late_noise < early)
    return Window(rate, start, end, bool(has_settled), rises, trend, slows, float(late_noise))


def _at_shares(times: Floats, after: float) -> Floats:
    """`(5, len(times))`: the weights that pick the times nearest to the ends of the chords."""
    nearest = np.abs(times - after - (times[-1] - after) * SHARES[:, None]).argmin(1)
    return 1.0 * (nearest[:, None] == np.arange(len(times)))


def _peaks(
    times: Floats, logs: Floats, errors: Floats, after: float, clock: Clock
) -> tuple[Floats, float] | None:
    """The same for five peaks above the trend, located by parabolas, with the error of their heights.

    It is None unless the curve oscillates.
    """
    from scipy.signal import find_peaks

    length = times[-1] - after
    # The trend joins the highest points of the second and the last quarter, measured from the trend so far.
    quarters = np.ceil(4 * (times - after) / length)
    second, last = np.flatnonzero(quarters == 2), np.flatnonzero(quarters >= 4)
    if not len(second):
        return None
    ticks = clock(times)
    slope = (logs[last].mean() - logs[second].mean()) / (ticks[last].mean() - ticks[second].mean())
    for _ in range(3):
        one, other = (part[np.argmax((logs - slope * ticks)[part])] for part in (second, last))
        slope = (logs[other] - logs[one]) / (ticks[other] - ticks[one])
    level = logs - slope * ticks
    found, _ = find_peaks(level, prominence=4 * errors + 1e-7)
    found = found[times[found] > after + length / 16]
    if len(found) < 3 or times[found[-1]] < after + length / 2:
        return None
    # With several frequencies only the highest peaks lie on the envelope.
    highest = [group[np.argmax(level[group])] for group in np.array_split(found, min(len(found), 8))]
    shares = (0, 0.3, 0.6, 0.8, 1) if len(highest) > 3 else (0, 0, 0.5, 0.5, 1)
    chosen = np.array([highest[round(share * (len(highest) - 1))] for share in shares])
    weights = np.zeros((5, len(times)))
    for row, index in zip(weights, chosen, strict=True):
        near = slice(index - 1, index + 2)
        offsets = (times[near] - times[index]) / (times[index + 1] - times[index - 1])
        inverse = np.linalg.inv(np.vander(offsets))
        curvature, tilt, _ = inverse @ level[near]
        row[near] = np.vander([-tilt / (2 * curvature)], 3)[0] @ inverse
    # The level drops like h² to the neighbours of a peak, and a parabola through them errs like h³.
    drops = level[chosen] - np.minimum(level[chosen - 1], level[chosen + 1])
    return weights, float(np.sum(drops[[2, 4]] ** 1.5)) / 4
