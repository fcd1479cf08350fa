"""The claim that a quantity decays or grows like a power of time."""

import dataclasses

import numpy as np

from verification.claims import decay
from verification.claims.flow_claim import LongTimeClaim
from verification.claims.precision import precision_of
from verification.claims.quantities import Quantity, history_of, name_of
from verification.claims.slopes import claimed_order, optional_relation
from verification.core import rules
from verification.core.claim import Constant, Setting
from verification.core.experiment import Experiment, Measurement
from verification.core.finding import Verdict
from verification.core.readings import Labels, Reading, Relation, Scaled
from verification.statistics.decay_rates import Window, asymptotic_rate, is_resolved
from verification.statistics.intervals import Estimate

NEAREST = 128
"""No verdict is given from a window that ends before this multiple of the quantity's own time scale."""
FARTHEST = 1e6
"""The window is lengthened to this multiple of the quantity's own time scale, if the engine can."""
REMOTE = 1e30
"""If that leaves the claim open, an exact engine goes on to this multiple, and log t takes the place of t."""
SWEPT = 4096
"""The ratio of the times between which an exponent must not have turned round."""
UNSEEN = 4
"""Multiplies a drift in log t that shows no trend, as between peaks. It may keep 0.8 of its size at each doubling."""
FLAT = 1e-3
"""A quantity decays like no power if the exponent 0 fits, and none below minus this."""


@dataclasses.dataclass
class PowerLaw(LongTimeClaim):
    """A quantity q behaves like t^p as t → ∞: it decays algebraically if p < 0, and grows if p > 0.

    The exponent is asymptotic, so `t_end` only gives the first window.

    Args:
        equals: the limit p of log|q(t)| / log t, through the peaks if q oscillates.
        at_most, at_least: a p for which some C > 0 gives |q(t)| <= C t^p, or >= C t^p, at large times. Each may
            be a function of the model. Without any, the claim is that |q(t)| <= C t^p for some p < 0.
        tolerance: the slack, as a share of the exponent.
    """

    quantity: Quantity
    _: dataclasses.KW_ONLY
    equals: Constant | None = None
    at_most: Constant | None = None
    at_least: Constant | None = None

    def __post_init__(self) -> None:
        optional_relation(self, "equals", "at_most", "at_least")

    def describe(self) -> str:
        return f"Power law of {name_of(self.quantity)}"

    def experiment(self, setting: Setting) -> Experiment:
        return history_of(self.quantity, *setting[:3])

    def read(self, measurement: Measurement, setting: Setting) -> Reading:
        times, history = measurement.times, measurement.estimate
        given, relation = claimed_order(self, setting.model, is_falling=True)
        if (window := asymptotic_rate(times, history, measurement.derived, 0, 0, np.log)) is None:
            return decay.without_window(measurement, setting)
        is_past, scale = decay.is_past_its_transient(measurement, setting, window)
        if remote := _remote_window(measurement, scale):
            window = remote
        elif (
            swing := _swing(measurement, max(window.end / SWEPT, 16 * scale), window.end)
        ) > window.rate.drift:
            window = window._replace(rate=dataclasses.replace(window.rate, drift=swing))
        power, measured = given or 0.0, -window.rate.value
        size, gap = abs(power) or 1.0, window.rate.centred_at(measured - power)
        over = rules.violation(gap, relation, self.tolerance * size)
        if not is_past:
            verdict, remark = Verdict.INCONCLUSIVE, "The window ends before the quantity's first motion does."
        else:
            judge = _remote_verdict if remote else _verdict
            verdict, remark = judge(over, window, given, relation, 10 * precision_of(setting, power) * size)
        is_plateau = abs(measured) <= window.rate.margin + FLAT and not measurement.is_exact
        if verdict == Verdict.REFUTED and is_plateau:
            verdict, remark = Verdict.INCONCLUSIVE, "It stands still, but so would a metastable state."
        # A slow relaxation starts like a power, so that growth needs the longest window to refute a bound.
        may_relax = verdict == Verdict.REFUTED and relation != "at_least" and power <= 0 < measured
        needed = (FARTHEST / 8 if may_relax else NEAREST) * (abs(measured) < _steepest(size, measured > 0))
        if verdict != Verdict.INCONCLUSIVE and times[is_resolved(history)].max() < needed * scale:
            verdict, remark = Verdict.INCONCLUSIVE, "The window is too short to tell this from a transient."
        drawn = power if verdict.affirms and relation == "equals" else measured
        inside = (times >= window.start) & (times <= window.end) & is_resolved(history)
        excess = np.clip((over.low if verdict == Verdict.REFUTED else over.high) / size, -1, 1)
        error, horizon = decay.late_error(measurement, setting), decay.shorter_horizon(measurement, setting)
        is_open = bool(remark) or gap.drift > max(abs(gap.value) / decay.CLEAR, size / 100)
        is_open |= times[-1] < needed * scale
        if error is not None and times[-1] < FARTHEST * scale and (error < 1e-6 or is_open):
            # Exponential growth multiplies the exponent with the horizon, and would overflow.
            factor = min(32 if error < 1e-6 else 4, 2 * _steepest(size, True) / max(measured, 1))
            horizon = factor * times[-1] if factor > 1.5 else None
        elif error is not None and error < 1e-6 and (is_open or verdict == Verdict.INCONCLUSIVE):
            # The quantity must stay within the range of floating point, and so must its square.
            farthest = scale * REMOTE ** min(1, 4 / max(abs(measured), 1))
            horizon = farthest if farthest > 1e3 * times[-1] else None
        return Scaled(
            verdict,
            gap,
            given,
            times,
            history,
            (window.start, window.end),
            (float(np.max(np.abs(history.value[inside]) / times[inside] ** drawn, initial=0)), drawn),
            relation=relation,
            tolerance=self.tolerance * size,
            excess=min(excess, 0) if remark else excess,
            labels=Labels(y_label=name_of(self.quantity), log_x=True, log_y=True),
            remark=remark,
            is_final=times[-1] >= (NEAREST if measurement.is_exact else FARTHEST) * scale
            or (is_past and is_plateau and window.has_settled),
            wanted_horizon=horizon,
        )


