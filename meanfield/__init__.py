"""Mean-field equations and everything deterministic about them."""

from meanfield import display, free_energy, monitors, plots
from meanfield.analysis.sweeps import gradient, success_rate, sweep
from meanfield.core.laws import Gaussian, Law, Mixture, PointMass, Samples, Uniform
from meanfield.core.measure import Measure
from meanfield.core.model import Model
from meanfield.core.schedules import ExponentialDecay
from meanfield.core.terms import MatrixNoise
from meanfield.exact.flow import exact_flow
from meanfield.exact.moments.flow import moment_flow
from meanfield.fokker_planck.steady.states import continuation, steady_state
from meanfield.fokker_planck.time.solver import solve
from meanfield.models.cbo import CBO, AnisotropicCBO
from meanfield.models.consensus_sampling import ConsensusSampling
from meanfield.models.cucker_smale import CuckerSmale
from meanfield.models.desai_zwanzig import DesaiZwanzig
from meanfield.models.granular_media import GranularMedia
from meanfield.models.kuramoto import Kuramoto
from meanfield.models.momentum_cbo import MomentumCBO
from meanfield.models.objectives import (
    Ackley,
    CappedQuadratic,
    DoubleWell,
    GaussianWell,
    Quadratic,
    Rastrigin,
    Rosenbrock,
)
from meanfield.runtime.checkpoints import CheckpointError
from meanfield.runtime.errors import NumericalError
from meanfield.social import SocialLQ
from meanfield.storage import load, save

__all__ = [
    "CBO",
    "Ackley",
    "AnisotropicCBO",
    "CappedQuadratic",
    "CheckpointError",
    "ConsensusSampling",
    "CuckerSmale",
    "DesaiZwanzig",
    "DoubleWell",
    "ExponentialDecay",
    "Gaussian",
    "GaussianWell",
    "GranularMedia",
    "Kuramoto",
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
    "continuation",
    "display",
    "exact_flow",
    "free_energy",
    "gradient",
    "load",
    "moment_flow",
    "monitors",
    "plots",
    "save",
    "solve",
    "steady_state",
    "success_rate",
    "sweep",
]
