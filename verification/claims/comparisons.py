"""Identities, inequalities and bounds that hold along the whole flow."""

import dataclasses
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np

from meanfield.monitors import Monitor
from meanfield.runtime.arguments import Floats
from meanfield.runtime.precision import in_float64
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
from verification.core.claim import Setting
from verification.core.finding import Evidence, Plot, Series, Verdict
from verification.core.question import Question, times_of
from verification.engines.measurement import estimates
from verification.statistics import intervals
from verification.statistics.intervals import Estimate

WORDS = {"at_most": "at most", "at_least": "at least", "equals": "equal to"}

Sides = Callable[[Floats, Mapping[str, Floats]], Sequence[Floats]]


@dataclasses.dataclass(kw_only=True)
class Comparison(FlowClaim):
    """Compares two histories at every saved time, `as_long_as` a monitor has not been negative or false."""

    as_long_as: Monitor | None = None
    log_scale: bool = False

    def sides(self, setting: Setting) -> Sides:
        """A function from the times and the monitors' histories to the two histories that are compared."""
        raise NotImplementedError

    def quantities(self) -> dict[str, Any]:
        raise NotImplementedError

    def relation(self) -> str:
        """A key of WORDS."""
        raise NotImplementedError

    def question(self, setting: Setting) -> Question:
        sides = self.sides(setting)
        wanted = self.quantities() | ({"condition": _Signed(self.as_long_as)} if self.as_long_as else {})
        monitors = {name: monitor_for(q, setting.model) for name, q in wanted.items() if _is_quantity(q)}

        def statistic(times: Floats, values: Mapping[str, Floats]) -> Floats:
            left, right = (np.reshape(side, (len(times), -1)) for side in sides(times, values))
            condition = np.reshape(values.get("condition", np.ones(len(times))), (len(times), 1))
            return np.stack(np.broadcast_arrays(left, right, left - right, condition))

        return Question(monitors, statistic, comparisons=len(times_of(setting)))

    def read(self, estimate: Estimate, setting: Setting, engine: str) -> Evidence:
        times, (left, right, gap, condition) = times_of(setting), (estimate[row] for row in range(4))
        # A refutation needs the condition to have held surely; support must cover wherever it may have.
        surely, maybe = (np.logical_and.accumulate(end[:, 0] >= 0) for end in (condition.low, condition.high))
        if not maybe[min(1, len(times) - 1)]:
            return Evidence(engine, Verdict.NOT_APPLICABLE, "The condition fails from the start.")
        size = np.maximum(np.abs(left.value), np.abs(right.value))
        size = np.maximum(size, self._smallest_size(size[maybe].max(0)))
        verdict = self._compare(gap[maybe], size[maybe])
        if verdict == Verdict.REFUTED and self._compare(gap[surely], size[surely]) != Verdict.REFUTED:
            verdict = Verdict.INCONCLUSIVE

        excess = {"at_most": gap.value, "at_least": -gap.value, "equals": np.abs(gap.value)}[self.relation()]
        excess = excess - gap.margin if verdict == Verdict.REFUTED else excess + gap.margin
        # Sides that agree by construction, as a bound does at its start, say nothing.
        scores = np.where(
            maybe[:, None] & ((gap.value != 0) | (gap.margin > 0)), excess / (size + 1e-300), -np.inf
        )
        row, column = worst = np.unravel_index(np.argmax(scores), scores.shape)
        place = "Worst" if verdict == Verdict.REFUTED or self.relation() == "equals" else "Closest"
        claim = f"claimed {WORDS[self.relation()]} {right.value[worst]:.5g}"
        summary = f"{place} at t = {times[row]:.4g}: {left[worst]}, {claim}."
        if not maybe.all():
            summary += f" The condition holds until t = {times[maybe][-1]:.3g}."
        series = [
            curve(engine, times[maybe], left[maybe, column]),
            Series("claimed", times[maybe], right.value[maybe, column], claimed=True),
        ]
        plot = Plot("t", name_of(next(iter(self.quantities().values()))), series, log_y=self.log_scale)
        numbers = figures(gap[worst], claimed=right.value[worst], t=times[row]) | {
            "measured": left.value[worst]
        }
        numbers["excess"] = np.clip(scores[worst], -1, 1)
        return Evidence(engine, verdict, summary, numbers, plot)

    def hides_between_times(self, estimate: Estimate) -> bool:
        left, right, gap, condition = (estimate[row] for row in range(4))
        if self.relation() == "equals" or len(gap.value) < 3:
            return False
        excess = gap.value if self.relation() == "at_most" else -gap.value
        # Between its samples a smooth curve rises by about an eighth of its second difference.
        bulge = intervals.SAFETY * np.maximum(np.abs(np.diff(excess, 2, 0)) - 4 * gap.sampling[1:-1], 0) / 8
        size = np.maximum(np.abs(left.value), np.abs(right.value))
        doubtful = (
            excess + np.pad(bulge, ((1, 1), (0, 0)), "edge") > (self.tolerance + intervals.RESOLUTION) * size
        )
        return bool(doubtful[np.logical_and.accumulate(condition.high[:, 0] >= 0)].any())

    def _smallest_size(self, largest: Floats) -> Any:
        return 0.0

    def _compare(self, gap: Estimate, size: Floats) -> Verdict:
        if self.relation() == "equals":
            return intervals.equals(gap, (self.tolerance + intervals.ROUNDING) * size)
        if self.relation() == "at_least":
            gap = dataclasses.replace(gap, value=-gap.value)
        return intervals.at_most(gap, size, self.tolerance)


