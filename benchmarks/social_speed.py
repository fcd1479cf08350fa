"""Time and memory of learning the paper's example to T = 1000 at dt = 0.02.

    python benchmarks/social_speed.py speed     # 100 seeds, against a NumPy loop over the steps
    python benchmarks/social_speed.py memory    # 10,000 agents

The loop runs Algorithm 1 with trapezoid sums and fixed steps, and computes no standard errors. It is timed
for one seed, which is multiplied by 100, and also with the seeds as an array axis.
"""

import argparse
import resource
import time
from collections.abc import Callable

import numpy as np
from numpy.linalg import matrix_norm
from scipy.linalg import block_diag

from meanfield.social import PAPER_START, paper_example
from particles.social import EXAMPLE_BEHAVIOUR, explore
from particles.social.plant import discretise

EXAMPLE = paper_example()
T_END, DT, SEEDS = 1000, 0.02, 100


def numpy_loop(*seeds: int) -> np.ndarray:
    """P from agent 0, by a step of the stacked plant, an update of the sums, and now and then of P and Π."""
    rng, whole = np.random.default_rng(0), EXAMPLE.centralised()
    F, H, covariance = discretise(whole.A, whole.B, whole.D, DT)
    root, memory = np.linalg.cholesky(covariance), EXAMPLE_BEHAVIOUR.persistence(DT)
    a, b = np.triu_indices(4)
    of_states, twice = np.flatnonzero(b < 2), np.where(a == b, 1, 2)
    cost = np.array([block_diag(Q, EXAMPLE.R, 0) for Q in (EXAMPLE.Q, EXAMPLE.weights.Q_mean)])
    streams = np.array([np.eye(4)[0] - 1 / 4, np.full(4, 1 / 4)])  # agent 0's deviation, and the mean

    def features(x: np.ndarray, u: np.ndarray) -> np.ndarray:
        z = np.ones((*seeds, 2, 4))
        z[..., :2], z[..., 2] = streams @ x.reshape(*seeds, 4, 2), u @ streams.T
        return twice * z[..., a] * z[..., b]

    x, u = np.tile(np.ravel(PAPER_START), (*seeds, 1)), 50 * rng.standard_normal((*seeds, 4))
    M0, M1 = np.zeros((2, *seeds, 2, 10, 10))
    X, form = np.zeros((*seeds, 2, 2, 2)), np.zeros((*seeds, 2, 4, 4))
    for step in range(1, round(T_END / DT) + 1):
        after = x @ F.T + u @ H.T + rng.standard_normal(x.shape) @ root.T
        f, f_after = features(x, u), features(after, u)
        M0 += f[..., :, None] * f[..., None, :]
        M1 += f[..., :, None] * f_after[..., None, :]
        x, u = after, memory * u + 50 * np.sqrt(1 - memory**2) * rng.standard_normal(u.shape)
        if step % 100 == 0 and step >= 1000:
            L = np.linalg.solve((M0 + M1) / 2, (M1 - M0)[..., of_states] / DT)
            form[..., a, b] = form[..., b, a] = (L @ X[..., a[of_states], b[of_states], None])[..., 0]
            M = form + cost
            X += 0.03 * (M[..., :2, :2] - M[..., :2, 2:3] * M[..., 2:3, :2] / M[..., 2:3, 2:3])
    return X[..., 0, :, :]


def ours(**options: object) -> np.ndarray:
    run = {"t_end": T_END, "dt": DT, "seed": 0, "start": PAPER_START, "replicas": SEEDS}
    return explore(EXAMPLE, EXAMPLE_BEHAVIOUR, **run, **options).result().P


def timed(name: str, work: Callable[[], np.ndarray], times: int = 1) -> None:
    began = time.perf_counter()
    P, exact = work(), EXAMPLE.solve().P
    seconds = times * (time.perf_counter() - began)
    error = np.sqrt(np.mean(matrix_norm(P - exact) ** 2)) / matrix_norm(exact)
    print(f"{name:46}{seconds:7.1f} s   error in P {error:.2%}", flush=True)


def speed() -> None:
    timed("identification, with compilation", ours)
    timed("NumPy loop, one seed x 100", numpy_loop, times=SEEDS)
    timed("Algorithm 1", lambda: ours(method="value-iteration", agent=0))
    timed("NumPy loop, seeds as an axis", lambda: numpy_loop(SEEDS))
    timed("identification", ours)
    timed("Algorithm D1", lambda: ours(method="value-iteration", agent=0, unseparable=True))


def memory() -> None:
    crowd = EXAMPLE.replace(n_agents=10_000)
    timed("10,000 agents", lambda: explore(crowd, EXAMPLE_BEHAVIOUR, t_end=T_END, dt=DT, seed=0).result().P)
    print(f"peak memory of the process: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3:.0f} MB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=["speed", "memory"])
    {"speed": speed, "memory": memory}[parser.parse_args().measure]()
