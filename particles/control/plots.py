"""Pictures of a training run and of what its policy does."""

from typing import TYPE_CHECKING

import numpy as np

from meanfield.plots.axes import axes_or_new
from particles.control.core.problem import Problem
from particles.control.core.scoring import trajectories
from particles.control.core.task import Reference, Task
from particles.control.policies.base import AnyPolicy
from particles.control.problems.robots import Robots
from particles.control.training.train import Training

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def panels(count: int) -> tuple["Figure", list["Axes"]]:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(4.4 * count, 3.6), layout="constrained")
    return figure, list(figure.subplots(1, count, squeeze=False)[0])


def overview(problem: Task, result: Training, reference: Reference | None) -> "Figure":
    """The learning curve, beside sample paths if the problem has a compiled simulator."""
    figure, axes = panels(2 if isinstance(problem, Problem) else 1)
    plot_learning(problem, result, reference, ax=axes[0])
    if isinstance(problem, Problem):
        plot_trajectories(problem, result.policy, ax=axes[1])
    return figure


def plot_learning(
    problem: Task, result: Training, reference: Reference | None = None, *, ax: "Axes | None" = None
) -> "Axes":
    """Plot the validation cost, or for an episodic task the return, against the iteration.

    Args:
        problem: the problem that was trained on.
        result: what `train` returned.
        reference: a cost to draw as a level line, such as `problem.reference()`.
        ax: the axes to draw on; by default new ones.

    Returns:
        The axes.
    """
    axes = axes_or_new(ax)
    iterations, _, costs = np.array(result.history).T
    sign, name = (-1, "return") if problem.episodic else (1, "cost")
    axes.plot(iterations, sign * costs, marker=".", label="consensus, on the training grid")
    if reference is not None:
        axes.axhline(sign * reference.cost, color="black", linestyle="--", label="reference")
    axes.set(xlabel="iteration", ylabel=f"validation {name}")
    if costs.min() > 0 and costs.max() > 20 * costs.min() and not problem.episodic:
        axes.set_yscale("log")
    axes.legend(frameon=False)
    return axes


def plot_trajectories(problem: Problem, policy: AnyPolicy, *, ax: "Axes | None" = None) -> "Axes":
    """Plot sample paths: robots on their course, or else the first coordinate over time.

    Args:
        problem, policy: as for `trajectories`.
        ax: the axes to draw on; by default new ones.

    Returns:
        The axes.
    """
    axes = axes_or_new(ax)
    if isinstance(problem, Robots):
        _draw_course(axes, problem, policy)
    else:
        _draw_paths(axes, problem, policy)
    return axes


def _draw_paths(axes: "Axes", problem: Problem, policy: AnyPolicy) -> None:
    states = trajectories(problem, policy, seed=0, paths=20)
    first = states.reshape(*states.shape[:2], -1)[..., 0]
    axes.plot(np.linspace(0, problem.t_end, problem.steps + 1), first.T, color="C0", alpha=0.5, linewidth=0.7)
    axes.set(xlabel="time", ylabel="first coordinate of the state")


def _draw_course(axes: "Axes", problem: Robots, policy: AnyPolicy) -> None:
    from matplotlib.patches import Circle

    course = problem.course
    for centre, radius in zip(course.centres, course.radii, strict=True):
        axes.add_patch(Circle((centre.real, centre.imag), radius, color="0.75"))
    states = trajectories(problem, policy, seed=0, paths=max(1, 40 // problem.count))
    for robot, paths in enumerate(np.moveaxis(states, 2, 0)):
        axes.plot(paths[..., 0].T, paths[..., 1].T, color=f"C{robot % 10}", linewidth=0.6)
    axes.scatter(course.targets.real, course.targets.imag, marker="x", color="black", s=12, zorder=3)
    axes.set(aspect="equal", title=f"{problem.count} robots")
