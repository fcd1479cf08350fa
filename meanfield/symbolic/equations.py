"""A model's SDE, generator and Fokker-Planck equation, read off its code."""

import contextlib
import copy
import functools
import itertools
from collections.abc import Callable

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import sympy as sp
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import PyTree

from meanfield.core.model import Field, Model, members_of, objective_of, prepare_model, probe_at, space_of
from meanfield.core.state import State, position, unflatten
from meanfield.core.terms import CovarianceNoise, Diffusion, Drift, Jet
from meanfield.exact.any_law import INTERPRETED, AnyLaw, FlatTerms
from meanfield.monitors import Monitor
from meanfield.runtime.arguments import Floats, whole_number
from meanfield.runtime.errors import NoExactFlow
from meanfield.runtime.precision import in_float64
from meanfield.runtime.structure import join, structures_in
from meanfield.runtime.tracing import tracing_advice
from meanfield.symbolic.averages import OBJECTIVE, Averages, as_latex
from meanfield.symbolic.comparison import vanishes
from meanfield.symbolic.constants import Constants, exact
from meanfield.symbolic.pairs import Across, outermost
from meanfield.symbolic.regularity import JUMPS, KINKS, is_larger_than, singular_sets
from meanfield.symbolic.translation import Symbols, Untranslatable, symbolic, translate

MOST_COORDINATES = 24
MOST_PARAMETERS = 1500
LARGEST_SHOWN = 600
"""A longer formula, counted in symbols and operations, is shown by a letter."""


