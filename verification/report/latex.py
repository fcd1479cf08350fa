"""A finding as paragraphs of LaTeX, and a paper's errata as a document."""

import textwrap
from collections.abc import Iterator, Mapping

from verification.core.finding import Verdict
from verification.report import sentences
from verification.report.figures import caption
from verification.report.formulas.examples import listing
from verification.report.formulas.models import equations_of
from verification.report.formulas.pieces import pieces
from verification.report.formulas.symbols import used_in
from verification.report.formulas.tex import as_tex, escaped
from verification.report.outline import ERRORS, Card, Chapter

Figures = Mapping[tuple[str, str], str]
"""The file of each figure, by its claim's anchor and its case."""

PREAMBLE = r"""\documentclass[11pt]{article}
\usepackage[margin=25mm]{geometry}
\usepackage{amsmath,amssymb,graphicx}
\setlength{\parindent}{0pt}
\setlength{\parskip}{1ex}
\setlength{\emergencystretch}{3em}"""
METHOD = (
    "These statements were checked by computation with meanfield-lab. A statement is called refuted if it is "
    "violated by more than every measured error. A repair that is called supported agrees with numerical "
    "evidence, which is not a proof."
)


def entry(card: Card) -> str:
    """The whole entry, with its setting."""
    opening = _opening(card, card.finding.title)
    return _passage(opening, as_tex(card.context.setting), _model(card), *_body(card, {}))


def counterexample(card: Card) -> str:
    """The counterexample of its erratum, after the model and the statement, and with the evidence in brief."""
    finding, text = card.finding, card.erratum.counterexample if card.erratum else ""
    symbols = used_in([finding.statement, *sentences.premises(finding), text], card.context.symbols)
    return _passage(
        _opening(card, f"Counterexample to {finding.title}"),
        as_tex(card.context.setting),
        _model_unless_set(card),
        *_statement(card, symbols),
        _labelled("Counterexample", text),
        *map(_evidence, _cases(card)),
    )


def errata(chapter: Chapter, figures: Figures) -> str:
    """A document of the paper's refuted statements, gravest first, for pdfLaTeX."""
    parts = [
        f"{PREAMBLE}\n\\title{{Errata of\\\\ {_heading(chapter.title)}}}\n\\author{{}}\n\\date{{}}",
        "\\begin{document}\n\\maketitle",
        as_tex(chapter.citation),
        f"{as_tex(sentences.headline(chapter))} {METHOD}",
    ]
    settings = {""}
    for standing, cards in chapter.by_standing().items():
        if standing not in ERRORS:
            continue
        parts.append(rf"\section{{{standing.value}}}")
        for card in cards:
            parts.append(rf"\subsection{{{_heading(card.finding.title)}}}")
            if card.context.setting not in settings:
                settings.add(card.context.setting)
                parts.append(as_tex(card.context.setting))
            parts += [_model_unless_set(card), *_body(card, figures)]
    if endangered := chapter.endangered():
        parts.append(r"\section{Results whose proofs use a refuted statement}")
        parts += [_labelled(card.finding.title, f"{_verdict(card)} {_reliance(card)}") for card in endangered]
    return _joined(*parts, r"\end{document}")


def _opening(card: Card, title: str) -> str:
    source = card.finding.source and f"Source: {as_tex(card.finding.source)}."
    return f"\\paragraph{{{_heading(title)}.}}\n{source}"


def _model(card: Card) -> str:
    """Without the Fokker-Planck equation, which follows from the SDE and seldom fits on a line."""
    lines = [f"$${line}$$" for line in equations_of(card.finding) if not line.startswith(r"\partial_t")]
    return _labelled("Model", f"The equations, as derived from the code, are {''.join(lines)}" * bool(lines))


def _model_unless_set(card: Card) -> str:
    """A setting that displays equations has them in the paper's own notation."""
    return "" if any(kind == "display" for kind, _ in pieces(card.context.setting)) else _model(card)


def _statement(card: Card, symbols: Mapping[str, str]) -> Iterator[str]:
    yield _labelled("Statement", card.finding.statement)
    yield _notation(symbols)
    premises = [f"{text} ({status})" for text, status in sentences.premises(card.finding).items()]
    yield _labelled("Hypotheses", " ".join(premises))


def _cases(card: Card) -> Iterator[sentences.Case]:
    """Of a refuted claim, only those that refute it."""
    for case in sentences.cases(card.finding):
        if not card.is_refuted or any(item.verdict == Verdict.REFUTED for item in case.evidence):
            yield case


def _evidence(case: sentences.Case) -> str:
    said = [f"{sentences.outcome(item)} {sentences.summary(item)}" for item in case.evidence]
    label = f"Evidence: {case.name}" if case.name else "Evidence"
    return _labelled(label, " ".join([case.example or case.code, *said]))


def _body(card: Card, figures: Figures) -> Iterator[str]:
    finding, erratum = card.finding, card.erratum
    yield from _statement(card, sentences.symbols(card))
    assessment = [erratum.what, erratum.effect] if erratum else [finding.note]
    yield _labelled("Verdict", " ".join(filter(None, [_verdict(card), *assessment, _reliance(card)])))
    yield _labelled("Counterexample", erratum.counterexample if erratum else "")
    for case in _cases(card):
        yield _evidence(case)
        for item in case.evidence:
            yield _labelled("Proof" if item.verdict.affirms else "In detail", " ".join(item.mathematics))
        if case.plot and (file := figures.get((card.anchor, case.name))):
            yield (
                "\\begin{center}\\begin{minipage}{0.7\\linewidth}\n"
                f"\\includegraphics[width=0.85\\linewidth]{{{file}}}\n\n"
                f"\\small {escaped(caption(case.plot))}\n\\end{{minipage}}\\end{{center}}"
            )
    if card.is_error and card.repair and card.is_repaired:
        corrected = card.repair.finding
        repair = (
            f"The corrected statement, which is {corrected.verdict}, reads as follows. {corrected.statement}"
        )
        yield _labelled("What holds instead", f"{sentences.instead(card)} {repair}")
    elif card.is_error and card.repair:
        yield _labelled("Repair", sentences.instead(card))


def _verdict(card: Card) -> str:
    return f"The statement is {sentences.verdict_name(card.finding.verdict)}."


def _reliance(card: Card) -> str:
    titles = [reliance.refuted.finding.title for reliance in card.rests_on()]
    return f"Its proof rests on what is refuted: {listing(titles)}." if titles else ""


def _notation(symbols: Mapping[str, str]) -> str:
    definitions = "; ".join(f"${symbol}$: {meaning}" for symbol, meaning in symbols.items())
    return _labelled("Notation", definitions and f"{definitions}.")


def _labelled(label: str, text: str) -> str:
    return rf"\emph{{{_heading(label)}.}} {as_tex(text)}" if text.strip() else ""


def _heading(text: str) -> str:
    """A heading cannot hold a displayed formula."""
    return as_tex(text.replace("$$", "$").rstrip("."))


def _passage(*paragraphs: str) -> str:
    """For a document whose preamble is unknown. Wider spaces let its formulas stay within the margin."""
    return f"\\begin{{sloppypar}}\n{_joined(*paragraphs)}\\end{{sloppypar}}\n"


def _joined(*paragraphs: str) -> str:
    """With short lines, since TeX reads a line into a buffer of fixed size."""
    lines = "\n\n".join(paragraph.strip() for paragraph in paragraphs if paragraph).splitlines()
    wrapped = (textwrap.fill(line, 100, break_long_words=False, break_on_hyphens=False) for line in lines)
    return "\n".join(wrapped) + "\n"
