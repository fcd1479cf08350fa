"""The layout of states.

One particle's state is an array `(d,)` or a NamedTuple of equally long arrays, its parts. Many states
have the same structure with the point axes last, which is the order that vectorises.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

State = Any


def unflatten(layout: Any, flat: Any) -> State:
    """Cut the first axis of `flat` into the parts of the NamedTuple class `layout`, if there is one."""
    if layout is None:
        return flat
    size = len(flat) // len(layout._fields)
    return layout(*(flat[start : start + size] for start in range(0, len(flat), size)))


def flatten(state: State) -> Array:
    return jnp.concatenate(jax.tree.leaves(state))


def layout_of(state: State) -> Any:
    return type(state) if isinstance(state, tuple) else None


def position(state: State) -> Array:
    """What an objective is a function of: the first part of the state."""
    return jax.tree.leaves(state)[0]


def coordinate(state: State, index: int) -> Array:
    """`flatten(state)[index]`, without computing the other parts."""
    part, offset = divmod(index, len(position(state)))
    return jax.tree.leaves(state)[part][offset]


def coordinate_names(layout: Any, dim: int) -> list[str]:
    parts = ("z",) if layout is None else layout._fields
    size = dim // len(parts)
    return [part if size == 1 else f"{part}{index}" for part in parts for index in range(size)]


def unless_it_varies(function: Callable[[State], Any], z: State) -> tuple[Any, ...]:
    """`(value,)` if `function` ignores the state that it is given, and `()` otherwise."""
    one_point = jax.tree.map(lambda part: part[:, None], z)
    try:
        return (jax.vmap(function, in_axes=-1, out_axes=None)(one_point),)
    except ValueError as error:
        if "out_axes" not in str(error):
            raise
        return ()


def at_each(function: Callable[..., Any], points: State, *others: Any) -> Any:
    """Apply a function of one state to every point. Whatever ignores the state is computed once."""
    for _ in position(points).shape[1:]:
        function = jax.vmap(function, in_axes=-1, out_axes=-1)
    return function(points, *others)
