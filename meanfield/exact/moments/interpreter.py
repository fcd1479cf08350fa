"""Running a traced program on arrays of polynomials."""

import functools
import math
import operator
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.extend.core import JaxprEqn

from meanfield.exact.any_law import AVERAGE, SPREAD
from meanfield.exact.moments.algebra import Algebra, Function
from meanfield.exact.moments.polynomials import Polynomial
from meanfield.runtime import jaxprs
from meanfield.runtime.arguments import Floats
from meanfield.runtime.jaxprs import Program, dtype_of, scan_counts, shape_of
from meanfield.runtime.structure import linear_operands

Entries = np.ndarray
"""An array of numbers, or an object array of polynomials."""

BATCH = 128
UFUNCS: dict[str, Callable[..., np.ndarray]] = {
    **{name: getattr(np, name) for name in ("exp", "expm1", "log", "log1p", "sqrt", "cbrt", "square", "abs")},
    **{name: getattr(np, name) for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "atan", "atan2")},
    **{name: getattr(np, name) for name in ("sign", "floor", "ceil", "pow")},
    **{
        name: getattr(operator, name)
        for name in ("add", "sub", "mul", "neg", "lt", "le", "gt", "ge", "eq", "ne")
    },
    "and": operator.and_,
    "or": operator.or_,
    "not": operator.invert,
    "max": np.maximum,
    "min": np.minimum,
    "rem": np.fmod,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "logistic": lambda x: 1 / (1 + np.exp(-x)),
    "select_n": lambda choice, *options: np.choose(choice, options, mode="clip"),
}
"""The entrywise operations that NumPy does, which needs no compilation. JAX does any others."""


def as_polynomials(array: Entries) -> Entries:
    return array if array.dtype == object else _map(Polynomial.constant, array)


@np.errstate(all="ignore")  # As in JAX: a branch that is not selected may be NaN.
def interpret(algebra: Algebra, program: Program, inputs: Sequence[Entries]) -> list[Entries]:
    """The results of a program that was traced under `AnyLaw`."""
    return jaxprs.walk(program, inputs, functools.partial(_apply, algebra), np.asarray)


def _map(function: Callable[..., Polynomial], *arrays: Entries) -> Entries:
    return _array([*map(function, *(array.flat for array in np.broadcast_arrays(*arrays)))]).reshape(
        np.broadcast_shapes(*(array.shape for array in arrays))
    )


def _array(polynomials: Sequence[Polynomial]) -> Entries:
    return np.fromiter(polynomials, object, len(polynomials))


def _apply(algebra: Algebra, equation: JaxprEqn, operands: list[Entries]) -> list[Entries]:
    name = equation.primitive.name
    if equation.primitive is SPREAD:
        return operands[1:]
    if equation.params.get("name") == "any_objective":
        return [_array([Polynomial(obstacle="weighs the law by exp(-beta J)")]).reshape(())]
    if name in jaxprs.CALLS:
        return interpret(algebra, jaxprs.inner_programs(equation)[0], operands)
    if name in jaxprs.LAYOUT and all(
        index.dtype != object for index in jaxprs.index_operands(equation, operands)
    ):
        if any(operand.dtype == object for operand in operands):
            operands[jaxprs.LAYOUT[name]] = map(as_polynomials, operands[jaxprs.LAYOUT[name]])
        return jaxprs.rearrange(equation, operands)
    if all(operand.dtype != object for operand in operands):
        results = [UFUNCS[name](*operands)] if name in UFUNCS else jaxprs.bind(equation, operands)
        return [np.asarray(result, dtype_of(v)) for result, v in zip(results, equation.outvars, strict=True)]
    algebra.spend(sum(math.prod(shape_of(variable)) for variable in equation.outvars))
    if any(dtype_of(variable).kind == "c" for variable in (*equation.invars, *equation.outvars)):
        return _split(equation, [Polynomial(obstacle="uses complex numbers")] * _count(equation))
    if (
        dtype_of(equation.outvars[0]).kind == "f"
        and (result := _arithmetic(algebra, equation, operands)) is not None
    ):
        return [result]
    if name in UFUNCS:
        function = _entrywise(name, tuple(map(dtype_of, equation.invars)))
        return [
            _map(lambda *entries: algebra.apply(name, function, entries)[0], *map(as_polynomials, operands))
        ]
    varying = [k for k, operand in enumerate(operands) if not _is_fixed(algebra, operand)]
    if varying and name in ("scan", "cond"):
        return (_scan if name == "scan" else _cond)(algebra, equation, operands)
    if varying and set(varying) <= set(linear_operands(equation)):
        return _split(equation, _linear(algebra, equation, operands))
    return _split(equation, _opaque(algebra, equation, functools.partial(jaxprs.bind, equation), operands))


