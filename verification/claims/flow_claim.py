"""Claims about the mean-field flow of a model, which any engine can judge."""

import dataclasses

import numpy as np

import meanfield as mf
from meanfield.runtime.arguments import number
from verification.core.claim import Claim, Setting
from verification.core.experiment import Engine, Experiment, Measurement
from verification.core.finding import Evidence, Verdict
from verification.core.readings import Reading
from verification.engines.choice import DEFAULTS, engine_for
from verification.engines.trial import Trial
from verification.report.wording import worded

MOST_TIMES = 2049


@dataclasses.dataclass(kw_only=True)
class FlowClaim(Claim):
    """A claim about mean-field flows. A subclass states an `experiment`, and can `read` a measurement of it.

    The choice of engine, the error bars and the refinement are then done for it.
    """

    tolerance: float = 0.0

    def experiment(self, setting: Setting) -> Experiment:
        raise NotImplementedError

    def read(self, measurement: Measurement, setting: Setting) -> Reading:
        raise NotImplementedError

    def needs(self) -> tuple[str, ...]:
        return ("model", "law", "t_end")

    def hides_between_times(self, measurement: Measurement) -> bool:
        """Whether a violation could lie between the times of a measurement that supports the claim."""
        return False

    def evidence(self, setting: Setting) -> list[Evidence]:
        number("tolerance", self.tolerance, at_least=0)
        evidence = []
        for engine in map(engine_for, setting.engines or DEFAULTS):
            try:
                evidence.append(self._on(engine, setting))
            except mf.NumericalError as error:
                evidence.append(Evidence(engine.name, Verdict.INCONCLUSIVE, str(error)))
            else:
                if not setting.engines:
                    break
        return evidence if setting.engines else evidence[-1:]

    @np.errstate(all="ignore")  # An undefined statistic compares false, which is inconclusive.
    def _on(self, engine: Engine, setting: Setting) -> Evidence:
        experiment = self.experiment(setting)
        if refusal := next(filter(None, map(engine.refusal, experiment.runs.values())), None):
            raise mf.NumericalError(refusal)
        trial = Trial(engine, experiment, setting.seed, setting.budget)
        while True:
            reading = self.read(measurement := trial.measure(), setting)
            evidence, errors = worded(reading, engine.name), reading.gap.errors
            if reading.verdict == Verdict.SUPPORTED and self.hides_between_times(measurement):
                if len(trial.times) >= MOST_TIMES:
                    raise mf.NumericalError("It changes too fast for the recorded times: shorten t_end.")
                trial.times = np.linspace(0, setting.t_end, 4 * len(trial.times) - 3)
            elif reading.verdict != Verdict.INCONCLUSIVE or not trial.refine(
                max(errors, key=errors.__getitem__)
            ):
                return evidence
