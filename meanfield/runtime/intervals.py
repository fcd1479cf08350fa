"""Interval arithmetic on a traced program: what a function can do between the points at which it is sampled.

The enclosures ignore rounding. They are too wide where a variable occurs twice, as in x - x, by an amount that
is proportional to the width of the box. See Moore, Kearfott and Cloud, Introduction to Interval Analysis (2009).
"""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jax.extend.core import JaxprEqn
from jax.typing import ArrayLike

from meanfield.runtime import jaxprs
from meanfield.runtime.jaxprs import Program, dtype_of, shape_of

INCREASING = {
    *("add", "add_any", "max", "min", "clamp", "and", "or", "sort", "stop_gradient", "convert_element_type"),
    *("exp", "exp2", "expm1", "tanh", "logistic", "erf", "atan", "sinh", "asinh", "cbrt"),
    *("floor", "ceil", "round", "sign", "cumsum", "cummax", "cummin"),
    *("reduce_sum", "reduce_max", "reduce_min", "reduce_and", "reduce_or"),
}
DECREASING = {"neg", "not", "erfc"}
LOWEST_ARGUMENT = {"sqrt": 0, "log": 0, "log1p": -1}


class Interval(NamedTuple):
    """Entrywise bounds. For truth values, False is below True. `low is high` marks a known array."""

    low: Array
    high: Array


def enclose(program: Program, inputs: Sequence[Interval]) -> list[Interval]:
    """Bounds on the results of `program` over a box of arguments. Where it has no rule, they are infinite.

    >>> import jax
    >>> program = jax.make_jaxpr(lambda x: jnp.exp(-1e6 * x**2))(0.0)
    >>> [float(end) for end in enclose(program, [Interval(jnp.array(-1.0), jnp.array(2.0))])[0]]
    [0.0, 1.0]
    """
    return jaxprs.walk(program, inputs, _apply, _point)


def _point(value: ArrayLike) -> Interval:
    return Interval(value, value)  # type: ignore[arg-type]


def _hull(*values: Array) -> Interval:
    # 0 times infinity is NaN, and the other corners then give the bounds.
    return Interval(functools.reduce(jnp.fmin, values), functools.reduce(jnp.fmax, values))


def _apply(equation: JaxprEqn, operands: list[Interval]) -> list[Interval]:
    name = equation.primitive.name
    lows, highs = [x.low for x in operands], [x.high for x in operands]

    def run(*arguments: ArrayLike) -> Array:
        return jaxprs.bind(equation, arguments)[0]  # type: ignore[return-value]

    if all(x.low is x.high for x in operands):
        return [*map(_point, jaxprs.bind(equation, lows))]
    if equation.params.get("name") == "overlooked":
        return [_point(jnp.zeros_like(lows[0]))]
    if name in jaxprs.CALLS:
        return enclose(jaxprs.inner_programs(equation)[0], operands)
    if name == "cond":
        return _branch(equation, *operands)
    if name == "convert_element_type" and dtype_of(equation.outvars[0]).kind == "b":
        return [_anything(equation)[0]]
    moves = name in jaxprs.LAYOUT and all(x.low is x.high for x in jaxprs.index_operands(equation, operands))
    if moves or (name in INCREASING and len(equation.outvars) == 1):
        return [*map(Interval, jaxprs.bind(equation, lows), jaxprs.bind(equation, highs))]  # type: ignore[arg-type]
    is_real = all(dtype_of(variable).kind != "c" for variable in equation.invars)
    result = _bound(equation, run, *operands) if is_real and len(equation.outvars) == 1 else None
    return _anything(equation) if result is None else [result]


def _branch(equation: JaxprEqn, index: Interval, *operands: Interval) -> list[Interval]:
    """The hull of the branches that `index` may select."""

    def hull(*results: Interval) -> Interval:
        choices = (jnp.clip(k, index.low, index.high) for k in range(len(results)))
        ends = [jnp.stack(end) for end in zip(*results, strict=True)]
        return _hull(*(end[choice] for choice in choices for end in ends))

    return [*map(hull, *(enclose(branch, operands) for branch in jaxprs.inner_programs(equation)))]