def _is_fixed(algebra: Algebra, array: Entries) -> bool:
    """Whether any function may be applied to these entries: they depend on neither the state nor chance."""
    return array.dtype != object or not any(
        entry.obstacle
        or entry.varies_with_state
        or (algebra.is_random and algebra.reads_law(entry.variables))
        for entry in array.flat
    )


def _arithmetic(algebra: Algebra, equation: JaxprEqn, operands: list[Entries]) -> Entries | None:
    """The result of an operation that keeps polynomials polynomial, or None for any other."""
    name, params = equation.primitive.name, equation.params
    if name == "dot_general":
        return _dot(algebra, equation, *operands)
    if name in ("convert_element_type", "stop_gradient"):
        return operands[0]
    entrywise: dict[str, Callable[..., Polynomial]] = {
        "add": operator.add,
        "add_any": operator.add,
        "sub": operator.sub,
        "neg": lambda x: x.scaled(-1),
        "mul": algebra.multiply,
        "div": lambda x, y: algebra.multiply(x, _power(algebra, y, Polynomial.constant(-1))),
        "square": lambda x: algebra.power(x, 2),
        "integer_pow": lambda x: _power(algebra, x, Polynomial.constant(params["y"])),
        "pow": functools.partial(_power, algebra),
        "sqrt": functools.partial(algebra.root, "a square root"),
        "abs": functools.partial(_modulus, algebra),
        "select_n": functools.partial(_select, algebra),
    }
    if name in entrywise:
        return _map(entrywise[name], *map(as_polynomials, operands))
    if equation.primitive is AVERAGE:
        level = (-1 - min(operands[0][0].variables)) // algebra.dim
        return _map(lambda integrand: algebra.average(integrand, level), as_polynomials(operands[1]))
    if name in ("reduce_sum", "reduce_prod"):
        combine = (
            Polynomial.sum if name == "reduce_sum" else functools.partial(functools.reduce, algebra.multiply)
        )
        rows = _fold(operands[0], (), params["axes"])[0]
        return _array([*map(combine, rows)]).reshape(shape_of(equation.outvars[0]))
    return None


def _power(algebra: Algebra, base: Polynomial, exponent: Polynomial) -> Polynomial:
    if exponent.is_constant and not base.is_constant:
        if exponent.value >= 0 and exponent.value.is_integer():
            return algebra.power(base, int(exponent.value))
        if exponent.value == 0.5:
            return algebra.root("a square root", base)
    name = "a division" if exponent.is_constant and exponent.value < 0 else "a power"
    return algebra.apply(name, _entrywise("pow", (np.dtype(float),) * 2), [base, exponent])[0]


def _modulus(algebra: Algebra, x: Polynomial) -> Polynomial:
    if x.varies_with_state or algebra.is_random:
        return algebra.root("abs", algebra.power(x, 2))
    return algebra.apply("abs", np.abs, [x])[0]


def _select(algebra: Algebra, choice: Polynomial, *options: Polynomial) -> Polynomial:
    if choice.is_constant:
        return options[min(max(int(choice.value), 0), len(options) - 1)]
    choose = _entrywise("select_n", (np.dtype(int), *[np.dtype(float)] * len(options)))
    if _is_fixed(algebra, _array(options)):
        return algebra.apply("a comparison", choose, [choice, *options])[0]
    rows = as_polynomials(np.eye(len(options)))
    indicators = (algebra.apply("a comparison", choose, [choice, *row])[0] for row in rows)
    return Polynomial.sum(map(algebra.multiply, indicators, options))


def _fold(array: Entries, first: Sequence[int], last: Sequence[int]) -> Entries:
    """The array with three axes: those in `first`, the others, and those in `last`."""
    groups = (first, [axis for axis in range(array.ndim) if axis not in (*first, *last)], last)
    shape = [math.prod(array.shape[axis] for axis in group) for group in groups]
    return array.transpose([axis for group in groups for axis in group]).reshape(shape)


def _dot(algebra: Algebra, equation: JaxprEqn, *operands: Entries) -> Entries:
    contracted, batch = equation.params["dimension_numbers"]
    left, right = map(_fold, operands, batch, contracted)
    products = [_inner(algebra, x, y) for xs, ys in zip(left, right, strict=True) for x in xs for y in ys]
    return _array(products).reshape(shape_of(equation.outvars[0]))


def _inner(algebra: Algebra, x: Entries, y: Entries) -> Polynomial:
    if x.dtype == y.dtype == object:
        algebra.spend(len(x))
        return Polynomial.sum(map(algebra.multiply, x, y))
    numbers, polynomials = (y, x) if x.dtype == object else (x, y)
    used = np.flatnonzero(numbers)
    algebra.spend(sum(len(polynomial.terms) + 1 for polynomial in polynomials[used]))
    return Polynomial.sum(map(Polynomial.scaled, polynomials[used], numbers[used].tolist()))


