"""Checking many claims: a table that grows in the terminal, then the report."""

import shlex
import time
from collections.abc import Sequence
from pathlib import Path

from rich.console import Console
from rich.text import Text

from meanfield.runtime.files import replacing
from verification.catalogue import Entry
from verification.cli import workers
from verification.core.finding import Row, Verdict, save_findings

STYLES = {Verdict.DERIVED: "blue", Verdict.SUPPORTED: "green", Verdict.REFUTED: "red"}


def verify_all(entries: Sequence[Entry], target: str, out: Path, seed: int, budget: float) -> bool:
    """Whether every verdict was the expected one."""
    console, began, done = Console(soft_wrap=True), time.perf_counter(), {}
    width = max(len(entry.id) for entry in entries)
    console.print(Text(f"{'claim':<{width}}  {'verdict':<14} {'seconds':>7}  remark", "bold"))
    for index, finding in workers.check_all(entries, target, seed, budget):
        entry = entries[index]
        words = ["meanfield", "verify", target if target.endswith(".py") else entry.id, "--seed", str(seed)]
        command = shlex.join(words + ["--budget", f"{budget:g}"] * (budget != 1))
        done[index] = row = Row(finding, entry.defect, entry.expects(finding.verdict), command)
        verdict = (f"{finding.verdict:<14}", STYLES.get(finding.verdict, "yellow"))
        remark = entry.defect if row.expected else ("UNEXPECTED", "bold red")
        console.print(Text.assemble(f"{entry.id:<{width}}  ", verdict, f" {finding.seconds:7.1f}  ", remark))
        if not row.expected:
            console.print(Text(str(finding), "dim"))

    rows = [done[index] for index in sorted(done)]
    from verification.report.pages import (
        render,  # Late, so that the first verdict does not wait for matplotlib.
    )

    save_findings([row.finding for row in rows], out / "findings.json")
    with replacing(out / "index.html") as draft:
        draft.write_text(render(rows, time.perf_counter() - began), encoding="utf-8")
    expected = sum(row.expected for row in rows)
    console.print(Text(f"\n{expected} of {len(rows)} verdicts are as expected. Report: {out / 'index.html'}"))
    return expected == len(rows)
