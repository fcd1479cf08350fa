"""The share of COCO's targets that `particles.minimize` and pycma reach on the 24 BBOB functions.

    python benchmarks/optimize_bbob.py [--solvers m-cbo cma-es] [--dims 5 20] [--instances 71 72]

A function has 51 targets, from 100 down to 1e-8 above its minimum. Every solver has 10,000 d evaluations
and starts at 0 with a spread of 2, without bounds. pycma doubles its population at each restart and draws a
new start, as in COCO's own example. Our defaults were chosen on instances 1 to 10.

The solvers "no-momentum" and "no-adaptation" take the default apart.
"""

import argparse
import time
from collections.abc import Callable

import cocoex
import numpy as np
from optimize_parts import without_adaptation, without_momentum

import particles
from meanfield.runtime.arguments import Floats

EVALUATIONS_PER_COORDINATE = 10_000
SPREAD = 2.0
TARGETS = np.logspace(2, -8, 51)


class Trial:
    """One function less its minimum, which notes the lowest value within the budget."""

    def __init__(self, function: int, dim: int, instance: int) -> None:
        self.problem = cocoex.BareProblem("bbob", function, dim, instance)
        self.minimum, self.lowest = self.problem.best_value(), np.inf
        self.dim, self.seed = dim, 100 * instance + function
        self.budget, self.evaluations = EVALUATIONS_PER_COORDINATE * dim, 0

    def __call__(self, x: Floats) -> float:
        value = self.problem(x) - self.minimum
        self.evaluations += 1
        if value < self.lowest and self.evaluations <= self.budget:
            self.lowest = value
        return value


def ours(trial: Trial, **options: object) -> None:
    particles.minimize(
        trial, np.zeros(trial.dim), spread=SPREAD, seed=trial.seed, target=TARGETS[-1], **options
    )


def cma_es(trial: Trial) -> None:
    import cma

    rng = np.random.default_rng(trial.seed)
    cma.fmin2(
        trial,
        lambda: rng.uniform(-4, 4, trial.dim) if trial.evaluations else np.zeros(trial.dim),
        SPREAD,
        {"seed": trial.seed, "maxfevals": trial.budget, "ftarget": TARGETS[-1], "verbose": -9},
        restarts=9,
    )


SOLVERS: dict[str, Callable[[Trial], None]] = {
    "m-cbo": ours,
    "cma-es": cma_es,
    "adam-cbo": lambda trial: ours(trial, method="adam-cbo"),
    "no-momentum": lambda trial: ours(trial, method=without_momentum(trial.dim)),
    "no-adaptation": lambda trial: ours(trial, method=without_adaptation(SPREAD, trial.budget)),
}


def count_targets(solver: str, function: int, dim: int, instance: int) -> int:
    trial = Trial(function, dim, instance)
    SOLVERS[solver](trial)
    return int(np.sum(trial.lowest <= TARGETS))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--solvers", nargs="+", choices=list(SOLVERS), default=["m-cbo", "cma-es"])
    parser.add_argument("--dims", nargs="+", type=int, default=[5, 20])
    parser.add_argument("--instances", nargs="+", type=int, default=[71, 72])
    options = parser.parse_args()
    for solver in options.solvers:
        for dim in options.dims:
            began, totals = time.process_time(), []
            for instance in options.instances:
                counts = [count_targets(solver, function, dim, instance) for function in range(1, 25)]
                totals.append(sum(counts))
                row = " ".join(f"{count:2}" for count in counts)
                print(f"{solver:13} d = {dim:<2} instance {instance:<3} {row} = {totals[-1]}", flush=True)
            possible, seconds = 24 * len(TARGETS) * len(totals), time.process_time() - began
            print(f"{solver:13} d = {dim:<2} {sum(totals)} of {possible} targets, {seconds:.0f} s of CPU\n")


if __name__ == "__main__":
    main()
