"""Pictures of results. Each takes `ax=` and returns the matplotlib axes."""

from meanfield.plots.diagrams import bifurcation_diagram, sensitivities, success_diagram
from meanfield.plots.histories import history, trajectories
from meanfield.plots.states import animation, phase_space

__all__ = [
    "animation",
    "bifurcation_diagram",
    "history",
    "phase_space",
    "sensitivities",
    "success_diagram",
    "trajectories",
]
