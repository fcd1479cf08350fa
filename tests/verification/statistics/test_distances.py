"""Wasserstein distances whose value is known, where the costs span many orders of magnitude."""

import numpy as np
import pytest

from verification import wasserstein

DIMENSIONS = pytest.mark.parametrize("dim", [1, 2, 5])


@DIMENSIONS
@pytest.mark.parametrize("p", [1, 2, 12, 60, 400])
@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
def test_a_shift_costs_its_length(dim, p, scale):
    rng = np.random.default_rng([dim, p])
    x, weights, shift = scale * rng.normal(size=(40, dim)), rng.uniform(size=40), np.full(dim, scale / 50)
    expected = pytest.approx(np.linalg.norm(shift), rel=1e-6, abs=0)
    assert wasserstein(x, x[::-1] + shift, p=p) == expected
    assert (
        wasserstein(x, np.tile(x + shift, (3, 1)), p=p, x_weights=weights, y_weights=np.tile(weights, 3))
        == expected
    )


@DIMENSIONS
def test_a_far_point_counts_by_its_weight(dim):
    rng = np.random.default_rng(dim)
    x, y, far = rng.normal(size=(21, dim)), rng.normal(size=(35, dim)), 1e9 * np.eye(1, dim)
    near, x_and_far, y_and_far = wasserstein(x, y), np.vstack([x, far]), np.vstack([y, far])
    for weight in (0, 1e-30, 1e-18, 1e-12):
        expected = np.sqrt(near**2 + weight / 21 * 1e18)
        assert wasserstein(x_and_far, y, x_weights=[1] * 21 + [weight]) == pytest.approx(expected, rel=1e-6)
    shared = {"x_weights": [1] * 21 + [63], "y_weights": [1] * 35 + [105]}
    assert wasserstein(x_and_far, y_and_far, **shared) == pytest.approx(near / 2, rel=1e-6)


@pytest.mark.parametrize("p", [1, 2, 8, 30])
def test_points_on_a_line_in_space_agree_with_the_quantiles(p):
    rng = np.random.default_rng(p)
    for _ in range(20):
        x, y = (rng.standard_cauchy(size=(rng.integers(1, 40), 1)) for _ in range(2))
        weights = {"x_weights": rng.exponential(size=len(x)) ** 2, "y_weights": rng.exponential(size=len(y))}
        in_space = wasserstein(x * [0.6, 0.8], y * [0.6, 0.8], p=p, **weights)
        assert in_space == pytest.approx(wasserstein(x, y, p=p, **weights), rel=1e-6)


@DIMENSIONS
def test_one_law_written_in_two_ways_is_at_distance_0(dim):
    x = np.random.default_rng(dim).normal(size=(7, dim))
    assert wasserstein(x, np.tile(x, (3, 1)), p=6) == wasserstein(x, x) == wasserstein(x[:1], x[:1]) == 0
