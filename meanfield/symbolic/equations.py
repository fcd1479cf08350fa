"""A model's SDE, generator and Fokker-Planck equation, read off its code."""

import itertools
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import sympy as sp
from jax import Array
from jax.typing import ArrayLike

from meanfield.core.model import Model, coefficients_in_field, measure_of, objective_of, prepare_model
from meanfield.core.state import State, coordinate_names, flatten, position, unflatten, unless_it_varies
from meanfield.core.terms import MatrixNoise
from meanfield.monitors import Monitor
from meanfield.runtime.arguments import Floats, whole_number
from meanfield.runtime.precision import in_float64
from meanfield.runtime.tracing import tracing_advice
from meanfield.symbolic.averages import OBJECTIVE, AnyLaw, Averages, as_latex
from meanfield.symbolic.translation import Symbols, Untranslatable, exact, symbolic, translate

MOST_COORDINATES = 24
KINKS = (sp.Piecewise, sp.sign, sp.floor, sp.Min, sp.Max, sp.Abs, sp.atan2)


class Equations:
    """The equations of `model` for a flat state of `dim` coordinates, with its parameters as symbols.

    Args:
        model: its methods are traced once, and each operation is replaced by SymPy's.
        dim: the number of coordinates of the flat state, at most 24.

    Attributes:
        t, state: the symbols of time and of the flat state.
        parameters: the symbols by name. One whose value is positive is declared positive.
        field: a symbol for each entry of the field, or a function of the state if it depends on it.
        drift, noise: matrices `(dim, 1)` and `(dim, dim)` in those symbols.

    >>> import meanfield as mf
    >>> model = mf.MomentumCBO(mf.Quadratic(), beta=2, m=1, gamma1=1, gamma2=1, sigma=0.5)
    >>> equations = Equations(model, dim=2)
    >>> theta, omega = equations.state
    >>> equations.generator(omega**2).expand()
    2*F*m*omega - 2*gamma2*omega**2 - 2*m*omega*theta + m*sigma**2
    """

    @in_float64
    def __init__(self, model: Model, dim: int) -> None:
        if (dim := whole_number("dim", dim)) > MOST_COORDINATES:
            raise ValueError(f"dim must be at most {MOST_COORDINATES} for symbolic work; got {dim}.")
        self.model, self.t = model, sp.Symbol("t", nonnegative=True)
        self.state = [sp.Symbol(name, real=True) for name in coordinate_names(model.state, dim)]
        self.averages = Averages(self.state)
        self.values: dict[sp.Symbol, sp.Expr] = {}
        self._taken = {"t", "F", "J", "rho", *map(str, self.state)}
        numbers, self._rest = eqx.partition(prepare_model(model, dim), eqx.is_inexact_array)
        self._symbols = jax.tree.map_with_path(self._parameter, numbers)
        self.parameters = {str(symbol): symbol for symbol in self.values}

        fields = self._field_symbols(eqx.combine(numbers, self._rest))
        self.field = [entry for leaf in jax.tree.leaves(fields) for entry in leaf.ravel()]
        drift, noise = self._translate(_flat_coefficients, fields)
        self.drift, self.noise = sp.Matrix(drift), sp.diag(*noise) if noise.ndim == 1 else sp.Matrix(noise)

    def expression(self, function: Callable[[Any, State], ArrayLike]) -> sp.Expr | sp.Matrix:
        """The JAX function `function(model, z)` in symbols."""
        return _unwrap(self._translate(lambda model, t, z, mu: function(model, z)))

    def functional(self, monitor: Monitor) -> sp.Expr | sp.Matrix:
        """The monitor in symbols, for every law: each average becomes a symbol <g>."""
        result = _unwrap(
            self._translate(lambda model, t, z, mu: jax.tree.map(jnp.asarray, monitor(model, t, mu)))
        )
        if result.has(*self.state):
            raise Untranslatable(
                "The monitor reads the points of the law; only averages have a symbolic form."
            )
        return result

    def field_definitions(self) -> dict[sp.Expr, sp.Expr]:
        """Each entry of the field in terms of averages."""
        fields = self._translate(lambda model, t, z, mu: model.field(z, mu))
        entries = (entry for leaf in jax.tree.leaves(fields) for entry in leaf.ravel())
        return dict(zip(self.field, entries, strict=True))

    def generator(self, f: sp.Expr) -> sp.Expr:
        """L f = drift . grad f + tr(noise noise' Hess f) / 2."""
        f = symbolic(f)
        gradient, hessian = sp.Matrix([f]).jacobian(self.state), sp.hessian(f, self.state)
        return (gradient * self.drift)[0] + (self.noise * self.noise.T * hessian).trace() / 2

    def adjoint(self, density: sp.Expr) -> sp.Expr:
        """The right side of the Fokker-Planck equation, with its derivatives not yet carried out."""
        spread, x, density = self.noise * self.noise.T / 2, self.state, symbolic(density)
        transport = [-sp.Derivative(b * density, z) for b, z in zip(self.drift, x, strict=True) if b != 0]
        pairs = [pair for pair in itertools.product(range(len(x)), repeat=2) if spread[pair] != 0]
        return sp.Add(*transport, *(sp.Derivative(spread[i, j] * density, x[i], x[j]) for i, j in pairs))

    def time_derivative(self, functional: sp.Expr) -> sp.Expr:
        """d/dt of an expression in averages, along the mean-field flow.

        By Itô's formula d<g>/dt = <L g + dg/dt>. The chain rule runs through every average, also those
        inside an integrand, as in a variance.
        """
        definitions = self.field_definitions()

        def through_law(expression: sp.Expr) -> sp.Expr:
            terms = (expression.diff(average) * rate(average) for average in self.averages.within(expression))
            return expression.diff(self.t) + sum(terms)

        def rate(average: sp.Symbol) -> sp.Expr:
            integrand = self.averages.integrands[average]
            if integrand.has(*KINKS):
                raise Untranslatable(f"Itô's formula needs a smooth integrand, and {integrand} is not one.")
            return self.averages.over(
                self.state, self.generator(integrand).subs(definitions) + through_law(integrand)
            )

        return through_law(symbolic(functional))

    def at_values(self, expression: sp.Expr) -> sp.Expr:
        """`expression` with the model's own objective and parameter values."""
        if (expression := symbolic(expression)).has(OBJECTIVE):
            value = self.expression(lambda model, z: jnp.sum(objective_of(model)(position(z))))  # type: ignore[misc]
            arguments = self.state[: len(position(unflatten(self.model.state, np.zeros(len(self.state)))))]
            expression = expression.replace(OBJECTIVE, sp.Lambda(tuple(arguments), value)).doit()
        return expression.xreplace(self.values)

    def latex(self) -> list[str]:
        """The SDE, one line a coordinate, then the field and the Fokker-Planck equation."""
        lines, rho = [], sp.Symbol("rho")
        for row, x in enumerate(self.state):
            terms = [
                (self.drift[row], "t"),
                *((s, f"W_{{{k + 1}}}") for k, s in enumerate(self.noise.row(row))),
            ]
            sum_ = " + ".join(rf"{_factor(size)}\,\mathrm{{d}}{name}" for size, name in terms if size != 0)
            lines.append(rf"\mathrm{{d}}{as_latex(x)} = {sum_ or 0}")
        try:
            lines += [
                f"{as_latex(name)} = {as_latex(value)}" for name, value in self.field_definitions().items()
            ]
        except Untranslatable:
            lines.append(r"F \text{ is the model's field}")
        return [*lines, rf"\partial_t \rho = {_in_brackets(self.adjoint(rho))}"]

    def _repr_latex_(self) -> str:
        return r"$$\begin{aligned}&" + r" \\ &".join(self.latex()) + r"\end{aligned}$$"

    def _parameter(self, path: jax.tree_util.KeyPath, value: Floats) -> Symbols:
        names = [str(getattr(key, "name", getattr(key, "key", key))) for key in path]
        name = "_".join(names[-1:] if names[0] == "objective" else names)
        while name in self._taken:
            name += "_p"
        self._taken.add(name)
        symbols = np.empty(value.shape, object)
        for index in np.ndindex(value.shape):
            signs = {"positive": True} if value[index] > 0 else {"real": True}
            symbols[index] = sp.Symbol("_".join([name, *map(str, index)]), **signs)
            self.values[symbols[index]] = exact(value[index].item())
        return symbols

    def _field_symbols(self, model: Model) -> Any:
        points = unflatten(model.state, jnp.zeros((len(self.state), 2)))
        with tracing_advice():
            shapes, varies = _field_shapes(model, points)
        size = sum(leaf.size for leaf in jax.tree.leaves(shapes))
        names = iter(["F"] if size == 1 else [f"F{index}" for index in range(size)])

        def entry(_: float) -> sp.Expr:
            return (
                sp.Function(next(names), real=True)(*self.state)
                if varies
                else sp.Symbol(next(names), real=True)
            )

        return jax.tree.map(
            lambda leaf: np.array(np.frompyfunc(entry, 1, 1)(np.empty(leaf.shape)), object), shapes
        )

    def _translate(self, function: Callable[..., Any], *extra: Any) -> Any:
        def traced(numbers: Model, t: Array, flat: Array, variables: Array, *extra: Any) -> Any:
            model = eqx.combine(numbers, self._rest)
            z, *unused = (unflatten(model.state, row) for row in (flat, *variables))
            return function(
                model, t, z, AnyLaw(example=z, objective=objective_of(model), unused=unused), *extra
            )

        arrays = (np.array(symbols, object) for symbols in (self.t, self.state, self.averages.variables))
        with tracing_advice():
            return translate(traced, self._symbols, *arrays, *extra, calls=self.averages.rules)


