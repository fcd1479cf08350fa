"""Deep BSDE (Han, Jentzen and E) as Lyu and Chen configure it, beside our default training.

python benchmarks/control_deep_bsde.py [--iterations 50000] [--dims 1 4 16] [--terminal double_well]

Deep BSDE needs the model's gradients. Its fitted Y_0 is what the paper reports, and is the cost of no policy;
so its control -Z / sqrt(2) is scored here too, like ours, on 200 steps. It needs optax.
"""

import argparse
import itertools
import time

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax

from particles import control

STEPS, WIDTH, BATCH, RATE = 20, 110, 64, 1e-3


def initial_parameters(dim: int, rng: np.random.Generator) -> dict:
    """A network for each of the steps 1 to 19, stacked. Every layer is followed by batch normalisation."""
    sizes, nets = (dim, WIDTH, WIDTH, dim), STEPS - 1
    return {
        "y0": rng.uniform(0.3, 0.5),
        "z0": rng.uniform(-0.1, 0.1, dim),
        "nets": {
            "dense": [
                rng.uniform(-1, 1, (nets, m, n)) * (6 / (m + n)) ** 0.5 for m, n in itertools.pairwise(sizes)
            ],
            "scale": [rng.uniform(0.1, 0.5, (nets, n)) for n in sizes],
            "shift": [rng.normal(0, 0.1, (nets, n)) for n in sizes],
        },
    }


def network(net: dict, x: jax.Array, moments: list | None = None) -> tuple[jax.Array, list]:
    """Z for a batch of states, and the moments that it was normalised with: the batch's own, unless given."""
    dim, used = x.shape[-1], []
    for layer in range(4):
        x = x @ net["dense"][layer - 1] if layer else x
        used.append(moments[layer] if moments else (x.mean(0), x.var(0)))
        x = (x - used[-1][0]) * jax.lax.rsqrt(used[-1][1] + 1e-6) * net["scale"][layer] + net["shift"][layer]
        x = jax.nn.relu(x) if layer in (1, 2) else x
    return x / dim, used


def brownian(key: jax.Array, paths: int, dim: int) -> tuple[jax.Array, jax.Array]:
    dw = jax.random.normal(key, (STEPS, paths, dim)) / STEPS**0.5
    return dw, 2**0.5 * jnp.cumsum(dw, axis=0)


def fit(problem: control.LQG, iterations: int, seed: int) -> dict:
    adam = optax.adam(RATE)

    def loss(parameters: dict, key: jax.Array) -> jax.Array:
        dw, x = brownian(key, BATCH, problem.dim)
        later = jax.vmap(network)(parameters["nets"], x[:-1])[0]
        z = jnp.concatenate([jnp.broadcast_to(parameters["z0"], dw[:1].shape), later])
        y = parameters["y0"] + jnp.sum(z * z / (2 * STEPS) + z * dw, axis=(0, 2))
        return jnp.mean((y - jax.vmap(problem.terminal_cost)(x[-1])) ** 2)

    @jax.jit
    def update(parameters: dict, state: optax.OptState, index: int) -> tuple[dict, optax.OptState]:
        gradient = jax.grad(loss)(parameters, jax.random.fold_in(jax.random.key(seed), index))
        change, state = adam.update(gradient, state)
        return optax.apply_updates(parameters, change), state

    parameters = jax.tree.map(np.float32, initial_parameters(problem.dim, np.random.default_rng(seed)))
    state = jax.jit(adam.init)(parameters)
    for index in range(iterations):
        parameters, state = update(parameters, state, index)
    return jax.block_until_ready(parameters)


class Feedback(eqx.Module):
    """The control that the fitted Z implies, with each network held over its step."""

    parameters: dict
    moments: list

    def __init__(self, parameters: dict, dim: int) -> None:
        states = brownian(jax.random.key(0), 4096, dim)[1][:-1]
        self.parameters, self.moments = parameters, jax.jit(jax.vmap(network))(parameters["nets"], states)[1]

    def __call__(self, t: jax.Array, x: jax.Array) -> jax.Array:
        step = jnp.floor(t * STEPS + 1e-6).astype(int)
        net, moments = jax.tree.map(lambda stack: stack[step - 1], (self.parameters["nets"], self.moments))
        return -jnp.where(step == 0, self.parameters["z0"], network(net, x, moments)[0]) / 2**0.5


def compare(problem: control.LQG, iterations: int, seed: int) -> None:
    exact, began = problem.reference().cost, time.perf_counter()
    parameters = fit(problem, iterations, seed)
    seconds, ours = time.perf_counter() - began, control.train(problem, seed=seed)
    print(f"{problem.terminal} {problem.dim}: Y_0 has the error {parameters['y0'] - exact:+.4f}")
    contenders = {
        "Deep BSDE": (Feedback(parameters, problem.dim), seconds),
        "m-cbo": (ours.policy, ours.seconds),
    }
    for name, (policy, spent) in contenders.items():
        found = control.score(problem, policy, seed=seed, paths=4000, steps=200)
        print(f"  {name:<10} {spent:6.1f} s  error {found.cost - exact:.4f} ± {found.standard_error:.4f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--iterations", type=int, default=50_000)
    parser.add_argument("--dims", type=int, nargs="+", default=[1, 4, 16])
    parser.add_argument("--terminal", default="double_well")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    for dim in options.dims:
        compare(control.LQG(dim, options.terminal), options.iterations, options.seed)
