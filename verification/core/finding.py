"""What a check found, and the file that keeps it."""

import dataclasses
import enum
import functools
import json
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from meanfield.core.model import Model
from meanfield.runtime.files import replacing
from verification.core.context import Context, Erratum
from verification.statistics.intervals import Numbers
from verification.statistics.studies import PrintsAsText

FORMAT_VERSION = 2
"""Version 2 only adds a verdict, and fields that have defaults, so version 1 is read as it is."""


class Verdict(enum.StrEnum):
    """The answer of a check, which compares equal to its name in lower case.

    "proved" rests on a certificate that was checked in exact arithmetic, and "derived" on a symbolic identity.
    """

    PROVED = "proved"
    DERIVED = "derived"
    SUPPORTED = "supported"
    REFUTED = "refuted"
    INCONCLUSIVE = "inconclusive"
    NOT_APPLICABLE = "not_applicable"

    def __repr__(self) -> str:
        return repr(self.value)

    @property
    def affirms(self) -> bool:
        """Whether it says that the claim holds."""
        return self in AFFIRMING


AFFIRMING = (Verdict.SUPPORTED, Verdict.DERIVED, Verdict.PROVED)
"""From the weakest to the strongest."""


def _plain(values: ArrayLike | None) -> list[float] | None:
    return None if values is None else np.asarray(values, float).tolist()


@dataclasses.dataclass
class Series:
    """A measured curve with an optional band from `low` to `high`, or a curve that is `claimed`."""

    label: str
    x: Numbers
    y: Numbers
    low: Numbers = None
    high: Numbers = None
    claimed: bool = False

    def __post_init__(self) -> None:
        self.x, self.y, self.low, self.high = map(_plain, (self.x, self.y, self.low, self.high))


@dataclasses.dataclass
class Plot:
    x_label: str
    y_label: str
    series: list[Series]
    log_x: bool = False
    log_y: bool = False


@dataclasses.dataclass
class Evidence:
    """One engine's verdict on one case of a claim.

    Attributes:
        summary: the evidence in sentences.
        numbers: the figures behind it, such as "measured", "claimed" and "sampling_error".
        case: the name of the case within an `AllOf`.
        counterexample, script: the violating case that a search found, and a program that reproduces it.
        mathematics: sentences with formulas between dollar signs, which state a proof or a counterexample.
        certificate: an exact proof or refutation as JSON text, which can be checked again without a solver.
    """

    engine: str
    verdict: Verdict
    summary: str
    numbers: dict[str, float] = dataclasses.field(default_factory=dict)
    plot: Plot | None = None
    case: str = ""
    counterexample: str = ""
    script: str = ""
    mathematics: list[str] = dataclasses.field(default_factory=list)
    certificate: str = ""

    def __post_init__(self) -> None:
        self.verdict = Verdict(self.verdict)
        self.numbers = {name: float(value) for name, value in self.numbers.items()}


@dataclasses.dataclass
class Premise:
    """A hypothesis of a claim. `holds` is None if it could not be tested."""

    text: str
    holds: bool | None
    case: str = ""


@dataclasses.dataclass(repr=False)
class Finding(PrintsAsText):
    """A claim with its verdict and the evidence for it. Text may hold mathematics between dollar signs.

    Attributes:
        evidence: one item for each case and engine.
        hypotheses: each with the result of its test.
        settings: for each case, its model, law and horizon.
        equations: the model's SDE and Fokker-Planck equation in LaTeX, derived from its code.
        seconds: what the check took.
        uses: the ids of the claims on which its author's proof rests.
        context: what a `Paper` says about it.
        subject: the model and the dimension of its state, from which equations are derived on demand. It is not stored.
    """

    id: str
    verdict: Verdict
    title: str
    statement: str
    evidence: list[Evidence]
    hypotheses: list[Premise] = dataclasses.field(default_factory=list)
    settings: dict[str, str] = dataclasses.field(default_factory=dict)
    equations: list[str] = dataclasses.field(default_factory=list)
    source: str = ""
    note: str = ""
    seed: int = 0
    seconds: float = dataclasses.field(default=0.0, compare=False)
    uses: list[str] = dataclasses.field(default_factory=list)
    context: Context | None = None
    subject: tuple[Model, int] | None = dataclasses.field(default=None, compare=False)

    def __getstate__(self) -> dict[str, object]:
        """A model may hold functions that cannot be pickled."""
        return vars(self) | {"subject": None}

    @property
    def certificate(self) -> str | None:
        """The first exact certificate among its evidence, as JSON text."""
        return next((item.certificate for item in self.evidence if item.certificate), None)

    def cases(self) -> dict[str, list[Evidence]]:
        return {item.case: [e for e in self.evidence if e.case == item.case] for item in self.evidence}

    def plots(self) -> dict[str, Plot]:
        """For each case that has one, all engines' curves in one plot."""
        merged = {}
        for name, evidence in self.cases().items():
            if plots := [item.plot for item in evidence if item.plot]:
                series = [s for plot in plots for s in plot.series if plot is plots[0] or not s.claimed]
                merged[name] = dataclasses.replace(plots[0], series=series)
        return merged

    def __str__(self) -> str:
        lines = [f"{terminal_view(self.title)}: {self.verdict}"]
        failed = (premise.text for premise in self.hypotheses if premise.holds is False)
        lines += [f"  hypothesis fails: {terminal_view(text)}" for text in failed]
        for item in self.evidence:
            case = f"{terminal_view(item.case)}, " if item.case else ""
            lines.append(f"  {case}{item.engine}: {item.verdict}. {terminal_view(item.summary)}")
            lines += [f"    {line}" for line in item.script.splitlines()]
        return "\n".join(lines)

    def to_latex(self) -> str:
        """The model, the statement, its symbols, the verdict and the evidence, as paragraphs for a LaTeX document.

        They need the packages amsmath and amssymb.
        """
        return latex_view(self)

    __repr__ = __str__

    def _repr_html_(self) -> str | None:
        return notebook_view(self)


