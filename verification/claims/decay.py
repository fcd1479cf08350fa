"""The claim that a quantity decays at an exponential rate."""

import dataclasses

import numpy as np

from meanfield.runtime.arguments import Floats, number
from verification.claims.flow_claim import LongTimeClaim, enough_steps
from verification.claims.precision import precision_of
from verification.claims.quantities import Quantity, history_of, name_of
from verification.claims.slopes import optional_relation
from verification.core import rules
from verification.core.claim import Constant, Setting, claimed
from verification.core.experiment import Experiment, Measurement
from verification.core.finding import Verdict
from verification.core.readings import Decayed, Labels, Reading, Relation
from verification.statistics.decay_rates import RESOLVED, Window, asymptotic_rate, is_resolved, time_scale
from verification.statistics.intervals import Estimate

FOLDS, MOST_FOLDS = 40, 400
"""The e-folds over which a rate is followed if the engine can; and if that leaves it open."""
SHARP = 1e-4
"""A window is lengthened until the interval of a tight rate is this narrow."""
CLEAR = 10
"""It is also lengthened until a gap is this many times the drift, which is only an extrapolation."""
GROWTH = 1.05
"""A prefactor that beats its earlier record by this factor within the window is still growing."""
DEEP = 7
"""After this many of its own e-folds, a slower mode can hide only in a thousandth of the quantity."""
VAGUE = 0.25
"""Before that, a rate whose error is above this share of it may be the approach to a change of sign."""
PRECISE = 0.05
"""The largest relative error, apart from that of the time step, with which a window is still lengthened."""
LONGEST = 1e4
"""The most that a window is lengthened beyond the time scales of the claim."""
WIDEST = 1e8
"""The longest time scale of a quantity, as a multiple of `t_end`. Beyond it the first step may hide the motion."""
METASTABLE = (
    "The rate 0 fits, but so does one as slow as that of a metastable state. A rate that is given, with at_least=, "
    "can be refuted."
)


