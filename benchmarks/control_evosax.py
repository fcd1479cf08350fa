"""Consensus against evosax's evolution strategies: the same network, rollouts, swarm size and paths.

python benchmarks/control_evosax.py [lqg | pendulum] [--seeds 3]

Every optimiser gets the same tuning: three settings of its step size, tried on seed 0. The best then runs on
other seeds. Ours also runs with half the iterations. CPU seconds leave out compilation. It needs evosax.
"""

import argparse
import functools
import statistics
import time
from collections.abc import Callable

import jax
import numpy as np
import optax
from evosax.algorithms import SNES, Open_ES, Sep_CMA_ES

from particles import control, optimize
from particles.control.core.problem import Draws
from particles.control.training.search import Search, flatten_parameters
from particles.engine.increments import two_point

ITERATIONS = {"lqg": 1500, "pendulum": 400}
PROBLEMS = {"lqg": control.LQG(4, "double_well", steps=20), "pendulum": control.Pendulum()}
FACTORS = (1 / 3, 1, 3)
Runner = Callable[[jax.Array, np.ndarray, float, int], jax.Array]


def draw(key: jax.Array, search: Search, recipe: control.Recipe) -> Draws:
    """Inside the compiled loop, as evosax's users would. Starts come from a large pool."""
    task, (which, noise) = search.task, jax.random.split(key)
    starts = jax.random.choice(which, task.starts(np.random.default_rng(0), 10_000), (recipe.paths,))
    return Draws(starts.T, jax.random.normal(noise, (task.steps, *task.noise_shape, recipe.paths)))


def evolution(name: str, search: Search, recipe: control.Recipe) -> Runner:
    """Open-ES gets Adam and our decaying noise. The others adapt their noise; SNES gets a decaying step."""

    @jax.jit
    def run(key: jax.Array, start: np.ndarray, factor: float, iterations: int) -> jax.Array:
        def decaying(first: float, ratio: float) -> Callable:
            return lambda k: first * ratio ** (k / iterations)

        first, last = recipe.sigma
        if name == "Open-ES":
            adam, noise = optax.adam(decaying(factor * first / 3, 0.1)), decaying(first, last / first)
            strategy = Open_ES(recipe.agents, start, optimizer=adam, std_schedule=noise)
            params = strategy.default_params
        else:
            kind = (
                functools.partial(SNES, optimizer=optax.sgd(decaying(1.0, 0.1)))
                if name == "SNES"
                else Sep_CMA_ES
            )
            strategy = kind(recipe.agents, start)
            params = strategy.default_params.replace(std_init=factor * first)

        def generation(index: int, state: object) -> object:
            ask, paths, tell = jax.random.split(jax.random.fold_in(key, index), 3)
            swarm, state = strategy.ask(ask, state, params)
            return strategy.tell(
                tell, swarm, search.costs(swarm, draw(paths, search, recipe)).mean(1), state, params
            )[0]

        return jax.lax.fori_loop(0, iterations, generation, strategy.init(key, start, params)).mean

    return run


def consensus(method: str, search: Search, recipe: control.Recipe) -> Runner:
    @jax.jit
    def run(key: jax.Array, start: np.ndarray, factor: float, iterations: int) -> jax.Array:
        sigma = (factor * recipe.sigma[0], factor * recipe.sigma[1])
        optimizer = optimize.annealed(
            method, iterations, agents=recipe.agents, sigma=sigma, share=recipe.ess, noise=two_point
        )

        def iteration(index: int, state: optimize.Agents) -> optimize.Agents:
            costs = search.costs(optimizer.ask(state), draw(jax.random.fold_in(paths, index), search, recipe))
            return optimizer.tell(state, costs.mean(1))

        swarm, paths = jax.random.split(key)
        return jax.lax.fori_loop(0, iterations, iteration, optimizer.init(swarm, start)).consensus

    return run


def compare(name: str, seeds: int) -> None:
    problem, iterations = PROBLEMS[name], ITERATIONS[name]
    untrained = control.train(problem, seed=0, iterations=1, starts=1, steps=problem.steps)
    recipe, signature = untrained.recipe, untrained.policy.signature
    search = Search(problem, None, untrained.policy)

    def trial(run: Runner, seed: int, factor: float, iterations: int) -> tuple[float, float]:
        start = flatten_parameters(control.POLICIES[recipe.policy](signature, np.random.default_rng(seed)))
        began = time.process_time()
        found = run(jax.random.key(seed), start.astype(np.float32), factor, iterations).block_until_ready()
        seconds = time.process_time() - began
        return control.score(problem, search.policy(found), seed=0, paths=20_000).cost, seconds

    runners = {name: evolution(name, search, recipe) for name in ("SNES", "Sep-CMA-ES", "Open-ES")}
    runners |= {method: consensus(method, search, recipe) for method in ("m-cbo", "adam-cbo")}
    for label, run in runners.items():
        factor = min(FACTORS, key=lambda factor: trial(run, 0, float(factor), iterations))
        for budget in (iterations, iterations // 2)[: 1 + label.endswith("cbo")]:
            costs, seconds = zip(
                *(trial(run, 1 + seed, float(factor), budget) for seed in range(seeds)), strict=True
            )
            print(
                f"{label:<11} factor {factor:.2f}  {budget:5} iterations  {statistics.median(seconds):.2f} s"
                f"  median cost {statistics.median(costs):.4f}  {np.round(costs, 4)}",
                flush=True,
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problem", choices=PROBLEMS)
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    compare(options.problem, options.seeds)
