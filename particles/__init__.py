"""Everything that samples."""

from particles import control, social
from particles.engine.coupling import couple
from particles.engine.simulation import simulate
from particles.optimize import minimize

__all__ = ["control", "couple", "minimize", "simulate", "social"]
