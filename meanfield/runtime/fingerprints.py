"""Telling traced computations apart: by their operations, and by every number that enters."""

import dataclasses
import functools
import hashlib
import itertools
import types
from collections.abc import Callable, Hashable
from pathlib import Path

import equinox as eqx
import jax
import numpy as np
from jax.extend.core import JaxprEqn

from meanfield.runtime.jaxprs import Program, walk

CUSTOM_DERIVATIVES = ("custom_jvp_call", "custom_vjp_call")


def fingerprint(function: Callable[..., object], *arguments: object) -> str:
    """A digest of `function(*arguments)` that is the same in every process.

    It covers all that the function reads when it is traced, such as closures and global variables.
    """
    program = eqx.filter_make_jaxpr(lambda *inputs: function(*inputs))(*arguments)[0]
    return digest(describe([program, jax.tree.leaves(eqx.filter(arguments, eqx.is_array))]))


def digest(description: object) -> str:
    """A short form of what `describe` gave, without the objects that exist only in this process."""
    return hashlib.sha256(repr(description).encode()).hexdigest()


def describe(value: object, *, derivatives: bool = False) -> Hashable:
    """Nested tuples that are equal only for equal programs. JAX's printed form omits their constants.

    Args:
        value: a traced program, an array, or a parameter of an operation.
        derivatives: whether hand-written rules of differentiation count. They are traced only when they
            are needed, so two rules are equal only if they are the same object.
    """
    if value is None or isinstance(value, str | int | float | complex | np.dtype):
        return repr(value)
    if isinstance(value, list | tuple):
        return tuple(describe(item, derivatives=derivatives) for item in value)
    if isinstance(value, Program):
        return _describe_program(value, derivatives)
    if isinstance(value, jax.core.Tracer):
        return _Object(object())
    if hasattr(type(value), "__array__"):
        array = as_numbers(value)
        return array.dtype.str, array.shape, hashlib.sha256(array.tobytes()).digest()
    if dataclasses.is_dataclass(value) and not isinstance(value, type) and callable(value):  # A callback.
        return describe([getattr(value, field.name) for field in dataclasses.fields(value)])
    if isinstance(value, types.FunctionType) and not (
        value.__closure__ or value.__defaults__ or value.__kwdefaults__
    ):
        return _Object((value.__code__, id(value.__globals__)))
    try:
        hash(value)
    except TypeError:
        return _Object(object())
    return _Object(value)


def _describe_program(program: Program, derivatives: bool) -> Hashable:
    """Its inputs, operations and outputs, with the variables numbered in the order in which they appear."""
    inputs, numbers = getattr(program, "jaxpr", program).invars, itertools.count()
    operations: list[Hashable] = []

    def apply(equation: JaxprEqn, operands: list[Hashable]) -> list[Hashable]:
        parameters = sorted(equation.params.items())
        if equation.primitive.name in CUSTOM_DERIVATIVES and not derivatives:
            parameters = [("call_jaxpr", equation.params["call_jaxpr"])]
        operations.append((equation.primitive.name, *operands, describe(parameters, derivatives=derivatives)))
        return [next(numbers) for _ in equation.outvars]

    arguments: list[Hashable] = [next(numbers) for _ in inputs]
    outputs = walk(program, arguments, apply, describe)
    return tuple(x.aval.str_short() for x in inputs), tuple(operations), tuple(outputs)


@dataclasses.dataclass(frozen=True)
class _Object:
    """Compared within a process, and left out of a fingerprint."""

    value: Hashable = dataclasses.field(repr=False)


def is_key(value: object) -> bool:
    """Whether `value` is one of JAX's typed random keys, which NumPy cannot hold."""
    return isinstance(value, jax.Array) and jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key)


def as_numbers(value: object) -> np.ndarray:
    """`value` as a NumPy array; for a random key, its integers."""
    return np.asarray(jax.random.key_data(value) if is_key(value) else value)  # type: ignore[arg-type]


@functools.cache
def toolkit_digest() -> str:
    """A digest of our source and libraries: fingerprints can be compared only where it agrees."""
    hashed = hashlib.sha256(
        f"{jax.__version__} {eqx.__version__} {np.__version__} {jax.default_backend()}".encode()
    )
    for package in ("meanfield", "particles"):
        for path in sorted((Path(__file__).parents[2] / package).rglob("*.py")):
            hashed.update(path.read_bytes())
    return hashed.hexdigest()
