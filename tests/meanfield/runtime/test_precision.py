import contextlib

import equinox as eqx
import jax
import numpy as np
import pytest

import meanfield as mf
import particles
from meanfield.runtime.compilation import programs
from particles import control
from particles.optimize import MCBO


def results():
    model, law = mf.DesaiZwanzig(beta=3), mf.Gaussian(0.5, 0.1)
    options = {"n": 12, "t_end": 0.1, "dt": 0.05, "seed": 0, "batch": 4, "devices": jax.devices()[:1]}
    trained = control.train(control.LQG(1), seed=0, iterations=2, agents=4, paths=2, steps=2, width=2)
    return [
        particles.simulate(model, law, **options).state.values,
        mf.solve(model, law, t_end=0.01, cells=32).means.values,
        particles.minimize(mf.Quadratic(), [1, 1], seed=0, max_evals=200).x,
        trained.policy,
    ]


def test_the_users_jax_settings_change_no_result_and_stay_as_they_were(monkeypatch):
    expected = results()
    monkeypatch.setattr(programs, "CACHE", programs.Cache())
    with contextlib.ExitStack() as stack:
        for setting in (
            jax.default_prng_impl("rbg"),
            jax.threefry_partitionable(False),
            jax.numpy_rank_promotion("raise"),
            jax.numpy_dtype_promotion("strict"),
            jax.debug_nans(True),
            jax.transfer_guard("disallow"),
            jax.set_mesh(jax.make_mesh((1,), ("x",))),
        ):
            stack.enter_context(setting)
        found = results()
        assert jax.config.jax_numpy_rank_promotion == "raise"
    assert eqx.tree_equal(found, expected)


@pytest.mark.parametrize("generator", ["rbg", "unsafe_rbg"])
def test_an_optimiser_takes_any_kind_of_key(generator):
    optimizer = MCBO(agents=8, sigma=0.3, beta=1.0)
    with jax.numpy_rank_promotion("raise"), jax.numpy_dtype_promotion("strict"):
        first, second = (optimizer.init(jax.random.key(seed, impl=generator), np.zeros(2)) for seed in (0, 1))
        assert not np.allclose(optimizer.ask(optimizer.tell(first, np.arange(8))), optimizer.ask(first))
    assert not np.allclose(optimizer.ask(first), optimizer.ask(second))
