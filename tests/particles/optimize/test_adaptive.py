"""What the adaptation costs in evaluations, and what it is invariant under."""

import equinox as eqx
import jax
import numpy as np
import pytest
import scipy.stats

import meanfield as mf
from particles import minimize
from particles.optimize import Search, axes
from particles.optimize.adaptive import normal_scores


class Ellipsoid(eqx.Module):
    root: np.ndarray

    def __call__(self, x):
        return ((self.root @ (x - 1)) ** 2).sum()


def rotated_ellipsoid(dim):
    """Of condition 1e6."""
    return Ellipsoid(np.logspace(0, 3, dim)[:, None] * scipy.stats.ortho_group.rvs(dim, random_state=0))


def evaluations(f, dim, **options):
    result = minimize(f, np.zeros(dim), target=1e-8, restarts=0, **options)
    assert result.fun <= 1e-8
    return result.nfev


def test_a_rotated_ellipsoid_costs_about_what_it_costs_cma_es():
    # pycma 4.6 needs 3,900: see benchmarks/optimize_quadratics.py.
    assert evaluations(rotated_ellipsoid(10), 10) < 1.5 * 3900


def test_few_agents_do_not_collapse_onto_one_direction():
    assert evaluations(rotated_ellipsoid(30), 30, agents=4) < 100_000


def test_separable_functions_cost_in_proportion_to_the_dimension():
    """On either side of the dimension at which the axes stop turning."""
    dims = axes.MOST_CORRELATED // 2, 2 * axes.MOST_CORRELATED
    for decades in (0, 6):
        few, many = (evaluations(mf.Quadratic(1, np.logspace(0, decades, dim)), dim) for dim in dims)
        assert 2 < many / few < 6  # A quadratic cost would give 16.


def test_shared_noise_in_a_steep_direction_does_not_hide_the_gentle_ones():
    curvatures = np.logspace(0, 2, 5)

    def f(x, seed):
        return curvatures @ (x - jax.random.normal(jax.random.key(seed), (5,))) ** 2

    result = minimize(f, np.full(5, 2), noisy=True)
    # The mean of all the draws, with weights k², would be off by a standard error of 1 / sqrt(5 nit / 9).
    assert np.sqrt(curvatures @ result.x**2 / curvatures.sum()) < 4.5 / np.sqrt(5 * result.nit / 9)


def test_an_increasing_function_of_the_values_gives_the_same_points():
    plain, warped = Search([0, 0]), Search([0, 0])
    for _ in range(10):
        values = (plain.ask() - [1, 2]) ** 2 @ [1, 5]
        plain.tell(values)
        warped.tell(np.log(values) ** 3)
    assert (plain.ask() == warped.ask()).all()


def test_scores_are_bloms_with_shared_ties_and_undefined_values_last():
    ranks = np.array([4, 6, 1.5, 4, 4, 1.5, 7])
    expected = scipy.stats.norm.ppf((ranks - 3 / 8) / (7 + 1 / 4))
    with jax.enable_x64(True):
        scores = np.asarray(normal_scores(np.array([2, 1, np.nan, 2, 2, np.inf, -5])))
    assert scores == pytest.approx(expected - expected.mean(), abs=1e-12)
