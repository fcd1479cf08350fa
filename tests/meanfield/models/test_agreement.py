"""Every classical model gives the same law on particles and on the grid, and prints its equations."""

import jax.numpy as jnp
import numpy as np
import pytest
from scipy.stats import t as student

import meanfield as mf
import particles
from meanfield.symbolic import Equations
from verification.theorems.classical.flows import BOX, Potential

PLANE, WELL = mf.Gaussian([1, -0.5], [1, 0.4]), mf.Quadratic([0, 0], [[2, 1], [1, 1]])
MEDIUM = mf.GranularMedia(Potential(-0.5, 0.5, 0.5, 0.3), Potential(0.5, 0.05, 1))
MILD = {"subcells": 2}  # Enough for Gibbs weights with a small beta.
# The model, its start, the grid, the particles, and a change that the comparison must notice.
CASES = {
    "cbo": (mf.CBO(WELL, beta=0.5, sigma=0.5), PLANE, MILD | {"cells": 56}, 2048, {"sigma": 0.4}),
    "anisotropic": (
        mf.AnisotropicCBO(WELL, beta=0.5, sigma=0.5),
        PLANE,
        MILD | {"cells": 56},
        2048,
        {"sigma": 0.3},
    ),
    "sampling": (mf.ConsensusSampling(WELL, beta=0.5), PLANE, MILD | {"cells": 40}, 2048, {"beta": 0.8}),
    "kuramoto": (mf.Kuramoto(2, 0.5, [1, 0.4]), mf.Gaussian(2, 1), {"cells": 64}, 2048, {"coupling": 1.5}),
    "desai-zwanzig": (
        mf.DesaiZwanzig(2),
        mf.Gaussian(0.5, 0.3),
        {"cells": 64, "box": BOX},
        2048,
        {"beta": 1.7},
    ),
    "granular": (MEDIUM, mf.Gaussian(0.5, 0.3), {"cells": 64, "box": BOX}, 192, {"diffusion": 0.8}),
    "cucker-smale": (mf.CuckerSmale(2, 0.5, 0.4), PLANE, {"cells": 40}, 192, {"decay": 0.2}),
}
REPLICAS, RUN = 32, {"t_end": 0.4, "times": [0.2]}


def mixed_moment(model, t, mu):
    """Off the diagonal, where matrix noise shows."""
    return mu.mean(lambda z: jnp.prod(jnp.ravel(jnp.asarray(z))))


def moments(run):
    return np.concatenate([run.means, run.variances, run.mixed.values[..., None]], -1)


@pytest.mark.parametrize("name", CASES)
def test_particles_and_grid_agree(name):
    """The grid is allowed no error of its own, which only makes this stricter."""
    model, law, grid, n, change = CASES[name]
    options = RUN | {"monitors": {"mixed": mixed_moment}}
    fine, coarse = (
        moments(
            particles.simulate(
                model,
                law,
                n=n,
                replicas=REPLICAS,
                dt=k / 50,
                draws_per_step=k,
                seed=0,
                scheme="heun",
                **options,
            )
        )
        for k in (1, 2)
    )
    sampling = student.isf(0.001 / (2 * fine[0].size), REPLICAS - 1) * fine.std(0, ddof=1) / np.sqrt(REPLICAS)
    margin = sampling + 1.5 * np.abs((fine - coarse).mean(0))
    same, other = (
        np.max(np.abs(moments(mf.solve(m, law, **grid, **options)) - fine.mean(0)) / margin)
        for m in (model, model.replace(**change))
    )
    print(f"{name}: the gap is {same:.2f} of its error bar, and {other:.1f} after the change")
    assert same < 1 < other


@pytest.mark.parametrize("name", CASES)
def test_equations_print(name):
    model, law = CASES[name][:2]
    lines = Equations(model, law.dim).latex()
    assert r"\mathrm{d}W" in lines[law.dim - 1]
    assert lines[-1].startswith(r"\partial_t \rho")


@pytest.mark.parametrize(
    ("model", "dim", "message"),
    [
        (mf.Kuramoto(1, diffusion=-1), 1, "diffusion must be at least 0"),
        (mf.Kuramoto(1), 2, "one angle"),
        (mf.DesaiZwanzig(0), 1, "beta must be greater than 0"),
        (mf.GranularMedia(1, jnp.sum), 1, "confinement must be a function"),
        (mf.CuckerSmale(), 1, "equally long parts"),
    ],
)
def test_bad_models_are_refused(model, dim, message):
    with pytest.raises((ValueError, TypeError), match=message):
        particles.simulate(model, mf.Gaussian([0] * dim, 1), n=4, t_end=1, dt=0.1, seed=0)
