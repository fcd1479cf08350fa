"""particles.simulate beside CBXpy and Diffrax: python benchmarks/particle_speed.py

All keep the state in float64 and return the final cloud. Ours draws its normals in float32.
"""

import functools
from typing import Any

import diffrax
import jax
import jax.numpy as jnp
import lineax
import numpy as np
import xarray  # noqa: F401  Imported ahead, like the peers, so that cold times are compilation alone.
from cbx.dynamics import CBXDynamic
from side_by_side import race, show
from standard_case import BETA, LAW, MODEL, SIGMA, TARGET

import meanfield as mf
import particles


class CbxMomentum(CBXDynamic):
    def inner_step(self) -> None:
        self.compute_consensus()
        offset, (kick, push) = self.x - self.consensus, self.sampler(size=(2, *self.x.shape))
        self.x += self.dt * (self.omega - offset) + SIGMA * np.sqrt(self.dt) * kick
        self.omega += self.dt * (-offset - self.omega) + SIGMA * np.sqrt(self.dt) * push


def with_cbx(n: int, replicas: int, steps: int) -> Any:
    start = LAW.sample(np.random.default_rng(0), replicas, n)
    dynamic = CbxMomentum(
        lambda x: (x[..., 0] - TARGET) ** 2 / 2,
        x=start[..., :1].copy(),
        f_dim="3D",
        alpha=BETA,
        dt=1 / steps,
        max_it=steps,
        verbosity=0,
        track_args={"names": []},
        check_f_dims=False,
        seed=1,
    )
    dynamic.omega = start[..., 1:].copy()
    dynamic.optimize(sched=None)
    return np.concatenate([dynamic.x, dynamic.omega], axis=-1)


@functools.partial(jax.jit, static_argnums=(2, 3))
def diffrax_clouds(starts: Any, keys: Any, steps: int, solver: Any) -> Any:
    def drift(t: Any, z: Any, args: None) -> Any:
        offset = z[0] - jax.nn.softmax(-BETA * (z[0] - TARGET) ** 2 / 2) @ z[0]
        return jnp.stack([z[1] - offset, -offset - z[1]])

    def one_cloud(start: Any, key: Any) -> Any:
        path = diffrax.UnsafeBrownianPath(start.shape, key)
        noise = diffrax.ControlTerm(
            lambda t, z, args: lineax.DiagonalLinearOperator(jnp.full_like(z, SIGMA)), path
        )
        terms = diffrax.MultiTerm(diffrax.ODETerm(drift), noise)
        options = {"adjoint": diffrax.ForwardMode(), "max_steps": steps + 1}
        return diffrax.diffeqsolve(terms, solver(), 0.0, 1.0, 1 / steps, start, **options).ys[0]

    return jax.vmap(one_cloud)(starts, keys) if len(starts) > 1 else one_cloud(starts[0], keys[0])[None]


def with_diffrax(n: int, replicas: int, steps: int, solver: Any = diffrax.Euler) -> Any:
    starts = LAW.sample(np.random.default_rng(0), replicas, n).swapaxes(1, 2)
    with jax.enable_x64(True):
        keys = jax.random.split(jax.random.key(0), replicas)
        return np.asarray(diffrax_clouds(starts, keys, steps, solver)).swapaxes(1, 2)


def with_ours(n: int, replicas: int, steps: int, **options: Any) -> Any:
    options = {"times": [1], **options}
    return particles.simulate(
        MODEL, LAW, n=n, t_end=1, dt=1 / steps, seed=0, replicas=replicas, **options
    ).state.values


def final_energy(states: Any) -> str:
    return f"E(1) = {np.mean((states[..., 0] - TARGET) ** 2 + states[..., 1] ** 2) / 2:.4f}"


def main() -> None:
    print(f"Exact E(1) = {float(mf.exact_flow(MODEL, LAW, t_end=1).energy[-1]):.4f}")
    for n, replicas in [(100_000, 1), (1_000, 100), (100, 1)]:
        ours = functools.partial(with_ours, n, replicas, 100)
        contenders = {
            "CBXpy": functools.partial(with_cbx, n, replicas, 100),
            "Diffrax": functools.partial(with_diffrax, n, replicas, 100),
            "ours": ours,
            "ours, discrete": functools.partial(ours, increments="discrete"),
            "ours, 21 saved times": functools.partial(ours, times=None),
        }
        timings = race(contenders, rounds=5 if n > 100 else 50)
        fastest_peer = min(timings["CBXpy"].warm, timings["Diffrax"].warm)
        show(f"{replicas} x {n:,} particles, 100 Euler steps", timings, fastest_peer, final_energy)

    contenders = {
        "CBXpy, 1,000 Euler steps": functools.partial(with_cbx, 100_000, 1, 1000),
        "Diffrax, 40 Heun steps": functools.partial(with_diffrax, 100_000, 1, 40, diffrax.Heun),
        "ours, 40 Heun steps": functools.partial(with_ours, 100_000, 1, 40, scheme="heun"),
    }
    timings = race(contenders, rounds=2)
    show(
        "100,000 particles, energy bias under 3e-4",
        timings,
        timings["CBXpy, 1,000 Euler steps"].warm,
        final_energy,
    )


if __name__ == "__main__":
    main()