@dataclasses.dataclass
class DecayRate(LongTimeClaim):
    """A quantity q decays exponentially as t → ∞.

    The rate is asymptotic. The window starts as [after, t_end], and is lengthened until the rate has settled or
    the engine no longer resolves q.

    Args:
        equals: the limit of -log|q(t)| / t, through the peaks if q oscillates.
        at_least: a rate r for which some C gives |q(t)| <= C exp(-r t). Either may be a function of the model.
            Without both, the claim is that some r > 0 does.
        after: the end of a transient that is known to be irrelevant.
        tolerance: the slack, as a share of the rate.
    """

    quantity: Quantity
    _: dataclasses.KW_ONLY
    equals: Constant | None = None
    at_least: Constant | None = None
    after: float = 0.0

    def __post_init__(self) -> None:
        optional_relation(self, "equals", "at_least")

    def describe(self) -> str:
        return f"Decay rate of {name_of(self.quantity)}"

    def starting_after(self, time: float) -> "DecayRate":
        return dataclasses.replace(self, after=max(number("after", self.after, at_least=0), time))

    def experiment(self, setting: Setting) -> Experiment:
        if number("after", self.after, at_least=0) >= setting.t_end:
            raise ValueError(
                f"after = {self.after:g} leaves nothing of t_end = {setting.t_end:g} to read a rate from."
            )
        return history_of(self.quantity, *setting[:3])

    def read(self, measurement: Measurement, setting: Setting) -> Reading:
        times, history = measurement.times, measurement.estimate
        given = optional_relation(self, "equals", "at_least")
        relation, rate = (
            given or "at_least",
            claimed(given, getattr(self, given), setting.model) if given else 0,
        )
        shortest = 1.5 / (abs(rate) or np.inf)
        if (window := asymptotic_rate(times, history, measurement.derived, self.after, shortest)) is None:
            return without_window(measurement, setting, self.after)
        if not given and window.rate.low > 0:
            deep = DEEP / window.rate.value
            window = asymptotic_rate(times, history, measurement.derived, self.after, deep) or window
        size = max(abs(rate), abs(window.rate.value)) if rate or not given else 1 / setting.t_end
        gap = window.rate.centred_at(window.rate.value - rate)
        over = rules.violation(gap, relation, self.tolerance * size)
        verdict, remark = _verdict(over, window, relation, size, 10 * precision_of(setting, rate) * size)
        slowest = max(setting.t_end, 1 / (abs(rate) or np.inf))
        if not given:
            verdict, remark, slowest = _verdict_on_some_rate(measurement, setting, window, verdict, remark)
        if verdict == Verdict.SUPPORTED and _may_hide_a_slower_mode(window, rate):
            verdict = Verdict.INCONCLUSIVE
            remark = "The window ends too early to show a mode that is as slow as the claimed rate."
        is_tight = verdict == Verdict.SUPPORTED and given == "at_least" and over.high > 0
        if is_tight and _prefactor_grows(times, history, window, rate - self.tolerance * size):
            verdict = Verdict.INCONCLUSIVE
            remark = "The constant C that it needs is still growing, as under a factor t^k."
        excess = np.clip((over.low if verdict == Verdict.REFUTED else over.high) / (size + 1e-300), -1, 1)
        is_near = abs(gap.value) < CLEAR * gap.drift and gap.drift > SHARP * size
        is_wide = verdict != Verdict.REFUTED and excess > SHARP
        is_open = bool(remark) or ((is_near or is_wide) and gap.drift > gap.margin / 2)
        # A slower mode may lie where only the time step keeps the engine from seeing it.
        first_lost = _first_lost(measurement, self.after)
        is_cut_short = first_lost.time_step > first_lost.margin / 2 and window.end * size < FOLDS / 2
        return Decayed(
            verdict,
            gap,
            rate if given else None,
            times,
            history,
            (window.start, window.end),
            _envelope(measurement, window, rate if given and verdict.affirms else window.rate.value),
            relation=relation,
            tolerance=self.tolerance * size,
            excess=min(excess, 0) if remark else excess,
            labels=Labels(y_label=name_of(self.quantity), log_y=True),
            remark=remark,
            is_final=remark == METASTABLE
            or ((bool(remark) or gap.drift > gap.margin / 2) and window.end * size >= 1),
            wanted_finer="time_step" if is_cut_short and not is_resolved(history)[-1] else None,
            wanted_horizon=self._longer(measurement, setting, window, rate, slowest, is_open)
            or shorter_horizon(measurement, setting, self.after),
        )

    def _longer(
        self,
        measurement: Measurement,
        setting: Setting,
        window: Window,
        rate: float,
        slowest: float,
        is_open: bool,
    ) -> float | None:
        """The next horizon, if the quantity is still resolved at this one and has not yet fallen far enough."""
        # Even a noisy floor tells against any rate, and with a given step a longer run is no coarser.
        is_iteration = setting.dt is not None and setting.n is None
        vaguest = RESOLVED / 2 if is_iteration or not rate else PRECISE
        length, error = (
            measurement.times[-1] - self.after,
            late_error(measurement, setting, self.after, vaguest),
        )
        if error is None or length > LONGEST * slowest:
            return None
        folds, wanted = length * max(abs(window.rate.value), abs(rate)), FOLDS
        if is_open and folds > FOLDS / 2:  # Its own e-folds may be far slower than the claimed ones.
            folds, wanted = length * abs(window.rate.value), MOST_FOLDS
        if folds > wanted / 2:
            return None
        # Where the error is already large, a far horizon would only be lost in it.
        target = wanted if error < 1e-9 else min(0.6 * wanted, max(3, 4 * folds))
        return self.after + length * float(np.clip(target / (folds + 1e-300), 2, 32))


def late_error(
    measurement: Measurement, setting: Setting, after: float = 0.0, vaguest: float = PRECISE
) -> float | None:
    """The least relative error near the horizon. It is None if a longer horizon would show nothing new."""
    times, history = measurement.times, measurement.estimate
    late = (times >= after + 0.9 * (times[-1] - after)) & is_resolved(history)
    late &= history.margin - history.time_step < vaguest * np.abs(history.value)
    if times[-1] < setting.t_end or not late.any():
        return None
    return float(np.min(history.margin[late] / np.abs(history.value[late])))


def shorter_horizon(measurement: Measurement, setting: Setting, after: float = 0.0) -> float | None:
    """A horizon on which the part that the engine resolves gets enough of its steps."""
    times, given = measurement.times, setting.t_end - after
    length, resolved = times[-1] - after, times[(times > after) & is_resolved(measurement.estimate)]
    shorter = max(2 * (resolved.max(initial=after) - after), length / 8)
    is_sparse = len(resolved) < 12 and shorter < 0.7 * length
    return after + shorter if is_sparse and 1e-3 * given < length <= given else None


def without_window(measurement: Measurement, setting: Setting, after: float = 0.0) -> Reading:
    return Reading(
        Verdict.INCONCLUSIVE,
        _first_lost(measurement, after),
        remark="The quantity is not resolved over a window that is long enough to show a rate.",
        wanted_horizon=enough_steps(measurement) or shorter_horizon(measurement, setting, after),
    )


def _first_lost(measurement: Measurement, after: float) -> Estimate:
    history = measurement.estimate
    return history[int(np.argmin(is_resolved(history) | (measurement.times <= after)))]


def _envelope(measurement: Measurement, window: Window, rate: float) -> tuple[float, float]:
    """The least C with |q| <= C exp(-rate t) up to the window's end, and that rate."""
    times, history = measurement.times, measurement.estimate
    seen = (times <= window.end) & is_resolved(history)
    return float(np.exp(np.max(np.log(np.abs(history.value[seen])) + rate * times[seen]))), rate


