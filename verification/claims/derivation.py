"""Claims that symbolic calculation settles."""

import dataclasses
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from verification.claims.quantities import Quantity, monitor_for, name_of
from verification.core.claim import Claim, Setting
from verification.core.finding import Evidence, Verdict

WITNESSES = 12


def vanishes(residual: Any) -> bool:
    import sympy as sp

    expanded = sp.expand(residual.doit())
    return bool(
        expanded == 0 or sp.expand(sp.numer(sp.together(expanded))) == 0 or sp.simplify(expanded) == 0
    )


def _without_floats(expression: Any) -> Any:
    import sympy as sp

    from meanfield.symbolic.translation import exact

    return expression.xreplace({number: exact(float(number)) for number in expression.atoms(sp.Float)})


def _rationals(rng: np.random.Generator, count: int) -> list[Any]:
    import sympy as sp

    return [sp.Rational(int(k), 8) for k in rng.integers(1, 12, count)]


def _witness(residual: Callable[[], Any], rng: np.random.Generator) -> float | None:
    """A real value that is not zero, which `residual()` takes at rational points that respect its symbols."""
    for _ in range(WITNESSES):
        expression = residual().doit()
        symbols = sorted(expression.free_symbols, key=str)
        signs = [
            1 if s.is_nonnegative else -1 if s.is_nonpositive else int(rng.choice([-1, 1])) for s in symbols
        ]
        sizes = [
            size * 8 if s.is_integer else size
            for s, size in zip(symbols, _rationals(rng, len(symbols)), strict=True)
        ]
        point = {s: sign * size for s, sign, size in zip(symbols, signs, sizes, strict=True)}
        value = expression.subs(point).evalf(40)
        # Constants that were computed in floating point leave a residue that refutes nothing.
        if value.is_number and value.is_finite and value.is_real and abs(value) > 1e-10:
            return float(value)
    return None


def _verdict(derived: bool, witness: float | None, where: str) -> Evidence:
    if derived:
        return Evidence("symbolic", Verdict.DERIVED, f"The two sides are equal {where}.")
    if witness is None:
        return Evidence(
            "symbolic",
            Verdict.INCONCLUSIVE,
            f"The sides agree at sample points, but SymPy cannot equate them {where}.",
        )
    summary = f"The two sides differ by {witness:.4g} at a rational point {where}."
    return Evidence("symbolic", Verdict.REFUTED, summary, {"difference": witness})


def _listed(dims: Iterable[int]) -> str:
    return ", ".join(map(str, dims))


@dataclasses.dataclass
class Derivation(Claim):
    """`identities(dim)` gives pairs `(lhs, rhs)` of SymPy expressions that are equal, for each of `dims`."""

    identities: Callable[[int], Iterable[tuple[Any, Any]]]
    dims: Sequence[int] = (1, 2, 3)

    def evidence(self, setting: Setting) -> list[Evidence]:
        import sympy as sp

        residuals = [
            (dim, _without_floats(sp.Add(lhs, -rhs)))
            for dim in self.dims
            for lhs, rhs in self.identities(dim)
        ]
        if not residuals:
            raise ValueError("identities gave no pair (lhs, rhs) to compare.")
        rng = np.random.default_rng(setting.seed)
        for dim, residual in residuals:
            # A witness is much cheaper than a simplification that fails.
            witness = None if sp.expand(residual) == 0 else _witness(residual.doit, rng)
            if witness is not None or not vanishes(residual):
                return [_verdict(False, witness, f"in dimension {dim}")]
        return [_verdict(True, None, f"in dimensions {_listed(self.dims)}")]


@dataclasses.dataclass
class ItoIdentity(Claim):
    """d/dt functional = rate along the mean-field flow, for every law whose averages exist.

    Both are monitors or their names, and the rate may be a number.
    The left side comes from the model's code by Itô's formula and the chain rule through
    the law. `dims` counts the coordinates of the flat state; by default it is that of the law.
    """

    functional: Quantity
    rate: Quantity | float
    dims: Sequence[int] = ()

    def describe(self) -> str:
        return f"d/dt {name_of(self.functional)} = {name_of(self.rate)}"

    def needs(self) -> tuple[str, ...]:
        return ("model",) if self.dims else ("model", "law")

    def evidence(self, setting: Setting) -> list[Evidence]:
        from meanfield.symbolic import Untranslatable

        dims, scope = self.dims or (setting.law.dim,), "all parameter values of the same signs"
        for dim in dims:
            try:
                general, evidence = self._in_dimension(dim, setting)
            except Untranslatable as error:
                return [Evidence("symbolic", Verdict.INCONCLUSIVE, str(error))]
            if evidence:
                return [evidence]
            scope = scope if general else "these parameter values"
        return [_verdict(True, None, f"for every law and {scope}, with {_listed(dims)} state coordinates")]

    def _in_dimension(self, dim: int, setting: Setting) -> tuple[bool, Evidence | None]:
        """Whether the identity holds for all parameters, and the evidence if it does not hold for these."""
        import sympy as sp

        from meanfield.symbolic import Equations

        equations, rng = Equations(setting.model, dim), np.random.default_rng(setting.seed)
        values = sp.flatten([equations.functional(monitor_for(self.functional, setting.model))])
        if isinstance(self.rate, int | float):
            rates = [_without_floats(sp.Float(self.rate))] * len(values)
        else:
            rates = sp.flatten([equations.functional(monitor_for(self.rate, setting.model))])
        if len(rates) != len(values):
            raise ValueError(f"functional has {len(values)} entries and rate has {len(rates)}.")
        general = True
        for value, rate in zip(values, rates, strict=True):
            residual = equations.time_derivative(value) - rate
            if sp.expand(residual) == 0:
                continue

            def on_a_law(residual: Any = residual) -> Any:
                points = [[x - sp.Rational(2, 3) for x in _rationals(rng, dim)] for _ in range(3)]
                return equations.at_values(equations.averages.on_points(residual, points))

            witness = _witness(on_a_law, rng)
            if witness is None and vanishes(residual):
                continue
            general = False
            if witness is not None or not vanishes(equations.at_values(residual)):
                return False, _verdict(False, witness, f"for a three-point law with {dim} state coordinates")
        return general, None
