"""Figures 1 to 4: the LQG problems."""

from typing import TYPE_CHECKING, Any

import numpy as np

from particles.control import published
from particles.control.core.scoring import costs_to_go
from particles.control.figures.study import Rows, Study
from particles.control.plots import panels
from particles.control.problems.lqg import LQG

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MARKERS = {"Adam-CBO": "s", "M-CBO": "^", "Deep BSDE": "v"}
STANDARD_ERRORS = {"convex": 0.0003, "double_well": 0.001, "ring5": 0.002}


def errors_by_dimension(study: Study, name: str) -> None:
    figure, all_axes = panels(2)
    rows: Rows = []
    for axes, (terminal, theirs) in zip(all_axes, published.LQG_ERRORS.items(), strict=True):
        for method in ("m-cbo", "adam-cbo"):
            ours = [_error(study, LQG(dim, terminal), method=method) for dim in published.LQG_DIMS]
            rows += _draw(axes, "dim", ours, method)
        _draw_published(axes, published.LQG_DIMS, theirs)
        axes.set(xlabel="dimension", title=terminal)
    study.write(name, rows, figure)


def errors_by_paths(study: Study, name: str) -> None:
    """Fewer iterations than the default keep the largest batch to minutes."""
    figure, (axes,) = panels(1)
    ours = [_error(study, LQG(4, "ring5"), paths=paths, iterations=1500) for paths in published.RING_PATHS]
    rows = _draw(axes, "paths", ours, "m-cbo")
    _draw_published(axes, published.RING_PATHS, published.RING_ERRORS)
    axes.set(xlabel="training paths", title="ring5, four dimensions")
    study.write(name, rows, figure)


def value_surface(study: Study, name: str, terminal: str) -> None:
    """The policy is trained from spread starts, since the surface covers states far from the origin."""
    problem = LQG(1, terminal, spread=2, steps=200)
    policy, paths = study.train(problem).policy, study.scale(2000)
    times, states = np.linspace(0.05, 0.95, 10), np.linspace(-2.8, 2.8, 29)[:, None]
    ours = np.array([costs_to_go(problem, policy, t, states, seed=study.seed, paths=paths) for t in times])
    exact = np.array([problem.value(t, states) for t in times])
    figure, all_axes = panels(3)
    titles = (
        "cost of the policy",
        "value, by quadrature",
        f"difference, RMS {np.mean((ours - exact) ** 2) ** 0.5:.4f}",
    )
    for axes, title, values in zip(all_axes, titles, (ours, exact, ours - exact), strict=True):
        figure.colorbar(axes.contourf(states[:, 0], times, values, levels=20))
        axes.set(xlabel="x", ylabel="t", title=title)
    rows = [
        {"t": times[i], "x": states[j, 0], "cost": ours[i, j], "exact": exact[i, j]}
        for i, j in np.ndindex(ours.shape)
    ]
    study.write(name, rows, figure)


def _error(study: Study, problem: LQG, method: str = "m-cbo", **settings: Any) -> dict[str, Any]:
    result = study.train(problem, method=method, **settings)
    scored = study.score(problem, result, STANDARD_ERRORS[problem.terminal])
    return {
        "terminal": problem.terminal,
        "dim": problem.dim,
        "method": method,
        "paths": result.recipe.paths,
        "cost": scored.cost,
        "error": scored.cost - problem.reference().cost,
        "standard_error": scored.standard_error,
        "seconds": result.seconds,
    }


def _draw(axes: "Axes", along: str, rows: Rows, label: str) -> Rows:
    x, errors, bars = ([row[key] for row in rows] for key in (along, "error", "standard_error"))
    axes.errorbar(x, errors, bars, marker="o", label=label)
    return rows


def _draw_published(axes: "Axes", x: tuple[int, ...], errors: published.Curves) -> None:
    for method, values in errors.items():
        axes.plot(x, values, marker=MARKERS[method], linestyle=":", color="0.5", label=f"{method}, published")
    axes.set_xscale("log", base=2)
    axes.set_xticks(x, list(map(str, x)))
    axes.set_yscale("symlog", linthresh=1e-3)
    axes.set_ylabel("cost minus the exact value")
    axes.legend(fontsize="small")
