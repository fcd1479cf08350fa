"""What every claim has in common, and the one function that checks it."""

import dataclasses
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

from meanfield.core.laws import Law
from meanfield.core.model import Model, is_iteration, prepare_model
from meanfield.core.species import Sizes, Start, paired, sizes_of
from meanfield.runtime.arguments import number, one_of, whole_number
from meanfield.runtime.tracing import as_code
from verification.core.experiment import Engine, last_step
from verification.core.finding import Evidence, Finding, Premise, Verdict, agreed, weakest
from verification.core.readings import Relation

ENGINES = ("exact", "moments", "grid", "particles")

Engines = str | Engine | Sequence[str | Engine] | None
Constant = float | Callable[..., float]
"""A number, or a function that gives it for the model."""


M = TypeVar("M", bound=Model)


class Setting(NamedTuple, Generic[M]):
    """Where and how a claim is judged. The model, law and horizon are None for claims that need none."""

    model: M
    law: Law
    t_end: float
    seed: int
    engines: tuple[str | Engine, ...]
    """Empty if the claim should choose."""
    budget: float
    """A multiple of the default effort."""
    confirm: bool = True
    """Whether a refutation must be repeated at a finer resolution, on fresh seeds and by a second engine."""
    n: Sizes | None = None
    dt: float | None = None
    """If given, the claim is about so many particles, or about Euler's iteration with this step."""


class Assumption(NamedTuple):
    """A hypothesis. If `test(model, law)` returns False the claim is not applicable; without one it is assumed."""

    text: str
    test: Callable[..., bool] | None = None


@dataclasses.dataclass(kw_only=True)
class Claim:
    """A statement that computation can support or refute. A subclass supplies `evidence`.

    Args:
        id: its name in a report and on the command line.
        title, statement, source, note: text for the reader, with mathematics between dollar signs.
        hypotheses: each an `Assumption`, or text for one that is only assumed.
        uses: the ids of the claims that its proof uses. A report flags a claim that rests on a refuted one.
        model, law, t_end, engine: its own setting, which the arguments of `check` replace.
    """

    id: str = ""
    title: str = ""
    statement: str = ""
    source: str = ""
    note: str = ""
    hypotheses: Sequence[Assumption | str] = ()
    uses: Sequence[str] = ()
    model: Model | None = None
    law: Start | None = None
    t_end: float | None = None
    engine: Engines = None

    takes_system: ClassVar[bool] = False
    """Whether it can be about a given number of particles, or a given step."""

    def evidence(self, setting: Setting) -> list[Evidence]:
        """One item for each engine and case, for the model, law and horizon in `setting`."""
        raise NotImplementedError

    def needs(self) -> tuple[str, ...]:
        """Which of model, law and t_end must be known."""
        return ()

    def describe(self) -> str:
        """A title for a claim that was given none."""
        return type(self).__name__

    def used_ids(self) -> list[str]:
        return [self.uses] if isinstance(self.uses, str) else list(self.uses)

    def judged(self, setting: Setting) -> Finding:
        premises = [_tested(hypothesis, setting) for hypothesis in self.hypotheses]
        if any(premise.holds is False for premise in premises):
            return self._finding(setting, Verdict.NOT_APPLICABLE, [], premises)
        evidence = self.evidence(setting)
        cases = {item.case for item in evidence}
        verdicts = (agreed(item.verdict for item in evidence if item.case == case) for case in cases)
        return self._finding(
            setting, weakest(verdicts) if cases else Verdict.INCONCLUSIVE, evidence, premises
        )

    def _finding(
        self, setting: Setting, verdict: Verdict, evidence: list[Evidence], premises: list[Premise]
    ) -> Finding:
        given = {
            name: getattr(setting, name)
            for name in ("model", "law", "t_end")
            if name in self.needs() or getattr(self, name) is not None
        }
        given |= {name: value for name, value in (("n", setting.n), ("dt", setting.dt)) if value is not None}
        text = ", ".join(f"{name}={as_code(value)}" for name, value in given.items())
        title = self.title or self.describe()
        has_model = "model" in given and setting.model is not None and setting.law is not None
        return Finding(
            self.id or title,
            verdict,
            title,
            self.statement,
            evidence,
            premises,
            {"": text} if text else {},
            source=self.source,
            note=self.note,
            seed=setting.seed,
            uses=self.used_ids(),
            subject=(setting.model, setting.law.dim) if has_model else None,
        )


@dataclasses.dataclass
class AllOf(Claim):
    """Several cases of one statement. One refuted case refutes it.

    Args:
        cases: the claims by name. One without a model, law or horizon of its own takes those of the whole.
    """

    cases: Mapping[str, Claim]

    takes_system = True

    def __post_init__(self) -> None:
        if not self.cases:
            raise ValueError("cases must name at least one claim.")

    def judged(self, setting: Setting) -> Finding:
        parts = {}
        for name, case in self.cases.items():
            case = dataclasses.replace(case, hypotheses=(*self.hypotheses, *case.hypotheses))
            model, law, t_end = (
                getattr(setting if getattr(case, key) is None else case, key)
                for key in ("model", "law", "t_end")
            )
            n, dt = (None if _own(case, key) else getattr(setting, key) for key in ("n", "dt"))
            own = setting_for(
                case, model, law, t_end, setting.seed, setting.engines or None, setting.budget, n, dt
            )
            parts[name] = case.judged(own._replace(confirm=setting.confirm))

        def labelled(kind: str) -> list:
            return [
                dataclasses.replace(item, case=_nested(name, item.case))
                for name, part in parts.items()
                for item in getattr(part, kind)
            ]

        verdict = weakest(part.verdict for part in parts.values())
        finding = self._finding(setting, verdict, labelled("evidence"), labelled("hypotheses"))
        finding.settings |= {
            _nested(name, inner): text
            for name, part in parts.items()
            for inner, text in part.settings.items()
        }
        finding.subject = finding.subject or next(
            filter(None, (part.subject for part in parts.values())), None
        )
        return finding


