"""What the agents do while data are gathered."""

import math
from dataclasses import dataclass

from numpy.typing import ArrayLike

from meanfield.runtime.arguments import number


@dataclass(frozen=True, eq=False)
class Behaviour:
    """The input u_i = -K (x_i - x̄) - K_mean x̄ + e_i, held over each step.

    The feedback must stabilise the plant. The exploration e_i is a stationary Ornstein-Uhlenbeck process,
    independent between agents and between inputs: a shared one would cancel in the deviations, and feedback
    alone cannot tell A from B.

    Args:
        K: the gain on the deviation, (m, n).
        K_mean: the gain on the mean. By default it is K, so that the feedback is -K x_i.
        exploration: the standard deviation of e_i. Errors fall about as its inverse.
        correlation_time: of e_i, best near the plant's own time scale. At 0 each step draws afresh.
    """

    K: ArrayLike = 0.0
    K_mean: ArrayLike | None = None
    exploration: float = 0.0
    correlation_time: float = 0.0

    def __post_init__(self) -> None:
        number("exploration", self.exploration, at_least=0)
        number("correlation_time", self.correlation_time, at_least=0)

    def persistence(self, dt: float) -> float:
        """The correlation of e_i between one step and the next."""
        return math.exp(-dt / self.correlation_time) if self.correlation_time else 0.0


# Enough for `paper_example`, whose B is small beside its D. The supplement does not give its own.
EXAMPLE_BEHAVIOUR = Behaviour(exploration=50.0, correlation_time=0.5)
