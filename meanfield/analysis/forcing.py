"""How fast a model's coefficients change with time itself: fast forcing, short pulses and jumps.

A solver sees the coefficients only at its own stages, so no error estimate can notice what lies between them.
Here they are watched at a few states near the start. Interval arithmetic shows where they may do more than
their samples do, and those stretches of time are sampled again, more finely.
"""

import dataclasses
import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from meanfield.core.cloud import Probe
from meanfield.core.laws import Law, check_law
from meanfield.core.model import (
    Field,
    Model,
    all_coefficients,
    evaluate_term,
    kinds_of,
    measure_of,
    prepare_model,
)
from meanfield.core.state import State, unflatten
from meanfield.core.terms import Update
from meanfield.runtime.arguments import Floats
from meanfield.runtime.compilation import compiled
from meanfield.runtime.intervals import Interval, enclose
from meanfield.runtime.precision import in_float64
from meanfield.runtime.structure import ignores_argument, trace
from meanfield.runtime.tracing import tracing_advice

PROBES = np.array([0.6, -0.9, 2.1, -2.5])
"""The states that are watched, in standard deviations from the mean."""
SIGNALS_PER_PROBE = 8
FIRST_INTERVALS = 256
MOST_INTERVALS = 2**18
SHORTEST, SHORTEST_UNBOUNDED = 1e-12, 2.0**-16
"""Intervals are split down to these shares of t_end; the second where interval arithmetic gives no bound."""
TOLERANCE = 0.1
"""The error of linear interpolation, as a share of a coefficient's variation."""
NEW_MOTION, SLIGHT = 1.5, 0.01
"""A later doubling of t is a new motion if it moves a coefficient so many times as far, plus a share of its size."""


