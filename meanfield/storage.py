"""Results on disk: netCDF-4, followed by a checksum. Other netCDF readers open the file and ignore the checksum."""

import abc
import hashlib
import importlib
import json
import os
import re
from collections.abc import Hashable
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, Self

import numpy as np

from meanfield.runtime.compilation.outlines import OUR_PACKAGES
from meanfield.runtime.files import FilePath, replacing

if TYPE_CHECKING:
    import xarray

FORMAT_VERSION = 2
CHECKSUM_BYTES = hashlib.sha256().digest_size
TAG = "$type"


class Storable(abc.ABC):
    """A result that is no dataset, but that `save` and `load` take. Its package exports it by name."""

    @abc.abstractmethod
    def to_dataset(self) -> "xarray.Dataset": ...

    @classmethod
    @abc.abstractmethod
    def from_dataset(cls, dataset: "xarray.Dataset") -> Self: ...


def save(result: "xarray.Dataset | xarray.DataArray | Storable", path: FilePath) -> None:
    """Write a result. A failed write leaves an earlier file as it was.

    Args:
        result: what an engine, a sweep or a study returned, or one variable of it.
        path: the file, by convention with the ending `.nc`.
    """
    import xarray

    header: dict[str, object] = {"meanfield_format": FORMAT_VERSION}
    if isinstance(result, xarray.DataArray):
        header["meanfield_array"] = _to_json(result.name)
        result = result.to_dataset(name="$values")
    elif isinstance(result, Storable):
        header["meanfield_class"] = f"{type(result).__module__.partition('.')[0]}.{type(result).__name__}"
        result = result.to_dataset()
    elif not isinstance(result, xarray.Dataset):
        raise TypeError(
            f"result must come from an engine, a sweep or a study; got {type(result).__name__}. Policies "
            "have particles.control.save, and findings have verification.save_findings."
        )
    variables = {_legal_name(name): _encode(result, name) for name in result.variables}
    stored = xarray.Dataset(variables, attrs=header | {"settings": _to_json(result.attrs)})
    with replacing(path) as draft:
        stored.set_coords(list(map(_legal_name, result.coords))).to_netcdf(draft, engine="h5netcdf")
        with draft.open("r+b") as file:
            file.write(_checksum(file, draft.stat().st_size))


def load(path: FilePath) -> Any:
    """Read what `save` wrote, in this release or an earlier one.

    Returns:
        What was saved: usually an `xarray.Dataset`.

    Raises:
        ValueError: if the file is damaged, or is no result.
    """
    stored = _read(Path(path).expanduser())
    version = stored.attrs.get("meanfield_format")
    if version not in (1, FORMAT_VERSION):
        raise ValueError(f"{path} has result format {version}; this release reads 1 and {FORMAT_VERSION}.")
    result = stored.copy() if version == 1 else _decode(stored)
    result.attrs = _from_json(stored.attrs["settings"])
    if "meanfield_array" in stored.attrs:
        array = result["$values"]
        array.name = _from_json(stored.attrs["meanfield_array"])
        return array
    if "meanfield_class" not in stored.attrs:
        return result
    package, _, name = stored.attrs["meanfield_class"].partition(".")
    kind = getattr(importlib.import_module(package), name, None) if package in OUR_PACKAGES else None
    if not (isinstance(kind, type) and issubclass(kind, Storable)):
        raise ValueError(f"{path} holds a {package}.{name}, which this release does not know.")
    return kind.from_dataset(result)


def _read(path: Path) -> "xarray.Dataset":
    import xarray

    damaged = ValueError(f"{path} is damaged, was changed by another program, or is not a result.")
    with path.open("rb") as file:
        is_format_1 = file.read(3) == b"CDF"
        # HDF5's own checksums leave out text, and its parser may crash on a damaged file.
        if (
            not is_format_1
            and _checksum(file, os.fstat(file.fileno()).st_size - CHECKSUM_BYTES) != file.read()
        ):
            raise damaged
        file.seek(0)
        try:
            return xarray.load_dataset(
                file, engine="scipy" if is_format_1 else "h5netcdf", decode_cf=is_format_1
            )
        except (ValueError, TypeError, LookupError) as error:
            raise damaged from error


