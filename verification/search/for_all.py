"""Counterexample search: Hypothesis climbs towards a violation, and shrinks the one it finds."""

import dataclasses
import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from meanfield.runtime.errors import NumericalError
from meanfield.runtime.precision import in_float64
from verification.core.claim import Claim, Setting, check, setting_for
from verification.core.finding import Evidence, Plot, Series, Verdict
from verification.core.rules import ROUNDING
from verification.search.scripts import call_of, script_for

Pair = tuple[ArrayLike, ArrayLike]
"""(lhs, rhs), which stands for lhs <= rhs entry by entry."""
Case = Mapping[str, object]
Instance = Callable[..., Pair | Claim | None]

CASES = 200
"""At budget 1."""
COSTLY_SHRINKS = 80
"""The most attempts to shrink a case that takes a whole run of an engine."""
FEWEST_VALID = 0.25
"""The share of the wanted cases that must meet the hypotheses for an empty search to count as support."""


@dataclasses.dataclass(frozen=True)
class Outcome:
    """`excess` runs from -1, far inside the claim, through 0 to 1, far outside it."""

    violated: bool
    excess: float
    text: str
    numbers: dict[str, float]
    plot: Plot | None
    runs_engines: bool = False


class _Violation(Exception):
    pass


@dataclasses.dataclass
class ForAll(Claim):
    """`instance(**case)` holds for every case that `over` can draw; `examples` are tried first.

    It returns `(lhs, rhs)`, meaning lhs <= rhs entry by entry; or a Claim with its own setting; or None for
    a case outside the hypotheses. `tolerance` is the violation allowed, as a share of the larger side.
    A violation smaller than `floor` may be rounding, and leaves its case undecided.
    """

    instance: Instance
    over: Mapping[str, object]
    _: dataclasses.KW_ONLY
    examples: Sequence[Case] = ()
    cases: int = CASES
    tolerance: float = 0.0
    floor: float = 1e-10

    def __post_init__(self) -> None:
        if getattr(self.instance, "__name__", "<lambda>") == "<lambda>":
            raise TypeError("instance must be a function made with def, so that a script can quote it.")

    def describe(self) -> str:
        return self.instance.__name__.replace("_", " ")

    def evidence(self, setting: Setting) -> list[Evidence]:
        seen: list[Outcome] = []
        for example in self.examples:
            if (outcome := self.outcome(example, setting)) and outcome.violated:
                return [self._refutation(example, setting, "The given example")]
        wanted = math.ceil(self.cases * setting.budget)
        if (case := self._search(setting, wanted, seen)) is not None:
            tried = next(count for count, outcome in enumerate(seen, 1) if outcome.violated)
            return [self._refutation(case, setting, f"Case {tried}, once shrunk,")]
        if len(seen) < FEWEST_VALID * wanted:
            return [
                Evidence(
                    "search", Verdict.INCONCLUSIVE, f"Only {len(seen)} of {wanted} cases could be judged."
                )
            ]
        closest = max(seen, key=lambda outcome: outcome.excess)
        summary = f"No counterexample in {len(seen):,} cases, which proves nothing. The closest case: {closest.text}"
        ratios = 1 + np.sort([outcome.excess for outcome in seen])
        series = [
            Series("search", np.arange(len(seen)), ratios),
            Series("bound", [0, len(seen) - 1], [1, 1], claimed=True),
        ]
        plot = Plot("cases, from the loosest to the tightest", "measured / bound", series)
        return [Evidence("search", Verdict.SUPPORTED, summary, {"cases": len(seen), **closest.numbers}, plot)]

    @in_float64
    def outcome(self, case: Case, setting: Setting) -> Outcome | None:
        """None for a case that is outside the hypotheses, or that no engine can decide."""
        try:
            result = self.instance(**case)
        except NumericalError:
            return None
        if isinstance(result, Claim):
            return _of_claim(result, setting)
        if result is not None and not (isinstance(result, tuple) and len(result) == 2):
            raise TypeError(
                f"{self.instance.__name__} must return (lhs, rhs), a Claim or None; got {result!r}."
            )
        return None if result is None else _of_sides(result[0], result[1], self.tolerance, self.floor)

    def _search(self, setting: Setting, wanted: int, seen: list[Outcome]) -> Case | None:
        import hypothesis
        from hypothesis import Phase

        from verification.strategies import as_strategies

        violations: list[Case] = []
        shrinks = itertools.count()

        @hypothesis.seed(setting.seed)
        @hypothesis.settings(
            max_examples=wanted,
            deadline=None,
            database=None,
            phases=(Phase.generate, Phase.target, Phase.shrink),
            report_multiple_bugs=False,
            suppress_health_check=list(hypothesis.HealthCheck),
            verbosity=hypothesis.Verbosity.quiet,
        )
        @hypothesis.given(hypothesis.strategies.fixed_dictionaries(as_strategies(dict(self.over))))
        def holds(case: Case) -> None:
            is_costly = violations and seen[-1].runs_engines
            if (
                is_costly
                and next(shrinks) > COSTLY_SHRINKS
                and call_of(self.instance, case)
                not in {call_of(self.instance, known) for known in violations}
            ):
                return
            if (outcome := self.outcome(case, setting)) is None:
                hypothesis.reject()
            seen.append(outcome)
            hypothesis.target(outcome.excess)
            if outcome.violated:
                violations.append(case)
                raise _Violation

        try:
            holds()
        except _Violation:
            return violations[-1]  # Hypothesis ends by replaying the smallest case.
        except hypothesis.errors.Unsatisfiable:
            pass
        return None

    def _refutation(self, case: Case, setting: Setting, origin: str) -> Evidence:
        outcome = self.outcome(case, setting)
        assert outcome is not None
        return Evidence(
            "search",
            Verdict.REFUTED,
            f"{origin} violates it. {outcome.text}",
            outcome.numbers,
            outcome.plot,
            counterexample=call_of(self.instance, case),
            script=script_for(self.instance, case),
        )


