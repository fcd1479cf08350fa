"""Train with the default settings and score on fresh paths: the results of docs/control.md.

python benchmarks/control_quality.py [GROUP ...] [--seeds 0 1 2] [--only CASE ...] [--method m-cbo]

The first seed's seconds include compilation.
"""

import argparse
import itertools
import statistics
from typing import NamedTuple

from particles import control
from particles.control import LQG, published
from particles.control.problems.systemic_risk import TABLE_TIMES


class Case(NamedTuple):
    name: str
    problem: control.Task
    goal: float
    """The largest acceptable cost, or error if `as_error`."""
    standard_error: float | None
    policy: str | None = None
    as_error: bool = False


def lqg(dim: int, terminal: str, goal: float, policy: str) -> Case:
    return Case(f"{terminal} {dim}", LQG(dim, terminal), goal, min(goal / 10, 0.0015), policy, as_error=True)


def papers_error(dim: int, terminal: str) -> float:
    """Errors under 0.002 are within the paper's own sampling error."""
    return max(0.002, published.LQG_ERRORS[terminal]["Adam-CBO"][published.LQG_DIMS.index(dim)])


def generic() -> list[Case]:
    cases = itertools.product(("double_well", "convex"), published.LQG_DIMS)
    return [lqg(dim, terminal, papers_error(dim, terminal), "mlp") for terminal, dim in cases]


def symmetric() -> list[Case]:
    halved = [("double_well", dim) for dim in published.LQG_DIMS] + [("convex", 8), ("convex", 16)]
    cases = [lqg(dim, terminal, papers_error(dim, terminal) / 2, "radial") for terminal, dim in halved]
    cases.append(lqg(4, "ring5", 0.035, "radial"))
    for problem in (LQG(100, "double_well"), LQG(100, "convex")):
        cases.append(
            lqg(100, problem.terminal, (problem.idle_cost() - problem.reference().cost) / 2, "radial")
        )
    return cases


def chain() -> list[Case]:
    """The goal is 0.01 above the better of the paper and linear feedback."""
    best_known = {2: 4.901, 4: 5.393, 8: 4.445, 16: 3.747, 32: 3.150}
    return [
        Case(f"chain {d}", control.GinzburgLandau(d), cost + 0.01, 0.002) for d, cost in best_known.items()
    ]


def robots() -> list[Case]:
    return [Case(f"robots {n}", control.Robots(n), cost, 0.0005) for n, cost in published.ROBOT_COSTS.items()]


def episodes() -> list[Case]:
    return [
        Case("Pendulum-v1", control.Pendulum(), 160, None),
        Case("CartPole-v1", control.CartPole(), -499, None),
    ]


def banks() -> list[Case]:
    return [Case("banks", control.SystemicRisk(), 0.002, 0.0003)]


def worst_table_entry(case: Case, policy: control.Policy, seed: int) -> tuple[float, float]:
    """The largest distance to the optimum over all laws, 50 to 800 banks, and the tables' start times."""
    distances = []
    for banks, law, t in itertools.product(
        (50, 100, 200, 400, 800), control.TABLE_LAWS.values(), TABLE_TIMES
    ):
        problem = control.SystemicRisk(banks, law)
        found = control.score(problem, policy, seed=seed, paths=32, standard_error=case.standard_error, t=t)
        distances.append((abs(found.cost - problem.optimal_cost(t)), found.standard_error))
    return max(distances)


def measure(case: Case, policy: control.Policy, seed: int) -> tuple[float, float]:
    """The figure to hold against the goal, and its standard error."""
    if isinstance(case.problem, control.SystemicRisk):
        return worst_table_entry(case, policy, seed)
    judge = control.Environment(case.name) if case.problem.episodic else case.problem
    found = control.score(judge, policy, seed=seed, standard_error=case.standard_error)
    return found.cost - (judge.reference().cost if case.as_error else 0), found.standard_error


def report(case: Case, seeds: list[int], method: str) -> None:
    runs = [control.train(case.problem, seed=seed, policy=case.policy, method=method) for seed in seeds]
    figures, errors = zip(
        *(measure(case, run.policy, seed) for run, seed in zip(runs, seeds, strict=True)), strict=True
    )
    line = (
        f"{case.name:<16} {runs[0].recipe.policy:<11} median {statistics.median(figures):.4f}"
        f" ± {max(errors):.4f}  goal {case.goal:.4f}, met by {sum(f <= case.goal for f in figures)}"
        f"  {[round(f, 4) for f in figures]}  seconds {[round(run.seconds, 1) for run in runs]}"
    )
    if isinstance(case.problem, control.Robots):
        paths = (control.trajectories(case.problem, run.policy, seed=0, paths=1000) for run in runs)
        line += f"  share that touch {[float(case.problem.touches(states).any(axis=1).mean()) for states in paths]}"
    print(line, flush=True)


GROUPS = {group.__name__: group for group in (generic, symmetric, chain, banks, robots, episodes)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", default=list(GROUPS), help=", ".join(GROUPS))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--only", nargs="+", help="names of cases, such as 'convex 4'")
    parser.add_argument("--method", default="m-cbo")
    options = parser.parse_args()
    for case in itertools.chain.from_iterable(GROUPS[name]() for name in options.groups):
        if options.only is None or case.name in options.only:
            report(case, options.seeds, options.method)
