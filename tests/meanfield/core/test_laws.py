import numpy as np
import pytest

import meanfield as mf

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
