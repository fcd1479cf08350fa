"""The claim that a bound holds uniformly in time: its constant stops growing with the horizon."""

import dataclasses
import enum
from collections.abc import Callable

import numpy as np

from meanfield.runtime.arguments import Floats
from verification.claims.flow_claim import LongTimeClaim, enough_steps
from verification.claims.quantities import Derived, Quantity, history_of, monitor_for, name_of
from verification.claims.systems.symmetry import may_wander, wanders
from verification.core import rules
from verification.core.claim import Setting
from verification.core.experiment import Experiment, Measurement
from verification.core.finding import Series, Verdict
from verification.core.readings import Labels, Reading
from verification.report import wording
from verification.statistics import curves
from verification.statistics.intervals import Estimate

DOUBLINGS = 2.0 ** np.arange(-3, 1)
"""The horizons that are compared, as shares of the longest."""
SHORTEST, USUAL, LONGEST = 4, 1024, 2**45
"""The horizon as a multiple of `t_end`: the least for a verdict, the usual aim, and the aim while in doubt."""
SETTLING, STEADY = 0.8, 0.98
"""The supremum's increments over successive doublings sum to a limit if their ratio stays below the first. Under
logarithmic growth it is 1."""
FLAT, STEEP = 0.15, 0.4
"""On particles, the exponent p of a growth like t^p must lie below the first for support, or above the second."""
EXPLOSION = 1e40
"""An exponential growth by this factor would have carried even the square of a rounding error to its saturation."""

Sizes = Callable[[Floats], Floats]
"""From the values of a history to its size over each of the last four doublings."""


class Trend(enum.Enum):
    """What the last four doublings show, with the verdict that follows."""

    STOPPED = "It has stopped growing."
    UNCLEAR = "It has neither stopped growing nor kept its pace."
    GROWING = (
        "It still grows, but so would a bounded quantity that relaxes more slowly than this horizon shows."
    )
    HIDDEN = (
        "No growth shows, but the model's symmetry lets the centre of the system diffuse, however slowly."
    )
    UNCHECKED = f"Any relaxation has a rate below {rules.NO_RATE:g} / t_end, and so within rounding of 0."
    EXPLODED = f"It has grown exponentially, by more than the factor {EXPLOSION:g}."
    WANDERING = (
        "Its growth does not slow down, and the model's symmetry leaves the centre of the system free."
    )

    @property
    def verdict(self) -> Verdict:
        if self in (Trend.UNCLEAR, Trend.GROWING, Trend.HIDDEN):
            return Verdict.INCONCLUSIVE
        return Verdict.SUPPORTED if self == Trend.STOPPED else Verdict.REFUTED


@dataclasses.dataclass(frozen=True)
class Grown(Reading):
    """The `constants` that the `history` needs up to each of the `horizons`."""

    horizons: Floats
    constants: Estimate
    times: Floats
    history: Estimate


@wording._described.register
def _grown(reading: Grown, engine: str) -> wording.Description:
    horizons, constants = (
        ", ".join(f"{value:.4g}" for value in values)
        for values in (reading.horizons, reading.constants.value)
    )
    numbers = {"measured": reading.constants.value[-1], "horizon": reading.horizons[-1]}
    shown = np.unique(np.linspace(0, len(reading.times) - 1, wording.MOST_POINTS).astype(int))
    curve = reading.history[shown]
    sentence = f"Up to the horizons {horizons}, the {reading.labels.y_label} comes to {constants}."
    return sentence, numbers, [Series(engine, reading.times[shown], curve.value, curve.low, curve.high)]


