"""Running a JAX function on arrays of SymPy expressions, by interpreting its jaxpr."""

import functools
import operator
from collections.abc import Callable, Mapping
from typing import Any

import jax
import numpy as np
import sympy as sp
from jax.extend.core import JaxprEqn
from jaxtyping import PyTree

from meanfield.runtime.jaxprs import (
    CALLS,
    LAYOUT,
    bind,
    dtype_of,
    index_operands,
    inner_programs,
    rearrange,
    walk,
)
from meanfield.runtime.structure import operations_in
from meanfield.symbolic.constants import Constants

Symbols = np.ndarray
"""An object array of SymPy expressions. Constants and indices stay numeric until a symbol meets them."""
Rule = Callable[..., sp.Basic | Symbols]


class Untranslatable(ValueError):
    """The code uses something that has no symbolic form here."""


def _select(choice: sp.Basic, *options: sp.Basic) -> sp.Basic:
    if isinstance(choice, sp.Integer):
        return options[choice]
    return sp.Piecewise((options[1], choice), (options[0], True))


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
MOST_OPERATIONS = 4000
"""Beyond this, a model holds data or a network rather than a formula, and SymPy would take minutes."""


def _map(rule: Rule, *arrays: Symbols) -> Symbols:
    return np.array(np.frompyfunc(rule, len(arrays), 1)(*arrays), dtype=object)


def translate(
    function: Callable[..., PyTree], *args: PyTree, calls: Mapping[str, Rule], constants: Constants
) -> PyTree:
    """`function(*args)`, where the leaves of `args` are object arrays of SymPy expressions.

    Args:
        calls: rules for primitives or jitted functions by name, which get the operands in their place.
        constants: reads the numbers in the program.
    """
    examples = jax.tree.map(lambda leaf: jax.ShapeDtypeStruct(leaf.shape, np.float64), args)

    def as_symbols(array: Symbols) -> Symbols:
        return array if array.dtype == object else _map(constants.read, array)

    def apply(equation: JaxprEqn, operands: list[Symbols]) -> list[Symbols]:
        name, params = equation.primitive.name, equation.params
        if (rule := calls.get(params.get("name", name))) is not None:
            return [np.array(rule(*map(as_symbols, operands)), dtype=object)]
        if name in CALLS:
            return walk(inner_programs(equation)[0], operands, apply, constants.note)
        is_float = any(dtype_of(variable).kind == "f" for variable in equation.outvars)
        is_numeric = all(operand.dtype != object for operand in operands)
        if name in LAYOUT:
            if any(index.dtype == object for index in index_operands(equation, operands)):
                raise Untranslatable(
                    "An index that depends on the state or a parameter has no symbolic form."
                )
            if not is_numeric:
                operands[LAYOUT[name]] = map(as_symbols, operands[LAYOUT[name]])
            return rearrange(equation, operands)
        if any(dtype_of(variable).kind == "c" for variable in equation.outvars):
            raise Untranslatable(
                "Complex numbers have no symbolic form here. Write the real and imaginary parts."
            )
        # Index arithmetic runs in JAX, but constants such as sqrt(2) stay exact.
        if is_numeric and not (is_float and name in ELEMENTWISE):
            return [*map(np.asarray, bind(equation, operands))]
        return [np.array(_compute(name, params, is_float, [*map(as_symbols, operands)]), dtype=object)]

    with jax.enable_x64(True):
        program, shapes = jax.make_jaxpr(function, return_shape=True)(*examples)
        if (count := operations_in(program)) > MOST_OPERATIONS:
            raise Untranslatable(
                f"The code takes {count:,.0f} operations, as data or a network would; symbolic work takes at "
                f"most {MOST_OPERATIONS:,}."
            )
        outputs = walk(program, jax.tree.leaves(args), apply, constants.note)
    return jax.tree.unflatten(jax.tree.structure(shapes), [*map(as_symbols, outputs)])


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


def symbolic(value: object) -> sp.Basic:
    """A SymPy object or a number, as SymPy. Text is refused, since SymPy would run it as code."""
    try:
        return sp.sympify(value, strict=True)
    except sp.SympifyError:
        raise TypeError(f"Expected a SymPy expression or a number; got {value!r}.") from None
