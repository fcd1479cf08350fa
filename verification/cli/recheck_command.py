"""`meanfield recheck`."""

from pathlib import Path
from typing import Annotated

import typer


def recheck(
    file: Annotated[Path, typer.Argument(help="A findings.json, or the folder of a report.", exists=True)],
    show: Annotated[
        bool, typer.Option(help="Print the exact model and theorem of each certificate.")
    ] = False,
) -> None:
    """Verify the stored certificates in exact arithmetic, without a solver. Exits with 1 if one is rejected."""
    from verification.core.finding import load_findings
    from verification.proofs import rechecking
    from verification.proofs.checker.calculus import Rejected
    from verification.report.formulas.plain import as_plain

    try:
        findings = load_findings(file / "findings.json" if file.is_dir() else file)
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise typer.BadParameter(
            f"{file} holds no findings that can be read: {error}", param_hint="FILE"
        ) from None
    valid = rejected = 0
    for finding in findings:
        try:
            checked = rechecking.recheck(finding)
        except Rejected as error:
            typer.echo(f"{finding.id}: REJECTED. {error}")
            rejected += 1
            continue
        valid += len(checked)
        for item in checked:
            case = item.case and f", {item.case}"
            typer.echo(as_plain(f"{finding.id}{case}: {item.verdict}. {item.summary}"))
            for sentence in item.mathematics if show else ():
                typer.echo(f"    {as_plain(sentence)}")
    typer.echo(f"Valid certificates: {valid:,}." + f" Rejected findings: {rejected:,}." * bool(rejected))
    raise typer.Exit(1 if rejected else 0)
