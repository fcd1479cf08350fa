"""The user's parameters, of any structure and perhaps bounded, as one free vector."""

import dataclasses
import math
import numbers
from collections.abc import Iterable
from typing import Any, Protocol, runtime_checkable

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.tree_util import PyTreeDef
from numpy.typing import ArrayLike

from meanfield.runtime.arguments import Floats, finite_array

Parameters = Any
"""A pytree of numbers and arrays, in the structure of `x0`."""


@runtime_checkable
class Box(Protocol):
    """SciPy's `Bounds`."""

    lb: ArrayLike
    ub: ArrayLike


Bounds = Box | Iterable[float | None] | Iterable[Iterable[float | None]]
"""One pair (low, high), a pair for each flat coordinate, or SciPy's `Bounds`. None is no bound."""


@dataclasses.dataclass(frozen=True)
class Layout:
    """Gives a flat point `(D,)`, or a stack `(n, D)` of them, the structure of `x0`."""

    structure: PyTreeDef
    leaves: tuple[Any, ...]
    """The shape of each leaf, or the leaf itself if it is no parameter."""

    def __call__(self, flat: Floats | Array) -> Parameters:
        leaves, used = [], 0
        for leaf in self.leaves:
            if _is_parameter(leaf):
                leaves.append(flat[..., used : used + math.prod(leaf)].reshape(flat.shape[:-1] + leaf))
                used += math.prod(leaf)
            else:
                leaves.append(leaf)
        return self.structure.unflatten(leaves)


class Space(eqx.Module):
    """Flat coordinates list the leaves of `x0` in JAX's order, each row by row."""

    start: Floats
    spread: Floats
    limits: Floats | None
    """`(2, D)`: the lower and the upper bounds."""
    unflatten: Layout = eqx.field(static=True)

    def __init__(self, x0: Parameters, bounds: Bounds | None, spread: ArrayLike | None) -> None:
        leaves, structure = jax.tree.flatten([x0] if np.isscalar(x0) else x0, is_leaf=_is_list_of_numbers)
        shapes = tuple(finite_array("x0", leaf).shape if _is_parameter(leaf) else leaf for leaf in leaves)
        self.unflatten = Layout(structure, shapes)
        self.start = np.concatenate([[], *map(np.ravel, filter(_is_parameter, leaves))], dtype=np.float64)
        if not self.start.size:
            raise ValueError(f"x0 must hold at least one number; got {x0!r}.")
        self.limits = None if bounds is None else read_bounds(bounds, len(self.start))
        if self.limits is not None:
            _require_inside(self.start, *self.limits)
        self.spread = _read_spread(spread, self.limits, self.start)

    def near_start(self) -> Floats:
        """A point within the bounds, a little off `start` in each coordinate that is not fixed."""
        low, high = (-np.inf, np.inf) if self.limits is None else self.limits
        step = 0.01 * self.spread * np.linspace(1, 2, len(self.start))
        return np.clip(np.where(self.start + step <= high, self.start + step, self.start - step), low, high)

    def fold(self, points: Array) -> Array:
        """Mirror points into the bounds. Clipping would flatten the objective outside them."""
        if self.limits is None:
            return points
        low, high = self.limits
        period = 2 * (high - low)
        beyond = jnp.maximum(low - points, points - high)
        depth = jnp.where(period > 0, jnp.fmod(beyond, period), 0)
        depth = jnp.minimum(depth, period - depth)
        mirrored = jnp.where(points < low, low + depth, high - depth)
        return jnp.clip(jnp.where(beyond > 0, mirrored, points), low, high)


def _is_parameter(leaf: object) -> bool:
    """A network's pytree also holds activation functions and switches."""
    return not (callable(leaf) or isinstance(leaf, bool))


def _is_list_of_numbers(node: Parameters) -> bool:
    return type(node) in (list, tuple) and all(
        isinstance(item, numbers.Number) or _is_list_of_numbers(item) for item in node
    )


def read_bounds(bounds: Bounds, dim: int) -> Floats:
    """`(2, dim)`: the lower and the upper bounds."""
    pairs = np.stack([bounds.lb, bounds.ub], -1) if isinstance(bounds, Box) else np.array(bounds, object)
    if pairs.shape not in ((2,), (1, 2), (dim, 2)):
        raise ValueError(
            f"bounds must be one pair (low, high) or have shape {(dim, 2)}; got shape {pairs.shape}."
        )
    pairs = np.where(np.equal(pairs, np.array(None)), [-np.inf, np.inf], pairs).astype(float)
    low, high = limits = np.broadcast_to(pairs, (dim, 2)).T
    if not (low <= high).all():
        raise ValueError(f"bounds must have low <= high, with None for no bound; got {bounds!r}.")
    return limits


def _require_inside(start: Floats, low: Floats, high: Floats) -> None:
    if outside := np.flatnonzero((start < low) | (start > high)).tolist():
        index = outside[0]
        raise ValueError(
            f"x0 must lie within bounds; coordinate {index} is {start[index]:g}, "
            f"outside [{low[index]:g}, {high[index]:g}]."
        )


def _read_spread(spread: ArrayLike | None, limits: Floats | None, start: Floats) -> Floats:
    dim = len(start)
    if spread is None:
        widths = np.full(dim, np.inf) if limits is None else limits[1] - limits[0]
        # Around a huge start, a scatter of 1 would be lost to rounding.
        return np.where(widths < np.inf, widths / 4, np.maximum(1, 1e-6 * np.abs(start)))
    lengths = finite_array("spread", spread).ravel()
    if lengths.size not in (1, dim) or lengths.min() <= 0:
        raise ValueError(f"spread must be a positive number or {dim} of them; got {spread!r}.")
    return np.broadcast_to(lengths, dim)
