"""Whether two expressions are equal: by algebra, or by a point at which they differ beyond all rounding."""

import collections
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import sympy as sp
from sympy.core.assumptions import check_assumptions

DIGITS = 60
WITNESSES = 16
SAME_WITHIN = 8
"""Coefficients that differ by so many roundings of their terms, or fewer, are the same."""

Values = Mapping[sp.Symbol, sp.Expr]


class _Undefined(ArithmeticError):
    """A point lies outside the domain of an expression."""


def vanishes(residual: sp.Expr) -> bool:
    """Whether SymPy reduces it to 0."""
    expanded = sp.expand(residual.doit())
    return bool(
        expanded == 0 or sp.expand(sp.numer(sp.together(expanded))) == 0 or sp.simplify(expanded) == 0
    )


def agree_to_rounding(left: sp.Expr, right: sp.Expr, values: Values, precision: float) -> bool:
    """Whether, multiplied out and at these values, the sides have the same terms up to rounded coefficients."""
    coefficients = collections.defaultdict(list)
    for term in (*sp.Add.make_args(sp.expand(left)), *sp.Add.make_args(sp.expand(-right))):
        for part in sp.Add.make_args(sp.expand(term.xreplace(values))):
            coefficient, rest = part.as_independent(*part.free_symbols, as_Add=False)
            coefficients[rest].append(coefficient.evalf(DIGITS))
    return all(
        all(c.is_number and c.is_finite for c in parts)
        and abs(sum(parts)) <= SAME_WITHIN * precision * sum(map(abs, parts))
        for parts in coefficients.values()
    )


def find_difference(
    left: sp.Expr,
    right: sp.Expr,
    values: Values,
    precision: float,
    rng: np.random.Generator,
    reach: Values | None = None,
) -> sp.Expr | None:
    """left - right at a rational point where that is far beyond rounding, or None if no such point is found.

    Rounding is relative to the size of the terms, so the scale of an identity does not matter. Points respect
    the assumptions on the symbols, and lie where both sides are defined.

    Args:
        values: of the symbols that are not free to vary.
        precision: the relative rounding of the constants; 0 if they are exact.
        reach: for some symbols, a bound on their modulus.
    """
    # A constant may come from a calculation in which a few digits cancelled.
    threshold = max(16 * precision, 1e-13 if precision > 1e-17 else 10.0 ** (20 - DIGITS))
    symbols = sorted((left.free_symbols | right.free_symbols) - {*values}, key=str)
    if not all(symbol.is_Symbol for symbol in symbols):
        return None
    for point in _points(symbols, reach or {}, rng):
        sizer = _Sizer({**values, **point}, is_complex=left.has(sp.I) or right.has(sp.I))
        try:
            (first, size), (second, other_size) = sizer(left), sizer(right)
        except _Undefined:
            continue
        if abs(first - second) > threshold * (size + other_size):
            return first - second
    return None


def _points(symbols: Sequence[sp.Symbol], reach: Values, rng: np.random.Generator) -> Iterator[Values]:
    """Mostly near the origin. Every other one is positive, for the sake of roots and logarithms."""
    for attempt in range(WITNESSES if symbols else 1):
        point = {}
        for symbol in symbols:
            scale = reach.get(symbol, 32 if attempt > 11 else sp.Rational(3, 2))
            sizes = rng.integers(1, 12 if symbol.is_integer else 97, 20).tolist()
            signs = [1] * 10 * (attempt % 2) + rng.choice([-1, 1], 20).tolist()
            candidates = (
                sp.Integer(sign * size) * (1 if symbol.is_integer else scale / sp.Integer(97))
                for sign, size in zip(signs, sizes, strict=False)
            )
            point[symbol] = next((x for x in candidates if check_assumptions(x, against=symbol)), sp.nan)
        yield point


class _Sizer:
    """Evaluates expressions at one point, with the size of their terms: sum_k |x_k d/dx_k| over all numbers x_k."""

    def __init__(self, point: Values, is_complex: bool) -> None:
        self.point, self.is_complex = point, is_complex
        self.known: dict[sp.Expr, tuple[sp.Expr, sp.Expr]] = {}

    def __call__(self, expression: sp.Expr) -> tuple[sp.Expr, sp.Expr]:
        if expression not in self.known:
            value, size = self._evaluate(expression)
            is_defined = value.is_number and value.is_finite and (self.is_complex or value.is_real)
            if not (is_defined and size.is_comparable):
                raise _Undefined
            self.known[expression] = value, size
        return self.known[expression]

    def _evaluate(self, expression: sp.Expr) -> tuple[sp.Expr, sp.Expr]:
        if isinstance(expression, sp.Piecewise):
            try:
                return self(next(branch for branch, test in expression.args if test.subs(self.point)))
            except (StopIteration, TypeError):
                raise _Undefined from None
        is_formula = isinstance(expression, sp.Add | sp.Mul | sp.Pow | sp.Function | sp.Max | sp.Min)
        if not (is_formula and all(isinstance(part, sp.Expr) for part in expression.args)):
            value = expression.subs(self.point).doit().evalf(DIGITS)
            return value, abs(value)
        arguments, sizes = zip(*map(self, expression.args), strict=True)
        if expression.is_Add or expression.is_Mul:
            return expression.func(*arguments).evalf(DIGITS), expression.func(*sizes)
        # Whole numbers stay exact, since they may be exponents, orders or indices.
        exact = [
            part.xreplace(self.point) if part.is_integer or part.is_Atom else x
            for part, x in zip(expression.args, arguments, strict=True)
        ]
        value, step = expression.func(*exact).evalf(DIGITS), sp.Float(10, DIGITS) ** -25
        size = abs(value)
        for k in range(len(exact)):
            if not exact[k].is_Integer:
                moved = expression.func(*exact[:k], arguments[k] + step * sizes[k], *exact[k + 1 :])
                size += abs(moved.evalf(DIGITS) - value) / step
        return value, size
