"""Singular kernels, nonlinear diffusion and blow-up."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from auditing.oracles.features import barenblatt_variance
from feature_cases import PLANE, Herd, gaussian_riesz_energy

import meanfield as mf
import particles
from meanfield.fokker_planck.space.grid import Grid, Window
from meanfield.fokker_planck.space.quadrature import GridMeasure


def virial_on_grid(force, dim, cells):
    """E (x - y) · force(x - y), for independent standard normal x and y."""
    grid = Grid((cells,) * dim, (False,) * dim, (False,) * dim, 1, (("", ""),) * dim)
    window = Window(np.zeros(dim), np.full(dim, np.log(12 / cells)))

    def virial(masses):
        mu = GridMeasure.of(Herd(), grid, window, masses)
        return mu.mean(lambda z: 2 * z @ mu.convolve(force, z))

    with jax.enable_x64(True):
        return float(jax.jit(virial)(mf.Gaussian([0] * dim, 1).cell_masses(window.edges(grid.cells))))


@pytest.mark.parametrize(("dim", "power", "cells"), [(1, 0.8, 48), (2, 1.5, 48), (3, 1, 24)])
def test_riesz_forces_on_the_grid(dim, power, cells):
    virial = virial_on_grid(lambda r: r * jnp.sum(r**2) ** (-power / 2 - 1), dim, cells)
    assert virial == pytest.approx(gaussian_riesz_energy(power, dim), 1e-3)


def test_a_kernel_that_cannot_be_integrated_gives_no_number():
    assert np.isnan(virial_on_grid(lambda r: r**-3, 1, 32))


def test_a_particle_leaves_itself_out():
    def energy(model, t, mu):
        return mu.mean(lambda z: mu.convolve(lambda r: 1 / jnp.linalg.norm(r), z))

    points = mf.Samples([[0, 0, 0], [0, 3, 4]])
    assert mf.monitors.evaluate(energy, Herd(), points) == pytest.approx(2 / 4 / 5)


def test_barenblatt_stays_non_negative_and_keeps_its_mass():
    """A quadratic interaction acts on a centred law as a confinement does."""
    model = mf.AggregationDiffusion(3, 0.7, mf.Quadratic(0, 0.2), mf.Quadratic(0, 0.3))
    law, monitors = mf.Density(lambda x: jnp.sqrt(1 - x**2), -1, 1), {"snapshot": mf.monitors.Snapshot()}
    run = mf.solve(model, law, t_end=1, cells=128, box=[(-2, 2)], monitors=monitors)
    densities = run.snapshot.values[:, 1]
    assert densities.min() >= 0
    np.testing.assert_allclose(densities.sum(1) * 4 / 128, 1, 1e-12)
    np.testing.assert_allclose(
        run.variances[:, 0], barenblatt_variance(3, 0.7, 0.5, 1).value(run.time.values), 1e-3
    )


def test_keller_segel_keeps_its_virial_identity_until_it_blows_up_on_the_grid():
    def error(mass, t_end):
        run = mf.solve(mf.KellerSegel(mass * np.pi), PLANE, t_end=t_end, cells=48, box=[(-6, 6)] * 2)
        return abs(run.variances.sum("component") / (2 + (4 - mass / 2) * run.time) - 1).max()

    with pytest.raises(mf.BlowUp) as caught:
        error(16, 1)
    # The variance would reach 0 at t = 1 / 2.
    assert 0.25 < caught.value.time < 0.5
    assert error(16, 0.25) < 1e-2
    assert error(4, 0.5) < 1e-3


def test_a_coarse_grid_tells_a_slow_blow_up_from_a_lack_of_cells():
    def error(model):
        with pytest.raises(mf.NumericalError, match="narrower than a cell") as caught:
            mf.solve(model, PLANE, t_end=5, cells=32)
        return caught.value

    # The variance would reach 0 at t = 2, and 64 cells in a box give 1.57.
    assert 1.3 < error(mf.KellerSegel(10 * np.pi)).time < 2
    assert not isinstance(error(mf.KellerSegel(7.5 * np.pi)), mf.BlowUp)


def test_a_collapse_that_takes_for_ever_is_no_blow_up():
    model = mf.AggregationDiffusion(diffusion=0, interaction=lambda r: jnp.sum(jnp.sqrt(1 + r**2)))
    with pytest.raises(mf.NumericalError, match="narrower than a cell") as caught:
        mf.solve(model, mf.Gaussian(0, 1), t_end=10, cells=64, box=[(-6, 6)])
    assert not isinstance(caught.value, mf.BlowUp)


def test_particles_blow_up_just_above_the_critical_mass():
    def run(mass, variance=1):
        law = mf.Gaussian([0, 0], variance)
        return particles.simulate(mf.KellerSegel(mass * np.pi), law, n=200, t_end=1, dt=0.005, seed=0)

    with pytest.raises(mf.BlowUp) as caught:
        run(16)
    assert 0.15 < caught.value.time < 0.5
    # This start is compressed faster than the step can follow, and still cannot collapse.
    assert run(7, variance=0.01).variances[0, -1].sum() > 0.1


def test_particles_state_their_mollification():
    monitors = {"peak": lambda model, t, mu: mu.density(jnp.zeros(1))}
    options = {"n": 2, "t_end": 0, "dt": 1, "seed": 0, "monitors": monitors}
    for bandwidth, stated, width in ((None, "Scott's rule", 2**-0.2), (0.5, 0.5, 0.5)):
        run = particles.simulate(Herd(), mf.Samples([-1, 1]), bandwidth=bandwidth, **options)
        assert run.attrs["bandwidth"] == stated
        assert run.peak.item() == pytest.approx(np.exp(-0.5 / width**2) / np.sqrt(2 * np.pi) / width)
