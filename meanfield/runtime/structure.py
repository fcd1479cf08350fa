"""What kind of function a program computes, read from its operations and never from sample values.

Every answer errs on the safe side: a function called affine is affine, and one called smooth is smooth.
All of these work while JAX is tracing, and for functions that capture traced values.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import numpy as np
from jax import Array
from jax.extend.core import JaxprEqn
from jax.typing import ArrayLike
from jaxtyping import PyTree

from meanfield.runtime.jaxprs import (
    CALLS,
    LAYOUT,
    Program,
    dtype_of,
    inner_programs,
    scan_counts,
    shape_of,
    walk,
)

PIECEWISE = {
    *("lt", "le", "gt", "ge", "eq", "ne", "lt_to", "le_to", "is_finite", "sort", "top_k", "while"),
    *("sign", "floor", "ceil", "round", "rem", "atan2", "argmax", "argmin", "cummax", "cummin"),
    *("abs", "max", "min", "clamp", "reduce_max", "reduce_min", "sqrt", "cbrt", "pow"),
}
"""Operations with a jump or a kink. Roots count, since sqrt(x²) = |x|."""

POLES = {"div", "log", "log1p", "rsqrt", "pow", "integer_pow", "tan"}

_LINEAR = LAYOUT | {
    **dict.fromkeys(("add", "add_any", "sub", "neg", "reduce_sum", "cumsum"), slice(None)),
    **dict.fromkeys(("div", "convert_element_type"), slice(1)),
    **dict.fromkeys(("select_n", "triangular_solve"), slice(1, None)),
    "scatter-add": slice(0, 3, 2),
}
TURNS_OF_A_LOOP = 16
"""What `operation_count` assumes of a `while` loop."""


class Structure(NamedTuple):
    """How an array depends on the argument of a function.

    Attributes:
        degree: an upper bound on its degree as a polynomial: 0 if it ignores the argument, 1 if it is affine,
            and infinite if it is no polynomial.
        piecewise: whether it may have jumps or kinks.
        literal: its value, if that is one number written in the program.
        poles: whether it may be infinite or undefined at a point, as a quotient or a logarithm may.
    """

    degree: float = 0
    piecewise: bool = False
    literal: float | None = None
    poles: bool = False


@jax.jit
def overlooked(value: Array) -> Array:
    """`value`, marked as a correction of the size of a numerical error, which has no bearing on structure."""
    return value


def structure_of(function: Callable[[PyTree], PyTree], example: PyTree) -> Structure:
    """The highest degree among the results of `function`, and whether any of them is piecewise.

    Args:
        function: of one pytree of arrays.
        example: an argument. Only its shapes matter.

    >>> import jax.numpy as jnp
    >>> structure_of(lambda z: z[0] * jnp.sum(z**2), jnp.ones(3))[:2]
    (3, False)
    >>> structure_of(lambda z: jnp.where(z > 1e9, 0, z), 1.0)[:2]
    (inf, True)
    """
    return join(structures_in(trace(function, example)))


def structures_in(program: Program, argument: int | None = None) -> list[Structure]:
    """How each result of a traced program depends on one of its arguments, or on all of them."""
    places = range(len(getattr(program, "jaxpr", program).invars))
    return _walk(program, [Structure(int(argument in (None, place))) for place in places])


def is_piecewise(function: Callable[[PyTree], PyTree], example: PyTree) -> bool:
    """Whether `function` compares, rounds or takes the modulus of anything that depends on its argument."""
    return structure_of(function, example).piecewise


def ignores_argument(function: Callable[[PyTree], PyTree], example: PyTree) -> bool:
    """Whether no result of `function` is computed from its argument, as for an autonomous drift and t."""
    return structure_of(function, example).degree == 0


def operation_count(function: Callable[..., PyTree], *examples: PyTree) -> float:
    """Roughly how many arithmetic operations one call takes, with loops multiplied out.

    >>> import jax.numpy as jnp
    >>> operation_count(lambda a, x: a @ x + 1, jnp.ones((10, 10)), jnp.ones(10))
    110.0
    """
    return operations_in(trace(function, *examples))


def operations_in(program: Program) -> float:
    """`operation_count` of a traced program."""
    return sum(map(_operations, program.eqns), 0.0)


def operations_per_argument(program: Program) -> float:
    """Those operations that must be repeated for each new argument."""
    counts = [0.0]

    def follow(equation: JaxprEqn, varies: list[bool]) -> list[bool]:
        counts.append(any(varies) * _operations(equation))
        return [any(varies)] * len(equation.outvars)

    walk(program, [True] * len(getattr(program, "jaxpr", program).invars), follow, lambda _: False)
    return sum(counts)


def entries_read(program: Program) -> list[int]:
    """The entries of its one vector argument on which a traced program may depend."""
    read: set[int] = set()

    def follow(equation: JaxprEqn, operands: list[range]) -> list[range]:
        if equation.primitive.name in CALLS:
            return walk(inner_programs(equation)[0], operands, follow, lambda _: range(0))
        if equation.primitive.name == "slice" and operands[0]:
            bounds = (equation.params[key] or (1,) for key in ("start_indices", "limit_indices", "strides"))
            return [operands[0][slice(*(bound[0] for bound in bounds))]]
        read.update(*operands)
        return [range(0)] * len(equation.outvars)

    (count,) = shape_of(getattr(program, "jaxpr", program).invars[0])
    return sorted(read.union(*walk(program, [range(count)], follow, lambda _: range(0))))


def linear_operands(equation: JaxprEqn) -> range:
    """The positions of the operands in which an operation is linear, while the others are held fixed."""
    name, positions = equation.primitive.name, range(len(equation.invars))
    if not all(np.issubdtype(dtype_of(result), np.inexact) for result in equation.outvars):
        return range(0)
    if name == "custom_linear_solve":
        return positions[sum(equation.params["const_lengths"]) :]
    return positions[_LINEAR.get(name, slice(0))]


def trace(function: Callable[..., PyTree], *examples: PyTree) -> Program:
    """The program of `function`, traced afresh: JAX would remember an earlier trace of the same object."""
    return jax.make_jaxpr(lambda *arguments: function(*arguments))(*examples)


def _operations(equation: JaxprEqn) -> float:
    name, inner = equation.primitive.name, inner_programs(equation)
    sizes = [math.prod(shape_of(variable)) for variable in (*equation.invars, *equation.outvars)]
    if name == "dot_general":
        contracted = equation.params["dimension_numbers"][0][0]
        return sizes[-1] * math.prod(shape_of(equation.invars[0])[axis] for axis in contracted)
    if inner and not name.startswith("scatter"):
        turns = equation.params.get("length", TURNS_OF_A_LOOP if name == "while" else 1)
        return turns * max(map(operations_in, inner))
    return 0 if name in LAYOUT else max(sizes)


def _walk(program: Program, inputs: Sequence[Structure]) -> list[Structure]:
    return walk(program, inputs, _apply, _constant)


def _constant(value: ArrayLike) -> Structure:
    is_number = isinstance(value, np.ndarray) and value.shape == () and value.dtype.kind in "fi"
    return Structure(literal=float(value) if is_number else None)  # type: ignore[arg-type]


def join(parts: Sequence[Structure]) -> Structure:
    """The structure of several arrays taken together."""
    degree = max((part.degree for part in parts), default=0)
    return Structure(degree, any(part.piecewise for part in parts), poles=any(part.poles for part in parts))


def _apply(equation: JaxprEqn, operands: list[Structure]) -> list[Structure]:
    name, joined, count = equation.primitive.name, join(operands), len(equation.outvars)
    if name in ("convert_element_type", "broadcast_in_dim") and linear_operands(equation):
        return operands
    if joined.degree == 0 or equation.params.get("name") == "overlooked":
        return [Structure()] * count
    if name in CALLS:
        return _walk(inner_programs(equation)[0], operands)
    if name == "cond" and operands[0].degree == 0:
        branches = (_walk(branch, operands[1:]) for branch in inner_programs(equation))
        return [*map(join, zip(*branches, strict=True))]
    if name == "scan":
        return _scan(equation, operands)
    degree = _degree(equation, operands)
    rounds = name == "convert_element_type"
    piecewise = joined.piecewise or (degree == math.inf and (name in PIECEWISE or rounds))
    inverts = operands[1].degree > 0 if name == "div" else equation.params.get("y", -1) < 0
    poles = joined.poles or (degree == math.inf and name in POLES and inverts)
    return [Structure(degree, piecewise, poles=poles)] * count


def _degree(equation: JaxprEqn, operands: list[Structure]) -> float:
    name, degrees = equation.primitive.name, [operand.degree for operand in operands]
    if name in ("mul", "dot_general"):
        return 0 if any(operand.literal == 0 for operand in operands) else sum(degrees)
    if name == "reduce_prod":
        return degrees[0] * math.prod(shape_of(equation.invars[0])[axis] for axis in equation.params["axes"])
    if name in ("integer_pow", "square", "pow"):
        power = operands[1].literal if name == "pow" else equation.params.get("y", 2)
        if power is not None and power >= 0 and power % 1 == 0:
            return power and power * degrees[0]
    linear = linear_operands(equation)
    return max(degrees) if all(k in linear or not degree for k, degree in enumerate(degrees)) else math.inf


def _scan(equation: JaxprEqn, operands: list[Structure]) -> list[Structure]:
    """Run the body until what it carries settles. A degree that still grows after a few turns is unbounded."""
    first, count = scan_counts(equation)
    carried, turn = [join([part]) for part in operands[first : first + count]], 0
    while True:
        results = _walk(equation.params["jaxpr"], [*operands[:first], *carried, *operands[first + count :]])
        widened = [*map(join, zip(carried, results, strict=False))]
        if widened == carried:
            return [*carried, *results[count:]]
        if (turn := turn + 1) > count + 1:
            pairs = zip(carried, widened, strict=True)
            widened = [new if new == old else new._replace(degree=math.inf) for old, new in pairs]
        carried = widened
