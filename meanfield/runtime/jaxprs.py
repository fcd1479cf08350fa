"""Walking through a traced program (a jaxpr) with values of any kind: symbols, degrees, digests."""

import operator
from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn, Literal, Var
from jax.typing import ArrayLike

Value = TypeVar("Value")
Program = Jaxpr | ClosedJaxpr

CALLS = ("jit", "closed_call", "custom_jvp_call", "custom_vjp_call", "remat2", "checkpoint")
"""The primitives that do nothing but run an inner program once."""

LAYOUT = {
    **dict.fromkeys(
        ("broadcast_in_dim", "reshape", "squeeze", "transpose", "slice", "rev", "split"), slice(1)
    ),
    **dict.fromkeys(("unstack", "copy", "tile", "dynamic_slice", "gather"), slice(1)),
    **dict.fromkeys(("pad", "dynamic_update_slice"), slice(2)),
    **dict.fromkeys(("concatenate", "stack", "optimization_barrier"), slice(None)),
    "scatter": slice(0, 3, 2),
}
"""The primitives that only move entries about, each with the operands that are data and not indices."""

# JAX would compile a kernel for each new shape.
_MOVES: dict[str, Callable[..., np.ndarray]] = {
    "reshape": lambda x, new_sizes, dimensions, **_: x.transpose(dimensions or range(x.ndim)).reshape(
        new_sizes
    ),
    "squeeze": lambda x, dimensions: x.squeeze(dimensions),
    "transpose": lambda x, permutation: x.transpose(permutation),
    "concatenate": lambda *parts, dimension: np.concatenate(parts, dimension),
    "stack": lambda *parts, axis: np.stack(parts, axis),
    "slice": lambda x, start_indices, limit_indices, strides: x[
        tuple(map(slice, start_indices, limit_indices, strides or [1] * x.ndim))
    ],
    "broadcast_in_dim": lambda x, shape, broadcast_dimensions, **_: np.broadcast_to(
        np.expand_dims(x, [axis for axis in range(len(shape)) if axis not in broadcast_dimensions]), shape
    ),
}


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
            return constant(np.asarray(variable.val, dtype_of(variable)))
        return values[variable]

    for equation in jaxpr.eqns:
        results = apply(equation, [read(variable) for variable in equation.invars])
        values.update(zip(equation.outvars, results, strict=True))
    return [read(variable) for variable in jaxpr.outvars]


def inner_programs(equation: JaxprEqn) -> list[Program]:
    """The programs among an operation's parameters: a call's or a loop's body, or the branches."""
    groups = (value if isinstance(value, tuple) else (value,) for value in equation.params.values())
    return [item for group in groups for item in group if isinstance(item, Program)]


def scan_counts(equation: JaxprEqn) -> tuple[int, int]:
    """How many operands of a `scan` are constant, and how many after those it carries from turn to turn."""
    if "ft_in" not in equation.params:  # As older releases of JAX state them.
        return equation.params["num_consts"], equation.params["num_carry"]
    constants, carried, _ = map(len, equation.params["ft_in"].unpack())
    return constants, carried


def rewritten(jaxpr: Jaxpr, change: Callable[[JaxprEqn], JaxprEqn]) -> Jaxpr:
    """`jaxpr` with `change` applied to each operation, in its `inner_programs` too. What stays is shared."""

    def parameter(value: object) -> object:
        if type(value) is tuple:
            return _mapped(parameter, value)
        if isinstance(value, Jaxpr):
            return rewritten(value, change)
        if isinstance(value, ClosedJaxpr) and (inner := rewritten(value.jaxpr, change)) is not value.jaxpr:
            return ClosedJaxpr(inner, value.consts)
        return value

    def operation(equation: JaxprEqn) -> JaxprEqn:
        if (values := _mapped(parameter, old := tuple(equation.params.values()))) is old:
            return change(equation)
        return equation.replace(params=dict(zip(equation.params, values, strict=True)))

    equations = _mapped(operation, jaxpr.eqns)
    return jaxpr if equations is jaxpr.eqns else jaxpr.replace(eqns=list(equations))  # type: ignore[call-arg]


def _mapped(change: Callable[[Value], Value], old: Sequence[Value]) -> Sequence[Value]:
    """A tuple of the changed items, or `old` itself if none changes."""
    new = tuple(map(change, old))
    return old if all(map(operator.is_, old, new)) else new


def bind(equation: JaxprEqn, operands: Sequence[ArrayLike]) -> list[ArrayLike]:
    """The results of JAX's own operation on these arrays."""
    result = equation.primitive.bind(*operands, **equation.primitive.get_bind_params(equation.params))
    return result if equation.primitive.multiple_results else [result]


def run_plainly(program: Program, inputs: Sequence[ArrayLike]) -> list[ArrayLike]:
    """Run `program` with its calls opened, so that JAX differentiates what it does and no custom rule."""

    def apply(equation: JaxprEqn, operands: list[ArrayLike]) -> list[ArrayLike]:
        is_call = equation.primitive.name in CALLS
        return run_plainly(inner_programs(equation)[0], operands) if is_call else bind(equation, operands)

    return walk(program, inputs, apply, lambda constant: constant)


def rearrange(equation: JaxprEqn, operands: Sequence[np.ndarray]) -> list[np.ndarray]:
    """The results of an operation in `LAYOUT`, on data of any type. The indices must be numbers."""
    name, operands = equation.primitive.name, list(operands)
    if name in _MOVES:
        return [np.asarray(_MOVES[name](*operands, **equation.params))]
    # Running the operation on labels tells where each entry goes. An index out of range gives NaN.
    data = operands[LAYOUT[name]]
    entries = np.concatenate([array.ravel() for array in data])
    labels = np.split(np.arange(float(entries.size)), np.cumsum([array.size for array in data]))
    operands[LAYOUT[name]] = [part.reshape(array.shape) for part, array in zip(labels, data, strict=False)]
    moved = [np.asarray(result) for result in bind(equation, operands)]
    if not all(np.all(result >= 0) for result in moved):
        raise IndexError("An index lies outside its array.")
    return [np.asarray(entries[result.astype(int)], entries.dtype) for result in moved]


def index_operands(equation: JaxprEqn, operands: Sequence[Value]) -> list[Value]:
    """Those operands of an operation in `LAYOUT` that are indices."""
    indices = list(operands)
    del indices[LAYOUT[equation.primitive.name]]
    return indices


def shape_of(variable: Var | Literal) -> tuple[int, ...]:
    return getattr(variable.aval, "shape", ())


def dtype_of(variable: Var | Literal) -> np.dtype:
    return variable.aval.dtype  # type: ignore[attr-defined]
