import jax
import numpy as np

from meanfield.runtime.compilation import compiled
from meanfield.runtime.tracing import with_traced_numbers
from particles.optimize import Geometric
from verification.theorems.mcbo.algorithm_2 import AUTHORS, ITERATIONS, distances, with_misprints


def test_without_its_misprints_the_catalogues_algorithm_is_the_one_that_ships():
    louder = Geometric(np.sqrt(2), 0.01 * np.sqrt(2), ITERATIONS)
    with jax.enable_x64(True):
        ours, theirs = (
            np.asarray(compiled(distances, with_traced_numbers(optimizer))(jax.random.key(0)))[:, 0]
            for optimizer in (AUTHORS, with_misprints(sigma=louder).optimizer)
        )
    np.testing.assert_allclose(ours, theirs, rtol=1e-6)
