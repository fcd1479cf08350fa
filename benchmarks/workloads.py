"""What entry_points.py times. Each takes `x`, a number near 1 that differs between calls, and its sizes."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

import meanfield as mf
import particles
import verification
from particles import control, social


def momentum(x: float) -> mf.MomentumCBO:
    return mf.MomentumCBO(mf.GaussianWell(0.3), beta=3 * x, m=1.7, gamma1=0.8, gamma2=1.3, sigma=0.4 * x)


def start(dim: int = 1) -> mf.Law:
    return mf.Gaussian([1] * dim + [0] * dim, 0.3)


def simulate(x: float, n: int = 100_000, dim: int = 1, steps: int = 100, replicas: int = 1) -> Any:
    return particles.simulate(momentum(x), start(dim), n=n, t_end=x, dt=x / steps, seed=0, replicas=replicas)


def pairs(x: float, n: int) -> Any:
    return particles.simulate(mf.CuckerSmale(x, sigma=0.1), start(), n=n, t_end=0.1, dt=0.1, seed=0, times=[])


def couple(x: float, n: int) -> Any:
    return particles.couple(momentum(x), start(), n=n, t_end=1, dt=0.02, seed=0, replicas=8)


def solve(x: float, cells: int) -> Any:
    return mf.solve(momentum(x), start(), t_end=1, cells=cells)


def exact_flow(x: float) -> Any:
    return mf.exact_flow(momentum(x), start(), t_end=5)


def steady_state(x: float, cells: int) -> Any:
    return mf.steady_state(mf.DesaiZwanzig(3 * x), mf.Gaussian(0.8, 0.2), cells=cells, box=[(-3, 3)])


def kuramoto_continuation(x: float) -> Any:
    return mf.continuation(mf.Kuramoto(0.5 * x), mf.Uniform(-np.pi, np.pi), "coupling", to=2, cells=128)


def double_well_continuation(x: float) -> Any:
    return mf.continuation(mf.DesaiZwanzig(x), mf.Gaussian(0, 0.5), "beta", to=4, cells=128, box=[(-3, 3)])


def check(x: float, engine: str) -> Any:
    claim = verification.Bound("energy", at_most=lambda model, t, first: first + model.sigma**2 * t)
    return verification.check(claim, momentum(x), start(), t_end=1, engine=engine)


def study(x: float, vary: str) -> Any:
    return verification.study("consensus", momentum(x), start(), t_end=1, vary=vary)


def minimize(x: float, dim: int, jit: bool = True) -> Any:
    f = mf.Ackley(x) if jit else functools.partial(_numpy_bowl, x)
    return particles.minimize(f, np.zeros(dim), seed=0, max_evals=20_000)


def _numpy_bowl(centre: float, point: np.ndarray) -> float:
    return float(np.log1p(np.abs(point - centre)).sum())


def train(x: float, agents: int) -> Any:
    return control.train(control.LQG(3, "ring5", spread=x), seed=0, agents=agents, iterations=300)


def riccati(x: float, method: str) -> Any:
    return mf.social.paper_example().replace(R=x).solve(method)


def learn(x: float, agents: int, method: str = "identification") -> Any:
    problem = mf.social.paper_example().replace(R=x, n_agents=agents)
    return social.explore(
        problem, social.EXAMPLE_BEHAVIOUR, t_end=500, dt=0.02, seed=0, method=method
    ).result()


CASES: list[tuple[Callable[..., Any], dict[str, Any]]] = [
    (simulate, {"n": 100}),
    (simulate, {}),
    (simulate, {"n": 1_000_000}),
    (simulate, {"dim": 10}),
    (simulate, {"steps": 1000}),
    (simulate, {"replicas": 10}),
    (simulate, {"n": 10_000_000, "steps": 10}),
    (pairs, {"n": 2000}),
    (pairs, {"n": 20_000}),
    (couple, {"n": 10_000}),
    (solve, {"cells": 48}),
    (solve, {"cells": 152}),
    (exact_flow, {}),
    (steady_state, {"cells": 100}),
    (steady_state, {"cells": 1000}),
    (kuramoto_continuation, {}),
    (double_well_continuation, {}),
    *((check, {"engine": engine}) for engine in ("exact", "grid", "particles")),
    *((study, {"vary": vary}) for vary in ("n", "dt", "cells")),
    (minimize, {"dim": 10}),
    (minimize, {"dim": 100}),
    (minimize, {"dim": 10, "jit": False}),
    (train, {"agents": 32}),
    (train, {"agents": 320}),
    (riccati, {"method": "schur"}),
    (riccati, {"method": "value-iteration"}),
    (learn, {"agents": 100}),
    (learn, {"agents": 1000}),
    (learn, {"agents": 100, "method": "value-iteration"}),
]
