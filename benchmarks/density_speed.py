"""meanfield.solve beside py-pde at equal error: taskset -c 0 python benchmarks/density_speed.py

py-pde's time on two cores varies widely between processes, so the comparison is pinned to one.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pde
import xarray  # noqa: F401  Imported ahead, like the peer, so that cold times are compilation alone.
from scipy.stats import multivariate_normal
from side_by_side import race, show
from standard_case import BETA, LAW, MODEL, SIGMA, TARGET

import meanfield as mf

BOX = [(-4, 4), (-4, 4)]
PEER_CELLS, OUR_CELLS = 256, 48


class MomentumEquation(pde.PDEBase):
    def evolution_rate(self, state: Any, t: float = 0) -> Any:
        raise NotImplementedError("Only the compiled rate is timed.")

    def make_evolution_rate(self, state: Any, backend: Any) -> Any:
        grid, options = state.grid, {"backend": backend}
        theta, omega = (jnp.asarray(grid.cell_coords[..., axis]) for axis in range(2))
        gibbs = jnp.exp(-BETA * (theta[:, 0] - TARGET) ** 2 / 2)
        divergence = grid.make_operator("divergence", bc={"value": 0}, **options)
        laplace = grid.make_operator("laplace", bc={"derivative": 0}, **options)

        def rate(density: Any, t: Any) -> Any:
            weights = gibbs * density.sum(1)
            offset = theta - weights @ theta[:, 0] / weights.sum()
            flux = jnp.stack([omega - offset, -offset - omega]) * density
            return SIGMA**2 / 2 * laplace(density) - divergence(flux)

        return rate


@functools.cache
def peer_stepper() -> tuple[Any, Any]:
    grid = pde.CartesianGrid(BOX, PEER_CELLS)
    start = pde.ScalarField(grid, multivariate_normal(LAW.mean, LAW.cov).pdf(grid.cell_coords))
    solver = pde.solvers.RungeKuttaSolver(MomentumEquation(), backend="jax", adaptive=False)
    return start, solver.make_stepper(start, dt=1 / max(PEER_CELLS, PEER_CELLS**2 // 128))


def with_py_pde(final: mf.Gaussian) -> float:
    start, stepper = peer_stepper()
    state = start.copy()
    stepper(state, 0.0, 1.0)
    # Its unknowns are values at the cell centres, so that is what it is compared with.
    return np.abs(state.data - exact_values(final)).mean() * 64


@functools.cache
def exact_values(final: mf.Gaussian) -> Any:
    return multivariate_normal(final.mean, final.cov).pdf(peer_stepper()[0].grid.cell_coords)


def with_ours(exact_masses: Any, **options: Any) -> float:
    density = mf.solve(MODEL, LAW, t_end=1, cells=OUR_CELLS, box=BOX, **options).density.values
    return np.abs(density * (8 / OUR_CELLS) ** 2 - exact_masses).sum()


def main() -> None:
    jax.config.update("jax_enable_x64", True)
    pde.config["backend.jax.dtype_downcasting"] = False
    flow = mf.exact_flow(MODEL, LAW, t_end=1)
    final = mf.Gaussian(flow.means[-1], flow.covariance[-1])
    masses = final.cell_masses([np.linspace(*walls, OUR_CELLS + 1) for walls in BOX])
    peer = f"py-pde, {PEER_CELLS}² cells"
    timings = race(
        {
            peer: functools.partial(with_py_pde, final),
            f"ours, {OUR_CELLS}² cells": functools.partial(with_ours, masses, times=[1]),
            "ours, 21 saved times": functools.partial(with_ours, masses),
        }
    )
    show("The density at T = 1", timings, timings[peer].warm, lambda error: f"L1 error {error:.2e}")


if __name__ == "__main__":
    main()