@dataclasses.dataclass
class UniformInTime(LongTimeClaim):
    """Some constant bounds |q(t)| for all t: the supremum over [0, T] stops growing with T.

    The horizon starts at `t_end` and is lengthened as far as the budget allows. The finding names the last four.
    A growth refutes the claim only where a slow relaxation is excluded, and otherwise leaves it inconclusive.

    Args:
        quantity: q, which must be one number at each time. "coupling_constant" states uniform propagation of chaos.
    """

    quantity: Quantity

    def describe(self) -> str:
        return f"The {name_of(self.quantity)} is bounded uniformly in time"

    def experiment(self, setting: Setting) -> Experiment:
        return history_of(self.quantity, *setting[:3])

    def read(self, measurement: Measurement, setting: Setting) -> Reading:
        times, history = measurement.times, measurement.estimate
        is_sampled = bool(np.any(history.sampling))
        count = _count_resolved(times, history, is_sampled)
        horizons = DOUBLINGS * times[count - 1]
        windows = [(times <= end * (1 + 1e-12)) & (times > end / 2) for end in horizons]
        if horizons[-1] < setting.t_end * (1 - 1e-9) or not all(map(np.any, windows)):
            remark = "The quantity is not resolved up to t_end."
            last = history[min(count, len(times) - 1)]
            return Reading(
                Verdict.INCONCLUSIVE, last, remark=remark, wanted_horizon=enough_steps(measurement)
            )

        def sizes(values: Floats) -> Floats:
            # The largest of noisy values grows with their number, so particles give each doubling's mean.
            return np.array([(np.mean if is_sampled else np.max)(np.abs(values[each])) for each in windows])

        def suprema(values: Floats) -> Floats:
            return np.maximum(
                np.maximum.accumulate(sizes(values)), np.abs(values[times <= horizons[0]]).max()
            )

        stretch = horizons[-1] / setting.t_end * (1 + 1e-9)
        missing = horizons[
            ~np.isclose(horizons[:, None], times, rtol=1e-12, atol=0).any(1) & (not is_sampled)
        ]
        if is_sampled:
            trend, gap = _by_exponent(measurement, sizes)
        else:
            trend, gap = _by_increments(measurement, sizes, suprema, count, stretch)
        logs = measurement.derived(lambda values: np.log(sizes(values) + 1e-300))
        goal = np.log(EXPLOSION) + np.log(np.abs(history.value[times <= setting.t_end]).max() + 1e-200)
        if logs.low[-1] > goal and _accelerates(measurement, sizes):
            trend = Trend.EXPLODED
        elif stretch < SHORTEST or (len(missing) and trend != Trend.STOPPED):
            trend = Trend.UNCLEAR
        else:
            trend = self._given_symmetry(trend, setting, is_sampled)

        # Increments that only shrink may still hide a slight growth, which an exact engine can wait for.
        may_grow = measurement.is_exact and gap.low > 1e-9 * np.abs(history.value[:count]).max()
        longest = self._longest_stretch(trend, may_grow, is_sampled)
        goes_on = count == len(times) and stretch < longest and not (len(missing) and stretch > USUAL)
        # An exponential growth is taken just past its goal, since it would soon overflow.
        pace = max(2 * (logs.value[3] - logs.value[2]), 1e-300)
        factor = min(32 if stretch > USUAL else 4, 1.25 + max(goal - logs.value[3], 0) / pace)
        return Grown(
            trend.verdict,
            gap,
            horizons,
            measurement.derived(sizes if is_sampled else suprema),
            times[:count],
            history[:count],
            excess=float(trend.verdict == Verdict.REFUTED),
            labels=Labels(y_label=name_of(self.quantity)),
            remark=trend.value,
            is_final=trend in (Trend.GROWING, Trend.HIDDEN) or (measurement.is_exact and stretch > SHORTEST),
            wanted_times=missing,
            wanted_horizon=factor * times[-1] if goes_on else None,
        )

    def _longest_stretch(self, trend: Trend, may_grow: bool, is_sampled: bool) -> float:
        """The horizon to aim for, as a multiple of `t_end`."""
        if trend == Trend.EXPLODED:
            return 0
        if self.quantity == "coupling_constant":
            return SHORTEST  # The error of N particles saturates, so that their ladder would lose its limit.
        is_open = trend.verdict == Verdict.INCONCLUSIVE or may_grow
        return LONGEST if is_open and not is_sampled else USUAL

    def _given_symmetry(self, trend: Trend, setting: Setting, is_sampled: bool) -> Trend:
        if trend == Trend.GROWING and self.quantity == "coupling_constant" and wanders(*setting[:3]):
            return Trend.WANDERING
        return Trend.HIDDEN if trend == Trend.STOPPED and is_sampled and self._may_wander(setting) else trend

    def _may_wander(self, setting: Setting) -> bool:
        """Whether the quantity follows a centre that diffuses, which takes a time of the order N to show."""
        if self.quantity == "coupling_constant":
            return may_wander(*setting[:3])
        if setting.n is None or isinstance(self.quantity, Derived):
            return False
        is_coupling = self.quantity == "coupling"
        return may_wander(*setting[:3], None if is_coupling else monitor_for(self.quantity, setting.model))


