"""Checking many claims: a table that grows in the terminal, and a report that grows on disk."""

import contextlib
import shlex
import time
from collections.abc import Sequence
from pathlib import Path

from rich.console import Console
from rich.text import Text

from verification.cli import workers
from verification.core.entry import Entry
from verification.core.finding import Finding, Verdict
from verification.report.folder import PAGE, Origin, ReportFolder
from verification.report.pages import render
from verification.targets import ONLY, file_of
from verification.theorems import TOPICS

STYLES = {Verdict.PROVED: "blue", Verdict.DERIVED: "blue", Verdict.SUPPORTED: "green", Verdict.REFUTED: "red"}
SHARE_FOR_PAGE = 1 / 16
"""Of a run's time. Each finding is stored as it arrives, but a long page takes longer than most claims."""


def verify_all(entries: Sequence[Entry], job: workers.Job, report: ReportFolder) -> bool:
    """Whether every verdict was the expected one. After Ctrl-C the report holds the findings so far."""
    console, began, expected = Console(soft_wrap=True), time.perf_counter(), []
    given = file_of(job.target)
    file = given and str(Path(given).resolve())
    width = max(len(entry.id) for entry in entries)

    def write_page() -> float:
        """Returns the time at which the next page is due."""
        start = time.perf_counter()
        report.write(PAGE, render(report.rows, report.unchecked, start - began))
        return start + (time.perf_counter() - start) / SHARE_FOR_PAGE

    report.begin(file, [entry.name for entry in entries], is_everything=job.target == given)
    if not report.rows:
        write_page()
    due = 0.0
    console.print(Text(f"{'claim':<{width}}  {'verdict':<14} {'seconds':>7}  remark", "bold"))
    try:
        with contextlib.closing(workers.check_all(entries, job)) as arrivals:
            for index, finding in arrivals:
                entry = entries[index]
                expected.append(is_expected := entry.expects(finding.verdict))
                command = _command(f"{given}{ONLY}{entry.name}", job)
                report.add(
                    entry.paper.describe(finding) if entry.paper else finding,
                    Origin(file, entry.name, command, job.budget, entry.defect, is_expected),
                )
                if time.perf_counter() > due:
                    due = write_page()
                console.print(_line(entry, finding, width))
        if not job.target:
            report.retire(tuple(TOPICS.values()))
    finally:
        summary = f"\n{sum(expected)} of {len(expected)} verdicts are as expected."
        if missing := len(entries) - len(expected):
            summary += f" The run is incomplete: {missing} of {len(entries)} claims were not checked."
        console.print(Text(f"{summary} Report: {report.path / PAGE}"))
        write_page()
    return all(expected)


def _command(target: str, job: workers.Job) -> str:
    """The command that repeats a check."""
    budget = ["--budget", f"{job.budget:g}"] if job.budget != 1 else []
    return shlex.join(["meanfield", "verify", target, "--seed", str(job.seed), *budget])


def _line(entry: Entry, finding: Finding, width: int) -> Text:
    """A row of the table. An unexpected verdict is followed by its evidence."""
    verdict = (f"{finding.verdict:<14}", STYLES.get(finding.verdict, "yellow"))
    start = Text.assemble(f"{entry.id:<{width}}  ", verdict, f" {finding.seconds:7.1f}  ")
    if entry.expects(finding.verdict):
        return start + entry.defect
    return Text.assemble(start, ("UNEXPECTED", "bold red"), (f"\n{finding}", "dim"))