def _bound(equation: JaxprEqn, run: Callable[..., Array], x: Interval, *others: Interval) -> Interval | None:
    name, y = equation.primitive.name, others[0] if others else x
    if name in DECREASING:
        return Interval(run(x.high), run(x.low))
    if name in LOWEST_ARGUMENT or name == "rsqrt":
        return _hull(*(run(jnp.maximum(end, LOWEST_ARGUMENT.get(name, 0))) for end in x))
    if name in ("sub", "gt", "ge"):
        return Interval(run(x.low, y.high), run(x.high, y.low))
    if name in ("lt", "le"):
        return Interval(run(x.high, y.low), run(x.low, y.high))
    if name in ("eq", "ne"):
        always, sometimes = (x.low == y.high) & (x.high == y.low), (x.low <= y.high) & (y.low <= x.high)
        return Interval(always, sometimes) if name == "eq" else Interval(~sometimes, ~always)
    if name == "is_finite":
        return Interval(run(x.low) & run(x.high), jnp.ones(jnp.shape(x.low), bool))
    if name == "select_n" and len(others) == 2:
        first, last = (Interval(*(run(choice, *ends) for ends in zip(*others, strict=True))) for choice in x)
        return Interval(jnp.fmin(first.low, last.low), jnp.fmax(first.high, last.high))
    if dtype_of(equation.outvars[0]).kind != "f":
        return None
    nearest = jnp.clip(0, x.low, x.high)
    if name in ("abs", "square", "cosh") or (name == "integer_pow" and equation.params["y"] % 2 == 0):
        return _hull(run(x.low), run(x.high), run(nearest))
    if name == "integer_pow":
        return _unless(_hull(*map(run, x)), (nearest == 0) & (equation.params["y"] < 0))
    if name == "pow":
        return _hull(*(run(base, exponent) for base in (*x, nearest) for exponent in y))
    if name == "mul" and x is y:
        return _hull(x.low**2, x.high**2, nearest**2)
    if name in ("mul", "div"):
        corners = _hull(*(run(a, b) for a in _ends(x) for b in _ends(y)))
        return _unless(corners, (y.low <= 0) & (y.high >= 0)) if name == "div" else corners
    if name == "rem" and y.low is y.high:
        wraps, size = jnp.trunc(x.low / y.low) != jnp.trunc(x.high / y.low), jnp.abs(y.low)
        whole = (jnp.where(x.low < 0, -size, 0), jnp.where(x.high > 0, size, 0))
        return Interval(*(jnp.where(wraps, far, run(end, y.low)) for far, end in zip(whole, x, strict=True)))
    middle, radius = (x.low + x.high) / 2, (x.high - x.low) / 2
    if name in ("sin", "cos"):
        return Interval(jnp.fmax(run(middle) - radius, -1), jnp.fmin(run(middle) + radius, 1))
    if name == "dot_general":
        other_middle, other_radius = (y.low + y.high) / 2, (y.high - y.low) / 2
        centre = run(middle, other_middle)
        spread = run(abs(middle) + radius, other_radius) + run(radius, abs(other_middle))
        low = centre - spread
        is_norm = x is y and jnp.ndim(x.low) == 1 and jnp.ndim(centre) == 0
        return Interval(run(nearest, nearest) if is_norm else low, centre + spread)
    return None


def _ends(x: Interval) -> tuple[Array, ...]:
    return x[:1] if x.low is x.high else x


def _unless(bounds: Interval, has_pole: Array) -> Interval:
    return Interval(jnp.where(has_pole, -jnp.inf, bounds.low), jnp.where(has_pole, jnp.inf, bounds.high))


def _anything(equation: JaxprEqn) -> list[Interval]:
    def ends(dtype: jnp.dtype) -> tuple:
        if dtype.kind in "iu":
            return jnp.iinfo(dtype).min // 2, jnp.iinfo(dtype).max // 2
        return (False, True) if dtype.kind == "b" else (-jnp.inf, jnp.inf)

    return [
        Interval(*(jnp.full(shape_of(result), end, dtype_of(result)) for end in ends(dtype_of(result))))
        for result in equation.outvars
    ]
