import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import xarray

import meanfield as mf
import particles


class Pulled(mf.Model):
    pull: float = 2.0
    terms: int = 3

    def drift(self, t, z, field):
        return -self.pull * z * jnp.ones(self.terms).sum()

    def noise(self, t, z, field):
        return 0


@pytest.mark.parametrize(
    "parameters",
    [
        {"terms": np.int64(3)},
        {"terms": xarray.DataArray(3)},
        {"pull": np.int32(2)},
        {"pull": xarray.DataArray(2.0)},
        {"pull": pd.Series([2])},
    ],
)
def test_numbers_from_numpy_xarray_and_pandas_are_parameters(parameters):
    run = particles.simulate(Pulled(**parameters), mf.PointMass(1), n=2, t_end=0.01, dt=0.01, seed=0)
    assert run.state.values == pytest.approx(0.94)
