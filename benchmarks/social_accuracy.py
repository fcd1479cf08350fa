"""The learners of social control on the paper's example, all on the same runs.

    python benchmarks/social_accuracy.py [--seeds 100] [--horizons 300 1000 3000]

Errors are relative and RMS over the seeds. "Covered" is the share of gain entries within two standard
errors of the truth. The slope is that of the joint error against the horizon, with its standard error.
"""

import argparse

import numpy as np
from numpy.linalg import matrix_norm

from meanfield.social import PAPER_START, paper_example
from particles.social import EXAMPLE_BEHAVIOUR, Learned, explore

EXAMPLE = paper_example()
EXACT = EXAMPLE.solve()
LEARNERS = {
    "identification, pooled (default)": {},
    "identification, one agent": {"agent": 0},
    "policy iteration, pooled": {"method": "policy-iteration"},
    "Algorithm 1, pooled": {"method": "value-iteration"},
    "Algorithm 1, one agent": {"method": "value-iteration", "agent": 0},
    "Algorithm 1, one agent, left sums": {"method": "value-iteration", "agent": 0, "derivative": "left"},
    "Algorithm D1, one agent": {"method": "value-iteration", "agent": 0, "unseparable": True},
}


def squared_errors(estimate: object) -> np.ndarray:
    """Of P and of Π, over (2, seeds, ...)."""
    pairs = (estimate.P, EXACT.P), (estimate.Pi, EXACT.Pi)
    return np.array([(matrix_norm(X - exact) / matrix_norm(exact)) ** 2 for X, exact in pairs])


def row(learned: Learned) -> str:
    P, Pi = np.sqrt(squared_errors(learned).mean(axis=1))
    misses = np.abs([learned.K - EXACT.K, learned.K_mean - EXACT.K_mean])
    covered = np.mean(misses < 2 * np.array(learned.standard_errors[2:]))
    excess = np.mean([EXAMPLE.cost(*gains) for gains in zip(learned.K, learned.K_mean, strict=True)])
    text = f"P {P:.2%}  Π {Pi:.2%}  excess cost {excess / EXACT.cost - 1:.1e}  covered {covered:.0%}"
    if learned.history:
        P, Pi = np.sqrt(squared_errors(learned.history)[..., -1].mean(axis=1))
        text += f"  last online iterate: P {P:.2%}  Π {Pi:.2%}"
    return text


def slope(horizons: list[int], results: list[Learned]) -> str:
    squares = np.array([squared_errors(learned).sum(axis=0) for learned in results])
    noise = squares.std(axis=1, ddof=1) / squares.mean(axis=1) / np.sqrt(squares.shape[1]) / 2
    line, covariance = np.polyfit(
        np.log(horizons), np.log(squares.mean(axis=1)) / 2, 1, w=1 / noise, cov="unscaled"
    )
    return f"{line[0]:.2f} ± {np.sqrt(covariance[0, 0]):.2f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=100)
    parser.add_argument("--horizons", type=int, nargs="+", default=[300, 1000, 3000])
    parser.add_argument("--only", default="", help="run the learners whose name holds this text")
    arguments = parser.parse_args()
    run = {"dt": 0.02, "start": PAPER_START, "replicas": arguments.seeds}
    for name in (name for name in LEARNERS if arguments.only in name):
        print(name)
        results = []
        for t_end in arguments.horizons:
            learner = explore(EXAMPLE, EXAMPLE_BEHAVIOUR, t_end=t_end, seed=t_end, **run, **LEARNERS[name])
            results.append(learner.result(max_error=1))
            print(f"  T = {t_end:<6}{row(results[-1])}", flush=True)
        if len(results) > 1:
            print(f"  slope {slope(arguments.horizons, results)}")


if __name__ == "__main__":
    main()
