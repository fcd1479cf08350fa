"""Consensus-based optimisers."""

from particles.optimize.methods import CBO, MCBO, AdamCBO
from particles.optimize.optimizer import Agents, Optimizer
from particles.optimize.presets import annealed, paper
from particles.optimize.schedules import EffectiveSize, Geometric, Staircase

__all__ = [
    "CBO",
    "MCBO",
    "AdamCBO",
    "Agents",
    "EffectiveSize",
    "Geometric",
    "Optimizer",
    "Staircase",
    "annealed",
    "paper",
]
