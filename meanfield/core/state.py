"""The layout of states.

One particle's state is an array `(d,)` or a NamedTuple of equally long arrays, its parts. Many states
have the same structure with the point axes last, which is the order that vectorises.
"""

from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import PyTree

T = TypeVar("T")

State: TypeAlias = PyTree
Values: TypeAlias = PyTree
"""A leaf of an engine's state: traced inside a compiled step, and NumPy on the host."""
Layout = type[Any] | None
"""The NamedTuple class of a state, or None for a plain vector."""


def unflatten(layout: Layout, flat: Array | np.ndarray | list[Array]) -> State:
    """Cut the first axis of `flat` into the parts of the NamedTuple class `layout`, if there is one."""
    if layout is None:
        return flat
    size = len(flat) // len(layout._fields)
    return layout(*(flat[start : start + size] for start in range(0, len(flat), size)))


def flatten(state: State) -> Values:
    """The parts of `state` joined along their first axis."""
    return state if isinstance(state, np.ndarray) else jnp.concatenate(jax.tree.leaves(state))


def layout_of(state: State) -> Layout:
    """The NamedTuple class of `state`, if it has one."""
    return type(state) if isinstance(state, tuple) else None


def position(state: State) -> Array:
    """What an objective is a function of: the first part of the state."""
    return jax.tree.leaves(state)[0]


def coordinate(state: State, index: int) -> Array:
    """`flatten(state)[index]`, without computing the other parts."""
    part, offset = divmod(index, len(position(state)))
    return jax.tree.leaves(state)[part][offset]


def coordinate_names(layout: Layout, dim: int) -> list[str]:
    """Such as z0, z1, or theta, omega."""
    parts = ("z",) if layout is None else layout._fields
    size = dim // len(parts)
    return [part if size == 1 else f"{part}{index}" for part in parts for index in range(size)]


def unless_it_varies(function: Callable[[State], T], z: State) -> tuple[T, ...]:
    """`(value,)` if `function` ignores the state that it is given, and `()` otherwise."""
    one_point = jax.tree.map(lambda part: part[:, None], z)
    try:
        return (jax.vmap(function, in_axes=-1, out_axes=None)(one_point),)
    except ValueError as error:
        if "out_axes" not in str(error):
            raise
        return ()


def at_each(function: Callable[..., PyTree], points: State, *others: PyTree) -> PyTree:
    """Apply a function of one state to every point. Whatever ignores the state is computed once."""
    for _ in position(points).shape[1:]:
        function = jax.vmap(function, in_axes=-1, out_axes=-1)
    return function(points, *others)


def as_inexact(value: ArrayLike) -> Array:
    """An array of floats, or of complex numbers if `value` has any."""
    array = jnp.asarray(value)
    return array.astype(complex if jnp.iscomplexobj(array) else float)


def as_real(name: str, value: object) -> Array:
    """An array of floats. `name` is the user's function that returned `value`."""
    if jnp.iscomplexobj(array := jnp.asarray(value)):
        raise TypeError(f"{name} returned complex numbers. Take jnp.real, jnp.imag or jnp.abs of them.")
    return array.astype(float)
