"""Results as labelled datasets."""

import functools
import importlib.metadata
import json
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from meanfield.core.laws import Law
from meanfield.core.model import Model
from meanfield.core.state import coordinate_names
from meanfield.runtime.arguments import Floats
from meanfield.runtime.errors import NumericalError
from meanfield.runtime.tracing import as_code

if TYPE_CHECKING:
    import xarray


@functools.cache
def versions() -> dict[str, str]:
    return {name: importlib.metadata.version(name) for name in ("meanfield-lab", "jax", "numpy")}


def dataset(
    model: Model,
    law: Law,
    times: Floats,
    observed: dict[str, Floats],
    settings: Mapping[str, object],
    *,
    leading: tuple[str, ...] = ("time",),
    final: Mapping[str, object] | None = None,
    coords: Mapping[str, object] | None = None,
) -> "xarray.Dataset":
    """Label an engine's observations, whose first axes are `leading`."""
    import xarray

    variables: dict[str, object] = {}
    for name, values in observed.items():
        if np.isnan(values).any():
            first = np.nonzero(np.isnan(values))[leading.index("time")].min()
            raise NumericalError(f"The monitor {name!r} is NaN at t = {times[first]:.6g}.")
        variables[name] = ((*leading, *_axis_names(name, values.ndim - len(leading))), values)
    attrs = {"model": as_code(model), "law": repr(law), **settings, "versions": json.dumps(versions())}
    labels = {"time": times, "label": ("component", coordinate_names(model.state, law.dim)), **(coords or {})}
    return xarray.Dataset({**variables, **(final or {})}, labels, attrs)


def _axis_names(name: str, count: int) -> list[str]:
    if name in ("means", "variances"):
        return ["component"]
    return [f"{name}_component"] if count == 1 else [f"{name}_component{axis}" for axis in range(count)]
