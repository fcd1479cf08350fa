"""Stochastic optimal control by consensus-based policy search."""

from particles.control.core.problem import ControlledSDE, Problem
from particles.control.core.recipe import Recipe
from particles.control.core.scoring import Score, costs_to_go, score, trajectories
from particles.control.core.task import Reference, Task
from particles.control.plots import plot_learning, plot_trajectories
from particles.control.policies.base import Policy
from particles.control.policies.names import POLICIES
from particles.control.policies.storage import load, save
from particles.control.problems.cartpole import CartPole
from particles.control.problems.custom import from_dynamics, from_step
from particles.control.problems.environment import Environment
from particles.control.problems.ginzburg_landau import GinzburgLandau
from particles.control.problems.lqg import LQG
from particles.control.problems.pendulum import Pendulum
from particles.control.problems.robots import Robots
from particles.control.problems.systemic_risk import TABLE_LAWS, SystemicRisk
from particles.control.training.train import Training, train

__all__ = [
    "LQG",
    "POLICIES",
    "TABLE_LAWS",
    "CartPole",
    "ControlledSDE",
    "Environment",
    "GinzburgLandau",
    "Pendulum",
    "Policy",
    "Problem",
    "Recipe",
    "Reference",
    "Robots",
    "Score",
    "SystemicRisk",
    "Task",
    "Training",
    "costs_to_go",
    "from_dynamics",
    "from_step",
    "load",
    "plot_learning",
    "plot_trajectories",
    "save",
    "score",
    "train",
    "trajectories",
]
