import jax
import numpy as np

from particles.optimize import Geometric
from verification.theorems.mcbo.algorithm_2 import AUTHORS, ITERATIONS, Misprinted, distances


def test_without_its_misprints_the_catalogues_algorithm_is_the_one_that_ships():
    louder = Geometric(np.sqrt(2), 0.01 * np.sqrt(2), ITERATIONS)
    with jax.enable_x64(True):
        ours, theirs = (
            np.asarray(distances(optimizer, jax.random.key(0), 100))
            for optimizer in (AUTHORS, Misprinted(**vars(AUTHORS) | {"sigma": louder}))
        )
    np.testing.assert_allclose(ours, theirs, rtol=1e-6)
