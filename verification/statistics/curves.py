"""What can be said of a curve between and around the times at which it is known."""

import numpy as np

from meanfield.runtime.arguments import Floats
from verification.statistics.intervals import Numbers


def largest_between(times: Floats, values: Floats, starts: Floats, ends: Floats) -> Floats:
    """For each time, the largest of `values` from its start to its end. NaN is passed over."""
    limits = np.stack([np.searchsorted(times, starts), np.searchsorted(times, ends, "right")], axis=1)
    return np.fmax.reduceat(np.concatenate([values, values[-1:]]), limits.ravel())[::2]


def rise_between(times: Floats, values: Floats, noise: Numbers) -> Floats:
    """For each interval between `times`, how far the curve may rise above the higher of its two ends.

    Near a maximum a curve is concave, so it lies below the continuations of the chords on either side. That
    bound is attained at a kink, so it is doubled. Bends that `noise` can explain are discounted.
    """
    if len(times) < 3:
        return np.zeros_like(values[1:])
    lengths = np.diff(times).reshape(-1, *[1] * (values.ndim - 1))
    slopes, doubt = np.diff(values, axis=0) / lengths, np.broadcast_to(noise, values.shape)[1:-1]
    bends = np.fmax(-np.diff(slopes, axis=0) - doubt / lengths[1:] - doubt / lengths[:-1], 0)
    unknown = np.full_like(bends[:1], 1e150)
    before, after = np.concatenate([unknown, bends]), np.concatenate([bends, unknown])
    share = after / (before + after + 1e-300)
    peaks = values[:-1] + (slopes + before) * share * lengths
    return 2 * np.fmax(peaks - np.maximum(values[:-1], values[1:]), 0)


def jitter(times: Floats, values: Floats) -> Floats:
    """The distance of each value from the chord between its neighbours, which on a flat curve is rounding."""
    if len(times) < 3:
        return np.abs(values)
    share = ((times[1:-1] - times[:-2]) / (times[2:] - times[:-2])).reshape(-1, *[1] * (values.ndim - 1))
    inner = np.abs(values[1:-1] - (1 - share) * values[:-2] - share * values[2:])
    return np.concatenate([inner[:1], inner, inner[-1:]])


def thinned(times: Floats, values: Floats, tolerance: Floats, fewest: int = 65) -> Floats:
    """A part of `times` between which every column of `values` is linear to within `tolerance`."""
    knots = np.unique(np.linspace(0, len(times) - 1, fewest).astype(int))
    while True:
        lines = np.transpose([np.interp(times, times[knots], column[knots]) for column in values.T])
        misses = np.setdiff1d(np.flatnonzero((np.abs(values - lines) > tolerance).any(-1)), knots)
        if not (after := np.unique(np.searchsorted(knots, misses))).size:
            return times[knots]
        knots = np.union1d(knots, (knots[after - 1] + knots[after]) // 2)


def subdivided(times: Floats, urgency: Floats, most: int = 128, parts: int = 16) -> Floats:
    """New times inside the intervals of positive `urgency`, or the `most` urgent of them."""
    chosen = np.argsort(-urgency)[:most]
    chosen = chosen[(urgency[chosen] > 0) & (np.diff(times)[chosen] > 1e-11 * times[1:][chosen])]
    return np.linspace(times[chosen], times[chosen + 1], parts + 1)[1:-1].ravel()
