"""Results as labelled datasets, and their file format."""

import functools
import importlib.metadata
import json
import os
from typing import TYPE_CHECKING, Any

import numpy as np

from meanfield.core.laws import Law
from meanfield.core.model import Model
from meanfield.core.state import coordinate_names
from meanfield.runtime.arguments import Floats
from meanfield.runtime.errors import NumericalError
from meanfield.runtime.files import replacing
from meanfield.runtime.tracing import as_code

if TYPE_CHECKING:
    import xarray

FORMAT_VERSION = 1


@functools.cache
def versions() -> dict[str, str]:
    return {name: importlib.metadata.version(name) for name in ("meanfield-lab", "jax", "numpy")}


def dataset(
    model: Model,
    law: Law,
    times: Floats,
    observed: dict[str, Floats],
    settings: dict[str, Any],
    *,
    leading: tuple[str, ...] = ("time",),
    final: dict[str, Any] | None = None,
    coords: dict[str, Any] | None = None,
) -> "xarray.Dataset":
    """Label an engine's observations, whose first axes are `leading`."""
    import xarray

    variables: dict[str, Any] = {}
    for name, values in observed.items():
        if np.isnan(values).any():
            first = np.nonzero(np.isnan(values))[leading.index("time")].min()
            raise NumericalError(f"The monitor {name!r} is NaN at t = {times[first]:.6g}.")
        variables[name] = ((*leading, *_axis_names(name, values.ndim - len(leading))), values)
    attrs = {"model": as_code(model), "law": repr(law), **settings, "versions": json.dumps(versions())}
    labels = {"time": times, "label": ("component", coordinate_names(model.state, law.dim)), **(coords or {})}
    return xarray.Dataset(variables | (final or {}), labels, attrs)


def _axis_names(name: str, count: int) -> list[str]:
    if name in ("means", "variances"):
        return ["component"]
    return [f"{name}_component"] if count == 1 else [f"{name}_component{axis}" for axis in range(count)]


def save(result: "xarray.Dataset", path: str | os.PathLike[str]) -> None:
    """Write a result as netCDF. A failed write leaves an earlier file as it was."""
    stored = result.copy()
    # netCDF attributes cannot hold None, booleans, dictionaries or large integers.
    settings = json.dumps(result.attrs, default=lambda value: value.tolist())
    stored.attrs = {"meanfield_format": FORMAT_VERSION, "settings": settings}
    with replacing(path) as draft:
        stored.to_netcdf(draft, engine="scipy")


def load(path: str | os.PathLike[str]) -> "xarray.Dataset":
    """Read what `save` wrote."""
    import xarray

    result = xarray.load_dataset(path, engine="scipy")
    if (version := result.attrs.get("meanfield_format")) != FORMAT_VERSION:
        raise ValueError(f"{path} has result format {version}; this release reads format {FORMAT_VERSION}.")
    result.attrs = json.loads(result.attrs["settings"])
    return result
