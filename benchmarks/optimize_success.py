"""How often `particles.minimize`, CBXpy and CMA-ES find the global minimiser, each with its defaults.

    python benchmarks/optimize_success.py [--solvers m-cbo cbxpy] [--dims 2 10] [--trials 20]

Trial k shifts the minimiser to a point drawn from [-2, 2]^d with seed k; the solvers get seed k + 1. Every
solver starts from N(0, I) and has 10,000 d evaluations. Success is ending within 0.25 of the minimiser in
every coordinate. A run stops early at a value below 1e-8, which only the global basin holds, and after
which no solver's best point could leave it. Our defaults were chosen on trials 100 and up.
"""

import argparse
import contextlib
import functools
import io
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from optimize_parts import without_adaptation, without_momentum

import meanfield as mf
import particles
from meanfield.runtime.arguments import Floats
from particles.optimize import Adaptive, Optimizer

EVALUATIONS_PER_COORDINATE = 10_000
TARGET = 1e-8
RADIUS = 0.25


def rastrigin(x: Floats) -> Floats:
    return np.sum(x**2 + 10 * (1 - np.cos(2 * np.pi * x)), -1)


def ackley(x: Floats) -> Floats:
    funnel = 20 - 20 * np.exp(-0.2 * np.sqrt(np.mean(x**2, -1)))
    return funnel + np.e - np.exp(np.mean(np.cos(2 * np.pi * x), -1))


def rosenbrock(x: Floats) -> Floats:
    y = x + 1
    return np.sum(100 * (y[..., 1:] - y[..., :-1] ** 2) ** 2 + (1 - y[..., :-1]) ** 2, -1)


# The peers get vectorised NumPy, which is what they run fastest.
PROBLEMS = {"Rastrigin": rastrigin, "Ackley": ackley, "Rosenbrock": rosenbrock}


def ours(method: str | Optimizer | Adaptive, problem: str, shift: Floats, seed: int) -> Floats:
    objective, start = getattr(mf, problem)(shift), np.zeros(len(shift))
    return particles.minimize(objective, start, method=method, seed=seed, target=TARGET).x


def cbxpy(settings: dict[str, Any], problem: str, shift: Floats, seed: int) -> Floats:
    """The default 20 particles and the default schedule, with the iteration limit raised to the budget."""
    from cbx.dynamics import CBO

    budget = EVALUATIONS_PER_COORDINATE * len(shift)
    dynamic = CBO(
        lambda x: PROBLEMS[problem](x - shift),
        f_dim="3D",
        x=np.random.default_rng([seed, 1]).normal(size=(1, 20, len(shift))),
        term_criteria=[lambda run: (run.num_f_eval >= budget) | (run.best_energy <= TARGET)],
        track_args={"names": []},
        verbosity=0,
        seed=seed,
        **settings,
    )
    return dynamic.optimize()[0]


def cma_es(problem: str, shift: Floats, seed: int) -> Floats:
    """pycma, with its restarts at doubled population switched on so that it can use the budget."""
    import cma

    budget = EVALUATIONS_PER_COORDINATE * len(shift)
    with contextlib.redirect_stdout(io.StringIO()):
        best, _ = cma.fmin2(
            None,
            np.zeros(len(shift)),
            1.0,
            {"seed": seed, "maxfevals": budget, "ftarget": TARGET, "verbose": -9},
            parallel_objective=lambda points: list(PROBLEMS[problem](np.array(points) - shift)),
            restarts=9,
        )
    return best


SOLVERS: dict[str, Callable[[str, Floats, int], Floats]] = {
    **{method: functools.partial(ours, method) for method in ("m-cbo", "adam-cbo", "cbo")},
    "no-momentum": lambda problem, shift, seed: ours(without_momentum(len(shift)), problem, shift, seed),
    "no-adaptation": lambda problem, shift, seed: ours(
        without_adaptation(1.0, EVALUATIONS_PER_COORDINATE * len(shift)), problem, shift, seed
    ),
    "cbxpy": functools.partial(cbxpy, {}),
    "cbxpy-anisotropic": functools.partial(cbxpy, {"noise": "anisotropic"}),
    "cma-es": cma_es,
}


def successes(solver: str, problem: str, dim: int, trials: int) -> int:
    shifts = [np.random.default_rng(trial).uniform(-2, 2, dim) for trial in range(trials)]
    found = [SOLVERS[solver](problem, shift, trial + 1) for trial, shift in enumerate(shifts)]
    return int(np.sum(np.abs(np.subtract(found, shifts)).max(1) <= RADIUS))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--solvers", nargs="+", choices=list(SOLVERS), default=list(SOLVERS))
    parser.add_argument("--problems", nargs="+", choices=list(PROBLEMS), default=list(PROBLEMS))
    parser.add_argument("--dims", nargs="+", type=int, default=[2, 10, 20, 100])
    parser.add_argument("--trials", type=int, help="by default 10, and 3 from d = 100")
    options = parser.parse_args()
    for solver in options.solvers:
        rates = []
        for dim in options.dims:
            trials = options.trials or (10 if dim < 100 else 3)
            for problem in options.problems:
                began = time.perf_counter()
                count = successes(solver, problem, dim, trials)
                seconds = (time.perf_counter() - began) / trials
                rates.append(count / trials)
                case = f"{solver:18} {problem:10} d = {dim:<3}"
                print(f"{case} {count:2} of {trials}  {seconds:6.2f} s a trial", flush=True)
        print(f"{solver:18} mean success rate {np.mean(rates):.2f}\n")


if __name__ == "__main__":
    main()
