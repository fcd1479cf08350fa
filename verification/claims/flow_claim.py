"""Claims about the mean-field flow of a model, and how engines are chosen and refined to judge them."""

import contextlib
import dataclasses
from typing import NamedTuple

import numpy as np

import meanfield as mf
from meanfield.core.measure import NoDensity
from meanfield.runtime.arguments import number
from meanfield.runtime.errors import NoExactFlow
from verification.core.claim import Claim, Setting
from verification.core.experiment import Engine, Experiment, Measurement
from verification.core.finding import Evidence, Verdict
from verification.core.readings import Reading, Unread
from verification.engines.choice import FROM_MOST_EXACT, engine_for
from verification.engines.trial import Trial
from verification.report.wording import worded

MOST_REQUESTS = 24
"""How often a claim may ask for other times or another horizon."""


class _Outcome(NamedTuple):
    engine: Engine
    reading: Reading


@dataclasses.dataclass(kw_only=True)
class FlowClaim(Claim):
    """A claim about mean-field flows. A subclass states an `experiment`, and can `read` a measurement of it.

    The choice of engine, the error bars, the refinement and the confirmation of a refutation are done for it.

    Args:
        tolerance: a relative slack, for constants that were rounded. There is none by default.
    """

    tolerance: float = 0.0

    def experiment(self, setting: Setting) -> Experiment:
        raise NotImplementedError

    def read(self, measurement: Measurement, setting: Setting) -> Reading:
        raise NotImplementedError

    def needs(self) -> tuple[str, ...]:
        return ("model", "law", "t_end")

    def default_engines(self) -> tuple[Engine, ...]:
        return FROM_MOST_EXACT

    @np.errstate(all="ignore")  # An undefined statistic compares false, which is inconclusive.
    def evidence(self, setting: Setting) -> list[Evidence]:
        number("tolerance", self.tolerance, at_least=0)
        if setting.engines:
            outcomes = [
                _Outcome(engine, self._on(engine, setting)) for engine in map(engine_for, setting.engines)
            ]
            outcomes = [
                _Outcome(engine, _unless_too_coarse(reading, outcomes)) for engine, reading in outcomes
            ]
        else:
            outcomes = self._by_default(setting)
        return [worded(reading, engine.name) for engine, reading in outcomes]

    def _by_default(self, setting: Setting) -> list[_Outcome]:
        """The most exact engine that can decide; or each one's reason why it cannot."""
        engines, outcomes = iter(self.default_engines()), []
        for engine in engines:
            outcomes.append(_Outcome(engine, reading := self._on(engine, setting)))
            if reading.verdict != Verdict.INCONCLUSIVE:
                break
            if reading.is_final:
                return outcomes[-1:]
        else:
            tried = [outcome for outcome in outcomes if not isinstance(outcome.reading, Unread)]
            return tried or outcomes[::-1]
        if reading.verdict == Verdict.REFUTED and setting.confirm:
            for other in engines:
                second = self._on(other, setting._replace(confirm=False), glance=True)
                if second.contradicts(reading) and not _is_unlocated(second):
                    return [outcomes[-1], _Outcome(other, second)]
                if not isinstance(second, Unread):
                    agrees = second.verdict == Verdict.REFUTED
                    return [
                        _Outcome(engine, dataclasses.replace(reading, second_engine=(other.name, agrees)))
                    ]
        return outcomes[-1:]

    def _on(self, engine: Engine, setting: Setting, glance: bool = False) -> Reading:
        """With `glance`, at the first resolution only, and only if that is cheap."""
        try:
            experiment = self.experiment(setting)
            if refusal := next(filter(None, map(engine.refusal, experiment.runs.values())), None):
                return Unread.because(refusal)
            trial = Trial(
                engine, experiment, setting.seed, setting.budget / 8 if glance else setting.budget, glance
            )
            reading = self._refined(trial, setting, glance)
            if reading.verdict == Verdict.REFUTED and setting.confirm:
                reading = self._refined(trial.afresh(), setting, glance)
            return reading
        except (mf.NumericalError, NoDensity, NoExactFlow) as error:
            return Unread.because(str(error))

    def _refined(self, trial: Trial, setting: Setting, glance: bool) -> Reading:
        """Measure and read, until the verdict is clear or the budget ends."""
        reading, requests = self._read(trial, setting), 0
        # If a finer or a longer run fails, the last reading stands, with the error bars that it has.
        with contextlib.suppress(mf.NumericalError):
            while True:
                requests += 1
                if glance or requests > MOST_REQUESTS or not self._grant(reading, trial, setting):
                    is_sharp = (
                        reading.verdict == Verdict.SUPPORTED and reading.excess <= trial.engine.precision
                    )
                    is_open = reading.verdict in (Verdict.SUPPORTED, Verdict.INCONCLUSIVE) and not is_sharp
                    if glance or not is_open or not trial.refine(reading.gap.errors):
                        break
                reading = self._read(trial, setting)
        return reading

    def _read(self, trial: Trial, setting: Setting) -> Reading:
        reading = self.read(measurement := trial.measure(), setting)
        if measurement.doubt is None:
            return reading
        return dataclasses.replace(
            reading, doubt=(measurement.times[measurement.doubt.index], measurement.doubt.cause)
        )

    def _grant(self, reading: Reading, trial: Trial, setting: Setting) -> bool:
        """Whether the trial now has the horizon or the times that the reading asks for."""
        if reading.wanted_horizon is not None:
            with contextlib.suppress(mf.NumericalError):
                return trial.restate(self.experiment(setting._replace(t_end=reading.wanted_horizon)))
        if reading.wanted_finer is not None:
            return trial.refine({reading.wanted_finer: 1})
        is_needed = reading.verdict != Verdict.REFUTED or trial.is_free
        return is_needed and reading.wanted_times is not None and trial.add_times(reading.wanted_times)


def _is_unlocated(reading: Reading) -> bool:
    return reading.wanted_times is not None and len(reading.wanted_times) > 0


def _unless_too_coarse(reading: Reading, outcomes: list[_Outcome]) -> Reading:
    """Support does not contradict a violation that is small enough to hide in its error bars."""
    refutations = [other for _, other in outcomes if other.verdict == Verdict.REFUTED]
    if (
        reading.verdict == Verdict.SUPPORTED
        and refutations
        and not any(map(reading.contradicts, refutations))
    ):
        return dataclasses.replace(reading, verdict=Verdict.INCONCLUSIVE)
    return reading
