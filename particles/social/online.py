"""Algorithms 1 and D1: steps of value iteration on the latest estimate."""

from collections.abc import Callable

from meanfield.runtime.arguments import Floats
from meanfield.social.riccati import Equation
from meanfield.social.value_iteration import Iterate, Rule, update

MOST_SAVED = 2048
REFIT_GROWTH = 1.02  # Refitting costs far more than a step, and 2% more data cut the error by only 1%.


class OnlineIteration:
    """The latest iterate, and an evenly thinned history of times and iterates that ends with it."""

    def __init__(self, rule: Rule) -> None:
        self.rule = rule
        self.latest: Iterate | None = None
        self.history: list[tuple[float, Floats]] = []
        self._stride = self._fitted_at = 1
        self._equation: Equation | None = None

    def step(self, t: float, samples: int, estimate: Callable[[], Equation]) -> None:
        """Update at time t, when there have been this many samples."""
        if self._equation is None or samples >= REFIT_GROWTH * self._fitted_at:
            self._equation, self._fitted_at = estimate(), samples
        before = self.latest or self.rule.begin(self._equation)
        self.latest = update(self._equation, before, self.rule)
        if before.k % self._stride:
            self.history.pop()
        self.history.append((t, self.latest.X))
        if self.latest.k == MOST_SAVED * self._stride:
            self.history, self._stride = self.history[1::2], 2 * self._stride
