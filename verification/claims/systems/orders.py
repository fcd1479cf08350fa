"""The claim that a quantity is proportional to a power of a parameter."""

import contextlib
import dataclasses
from collections.abc import Sequence

import numpy as np

from meanfield.core.model import prepare_model
from meanfield.core.parameters import with_parameter
from meanfield.runtime.arguments import Floats, finite_array, whole_number
from verification.claims.flow_claim import FlowClaim
from verification.claims.quantities import Quantity, history_of, name_of
from verification.claims.slopes import HIDDEN, claimed_order, judge_slope
from verification.core.claim import Constant, Setting
from verification.core.experiment import Experiment, Histories, Measurement
from verification.core.finding import Evidence, Verdict
from verification.core.readings import Reading
from verification.engines.choice import engine_for
from verification.engines.judging import on_each
from verification.report.wording import worded
from verification.statistics.decay_rates import is_resolved
from verification.statistics.error_bars import SAFETY, SLOWEST
from verification.statistics.studies import Study

EXACT = ("moments", "exact")
MOST_SHIFTS = 4
"""How often an exact engine moves the values towards the limit, each time by the ratio of the last to the first."""


@dataclasses.dataclass
class Order(FlowClaim):
    """The quantity at `t_end` behaves like parameter ** p, as the parameter tends to 0 or to infinity.

    Args:
        quantity: such as a `PathGap`, or the `Supremum` of one.
        parameter: the name of one of the model's, or "n" for the number of particles.
        values: four or more in a roughly geometric sequence, listed towards the limit. An exact engine
            continues the sequence, and the last two stretches that it resolves must give the same verdict.
        equals, at_least, at_most: the claim on p. An error O(m) as m tends to 0 is `at_least=1`, and one of O(1 / N)
            is `at_most=-1`. With none, the quantity tends to 0 like some power.
        tolerance: a slack of p.
    """

    quantity: Quantity
    parameter: str
    values: Sequence[float]
    _: dataclasses.KW_ONLY
    equals: Constant | None = None
    at_least: Constant | None = None
    at_most: Constant | None = None

    def __post_init__(self) -> None:
        values = finite_array("values", self.values)
        if (
            values.ndim != 1
            or len(values) < 4
            or values.min() <= 0
            or abs(np.sign(np.diff(values)).mean()) < 1
        ):
            raise ValueError(
                f"values must be four or more positive numbers that rise or fall; got {self.values}."
            )

    def describe(self) -> str:
        return f"Order of the {name_of(self.quantity)} in {self.parameter}"

    @np.errstate(all="ignore")
    def evidence(self, setting: Setting) -> list[Evidence]:
        """Two corrections can cancel in the bend at some values, so an exact engine's verdict must last to the next."""
        first = super().evidence(setting)
        if len(first) > 1 or (name := first[0].engine) not in EXACT:
            return first
        engine = engine_for(setting.engines[0] if setting.engines else name)
        claim, verdict = self, first[0].verdict
        confirmed: Order | None = self
        # A model may reject values that its author did not give.
        with contextlib.suppress(ValueError):
            for _ in range(MOST_SHIFTS):
                earlier, claim = claim, claim._shifted()
                ((_, nearer),) = on_each(claim, setting._replace(confirm=False), [engine])
                if nearer.verdict == Verdict.INCONCLUSIVE and not nearer.is_final:
                    break  # The engine's own errors have taken over.
                if nearer.verdict != verdict or verdict == Verdict.INCONCLUSIVE:
                    confirmed = None
                elif confirmed is None:
                    confirmed = earlier
                verdict, gap = nearer.verdict, nearer.gap
        if confirmed is self or (confirmed is None and first[0].verdict == Verdict.INCONCLUSIVE):
            return first
        if confirmed is not None:
            return FlowClaim.evidence(confirmed, setting)
        remark = "Values that lie nearer to the limit do not confirm the order at those given."
        return [worded(Reading(Verdict.INCONCLUSIVE, gap, remark=remark, is_final=True), name)]

    def _shifted(self) -> "Order":
        values = [float(value * self.values[-1] / self.values[0]) for value in self.values]
        return dataclasses.replace(self, values=[round(v) if self.parameter == "n" else v for v in values])

    def experiment(self, setting: Setting) -> Experiment:
        def at(value: float) -> Experiment:
            if self.parameter == "n":
                return history_of(self.quantity, *setting[:3]).of_system(whole_number("values", value), None)
            model = with_parameter(setting.model, self.parameter, value)
            prepare_model(model, setting.law.dim)
            return history_of(self.quantity, model, setting.law, setting.t_end)

        parts = [*map(at, self.values)]

        def statistic(times: Floats, histories: Histories) -> Floats:
            own = ({key: histories[f"{k}/{key}"] for key in part.runs} for k, part in enumerate(parts))
            return np.transpose([part.statistic(times, each) for part, each in zip(parts, own, strict=True)])

        runs = {f"{k}/{key}": run for k, part in enumerate(parts) for key, run in part.runs.items()}
        return Experiment(runs, statistic)

    def read(self, measurement: Measurement, setting: Setting) -> Reading:
        last, logs = measurement.estimate[-1], np.log(np.asarray(self.values, float))
        if not (resolved := is_resolved(last)).all():
            value = self.values[int(np.argmin(resolved))]
            remark = f"The quantity is lost in its error at {self.parameter} = {value:g}."
            return Reading(Verdict.INCONCLUSIVE, last[int(np.argmin(resolved))], remark=remark)

        def slope_and_bends(values: Floats) -> Floats:
            slopes = np.diff(np.log(np.abs(values[-1]))) / np.diff(logs)
            return np.append(np.diff(slopes)[-2:], slopes[-1])

        measured = measurement.derived(slope_and_bends)
        (early, late), noise = np.abs(measured.value[:2]), measured.margin[1] + 1e-9
        ratio = late / (early + 1e-300) if late > noise else 0.0
        if ratio > SLOWEST:
            remark = "The local order does not settle. Give values that lie nearer to the limit."
            return Reading(Verdict.INCONCLUSIVE, measured[2], remark=remark, is_final=True)
        # The changes that are still to come are summed as a geometric series, on the side of the last one.
        rest = SAFETY * late * max(1, ratio / (1 - ratio)) / 2
        slope = measured[2].centred_at(measured.value[2] + np.sign(measured.value[1]) * rest * (late > noise))
        # Near the limit a logarithm bends the line so little that the errors of an exact run may hide it.
        hidden_bend = 0.0 if measured[1].sampling else float(measured.margin[1])
        errors, bend = np.abs(last.value)[:, None], max(rest, hidden_bend)
        study = Study(self.parameter, np.exp(logs), errors, dataclasses.replace(slope, drift=bend), bend=bend)
        order, relation = claimed_order(self, setting.model, is_falling=bool(logs[-1] > logs[0]))
        reading = judge_slope([study], order, self.tolerance, HIDDEN, name_of(self.quantity), relation)
        return dataclasses.replace(
            reading,
            # The order is decided among halves and quarters, so no finer run is needed for support.
            excess=min(reading.excess, 0) if reading.verdict.affirms else reading.excess,
            # Every engine would find the same bend.
            is_final=bool(slope.margin < rest / 10),
        )
