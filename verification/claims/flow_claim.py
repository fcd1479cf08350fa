"""Claims about the mean-field flow of a model, which any engine can judge."""

import dataclasses
from typing import Any

import numpy as np

import meanfield as mf
from meanfield.exact.mixture import NoExactFlow
from meanfield.monitors import Monitor
from meanfield.runtime.arguments import Floats, number
from verification.core.claim import Claim, Setting
from verification.core.finding import Evidence, Series, Verdict
from verification.core.question import Question
from verification.engines.ensembles import Ensemble
from verification.engines.measurement import estimates
from verification.statistics.intervals import Estimate

MOST_INTERVALS = 2048

Quantity = str | Monitor


def monitor_for(quantity: Quantity, model: mf.Model) -> Monitor:
    """A monitor, or the name of one that the model records, or "variance", "means" or "variances"."""
    known = {
        "variance": mf.monitors.variance,
        "means": mf.monitors.means,
        "variances": mf.monitors.variances,
        **model.monitors(),
    }
    if callable(quantity):
        return quantity
    if not isinstance(quantity, str) or quantity not in known:
        raise ValueError(
            f"A quantity is a function (model, t, mu) or one of {sorted(known)}; got {quantity!r}."
        )
    return known[quantity]


def name_of(quantity: Any) -> str:
    name = quantity if isinstance(quantity, str) else getattr(quantity, "__name__", type(quantity).__name__)
    return "quantity" if name == "<lambda>" else name.replace("_", " ").strip()


def relation_of(claim: Any, *names: str) -> str:
    """Which one of the alternative arguments `names` was given."""
    given = [name for name in names if getattr(claim, name) is not None]
    if len(given) != 1:
        raise TypeError(
            f"{type(claim).__name__} needs exactly one of {', '.join(names)}; got {given or 'none'}."
        )
    return given[0]


@dataclasses.dataclass(kw_only=True)
class FlowClaim(Claim):
    """A subclass says what to measure, and how to read an estimate of it."""

    tolerance: float = 0.0

    def question(self, setting: Setting) -> Question:
        raise NotImplementedError

    def read(self, estimate: Estimate, setting: Setting, engine: str) -> Evidence:
        raise NotImplementedError

    def needs(self) -> tuple[str, ...]:
        return ("model", "law", "t_end")

    def evidence(self, setting: Setting) -> list[Evidence]:
        number("tolerance", self.tolerance, at_least=0)
        if setting.engines:
            return [self._on(engine, setting) for engine in setting.engines]
        try:
            return [self._decided("exact", setting)]
        except (NoExactFlow, mf.NumericalError):
            return [self._on("particles", setting)]

    def hides_between_times(self, estimate: Estimate) -> bool:
        """Whether a violation could lie between the recorded times of an estimate that supports the claim."""
        return False

    def _on(self, engine: str, setting: Setting) -> Evidence:
        try:
            return self._decided(engine, setting)
        except mf.NumericalError as error:
            return Evidence(engine, Verdict.INCONCLUSIVE, str(error))

    def _decided(self, engine: str, setting: Setting) -> Evidence:
        with np.errstate(all="ignore"):  # An undefined statistic compares false, which is inconclusive.
            for estimate in estimates(engine, setting, self.question(setting)):
                evidence = self.read(estimate, setting, engine)
                if evidence.verdict != Verdict.INCONCLUSIVE:
                    break
            else:
                evidence.summary += " The error bars do not decide within the budget."
        if evidence.verdict == Verdict.SUPPORTED and self.hides_between_times(estimate):
            if setting.intervals < MOST_INTERVALS:
                return self._decided(engine, setting._replace(intervals=4 * setting.intervals))
            evidence.verdict = Verdict.INCONCLUSIVE
            evidence.summary += " It changes too fast for the recorded times: shorten t_end."
        evidence.summary += f" ({estimate.method})"
        return evidence


def curve(label: str, times: Floats, estimate: Estimate) -> Series:
    return Series(label, times, estimate.value, estimate.low, estimate.high)


def figures(estimate: Estimate, **others: float) -> dict[str, float]:
    return {
        "measured": estimate.value,
        **others,
        **{f"{name}_error": e for name, e in estimate.errors.items()},
    }


def scalar_history(values: Floats, quantity: Quantity) -> Floats:
    if values.size != len(values):
        raise ValueError(
            f"{name_of(quantity)} must be one number at each time; got shape {values.shape[1:]}."
        )
    return values.ravel()


def estimate(
    quantity: Quantity, model: mf.Model, law: mf.Law, *, t_end: float, seed: int = 0, level: float = 0.95
) -> Estimate:
    """The mean-field value of a quantity at `t_end` from particles, with each source of error apart."""
    setting = Setting(model, law, number("t_end", t_end, at_least=0), seed, ("particles",), 1.0)
    question = Question({"quantity": monitor_for(quantity, model)}, lambda _, values: values["quantity"][-1])
    ensemble = Ensemble.first(setting, question)
    ensemble.grow(np.random.default_rng(seed))
    return ensemble.estimate(level)
