"""The CPU time and memory of a steady state with four eigenvalues on 256² cells.

taskset -c 0 python benchmarks/steady_size.py

Each case has a process to itself, so the figures include imports and compilation. On more cores the CPU time
would also count the threads of BLAS while they wait.
"""

import multiprocessing
import resource
import time
from concurrent.futures import ProcessPoolExecutor

import jax.numpy as jnp
from jax import Array

import meanfield as mf

CELLS = 256


def double_well(x: Array) -> Array:
    return jnp.sum(x**4 / 4 - x**2 / 2)


def bump(r: Array) -> Array:
    return -jnp.exp(-jnp.sum(r**2))


CASES = {
    "Desai-Zwanzig": (mf.DesaiZwanzig(beta=4), mf.Gaussian([0.7, 0.7], 0.2), 3),
    "kinetic Langevin": (
        mf.KineticLangevin(double_well, temperature=0.3, coupling=1),
        mf.Gaussian([0, 0], 0.3),
        3,
    ),
    "a Gaussian kernel": (mf.GranularMedia(mf.Quadratic(), bump, diffusion=0.5), mf.Gaussian([0, 0], 0.5), 4),
}


def measure(name: str) -> str:
    model, law, wall = CASES[name]
    state = mf.steady_state(model, law, cells=CELLS, box=[(-wall, wall)] * 2)
    gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    spectrum = f"{int(state.unstable)} unstable, growth rates {state.growth_rates.values.round(5)}"
    return f"{name:<20} {time.process_time():5.1f} s  {gigabytes:4.2f} GB   {spectrum}"


if __name__ == "__main__":
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        for line in pool.map(measure, CASES):
            print(line, flush=True)
