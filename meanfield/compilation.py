"""Compiling a function of a model, for callers that run it many times."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax

# XLA's CPU backend drops optimisation barriers before it fuses, and then recomputes every stencil for
# each of its readers. Keeping them makes the grid solver three times as fast.
CPU_OPTIONS = {"xla_disable_hlo_passes": "cse_barrier_expander"}


class _Static(NamedTuple):
    function: Callable[..., Any]
    structure: Any
    leaves: tuple[Any, ...]


def _call(static: _Static, arrays: list[Any], *args: Any) -> Any:
    leaves = [leaf if array is None else array for array, leaf in zip(arrays, static.leaves, strict=True)]
    return static.function(jax.tree.unflatten(static.structure, leaves), *args)


@functools.cache
def _compiler() -> Callable[..., Any]:
    options = CPU_OPTIONS if jax.default_backend() == "cpu" else None
    return jax.jit(_call, static_argnums=0, compiler_options=options)


def compiled(function: Callable[..., Any], owner: Any) -> Callable[..., Any]:
    """`function(owner, *arrays)` as a compiled function of the arrays.

    `owner` is any pytree. It is taken apart once, and only its non-array leaves select the program.
    """
    leaves, structure = jax.tree.flatten(owner)
    arrays = [leaf if eqx.is_array(leaf) else None for leaf in leaves]
    static = _Static(function, structure, tuple(None if eqx.is_array(leaf) else leaf for leaf in leaves))
    return functools.partial(_compiler(), static, arrays)
