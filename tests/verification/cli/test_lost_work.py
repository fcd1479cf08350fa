"""The commands lose no finished work, and destroy no file."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from typer.testing import CliRunner

from particles import control
from particles.control.figures import FIGURES
from verification import Evidence, Finding, load_findings
from verification.cli import app as cli
from verification.cli import control_commands, workers
from verification.report.folder import ReportFolder

CLAIMS = """
import os, sys, time, verification as v

class Does(v.Claim):
    def evidence(self, setting):
        return [v.Evidence("own", "supported", str(eval(self.title)))]

CLAIMS = [Does(id=name, title=action) for name, action in %r.items()]
"""


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "environ", os.environ.copy())


def invoke(command):
    return CliRunner().invoke(cli.app, command.split())


def verdicts(path="report/findings.json"):
    return {finding.id: finding.verdict for finding in load_findings(path)}


def test_a_claim_that_exits_dies_or_hangs_costs_only_itself():
    actions = {"a": "1", "exits": "sys.exit(0)", "dies": "os._exit(0)", "hangs": "time.sleep(999)", "b": "1"}
    Path("claims.py").write_text(CLAIMS % actions)
    assert invoke("verify claims.py --timeout 15").exit_code == 1
    found = {finding.id: str(finding) for finding in load_findings("report/findings.json")}
    expected = {
        "a": "supported",
        "exits": "SystemExit",
        "dies": "died",
        "hangs": "15 seconds",
        "b": "supported",
    }
    assert [words in found[name] for name, words in expected.items()] == [True] * 5
    assert json.loads(Path("report/runs.json").read_text())["complete"]


def test_a_file_may_change_the_folder():
    Path("claims.py").write_text(CLAIMS % {"a": "1"} + "os.chdir(os.pardir)")
    assert invoke("verify claims.py").exit_code == 0
    assert verdicts() == {"a": "supported"}


def test_a_file_that_exits_is_a_usage_error():
    Path("claims.py").write_text("raise SystemExit(0)")
    assert invoke("verify claims.py").exit_code == 2


@pytest.mark.parametrize(("sent", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_a_stopped_run_keeps_its_findings_says_so_and_leaves_no_process(sent, status):
    Path("claims.py").write_text(CLAIMS % {"a": "1", "slow": "open('reached', 'w').close(), time.sleep(999)"})
    start = "import signal, verification.cli.app as a; signal.signal(2, signal.default_int_handler); a.app()"
    with subprocess.Popen(
        [sys.executable, "-c", start, "verify", "claims.py"], stdout=subprocess.PIPE
    ) as run:
        while not Path("reached").exists():
            assert run.poll() is None
            time.sleep(0.05)
        run.send_signal(sent)
        run.communicate(timeout=60)  # It returns only when the worker, too, has closed the pipe.
    assert run.returncode == status
    assert verdicts() == {"a": "supported"}
    assert "incomplete" in Path("report/index.html").read_text()
    assert not json.loads(Path("report/runs.json").read_text())["complete"]


@pytest.fixture
def verify(monkeypatch):
    """The command with given verdicts in the place of its workers, which arrive in reverse."""

    def run(file="claims.py", options="", **given):
        def check_all(entries, job):
            for index, entry in reversed(list(enumerate(entries))):
                if (verdict := given[entry.id]) is None:
                    raise KeyboardInterrupt
                evidence = [Evidence("own", verdict, "")]
                yield index, Finding(entry.id, evidence[0].verdict, "", "", evidence, seconds=time.time())

        monkeypatch.setattr(workers, "check_all", check_all)
        Path(file).write_text(CLAIMS % dict.fromkeys(given, "1"))
        return invoke(f"verify {file} {options}").exit_code

    return run


def test_a_partial_run_updates_its_own_findings_within_the_report(verify):
    assert verify(a="supported", b="refuted", c="supported") == 1
    assert "Not as expected: 1" in Path("report/index.html").read_text()
    assert verify(b="supported") == 0
    assert list(verdicts().items()) == [(name, "supported") for name in "abc"]
    assert "3 claims checked" in (page := Path("report/index.html").read_text())
    assert "Every verdict is the expected one" in page
    assert verify("other.py", a="refuted") == 1
    assert len(load_findings("report/findings.json")) == 4


def test_a_report_is_incomplete_until_the_missing_claims_are_checked(verify):
    assert verify(a=None, b="supported") == 130
    assert verify("other.py", c="supported") == 0
    assert "incomplete" in Path("report/index.html").read_text()
    assert verify(a="supported") == 0
    assert "incomplete" not in Path("report/index.html").read_text()


def test_a_claim_that_has_left_the_catalogue_leaves_its_report(verify, monkeypatch):
    verify(own="supported")
    for name in ("old", "new"):
        verify("built_in.py", "--out elsewhere", **{name: "supported"})
        with monkeypatch.context() as patch:
            patch.setattr(cli, "_select", lambda target, select=cli._select: select("built_in.py"))
            assert invoke("verify").exit_code == 0
    assert list(verdicts()) == ["own", "new"]
    assert list(verdicts("report/superseded.json")) == ["old"]


def test_a_better_finding_that_is_replaced_is_kept(verify):
    verify(a="supported", b="supported", c="inconclusive")
    verify(a="inconclusive", b="refuted", c="supported")
    assert verdicts("report/superseded.json") == {"a": "supported"}
    verify(options="--budget 0.1", b="supported")
    assert verdicts("report/superseded.json") == {"a": "supported", "b": "refuted"}


def test_findings_of_the_first_release_stay_in_the_report(verify):
    Path("report").mkdir()
    shutil.copy(Path(__file__).parents[2] / "stored/findings-1.json", "report/findings.json")
    earlier = load_findings("report/findings.json")
    assert verify(a="supported") == 0
    assert load_findings("report/findings.json")[:1] == earlier
    assert "Every verdict is the expected one" not in Path("report/index.html").read_text()


@pytest.mark.parametrize("text", ["my own", '{"my": "own"}', "[1]"])
@pytest.mark.parametrize(
    "name", ["index.html", "findings.json", "runs.json", "policy.npz", "result.json", "training.png"]
)
def test_a_file_of_the_users_is_refused_before_any_work(name, text):
    Path(name).write_text(text)
    Path("claims.py").write_text(CLAIMS % {"a": "1"})
    is_training = name.startswith(("policy", "result", "training"))
    result = invoke(f"{'train cartpole' if is_training else 'verify claims.py'} --out .")
    assert result.exit_code == 2
    assert name in result.output
    assert Path(name).read_text() == text


def test_two_runs_do_not_share_a_report(verify):
    with contextlib.closing(ReportFolder(Path("report"))):
        assert verify(a="supported") == 2
    assert verify(a="supported") == 0


def test_no_process_reserves_a_gpu(verify):
    """No GPU takes part: this tests the variables that JAX documents for it, which the workers inherit."""
    for name in ("JAX_PLATFORMS", "XLA_PYTHON_CLIENT_PREALLOCATE"):
        os.environ.pop(name, None)
    verify(a="supported")
    assert (os.environ.get("JAX_PLATFORMS"), os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"]) == (None, "false")
    invoke("verify nothing/here")
    assert os.environ["JAX_PLATFORMS"] == "cpu"
    os.environ["JAX_PLATFORMS"] = "cuda"
    invoke("verify nothing/here")
    assert os.environ["JAX_PLATFORMS"] == "cuda"


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir() if path.is_file()}


def test_a_training_keeps_the_one_before_it(monkeypatch):
    assert invoke("train cartpole --iterations 2").exit_code == 0
    first = contents("training")
    assert sorted(first) == ["policy.npz", "result.json", "training.png"]
    assert invoke("train cartpole --iterations 2 --seed 1").exit_code == 0
    second = contents("training")
    assert contents("training/earlier-1") == first
    assert [name for name in second if second[name] != first.get(name)] == list(second)

    def interrupt(*arguments, **options):
        raise KeyboardInterrupt

    monkeypatch.setattr(control, "score", interrupt)
    assert invoke("train cartpole --iterations 2").exit_code == control_commands.INTERRUPTED
    assert contents("training") == second | {"policy-unscored-1.npz": first["policy.npz"]}


def test_figures_keep_what_they_replace(monkeypatch):
    monkeypatch.setitem(FIGURES, "table-1", lambda study, name: study.write(name, [{"effort": study.effort}]))
    for effort in (1, 1, 0.1):
        assert invoke(f"figures table-1 --effort {effort}").exit_code == 0
    assert sorted(os.listdir("figures")) == ["earlier-1", "table-1.csv"]
    assert Path("figures/earlier-1/table-1.csv").read_text().split() == ["effort", "1"]
    assert Path("figures/table-1.csv").read_text().split() == ["effort", "0.1"]
