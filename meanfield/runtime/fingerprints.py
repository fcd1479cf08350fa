"""A digest of a computation that is the same in every process: its operations, and every number that enters."""

import functools
import hashlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import equinox as eqx
import jax
import numpy as np


def fingerprint(function: Callable[..., Any], *arguments: Any) -> str:
    """It sees whatever `function` read while it was traced, such as closures and global variables."""
    program = eqx.filter_make_jaxpr(function)(*arguments)[0]
    digest = hashlib.sha256()
    for part in _parts([program, jax.tree.leaves(eqx.filter(arguments, eqx.is_array))], {}):
        digest.update(part)
    return digest.hexdigest()


def _parts(value: Any, numbering: dict[Any, int]) -> Iterator[Any]:
    """Printing a program would leave out its constants and put in addresses."""
    inner: Any = ()
    if hasattr(value, "eqns"):
        inner = [
            getattr(value, "consts", ()),
            getattr(value, "jaxpr", value).invars,
            value.eqns,
            value.outvars,
        ]
        numbering = {}
    elif hasattr(value, "primitive"):
        inner = [value.primitive.name, value.invars, sorted(value.params.items()), value.outvars]
    elif isinstance(value, list | tuple):
        inner = value
    elif hasattr(value, "val"):
        inner = [value.val]
    elif isinstance(value, str):
        yield value.encode()
    elif isinstance(value, int | float) or hasattr(type(value), "__array__"):
        yield np.ascontiguousarray(as_numbers(value)).tobytes()
    elif hasattr(value, "aval"):
        yield f"{numbering.setdefault(value, len(numbering))} {value.aval.shape}".encode()
    for part in inner:
        yield from _parts(part, numbering)


def is_key(value: Any) -> bool:
    return isinstance(value, jax.Array) and jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key)


def as_numbers(value: Any) -> Any:
    return jax.random.key_data(value) if is_key(value) else value


@functools.cache
def toolkit() -> str:
    """Fingerprints can be compared only where this agrees: other code traces the same run differently."""
    digest = hashlib.sha256(
        f"{jax.__version__} {eqx.__version__} {np.__version__} {jax.default_backend()}".encode()
    )
    for package in ("meanfield", "particles"):
        for path in sorted((Path(__file__).parents[2] / package).rglob("*.py")):
            digest.update(path.read_bytes())
    return digest.hexdigest()