def is_past_its_transient(measurement: Measurement, setting: Setting, window: Window) -> tuple[bool, float]:
    """Whether the window lies well beyond the time scale of the quantity's own motion, and that scale."""
    own = time_scale(measurement.times, measurement.estimate)
    is_past = window.end >= LONGEST * setting.t_end if own is None else window.end >= 8 * own
    return is_past, float(np.clip(own or 0, setting.t_end, WIDEST * setting.t_end))


def _verdict_on_some_rate(
    measurement: Measurement, setting: Setting, window: Window, verdict: Verdict, remark: str
) -> tuple[Verdict, str, float]:
    """From the verdict on a rate of at least 0, that on a positive one, with the slowest time scale in sight."""
    rate, (is_past, scale) = window.rate, is_past_its_transient(measurement, setting, window)
    nothing = rules.NO_RATE / scale
    if verdict != Verdict.REFUTED and window.has_settled and rate.low <= nothing:
        if is_past and measurement.is_exact and rate.high <= nothing:
            return Verdict.REFUTED, f"Any rate is below {nothing:.1g}, and so within rounding of 0.", scale
        if is_past and rate.high * scale < 1 / FOLDS:
            return Verdict.INCONCLUSIVE, METASTABLE, 1 / nothing if measurement.is_exact else 10 * scale
    if verdict == Verdict.SUPPORTED and (
        window.hides_a_fall or (not window.has_settled and window.trend < 0)
    ):
        verdict, remark = Verdict.INCONCLUSIVE, "The rate keeps falling."
    elif verdict == Verdict.SUPPORTED and window.has_settled:
        is_deep = window.end * rate.value >= (DEEP if rate.margin > VAGUE * rate.value else DEEP / 2)
        if not (is_deep and rate.low > 2 * rate.drift):
            verdict, remark = Verdict.INCONCLUSIVE, "The window cannot tell this from an algebraic decay."
    return verdict, remark, max(10 * scale, 1 / rate.value if rate.low > 0 else 0)


def is_near_its_drift(over: Estimate, window: Window) -> bool:
    """Whether a violation is too small to refute, since the drift is only an extrapolation.

    With several frequencies it is a small sample of the peaks' scatter, and errors may hide a slow oscillation.
    """
    return bool(over.low < 2 * (over.drift + window.hidden_drift))


def _may_hide_a_slower_mode(window: Window, rate: float) -> bool:
    """Whether the window is short for a positive claimed rate, and ends before the quantity has fallen far."""
    is_short = window.end * rate < 1 or window.rate.margin > VAGUE * window.rate.value
    return rate > 0 and is_short and window.end * window.rate.value < DEEP


def _prefactor_grows(times: Floats, history: Estimate, window: Window, rate: float) -> bool:
    """Whether |q| exp(rate t) is surely larger in the window than ever before it.

    The errors at the window's end may hide a drift of the rate that the precise values inside it show.
    """
    size, is_inside = np.abs(history.value), times > window.start
    extreme = np.where(is_inside, size - history.margin, size + history.margin)
    logs = np.log(extreme, out=np.full(len(times), -np.inf), where=extreme > 0) + rate * times
    return bool(logs[is_inside].max() > logs[~is_inside].max() + np.log(GROWTH))


def _verdict(
    over: Estimate, window: Window, relation: Relation, size: float, rounding: float
) -> tuple[Verdict, str]:
    """The verdict, and a remark if it rests on more than the interval."""
    if window.end * size < 1:
        return Verdict.INCONCLUSIVE, "The window is shorter than one e-fold, so it says nothing of the limit."
    # A rate that falls faster and faster may fall to any level.
    if not window.has_settled and (over.high > rounding or (window.trend < 0 and not window.slows)):
        is_faster = over.high < over.drift and window.rate.value * window.end > FOLDS
        if relation == "at_least" and window.trend > 0 and is_faster:
            return Verdict.SUPPORTED, "The rate keeps rising."
        return (
            Verdict.INCONCLUSIVE,
            "The rate has not settled in the longest window that the engine resolves.",
        )
    verdict = rules.verdict_on(over, rules.RESOLUTION * size, rounding)
    if verdict == Verdict.REFUTED and is_near_its_drift(over, window):
        return Verdict.INCONCLUSIVE, "The gap is too close to the drift of the rate to refute it."
    if (
        verdict == Verdict.SUPPORTED
        and relation == "at_least"
        and window.creeps
        and over.low + 2 * over.drift > rounding
    ):
        return (
            Verdict.INCONCLUSIVE,
            "It creeps up from below, as under a factor t^k, for which no C would serve.",
        )
    return verdict, ""
