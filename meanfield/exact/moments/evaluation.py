"""Evaluating many polynomials at many times at once, with a running bound on the error."""

import functools
import itertools
from collections.abc import Mapping, Sequence

import numpy as np

from meanfield.exact.moments.algebra import TIME, Algebra, Function, Operation
from meanfield.exact.moments.polynomials import Polynomial
from meanfield.runtime.arguments import Floats
from meanfield.runtime.precision import EPSILON

ROUNDING = 8 * EPSILON
"""The relative error of one term, whose coefficient is itself the result of a few operations."""
ONE = -1


class Evaluator:
    """Polynomials as a function of times `(m,)` and of the unknowns `(m, unknown)`.

    The operations that they need run first, in layers, each of which uses only the earlier ones.
    """

    def __init__(self, algebra: Algebra, unknowns: Sequence[int], polynomials: Sequence[Polynomial]) -> None:
        operations: dict[int, tuple[int, Operation]] = {}

        @functools.cache
        def depth(variable: int) -> int:
            if (operation := algebra.operations.get(variable)) is None:
                return 0
            own = 1 + max(depth(inner) for part in operation.inputs for inner in part.variables)
            operations[operation.outputs[0]] = own, operation
            return own

        deepest = max((depth(variable) for part in polynomials for variable in part.variables), default=0)
        outputs = (output for _, operation in operations.values() for output in operation.outputs)
        self.rows = {variable: row for row, variable in enumerate([ONE, TIME, *unknowns, *outputs])}
        self.layers = [
            _Layer([operation for own, operation in operations.values() if own == layer], self.rows)
            for layer in range(1, deepest + 1)
        ]
        self.table = _Table(polynomials, self.rows)

    def values(self, times: Floats, unknowns: Floats) -> Floats:
        """`(m, polynomial)`."""
        variables = self._variables(1, times, unknowns)
        for layer in self.layers:
            layer.run(variables)
        return self.table.values(variables).T

    def errors(self, times: Floats, unknowns: Floats, changes: Floats | float = 0.0) -> Floats:
        """How far the values may move through rounding, and if the unknowns move by `changes`."""
        variables = self._variables(1, times, unknowns)
        errors = self._variables(0, 0 * times, changes + np.zeros_like(unknowns))
        for layer in self.layers:
            layer.run(variables, errors)
        return self.table.errors(variables, errors).T

    def switches(self, times: Floats, unknowns: Floats) -> Floats:
        """`(m, switch)`: the arguments of the operations, and the gaps between those that are compared."""
        variables, switches = self._variables(1, times, unknowns), [np.empty((0, len(times)))]
        for layer in self.layers:
            inputs = layer.run(variables)
            for sources in layer.watched:
                switches += [inputs[sources[0]], *(inputs[sources[:1]] - inputs[sources[1:2]])]
        return np.vstack(switches).T

    def _variables(self, one: float, times: Floats, unknowns: Floats) -> Floats:
        variables = np.empty((len(self.rows), len(times)))
        variables[0], variables[1], variables[2 : 2 + unknowns.shape[1]] = one, times, unknowns.T
        return variables


class _Table:
    """Polynomials as a sparse matrix of coefficients times a list of monomials."""

    def __init__(self, polynomials: Sequence[Polynomial], rows: Mapping[int, int]) -> None:
        from scipy.sparse import csr_array

        columns: dict[tuple[int, ...], int] = {}
        indices = [columns.setdefault(term[0], len(columns)) for part in polynomials for term in part]
        starts = np.cumsum([0, *(len(part.terms) for part in polynomials)])
        numbers = np.reshape([term[1:] for part in polynomials for term in part], (-1, 2))
        # A copy is not rounded, so that a comparison with it is sharp.
        numbers[[start for start, part in zip(starts, polynomials, strict=False) if _is_copy(part)], 1] = 0
        self.coefficients, self.moduli, self.sizes = (
            csr_array((data, np.array(indices, int), starts), (len(polynomials), len(columns)))
            for data in (numbers[:, 0].copy(), np.abs(numbers[:, 0]), numbers[:, 1].copy())
        )
        factors = [[rows[v] for v in row] for row in itertools.zip_longest(*columns, fillvalue=ONE)]
        self.factors = np.array(factors or [[rows[ONE]] * len(columns)], int)

    def values(self, variables: Floats) -> Floats:
        return self.coefficients @ variables[self.factors].prod(0)

    def errors(self, variables: Floats, errors: Floats) -> Floats:
        size, error = np.abs(variables[self.factors[0]]), errors[self.factors[0]]
        for factor in self.factors[1:]:
            modulus = np.abs(variables[factor])
            size, error = size * modulus, error * (modulus + errors[factor]) + size * errors[factor]
        return self.moduli @ error + ROUNDING * (self.sizes @ size)


def _is_copy(polynomial: Polynomial) -> bool:
    """Whether it is a lone constant or variable."""
    if len(polynomial.terms) != 1:
        return False
    ((monomial, coefficient, size),) = polynomial.terms
    return not monomial or len(monomial) == coefficient == size == 1


class _Layer:
    """Operations that do not depend on one another. Those with the same function run as one array."""

    def __init__(self, operations: Sequence[Operation], rows: Mapping[int, int]) -> None:
        self.table = _Table([part for operation in operations for part in operation.inputs], rows)
        groups: dict[Function, list[tuple[list[int], list[int]]]] = {}
        places = itertools.count()
        for operation in operations:
            ends = ([next(places) for _ in operation.inputs], [rows[output] for output in operation.outputs])
            groups.setdefault(operation.function, []).append(ends)
        self.groups = [
            (function, np.transpose([inputs for inputs, _ in ends]), np.transpose([out for _, out in ends]))
            for function, ends in groups.items()
        ]
        # A wave shows at every node, so it hides nothing.
        waves = {operation.function for operation in operations if operation.name in ("sin", "cos")}
        self.watched = [sources for function, sources, _ in self.groups if function not in waves]

    def run(self, variables: Floats, errors: Floats | None = None) -> Floats:
        """Fill in the rows of the results, and of their errors. Returns the inputs."""
        inputs = self.table.values(variables)
        for function, sources, targets in self.groups:
            variables[targets] = function(inputs[sources])
        if errors is None:
            return inputs
        changes = self.table.errors(variables, errors)
        for function, sources, targets in self.groups:
            moved = function(inputs[sources][:, None] + _signs(len(sources)) * changes[sources][:, None])
            # A move to where the function is undefined, as below the zero of a root, is left out.
            change = np.fmax.reduce(np.abs(moved - variables[targets][:, None]), 1)
            errors[targets] = change + ROUNDING * np.abs(variables[targets])
        return inputs


@functools.cache
def _signs(count: int) -> Floats:
    """`(input, pattern, 1, 1)`: every pattern of signs for up to three inputs, and some for more."""
    every = list(itertools.product([-1.0, 1.0], repeat=min(count, 3)))
    extra = np.random.default_rng(0).choice([-1.0, 1.0], (len(every), max(count - 3, 0)))
    return np.hstack([every, extra]).T[:, :, None, None]
