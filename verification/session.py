"""Checking many claims: a table that grows in the terminal, then the report."""

import shlex
import time
from collections.abc import Iterator, Sequence
from multiprocessing.pool import ThreadPool
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.text import Text

from meanfield.results import replacing
from verification.catalogue import Entry
from verification.claim import check
from verification.finding import Evidence, Finding, Verdict, save_findings
from verification.report import Row, render

THREADS = 3
STYLES = {Verdict.DERIVED: "blue", Verdict.SUPPORTED: "green", Verdict.REFUTED: "red"}


def verify_all(entries: Sequence[Entry], target: str, out: Path, seed: int, budget: float) -> bool:
    """Whether every verdict was the expected one."""
    console, began, rows = Console(soft_wrap=True), time.perf_counter(), []
    width = max(len(entry.id) for entry in entries)
    console.print(Text(f"{'claim':<{width}}  {'verdict':<14} {'seconds':>7}  remark", "bold"))
    for entry, finding in zip(entries, _findings(entries, seed, budget, console), strict=True):
        words = ["meanfield", "verify", target if target.endswith(".py") else entry.id, "--seed", str(seed)]
        command = shlex.join(words + ["--budget", f"{budget:g}"] * (budget != 1))
        rows.append(row := Row(finding, entry.defect, entry.expects(finding.verdict), command))
        verdict = (f"{finding.verdict:<14}", STYLES.get(finding.verdict, "yellow"))
        remark = entry.defect if row.expected else ("UNEXPECTED", "bold red")
        console.print(Text.assemble(f"{entry.id:<{width}}  ", verdict, f" {finding.seconds:7.1f}  ", remark))
        if not row.expected:
            console.print(Text(str(finding), "dim"))

    save_findings([row.finding for row in rows], out / "findings.json")
    with replacing(out / "index.html") as draft:
        draft.write_text(render(rows, time.perf_counter() - began), encoding="utf-8")
    expected = sum(row.expected for row in rows)
    console.print(Text(f"\n{expected} of {len(rows)} verdicts are as expected. Report: {out / 'index.html'}"))
    return expected == len(rows)


def _findings(entries: Sequence[Entry], seed: int, budget: float, console: Console) -> Iterator[Finding]:
    """In order. Most of the time is compilation, which threads overlap and share."""
    with ThreadPool(THREADS) as pool:
        findings = pool.imap(lambda entry: _checked(entry, seed, budget), entries)
        for entry in entries:
            with console.status(Text(entry.id)):
                finding = next(findings)
            yield finding


def _checked(entry: Entry, seed: int, budget: float) -> Finding:
    claim = entry.claim
    try:
        finding = check(claim, seed=seed, budget=budget)
    except Exception as error:  # One broken claim must not cost the findings of the others.
        evidence = Evidence("none", Verdict.INCONCLUSIVE, f"The check raised {type(error).__name__}: {error}")
        return Finding(
            entry.id, Verdict.INCONCLUSIVE, claim.title or entry.id, claim.statement, [evidence], seed=seed
        )
    if claim.model is not None and claim.law is not None:
        finding.equations = _equations(claim.model, claim.law.dim)
    return finding


def _equations(model: Any, dim: int) -> list[str]:
    from meanfield.symbolic import Equations, Untranslatable

    try:
        return Equations(model, dim).latex() if dim <= 4 else []
    except Untranslatable:
        return []