def _of_sides(left: ArrayLike, right: ArrayLike, tolerance: float, floor: float) -> Outcome | None:
    lhs, rhs = (
        side.ravel() for side in np.broadcast_arrays(np.asarray(left, float), np.asarray(right, float))
    )
    if np.isnan(lhs).any() or np.isnan(rhs).any():
        return None
    lhs, rhs = np.clip(lhs, -1e300, 1e300), np.clip(rhs, -1e300, 1e300)
    size = np.maximum(np.abs(lhs), np.abs(rhs))
    excess = np.where(size > 0, (lhs - rhs) / (size + 1e-300), -1)
    if np.any(doubtful := (excess > tolerance + ROUNDING) & (lhs - rhs < floor)):
        # It may be rounding, so it neither refutes nor supports.
        excess[doubtful] = -1
        if excess.max() <= tolerance + ROUNDING:
            return None
    worst = int(np.argmax(excess))
    text = f"The left side is {lhs[worst]:.6g}, against a bound of {rhs[worst]:.6g}."
    numbers = {"measured": lhs[worst], "claimed": rhs[worst]}
    plot = Plot(
        "",
        "",
        [
            Series("left side", [0, 1], [lhs[worst]] * 2),
            Series("bound", [0, 1], [rhs[worst]] * 2, claimed=True),
        ],
    )
    return Outcome(
        bool(excess[worst] > tolerance + ROUNDING), float(np.clip(excess[worst], -1, 1)), text, numbers, plot
    )


def _of_claim(claim: Claim, setting: Setting) -> Outcome | None:
    finding = check(claim, seed=setting.seed, engine=setting.engines or None)
    sampled = any(item.engine == "particles" for item in finding.evidence)
    if finding.verdict == Verdict.REFUTED and sampled:
        # A search selects for noise, so the refutation must survive fresh seeds and half the step.
        fresh = setting_for(claim, None, None, None, setting.seed + 2**32, "particles", 2.0)._replace(
            refinement=2
        )
        finding = claim.judged(fresh)
    if finding.verdict not in (Verdict.REFUTED, Verdict.SUPPORTED, Verdict.DERIVED):
        return None
    violated = finding.verdict == Verdict.REFUTED
    evidence = next(item for item in finding.evidence if item.verdict in (finding.verdict, Verdict.DERIVED))
    return Outcome(
        violated,
        evidence.numbers.get("excess", 1.0 if violated else -1.0),
        evidence.summary,
        evidence.numbers,
        evidence.plot,
        runs_engines=True,
    )


def for_all(over: Mapping[str, object], **options: Any) -> Callable[[Instance], ForAll]:
    """`ForAll` as a decorator.

    >>> from verification import check, strategies
    >>> @for_all({"x": strategies.positive()})
    ... def squares_grow(x):
    ...     return x, x**2
    >>> check(squares_grow).verdict
    'refuted'
    """
    return lambda instance: ForAll(instance, over, **options)
