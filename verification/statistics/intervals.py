"""Error bars, and the rules that turn them into verdicts."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from meanfield.runtime.arguments import Floats
from verification.core.finding import Verdict

FALSE_ALARM = 0.01
"""The most that sampling alone may contribute to a wrong verdict, over all looks and all compared values."""
RESOLUTION = 0.05
"""An inequality is supported when no violation shows and none above this share of its size could hide."""
ROUNDING = 1e-9
SAFETY = 1.5
"""Multiplies errors that are estimated from a coarser run."""


@dataclasses.dataclass(frozen=True)
class Estimate:
    """A value with the half-width of its sampling interval, and measured bounds on its other errors."""

    value: Any
    sampling: Any = 0.0
    time_step: Any = 0.0
    grid: Any = 0.0
    """Of the finite volumes, or of the exact flow's quadrature."""
    finite_n: Any = 0.0
    method: str = ""

    @property
    def errors(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("sampling", "time_step", "grid", "finite_n")}

    @property
    def margin(self) -> Any:
        return sum(self.errors.values())

    @property
    def low(self) -> Any:
        return self.value - self.margin

    @property
    def high(self) -> Any:
        return self.value + self.margin

    def __getitem__(self, index: Any) -> "Estimate":
        errors = {
            name: np.broadcast_to(error, np.shape(self.value))[index] for name, error in self.errors.items()
        }
        return Estimate(self.value[index], **errors, method=self.method)

    def __str__(self) -> str:
        if np.ndim(self.value):
            return repr(self)
        if self.margin < 1e-6 * abs(self.value) or self.margin == 0:
            return f"{self.value:.5g}"
        return f"{self.value:.5g} ± {self.margin:.2g}"


def level_at(look: int) -> float:
    """The confidence level of the k-th look at growing data, k = 1, 2, ...; the misses sum to FALSE_ALARM."""
    return 1 - FALSE_ALARM / (look * (look + 1))


def equals(gap: Estimate, tolerance: Any) -> Verdict:
    """For measured minus claimed: supported if every interval lies within ±tolerance, refuted if one lies outside."""
    if np.any(np.abs(gap.value) - gap.margin > tolerance):
        return Verdict.REFUTED
    return Verdict.SUPPORTED if np.all(np.abs(gap.value) + gap.margin <= tolerance) else Verdict.INCONCLUSIVE


def below(gap: Estimate, tolerance: Any) -> Verdict:
    """The one-sided form of `equals`."""
    if np.any(gap.low > tolerance):
        return Verdict.REFUTED
    return Verdict.SUPPORTED if np.all(gap.high <= tolerance) else Verdict.INCONCLUSIVE


def at_most(gap: Estimate, size: Any, tolerance: float = 0.0) -> Verdict:
    """For measured minus bound. `tolerance` is the violation allowed, as a share of `size`.

    A tight bound lies inside its interval at any budget, so support asks only that the interval be narrow.
    """
    if below(gap, (tolerance + ROUNDING) * size) == Verdict.REFUTED:
        return Verdict.REFUTED
    return below(gap, (tolerance + RESOLUTION) * size)


def student(freedom: int, level: float) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(freedom, (1 + level) / 2))


def jackknife(
    statistic: Callable[[Mapping[str, Floats]], Any], replicas: Mapping[str, Floats], level: float
) -> Estimate:
    """`statistic` of the means over replicas (the first axis), with Student's interval for each entry."""
    count = len(next(iter(replicas.values())))
    totals = {name: values.sum(0) for name, values in replicas.items()}
    value = np.asarray(statistic({name: total / count for name, total in totals.items()}))
    left_out = [
        statistic({name: (totals[name] - values[index]) / (count - 1) for name, values in replicas.items()})
        for index in range(count)
    ]
    error = np.sqrt((count - 1) * np.var(left_out, axis=0))
    return Estimate(value, sampling=student(count - 1, level) * error)


def envelope(difference: Floats) -> Floats:
    """Its size, but never below that of its neighbours in time: an error that changes sign is not zero."""
    size = np.abs(difference)
    if size.ndim < 2 or size.shape[1] < 3:
        return size
    padded = np.pad(size, [(0, 0), (1, 1)] + [(0, 0)] * (size.ndim - 2), "edge")
    return np.max([padded[:, :-2], size, padded[:, 2:]], axis=0)
