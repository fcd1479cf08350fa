"""`meanfield recheck` accepts stored certificates, and only those that belong to their findings."""

import dataclasses
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from verification import load_findings, save_findings
from verification.cli.app import app

STORED = Path(__file__).parents[2] / "stored/certificates-1.json"


def test_every_kind_of_certificate_of_format_1_is_checked_without_a_solver():
    program = f"""
import sys
sys.modules["clarabel"] = sys.modules["scipy.optimize"] = None
from verification.cli.app import app
app(["recheck", {str(STORED)!r}, "--show"])
"""
    output = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    ).stdout
    assert "Valid certificates: 5." in output
    assert "b_z = −z + ⟨z⟩" in output


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda own, other: {"certificate": own.certificate.replace('"7/4"', '"9/4"')}, "altered"),
        (lambda own, other: {"certificate": other[-1].certificate}, "another finding"),
        (lambda own, other: {"certificate": other[1].certificate}, "verdict refuted"),
        (lambda own, other: {"certificate": ""}, "has no certificate"),
        (lambda own, other: {"certificate": "", "verdict": "supported"}, "no certificate says so"),
        (lambda own, other: {"numbers": {"rate": 2}}, "other numbers"),
    ],
)
def test_a_finding_that_its_certificate_does_not_back_is_rejected(tmp_path, change, reason):
    findings = load_findings(STORED)
    items = [finding.evidence[0] for finding in findings]
    findings[0].evidence = [dataclasses.replace(items[0], **change(items[0], items))]
    save_findings(findings, tmp_path / "findings.json")
    result = CliRunner().invoke(app, ["recheck", str(tmp_path)])
    assert result.exit_code == 1
    assert reason in result.output
    assert "Valid certificates: 4. Rejected findings: 1." in result.output


def test_a_file_without_findings_is_a_usage_error(tmp_path):
    (tmp_path / "other.json").write_text('{"a": 1}')
    assert CliRunner().invoke(app, ["recheck", str(tmp_path / "other.json")]).exit_code == 2