def _field_shapes(model: Model, points: State) -> tuple[Any, bool]:
    """The shapes of the field, and whether it depends on the state."""
    varies = []

    def field(points: State) -> Any:
        mu = measure_of(model, points)
        varies.append(not unless_it_varies(lambda z: model.field(z, mu), mu.zero))
        return model.field(jax.tree.map(lambda part: part[:, 0], points), mu)

    return jax.eval_shape(field, points), varies[0]


def _flat_coefficients(model: Model, t: Array, z: State, mu: AnyLaw, field: Any) -> tuple[Array, Array]:
    drift, noise = coefficients_in_field(model, t, z, field)
    return flatten(drift), noise.matrix if isinstance(noise, MatrixNoise) else flatten(noise)


def _unwrap(result: Symbols | tuple[Symbols, ...]) -> sp.Expr | sp.Matrix:
    array = np.concatenate(result) if isinstance(result, tuple) else result
    return array.item() if array.ndim == 0 else sp.Matrix(array)


def _in_brackets(derivatives: sp.Expr) -> str:
    """LaTeX in which each derivative visibly covers its whole argument."""
    terms = []
    for term in derivatives.as_ordered_terms() if derivatives != 0 else ():
        sign, derivative = term.as_coeff_Mul()
        partials = "".join(
            rf"\partial_{{{as_latex(x)}}}" + f"^{k}" * (k != 1) for x, k in derivative.variable_count
        )
        factor = ("-" if sign < 0 else "+") + (as_latex(abs(sign)) if abs(sign) != 1 else " ")
        terms.append(rf"{factor}{partials}\left[{as_latex(derivative.expr)}\right]")
    return " ".join(terms).removeprefix("+") or "0"


def _factor(expression: sp.Expr) -> str:
    text = as_latex(expression)
    return rf"\left({text}\right)" if expression.is_Add or text.startswith("-") else text
