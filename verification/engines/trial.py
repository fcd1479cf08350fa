"""One experiment on one engine: its runs and their twins, at resolutions that grow while the budget lasts."""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from meanfield import NumericalError
from meanfield.runtime.arguments import Floats
from verification.core.experiment import Engine, Experiment, Histories, Measurement, Record, Resolution
from verification.statistics.error_bars import Twin, error_bars
from verification.statistics.intervals import Estimate, level_at

SECONDS = 6.0
"""What a trial may cost at budget 1, by the engine's own estimate."""


class Recomputed(NamedTuple):
    """The solution of an engine that runs again for each set of times."""

    t_end: float
    at: Callable[[Floats], Record]

    @property
    def steps(self) -> Floats:
        return np.unique(np.linspace(0, self.t_end, 33))


class Trial:
    """Measures an experiment. The caller refines it until the verdict is clear or the budget ends."""

    def __init__(self, engine: Engine, experiment: Experiment, seed: int, budget: float) -> None:
        self.engine, self.experiment, self.seed = engine, experiment, seed
        self.resolution: Resolution = engine.first(list(experiment.runs.values()))
        self.times = engine.run(next(iter(experiment.runs.values())), self.resolution, seed).steps
        self._seconds_left, self._looks = SECONDS * budget, 0

    def measure(self, level: float | None = None) -> Measurement:
        """At the present resolution, or the first finer one at which the engine does not fail."""
        while True:
            try:
                return self._measure(level)
            except NumericalError:
                if not self.refine("time_step"):
                    raise

    def refine(self, source: str) -> bool:
        """Reduce one source of error, if the engine can and the budget allows."""
        if (finer := self.resolution.finer(source)) is None:
            return False
        needed = [finer, *(twin.data for twin in finer.twins())]
        self._seconds_left -= sum(
            self.engine.cost(run, r) for run in self.experiment.runs.values() for r in needed
        )
        self.resolution = finer
        return self._seconds_left > 0

    def _records(self, resolution: Resolution) -> dict[str, Record]:
        runs = self.experiment.runs.items()
        return {name: self.engine.run(run, resolution, self.seed).at(self.times) for name, run in runs}

    def _measure(self, level: float | None) -> Measurement:
        times, records, twins = self.times, self._records(self.resolution), []
        for twin in self.resolution.twins():
            coarse = self._records(twin.data)
            # When a few particles decide the result, its bias may hardly shrink with N.
            is_slow = twin.source == "finite_n" and any(record.doubt for record in coarse.values())
            twins.append(Twin(twin.source, _values(coarse), 0.9 if is_slow else twin.contraction))
        bounds = {name: record.errors for name, record in records.items() if record.errors}
        self._looks += 1

        def estimate(function: Callable[[Floats], ArrayLike], is_history: bool = False) -> Estimate:
            result = error_bars(
                _values(records),
                twins,
                statistic=lambda values: function(np.asarray(self.experiment.statistic(times, values))),
                bounds=bounds or None,
                level=level or 1 - (1 - level_at(self._looks)) / len(times) ** is_history,
                envelope=_neighbours if is_history else np.asarray,
            )
            return dataclasses.replace(result, method=str(self.resolution) * bool(twins))

        return Measurement(times, estimate(np.asarray, is_history=True), estimate)


def _values(records: dict[str, Record]) -> Histories:
    return {name: record.values for name, record in records.items()}


def _neighbours(errors: Floats) -> Floats:
    padded = np.concatenate([errors[:1], errors, errors[-1:]])
    return np.max([padded[:-2], errors, padded[2:]], axis=0)
