"""One self-contained HTML page of findings, and a finding's view in a notebook."""

import base64
import collections
import functools
import io
from typing import Any

import jinja2

from meanfield.results import versions
from verification.core.finding import Finding, Plot
from verification.report.folder import ReportFolder

STYLE: dict[Any, object] = {
    "font.size": 9,
    "svg.fonttype": "none",
    "font.family": "sans-serif",
    "svg.hashsalt": "meanfield",
}


def render(report: ReportFolder, seconds: float, *, draft: bool = False) -> str:
    """The report as one page that loads nothing.

    Args:
        seconds: how long the latest run took.
        draft: leaves out the plots and the typesetting, which take seconds.
    """
    counts = collections.Counter(row.finding.verdict for row in report.rows)
    drawing: dict[str, object] = {"typeset": str, "image": None, "glyphs": {}}
    if not draft:
        from verification.report.typesetting import Typesetter

        drawing = {
            "typeset": (typesetter := Typesetter()).text,
            "image": _as_image,
            "glyphs": typesetter.glyphs,
        }
    return _template("page.html").render(
        drawing,
        rows=report.rows,
        unchecked=report.unchecked,
        counts=counts,
        seconds=seconds,
        versions=versions(),
    )


def for_notebook(finding: Finding) -> str:
    """Its mathematics stays between dollar signs, which notebooks typeset themselves."""
    return _template("finding.html").render(finding=finding)


@functools.cache
def _template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("verification.report", "."),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template(name, globals={"premises": _premises})


def _premises(finding: Finding) -> dict[str, str]:
    """Each hypothesis once, with its status over all cases."""
    statuses = {}
    for text in dict.fromkeys(premise.text for premise in finding.hypotheses):
        results = {premise.holds for premise in finding.hypotheses if premise.text == text}
        statuses[text] = "fails" if False in results else "assumed" if None in results else "tested"
    return statuses


def _as_image(plot: Plot) -> str:
    """The address of an SVG image, which a browser shows without running anything in it."""
    import matplotlib
    from matplotlib.figure import Figure

    from verification.report.plots import draw

    with matplotlib.rc_context(STYLE):
        figure, svg = Figure(figsize=(4.6, 2.9)), io.BytesIO()
        draw(plot, figure.add_axes((0.16, 0.16, 0.81, 0.8)))
        figure.savefig(
            svg, format="svg", metadata={"Date": None, "Creator": None, "Format": None, "Type": None}
        )
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
