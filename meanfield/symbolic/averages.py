"""Averages over an arbitrary law, as symbols that remember their integrands."""

import re
from collections.abc import Sequence

import numpy as np
import sympy as sp

from meanfield.exact.any_law import AVERAGE, DEEPEST_NESTING, SPREAD
from meanfield.symbolic.regularity import is_larger_than
from meanfield.symbolic.translation import Rule, Untranslatable, symbolic

OBJECTIVE = sp.Function("J", real=True)
LARGEST_INTEGRAND = 20_000


class Averages:
    """Turns <expression> into a combination of symbols <g>, one for each function g of the state alone."""

    def __init__(self, state: Sequence[sp.Symbol]) -> None:
        self.state = list(state)
        self.variables = [[sp.Dummy(x.name, real=True) for x in state] for _ in range(DEEPEST_NESTING)]
        self.integrands: dict[sp.Symbol, sp.Expr] = {}
        self.rules: dict[str, Rule] = {
            SPREAD.name: lambda z, values: values,
            AVERAGE.name: lambda z, values: np.frompyfunc(lambda value: self.over(list(z), value), 1, 1)(
                values
            ),
            "any_objective": lambda x: OBJECTIVE(*x),
        }

    def over(self, variables: Sequence[sp.Symbol], expression: sp.Expr) -> sp.Expr:
        """The average of `expression` over these variables."""
        if is_larger_than(expression, LARGEST_INTEGRAND):
            raise Untranslatable("An integrand is too long to multiply out.")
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
        while self.integrands.setdefault(symbol, integrand) != integrand:  # They are only printed alike.
            symbol = sp.Symbol(f"{symbol.name}'", real=True)
        return symbol

    def within(self, expression: sp.Expr) -> list[sp.Symbol]:
        """The averages that occur in `expression`."""
        return sorted(expression.free_symbols & self.integrands.keys(), key=str)

    def on_points(self, expression: sp.Expr, points: Sequence[Sequence[sp.Expr]]) -> sp.Expr:
        """`expression` for the law that gives equal weight to each of `points`."""

        def value(symbol: sp.Symbol) -> sp.Expr:
            integrand = self.on_points(self.integrands[symbol], points)
            return sum(integrand.subs(list(zip(self.state, point, strict=True))) for point in points) / len(
                points
            )

        return expression.xreplace({symbol: value(symbol) for symbol in self.within(expression)})


def as_latex(expression: sp.Basic) -> str:
    """A name that is a word is set upright and apart, or `pull speed` would read as nine factors."""
    words = {x: sp.latex(x) for x in symbolic(expression).atoms(sp.Symbol)}
    names = {x: re.sub(r"^([A-Za-z]{2,})(.*)", r"\\,\\mathrm{\1}\2\\,", text) for x, text in words.items()}
    return sp.latex(expression, symbol_names=names)
