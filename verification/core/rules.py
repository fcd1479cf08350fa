"""The rules that turn an interval into a verdict. Each takes the gap: measured minus claimed."""

import numpy as np

from meanfield.runtime.arguments import Floats
from verification.core.finding import Verdict
from verification.core.readings import Compared, Relation
from verification.statistics.intervals import Estimate, Numbers

RESOLUTION = 0.05
"""An inequality is supported when no violation shows and none above this share of its size could hide."""
ROUNDING = 1e-9


def equals(gap: Estimate, tolerance: Numbers) -> Verdict:
    """Supported if every interval lies within ±tolerance, and refuted if one lies outside."""
    return below(gap.centred_at(np.abs(gap.value)), tolerance)


def below(gap: Estimate, tolerance: Numbers) -> Verdict:
    """The one-sided form of `equals`."""
    if np.any(gap.low > tolerance):
        return Verdict.REFUTED
    return Verdict.SUPPORTED if np.all(gap.high <= tolerance) else Verdict.INCONCLUSIVE


def at_most(gap: Estimate, size: Numbers, tolerance: Numbers = 0.0) -> Verdict:
    """A tight bound lies inside its interval at any budget, so support asks only that the interval be narrow."""
    if below(gap, tolerance + ROUNDING * size) == Verdict.REFUTED:
        return Verdict.REFUTED
    return below(gap, tolerance + RESOLUTION * size)


def compare(
    x: Floats, measured: Estimate, gap: Estimate, relation: Relation, tolerance: Numbers = 0.0
) -> Compared:
    """Judge entries `(len(x), k)` together, and pick the one that decides. `tolerance` is absolute."""
    claimed = measured.value - gap.value
    size = np.maximum(np.abs(measured.value), np.abs(claimed))
    sign = {"at_most": 1, "at_least": -1, "equals": np.sign(gap.value)}[relation]
    over = gap.centred_at(sign * gap.value)
    verdict = (
        below(over, tolerance + ROUNDING * size) if relation == "equals" else at_most(over, size, tolerance)
    )
    scores = ((over.low if verdict == Verdict.REFUTED else over.high) - tolerance) / (
        size + tolerance + 1e-300
    )
    # Sides that agree by construction, as a bound does at its start, say nothing.
    scores = np.where((gap.value != 0) | (gap.margin > 0), scores, -np.inf)
    row, column = worst = np.unravel_index(np.argmax(scores), scores.shape)
    return Compared(
        verdict,
        gap[worst],
        x,
        measured[:, column],
        claimed[:, column],
        int(row),
        relation=relation,
        tolerance=np.broadcast_to(tolerance, size.shape)[worst],
        excess=np.clip(scores[worst], -1, 1),
    )
