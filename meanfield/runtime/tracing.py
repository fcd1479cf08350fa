"""A user's model on its way into JAX, and back into words."""

import contextlib
import dataclasses
import numbers
from collections.abc import Callable, Iterator

import equinox as eqx
import jax
import numpy as np
from jax import Array
from jaxtyping import PyTree

from meanfield.runtime.compilation import unrecorded
from meanfield.runtime.fingerprints import describe, digest


def with_traced_numbers(value: PyTree, name: str = "value") -> PyTree:
    """Turn numbers into float64 arrays, so that changing one never recompiles.

    An integer in a field annotated `int` stays as it is: it may be a size.
    """
    if isinstance(value, eqx.Module):
        clone = object.__new__(type(value))
        for field in dataclasses.fields(value):
            item = getattr(value, field.name)
            if field.type in (int, "int", int | None, "int | None") and _is_integer(item):
                item = np.asarray(item).item()
            elif not field.metadata.get("static"):
                item = with_traced_numbers(item, field.name)
            object.__setattr__(clone, field.name, item)
        return clone
    if isinstance(value, dict):
        return {key: with_traced_numbers(item, key) for key, item in value.items()}
    if _is_numeric(value):
        array = np.asarray(value, dtype=np.float64)
        if np.isnan(array).any():
            raise ValueError(f"{name} must not be NaN; got {value!r}.")
        return array
    return value


def _is_integer(value: object) -> bool:
    return isinstance(value, int) or (_kind(value) in ("i", "u") and np.ndim(value) == 0)  # type: ignore[arg-type]


def _is_numeric(value: PyTree) -> bool:
    if type(value) in (list, tuple):
        return all(map(_is_numeric, value)) and len({np.shape(item) for item in value}) == 1
    if isinstance(value, np.ndarray | Array):
        return _kind(value) == "f"
    return _kind(value) in ("f", "i", "u") or (
        isinstance(value, numbers.Real) and not isinstance(value, bool)
    )


def _kind(value: object) -> str | None:
    """NumPy's letter for the type of the entries, also in an array of xarray or pandas."""
    return getattr(getattr(value, "dtype", None), "kind", None)


@contextlib.contextmanager
def tracing_advice() -> Iterator[None]:
    """Replace JAX's tracer errors by what to change."""
    try:
        yield
    except (
        jax.errors.ConcretizationTypeError,
        jax.errors.TracerArrayConversionError,
        jax.errors.TracerIntegerConversionError,
    ) as error:
        raise TypeError(
            "A model, objective or monitor cannot be traced by JAX. Use jax.numpy in place of numpy and "
            "math, jnp.where in place of if, and annotate sizes as int. The error above shows the line."
        ) from error


def arguments_of(value: PyTree) -> dict[str, PyTree]:
    """The keyword arguments that build a module: its fields, unless its method `_arguments` gives others."""
    if hasattr(value, "_arguments"):
        return value._arguments()
    fields = dataclasses.fields(value) if dataclasses.is_dataclass(value) else ()
    return {field.name: getattr(value, field.name) for field in fields}


def as_code(value: PyTree) -> str:
    """A model or one of its parameters, written as the call that builds it."""
    if isinstance(value, eqx.Module):
        items = arguments_of(value)
        arguments = (f"{name}={as_code(item)}" for name, item in items.items() if item is not None)
        return f"{type(value).__name__}({', '.join(arguments)})"
    if hasattr(value, "__array__") and not isinstance(value, type) and value.size <= 1000:
        return repr(np.asarray(value).tolist())
    return getattr(value, "__name__", None) or repr(value)


@unrecorded()
def require_repeatable(function: Callable[[], object]) -> None:
    """Raise if tracing `function` twice gives two programs, as it does when it draws from NumPy."""
    first, second = (digest(describe(jax.make_jaxpr(lambda: function())())) for _ in range(2))
    if first != second:
        raise TypeError(
            "The model draws random numbers of its own, which compilation would freeze into one draw. Put the "
            "randomness in noise; for a noisy objective, use particles.minimize."
        )
