"""How much rounding there is in a computation that can only be called, not read."""

import dataclasses
import inspect
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import numpy as np

from meanfield.core.laws import Law
from meanfield.runtime.arguments import Floats
from verification.search.objects import arguments_of, is_library

ULPS = 64
"""Units in the last place by which an input's own rounding may move a result."""
ACCUMULATED = 1e-12
"""The relative error that long sums and library functions build up smoothly, so that it shows as no scatter."""
UNDERFLOW = np.finfo(float).tiny ** 0.25
"""A number below this vanishes from a computation that takes its fourth power."""
RADIUS, DEGREE = 1e-4, 4
"""Over so small a relative change of its inputs, a smooth function is a polynomial of this degree."""
SMALL = 1e-3
SHORT = 2.0**-30
"""A last bit above this share of the inputs belongs to an exact number, such as 0.5, and not to a cancellation."""
SAFETY, DOUBT = 8, 1024
"""Multiples of the largest scatter seen: an excess below the first is rounding, and below the second it may be."""

Number = float | Floats
Evaluate = Callable[[Mapping[str, object]], Floats | None]
"""From a case to its two sides `(2, entries)`, or to None if it has none."""


class Rounding(NamedTuple):
    """For each entry: up to `surely` an excess of lhs over rhs is rounding, and up to `perhaps` it may be."""

    surely: Number = 0.0
    perhaps: Number = 0.0


def relative_slack(*values: object) -> float:
    """The share of a side that is rounding, for the coarsest number among `values` and what their functions read."""
    leaves, seen = jax.tree.leaves(values), set[object]()
    for leaf in leaves:
        if inspect.isfunction(leaf) and leaf not in seen and (not seen or not is_library(leaf.__module__)):
            seen.add(leaf)
            leaves += jax.tree.leaves([[*scope.values()] for scope in inspect.getclosurevars(leaf)[:2]])
    types: set[Any] = {
        leaf.dtype
        for leaf in leaves
        if isinstance(leaf, np.number | np.ndarray | jax.Array) and str(leaf.dtype)[:5] == "float"
    }
    return max([ACCUMULATED, *(ULPS * float(np.finfo(kind).eps) for kind in types)])


def measured_rounding(evaluate: Evaluate, case: Mapping[str, object], values: Floats) -> Rounding:
    """The rounding of lhs - rhs, entry by entry, at a `case` whose sides have these `values`.

    The inputs are moved along a short line, and what a polynomial cannot fit there is rounding (compare Moré
    and Wild, Estimating Computational Noise, SIAM J. Sci. Comput. 33, 2011). The case itself is left out, so
    that a jump at a round number is not mistaken for rounding.
    """
    shape, scale = values.shape, max([1, *(np.abs(number).max(initial=0) for number in _numbers(case))])
    has_floats = any(map(_is_real, _numbers(case)))
    start = case if has_floats else _mapped(case, lambda number: number * 1.0)
    noise, sides = _scatter(evaluate, start, shape, 16)
    if np.any((noise == 0) & (sides[0] == sides[1])):
        # Pair that agree to the last bit at most inputs need many trials to show the exceptions.
        noise = np.maximum(noise, _scatter(evaluate, start, shape, 128)[0])
    if any(np.any(np.abs(number) < SMALL) for number in _numbers(start)):
        # In exp(x) - 1 a tiny x is lost whole, and so is its change. A larger x shows the cancellation.
        larger, sides = _scatter(evaluate, _mapped(start, _not_small), shape, 16)
        noise = np.where(larger > ULPS * np.spacing(np.abs(sides).max(0)), np.maximum(noise, larger), noise)
    # An excess that ignores the inputs altogether may be the rounding of constants.
    perhaps = np.where(noise == 0, ACCUMULATED * scale, DOUBT * noise) + UNDERFLOW
    return Rounding(SAFETY * np.maximum(noise, _last_bit(values, SHORT * scale)), perhaps)


def _scatter(
    evaluate: Evaluate, case: Mapping[str, object], shape: tuple[int, ...], count: int
) -> tuple[Floats, Floats]:
    """The largest residual of lhs - rhs about the polynomial, and the median of each side."""
    steps = np.random.default_rng(0).uniform(0, 1, count)
    for radius in (RADIUS, -RADIUS):  # At the edge of the hypotheses only one direction stays inside them.
        found = {step: evaluate(_moved(case, radius * step)) for step in steps}
        kept = {s: v for s, v in found.items() if v is not None and v.shape == shape}
        if len(kept) >= count * 3 // 4:
            sides, basis = np.array(list(kept.values())), np.vander(list(kept), DEGREE + 1)
            gaps = sides[:, 0] - sides[:, 1]
            gaps = np.nan_to_num(gaps - gaps[0], nan=0, posinf=0, neginf=0)
            return np.abs(gaps - basis @ np.linalg.pinv(basis) @ gaps).max(0), np.median(sides, axis=0)
    return np.zeros(shape[1:]), np.full(shape, np.nan)


def _last_bit(sides: Floats, largest: float) -> Floats:
    """The last binary digit that is not zero, of the coarser side, unless it exceeds `largest`.

    The rounding of (x + 0.1) - x can be the same for all nearby x, but the result keeps the last bit of x.
    """
    fractions, exponents = np.frexp(np.nan_to_num(sides, nan=0, posinf=0, neginf=0))
    digits = np.ldexp(fractions, 53).astype(np.int64)
    bits = np.ldexp((digits & -digits).astype(float), exponents - 53)
    return np.where(bits <= largest, bits, 0).max(0)


def _moved(case: Mapping[str, object], step: float) -> Mapping[str, object]:
    """Each array is scaled as a whole, which keeps a covariance symmetric. Integers stay."""
    speeds = np.random.default_rng(1)
    return _mapped(case, lambda x: x * (1 + step * speeds.uniform(0.5, 1)) if _is_real(x) else x)


def _not_small(x: Number) -> Number:
    if not _is_real(x):
        return x
    return x + (np.abs(x) < SMALL) * (np.copysign(SMALL, x) - x)


def _is_real(number: object) -> bool:
    return np.result_type(number).kind == "f"  # type: ignore[arg-type]


def _numbers(case: Mapping[str, object]) -> list[Number]:
    found: list[Number] = []
    _mapped(case, lambda number: found.append(number) or number)  # type: ignore[func-returns-value]
    return found


def _mapped(tree: Any, change: Callable[[Number], Number]) -> Any:
    """A copy with `change` applied to each number and array, those inside models and laws included."""

    def of_leaf(leaf: Any) -> Any:
        if isinstance(leaf, Law) and dataclasses.is_dataclass(leaf):
            return type(leaf)(*_mapped(arguments_of(leaf), change))
        is_number = isinstance(leaf, int | float | np.number | np.ndarray | jax.Array)
        return change(leaf) if is_number and not isinstance(leaf, bool) else leaf

    return jax.tree.map(of_leaf, tree, is_leaf=lambda node: isinstance(node, Law))
