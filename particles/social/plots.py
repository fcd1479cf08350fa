"""Plots that correspond to Figures E1 to E4 of Wang, Li and Cao. Each takes and returns matplotlib axes."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from meanfield.plots.axes import axes_or_new
from meanfield.runtime.arguments import one_of, whole_number
from meanfield.social import SocialSolution
from particles.social.learned import History
from particles.social.plant import Record

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_AGENTS = 10  # as many as there are colours
SYMBOLS = {"P": "P", "Pi": r"\Pi"}


def plot_iterates(
    histories: History | Sequence[History],
    name: str = "P",
    *,
    exact: SocialSolution | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw each entry of the iterates of value iteration against time (Figures E1 and E2).

    Args:
        histories: one, or several, such as one for each agent. Runs share the colour of the entry.
        name: "P" or "Pi".
        exact: a solution to draw dashed.
        ax: the axes to draw on; new ones by default.

    Returns:
        The axes.
    """
    symbol = SYMBOLS[one_of("name", name, SYMBOLS)]
    runs = [histories] if isinstance(histories, History) else histories
    ax = axes_or_new(ax)
    for colour, (a, b) in enumerate(zip(*np.triu_indices(runs[0].P.shape[-1]), strict=True)):
        for run in runs:
            paths = getattr(run, name)[..., a, b].reshape(-1, len(run.times))
            lines = ax.plot(run.times, paths.T, color=f"C{colour}", linewidth=1)
        lines[0].set_label(f"${symbol}_{{{a + 1},{b + 1}}}$")
        if exact is not None:
            ax.axhline(getattr(exact, name)[a, b], color=f"C{colour}", linestyle="--", linewidth=1)
    if exact is not None:
        ax.plot([], [], color="grey", linestyle="--", linewidth=1, label="exact")
    return _label(ax, f"entries of ${symbol}_k$")


def plot_states(data: Record, component: int = 0, *, ax: "Axes | None" = None) -> "Axes":
    """Draw the first ten agents' states, and the mean of all, against time (Figures E3 and E4).

    Args:
        data: one run, with no replicas.
        component: the index of the state's component.
        ax: the axes to draw on; new ones by default.

    Returns:
        The axes.
    """
    if data.states.ndim != 3:
        raise ValueError(
            f"data must hold one run, with no replicas; got states of shape {data.states.shape}."
        )
    if whole_number("component", component, at_least=0) >= data.states.shape[-1]:
        raise ValueError(f"component must be less than {data.states.shape[-1]}; got {component!r}.")
    paths = data.states[..., component]
    ax = axes_or_new(ax)
    for agent, path in enumerate(paths.T[:MOST_AGENTS], start=1):
        ax.plot(data.times, path, linewidth=0.8, label=f"agent {agent}")
    ax.plot(data.times, paths.mean(axis=1), color="black", linewidth=1.5, label="mean")
    return _label(ax, f"state component {component + 1}")


def _label(ax: "Axes", quantity: str) -> "Axes":
    ax.set(xlabel="time", ylabel=quantity)
    ax.margins(x=0)
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    return ax
