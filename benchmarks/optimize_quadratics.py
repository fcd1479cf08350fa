"""Evaluations and time that `particles.minimize` and pycma need to bring a quadratic down to 1e-8.

    python benchmarks/optimize_quadratics.py [--solvers m-cbo cma-es] [--cases rotated-10] [--trials 3]

Trial k draws the minimiser from [-2, 2]^d, and the rotation, with seed k. Both solvers start at 0 with a
spread of 1. The ellipsoids have curvatures from 1 to 1e6 in equal ratios. pycma gets vectorised NumPy, which
it runs fastest, and is told to keep its covariance diagonal where the function is separable. `minimize` gets
a JAX function and is told nothing; it has run once before it is timed. The figures are medians. Our defaults
were chosen on trials 100 and up.
"""

import argparse
import functools
import time
import warnings
from collections.abc import Callable

import equinox as eqx
import numpy as np
from optimize_parts import without_momentum

import particles
from meanfield.runtime.arguments import Floats

TARGET = 1e-8
CASES = ["rotated-10", "rotated-30"]
CASES += [f"{kind}-{dim}" for kind in ("sphere", "separable") for dim in (100, 300, 1000)]


class Quadratic(eqx.Module):
    minimiser: Floats
    curvatures: Floats
    rotation: Floats | None

    def __call__(self, x: Floats) -> Floats:
        offset = x - self.minimiser
        return (offset if self.rotation is None else offset @ self.rotation) ** 2 @ self.curvatures


def draw_quadratic(case: str, trial: int) -> Quadratic:
    kind, dim = case.split("-")[0], int(case.split("-")[1])
    rng = np.random.default_rng(trial)
    rotation = np.linalg.qr(rng.normal(size=(dim, dim)))[0] if kind == "rotated" else None
    return Quadratic(rng.uniform(-2, 2, dim), np.logspace(0, 0 if kind == "sphere" else 6, dim), rotation)


def ours(f: Quadratic, seed: int, **options: object) -> float:
    result = particles.minimize(f, np.zeros_like(f.minimiser), seed=seed, target=TARGET, **options)
    return result.nfev if result.fun <= TARGET else np.inf


def cma_es(f: Quadratic, seed: int) -> float:
    import cma

    warnings.filterwarnings("ignore", "elements of z2")  # Thousands of them in 1,000 dimensions.
    options = {"seed": seed, "ftarget": TARGET, "CMA_diagonal": f.rotation is None, "verbose": -9}
    strategy = cma.CMAEvolutionStrategy(np.zeros_like(f.minimiser), 1.0, options)
    while not strategy.stop():
        points = strategy.ask()
        strategy.tell(points, f(np.array(points)).tolist())
    return strategy.countevals if strategy.best.f <= TARGET else np.inf


SOLVERS: dict[str, Callable[[Quadratic, int], float]] = {
    "m-cbo": ours,
    "cma-es": cma_es,
    "adam-cbo": functools.partial(ours, method="adam-cbo"),
    "no-momentum": lambda f, seed: ours(f, seed, method=without_momentum(len(f.minimiser))),
}


def measure(solver: str, case: str, trial: int) -> tuple[float, float, float]:
    """Evaluations, seconds on the clock, and seconds of CPU."""
    f = draw_quadratic(case, trial)
    clock, cpu = time.perf_counter(), time.process_time()
    return SOLVERS[solver](f, trial + 1), time.perf_counter() - clock, time.process_time() - cpu


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--solvers", nargs="+", choices=list(SOLVERS), default=["m-cbo", "cma-es"])
    parser.add_argument("--cases", nargs="+", choices=CASES, default=CASES)
    parser.add_argument("--trials", type=int, default=3)
    options = parser.parse_args()
    for case in options.cases:
        for solver in options.solvers:
            if solver != "cma-es":
                measure(solver, case, 0)
            trials = np.array([measure(solver, case, trial) for trial in range(options.trials)])
            (evaluations, clock, cpu), counts = np.median(trials, 0), trials[:, 0]
            print(
                f"{case:15} {solver:12} {evaluations:9,.0f} evaluations ({counts.min():,.0f} to "
                f"{counts.max():,.0f}), {clock:.3f} s, {cpu:.3f} s of CPU",
                flush=True,
            )


if __name__ == "__main__":
    main()
