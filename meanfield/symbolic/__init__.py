"""Itô calculus in SymPy, derived from a model's own code."""

from meanfield.symbolic.equations import Equations
from meanfield.symbolic.manufactured import manufactured
from meanfield.symbolic.translation import Untranslatable

__all__ = ["Equations", "Untranslatable", "manufactured"]