@functools.singledispatch
def notebook_view(finding: object) -> str | None:
    """The report registers its view here, so that the core need not import it."""
    return None


@functools.singledispatch
def latex_view(finding: object) -> str:
    """Registered by the report too, as soon as any public name of `verification` is used."""
    raise NotImplementedError("Import verification.report.notebook first.")


@functools.singledispatch
def terminal_view(text: object) -> str:
    """Registered by the report too, which writes the formulas of a text in Unicode."""
    return str(text)


def agreed(verdicts: Iterable[Verdict]) -> Verdict:
    """The verdict of several engines on one case: those that decide must agree."""
    verdicts = set(verdicts)
    if (affirming := verdicts & {*AFFIRMING}) and Verdict.REFUTED not in verdicts:
        return max(affirming, key=AFFIRMING.index)
    if Verdict.REFUTED in verdicts and not affirming:
        return Verdict.REFUTED
    return Verdict.NOT_APPLICABLE if verdicts == {Verdict.NOT_APPLICABLE} else Verdict.INCONCLUSIVE


def weakest(verdicts: Iterable[Verdict]) -> Verdict:
    """The verdict of a statement about several cases: one refutation is enough."""
    order = [Verdict.REFUTED, Verdict.INCONCLUSIVE, Verdict.NOT_APPLICABLE, *AFFIRMING]
    return min(verdicts, key=order.index)


def save_findings(findings: Sequence[Finding], path: str | os.PathLike[str]) -> None:
    """Write `findings` to the file `path`, as a JSON list. A failed write leaves an earlier file as it was."""
    save_encoded_findings(map(encode_finding, findings), path)


def encode_finding(finding: Finding) -> str:
    """Strict JSON, which has no NaN or infinity: they are stored as the text that float() reads."""
    record = {"format": FORMAT_VERSION, **dataclasses.asdict(dataclasses.replace(finding, subject=None))}
    del record["subject"]
    return json.dumps(json.loads(json.dumps(record), parse_constant=str), indent=1)


def save_encoded_findings(texts: Iterable[str], path: str | os.PathLike[str]) -> None:
    with replacing(path) as draft:
        draft.write_text("[\n" + ",\n".join(texts) + "\n]", encoding="utf-8")


def load_findings(path: str | os.PathLike[str]) -> list[Finding]:
    """Read what `save_findings` wrote."""
    return [
        _finding(record, path) for record in json.loads(Path(path).expanduser().read_text(encoding="utf-8"))
    ]


def _finding(record: dict[str, Any], path: object) -> Finding:
    if (version := record.pop("format", None)) not in range(1, FORMAT_VERSION + 1):
        raise ValueError(f"{path} has findings format {version}; this release reads up to {FORMAT_VERSION}.")
    for item in record["evidence"]:
        if plot := item["plot"]:
            item["plot"] = Plot(**plot | {"series": [Series(**series) for series in plot["series"]]})
    nested: dict[str, Any] = {
        "verdict": Verdict(record["verdict"]),
        "evidence": [Evidence(**item) for item in record["evidence"]],
        "hypotheses": [Premise(**premise) for premise in record["hypotheses"]],
    }
    if context := record.get("context"):
        erratum = context["erratum"] and Erratum(**context["erratum"])
        nested["context"] = Context(**context | {"erratum": erratum})
    return Finding(**record | nested)
