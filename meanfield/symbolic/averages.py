"""Averages over an arbitrary law, as symbols that remember their integrands."""

import dataclasses
import re
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import sympy as sp
from jax import Array

from meanfield.core.measure import Measure
from meanfield.core.state import State, flatten, position
from meanfield.symbolic.translation import Untranslatable, symbolic

DEEPEST_NESTING = 3
OBJECTIVE = sp.Function("J", real=True)


# The translation recognises these two by name and never runs them.
@jax.jit
def average_over(variable: Array, integrand: Array) -> Array:
    return integrand


@jax.jit
def any_objective(x: Array) -> Array:
    return x[0]


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class AnyLaw(Measure):
    """Stands for every law while a function is traced. `unused` holds free integration variables."""

    example: State
    unused: list[State]
    of_position: bool = False
    log_weight: Callable[[State], Array] | None = None

    @property
    def zero(self) -> State:
        return jax.tree.map(jnp.zeros_like, self._seen(self.example))

    def _seen(self, z: State) -> State:
        return position(z) if self.of_position else z

    def _integral(self, f: Callable[[State], Any]) -> Any:
        """The average of a function of the whole state, before any reweighting."""
        if not self.unused:
            raise Untranslatable(f"Averages are nested more than {DEEPEST_NESTING} deep.")
        z = self.unused.pop()
        values = f(z)
        self.unused.append(z)
        return jax.tree.map(lambda value: average_over(flatten(z), 1.0 * value), values)

    def _mean(self, f: Callable[[State], Any] | None) -> Any:
        def values(z: State) -> Any:
            return self._seen(z) if f is None else f(self._seen(z))

        if (log_weight := self.log_weight) is None:
            return self._integral(values)
        sums = self._integral(lambda z: jax.tree.map(lambda value: jnp.exp(log_weight(z)) * value, values(z)))
        return jax.tree.map(lambda total: total / self._integral(lambda z: jnp.exp(log_weight(z))), sums)

    def _positions(self) -> "AnyLaw":
        return dataclasses.replace(self, of_position=True)

    def _gibbs(self, beta: Array | float) -> "AnyLaw":
        return self._tilted(any_objective, beta)

    def _tilted(self, potential: Callable[[State], Array], beta: Array | float) -> "AnyLaw":
        def log_weight(z: State) -> Array:
            own = -beta * potential(self._seen(z))
            return own if self.log_weight is None else own + self.log_weight(z)

        first, second = self._integral(lambda z: (jnp.exp(log_weight(z)), jnp.exp(2 * log_weight(z))))
        return dataclasses.replace(self, log_weight=log_weight, effective_share=first**2 / second)


class Averages:
    """Turns <expression> into a combination of symbols <g>, one for each function g of the state alone."""

    def __init__(self, state: Sequence[sp.Symbol]) -> None:
        self.state = list(state)
        self.variables = [[sp.Dummy(x.name, real=True) for x in state] for _ in range(DEEPEST_NESTING)]
        self.integrands: dict[sp.Symbol, sp.Expr] = {}
        self.rules: dict[str, Callable[..., Any]] = {
            "average_over": lambda z, values: np.frompyfunc(lambda value: self.over(list(z), value), 1, 1)(
                values
            ),
            "any_objective": lambda x: OBJECTIVE(*x),
        }

    def over(self, variables: Sequence[sp.Symbol], expression: sp.Expr) -> sp.Expr:
        total = sp.Integer(0)
        expanded = sp.expand(sp.expand_trig(expression), power_exp=False)
        for term in sp.Add.make_args(expanded):
            constant, integrand = term.as_independent(*variables, as_Add=False)
            if integrand.free_symbols & ({*self.state, *np.ravel(self.variables)} - {*variables}):
                raise Untranslatable(f"The average of {integrand} couples two states and does not separate.")
            total += constant * self._symbol(
                integrand.xreplace(dict(zip(variables, self.state, strict=True)))
            )
        return total

    def _symbol(self, integrand: sp.Expr) -> sp.Expr:
        if integrand == 1:
            return integrand
        symbol = sp.Symbol(rf"\langle {as_latex(integrand)} \rangle", real=True)
        self.integrands[symbol] = integrand
        return symbol

    def within(self, expression: sp.Expr) -> list[sp.Symbol]:
        return sorted(expression.free_symbols & self.integrands.keys(), key=str)

    def on_points(self, expression: sp.Expr, points: Sequence[Sequence[Any]]) -> sp.Expr:
        """`expression` for the law that gives equal weight to each of `points`."""

        def value(symbol: sp.Symbol) -> sp.Expr:
            integrand = self.on_points(self.integrands[symbol], points)
            return sum(integrand.subs(list(zip(self.state, point, strict=True))) for point in points) / len(
                points
            )

        return expression.xreplace({symbol: value(symbol) for symbol in self.within(expression)})


def as_latex(expression: Any) -> str:
    """A name that is a word is set upright and apart, or `pull speed` would read as nine factors."""
    words = {x: sp.latex(x) for x in symbolic(expression).atoms(sp.Symbol)}
    names = {x: re.sub(r"^([A-Za-z]{2,})(.*)", r"\\,\\mathrm{\1}\2\\,", text) for x, text in words.items()}
    return sp.latex(expression, symbol_names=names)
