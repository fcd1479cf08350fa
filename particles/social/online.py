"""Algorithms 1 and D1: one step of value iteration on each new estimate."""

from meanfield.arguments import Floats
from meanfield.social.riccati import Equation
from meanfield.social.value_iteration import Iterate, Rule, update

MOST_SAVED = 2048


class OnlineIteration:
    """The latest iterate, and an evenly thinned history of times and iterates that ends with it."""

    def __init__(self, rule: Rule) -> None:
        self.rule = rule
        self.latest: Iterate | None = None
        self.history: list[tuple[float, Floats]] = []
        self._stride = 1

    def step(self, t: float, equation: Equation) -> None:
        before = self.latest or self.rule.begin(equation)
        self.latest = update(equation, before, self.rule)
        if before.k % self._stride:
            self.history.pop()
        self.history.append((t, self.latest.X))
        if self.latest.k == MOST_SAVED * self._stride:
            self.history, self._stride = self.history[1::2], 2 * self._stride
