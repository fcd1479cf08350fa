"""One self-contained HTML page of findings."""

import collections
import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import jinja2

from meanfield.results import versions
from verification.finding import Evidence, Finding, Plot, Row
from verification.report.figures import as_image
from verification.report.typesetting import Typesetter


class Case(NamedTuple):
    name: str
    setting: str
    evidence: list[Evidence]
    plot: Plot | None


def render(rows: Sequence[Row], seconds: float) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__name__, "."), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    typesetter = Typesetter()
    environment.filters |= {"typeset": typesetter.text, "image": as_image}
    counts = collections.Counter(row.finding.verdict for row in rows)
    return environment.get_template("page.html").render(
        rows=rows,
        counts=counts,
        cases=_cases,
        premises=_premises,
        seconds=seconds,
        versions=versions(),
        glyphs=typesetter.glyphs,
    )


def _cases(finding: Finding) -> list[Case]:
    """The evidence by case, with all engines' curves in one plot."""
    cases = []
    for name in dict.fromkeys(item.case for item in finding.evidence):
        evidence = [item for item in finding.evidence if item.case == name]
        plots = [item.plot for item in evidence if item.plot]
        series = [s for plot in plots for s in plot.series if plot is plots[0] or not s.claimed]
        plot = dataclasses.replace(plots[0], series=series) if plots else None
        cases.append(Case(name, finding.settings.get(name, ""), evidence, plot))
    return cases


def _premises(finding: Finding) -> dict[str, str]:
    """Each hypothesis once, with its status over all cases."""
    statuses = {}
    for text in dict.fromkeys(premise.text for premise in finding.hypotheses):
        results = {premise.holds for premise in finding.hypotheses if premise.text == text}
        statuses[text] = "fails" if False in results else "assumed" if None in results else "tested"
    return statuses
