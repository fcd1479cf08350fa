"""Identities, inequalities and bounds that hold along the whole flow."""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import TypeGuard

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike, NDArray

from meanfield import Measure, Model
from meanfield.monitors import Monitor
from meanfield.runtime.arguments import Floats
from meanfield.runtime.precision import in_float64
from verification.claims.flow_claim import FlowClaim
from verification.claims.quantities import Quantity, history_of, monitor_for, name_of, scalar_history
from verification.core import rules
from verification.core.claim import Setting, relation_of
from verification.core.experiment import Experiment, Histories, Measurement, Resolution, Run
from verification.core.finding import Verdict
from verification.core.readings import Labels, Reading, Relation
from verification.engines.exact import Exact
from verification.statistics.error_bars import SAFETY

Sides = Callable[[Floats, Mapping[str, Floats]], Sequence[Floats]]


@dataclasses.dataclass(kw_only=True)
class Comparison(FlowClaim):
    """Compares two histories at every saved time, `as_long_as` a monitor has not been negative or false."""

    as_long_as: Monitor | None = None
    log_scale: bool = False

    def sides(self, setting: Setting) -> Sides:
        """A function from the times and the monitors' histories to the two histories that are compared."""
        raise NotImplementedError

    def quantities(self) -> dict[str, Quantity | float]:
        raise NotImplementedError

    def relation(self) -> Relation:
        raise NotImplementedError

    def experiment(self, setting: Setting) -> Experiment:
        sides = self.sides(setting)
        wanted = self.quantities() | ({"condition": _Signed(self.as_long_as)} if self.as_long_as else {})
        monitors = {name: monitor_for(q, setting.model) for name, q in wanted.items() if _is_quantity(q)}

        def statistic(times: Floats, histories: Histories) -> Floats:
            values = histories["flow"]
            left, right = (np.reshape(side, (len(times), -1)) for side in sides(times, values))
            condition = np.reshape(values.get("condition", np.ones(len(times))), (len(times), 1))
            return np.stack(np.broadcast_arrays(left, left - right, condition), axis=1)

        return Experiment({"flow": Run(*setting[:3], monitors)}, statistic)

    def read(self, measurement: Measurement, setting: Setting) -> Reading:
        times, (left, gap, condition) = measurement.times, (measurement.estimate[:, row] for row in range(3))
        # A refutation needs the condition to have held surely; support must cover wherever it may have.
        surely, maybe = (np.logical_and.accumulate(end[:, 0] >= 0) for end in (condition.low, condition.high))
        if not maybe[min(1, len(times) - 1)]:
            return Reading(
                Verdict.NOT_APPLICABLE, condition[0, 0], remark="The condition fails from the start."
            )
        size = np.maximum(np.abs(left.value), np.abs(left.value - gap.value))
        slack = self.tolerance * np.maximum(size, self._smallest_size(size[maybe].max(0)))

        def during(covered: NDArray[np.bool_]) -> Reading:
            return rules.compare(times[covered], left[covered], gap[covered], self.relation(), slack[covered])

        reading = during(maybe)
        if reading.verdict == Verdict.REFUTED and not (
            surely[0] and during(surely).verdict == Verdict.REFUTED
        ):
            reading = dataclasses.replace(reading, verdict=Verdict.INCONCLUSIVE)
        labels = Labels(y_label=name_of(next(iter(self.quantities().values()))), log_y=self.log_scale)
        remark = "" if maybe.all() else f"The condition holds until t = {times[maybe][-1]:.3g}."
        return dataclasses.replace(reading, labels=labels, remark=remark)

    def hides_between_times(self, measurement: Measurement) -> bool:
        left, gap, condition = (measurement.estimate[:, row] for row in range(3))
        if self.relation() == "equals" or len(gap.value) < 3:
            return False
        excess = gap.value if self.relation() == "at_most" else -gap.value
        # Between its samples a smooth curve rises by about an eighth of its second difference.
        bulge = SAFETY * np.maximum(np.abs(np.diff(excess, 2, 0)) - 4 * gap.sampling[1:-1], 0) / 8
        size = np.maximum(np.abs(left.value), np.abs(left.value - gap.value))
        doubtful = (
            excess + np.pad(bulge, ((1, 1), (0, 0)), "edge") > (self.tolerance + rules.RESOLUTION) * size
        )
        return bool(doubtful[np.logical_and.accumulate(condition.high[:, 0] >= 0)].any())

    def _smallest_size(self, largest: Floats) -> Floats | float:
        return 0.0


