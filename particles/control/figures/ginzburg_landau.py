"""Figures 5 to 7: the Ginzburg-Landau chain."""

import jax
import numpy as np

from meanfield.runtime.arguments import Floats
from particles.control import published
from particles.control.core.scoring import trajectories
from particles.control.figures.study import Study
from particles.control.plots import panels
from particles.control.policies.base import AnyPolicy
from particles.control.problems.ginzburg_landau import GinzburgLandau

HALFWAY = 0.5


def final_densities(study: Study, name: str) -> None:
    problem = GinzburgLandau(2)
    policies = {"without control": lambda t, x: 0.0, "with control": study.train(problem).policy}
    figure, (axes,) = panels(1)
    rows = []
    for label, policy in policies.items():
        first = trajectories(problem.with_steps(100), policy, seed=study.seed, paths=study.scale(50_000))[
            :, -1, 0
        ]
        axes.hist(first, np.linspace(-2.5, 2.5, 61).tolist(), density=True, alpha=0.6, label=label)
        rows.append({"policy": label, "variance": first.var()})
    axes.set(xlabel="$x_1$ at the end", ylabel="density")
    axes.legend()
    study.write(name, rows, figure)


def control_maps(study: Study, name: str) -> None:
    problem, axis = GinzburgLandau(2), np.linspace(-1, 1, 15)
    states = np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2)
    actions, implied = _both_controls(study, problem, study.train(problem).policy, states)
    figure, all_axes = panels(2)
    limit = np.abs([actions, implied]).max()
    for axes, title, values in zip(
        all_axes, ("$a$", r"$-w \cdot \nabla u$"), (actions, implied), strict=True
    ):
        figure.colorbar(
            axes.contourf(axis, axis, values.reshape(15, 15), levels=np.linspace(-limit, limit, 21))
        )
        axes.set(xlabel="$x_1$", ylabel="$x_2$", title=f"{title} at t = {HALFWAY}")
    rows = [
        {"x1": x[0], "x2": x[1], "action": action, "implied": gradient}
        for x, action, gradient in zip(states, actions, implied, strict=True)
    ]
    study.write(name, rows, figure)


def control_against_gradient(study: Study, name: str) -> None:
    figure, all_axes = panels(4)
    rows = []
    for axes, dim in zip(all_axes, (4, 8, 16, 32), strict=True):
        problem = GinzburgLandau(dim)
        result = study.train(problem)
        states = trajectories(problem, result.policy, seed=study.seed)[:, problem.steps // 2]
        actions, implied = _both_controls(study, problem, result.policy, states)
        axes.scatter(actions, implied, s=8)
        axes.axline((0, 0), slope=1, color="black", linewidth=0.7)
        axes.set(xlabel="$a$", ylabel=r"$-w \cdot \nabla u$", title=f"{dim} sites")
        scored = study.score(problem, result, 0.002)
        rows.append(
            {
                "dim": dim,
                "cost": scored.cost,
                "standard_error": scored.standard_error,
                "published_cost": published.GINZBURG_LANDAU_COSTS[dim],
                "correlation": np.corrcoef(actions, implied)[0, 1],
                "relative_mismatch": np.linalg.norm(actions - implied) / np.linalg.norm(implied),
            }
        )
    study.write(name, rows, figure)


def _both_controls(
    study: Study, problem: GinzburgLandau, policy: AnyPolicy, states: Floats
) -> tuple[Floats, Floats]:
    actions = np.asarray(jax.vmap(policy, (None, 0))(HALFWAY, states), np.float64)[:, 0]
    paths = study.scale(2000)
    return actions, problem.with_steps(25).implied_control(
        policy, HALFWAY, states, seed=study.seed, paths=paths
    )
