"""Everything that samples."""

from particles import control, social
from particles.coupling import couple
from particles.optimize import minimize
from particles.simulation import simulate

__all__ = ["control", "couple", "minimize", "simulate", "social"]
