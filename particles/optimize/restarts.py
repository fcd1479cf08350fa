"""Where each run of a search starts, and at what pace."""

from typing import NamedTuple

import numpy as np

from meanfield.runtime.arguments import Floats
from particles.optimize.space import Space

SLOWDOWN = 3
"""Each slow run has the pace of the one before, divided by this."""
QUICK_SHARE = 0.3
"""After a slow run come quick ones, until they have had this many iterations for each slow one."""
NARROWEST = 1e-2
"""A quick run's spread is the user's, times a factor that is log-uniform between this and 1."""
LOCAL_SPREAD = 1e-3


class Start(NamedTuple):
    """A run's first consensus and scatter, and its pace relative to the first run's."""

    centre: Floats
    spread: Floats
    pace: float


class Restarts:
    """Slow runs from `x0` alternate with quick runs from random points, as in Hansen's BIPOP-CMA-ES (2009).

    Slow runs find the bottom of a rugged funnel. Quick runs serve where the basins have no such order.
    """

    def __init__(self, space: Space, rng: np.random.Generator) -> None:
        self._space, self._rng = space, rng
        self.start = Start(space.start, space.spread, 1.0)
        self.count = 0
        self._slow_pace = 1.0
        self._owed_to_quick_runs = 0.0
        self._explored: Floats = np.empty(0)

    def advance(self, iterations: int, unexplored: Floats | None) -> None:
        """Choose the next `start`, after a run of so many `iterations`.

        `unexplored` is the best point, if no run has converged to it. It gets one local run.
        """
        self.count += 1
        self._owed_to_quick_runs += iterations * (QUICK_SHARE if self.start.pace < 1 else -1)
        x0, spread = self._space.start, self._space.spread
        if unexplored is not None and not np.array_equal(unexplored, self._explored):
            self._explored = unexplored
            self.start = Start(unexplored, LOCAL_SPREAD * spread, 1.0)
        elif self._owed_to_quick_runs > 0:
            centre = x0 + spread * self._rng.normal(size=len(x0))
            self.start = Start(centre, spread * NARROWEST ** self._rng.uniform(), 1.0)
        else:
            self._slow_pace /= SLOWDOWN
            self._owed_to_quick_runs = 0
            self.start = Start(x0, spread, self._slow_pace)
