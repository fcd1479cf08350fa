"""The coverage of `social.learn`'s standard errors, and its refusals, with and without sensor noise.

    python benchmarks/social_noise.py example [--runs 100]      # the paper's example, T = 1000
    python benchmarks/social_noise.py generated [--runs 100]    # a new random plant for each run

Noise is a share of each state's standard deviation. It is added to the record afterwards, or, in the rows
marked "loop", before the feedback reads the state. "Within" counts the entries of both gains that are
within 2 and 4 standard errors of the truth, among the runs that were not refused.
"""

import argparse
import collections
from typing import NamedTuple

import numpy as np
from numpy.linalg import matrix_norm
from scipy.signal import lfilter

from meanfield import NumericalError
from meanfield.social import SocialLQ, paper_example
from particles.social import EXAMPLE_BEHAVIOUR, Behaviour, learn
from particles.social.plant import discretise

NOISES = [(0, False), (0.003, False), (0.01, False), (0.03, False), (0.1, False), (0.3, False), (0.1, True)]


class Case(NamedTuple):
    problem: SocialLQ
    behaviour: Behaviour
    dt: float
    steps: int


def example(rng: np.random.Generator) -> Case:
    return Case(paper_example(), EXAMPLE_BEHAVIOUR, 0.02, 50_000)


def generated(rng: np.random.Generator) -> Case:
    """Half are unstable and run under feedback. A quarter are explored with white noise."""
    n, m, unstable = rng.integers(1, 5), rng.integers(1, 3), rng.random() < 0.5
    A, G, Gamma, D = rng.normal(size=(4, n, n)) / np.sqrt(n)
    edge = max(np.linalg.eigvals(drift).real.max() for drift in (A, A + G / 4))
    A += ((0.2 if unstable else -0.3) - edge) * np.eye(n)
    B = rng.normal(size=(n, m)) + 2 * np.eye(n, m)
    problem = SocialLQ(A=A, B=B, G=G / 4, D=D, Q=1, R=1, Gamma=Gamma / 4, n_agents=rng.integers(2, 8))
    law = problem.replace(R=5).solve()
    fastest = max(np.abs(np.linalg.eigvals(drift)).max() for drift in (A, A - B @ law.K, np.eye(1)))
    dt = 10 ** rng.uniform(-1.7, -0.5) / fastest
    gains = (law.K, law.K_mean) if unstable else (np.zeros((m, n)),) * 2
    return Case(problem, Behaviour(*gains, 10 ** rng.uniform(0, 1), 0.5 * (rng.random() > 0.25)), dt, 20_000)


def run(case: Case, sensor_noise: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The true states and the inputs, with the feedback reading the states plus `sensor_noise`."""
    problem, behaviour, dt, steps = case
    (n, m), agents, memory = problem.B.shape, problem.n_agents, behaviour.persistence(dt)
    draws = rng.normal(size=(steps, agents, n + m))
    exploration = lfilter(
        [behaviour.exploration * np.sqrt(1 - memory**2)], [1, -memory], draws[..., n:], axis=0
    )
    states = inputs = 0
    gains = behaviour.K, behaviour.K if behaviour.K_mean is None else behaviour.K_mean
    parts = lambda z: z - z.mean(axis=1, keepdims=True), lambda z: z.mean(axis=1, keepdims=True)
    for A, K, part in zip((problem.A, problem.A + problem.G), gains, parts, strict=True):
        F, H, covariance = discretise(A, problem.B, problem.D, dt)
        K, (values, vectors) = np.broadcast_to(K, (m, n)), np.linalg.eigh(covariance)
        outside = part(exploration - sensor_noise[:-1] @ K.T)
        push = outside @ H.T + part(draws[..., :n]) @ (vectors * np.sqrt(np.abs(values))).T
        poles, modes = np.linalg.eig(F - H @ K)
        push = np.concatenate([0 * push[:1], push]) @ np.linalg.inv(modes).T
        x = (
            np.stack([lfilter([1], [1, -pole], push[..., j], axis=0) for j, pole in enumerate(poles)], -1)
            @ modes.T
        ).real
        states, inputs = states + x, inputs + outside - x[:-1] @ K.T
    return states, inputs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", choices=["example", "generated"])
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--method", default="identification")
    arguments = parser.parse_args()
    scores, errors, refusals = (collections.defaultdict(list) for _ in range(3))
    for rng in np.random.default_rng(arguments.seed).spawn(arguments.runs):
        case = {"example": example, "generated": generated}[arguments.cases](rng)
        problem, times = case.problem, case.dt * np.arange(case.steps + 1)
        exact, noise = problem.solve(), rng.normal(size=(len(times), problem.n_agents, len(problem.A)))
        clean = run(case, 0 * noise, rng)
        noise *= clean[0].std(axis=(0, 1))
        for row in NOISES:
            share, in_loop = row
            if in_loop and not np.any(case.behaviour.K):
                continue
            states, inputs = run(case, share * noise, rng) if in_loop else clean
            told = problem.weights._asdict() | {
                "method": arguments.method,
                "K": case.behaviour.K,
                "K_mean": case.behaviour.K_mean,
            }
            try:
                learned = learn(times, states + share * noise, inputs, **told)
            except NumericalError as refusal:
                refusals[row].append(
                    "misfit" if "do not fit" in str(refusal) else " ".join(str(refusal).split()[:3])
                )
                continue
            misses = np.array([learned.K - exact.K, learned.K_mean - exact.K_mean])
            scores[row].extend(np.abs(misses / np.array(learned.standard_errors[2:])).ravel())
            errors[row].append(matrix_norm(learned.P - exact.P) / matrix_norm(exact.P))
    for row in (row for row in NOISES if errors[row] or refusals[row]):
        z = np.array(scores[row] or [np.nan])
        error = np.sqrt(np.mean(np.square(errors[row] or [np.nan])))
        print(
            f"noise {row[0]:<6.1%}{'loop' * row[1]:5}answered {len(errors[row]):<4}RMS error of P {error:<8.2%}"
            f"within 2: {np.mean(z < 2):<7.1%}within 4: {np.mean(z < 4):<8.2%}worst {z.max():<6.1f}"
            f"refused {dict(collections.Counter(refusals[row]))}"
        )


if __name__ == "__main__":
    main()
