"""Claims on how far and how fast a quantity falls."""

import dataclasses

import numpy as np

from meanfield.runtime.arguments import Floats, number
from verification.claims.flow_claim import FlowClaim
from verification.claims.quantities import Quantity, history_of, name_of
from verification.core import rules
from verification.core.claim import Constant, Setting, claimed, relation_of
from verification.core.experiment import Experiment, Measurement
from verification.core.finding import Verdict
from verification.core.readings import Decayed, Labels, Reached, Reading
from verification.statistics.error_bars import SAFETY


@dataclasses.dataclass
class Reaches(FlowClaim):
    """A quantity falls to `level` at some time up to `t_end`."""

    quantity: Quantity
    level: Constant

    def describe(self) -> str:
        return f"{name_of(self.quantity)} reaches its level"

    def experiment(self, setting: Setting) -> Experiment:
        return history_of(self.quantity, *setting[:3])

    def read(self, measurement: Measurement, setting: Setting) -> Reading:
        (times, history, _), level = measurement, claimed("level", self.level, setting.model)
        # Between saved times a smooth curve dips by at most an eighth of its second difference.
        dip = SAFETY * np.pad(np.abs(np.diff(history.value, 2)), 1, "edge") / 8 if len(times) > 2 else 0
        allowed, verdict = level + (self.tolerance + rules.ROUNDING) * abs(level), Verdict.INCONCLUSIVE
        if history.high.min() <= allowed:
            verdict = Verdict.SUPPORTED
        elif (history.low - dip).min() > allowed:
            verdict = Verdict.REFUTED
        lowest = history[at := int(np.argmin(history.value))]
        return Reached(
            verdict,
            lowest.centred_at(lowest.value - level),
            times,
            history,
            np.full(len(times), level),
            at,
            relation="at_most",
            excess=np.clip(1 - level / (abs(lowest.value) + 1e-300), -1, 1),
            labels=Labels(y_label=name_of(self.quantity)),
        )


@dataclasses.dataclass
class DecayRate(FlowClaim):
    """A positive quantity decays like exp(-rate t) from time `after` on; rates may be functions of the model.

    The rate is fitted over the whole window. If either half of it plainly disagrees, the decay is not one
    exponential and the claim is not supported.
    """

    quantity: Quantity
    _: dataclasses.KW_ONLY
    equals: Constant | None = None
    at_least: Constant | None = None
    after: float = 0.0
    tolerance: float = 0.05

    def __post_init__(self) -> None:
        relation_of(self, "equals", "at_least")

    def describe(self) -> str:
        return f"Decay rate of {name_of(self.quantity)}"

    def experiment(self, setting: Setting) -> Experiment:
        if number("after", self.after, at_least=0) > 7 / 8 * setting.t_end:
            raise ValueError(
                f"after = {self.after:g} leaves too little of t_end = {setting.t_end:g} to fit a rate."
            )
        return history_of(self.quantity, *setting[:3])

    def read(self, measurement: Measurement, setting: Setting) -> Reading:
        times, relation = measurement.times, relation_of(self, "equals", "at_least")
        rate, window = (
            claimed(relation, getattr(self, relation), setting.model),
            np.flatnonzero(times >= self.after),
        )

        def gaps_in_rate(history: Floats) -> list[float]:
            parts = (window, window[: len(window) // 2 + 1], window[len(window) // 2 :])
            return [
                -np.cov(times[p], np.log(history[p]))[0, 1] / np.var(times[p], ddof=1) - rate for p in parts
            ]

        if not np.isfinite((gaps := measurement.derived(gaps_in_rate)).value[0]):
            return Reading(
                Verdict.INCONCLUSIVE, gaps[0], remark="The quantity is not positive, so it has no rate."
            )
        over = gaps.centred_at(np.abs(gaps.value) if relation == "equals" else -gaps.value)
        allowed = (self.tolerance + rules.ROUNDING) * (abs(rate) or 1 / setting.t_end)
        verdict, remark = rules.below(over[0], allowed), ""
        if verdict == Verdict.SUPPORTED and rules.below(over[1:], allowed) == Verdict.REFUTED:
            verdict, remark = (
                Verdict.INCONCLUSIVE,
                "The two halves of the window differ: it is not one exponential.",
            )
        return Decayed(
            verdict,
            gaps[0],
            rate,
            times,
            measurement.estimate,
            window[0],
            relation=relation,
            tolerance=allowed,
            excess=np.tanh(over.value[0] / allowed - 1),
            labels=Labels(y_label=name_of(self.quantity), log_y=True),
            remark=remark,
        )
