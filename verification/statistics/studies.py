"""Errors at several sizes, their fitted slope, and the verdict on it."""

import dataclasses
from typing import Any

import numpy as np

import meanfield as mf
from meanfield.runtime.arguments import Floats
from verification.claims.flow_claim import figures
from verification.core.finding import Evidence, Plot, Series, Verdict
from verification.statistics import intervals
from verification.statistics.intervals import SAFETY, Estimate
from verification.statistics.rates import fit_rate

AXES = {"n": "particles N", "dt": "time step", "cells": "cells on each axis"}


@dataclasses.dataclass(frozen=True)
class Study:
    """Errors `(len(sizes), replicas)` and their log-log slope, whose sources of error are stated apart.

    If `obstacle` says anything, the slope is not the asymptotic rate and no verdict may rest on it.
    """

    vary: str
    sizes: Floats
    errors: Floats
    estimate: Estimate
    obstacle: str = ""
    needed_n: int | None = None

    @property
    def slope(self) -> float:
        return float(self.estimate.value)

    @property
    def interval(self) -> tuple[float, float]:
        return float(self.estimate.low), float(self.estimate.high)

    def chart(self, slope: float, legend: str, engine: str = "measured", label: str = "error") -> Plot:
        """The errors in a band of two standard errors, and a line of this slope through their middle."""
        if self.obstacle:
            raise ValueError(f"This study measured nothing. {self.obstacle}")
        means, spread = self.errors.mean(1), 2 * self.errors.std(1) / np.sqrt(self.errors.shape[1])
        line = np.exp(np.log(means).mean() + slope * (np.log(self.sizes) - np.log(self.sizes).mean()))
        series = [
            Series(engine, self.sizes, means, means - spread, means + spread),
            Series(legend, self.sizes, line, claimed=True),
        ]
        return Plot(AXES.get(self.vary, self.vary), label, series, log_x=True, log_y=True)

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))

    def __str__(self) -> str:
        parts = ", ".join(
            f"{name.replace('_', ' ')} {e:.2g}" for name, e in self.estimate.errors.items() if e
        )
        measured = (
            f"The slope is {self.estimate} ({parts}; {self.estimate.method})." if self.errors.size else ""
        )
        return f"{measured} {self.obstacle}".strip()


def slope_of(sizes: Any, errors: Floats) -> float:
    if errors.mean(1).min() <= 1e-26:
        raise mf.NumericalError("The error is zero to rounding, so it has no rate.")
    return float(np.polyfit(np.log(sizes), np.log(errors.mean(1)), 1)[0])


def fitted_study(
    vary: str, sizes: Any, errors: Floats, level: float, method: str, time_step: float = 0.0
) -> Study:
    """Fit the slope, and widen it by as much as the line bends."""
    sizes, slope, middle = np.asarray(sizes, float), slope_of(sizes, errors), len(sizes) // 2
    halves = [slice(None, middle + len(sizes) % 2), slice(middle, None)]
    bend, sampling = float(np.ptp([slope_of(sizes[half], errors[half]) for half in halves])), 0.0
    if errors.shape[1] > 1:
        fits = [fit_rate(sizes[part], errors[part], level=level) for part in (slice(None), *halves)]
        sampling, *others = (fit.interval[1] - fit.slope for fit in fits)
        if vary == "n":  # Elsewhere sizes share their noise, and even a slight bend biases the slope.
            bend = max(0.0, bend - sum(others))
    sources = {"time_step": time_step}
    source = {"n": "finite_n", "dt": "time_step", "cells": "grid"}[vary]
    sources[source] = sources.get(source, 0.0) + SAFETY * bend
    return Study(vary, sizes, errors, Estimate(slope, sampling, method=method, **sources))


def judge_slope(result: Study, slope: float, tolerance: float, engine: str, label: str) -> Evidence:
    """Whether the study's slope is `slope`, to within `tolerance`."""
    if result.obstacle:
        return Evidence(engine, Verdict.INCONCLUSIVE, str(result), {"needed_n": result.needed_n or np.nan})
    gap = dataclasses.replace(result.estimate, value=result.slope - slope)
    plot = result.chart(slope, f"slope {slope:g}", engine, label)
    summary = f"{result} Claimed {slope:g}, within {tolerance:.2g}."
    return Evidence(
        engine, intervals.equals(gap, tolerance), summary, figures(result.estimate, claimed=slope), plot
    )
