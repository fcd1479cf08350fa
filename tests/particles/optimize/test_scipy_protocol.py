"""`minimize` in the place of one of SciPy's own methods."""

import numpy as np
import pytest
import scipy.optimize
from numpy.testing import assert_allclose

from particles import minimize

MINIMISER = np.array([1.0, -2.0])
ORIGIN = [0, 0]


def bowl(x):
    return np.sum((x - MINIMISER) ** 2)


def through_scipy(f=bowl, x0=ORIGIN, options=(), **arguments):
    return scipy.optimize.minimize(
        f, x0, method=minimize, options={"restarts": 0, **dict(options)}, **arguments
    )


def test_callbacks_follow_scipys_conventions():
    seen = []

    def watch(intermediate_result):
        seen.append(intermediate_result.fun)
        if len(seen) == 5:
            raise StopIteration

    result = minimize(bowl, ORIGIN, callback=watch)
    assert (result.nit, result.success, result.status) == (5, False, 99)
    assert seen == sorted(seen, reverse=True)
    assert 1e-6 < minimize(bowl, ORIGIN, callback=lambda x: bowl(x) < 0.1).fun < 0.1


def test_it_is_a_method_of_scipy():
    result = scipy.optimize.minimize(
        lambda x, shift: bowl(x - shift),
        ORIGIN,
        args=(1,),
        method=minimize,
        bounds=[(-5, 5), (-0.5, 5)],
        tol=1e-5,
        options={"seed": 1, "restarts": 0},
    )
    assert_allclose(result.x, [2, -0.5], atol=1e-3)


def test_limits_have_scipys_names():
    result = through_scipy(options={"maxiter": 7, "maxfev": None})
    assert (result.nit, result.success) == (7, False)
    for name in ("maxfev", "maxfun"):
        assert 100 - 12 < through_scipy(options={name: 100, "maxiter": np.inf}).nfev <= 100
    assert through_scipy(options={"maxiter": 7, "maxfev": 1000}).nit == 7


def test_a_named_tolerance_takes_precedence_over_tol():
    def evaluations(tol=None, **options):
        return through_scipy(tol=tol, options=options).nfev

    assert (
        evaluations(1e-2) == evaluations(xatol=1e-2) < evaluations(1e-2, xtol=1e-9) == evaluations(xtol=1e-9)
    )
    assert evaluations(1e-2, xatol=1e-9) == evaluations(xtol=1e-9)
    assert evaluations(fatol=1e-2) == evaluations(ftol=1e-2) < evaluations()


def test_disp_prints_the_outcome(capsys):
    through_scipy(options={"disp": False})
    assert not capsys.readouterr().out
    assert through_scipy(options={"disp": True}).message in capsys.readouterr().out


def test_another_methods_option_draws_scipys_warning():
    with pytest.warns(scipy.optimize.OptimizeWarning, match="Unknown solver options: gtol"):
        assert through_scipy(options={"gtol": 1e-3}).success


def test_a_gradient_is_ignored():
    result = through_scipy(lambda x: (bowl(x), 2 * (x - MINIMISER)), jac=True)
    assert_allclose(result.x, MINIMISER, atol=1e-6)


def test_a_start_outside_the_bounds_is_moved_onto_them():
    seen = []
    result = through_scipy(
        lambda x: seen.append(x) or bowl(x), [9, 9], bounds=zip([0, 0], [2, 3], strict=True)
    )
    assert_allclose(result.x, [1, 0], atol=1e-6)
    assert (np.clip(seen, 0, [2, 3]) == seen).all()


@pytest.mark.parametrize(
    "search",
    [
        lambda box, local: scipy.optimize.basinhopping(bowl, ORIGIN, 2, minimizer_kwargs=local, rng=0),
        lambda box, local: scipy.optimize.dual_annealing(bowl, box, maxiter=1, minimizer_kwargs=local, rng=0),
    ],
    ids=["basinhopping", "dual_annealing"],
)
def test_it_is_the_local_method_of_scipys_global_ones(search):
    box = [(0, 0.25), (-3, 0)]
    local = {"method": minimize, "bounds": box, "options": {"restarts": 0}}
    assert_allclose(search(box, local).x, [0.25, -2], atol=1e-5)
