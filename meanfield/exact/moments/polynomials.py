"""Sparse polynomials whose coefficients remember how much cancelled in them."""

from collections.abc import Iterable, Iterator

Monomial = tuple[int, ...]
"""The numbers of its variables, sorted, each as often as its power. Those that vary with the state are negative."""
Term = tuple[Monomial, float, float]
"""A monomial, its coefficient, and the sum of the moduli of what was added up to give that coefficient."""


class Polynomial:
    """A sum of terms, or else something that is no polynomial, for the reason `obstacle`.

    An obstacle spreads to whatever is computed from it, like NaN, and matters only if that is needed.

    >>> x, one = Polynomial.variable(0), Polynomial.constant(1)
    >>> list((x + one) * (x - one))
    [((0, 0), 1.0, 1.0), ((), -1.0, 1.0)]
    """

    __slots__ = ("obstacle", "terms")

    def __init__(self, terms: Iterable[Term] = (), obstacle: str | None = None) -> None:
        merged: dict[Monomial, tuple[float, float]] = {}
        for monomial, coefficient, size in terms:
            known = merged.get(monomial)
            merged[monomial] = (
                (coefficient, size) if known is None else (known[0] + coefficient, known[1] + size)
            )
        self.terms = tuple((monomial, c, size) for monomial, (c, size) in merged.items() if c)
        self.obstacle = obstacle

    @classmethod
    def constant(cls, value: float) -> "Polynomial":
        return cls([((), float(value), abs(float(value)))])

    @classmethod
    def variable(cls, *numbers: int) -> "Polynomial":
        """The product of these variables."""
        return cls([(tuple(sorted(numbers)), 1.0, 1.0)])

    @classmethod
    def sum(cls, parts: Iterable["Polynomial"]) -> "Polynomial":
        parts = list(parts)
        return first_obstacle(parts) or cls(term for part in parts for term in part.terms)

    @property
    def is_constant(self) -> bool:
        return self.obstacle is None and not any(monomial for monomial, _, _ in self.terms)

    @property
    def value(self) -> float:
        """Of a constant."""
        return self.terms[0][1] if self.terms else 0.0

    @property
    def varies_with_state(self) -> bool:
        return any(monomial and monomial[0] < 0 for monomial, _, _ in self.terms)

    @property
    def variables(self) -> set[int]:
        return {variable for monomial, _, _ in self.terms for variable in monomial}

    def __iter__(self) -> Iterator[Term]:
        return iter(self.terms)

    def __add__(self, other: "Polynomial") -> "Polynomial":
        return Polynomial.sum((self, other))

    def __sub__(self, other: "Polynomial") -> "Polynomial":
        return self + other.scaled(-1)

    def scaled(self, factor: float) -> "Polynomial":
        if self.obstacle and factor:
            return self
        return Polynomial((monomial, factor * c, abs(factor) * size) for monomial, c, size in self.terms)

    def __mul__(self, other: "Polynomial") -> "Polynomial":
        if self.obstacle or other.obstacle:
            blocked, rest = (self, other) if self.obstacle else (other, self)
            return blocked if rest.terms or rest.obstacle else rest
        return Polynomial(
            (tuple(sorted(first + second)), a * b, size * other_size)
            for first, a, size in self.terms
            for second, b, other_size in other.terms
        )


def first_obstacle(polynomials: Iterable[Polynomial]) -> Polynomial | None:
    return next((polynomial for polynomial in polynomials if polynomial.obstacle), None)


def without(monomial: Monomial, variable: int) -> Monomial:
    """The monomial with one power less of a variable that it holds."""
    place = monomial.index(variable)
    return monomial[:place] + monomial[place + 1 :]
