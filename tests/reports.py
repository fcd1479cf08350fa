"""Findings with given verdicts, and the programs that a report's tests need."""

import shutil
import subprocess

import pytest

from verification.core.finding import Evidence, Finding, Verdict
from verification.report.folder import Origin, Row

AWKWARD = (
    r"<img src=x onerror=alert(1)> & 50% #1 a_b {c} ~^ \input{x} é ß γ² ≤ √2 ± 中 $\href{x}{y}$ $\text{<b>}$"
)


def row(name, verdict="supported", defect="", *, file="", paper=None, evidence=None, **fields):
    verdict, fields = Verdict(verdict), {"title": name, "statement": f"Statement of {name}."} | fields
    finding = Finding(name, verdict, evidence=evidence or [Evidence("exact", verdict, "")], **fields)
    expected = verdict == "refuted" if defect else verdict.affirms
    origin = Origin(file, name, f"meanfield verify {file}::{name}", 1, defect, expected)
    return Row(paper.describe(finding) if paper else finding, "", origin)


def program(name):
    return shutil.which(name) or pytest.skip(f"There is no {name} on the PATH.")


def text_of(pdf, *options):
    return subprocess.run(
        [program("pdftotext"), *options, pdf, "-"], capture_output=True, text=True, check=True
    ).stdout


def compiled(source):
    """The text of the PDF that pdfLaTeX makes of a file."""
    command = [
        program("pdflatex"),
        "-interaction=nonstopmode",
        "-halt-on-error",
        "-no-shell-escape",
        source.name,
    ]
    run = subprocess.run(
        command, cwd=source.parent, capture_output=True, text=True, errors="replace", timeout=120
    )
    assert run.returncode == 0, run.stdout[-2000:]
    return " ".join(text_of(source.with_suffix(".pdf")).split())


def pasted(latex, folder):
    """The same, for paragraphs in a bare document."""
    preamble = r"\documentclass{article}\usepackage{amsmath,amssymb}\begin{document}"
    (source := folder / "pasted.tex").write_text(f"{preamble}\n{latex}\n\\end{{document}}", encoding="utf-8")
    return compiled(source)


def overflows(folder):
    """What pdfLaTeX reported as wider than a line, in the last document that was `pasted` there."""
    log = (folder / "pasted.log").read_text(errors="replace")
    return [line for line in log.splitlines() if line.startswith("Overfull \\hbox")]
