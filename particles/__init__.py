"""Everything that samples."""

from particles import control, social
from particles.engine.coupling import couple
from particles.engine.schemes import Euler, Heun, Scheme, SemiImplicit
from particles.engine.simulation import simulate
from particles.optimize import minimize

__all__ = ["Euler", "Heun", "Scheme", "SemiImplicit", "control", "couple", "minimize", "simulate", "social"]
