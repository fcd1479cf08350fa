"""Mean-field equations and everything deterministic about them."""

from meanfield import monitors
from meanfield.errors import NumericalError
from meanfield.laws import Gaussian, Law, Mixture, PointMass, Samples, Uniform
from meanfield.measure import Measure
from meanfield.model import MatrixNoise, Model
from meanfield.models.momentum_cbo import MomentumCBO
from meanfield.objectives import Ackley, CappedQuadratic, DoubleWell, GaussianWell, Quadratic, Rastrigin
from meanfield.results import load, save
from meanfield.schedules import ExponentialDecay

__all__ = [
    "Ackley",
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
    "Samples",
    "Uniform",
    "load",
    "monitors",
    "save",
]
