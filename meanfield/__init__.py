"""Mean-field equations and everything deterministic about them."""

from meanfield import monitors
from meanfield.errors import NumericalError
from meanfield.exact.flow import exact_flow
from meanfield.fokker_planck.solver import solve
from meanfield.laws import Gaussian, Law, Mixture, PointMass, Samples, Uniform
from meanfield.measure import Measure
from meanfield.model import MatrixNoise, Model
from meanfield.models.cbo import CBO, AnisotropicCBO
from meanfield.models.momentum_cbo import MomentumCBO
from meanfield.objectives import (
    Ackley,
    CappedQuadratic,
    DoubleWell,
    GaussianWell,
    Quadratic,
    Rastrigin,
    Rosenbrock,
)
from meanfield.results import load, save
from meanfield.schedules import ExponentialDecay
from meanfield.social import SocialLQ

__all__ = [
    "CBO",
    "Ackley",
    "AnisotropicCBO",
    "CappedQuadratic",
    "DoubleWell",
    "ExponentialDecay",
    "Gaussian",
    "GaussianWell",
    "Law",
    "MatrixNoise",
    "Measure",
    "Mixture",
    "Model",
    "MomentumCBO",
    "NumericalError",
    "PointMass",
    "Quadratic",
    "Rastrigin",
    "Rosenbrock",
    "Samples",
    "SocialLQ",
    "Uniform",
    "exact_flow",
    "load",
    "monitors",
    "save",
    "solve",
]