def _scan(algebra: Algebra, equation: JaxprEqn, operands: list[Entries]) -> list[Entries]:
    params = equation.params
    first, count = scan_counts(equation)
    algebra.spend(100 * params["length"] * len(params["jaxpr"].eqns))
    carried, rows, order = operands[first : first + count], [], -1 if params["reverse"] else 1
    for turn in range(params["length"])[::order]:
        slices = [array[turn, ...] for array in operands[first + count :]]
        results = interpret(algebra, params["jaxpr"], [*operands[:first], *carried, *slices])
        carried = results[:count]
        rows.append([*map(as_polynomials, results[count:])])
    return [*carried, *map(np.stack, zip(*rows[::order], strict=True))]


def _cond(algebra: Algebra, equation: JaxprEqn, operands: list[Entries]) -> list[Entries]:
    branches = (interpret(algebra, branch, operands[1:]) for branch in jaxprs.inner_programs(equation))
    select = functools.partial(_select, algebra)
    return [
        _map(select, *map(as_polynomials, (operands[0], *options))) for options in zip(*branches, strict=True)
    ]


def _linear(algebra: Algebra, equation: JaxprEqn, operands: list[Entries]) -> list[Polynomial]:
    """Apply an operation, such as a linear solve, through its matrix with respect to its linear operands."""
    places = linear_operands(equation)
    vector = np.concatenate([as_polynomials(operands[place]).ravel() for place in places])
    zeros = [np.zeros(operand.shape) if k in places else operand for k, operand in enumerate(operands)]

    def matrix(arrays: Sequence[Array]) -> list[Array]:
        def flat(*arrays: Array) -> Array:
            return jnp.concatenate([jnp.ravel(result) for result in jaxprs.bind(equation, arrays)])

        blocks = jax.jacfwd(flat, tuple(places))(*arrays)
        return [jnp.hstack([block.reshape(len(block), -1) for block in blocks])]

    algebra.spend(count := _count(equation) * len(vector))
    rows = _array(_opaque(algebra, equation, matrix, zeros, count)).reshape(-1, len(vector))
    return [_inner(algebra, row, vector) for row in rows]


def _opaque(
    algebra: Algebra,
    equation: JaxprEqn,
    function: Callable[..., Sequence],
    operands: list[Entries],
    count: int = 0,
) -> list[Polynomial]:
    """The entries of `function(operands)` as new variables, which JAX computes from the symbolic operands."""
    symbolic = [k for k, operand in enumerate(operands) if operand.dtype == object]

    def on_one_vector(vector: Array) -> Array:
        arrays: list = [
            np.asarray(x, dtype_of(v)) if x.dtype != object else x
            for x, v in zip(operands, equation.invars, strict=True)
        ]
        parts = jnp.split(vector, np.cumsum([operands[k].size for k in symbolic], dtype=int))
        for k, part in zip(symbolic, parts, strict=False):
            arrays[k] = _cast(part, dtype_of(equation.invars[k])).reshape(operands[k].shape)
        return jnp.concatenate([jnp.ravel(result).astype(float) for result in function(arrays)])

    on_batch = jax.jit(jax.vmap(on_one_vector))

    def evaluate(inputs: Floats) -> Floats:
        # One size of batch, so one compilation.
        columns = inputs.reshape(len(inputs), math.prod(inputs.shape[1:])).T
        padded = np.pad(columns, ((0, -len(columns) % BATCH), (0, 0)))
        results = np.vstack([on_batch(batch) for batch in np.split(padded, len(padded) // BATCH)])
        return results[: len(columns)].T.reshape(-1, *inputs.shape[1:])

    inputs = [entry for k in symbolic for entry in operands[k].flat]
    return algebra.apply(equation.primitive.name, evaluate, inputs, count or _count(equation))


@functools.cache
def _entrywise(name: str, dtypes: tuple[np.dtype, ...]) -> Function:
    return lambda inputs: np.asarray(UFUNCS[name](*map(_cast, inputs, dtypes)), float)[None]


def _cast(values: Floats | Array, dtype: np.dtype) -> np.ndarray | Array:
    """All variables are floats, also those that stand for truth values and indices."""
    return (values if dtype.kind == "f" else values.round()).astype(dtype)


def _count(equation: JaxprEqn) -> int:
    return sum(math.prod(shape_of(variable)) for variable in equation.outvars)


def _split(equation: JaxprEqn, entries: Sequence[Polynomial]) -> list[Entries]:
    shapes = [*map(shape_of, equation.outvars)]
    return [*map(np.reshape, np.split(_array(entries), np.cumsum([*map(math.prod, shapes)])), shapes)]
