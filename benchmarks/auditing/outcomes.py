"""Putting one question to the checker, and classing its answer."""

import time
import traceback
from typing import NamedTuple

import verification
from auditing.questions import Question
from meanfield.core.species import paired


class Outcome(NamedTuple):
    id: str
    engine: str
    """The one that was asked for."""
    kind: str
    true: bool
    gap: float
    result: str
    """One of "right", "wrong", "undecided", "cannot run" or "raised"."""
    decided_by: str
    seconds: float
    """Of CPU time."""
    text: str
    """The finding, or the traceback."""

    @property
    def family(self) -> str:
        return self.id.split("/")[0]


def judge(question: Question, engine: str = "default") -> Outcome:
    """The checker sees the claim, the model, the law and the horizon, and nothing of the truth."""
    case, (claim, _, gap) = question.case, question.statement
    options = {"t_end": case.t_end, "seed": question.seed, "engine": None if engine == "default" else engine}
    began, result, decided_by = time.process_time(), "undecided", ""
    try:
        finding = verification.check(claim, case.model, case.law, **options)
        seconds, text = time.process_time() - began, str(finding)
        if finding.verdict.affirms or finding.verdict == "refuted":
            result = "right" if (finding.verdict != "refuted") == question.true else "wrong"
            decided_by = next(item.engine for item in finding.evidence if item.verdict == finding.verdict)
        elif engine != "default" and _refuses(engine, question):
            result = "cannot run"
    except Exception:
        result, seconds, text = "raised", time.process_time() - began, traceback.format_exc()
    kind = type(claim).__name__
    return Outcome(question.id, engine, kind, question.true, gap, result, decided_by, seconds, text)


def _refuses(engine: str, question: Question) -> bool:
    case, claim = question.case, question.statement.claim
    parts = {name: getattr(claim, name, None) for name in ("quantity", "lhs", "rhs", "as_long_as")}
    run = verification.Run(
        *paired(case.model, case.law), case.t_end, {k: v for k, v in parts.items() if callable(v)}
    )
    return bool(getattr(verification, engine.capitalize())().refusal(run))


def explain(question: Question) -> str:
    """The question and its answer, in full."""
    case, statement = question.case, question.statement
    return "\n".join(
        [
            f"{question.id} is {str(question.true).lower()}, with a gap of {statement.gap:.3g}: {statement.reason}",
            f"  model: {type(case.model).__name__}, {vars(case.model)}",
            f"  law: {case.law!r}",
            f"  t_end: {case.t_end!r}, seed: {question.seed}",
        ]
    )