def _remote_window(measurement: Measurement, scale: float) -> Window | None:
    """The exponent as an exponential rate in s = log(t / scale), if the quantity is resolved far enough.

    A factor (log t)^k is then algebraic, and an oscillation in log t is periodic, so the rules for a rate apply.
    """
    with np.errstate(divide="ignore"):
        logs, shortest = np.log(measurement.times / scale), 2 * np.log(FARTHEST)
    window = asymptotic_rate(logs, measurement.estimate, measurement.derived, 0, shortest)
    if window is None or window.end < 0.9 * shortest:
        return None
    if not window.trend and window.rate.drift > FLAT:
        window = window._replace(rate=dataclasses.replace(window.rate, drift=UNSEEN * window.rate.drift))
    return window._replace(start=scale * np.exp(window.start), end=scale * np.exp(window.end))


def _swing(measurement: Measurement, start: float, end: float) -> float:
    """How far the exponent over one doubling has both risen and fallen, as it does under an oscillation in log t.

    A window cannot tell the crest of such a wave from a limit.
    """
    times, history = measurement.times, measurement.estimate
    seen = is_resolved(history) & (times > 0) & (times <= end)
    if (doublings := int(np.log2(end / max(start, times[seen][0])))) < 4:
        return 0.0
    # Between its times a power is a straight line, and the largest value of a doubling passes over fast waves.
    ticks = np.log2(end) - np.linspace(doublings, 0, 64 * doublings, endpoint=False)
    logs = np.interp(ticks, np.log2(times[seen]), np.log2(np.abs(history.value[seen])))
    changes = np.diff(logs.reshape(doublings, -1).max(1), 2)
    noise = 8 * np.max((history.margin / np.abs(history.value))[seen & (times >= start)])
    return max(0.0, 2 * min(changes[changes > noise].sum(), -changes[changes < -noise].sum()))


def _steepest(size: float, grows: bool) -> float:
    """An exponent that passes this, and still moves away from 0, belongs to no power law.

    An instability may saturate, so growth must go on for as many e-folds as lie between rounding errors squared and 1.
    """
    return max(70 if grows else 2 * decay.DEEP, 4 * size)


def _verdict(
    over: Estimate, window: Window, power: float | None, relation: Relation, rounding: float
) -> tuple[Verdict, str]:
    """The verdict, and a remark if it rests on more than the interval. The window's rate is minus the exponent."""
    rate, size = window.rate, abs(power or 1)
    if not (window.has_settled or window.slows):
        if window.trend * rate.value - (rate.margin - rate.drift) < _steepest(size, window.trend < 0):
            return (
                Verdict.INCONCLUSIVE,
                "The exponent has not settled in the longest window that is resolved.",
            )
        holds = relation == ("at_most" if window.trend > 0 else "at_least")
        remark = (
            f"It {'falls' if window.trend > 0 else 'grows'} faster than any power, as far as it is resolved."
        )
        return Verdict.SUPPORTED if holds else Verdict.REFUTED, remark
    if power is None and over.high >= -rounding and over.low > -FLAT and window.has_settled:
        return Verdict.REFUTED, ""
    verdict = rules.verdict_on(over, 0 if power is None else rules.RESOLUTION * size, rounding)
    if verdict == Verdict.REFUTED and decay.is_near_its_drift(over, window):
        return Verdict.INCONCLUSIVE, "The gap is too close to the drift of the exponent to refute it."
    # A factor log t moves the exponent by 1 / log t, which never settles, and no C would serve.
    is_tight = relation != "equals" and decay.is_near_its_drift(over.centred_at(-over.value), window)
    if verdict == Verdict.SUPPORTED and is_tight and (power is None or not window.has_settled):
        return Verdict.INCONCLUSIVE, "The exponent still drifts, as it would under a factor log t."
    return verdict, ""


def _remote_verdict(
    over: Estimate, window: Window, power: float | None, relation: Relation, rounding: float
) -> tuple[Verdict, str]:
    """The same on a window in log t, where a drift that does not settle is slower than that of any logarithm."""
    if not window.has_settled:
        return Verdict.INCONCLUSIVE, "The exponent has not settled in the longest window that is resolved."
    # Here the drift under a factor log t does settle, and so do peaks, but it stays of the order 1 / log t.
    is_steady = not window.creeps and window.rate.drift < FLAT * abs(power or 1)
    return _verdict(over, window._replace(has_settled=is_steady, slows=True), power, relation, rounding)
