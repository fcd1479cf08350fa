"""Walking through a traced program (a jaxpr) with values of any kind: symbols, degrees, digests."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn, Literal, Var
from jax.typing import ArrayLike

Value = TypeVar("Value")
Program = Jaxpr | ClosedJaxpr

CALLS = ("jit", "closed_call", "custom_jvp_call", "custom_vjp_call", "remat2", "checkpoint")
"""The primitives that do nothing but run an inner program once."""


def walk(
    program: Program,
    inputs: Sequence[Value],
    apply: Callable[[JaxprEqn, list[Value]], Sequence[Value]],
    constant: Callable[[ArrayLike], Value],
) -> list[Value]:
    """Run `program` with `apply` in place of JAX's own operations.

    Args:
        program: as from `jax.make_jaxpr`, or one of the `inner_programs` of an equation.
        inputs: a value for each argument.
        apply: `apply(equation, operands)` gives a value for each result of one operation. It meets calls,
            loops and branches as single operations, and may `walk` their `inner_programs` in turn.
        constant: makes a value of each literal, and of each array that the traced function captured.

    Returns:
        A value for each result of `program`.

    >>> import jax
    >>> program = jax.make_jaxpr(lambda x: -x * 2)(1.0)
    >>> walk(program, ["x"], lambda eqn, operands: [f"{eqn.primitive}({', '.join(operands)})"], str)
    ['mul(neg(x), 2.0)']
    """
    jaxpr = getattr(program, "jaxpr", program)
    captured = map(constant, getattr(program, "consts", ()))
    values = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*captured, *inputs], strict=True))

    def read(variable: Var | Literal) -> Value:
        if isinstance(variable, Literal):
            return constant(np.asarray(variable.val, variable.aval.dtype))  # type: ignore[attr-defined]
        return values[variable]

    for equation in jaxpr.eqns:
        results = apply(equation, [read(variable) for variable in equation.invars])
        values.update(zip(equation.outvars, results, strict=True))
    return [read(variable) for variable in jaxpr.outvars]


def inner_programs(equation: JaxprEqn) -> list[Program]:
    """The programs among an operation's parameters: a call's or a loop's body, or the branches."""
    groups = (value if isinstance(value, tuple) else (value,) for value in equation.params.values())
    return [item for group in groups for item in group if isinstance(item, Program)]


def bind(equation: JaxprEqn, operands: Sequence[ArrayLike]) -> list[ArrayLike]:
    """The results of JAX's own operation on these arrays."""
    result = equation.primitive.bind(*operands, **equation.primitive.get_bind_params(equation.params))
    return result if equation.primitive.multiple_results else [result]