@dataclasses.dataclass(frozen=True)
class Forcing:
    """The coefficients that depend on time, as `values` `(time, signal)` at `times` that resolve them."""

    times: Floats
    values: Floats
    least_share: float = 0.01

    def resolving_times(self) -> Floats:
        """Times in (0, t_end) that no step may jump over. Between two of them the coefficients are near linear."""
        knots, scale = (
            np.array([0, len(self.times) - 1]),
            _local_scale(self.times, self.values, self.least_share),
        )
        while self.values.size:
            lines = [np.interp(self.times, self.times[knots], signal[knots]) for signal in self.values.T]
            misses = np.flatnonzero((np.abs(self.values - np.transpose(lines)) > TOLERANCE * scale).any(1))
            if not (after := np.unique(np.searchsorted(knots, np.setdiff1d(misses, knots)))).size:
                break
            knots = np.union1d(knots, (knots[after - 1] + knots[after]) // 2)
        return self.times[knots[1:-1]]

    def longest_step(self) -> float:
        """The longest fixed step that neither steps over a pulse nor aliases an oscillation.

        It is half the width of the narrowest peak at half its height, at most a quarter of a sine's period.
        A jump sets no limit: its error is of first order, and shows when the step is halved.
        """
        limits = [math.inf]
        for signal, variation in zip(
            self.values.T, _variation(self.times, self.values, self.least_share), strict=True
        ):
            if signal[0]:  # A pulse at the start: the first step may count for at most twice the whole run.
                limits.append(2 * np.trapezoid(np.abs(signal), self.times) / abs(signal[0]))
            limits += [_narrowest_peak(self.times, sign * signal, variation) / 2 for sign in (1, -1)]
        return float(min(limits))


@in_float64
def find_forcing(model: Model, law: Law, t_end: float, least_share: float = 0.01) -> Forcing:
    """Sample the coefficients of `model` on [0, t_end], for a run that starts from `law`.

    Changes by less than `least_share` of a coefficient's size are of no account.

    >>> import meanfield as mf
    >>> class Shaken(mf.Model):
    ...     def drift(self, t, z, field): return jnp.cos(2000 * jnp.pi * t) - z
    ...     def noise(self, t, z, field): return 1
    >>> round(find_forcing(Shaken(), mf.Gaussian(0, 1), t_end=1).longest_step(), 5)
    0.00025
    """
    watch = _watcher(model, law)
    with tracing_advice():
        return _explore(watch, t_end, least_share) if t_end else Forcing(np.zeros(1), np.zeros((1, 0)))


@in_float64
def last_new_motion(model: Model, law: Law, t_end: float) -> float:
    """The time from which the coefficients only go on as they have begun; 0 if that is so by `t_end`.

    Their ranges are followed over the doublings of t up to 10¹⁸ t_end. Under a power of t, an oscillation or an
    approach to a limit, no later doubling moves a range much more than the present one. Under a late switch or a
    slow schedule, one does.
    """
    edges = t_end * 2 ** (np.arange(FIRST_INTERVALS + 1) / 4 - 4)
    with tracing_advice(), np.errstate(all="ignore"):
        seen = np.asarray(_watcher(model, law, Update in kinds_of(model))(edges[:-1], edges[1:]))
        seen = np.where(np.isfinite(seen), seen, np.nan).reshape(FIRST_INTERVALS // 4, 20, -1)
        ranges = np.stack([np.fmin.reduce(seen, 1), np.fmax.reduce(seen, 1)], 1)
        sizes = np.fmax.accumulate(np.abs(ranges).max(1)) + 1e-300
        for k in reversed(range(3, len(ranges) - 2)):
            # Large values are compared by their ratio, and small ones by their difference.
            motions = np.abs(np.diff(np.arcsinh(ranges[k:] / sizes[k]), axis=0)).max(1)
            if np.any(motions > NEW_MOTION * motions[0] + SLIGHT):
                return float(edges[4 * (k + 3)])
    return 0.0


def _watcher(model: Model, law: Law, sees_update: bool = False) -> Callable[[Floats, Floats], Array]:
    """An update is no coefficient that a step must resolve, but it may have a schedule."""
    traced = prepare_model(model, check_law(law).dim)
    deviations = np.sqrt(law.variances)
    offsets = np.outer(np.where(deviations > 0, deviations, 1), PROBES)
    offsets *= 1 + 0.3 * np.cos(np.arange(offsets.size) ** 2.0).reshape(offsets.shape)
    return compiled(_watch, (traced, law.mean[:, None] + offsets, sees_update))


def depends_on_time(model: Model, z: State, field: Field) -> bool:
    """Whether the program of any coefficient reads t."""
    return not ignores_argument(lambda t: all_coefficients(model, t, z, field), jnp.zeros(()))


def _watch(owner: tuple[Model, Array, bool], starts: Array, ends: Array) -> Array:
    """`(interval, 5, signal)`: the values at each interval's start, middle and end, then the two bounds."""
    model, probes, sees_update = owner
    mu = measure_of(model, unflatten(model.state, probes), None, Probe)

    def watched(t: Array, z: State, field: Field) -> list[Array]:
        updates = [evaluate_term(Update, model, t, z, field)] if sees_update else []
        return [
            *all_coefficients(model, t, z, field),
            *(each.target(jnp.ones(len(probes))) for each in updates),
        ]

    first = unflatten(model.state, probes[:, 0])
    at_first = model.field(first, mu)
    if ignores_argument(lambda t: watched(t, first, at_first), jnp.zeros(())):
        return jnp.zeros((len(starts), 5, 0))

    def at_probe(flat: Array) -> Array:
        z = unflatten(model.state, flat)
        field = model.field(z, mu)

        def signals(t: Array) -> Array:
            values = jnp.concatenate([jnp.ravel(leaf) for leaf in watched(t, z, field)])
            if values.size <= SIGNALS_PER_PROBE:
                return values
            # Many coefficients share a few signals. Irregular weights keep them from cancelling.
            values = jnp.pad(
                values * (2 + np.cos(np.arange(values.size) ** 2.0)), (0, -values.size % SIGNALS_PER_PROBE)
            )
            return values.reshape(-1, SIGNALS_PER_PROBE).sum(0)

        def over(interval: tuple[Array, Array]) -> Array:
            start, end = interval
            bounds = enclose(trace(signals, start), [Interval(start, end)])[0]
            return jnp.vstack([jax.vmap(signals)(jnp.stack([start, (start + end) / 2, end])), *bounds])

        return jax.lax.map(over, (starts, ends), batch_size=max(1, min(len(starts), 2**20 // len(flat) ** 2)))

    return jax.vmap(at_probe, in_axes=1, out_axes=2)(probes).reshape(len(starts), 5, -1)


def _explore(watch: Callable[[Floats, Floats], Array], t_end: float, least_share: float) -> Forcing:
    """Split every interval in four until its samples show all that can happen in it."""

    def look(edges: Floats) -> Floats:
        batches = np.resize(edges, (math.ceil(len(edges) / FIRST_INTERVALS), FIRST_INTERVALS, 2))
        return np.concatenate([np.asarray(watch(*batch.T)) for batch in batches])[: len(edges)]

    # Uneven, so that an oscillation too fast to resolve cannot look slow everywhere.
    cuts = np.cumsum(np.append(0, 3 + np.cos(np.arange(FIRST_INTERVALS) ** 2.0)))
    edges = t_end * (np.column_stack([cuts[:-1], cuts[1:]]) / cuts[-1])
    seen = look(edges)
    seen = seen[..., (varies := _may_vary(seen))]
    while True:
        samples = np.nan_to_num(seen[:, :3], posinf=0, neginf=0)
        times = np.append(np.column_stack([edges[:, 0], edges.mean(1)]), t_end)
        values = np.vstack([samples[:, :2].reshape(len(times) - 1, -1), samples[-1, 2]])
        allowed = TOLERANCE * _local_scale(times, values, least_share)[1::2]
        hidden = np.fmax(samples.min(1) - seen[:, 3], seen[:, 4] - samples.max(1))
        is_bent = np.abs(samples[:, 1] - (samples[:, 0] + samples[:, 2]) / 2) > allowed / 4
        shortest = t_end * np.where(np.isinf(hidden) & ~is_bent, SHORTEST_UNBOUNDED, SHORTEST)
        coarse = ((is_bent | (hidden > allowed)) & (np.diff(edges) > 1.5 * shortest)).any(1)
        if not coarse.any() or len(edges) + 3 * coarse.sum() > MOST_INTERVALS:
            return Forcing(times, values[:, np.ptp(values, axis=0) > 0], least_share)
        finer = _quarter(edges[coarse])
        edges, seen = np.vstack([edges[~coarse], finer]), np.vstack([seen[~coarse], look(finer)[..., varies]])
        edges, seen = edges[order := np.argsort(edges[:, 0])], seen[order]


def _may_vary(seen: Floats) -> np.ndarray:
    return np.fmax.reduce(seen, (0, 1)) > np.fmin.reduce(seen, (0, 1))


def _quarter(edges: Floats) -> Floats:
    cuts = np.linspace(edges[:, 0], edges[:, 1], 5, axis=1)
    return np.stack([cuts[:, :-1].ravel(), cuts[:, 1:].ravel()], axis=1)


def _average(times: Floats, values: Floats) -> Floats:
    return np.diff(times) @ (values[1:] + values[:-1]) / (2 * times[-1] or 1)


def _variation(times: Floats, values: Floats, least_share: float) -> Floats:
    """Each signal's mean absolute deviation, but at least a share of its size: less than that is of no account."""
    deviation = _average(times, np.abs(values - _average(times, values)))
    return np.maximum(deviation, least_share * _average(times, np.abs(values)))


def _local_scale(times: Floats, values: Floats, least_share: float) -> Floats:
    """What errors are measured against: the variation, or within a tall pulse the present height."""
    return np.maximum(_variation(times, values, least_share), np.abs(values - _average(times, values)))


def _narrowest_peak(times: Floats, signal: Floats, variation: float) -> float:
    """The least width such that the peaks no wider than it rise by half the variation in all."""
    if (np.diff(signal) >= 0).all() or (np.diff(signal) <= 0).all():
        return math.inf
    from scipy.signal import find_peaks

    changes = np.diff(signal, prepend=np.nan, append=np.nan) != 0
    times, signal = times[kept := changes[1:] | changes[:-1]], signal[kept]
    _, peaks = find_peaks(signal, prominence=2 * TOLERANCE * variation, width=0)
    left, right = (np.interp(peaks[side], np.arange(len(times)), times) for side in ("left_ips", "right_ips"))
    widths = right - left
    order = [index for index in np.argsort(widths) if widths[index] > 10 * SHORTEST * times[-1]]
    return float(min(widths[order][np.cumsum(peaks["prominences"][order]) > variation / 2], default=math.inf))
