"""Default training on problems with known optima, in other units, and beside evosax's SNES.

python benchmarks/control_suite.py [held-out | development] [--seeds 0 1 2] [--only NAME ...] [--rescale] [--snes]

The gap left is (cost - optimum) / (cost of no control - optimum). All three are estimated on the same paths, the
optimum by the optimal policy. Seconds are CPU seconds, and the first seed's include compilation.
"""

import argparse
import math
import time

import jax
import jax.numpy as jnp
import numpy as np
from control_problems import DEVELOPMENT, HELD_OUT, Case

from meanfield import NumericalError
from particles import control
from particles.control.policies.units import Rescaled, Units
from particles.control.training.calibration import SCAN_POINTS, SCANS
from particles.control.training.search import Search, flatten_parameters
from particles.control.training.trainer import MEASURED_PATHS

SUITES = {"held-out": HELD_OUT, "development": DEVELOPMENT}
PATHS = 2**15


def rescale(problem: control.Problem, state: np.ndarray, action: np.ndarray, cost: float) -> control.Problem:
    """The same problem with each coordinate, and the cost, multiplied by a factor."""

    class OtherUnits(control.Problem):
        noise_shape = problem.noise_shape

        def starts(self, rng: np.random.Generator, paths: int) -> np.ndarray:
            return state * problem.starts(rng, paths)

        def step(self, t: jax.Array, x: jax.Array, a: jax.Array, dt: jax.Array, normal: jax.Array) -> tuple:
            moved, paid, ended = problem.step(t, x / state, a / action, dt, normal)
            return state * moved, cost * paid, ended

        def terminal_cost(self, x: jax.Array) -> jax.Array:
            return cost * problem.terminal_cost(x / state)

    return OtherUnits(steps=problem.steps, t_end=problem.t_end, action_shape=problem.action_shape)


def evolve(problem: control.Problem, ours: control.Training, seed: int, std: float, units: Units) -> Rescaled:
    """SNES on our network, with as many rollouts as we took in all. Its step falls tenfold, which helps it."""
    import optax
    from evosax.algorithms import SNES

    recipe, rng = ours.recipe, np.random.default_rng(seed)
    scanned = len(SCANS) * (2 * SCAN_POINTS + 1) * MEASURED_PATHS * math.prod(problem.action_shape)
    iterations = recipe.iterations + ours.pilot_iterations + scanned // (recipe.agents * recipe.paths)
    template = Rescaled(control.POLICIES[recipe.policy](ours.policy.signature, rng), units)
    search, start = Search(problem, None, template), flatten_parameters(template)
    with jax.enable_x64(True):
        strategy = SNES(recipe.agents, start, optimizer=optax.sgd(lambda k: 0.1 ** (k / iterations)))
        params, key = strategy.default_params.replace(std_init=std), jax.random.key(seed)

        @jax.jit
        def generation(state: object, index: int, draws: object) -> object:
            ask, tell = jax.random.split(jax.random.fold_in(key, index))
            swarm, state = strategy.ask(ask, state, params)
            costs = search.costs(swarm.astype(np.float32), draws).mean(1)
            return strategy.tell(tell, swarm, jnp.where(jnp.isfinite(costs), costs, jnp.inf), state, params)[
                0
            ]

        state, batches = strategy.init(key, start, params), problem.draw_batches(rng, recipe.paths)
        for index in range(iterations):
            state = generation(state, index, next(batches))
        return search.policy(np.asarray(state.mean, np.float32))


def estimate(problem: control.Problem, policy: control.Policy) -> float:
    try:
        return control.score(problem, policy, seed=0, paths=PATHS).cost
    except NumericalError:
        return math.inf


def report(name: str, case: Case, options: argparse.Namespace) -> None:
    problem = case.problem
    best = control.score(problem, case.policy, seed=0, paths=PATHS)
    idle = estimate(problem, lambda t, x: jnp.zeros(problem.action_shape))
    simulated = f"{best.cost:.5g} ± {best.standard_error:.2g}"
    print(f"{name}: optimum {case.optimum:.5g}, simulated {simulated}, no control {idle:.5g}")

    def show(label: str, cost: float, note: str = "") -> None:
        gap, excess = (cost - best.cost) / (idle - best.cost), cost / best.cost - 1
        print(f"  {label:<26} gap left {gap:8.3%}  above the optimum {excess:8.3%}  {note}", flush=True)

    for seed in options.seeds:
        began = time.process_time()
        ours = control.train(problem, seed=seed)
        seconds, cost = time.process_time() - began, estimate(problem, ours.policy)
        show(f"seed {seed}", cost, f"{seconds:.1f} s, {ours.pilot_iterations} pilot iterations")
        for sign in (1, -1) if options.rescale and seed == options.seeds[0] else ():
            # Neighbouring coordinates go to opposite extremes.
            state, action = (
                1e4 ** (sign * (-1.0) ** np.arange(*s)) for s in (problem.state_shape, problem.action_shape)
            )
            other = rescale(problem, state, 1 / action, 1e4**sign)
            again = estimate(other, control.train(other, seed=seed).policy) / 1e4**sign
            show("  in other units", again, f"a change of {again / cost - 1:+.4%}")
        for std in options.std if options.snes else ():
            units = ours.policy.units
            show(f"  SNES {std}, our units", estimate(problem, evolve(problem, ours, seed, std, units)))
            if options.raw and seed == options.seeds[0]:
                raw = Units(0 * units.centre, units.spread**0, units.action**0)
                show(f"  SNES {std}, given units", estimate(problem, evolve(problem, ours, seed, std, raw)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", nargs="?", choices=SUITES, default="held-out")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--only", nargs="+", help="names of problems")
    parser.add_argument("--rescale", action="store_true", help="repeat the first seed with factors of 1e±4")
    parser.add_argument("--snes", action="store_true", help="needs evosax")
    parser.add_argument(
        "--raw", action="store_true", help="also run SNES without our units, for the first seed"
    )
    parser.add_argument(
        "--std", type=float, nargs="+", default=[0.3], help="the best of 0.03, 0.1 and 0.3 in development"
    )
    options = parser.parse_args()
    for name, build in SUITES[options.suite].items():
        if options.only is None or name in options.only:
            report(name, build(), options)