def _count_resolved(times: Floats, history: Estimate, is_sampled: bool) -> int:
    """Up to the last time whose four doublings are resolved. A long first step errs widely near its start."""
    is_finite = np.logical_and.accumulate(np.isfinite(history.high + np.zeros(len(times))))
    is_vague = history.margin > 0.1 * np.maximum.accumulate(np.abs(history.value)) + 1e-300
    last_vague = np.maximum.accumulate(times * is_vague * (not is_sampled))
    return int(np.flatnonzero(is_finite & (last_vague <= times / 16)).max(initial=0)) + 1


def _accelerates(measurement: Measurement, sizes: Sizes) -> bool:
    """Whether the rate of growth is not falling: each doubling of t about doubles the gain of the logarithm."""
    gains = measurement.derived(lambda values: np.diff(np.log(sizes(values) + 1e-300)))
    return bool(gains.low[1] > 1 and gains.low[2] > 1.8 * gains.high[1])


def _by_increments(
    measurement: Measurement, sizes: Sizes, suprema: Sizes, count: int, stretch: float
) -> tuple[Trend, Estimate]:
    """A peak between two recorded times is as much an error of a supremum as those of the engine."""
    times, values = measurement.times[:count], np.abs(measurement.estimate.value[:count])
    peaks = (
        np.maximum(values[:-1], values[1:]) + curves.rise_between(times, values, 0.0) * measurement.has_gaps
    )
    reached = np.zeros(len(measurement.times))
    reached[:count] = np.append(values[0], peaks)

    def increments(constants: Sizes) -> tuple[Floats, Floats, Estimate]:
        steps = measurement.derived(lambda values: np.diff(constants(values)))
        seen = constants(measurement.estimate.value)[1:]
        hidden = np.maximum(constants(reached)[1:] - seen, 0) + 1e-9 * seen
        return steps.low - hidden, steps.high + hidden, steps[-1]

    # A growth counts even while it stays below an earlier peak.
    low, high, last = increments(sizes)
    if np.all(low > 0) and np.all(low[1:] >= STEADY * high[:-1]):
        # A power or a logarithm keeps the ratio of its increments. A factor exp(-r t) lowers it by 3 r T / 16.
        slowing = np.abs(np.log([high[1] ** 2 / (low[0] * low[2]), low[1] ** 2 / (high[0] * high[2])])).max()
        is_unchecked = stretch > USUAL and 16 / 3 * slowing / stretch < rules.NO_RATE
        return Trend.UNCHECKED if is_unchecked else Trend.GROWING, last
    if np.all(low > 0) and low[2] > SETTLING * high[1]:
        return Trend.UNCLEAR, last
    low, high, last = increments(suprema)
    has_stopped = np.all(low[1:] <= 0) and high[1:].sum() <= rules.RESOLUTION * values.max()
    slows = np.all((low[1:] <= 0) | (high[1:] <= SETTLING * low[:-1])) and high[-1] <= SETTLING * low[0]
    return Trend.STOPPED if has_stopped or slows else Trend.UNCLEAR, last


def _by_exponent(measurement: Measurement, sizes: Sizes) -> tuple[Trend, Estimate]:
    def exponents(values: Floats) -> Floats:
        logs = np.log2(means := sizes(values) + 1e-300)
        late, early, slowing = (logs[3] - logs[1]) / 2, (logs[2] - logs[0]) / 2, np.diff(logs, 2)[-1]
        return np.array([late, early, logs[3] - logs[2], slowing, means[3] / means[:2].max()])

    measured = measurement.derived(exponents)
    late, early, last, change, against_start = (measured[k] for k in range(5))
    # A relaxation begins with the exponent 1, and then lowers it.
    is_slowing = change.high < 0 or (change.value < 0 and last.value < 2 * STEEP)
    if late.low > STEEP and early.low > 0 and last.value > STEEP and not is_slowing:
        return Trend.GROWING, late
    is_bounded = (late.high < FLAT and late.low <= 0) or against_start.high < 0.5
    return Trend.STOPPED if is_bounded and last.low <= 0 else Trend.UNCLEAR, late