class Equations:
    """The equations of `model` for a flat state of `dim` coordinates, with its parameters as symbols.

    Args:
        model: its methods are traced once, and each operation is replaced by SymPy's.
        dim: the number of coordinates of the flat state, at most 24.
        constants: reads the numbers in its code; by default as exact ones.
        pairs: whether to keep averages of a kernel that couples two states and does not separate, or refuse them.

    Attributes:
        t, state: the symbols of time and of the flat state.
        parameters: the symbols by name. One whose value is positive is declared positive.
        field: a symbol for each entry of the field, or a function of the state if it depends on it.
        drift, noise, common_noise: matrices with `dim` rows in those symbols. The last may have no columns.
        jumps: for each kind of jump, its rate, and its target in terms of the standard normal `marks`.
        periods: the period of each coordinate, or None.
        needs_values: whether a `time_derivative` held only for the model's own parameter values.

    >>> import meanfield as mf
    >>> model = mf.MomentumCBO(mf.Quadratic(), beta=2, m=1, gamma1=1, gamma2=1, sigma=0.5)
    >>> equations = Equations(model, dim=2)
    >>> theta, omega = equations.state
    >>> equations.generator(omega**2).expand()
    2*F*m*omega - 2*gamma2*omega**2 - 2*m*omega*theta + m*sigma**2
    """

    @in_float64
    def __init__(
        self, model: Model, dim: int, constants: Constants | None = None, pairs: bool = False
    ) -> None:
        if (dim := whole_number("dim", dim)) > MOST_COORDINATES:
            raise ValueError(f"dim must be at most {MOST_COORDINATES} for symbolic work; got {dim}.")
        traced = prepare_model(model, dim, INTERPRETED, "Symbolic calculation", Untranslatable)
        self.model, self.t, space = model, sp.Symbol("t", nonnegative=True), space_of(model, dim)
        self.state = [sp.Symbol(name, real=True) for name in space.names]
        self.marks = [sp.Dummy(f"xi_{index}" if dim > 1 else "xi", real=True) for index in range(dim)]
        self.averages, self.constants = Averages(self.state, pairs), constants or Constants()
        self.values: dict[sp.Symbol, sp.Expr] = {}
        self._taken = {"t", "F", "J", "rho", *map(str, self.state)}
        numbers, self._rest = eqx.partition(traced, eqx.is_inexact_array)
        if (count := sum(leaf.size for leaf in jax.tree.leaves(numbers))) > MOST_PARAMETERS:
            raise Untranslatable(
                f"The model holds {count:,} numbers; symbolic work takes at most {MOST_PARAMETERS:,}."
            )
        self.periods = [period and exact(period) for period in space.periods]
        self.needs_values = False
        self._symbols = jax.tree.map_with_path(self._parameter, numbers)
        self.parameters = {str(symbol): symbol for symbol in self.values}

        fields = self._field_symbols(eqx.combine(numbers, self._rest))
        self.field = [entry for leaf in jax.tree.leaves(fields) for entry in leaf.ravel()]
        terms = self._translate(_flat_terms, fields, np.array(self.marks, object))
        self.drift, self.common_noise = sp.Matrix(terms.drift), _as_matrix(terms.common, dim)
        self.jumps = [
            (rate.item(), sp.Matrix(to)) for rate, to in zip(terms.rates, terms.targets, strict=True)
        ]
        self._own_covariance = None if terms.covariance is None else sp.Matrix(terms.covariance)
        if terms.noise is not None:
            self.noise = _as_matrix(terms.noise, dim)

    @functools.cached_property
    def noise(self) -> sp.Matrix:
        """Where the model gives only a covariance, a factor of it, which no calculation needs."""
        given = self.covariance - self.common_noise * self.common_noise.T
        return ((given + given.T) / 2).cholesky(hermitian=False)

    @property
    def covariance(self) -> sp.Matrix:
        """That of all the noise on one particle in unit time, the common noise included."""
        own = self.noise * self.noise.T if self._own_covariance is None else self._own_covariance
        return own + self.common_noise * self.common_noise.T

    def expression(self, function: Callable[..., ArrayLike]) -> sp.Expr | sp.Matrix:
        """The JAX function `function(model, z)` in symbols."""
        return _unwrap(self._translate(lambda model, t, z, mu: function(model, z)))

    def functional(self, monitor: Monitor) -> sp.Expr | sp.Matrix:
        """The monitor in symbols, for every law: each average becomes a symbol <g>."""
        return _unwrap(
            self._translate(lambda model, t, z, mu: jax.tree.map(jnp.asarray, monitor(model, t, mu)))
        )

    def field_definitions(self) -> dict[sp.Expr, sp.Expr]:
        """Each entry of the field in terms of averages."""
        fields = self._translate(lambda model, t, z, mu: model.field(z, mu))
        entries = (entry for leaf in jax.tree.leaves(fields) for entry in leaf.ravel())
        return dict(zip(self.field, entries, strict=True))

    def generator(self, f: sp.Expr) -> sp.Expr:
        """L f = drift . grad f + tr(covariance Hess f) / 2 + the sum over the jumps of rate (E f(target) - f)."""
        f = symbolic(f)
        gradient = np.array([f.diff(x) for x in self.state], object)
        jet = Jet(sp.Lambda(tuple(self.state), f), gradient, np.array(sp.hessian(f, self.state)))  # type: ignore[arg-type]
        terms = Drift(np.array(self.drift).ravel()), Diffusion(CovarianceNoise(np.array(self.covariance)))  # type: ignore[arg-type]
        jumps = (rate * (self._over_marks(jet.f(*target)) - f) for rate, target in self.jumps)
        return sp.Add(*(term.generator(jet) for term in terms), *jumps)

    def _over_marks(self, f: sp.Expr) -> sp.Expr:
        for mark in f.free_symbols.intersection(self.marks):
            if (polynomial := f.as_poly(mark)) is None:
                raise Untranslatable(f"The average of {f} over the mark of a jump needs a polynomial in it.")
            f = sp.Add(*(c * sp.factorial2(k - 1) for (k,), c in polynomial.terms() if k % 2 == 0))
        return f

    def adjoint(self, density: sp.Expr) -> sp.Expr:
        """The right side of the Fokker-Planck equation, with its derivatives not yet carried out."""
        if self.jumps or self.common_noise.cols:
            raise Untranslatable(
                "With jumps or common noise the law obeys no deterministic differential equation."
            )
        spread, x, density = self.covariance / 2, self.state, symbolic(density)
        transport = [-sp.Derivative(b * density, z) for b, z in zip(self.drift, x, strict=True) if b != 0]
        pairs = [pair for pair in itertools.product(range(len(x)), repeat=2) if spread[pair] != 0]
        return sp.Add(*transport, *(sp.Derivative(spread[i, j] * density, x[i], x[j]) for i, j in pairs))

    def time_derivative(self, functional: sp.Expr) -> sp.Expr:
        """d/dt of an expression in averages, along the mean-field flow.

        By Itô's formula d<g>/dt = <L g + dg/dt>. The chain rule runs through every average, also those
        inside an integrand, as in a variance, and through each partner of a double average. A common noise makes
        the averages random: the result is then the drift of the expression, whose expectation is the derivative of
        the expression's expectation.

        Raises:
            Untranslatable: if an integrand has a kink, a singularity that particles may reach, or on a circle
                not the circle's period; or if the expression jumps.
        """
        definitions = self.field_definitions()

        columns = [self.common_noise.col(k).subs(definitions) for k in range(self.common_noise.cols)]

        def along(column: sp.Matrix, g: sp.Expr) -> sp.Expr:
            return sp.Add(*(size * g.diff(x) for size, x in zip(column, self.state, strict=True)))

        def volatility(expression: sp.Expr, column: sp.Matrix) -> sp.Expr:
            """The factor of one common dW in the change of `expression` through the law."""
            total = sp.Integer(0)
            for average in self.averages.within(expression):
                g = self.averages.integrands[average]
                total += expression.diff(average) * self.averages.over(
                    self.state, along(column, g) + volatility(g, column)
                )
            return total

        def through_law(expression: sp.Expr) -> sp.Expr:
            if expression.has(*JUMPS) or (columns and expression.has(*KINKS)):
                raise Untranslatable(f"{expression} may jump or has a kink, and then has no derivative.")
            if columns and expression.has(Across):
                raise Untranslatable("Under common noise, a double average must separate into single ones.")
            letters = {each: sp.Dummy(real=True) for each in outermost(expression)}
            expression = expression.xreplace(letters)
            terms = [
                expression.diff(self.t),
                *(expression.diff(x) * across(each) for each, x in letters.items()),
            ]
            for average in self.averages.within(expression):
                slope = expression.diff(average)
                terms += [
                    slope * rate(self.averages.integrands[average]),
                    *(volatility(slope, c) * volatility(average, c) / 2 for c in columns),
                ]
            return sp.Add(*terms).xreplace({x: each for each, x in letters.items()})

        def across(average: Across) -> sp.Expr:
            """The partner moves, while the state that the average depends on is held."""
            held = dict(zip(self.state, self.averages.new_state(), strict=True))
            return rate(average.xreplace(held).at(self.state)).xreplace({y: x for x, y in held.items()})

        def rate(g: sp.Expr) -> sp.Expr:
            self._require_smooth(self.with_objective(g), definitions)
            mixed = (along(column, volatility(g, column)) for column in columns)
            return self.averages.over(
                self.state, sp.Add(self.generator(g).subs(definitions), through_law(g), *mixed)
            )

        return through_law(symbolic(functional))

    def _require_smooth(self, g: sp.Expr, definitions: dict[sp.Expr, sp.Expr]) -> None:
        if g.has(*KINKS):
            raise Untranslatable(f"Itô's formula needs a smooth integrand, and {g} is not one.")
        for b in singular_sets(g, self.state):
            if b.has(Across, *self.averages.coordinates.difference(self.state)):
                raise Untranslatable(
                    f"Itô's formula fails for a kernel that may be singular, here where {b} = 0."
                )
            # The zeros of b are never reached if its drift and noise vanish with it, as for a geometric motion.
            slope = sp.Matrix([b]).jacobian(self.state)
            changes = [self.generator(b), (slope * self.covariance * slope.T)[0] / b]
            ratios = [sp.cancel(change.subs(definitions) / b) for change in changes]
            if self.jumps or any(list(singular_sets(ratio, self.state)) for ratio in ratios):
                raise Untranslatable(f"Itô's formula fails for {g} if particles reach {b} = 0, and they may.")
        for x, period in zip(self.state, self.periods, strict=True):
            if period and not vanishes(gap := g.subs(x, x + period) - g):
                if not vanishes(self.at_values(gap)):
                    raise Untranslatable(
                        f"{x} lies on a circle of length {period}, where {g} jumps, so Itô's formula fails for it."
                    )
                self.needs_values = True

    def with_objective(self, expression: sp.Expr) -> sp.Expr:
        """`expression` with the model's own objective in the place of J."""
        if not (expression := symbolic(expression)).has(OBJECTIVE):
            return expression
        value = self.expression(lambda model, z: jnp.sum(objective_of(model)(position(z))))  # type: ignore[misc]
        arguments = self.state[: len(position(unflatten(self.model.state, np.zeros(len(self.state)))))]
        return expression.replace(OBJECTIVE, sp.Lambda(tuple(arguments), value)).doit()

    def at_values(self, expression: sp.Expr) -> sp.Expr:
        """`expression` with the model's own objective and parameter values."""
        return self.with_objective(expression).xreplace(self.values | self.constants.values)

    def latex(self) -> list[str]:
        """The SDE, one line a coordinate, then the field and the Fokker-Planck equation.

        A coefficient that is too long to read, such as a sum over data, is shown by a letter.
        """
        shown, lines = copy.copy(self), []
        shown.drift = self._abridge(self.drift, "b")
        if self._own_covariance is None:
            shown.noise = self._abridge(self.noise, "sigma")
        else:
            shown._own_covariance = self._abridge(self._own_covariance, "a")
            shown.noise = sp.Matrix(*self.covariance.shape, lambda i, j: sp.Symbol(f"sigma_{i}{j}"))
        common = self._abridge(self.common_noise, "tau")
        for row, x in enumerate(self.state):
            terms = [
                (shown.drift[row], "t"),
                *((s, f"W_{{{k + 1}}}") for k, s in enumerate(shown.noise.row(row))),
                *((s, f"W^0_{{{k + 1}}}") for k, s in enumerate(common.row(row))),
                *((target[row] - x, f"N_{{{k + 1}}}") for k, (_, target) in enumerate(self.jumps)),
            ]
            sum_ = " + ".join(rf"{_factor(size)}\,\mathrm{{d}}{name}" for size, name in terms if size != 0)
            lines.append(rf"\mathrm{{d}}{as_latex(x)} = {sum_ or 0}")
        if shown._own_covariance is not None:
            lines.append(rf"\sigma \sigma^\top = {as_latex(shown._own_covariance)}")
        lines += [
            rf"N_{{{k + 1}}} \text{{ has the rate }} {as_latex(rate)}"
            for k, (rate, _) in enumerate(self.jumps)
        ]
        lines += self._field_lines()
        if not (self.jumps or common.cols or "" not in members_of(self.model)):
            lines.append(rf"\partial_t \rho = {_in_brackets(shown.adjoint(sp.Symbol('rho')))}")
        return lines

    def _abridge(self, matrix: sp.Matrix, letter: str) -> sp.Matrix:
        def entry(i: int, j: int) -> sp.Expr:
            name = sp.Function(f"{letter}_{i}" + f"{j}" * (matrix.cols > 1))
            return name(self.t, *self.state) if is_larger_than(matrix[i, j], LARGEST_SHOWN) else matrix[i, j]

        return sp.Matrix(*matrix.shape, entry)

    def _field_lines(self) -> list[str]:
        with contextlib.suppress(Untranslatable):
            definitions = self.field_definitions()
            if not any(is_larger_than(value, LARGEST_SHOWN) for value in definitions.values()):
                return [f"{as_latex(name)} = {as_latex(value)}" for name, value in definitions.items()]
        return [r"F \text{ is the model's field}"]

    def _repr_latex_(self) -> str:
        return r"$$\begin{aligned}&" + r" \\ &".join(self.latex()) + r"\end{aligned}$$"

    def _parameter(self, path: jax.tree_util.KeyPath, value: Floats) -> Symbols:
        names = [str(getattr(key, "name", getattr(key, "key", key))) for key in path]
        names = names[names[0] == "_members" :]
        name = "_".join(names[-1:] if names[0] == "objective" else names)
        while name in self._taken:
            name += "_p"
        self._taken.add(name)
        symbols = np.empty(self.constants.note(value).shape, object)
        for index in np.ndindex(value.shape):
            signs = {"positive": True} if value[index] > 0 else {"real": True}
            symbols[index] = sp.Symbol("_".join([name, *map(str, index)]), **signs)
            self.values[symbols[index]] = exact(value[index].item())
        return symbols

    def _field_symbols(self, model: Model) -> Field:
        def field(flat: Array) -> Field:
            return model.field(unflatten(model.state, flat), probe_at(model, jnp.zeros(len(flat)))[1])

        with tracing_advice():
            program, shapes = jax.make_jaxpr(field, return_shape=True)(np.zeros(len(self.state)))
        varies = join(structures_in(program)).degree > 0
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

    def _translate(self, function: Callable[..., PyTree], *extra: PyTree) -> PyTree:
        """`function(model, t, z, mu, *extra)` in symbols."""

        def traced(numbers: Model, t: Array, flat: Array, variables: Array, *extra: PyTree) -> PyTree:
            model = eqx.combine(numbers, self._rest)
            return function(model, t, unflatten(model.state, flat), AnyLaw.of(model, variables), *extra)

        arrays = (np.array(symbols, object) for symbols in (self.t, self.state, self.averages.variables))
        try:
            with tracing_advice():
                return translate(
                    traced,
                    self._symbols,
                    *arrays,
                    *extra,
                    calls=self.averages.rules,
                    constants=self.constants,
                )
        except NoExactFlow as error:
            raise Untranslatable(str(error)) from None


def _flat_terms(model: Model, t: Array, z: State, mu: AnyLaw, field: Field, mark: Array) -> FlatTerms:
    return FlatTerms.of(model, t, z, field, mark)


def _as_matrix(amplitude: Symbols | None, dim: int) -> sp.Matrix:
    if amplitude is None:
        return sp.zeros(dim, 0)
    return sp.diag(*amplitude) if amplitude.ndim == 1 else sp.Matrix(amplitude)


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