class _Signed(eqx.Module):
    """A condition as a number, which is negative where it is false."""

    condition: Monitor

    def __call__(self, model: Model, t: Array, mu: Measure) -> Array:
        value = jnp.asarray(self.condition(model, t, mu))
        return jnp.where(value, 1.0, -1.0) if value.dtype == bool else value


def _is_quantity(value: object) -> TypeGuard[Quantity]:
    return callable(value) or isinstance(value, str)


@dataclasses.dataclass
class Inequality(Comparison):
    """lhs <= rhs at every time. Each side is a monitor, the name of one, or a number.

    `tolerance` is the violation allowed, as a share of the larger side.
    """

    lhs: Quantity | float
    rhs: Quantity | float

    def describe(self) -> str:
        left, right = (name_of(side) if _is_quantity(side) else side for side in (self.lhs, self.rhs))
        return f"{left} {'=' if self.relation() == 'equals' else '≤'} {right}"

    def relation(self) -> Relation:
        return "at_most"

    def quantities(self) -> dict[str, Quantity | float]:
        return {"lhs": self.lhs, "rhs": self.rhs}

    def sides(self, setting: Setting) -> Sides:
        return lambda times, values: [
            values[name] if name in values else np.tile(np.asarray(side), (len(times), 1))
            for name, side in self.quantities().items()
        ]


@dataclasses.dataclass
class Identity(Inequality):
    """lhs = rhs at every time, within `tolerance` times `scale`: by default the largest size of either side."""

    tolerance: float = dataclasses.field(default=0.05, kw_only=True)
    scale: float = dataclasses.field(default=0.0, kw_only=True)

    def relation(self) -> Relation:
        return "equals"

    def experiment(self, setting: Setting) -> Experiment:
        if not self.scale and any(
            not _is_quantity(side) and not np.any(np.asarray(side)) for side in (self.lhs, self.rhs)
        ):
            raise ValueError(
                "An Identity with 0 on one side needs scale=, the size that its tolerance is a share of."
            )
        return super().experiment(setting)

    def _smallest_size(self, largest: Floats) -> Floats | float:
        return self.scale or largest.max()


@dataclasses.dataclass
class Bound(Comparison):
    """A quantity stays on one side of a number, or of a function `(model, t, start)`.

    `t` is an array of times, and `start` is the quantity at time 0.
    """

    quantity: Quantity
    _: dataclasses.KW_ONLY
    at_most: float | Callable[..., ArrayLike] | None = None
    at_least: float | Callable[..., ArrayLike] | None = None

    def __post_init__(self) -> None:
        if callable(bound := getattr(self, self.relation())):
            try:
                inspect.signature(bound).bind("model", "t", "start")
            except TypeError:
                raise TypeError(
                    f"{self.relation()} must be a number or a function (model, t, start)."
                ) from None

    def describe(self) -> str:
        return (
            f"{name_of(self.quantity)} stays {'below' if self.relation() == 'at_most' else 'above'} its bound"
        )

    def relation(self) -> Relation:
        return relation_of(self, "at_most", "at_least")

    def quantities(self) -> dict[str, Quantity | float]:
        return {"quantity": self.quantity}

    def sides(self, setting: Setting) -> Sides:
        @in_float64
        def sides(times: Floats, values: Mapping[str, Floats]) -> Sequence[Floats]:
            history, bound = scalar_history(values["quantity"], self.quantity), getattr(self, self.relation())
            limit = bound(setting.model, times, history[0]) if callable(bound) else bound
            return history, np.broadcast_to(np.asarray(limit, float), times.shape)

        return sides


@dataclasses.dataclass
class MatchesExactFlow(Comparison):
    """The grid or the particles reproduce a quantity of the exact flow, within `tolerance` of its largest size."""

    quantity: Quantity
    tolerance: float = dataclasses.field(default=0.05, kw_only=True)

    def relation(self) -> Relation:
        return "equals"

    def quantities(self) -> dict[str, Quantity | float]:
        return {"quantity": self.quantity}

    def sides(self, setting: Setting) -> Sides:
        exact = Exact().run(history_of(self.quantity, *setting[:3]).runs["flow"], Resolution(), 0)
        at = functools.cache(lambda times: exact.at(np.array(times)).values["quantity"][0])
        return lambda times, values: (values["quantity"], at(tuple(times)))

    def _smallest_size(self, largest: Floats) -> Floats | float:
        return largest.max()