def _checksum(file: BinaryIO, length: int) -> bytes:
    """The SHA-256 of the first `length` bytes. The file is left just after them."""
    digest = hashlib.sha256()
    file.seek(0)
    for start in range(0, length, 2**24):
        digest.update(file.read(min(2**24, length - start)))
    return digest.digest()


def _legal_name(name: Hashable) -> str:
    """`name` itself if netCDF allows it. Otherwise a likeness, which a digest keeps distinct."""
    if isinstance(name, str) and re.fullmatch(r"[^\W_][\w.\[\]+-]{0,60}", name):
        return name
    likeness = re.sub(r"\W", "_", str(name))[:40]
    return f"x{likeness}@{hashlib.sha256(repr(name).encode()).hexdigest()[:8]}"


def _encode(result: "xarray.Dataset", name: Hashable) -> "xarray.Variable":
    """A variable in netCDF's own types, with all else about it in one JSON attribute."""
    import xarray

    variable = result.variables[name]
    values, dims = np.asarray(variable.values), [*map(_legal_name, variable.dims)]
    about = {"name": name, "dims": variable.dims, "dtype": values.dtype.str, "attrs": variable.attrs}
    about["is_coordinate"] = name in result.coords
    match values.dtype.kind:
        case "c":
            values, dims = np.stack([values.real, values.imag], -1), [*dims, "_complex"]
        case "b" | "m" | "M":
            values = values.view(f"i{values.itemsize}")
        case "O":  # Such as integers of more than 64 bits.
            values = np.array(list(map(_to_json, values.ravel().tolist())), str).reshape(values.shape)
    return xarray.Variable(dims, values, {"meanfield": _to_json(about)})


def _decode(stored: "xarray.Dataset") -> "xarray.Dataset":
    import xarray

    variables: dict[Hashable, xarray.Variable] = {}
    coordinates: dict[Hashable, xarray.Variable] = {}
    for variable in stored.variables.values():
        about, values = _from_json(variable.attrs["meanfield"]), variable.values
        match (dtype := np.dtype(about["dtype"])).kind:
            case "c":
                values = np.ascontiguousarray(values).view(dtype)[..., 0]
            case "O":
                values = np.fromiter(map(_from_json, values.flat), object).reshape(values.shape)
        decoded = xarray.Variable(about["dims"], values.astype(dtype, copy=False), about["attrs"])
        (coordinates if about["is_coordinate"] else variables)[about["name"]] = decoded
    return xarray.Dataset(variables, coordinates)


def _to_json(value: object) -> str:
    return json.dumps(_tag(value))


def _tag(value: Any) -> object:
    """`value` in JSON's types. Whatever JSON lacks becomes an object that names its type."""
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, list):
        return list(map(_tag, value))
    if isinstance(value, dict) and all(isinstance(key, str) and key != TAG for key in value):
        return {key: _tag(item) for key, item in value.items()}
    if isinstance(value, dict | tuple):
        is_dict = isinstance(value, dict)
        return {TAG: "dict" if is_dict else "tuple", "items": _tag([*(value.items() if is_dict else value)])}  # type: ignore[union-attr]
    if isinstance(value, complex):
        return {TAG: "complex", "items": [value.real, value.imag]}
    if not hasattr(value, "__array__"):
        raise TypeError(f"A result can hold numbers, text, arrays, lists and dictionaries; got {value!r}.")
    array = np.asarray(value)
    items = _tag(array.ravel().tolist())
    return {TAG: "array", "dtype": array.dtype.str, "shape": array.shape, "items": items}


def _from_json(text: str) -> Any:
    def untag(value: dict[str, Any]) -> object:
        match value.get(TAG):
            case "array":
                return np.array(value["items"], value["dtype"]).reshape(value["shape"])[()]
            case "complex":
                return complex(*value["items"])
            case "tuple":
                return tuple(value["items"])
            case "dict":
                return dict(value["items"])
        return value

    return json.loads(text, object_hook=untag)
