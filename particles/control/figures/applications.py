"""Tables 1 to 4 and Figures 8 and 9: banks, robots and the two Gymnasium tasks."""

import itertools

import numpy as np

from particles.control import published
from particles.control.core.scoring import score, trajectories
from particles.control.figures.study import Study
from particles.control.plots import panels, plot_trajectories
from particles.control.problems.cartpole import CartPole
from particles.control.problems.environment import Environment
from particles.control.problems.pendulum import Pendulum
from particles.control.problems.robots import COURSES, Robots
from particles.control.problems.systemic_risk import TABLE_LAWS, TABLE_TIMES, SystemicRisk

GYMNASIUM_TASKS = {"Pendulum-v1": Pendulum(), "CartPole-v1": CartPole()}


def bank_table(study: Study, name: str, table: int) -> None:
    """One policy, trained with 100 banks that all start at zero, serves every entry."""
    result, rows = study.train(SystemicRisk()), []
    for banks, t in itertools.product((*published.TABLE_BANKS, 800), TABLE_TIMES):
        problem = SystemicRisk(banks, TABLE_LAWS[table])
        scored = study.score(problem, result, 0.0004, t=t)
        rows.append(
            {
                "banks": banks,
                "t": t,
                "cost": scored.cost,
                "standard_error": scored.standard_error,
                "optimum_on_this_grid": problem.optimal_cost(t),
                "mean_field_value": problem.mean_field_value(t),
            }
        )
    study.write(name, rows)


def robot_paths(study: Study, name: str) -> None:
    figure, all_axes = panels(len(COURSES))
    rows = []
    for axes, problem in zip(all_axes, map(Robots, COURSES), strict=True):
        result = study.train(problem)
        plot_trajectories(problem, result.policy, ax=axes)
        scored = study.score(problem, result, 0.0005)
        states = trajectories(problem, result.policy, seed=study.seed, paths=study.scale(1000))
        rows.append(
            {
                "robots": problem.count,
                "cost": scored.cost,
                "standard_error": scored.standard_error,
                "published_cost": published.ROBOT_COSTS[problem.count],
                "lower_bound": problem.reference().cost,
                "share_of_paths_that_touch": problem.touches(states).any(axis=1).mean(),
            }
        )
    study.write(name, rows, figure)


def learning_curves(study: Study, name: str) -> None:
    """Against the steps that were really simulated; the paper's axis counts iterations as steps."""
    figure, all_axes = panels(2)
    rows = []
    for axes, (task, problem) in zip(all_axes, GYMNASIUM_TASKS.items(), strict=True):
        result = study.train(problem)
        iterations, seconds, costs = np.array(result.history).T
        steps = iterations * result.recipe.agents * result.recipe.paths * problem.steps
        axes.plot(steps, -costs, marker=".", label="m-cbo")
        axes.axhline(published.RETURNS[task], color="0.5", linestyle=":", label="published, final")
        axes.set(xlabel="simulated steps", ylabel="return", title=task)
        axes.legend()
        rows += [
            {"task": task, "steps": int(step), "seconds": second, "return": -cost}
            for step, second, cost in zip(steps, seconds, costs, strict=True)
        ]
    study.write(name, rows, figure)


def training_times(study: Study, name: str) -> None:
    """Our returns come from Gymnasium's own environments. The published times are from other hardware."""
    rows = []
    for task, problem in GYMNASIUM_TASKS.items():
        result = study.train(problem)
        scored = score(Environment(task), result.policy, seed=study.seed, paths=study.scale(1000))
        rows.append({"task": task, "method": "m-cbo", "seconds": result.seconds, "return": -scored.cost})
        rows += [
            {"task": task, "method": f"{method}, published", "seconds": seconds}
            for method, seconds in published.TRAINING_SECONDS[task].items()
        ]
    study.write(name, rows)
