import numpy as np
import pytest
from cases import Linear

import meanfield as mf
import particles

LAWS = [
    mf.Gaussian([1, -1], [[1, 0.6], [0.6, 0.5]]),
    mf.Gaussian([1, 0.05], [1, 0]),
    mf.Uniform([0, -1], 2),
    mf.Samples([[0.05, 1.05], [2.05, 3.05]], [1, 3]),
    mf.Mixture([1, 2], [mf.Gaussian([-2, 0], 0.3), mf.Uniform([0, 0], [1, 1])]),
]


@pytest.mark.parametrize("law", LAWS, ids=repr)
def test_samples_and_cells_have_the_stated_moments(law):
    draws = law.sample(np.random.default_rng(0), 2, 20_000).reshape(-1, 2)
    products = (draws - law.mean)[:, :, None] * (draws - law.mean)[:, None]
    for values, expected in ((draws, law.mean), (products, law.cov)):
        assert (np.abs(values.mean(0) - expected) <= 4.5 * values.std(0) / np.sqrt(len(draws)) + 1e-12).all()

    edges = np.linspace(-10, 10, 201)
    masses, centres = law.cell_masses([edges, edges]), (edges[1:] + edges[:-1]) / 2
    assert masses.sum() == pytest.approx(1)
    assert [masses.sum(1) @ centres, masses.sum(0) @ centres] == pytest.approx(law.mean, abs=1e-8)


@pytest.mark.parametrize("law", LAWS, ids=repr)
def test_a_law_prints_as_the_call_that_builds_it(law):
    assert eval(repr(law), vars(mf)).cov == pytest.approx(law.cov)


def test_given_samples_are_used_as_they_are():
    assert mf.Samples([3, 1, 2]).sample(np.random.default_rng(0), 1, 3).ravel().tolist() == [3, 1, 2]


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: mf.Gaussian([], []), "mean"),
        (lambda: mf.Gaussian([0, 0], np.eye(3)), r"\(3, 3\).*\(2,\)"),
        (lambda: mf.Gaussian([0, 0], [[1, 2], [2, 1]]), "semidefinite"),
        (lambda: mf.Gaussian([0], -1e-9), "semidefinite"),
        (lambda: mf.Gaussian([np.nan], 1), "finite"),
        (lambda: mf.Gaussian("0", 1), "real number"),
        (lambda: mf.Uniform(1, 0), "low <= high"),
        (lambda: mf.Samples(np.empty((0, 2))), "points"),
        (lambda: mf.Mixture([1, -1], LAWS[:2]), "non-negative"),
        (lambda: mf.Mixture([1, 1], [LAWS[0], mf.PointMass(0)]), "dimension"),
    ],
)
def test_bad_laws_name_the_cause(build, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        build()


@pytest.mark.parametrize("dim", [1, 2, 7, 26, 200])
def test_a_diagonal_gives_the_draws_of_its_matrix(dim):
    variances = np.random.default_rng(dim).choice([0, 0.3, 1, 2, 3, 1e-9, 7e5], dim)
    diagonal, matrix = (mf.Gaussian(np.ones(dim), cov) for cov in (variances, np.diag(variances)))
    np.testing.assert_array_equal(*(law.sample(np.random.default_rng(0), 2, 3) for law in (diagonal, matrix)))
    assert repr(diagonal) == repr(matrix)


def test_laws_in_fifty_thousand_dimensions_build_no_matrix():
    zeros = np.zeros(50_000)
    laws = [
        mf.Gaussian(zeros, 4),
        mf.Uniform(zeros - 3, zeros + 3),
        mf.Samples([zeros - 1, zeros + 1]),
        mf.PointMass(zeros),
    ]
    mixture = mf.Mixture([1, 1, 1, 1], laws)
    assert mixture.variances == pytest.approx(2)
    assert particles.simulate(Linear(), mixture, n=4, t_end=0.1, dt=0.1, seed=0).state.shape == (1, 4, 50_000)
    assert not any("cov" in vars(law) for law in [mixture, *laws])
