"""Linear-quadratic mean-field social control with a known model."""

from meanfield.social.problem import PAPER_START, SocialLQ, SocialSolution, Weights, paper_example
from meanfield.social.riccati import Riccati
from meanfield.social.value_iteration import Adapted, Printed, iterates

__all__ = [
    "PAPER_START",
    "Adapted",
    "Printed",
    "Riccati",
    "SocialLQ",
    "SocialSolution",
    "Weights",
    "iterates",
    "paper_example",
]
