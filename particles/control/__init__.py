"""Stochastic optimal control by consensus-based policy search."""

from particles.control.custom import from_dynamics, from_step
from particles.control.environment import Environment
from particles.control.plots import plot_learning, plot_trajectories
from particles.control.policies import POLICIES, Policy
from particles.control.problem import ControlledSDE, Problem, Reference, Task
from particles.control.problems.cartpole import CartPole
from particles.control.problems.ginzburg_landau import GinzburgLandau
from particles.control.problems.lqg import LQG
from particles.control.problems.pendulum import Pendulum
from particles.control.problems.robots import Robots
from particles.control.problems.systemic_risk import TABLE_LAWS, SystemicRisk
from particles.control.recipe import Recipe
from particles.control.scoring import Score, costs_to_go, score, trajectories
from particles.control.storage import load, save
from particles.control.training import Training, train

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
