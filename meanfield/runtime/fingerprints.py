"""A digest of a computation that is the same in every process: its operations, and every number that enters."""

import functools
import hashlib
from collections.abc import Callable
from pathlib import Path

import equinox as eqx
import jax
import numpy as np
from jax.extend.core import JaxprEqn

from meanfield.runtime.jaxprs import Program, walk


def fingerprint(function: Callable[..., object], *arguments: object) -> str:
    """The digest of `function(*arguments)`, with all that it reads when traced, such as global variables."""
    program = eqx.filter_make_jaxpr(function)(*arguments)[0]
    return _digest([program, jax.tree.leaves(eqx.filter(arguments, eqx.is_array))])


def _digest(value: object) -> str:
    """A hash of the contents of `value`. Its printed form would omit constants and show addresses."""
    if isinstance(value, Program):
        inputs = [f"{at} {x.aval}" for at, x in enumerate(getattr(value, "jaxpr", value).invars)]
        return _digest(walk(value, inputs, _digest_results, _digest))
    if isinstance(value, list | tuple):
        value = " ".join(map(_digest, value))
    if isinstance(value, str | int | float) or hasattr(type(value), "__array__"):
        return hashlib.sha256(as_numbers(value).tobytes()).hexdigest()
    return ""


def _digest_results(equation: JaxprEqn, operands: list[str]) -> list[str]:
    digest = _digest([equation.primitive.name, operands, sorted(equation.params.items())])
    return [f"{at} {digest}" for at in range(len(equation.outvars))]


def is_key(value: object) -> bool:
    """Whether `value` is one of JAX's typed random keys, which NumPy cannot hold."""
    return isinstance(value, jax.Array) and jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key)


def as_numbers(value: object) -> np.ndarray:
    """`value` as a NumPy array; for a random key, its integers."""
    return np.asarray(jax.random.key_data(value) if is_key(value) else value)  # type: ignore[arg-type]


@functools.cache
def toolkit_digest() -> str:
    """A digest of our source and libraries: fingerprints can be compared only where it agrees."""
    digest = hashlib.sha256(
        f"{jax.__version__} {eqx.__version__} {np.__version__} {jax.default_backend()}".encode()
    )
    for package in ("meanfield", "particles"):
        for path in sorted((Path(__file__).parents[2] / package).rglob("*.py")):
            digest.update(path.read_bytes())
    return digest.hexdigest()
