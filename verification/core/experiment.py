"""What a claim asks to have measured, and what an engine must offer in order to measure it."""

import abc
import dataclasses
import math
from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType
from typing import ClassVar, Generic, NamedTuple, Protocol, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from meanfield import Law, Model, NumericalError
from meanfield.core.species import Sizes
from meanfield.monitors import Monitor
from meanfield.monitors.recording import own_monitors
from meanfield.runtime.arguments import Floats
from verification.statistics.error_bars import Twin
from verification.statistics.intervals import Estimate

Histories = dict[str, dict[str, Floats]]
"""The values of monitors over time, by the name of the run and then of the monitor."""


class Run(NamedTuple):
    """The mean-field flow of `model` from `law` up to `t_end`, as `monitors` see it.

    Attributes:
        n, dt: if given, it is the system of so many particles, or Euler's iteration with this step.
        along: functions `(times, record) -> record` that act on each replica's whole path, before any average.
        is_of_limit: whether its monitors mean nothing once they are averaged over finite systems.
    """

    model: Model
    law: Law
    t_end: float
    monitors: Mapping[str, Monitor]
    n: Sizes | None = None
    dt: float | None = None
    along: tuple[Callable[[Floats, "Record"], "Record"], ...] = ()
    is_of_limit: bool = False

    def followed(self, times: Floats, record: "Record") -> "Record":
        """`record` after each of the functions `along`."""
        for function in self.along:
            record = function(times, record)
        return record

    def refusal_of_system(self, engine: str) -> str | None:
        """The refusal of an engine that knows only the limit of many particles and short steps."""
        if self.n is None and self.dt is None:
            return None
        return f"{engine} cannot run {'a finite number of particles' if self.dt is None else 'a given time step'}."

    @property
    def only_monitors(self) -> dict[str, Monitor | None]:
        """The argument `monitors=` of a solver that records these and leaves out the model's own."""
        return dict.fromkeys(own_monitors(self.model)) | dict(self.monitors)


class Experiment(NamedTuple):
    """Runs with one horizon that share their random numbers, and what is computed from them.

    `statistic(times, histories)` returns an array whose first axis runs over the times.
    """

    runs: Mapping[str, Run]
    statistic: Callable[[Floats, Histories], ArrayLike]

    def of_system(self, n: Sizes | None, dt: float | None) -> "Experiment":
        """The same, where each run that has no `n` or `dt` of its own takes these. It ends on a whole step."""

        def sized(run: Run) -> Run:
            if run.is_of_limit and n is not None:
                raise ValueError("This quantity compares mean-field laws, and takes no n=. Use PathGap.")
            step = run.dt or dt
            return run._replace(n=run.n or n, dt=step, t_end=last_step(run.t_end, step))

        return self._replace(runs={name: sized(run) for name, run in self.runs.items()})


def last_step(t_end: float, dt: float | None) -> float:
    """The last multiple of `dt` that does not pass `t_end`."""
    return t_end if dt is None else min(t_end, dt * math.floor(t_end / dt + 1e-9))


class Doubt(NamedTuple):
    """From the time with this `index` on, the error from `source` cannot be bounded, because `cause`."""

    index: int  # type: ignore[assignment]
    cause: str
    source: str


class Measurement(NamedTuple):
    """An experiment's statistic at `times`.

    Attributes:
        estimate: its errors are infinite from the `doubt` on.
        derived: gives any function of the statistic's values error bars of its own.
        scales: for each monitor, the size of the terms that it was computed from, where the engine knows it.
        has_gaps: whether the runs exist between the times. An iteration that is recorded at each step does not.
        is_exact: whether it comes from closed equations for the law, with no grid and no sample.
    """

    times: Floats
    estimate: Estimate
    derived: Callable[[Callable[[Floats], ArrayLike]], Estimate]
    scales: dict[str, Mapping[str, Floats]]
    doubt: Doubt | None
    has_gaps: bool = True
    is_exact: bool = False


class Record(NamedTuple):
    """What one run gave, by monitor.

    Attributes:
        values: over `(replica, time, ...)`. A deterministic engine has one replica.
        errors: over `(time, ...)`: bounds that the engine states itself, beside those that twins measure.
        scales: over `(time, ...)`: the size of the terms, such as <|f|> for an average of f.
    """

    values: Mapping[str, Floats]
    errors: Mapping[str, Floats] = MappingProxyType({})
    scales: Mapping[str, Floats] = MappingProxyType({})

    @classmethod
    def of_batches(cls, batches: Sequence["Record"]) -> "Record":
        """Independent batches as one. What k batches all miss is k times smaller than what one misses."""
        first = batches[0]
        values = {name: np.concatenate([batch.values[name] for batch in batches]) for name in first.values}
        return cls(values, {name: error / len(batches) for name, error in first.errors.items()}, first.scales)


class Solution(Protocol):
    """One run at one resolution."""

    @property
    def steps(self) -> Floats:
        """Times from 0 to `t_end` that resolve its motion."""

    def at(self, times: Floats) -> Record:
        """The monitors at these times."""


@dataclasses.dataclass(frozen=True)
class Resolution:
    """How finely an engine works. Its text tells the reader of a finding.

    Attributes:
        batches: how often each run is repeated with other random numbers.
    """

    batches: int = dataclasses.field(default=1, kw_only=True)

    def twins(self) -> Sequence[Twin[Self]]:
        """The coarser resolutions whose runs measure the error of this one."""
        return ()

    def finer(self, source: str) -> Self | None:
        """The next resolution that reduces this source of error, if there is one."""
        return None

    def confirming(self) -> Self:
        """The resolution at which a refutation must appear again."""
        return self.finer("time_step") or self

    def after_failure(self, error: NumericalError) -> Self | None:
        """A resolution at which a run might succeed that failed at this one."""
        return None

    def __str__(self) -> str:
        return ""


R = TypeVar("R", bound=Resolution)


class Engine(abc.ABC, Generic[R]):
    """A way to compute a mean-field flow. Pass one to `check` as `engine=`.

    An engine only runs. Its error bars come from comparing each resolution with its twins, and from the spread
    of its replicas.

    Attributes:
        has_dense_output: whether it can record at any time, and not only at its own steps. If not, it must apply
            a run's functions `along` itself.
        precision: a tight claim is refined until no violation above this share of its size could hide.
    """

    name: ClassVar[str]
    is_random: ClassVar[bool] = False
    has_dense_output: ClassVar[bool] = True
    precision: ClassVar[float] = 1e-4

    def refusal(self, run: Run) -> str | None:
        """Why it cannot carry out this run, known before any work."""
        return None

    @abc.abstractmethod
    def first(self, runs: Sequence[Run], seconds: float) -> R:
        """The coarsest resolution that is worth a try. Raises `NumericalError` if it takes far more than `seconds`."""

    def cost(self, run: Run, resolution: R) -> float:
        """An estimate of the seconds that `run` takes."""
        return 0.0

    @abc.abstractmethod
    def run(self, run: Run, resolution: R, seed: int) -> Solution:
        """Equal seeds give equal random numbers."""

    def doubt(self, resolution: R, record: Record, twins: Sequence[Twin[Record]]) -> Doubt | None:
        """The first time from which the twins no longer show the whole error of `record`."""
        return None
