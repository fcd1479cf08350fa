"""One self-contained HTML page of findings, and a finding's view in a notebook."""

import base64
import dataclasses
import functools
import hashlib
import importlib.resources
import urllib.parse
from collections.abc import Sequence

import jinja2
from markupsafe import Markup

from meanfield.results import versions
from verification.core.finding import Finding, Plot, Verdict
from verification.report import figures, latex, sentences
from verification.report.folder import Row
from verification.report.formulas.mathml import typeset
from verification.report.outline import Standing, outline

MOST_FIGURES = 1024
"""So many are kept, for a page that is written again and again as its findings arrive."""


def render(rows: Sequence[Row], unchecked: Sequence[tuple[str, str]], seconds: float) -> str:
    """The report as one page that loads nothing, and runs no script but its own.

    Args:
        unchecked: the file and name of each claim that a run has not reached.
        seconds: how long the latest run took.
    """
    chapters, script = outline(rows), _resource("page.js")
    return _template("page.html").render(
        chapters=chapters,
        cards=[card for chapter in chapters for card in chapter.cards()],
        unchecked=unchecked,
        seconds=seconds,
        versions=versions(),
        style=_resource("page.css"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def for_notebook(finding: Finding) -> str:
    """Its mathematics stays between dollar signs, which notebooks typeset themselves."""
    return _template("finding.html").render(finding=finding)


@functools.cache
def _resource(name: str) -> Markup:
    return Markup((importlib.resources.files(__package__) / "templates" / name).read_text(encoding="utf-8"))


@functools.cache
def _template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("verification.report"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.globals |= {"say": sentences, "latex": latex, "Standing": Standing, "Verdict": Verdict}
    environment.filters |= {"typeset": typeset, "image": _as_image, "caption": figures.caption}
    environment.filters["fragment"] = functools.partial(urllib.parse.quote, safe="/")
    return environment.get_template(name)


def _as_image(plot: Plot) -> str:
    """The address of an SVG image, which a browser shows without running anything in it."""
    return _drawn(_Contents(repr(plot), plot))


@dataclasses.dataclass(frozen=True)
class _Contents:
    text: str
    plot: Plot = dataclasses.field(compare=False)


@functools.lru_cache(MOST_FIGURES)
def _drawn(contents: _Contents) -> str:
    return "data:image/svg+xml;base64," + base64.b64encode(figures.figure(contents.plot, "svg")).decode()
