"""Everything that samples."""

from particles.optimize import minimize
from particles.simulation import simulate

__all__ = ["minimize", "simulate"]
