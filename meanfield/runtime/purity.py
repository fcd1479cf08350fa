"""Compiled code freezes whatever a function read while it was traced. These two guards keep that safe."""

import argparse
import functools
import sys
import types
from collections.abc import Callable, Hashable, Iterator
from typing import Any

import jax
import numpy as np

OUR_PACKAGES = ("meanfield", "particles", "verification")


def captured_values(owner: Any) -> Hashable:
    """The numbers that the user's functions and methods in `owner` read from outside themselves.

    As part of a program's key, it makes a run after `target = 2` in a notebook compile again.
    """
    return tuple(_captured(owner, set()))


def _captured(value: Any, seen: set[int]) -> Iterator[Hashable]:
    if isinstance(value, int | float | str | np.number | types.CodeType):
        yield value if isinstance(value, types.CodeType) else repr(value)
    elif isinstance(value, np.ndarray | jax.Array):
        yield hash(value.tobytes()) if isinstance(value, np.ndarray) else id(value)
    elif id(value) not in seen:
        seen.add(id(value))
        for part in _parts(value):
            yield from _captured(part, seen)


def _parts(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return value
    if isinstance(value, dict):
        return value.values()
    if isinstance(value, types.SimpleNamespace | argparse.Namespace):
        return vars(value).values()
    if isinstance(value, types.ModuleType):
        return (
            () if is_library(value.__name__) else [v for name, v in vars(value).items() if name[:2] != "__"]
        )
    if isinstance(value, types.MethodType):
        return value.__func__, value.__self__
    if isinstance(value, functools.partial):
        return value.func, value.args, value.keywords
    if isinstance(value, types.FunctionType):
        if is_library(value.__module__):
            return ()
        cells = [cell.cell_contents for cell in value.__closure__ or () if cell != types.CellType()]
        return [value.__code__, *cells, *map(value.__globals__.get, _names(value.__code__))]
    if isinstance(value, type):
        classes = (vars(base) for base in value.__mro__ if not is_library(base.__module__))
        return [
            getattr(value, name, None)
            for members in classes
            for name in members
            if name[:1] != "_" or name == "__call__"
        ]
    return (type(value), getattr(value, "__dict__", None)) if not is_library(type(value).__module__) else ()


@functools.cache
def _names(code: types.CodeType) -> tuple[str, ...]:
    nested = (constant for constant in code.co_consts if isinstance(constant, types.CodeType))
    return (*code.co_names, *(name for inner in nested for name in _names(inner)))


@functools.cache
def is_library(module: str | None) -> bool:
    """Whether the module is ours, Python's, or installed, so that a program can import it anywhere."""
    module = module or "__main__"
    package, path = module.partition(".")[0], str(getattr(sys.modules.get(module), "__file__", ""))
    return package != "__main__" and (
        package in (*OUR_PACKAGES, *sys.stdlib_module_names) or "-packages" in path
    )


def require_repeatable(function: Callable[[], Any]) -> None:
    """Raise if tracing `function` twice gives two programs, as it does when it draws from NumPy."""
    first, second = (jax.make_jaxpr(lambda: function())() for _ in range(2))
    constants = zip(first.consts, second.consts, strict=False)
    if str(first) != str(second) or any(
        not isinstance(a, jax.core.Tracer) and not np.array_equal(a, b, equal_nan=True) for a, b in constants
    ):
        raise TypeError(
            "The model draws random numbers of its own, which compilation would freeze into one draw. Put the "
            "randomness in noise; for a noisy objective, use particles.minimize."
        )