def _nested(outer: str, inner: str) -> str:
    return f"{outer}, {inner}" if inner else outer


def check(
    claim: Claim,
    model: Model | None = None,
    law: Start | None = None,
    *,
    t_end: float | None = None,
    n: Sizes | None = None,
    dt: float | None = None,
    seed: int = 0,
    engine: Engines = None,
    budget: float = 1.0,
) -> Finding:
    """Judge `claim` for `model`, started from `law`, up to `t_end`.

    Under a common noise, and for a given `n`, the law is random. The claim is then about expectations.

    Args:
        law: for several species, a dictionary of laws.
        n: makes it a claim about the system of so many particles, in place of its mean-field limit.
        dt: makes it a claim about Euler's iteration with this step, at the multiples of the step.
        seed: decides all random numbers.
        engine: "moments", "exact", "grid", "particles", an `Engine`, or several, which must agree. By default
            the first of these four that can decide.
        budget: a multiple of the default effort, which is a few seconds. Work stops once the verdict is clear.

    Returns:
        The verdict, with each engine's evidence.
    """
    if not isinstance(claim, Claim):
        raise TypeError(f"claim must be a verification.Claim; got {claim!r}.")
    began = time.perf_counter()
    finding = claim.judged(setting_for(claim, model, law, t_end, seed, engine, budget, n, dt))
    finding.seconds = time.perf_counter() - began
    return finding


def setting_for(
    claim: Claim,
    model: Model | None,
    law: Start | None,
    t_end: float | None,
    seed: int,
    engine: Engines,
    budget: float,
    n: Sizes | None = None,
    dt: float | None = None,
) -> Setting:
    if not claim.takes_system and (n is not None or dt is not None):
        raise TypeError(
            f"A {type(claim).__name__} is not about one system of particles, and takes no n= or dt=."
        )
    n, dt = _own(claim, "n") if n is None else n, _own(claim, "dt") if dt is None else dt
    given: dict[str, Any] = {"model": model, "law": law, "t_end": t_end, "engine": engine}
    given = {name: getattr(claim, name) if value is None else value for name, value in given.items()}
    if missing := [name for name in claim.needs() if given[name] is None]:
        raise TypeError(
            f"{claim.id or claim.describe()} needs {' and '.join(missing)}: pass to check or to the claim."
        )
    if given["model"] is not None and given["law"] is not None:
        given["model"], given["law"] = paired(given["model"], given["law"])
        prepare_model(given["model"], given["law"].dim)
        if n is not None:
            sizes = sizes_of(given["model"], n)
            n = n if isinstance(n, Mapping) else sizes[0]
        dt = 1.0 if dt is None and claim.takes_system and is_iteration(given["model"]) else dt
    dt = None if dt is None else number("dt", dt, above=0)
    if given["t_end"] is not None:
        given["t_end"] = last_step(number("t_end", given["t_end"], at_least=0), dt)
    engine = given.pop("engine")
    engines = tuple(
        each if isinstance(each, Engine) else one_of("engine", each, ENGINES)
        for each in ([engine] if isinstance(engine, str | Engine) else engine or ())
    )
    seed, budget = whole_number("seed", seed, at_least=0), number("budget", budget, above=0)
    return Setting(**given, seed=seed, engines=engines, budget=budget, n=n, dt=dt)


def _own(claim: Claim, name: str) -> Any:
    """The `n` or `dt` of the claim's own setting."""
    return getattr(claim, name, None) if claim.takes_system else None


def _tested(hypothesis: Assumption | str, setting: Setting) -> Premise:
    text, test = Assumption(hypothesis) if isinstance(hypothesis, str) else hypothesis
    return Premise(text, None if test is None else bool(test(setting.model, setting.law)))


def on_its_engine(
    claim: Claim, setting: Setting, engine: str, evidence: Callable[[], Evidence]
) -> list[Evidence]:
    """The evidence of a claim that only one engine can judge, and the refusal of any other that was asked for."""
    asked = [each if isinstance(each, str) else each.name for each in setting.engines] or [engine]
    refusal = f"{type(claim).__name__} cannot be judged on this engine, but only on {engine!r}."
    return [evidence() if name == engine else Evidence(name, Verdict.INCONCLUSIVE, refusal) for name in asked]


def claimed(name: str, value: Constant, model: Model) -> float:
    """The value of a claim's constant for this model."""
    return number(name, value(model) if callable(value) else value)


def relation_of(claim: Claim, *names: Relation) -> Relation:
    """Which one of the alternative arguments `names` was given."""
    given = [name for name in names if getattr(claim, name) is not None]
    if len(given) != 1:
        raise TypeError(
            f"{type(claim).__name__} needs exactly one of {', '.join(names)}; got {given or 'none'}."
        )
    return given[0]
