"""Values with error bars, and the confidence levels behind them."""

import dataclasses
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

FALSE_ALARM = 0.01
"""The most that sampling alone may contribute to a wrong verdict, over all looks and all compared values."""
SOURCES = ("sampling", "time_step", "grid", "finite_n", "drift")

Numbers = Any
"""A float or an array of floats. Which one depends on an index, so no type checker can tell."""


@dataclasses.dataclass(frozen=True)
class Estimate:
    """A number or an array with its errors by source. The interval is `value` ± their sum.

    Attributes:
        sampling: the half-width of a confidence interval over independent replicas.
        time_step, finite_n: measured bounds on the bias from the step and from the number of particles.
        grid: a measured bound on the error of the finite volumes, or of an exact flow's quadrature.
        drift: of a rate, how far it may still move as the window grows.
        method: the resolution at which it was computed.
    """

    value: Numbers
    sampling: Numbers = 0.0
    time_step: Numbers = 0.0
    grid: Numbers = 0.0
    finite_n: Numbers = 0.0
    drift: Numbers = 0.0
    method: str = ""

    @property
    def errors(self) -> dict[str, Numbers]:
        return {name: getattr(self, name) for name in SOURCES}

    @property
    def margin(self) -> Numbers:
        return sum(self.errors.values())

    @property
    def low(self) -> Numbers:
        return self.value - self.margin

    @property
    def high(self) -> Numbers:
        return self.value + self.margin

    def centred_at(self, value: ArrayLike) -> Self:
        """The same errors about another value, such as this one minus a constant."""
        return dataclasses.replace(self, value=value)

    def __getitem__(self, index: Numbers) -> "Estimate":
        parts = np.broadcast_arrays(self.value, *self.errors.values())
        return Estimate(*(part[index] for part in parts), method=self.method)  # type: ignore[misc]

    def __str__(self) -> str:
        if np.ndim(self.value):
            return repr(self)
        if self.margin < 1e-6 * abs(self.value) or self.margin == 0:
            return f"{self.value:.5g}"
        if not np.isfinite(self.margin):
            return f"{self.value:.5g}, with an unknown error"
        return f"{self.value:.5g} ± {self.margin:.2g}"


def level_at(look: int) -> float:
    """The confidence level of the k-th look at growing data, k = 1, 2, ...; the misses sum to FALSE_ALARM."""
    return 1 - FALSE_ALARM / (look * (look + 1))


def student(freedom: int, level: float) -> float:
    """The half-width of Student's interval, in standard errors."""
    from scipy.special import stdtrit

    return float(stdtrit(freedom, (1 + level) / 2))