class _Signed(eqx.Module):
    """A condition as a number, which is negative where it is false."""

    condition: Monitor

    def __call__(self, *arguments: Any) -> Any:
        value = jnp.asarray(self.condition(*arguments))
        return jnp.where(value, 1.0, -1.0) if value.dtype == bool else value


def _is_quantity(value: Any) -> bool:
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

    def relation(self) -> str:
        return "at_most"

    def quantities(self) -> dict[str, Any]:
        return {"lhs": self.lhs, "rhs": self.rhs}

    def sides(self, setting: Setting) -> Sides:
        return lambda times, values: [
            values[name] if name in values else np.tile(side, (len(times), 1))
            for name, side in self.quantities().items()
        ]


@dataclasses.dataclass
class Identity(Inequality):
    """lhs = rhs at every time, within `tolerance` times `scale`: by default the largest size of either side."""

    tolerance: float = dataclasses.field(default=0.05, kw_only=True)
    scale: float = dataclasses.field(default=0.0, kw_only=True)

    def relation(self) -> str:
        return "equals"

    def question(self, setting: Setting) -> Question:
        if not self.scale and any(
            not _is_quantity(side) and not np.any(np.asarray(side)) for side in (self.lhs, self.rhs)
        ):
            raise ValueError(
                "An Identity with 0 on one side needs scale=, the size that its tolerance is a share of."
            )
        return super().question(setting)

    def _smallest_size(self, largest: Floats) -> Any:
        return self.scale or largest.max()


@dataclasses.dataclass
class Bound(Comparison):
    """A quantity stays on one side of a number, or of a function `(model, t, start)`.

    `t` is an array of times, and `start` is the quantity at time 0.
    """

    quantity: Quantity
    _: dataclasses.KW_ONLY
    at_most: float | Callable[..., Any] | None = None
    at_least: float | Callable[..., Any] | None = None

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

    def relation(self) -> str:
        return relation_of(self, "at_most", "at_least")

    def quantities(self) -> dict[str, Any]:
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

    def relation(self) -> str:
        return "equals"

    def quantities(self) -> dict[str, Any]:
        return {"quantity": self.quantity}

    def sides(self, setting: Setting) -> Sides:
        monitors = {"quantity": monitor_for(self.quantity, setting.model)}
        question = Question(monitors, lambda _, values: values["quantity"])
        exact = next(estimates("exact", setting, question)).value
        return lambda times, values: (values["quantity"], exact)

    def _smallest_size(self, largest: Floats) -> Any:
        return largest.max()
