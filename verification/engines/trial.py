"""One experiment on one engine: its runs and their twins, at resolutions that grow while the budget lasts."""

import copy
import dataclasses
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from meanfield import NumericalError
from meanfield.runtime.arguments import Floats
from verification.core.experiment import (
    Engine,
    Experiment,
    Histories,
    Measurement,
    Record,
    Resolution,
    Solution,
)
from verification.statistics import curves
from verification.statistics.error_bars import Twin, error_bars
from verification.statistics.intervals import Estimate, level_at

SECONDS = 5.0
"""What each run of a trial may cost at budget 1, by the engine's own estimate."""
MOST_BUDGETS = 4
MOST_FAILURES = 4
LOST = 0.25
"""Runs that differ by this share of a history's range have parted ways, and may meet again only by chance."""

Records = dict[str, Record]


class Trial:
    """Measures an experiment. The caller refines it until the verdict is clear or the budget ends."""

    def __init__(
        self, engine: Engine, experiment: Experiment, seed: int, budget: float, strict: bool = False
    ) -> None:
        """Unless `strict`, a budget below 1 limits only the refinement, and not the first resolution."""
        self.engine, self.seed, self._looks = engine, seed, 0
        usual = SECONDS * min(len(experiment.runs), MOST_BUDGETS)
        self._seconds = self._seconds_left = usual * budget
        self._allowance = self._seconds if strict else max(usual, self._seconds)
        self._begin(experiment, self._allowance)

    def restate(self, experiment: Experiment) -> bool:
        """Start again on another experiment, if any budget is left. If it cannot, it raises and changes nothing."""
        if has_budget := self._seconds_left > 0:
            self._begin(experiment, max(self._seconds_left, self._allowance / 2))
        return has_budget

    @property
    def is_free(self) -> bool:
        """Whether recording at further times costs nothing."""
        return not self._cost(self.resolution, again=True)

    def _begin(self, experiment: Experiment, seconds: float) -> None:
        self.resolution: Resolution = self.engine.first(list(experiment.runs.values()), seconds)
        self.experiment, self._extra_times = experiment, np.empty(0)
        self._solutions: dict[tuple[str, Resolution, int], Solution] = {}
        self._records: dict[tuple[str, Resolution, int], tuple[Floats, Record]] = {}
        self._seconds_left -= self._cost(self.resolution)

    def measure(self, level: float | None = None) -> Measurement:
        """At the present resolution, or the first finer one at which the engine does not fail."""
        return self._despite_failures(lambda: self._measure(self.resolution, self.resolution.twins(), level))

    def glance(self) -> Measurement:
        """The coarsest twin alone, and so without its discretisation errors."""
        return self._despite_failures(lambda: self._measure(self._rungs(self.resolution)[-1], (), None))

    def _despite_failures(self, attempt: Callable[[], Measurement]) -> Measurement:
        for _ in range(MOST_FAILURES):
            try:
                return attempt()
            except NumericalError as error:
                # A run that fails stops early, so it is not charged.
                self._seconds_left += self._cost(self.resolution)
                if not self._move_to(self.resolution.after_failure(error), self._allowance):
                    raise
        return attempt()

    def refine(self, errors: dict[str, float]) -> bool:
        """Reduce the largest of these errors, if the engine can and the budget allows."""
        source = max(errors, key=lambda source: np.nan_to_num(errors[source], nan=np.inf))
        return self._move_to(self.resolution.finer(source))

    def add_times(self, times: Floats) -> bool:
        """Record at these times too, if the engine has dense output and the budget allows."""
        cost = self._cost(self.resolution, again=True)
        if not (self.engine.has_dense_output and len(times)) or cost > max(
            0, self._seconds_left + self._allowance
        ):
            return False
        self._seconds_left -= cost
        self._extra_times = np.append(self._extra_times, times)
        return True

    def return_to(self, earlier: "Trial") -> None:
        """Take up again the experiment and the resolution of an earlier copy."""
        vars(self).update(vars(earlier))

    def afresh(self) -> "Trial":
        """A trial with other random numbers, a finer resolution and a budget of its own."""
        other = copy.copy(self)
        other.seed, other.resolution = self.seed + 2**32, self.resolution.confirming()
        other._seconds_left, other._looks = self._seconds, 0
        if self.engine.is_random:
            other._solutions, other._records = {}, {}
        return other

    def _move_to(self, resolution: Resolution | None, at_least: float = 0.0) -> bool:
        if resolution is None or (cost := self._cost(resolution)) > max(at_least, self._seconds_left):
            return False
        self.resolution, self._seconds_left = resolution, self._seconds_left - cost
        return True

    @staticmethod
    def _rungs(resolution: Resolution) -> list[Resolution]:
        return [resolution, *(twin.data for twin in resolution.twins())]

    def _parts(self, resolution: Resolution) -> list[tuple[str, Resolution, int]]:
        single = dataclasses.replace(resolution, batches=1)
        return [(name, single, batch) for name in self.experiment.runs for batch in range(resolution.batches)]

    def _cost(self, resolution: Resolution, again: bool = False) -> float:
        rungs = self._rungs(resolution)
        parts = [part for rung in rungs for part in self._parts(rung) if again or part not in self._records]
        return sum(self.engine.cost(self.experiment.runs[name], rung) for name, rung, _ in parts)

    def _solution(self, part: tuple[str, Resolution, int]) -> Solution:
        if part not in self._solutions:
            name, resolution, batch = part
            seed = int(np.random.default_rng([self.seed, batch]).integers(2**53))
            self._solutions[part] = self.engine.run(self.experiment.runs[name], resolution, seed)
        return self._solutions[part]

    def _record(self, resolution: Resolution, times: Floats) -> Records:
        for part in (parts := self._parts(resolution)):
            if part not in self._records or not np.array_equal(self._records[part][0], times):
                record, run = _real(self._solution(part).at(times)), self.experiment.runs[part[0]]
                self._records[part] = (
                    times,
                    run.followed(times, record) if self.engine.has_dense_output else record,
                )
        batches = {
            name: [self._records[part][1] for part in parts if part[0] == name]
            for name in self.experiment.runs
        }
        return {name: Record.of_batches(records) for name, records in batches.items()}

    def _measure(
        self, resolution: Resolution, coarser: Sequence[Twin[Resolution]], level: float | None
    ) -> Measurement:
        steps = np.unique(np.concatenate([self._solution(part).steps for part in self._parts(resolution)]))
        times = np.union1d(steps, self._extra_times) if self.engine.has_dense_output else steps
        # The coarsest twins come first, since they fail soonest and cost least.
        twins = [Twin(source, self._record(rung, times), rate) for source, rung, rate in coarser[::-1]][::-1]
        records = self._record(resolution, times)
        doubts = (
            self.engine.doubt(
                resolution, record, [Twin(source, runs[name], rate) for source, runs, rate in twins]
            )
            for name, record in records.items()
            if twins or not resolution.twins()
        )
        doubt = min(filter(None, doubts), default=None)
        bounds, self._looks = self._bounds(records, twins), self._looks + 1
        method = str(resolution) or self.engine.name
        after = np.searchsorted(steps, times)
        nearby = steps[np.maximum(after - 2, 0)], steps[np.minimum(after + 1, len(steps) - 1)]

        def estimate(function: Callable[[Floats], ArrayLike], is_history: bool = False) -> Estimate:
            result = error_bars(
                self._values(records),
                [Twin(twin.source, self._values(twin.data), twin.contraction) for twin in twins],
                statistic=lambda values: function(
                    np.asarray(self.experiment.statistic(times, values), float)
                ),
                bounds=bounds,
                level=level or 1 - (1 - level_at(self._looks)) / (len(times) if is_history else 1),
                envelope=(lambda errors: _envelope(times, errors, nearby)) if is_history else np.asarray,
            )
            return dataclasses.replace(result, method=method)

        history = estimate(np.asarray, is_history=True)
        if doubt is not None:
            unknown = np.zeros(history.value.shape)
            unknown[doubt.index :] = np.inf
            history = dataclasses.replace(history, **{doubt.source: history.errors[doubt.source] + unknown})
        scales = {name: record.scales for name, record in records.items()}
        dt = next(iter(self.experiment.runs.values())).dt
        has_gaps = dt is None or len(times) < times[-1] / dt + 0.5
        is_exact = not (self.engine.is_random or self.resolution.twins())
        return Measurement(times, history, estimate, scales, doubt, has_gaps, is_exact)

    def _values(self, records: Records) -> Histories:
        runs = self.experiment.runs
        return {
            name: {key: record.values[key] for key in runs[name].monitors} for name, record in records.items()
        }

    def _bounds(self, records: Records, twins: list[Twin[Records]]) -> dict[str, Histories]:
        """The errors that the engine states, and those of runs that once parted ways."""
        own = "sampling" if self.engine.is_random else "grid"
        sources = {own, *(twin.source for twin in twins)} - {"finite_n"}
        bounds: dict[str, Histories] = {source: {name: {} for name in records} for source in sources}
        for name, values in self._values(records).items():
            for key, replicas in values.items():
                fine = replicas.mean(0)
                stated = records[name].errors.get(key, np.zeros(fine.shape))
                for source in sources:
                    others = [twin.data[name].values[key].mean(0) for twin in twins if twin.source == source]
                    extent = np.max([np.ptp(history, axis=0) for history in (fine, *others)], axis=0)
                    gap = np.maximum(
                        np.abs(others[0] - fine) if others else 0, stated * (source == own == "grid")
                    )
                    lasting = np.maximum.accumulate(np.where(gap > LOST * extent, gap, 0))
                    bounds[source][name][key] = np.maximum(lasting - gap, 0) + stated * (source == own)
        return bounds


def _real(record: Record) -> Record:
    if any(np.iscomplexobj(values) for values in record.values.values()):
        raise TypeError("A claim compares real numbers. Take the modulus or the real part in the monitor.")
    return record


def _envelope(times: Floats, errors: Floats, nearby: tuple[Floats, Floats]) -> Floats:
    """Fills the notch where an error changes sign, and leaves one that steadily rises or falls as it is."""
    before, after = (
        curves.largest_between(times, errors, *ends) for ends in ((nearby[0], times), (times, nearby[1]))
    )
    return np.maximum(errors, np.minimum(before, after))
