"""What a claim asks to have measured, and what an engine must offer in order to measure it."""

import abc
import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import ClassVar, Generic, NamedTuple, Protocol, Self, TypeVar

from numpy.typing import ArrayLike

from meanfield import Law, Model
from meanfield.monitors import Monitor
from meanfield.runtime.arguments import Floats
from verification.statistics.error_bars import Twin
from verification.statistics.intervals import Estimate

Histories = dict[str, dict[str, Floats]]
"""The values of monitors over time, by the name of the run and then of the monitor."""


class Run(NamedTuple):
    """The mean-field flow of `model` from `law` up to `t_end`, as `monitors` see it."""

    model: Model
    law: Law
    t_end: float
    monitors: Mapping[str, Monitor]

    @property
    def only_monitors(self) -> dict[str, Monitor | None]:
        """The argument `monitors=` of a solver that records these and leaves out the model's own."""
        return dict.fromkeys(self.model.monitors()) | dict(self.monitors)


class Experiment(NamedTuple):
    """Runs with one horizon that share their random numbers, and what is computed from them.

    `statistic(times, histories)` returns an array whose first axis runs over the times.
    """

    runs: Mapping[str, Run]
    statistic: Callable[[Floats, Histories], ArrayLike]


class Measurement(NamedTuple):
    """An experiment's statistic at `times`. `derived(f)` gives any function of it error bars of its own."""

    times: Floats
    estimate: Estimate
    derived: Callable[[Callable[[Floats], ArrayLike]], Estimate]


class Record(NamedTuple):
    """What one run gave.

    Attributes:
        values: over `(replica, time, ...)`, by monitor. A deterministic engine has one replica.
        errors: over `(time, ...)`: bounds that the engine states itself, beside those that twins measure.
        doubt: a reason why its twins may not show its whole error.
    """

    values: dict[str, Floats]
    errors: dict[str, Floats] | None = None
    doubt: str = ""


class Solution(Protocol):
    """One run at one resolution."""

    @property
    def steps(self) -> Floats:
        """Times from 0 to `t_end` that resolve its motion."""

    def at(self, times: Floats) -> Record:
        """The monitors at these times."""


@dataclasses.dataclass(frozen=True)
class Resolution:
    """How finely an engine works. Its text tells the reader of a finding."""

    def twins(self) -> Sequence[Twin[Self]]:
        """The coarser resolutions whose runs measure the error of this one."""
        return ()

    def finer(self, source: str) -> Self | None:
        """The next resolution that reduces this source of error, if there is one."""
        return None


R = TypeVar("R", bound=Resolution)


class Engine(abc.ABC, Generic[R]):
    """A way to compute a mean-field flow. Pass one to `check` as `engine=`.

    An engine only runs. Its error bars come from comparing each resolution with its twins, and from the spread
    of its replicas.
    """

    name: ClassVar[str]

    def refusal(self, run: Run) -> str | None:
        """Why it cannot carry out this run, known before any work."""
        return None

    @abc.abstractmethod
    def first(self, runs: Sequence[Run]) -> R:
        """The coarsest resolution that is worth a try."""

    def cost(self, run: Run, resolution: R) -> float:
        """An estimate of the seconds that `run` takes."""
        return 0.0

    @abc.abstractmethod
    def run(self, run: Run, resolution: R, seed: int) -> Solution:
        """Equal seeds give equal random numbers."""
