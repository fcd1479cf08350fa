"""Claims on how far and how fast a quantity falls."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from meanfield.runtime.arguments import Floats, number
from verification.claims.flow_claim import (
    FlowClaim,
    Quantity,
    curve,
    figures,
    monitor_for,
    name_of,
    relation_of,
    scalar_history,
)
from verification.core.claim import Setting, claimed
from verification.core.finding import Evidence, Plot, Series, Verdict
from verification.core.question import Question, times_of
from verification.statistics import intervals
from verification.statistics.intervals import Estimate


@dataclasses.dataclass
class Reaches(FlowClaim):
    """A quantity falls to `level` at some time up to `t_end`."""

    quantity: Quantity
    level: float | Callable[[Any], float]

    def describe(self) -> str:
        return f"{name_of(self.quantity)} reaches its level"

    def question(self, setting: Setting) -> Question:
        monitors = {"quantity": monitor_for(self.quantity, setting.model)}
        count = len(times_of(setting))
        return Question(
            monitors, lambda _, values: scalar_history(values["quantity"], self.quantity)[None], count
        )

    def read(self, estimate: Estimate, setting: Setting, engine: str) -> Evidence:
        times, history, level = times_of(setting), estimate[0], float(claimed(self.level, setting.model))
        # Between saved times a smooth curve dips by at most an eighth of its second difference.
        dip = (
            intervals.SAFETY * np.pad(np.abs(np.diff(history.value, 2)), 1, "edge") / 8
            if len(times) > 2
            else 0
        )
        allowed = level + (self.tolerance + intervals.ROUNDING) * abs(level)
        verdict = Verdict.INCONCLUSIVE
        if history.high.min() <= allowed:
            verdict = Verdict.SUPPORTED
        elif (history.low - dip).min() > allowed:
            verdict = Verdict.REFUTED
        lowest = int(np.argmin(history.value))
        summary = (
            f"Its minimum is {history[lowest]}, at t = {times[lowest]:.4g}; claimed at most {level:.5g}."
        )
        series = [
            curve(engine, times, history),
            Series("claimed minimum", times[[0, -1]], [level] * 2, claimed=True),
        ]
        numbers = figures(history[lowest], claimed=level, t=times[lowest])
        numbers["excess"] = np.clip(1 - level / (abs(history.value[lowest]) + 1e-300), -1, 1)
        return Evidence(engine, verdict, summary, numbers, Plot("t", name_of(self.quantity), series))


@dataclasses.dataclass
class DecayRate(FlowClaim):
    """A positive quantity decays like exp(-rate t) from time `after` on; rates may be functions of the model.

    The rate is fitted over the whole window. If either half of it plainly disagrees, the decay is not one
    exponential and the claim is not supported.
    """

    quantity: Quantity
    _: dataclasses.KW_ONLY
    equals: float | Callable[[Any], float] | None = None
    at_least: float | Callable[[Any], float] | None = None
    after: float = 0.0
    tolerance: float = 0.05

    def __post_init__(self) -> None:
        relation_of(self, "equals", "at_least")

    def describe(self) -> str:
        return f"Decay rate of {name_of(self.quantity)}"

    def question(self, setting: Setting) -> Question:
        window = np.flatnonzero(times_of(setting) >= number("after", self.after, at_least=0))
        if len(window) < 5:
            raise ValueError(
                f"after = {self.after:g} leaves too little of t_end = {setting.t_end:g} to fit a rate."
            )

        def statistic(times: Floats, values: Mapping[str, Floats]) -> Floats:
            history = scalar_history(values["quantity"], self.quantity)
            rates = []
            for part in (window, window[: len(window) // 2 + 1], window[len(window) // 2 :]):
                centred = times[part] - times[part].mean()
                rates.append(-centred @ np.log(history[part]) / (centred @ centred))
            return np.concatenate([rates, history])

        return Question({"quantity": monitor_for(self.quantity, setting.model)}, statistic)

    def read(self, estimate: Estimate, setting: Setting, engine: str) -> Evidence:
        times, relation = times_of(setting), relation_of(self, "equals", "at_least")
        rate = number(relation, claimed(getattr(self, relation), setting.model))
        if not np.isfinite(estimate.value[0]):
            return Evidence(engine, Verdict.INCONCLUSIVE, "The quantity is not positive, so it has no rate.")
        gaps = dataclasses.replace(estimate[:3], value=rate - estimate.value[:3])
        compare = intervals.equals if relation == "equals" else intervals.below
        allowed = (self.tolerance + intervals.ROUNDING) * (abs(rate) or 1 / setting.t_end)
        verdict = compare(gaps[0], allowed)
        wording = "at least " if relation == "at_least" else ""
        summary = f"The rate is {estimate[0]}; claimed {wording}{rate:.5g}, within {allowed:.2g}."
        if verdict == Verdict.SUPPORTED and compare(gaps[1:], allowed) == Verdict.REFUTED:
            verdict = Verdict.INCONCLUSIVE
            summary += f" But it is {estimate[1]} early and {estimate[2]} late: not one exponential."
        excess = np.tanh((gaps.value[0] if relation == "at_least" else abs(gaps.value[0])) / allowed - 1)
        history, window = estimate[3:], times >= self.after
        line = history.value[window][0] * np.exp(-rate * (times[window] - times[window][0]))
        series = [curve(engine, times, history), Series("claimed rate", times[window], line, claimed=True)]
        plot = Plot("t", name_of(self.quantity), series, log_y=True)
        return Evidence(engine, verdict, summary, figures(estimate[0], claimed=rate, excess=excess), plot)
