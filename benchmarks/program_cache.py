"""What it costs to find a compiled program by its trace: the time of a warm call, and memory in a long loop.

    python benchmarks/program_cache.py warm
    python benchmarks/program_cache.py memory [CALLS]
    python benchmarks/program_cache.py edits [CALLS]

`memory` passes a fresh lambda to each call. `edits` also changes the number inside it, so that each call
compiles. To compare with another release, put its folder on PYTHONPATH.
"""

import resource
import statistics
import sys
import timeit

import jax.numpy as jnp

import meanfield as mf
import particles


class Herd(mf.Model):
    pull: float = 1.0
    sigma: float = 0.5

    def field(self, z: jnp.ndarray, mu: mf.Measure) -> jnp.ndarray:
        return mu.mean()

    def drift(self, t: float, z: jnp.ndarray, field: jnp.ndarray) -> jnp.ndarray:
        return -self.pull * (z - field)

    def noise(self, t: float, z: jnp.ndarray, field: jnp.ndarray) -> jnp.ndarray:
        return self.sigma * (z - field)


class Consensus(Herd):
    def objective(self, x: jnp.ndarray) -> jnp.ndarray:
        return jnp.sum(x**2 - jnp.cos(3 * x))

    def field(self, z: jnp.ndarray, mu: mf.Measure) -> jnp.ndarray:
        return mu.gibbs(3.0).mean()


class Pairs(Herd):
    def field(self, z: jnp.ndarray, mu: mf.Measure) -> jnp.ndarray:
        return mu.convolve(lambda r: r * jnp.exp(-r @ r), z)


MODELS = {
    "a built-in model": mf.DesaiZwanzig(2),
    "a built-in model with one's own objective": mf.CBO(lambda x: jnp.sum(x**2), beta=2, sigma=0.5),
    "one's own model, through the mean": Herd(),
    "one's own model, through Gibbs weights": Consensus(),
    "one's own model, through pairs": Pairs(),
}


def simulate(model: mf.Model, **options: object) -> None:
    particles.simulate(model, mf.Gaussian(0, 1), n=100, t_end=0.1, dt=0.05, seed=0, **options)


def warm() -> None:
    for name, model in MODELS.items():
        seconds = timeit.repeat(lambda model=model: simulate(model), number=1, repeat=201)[1:]
        print(f"{1000 * statistics.median(seconds):6.2f} ms  {name}")


def memory(calls: int, edit: bool) -> None:
    peaks = []
    for call in range(calls + 1):
        scale = 1.0 + call * edit
        simulate(Herd(), monitors={"scaled": lambda model, t, mu, scale=scale: scale * mu.mean()})
        peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)
    half, whole = peaks[calls // 2] - peaks[0], peaks[-1] - peaks[0]
    print(f"Peak memory grew by {half:.0f} MB in {calls // 2} calls, and by {whole:.0f} MB in {calls}.")


if __name__ == "__main__":
    if sys.argv[1] == "warm":
        warm()
    else:
        memory(int(sys.argv[2]) if sys.argv[2:] else 2000, edit=sys.argv[1] == "edits")
