"""Claims about the mean-field flow of a model, which any engine can judge."""

import dataclasses
import math

import numpy as np

from meanfield.analysis.forcing import last_new_motion
from meanfield.core.model import kinds_of
from meanfield.core.species import Sizes
from meanfield.core.terms import CommonNoise
from meanfield.runtime.arguments import number
from verification.core.claim import Claim, Setting
from verification.core.experiment import Engine, Experiment, Measurement
from verification.core.finding import Evidence
from verification.core.readings import Reading, Unread
from verification.engines.choice import FROM_MOST_EXACT, engine_for
from verification.engines.judging import on_each, on_first_that_decides
from verification.report.wording import worded

FEWEST_STEPS = 16


@dataclasses.dataclass(kw_only=True)
class FlowClaim(Claim):
    """A claim about mean-field flows. A subclass states an `experiment`, and can `read` a measurement of it.

    The choice of engine, the error bars, the refinement and the confirmation of a refutation are done for it.

    Args:
        tolerance: a relative slack, for constants that were rounded. There is none by default.
        n, dt: its own number of particles and time step, which the arguments of `check` replace.
    """

    tolerance: float = 0.0
    n: Sizes | None = None
    dt: float | None = None

    takes_system = True

    def experiment(self, setting: Setting) -> Experiment:
        """The runs that the claim needs, and the statistic to compute from them."""
        raise NotImplementedError

    def read(self, measurement: Measurement, setting: Setting) -> Reading:
        """The verdict on the measured statistic, such as `compare_over_time` gives."""
        raise NotImplementedError

    def needs(self) -> tuple[str, ...]:
        return ("model", "law", "t_end")

    def default_engines(self) -> tuple[Engine, ...]:
        return FROM_MOST_EXACT

    @np.errstate(all="ignore")  # An undefined statistic compares false, which is inconclusive.
    def evidence(self, setting: Setting) -> list[Evidence]:
        number("tolerance", self.tolerance, at_least=0)
        if setting.engines:
            outcomes = on_each(self, setting, map(engine_for, setting.engines))
        else:
            outcomes = on_first_that_decides(self, setting, self.default_engines())
        if setting.model is not None and CommonNoise in kinds_of(setting.model):
            outcomes = [
                outcome._replace(reading=_about_expectations(outcome.reading)) for outcome in outcomes
            ]
        return [worded(reading, engine) for engine, reading in outcomes]


@dataclasses.dataclass
class LongTimeClaim(FlowClaim):
    """A claim about t → ∞. Its `t_end` is only the first horizon, and is raised past the model's own schedules."""

    def starting_after(self, time: float) -> FlowClaim:
        """The same claim, for which nothing before this time matters."""
        return self

    def evidence(self, setting: Setting) -> list[Evidence]:
        t_end = number("t_end", setting.t_end, above=0)
        if not (calm := last_new_motion(setting.model, setting.law, t_end)):
            return super().evidence(setting)
        # A whole factor keeps the horizon a multiple of a given step.
        later = setting._replace(t_end=t_end * math.ceil(2 * calm / t_end))
        remark = (
            f" The model's coefficients start new motions until t = {calm:.3g}, so only later times count."
        )
        return [
            dataclasses.replace(item, summary=item.summary + remark)
            for item in FlowClaim.evidence(self.starting_after(calm), later)
        ]


def enough_steps(measurement: Measurement) -> float | None:
    """A longer horizon for an iteration whose steps are too few to show a trend."""
    is_short = not measurement.has_gaps and len(measurement.times) < FEWEST_STEPS
    return 4 * measurement.times[-1] if is_short else None


def _about_expectations(reading: Reading) -> Reading:
    if isinstance(reading, Unread):
        return reading
    return dataclasses.replace(reading, remark=f"{reading.remark} The common noise is averaged over.".strip())
