"""The conditions under which Itô's formula holds for averages, tested on SymPy expressions."""

import math
from collections.abc import Iterator, Sequence

import sympy as sp

JUMPS = (sp.Piecewise, sp.sign, sp.floor, sp.ceiling, sp.atan2)
KINKS = (*JUMPS, sp.Min, sp.Max, sp.Abs)
BOUNDED = (sp.sin, sp.cos, sp.tanh, sp.atan, sp.atan2, sp.erf, sp.erfc, sp.sign)


def singular_sets(f: sp.Expr, state: Sequence[sp.Symbol]) -> Iterator[sp.Expr]:
    """Functions of the state at whose zeros `f` may have a pole, or fail to have two derivatives."""
    for power in f.atoms(sp.Pow):
        base, exponent = power.args
        is_tame = exponent.is_number and exponent >= (
            0 if exponent.is_integer else 1 if base.is_nonnegative else 2
        )
        if base.has(*state) and not is_tame and not _is_positive(base):
            yield base
    yield from (x for (x,) in (log.args for log in f.atoms(sp.log)) if x.has(*state) and not _is_positive(x))
    yield from (sp.cos(tan.args[0]) for tan in f.atoms(sp.tan) if tan.has(*state))


def _is_positive(f: sp.Expr) -> bool:
    """Whether that is evident, as for 1 + x² or 2 + cos x."""
    waves = f.atoms(sp.sin, sp.cos)
    return bool(f.is_positive or (len(waves) == 1 and _is_positive_at_extremes(f, *waves)))


def _is_positive_at_extremes(f: sp.Expr, wave: sp.Expr) -> bool:
    line = f.xreplace({wave: (u := sp.Dummy())})
    return line.diff(u, 2) == 0 and all(line.subs(u, end).is_positive for end in (-1, 1))


def growth(f: sp.Expr, state: Sequence[sp.Symbol]) -> float:
    """A power p with |f| <= C (1 + |z|)^p far from the origin; infinite if none is evident."""
    if not f.has(*state) or isinstance(f, BOUNDED):
        return 0
    if f.is_Symbol:
        return 1
    if isinstance(f, sp.Piecewise):
        return max(growth(branch, state) for branch, _ in f.args)
    powers = [growth(part, state) for part in f.args]
    if isinstance(f, sp.Add | sp.Abs | sp.Max | sp.Min | sp.floor | sp.log):
        return max(powers)
    if f.is_Mul:
        return sum(powers)
    if f.is_Pow and f.exp.is_number:
        return float(f.exp) * powers[0] if f.exp > 0 else 0
    return 0 if isinstance(f, sp.exp) and (powers[0] == 0 or f.args[0].is_nonpositive) else math.inf


def is_larger_than(expression: sp.Basic, nodes: int) -> bool:
    """Whether its tree has more nodes. No more than those are visited, since shared parts can make it huge."""
    return any(count >= nodes for count, _ in enumerate(sp.preorder_traversal(expression)))
