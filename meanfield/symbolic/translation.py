"""Running a JAX function on arrays of SymPy expressions, by interpreting its jaxpr."""

import functools
import operator
from collections.abc import Callable, Mapping
from fractions import Fraction
from typing import Any

import jax
import numpy as np
import sympy as sp
from jax.extend.core import JaxprEqn

from meanfield.runtime.jaxprs import CALLS, Program, bind, inner_programs, walk

Symbols = np.ndarray
"""An object array of SymPy expressions. Constants and indices stay numeric until a symbol meets them."""
Rule = Callable[..., sp.Basic | Symbols]


class Untranslatable(ValueError):
    """The code uses something that has no symbolic form here."""


def _select(choice: sp.Basic, if_false: sp.Basic, if_true: sp.Basic) -> sp.Basic:
    return sp.Piecewise((if_true, choice), (if_false, True))


ELEMENTWISE: dict[str, Rule] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "neg", "pow", "lt", "le", "gt", "ge")},
    **{name: getattr(sp, name) for name in ("exp", "log", "sqrt", "sin", "cos", "tan", "atan", "atan2")},
    **{name: getattr(sp, name) for name in ("sinh", "cosh", "tanh", "erf", "erfc", "sign", "floor")},
    **{name: getattr(sp, name.title()) for name in ("abs", "max", "min", "eq", "ne", "and", "or", "not")},
    "add_any": operator.add,
    "div": operator.truediv,
    "square": lambda x: x**2,
    "rsqrt": lambda x: 1 / sp.sqrt(x),
    "expm1": lambda x: sp.exp(x) - 1,
    "log1p": lambda x: sp.log(1 + x),
    "logistic": lambda x: 1 / (1 + sp.exp(-x)),
    "clamp": lambda low, x, high: sp.Min(sp.Max(x, low), high),
    "select_n": _select,
}
REDUCTIONS: dict[str, Rule] = {
    "reduce_sum": operator.add,
    "reduce_prod": operator.mul,
    "reduce_max": sp.Max,
    "reduce_min": sp.Min,
}
# These only move entries about, so running them on integer labels tells where each entry goes.
LAYOUT = {
    "broadcast_in_dim": 1, "reshape": 1, "squeeze": 1, "transpose": 1, "slice": 1, "rev": 1, "split": 1,
    "unstack": 1, "copy": 1, "tile": 1, "dynamic_slice": 1, "gather": 1, "pad": 2, "dynamic_update_slice": 2,
    "concatenate": None, "stack": None,
}  # fmt: skip
"""By primitive, how many leading operands are data; the rest are indices."""


def exact(value: float) -> sp.Basic:
    """A number as SymPy's, recognising the simple fractions, roots and multiples of pi that floats hide."""
    if isinstance(value, bool | np.bool_):
        return sp.true if value else sp.false
    if not np.isfinite(value):
        return sp.Float(value)
    forms: list[tuple[float, Rule]] = [
        (value, lambda q: q),
        (value / np.pi, lambda q: q * sp.pi),
        (value**2 if abs(value) < 1e9 else value, lambda q: int(np.sign(value)) * sp.sqrt(q)),
    ]
    for target, rebuild in forms:
        candidate = rebuild(sp.Rational(Fraction(float(target)).limit_denominator(1000)))
        if abs(float(candidate) - value) <= 1e-13 * abs(value):
            return candidate
    return sp.Rational(*Fraction(repr(float(value))).as_integer_ratio())


def _map(rule: Rule, *arrays: Symbols) -> Symbols:
    return np.array(np.frompyfunc(rule, len(arrays), 1)(*arrays), dtype=object)


def _as_symbols(array: Symbols) -> Symbols:
    return array if array.dtype == object else _map(exact, array)


def translate(function: Callable[..., Any], *args: Any, calls: Mapping[str, Rule] | None = None) -> Any:
    """`function(*args)`, where the leaves of `args` are object arrays of SymPy expressions.

    A jitted function whose name is in `calls` is not opened: its rule gets the operands instead.
    """
    leaves = jax.tree.leaves(args)
    examples = jax.tree.map(lambda leaf: jax.ShapeDtypeStruct(leaf.shape, np.float64), args)
    with jax.enable_x64(True):
        closed, shapes = jax.make_jaxpr(function, return_shape=True)(*examples)
        outputs = _interpret(closed, leaves, calls or {})
    return jax.tree.unflatten(jax.tree.structure(shapes), [_as_symbols(output) for output in outputs])


def _interpret(program: Program, inputs: list[Symbols], calls: Mapping[str, Rule]) -> list[Symbols]:
    return walk(program, inputs, functools.partial(_apply, calls), np.asarray)


def _apply(calls: Mapping[str, Rule], equation: JaxprEqn, operands: list[Symbols]) -> list[Symbols]:
    name, params = equation.primitive.name, equation.params
    if params.get("name") in calls:
        return [np.array(calls[params["name"]](*map(_as_symbols, operands)), dtype=object)]
    if name in CALLS:
        return _interpret(inner_programs(equation)[0], operands, calls)
    is_float = any(np.issubdtype(variable.aval.dtype, np.floating) for variable in equation.outvars)  # type: ignore[attr-defined]
    # Index arithmetic runs in JAX, but constants such as sqrt(2) stay exact.
    if all(operand.dtype != object for operand in operands) and not (is_float and name in ELEMENTWISE):
        return [*map(np.asarray, bind(equation, operands))]
    if name in LAYOUT:
        return _rearrange(equation, operands)
    return [np.array(_compute(name, params, is_float, [*map(_as_symbols, operands)]), dtype=object)]


def _compute(name: str, params: Mapping[str, Any], is_float: bool, operands: list[Symbols]) -> object:
    if name in ELEMENTWISE:
        return _map(ELEMENTWISE[name], *operands)
    if name in REDUCTIONS:
        reduce = np.frompyfunc(REDUCTIONS[name], 2, 1).reduce
        return functools.reduce(reduce, sorted(params["axes"], reverse=True), operands[0])
    if name == "integer_pow":
        return operands[0] ** params["y"]
    if name == "convert_element_type" and is_float:
        return _map(lambda x: x if isinstance(x, sp.Expr) else sp.Piecewise((1, x), (0, True)), operands[0])
    if name == "dot_general" and not params["dimension_numbers"][1][0]:
        return np.tensordot(operands[0], operands[1], params["dimension_numbers"][0])
    raise Untranslatable(
        f"The JAX operation {name!r} has no symbolic form. Write that step with simpler ones."
    )


def _rearrange(equation: JaxprEqn, operands: list[Symbols]) -> list[Symbols]:
    data = [_as_symbols(operand) for operand in operands[: LAYOUT[equation.primitive.name]]]
    indices = operands[len(data) :]
    if any(index.dtype == object for index in indices):
        raise Untranslatable("An index that depends on the state or a parameter has no symbolic form.")
    starts = np.cumsum([0, *(array.size for array in data)])
    labels = [
        start + np.arange(array.size).reshape(array.shape) for start, array in zip(starts, data, strict=False)
    ]
    entries = np.concatenate([array.ravel() for array in data])
    return [np.array(entries[np.asarray(moved, int)], object) for moved in bind(equation, labels + indices)]


def symbolic(value: object) -> sp.Basic:
    """A SymPy object or a number, as SymPy. Text is refused, since SymPy would run it as code."""
    try:
        return sp.sympify(value, strict=True)
    except sp.SympifyError:
        raise TypeError(f"Expected a SymPy expression or a number; got {value!r}.") from None
