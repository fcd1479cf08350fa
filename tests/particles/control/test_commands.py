import csv
import json

import pytest
from typer.testing import CliRunner

from particles import control
from verification import check
from verification.catalogue import select
from verification.cli import app as cli


def run(command, out):
    return CliRunner().invoke(cli.app, [*command.split(), "--out", str(out)])


def test_train_writes_a_policy_that_earns_the_printed_score(tmp_path):
    result = run("train cartpole --iterations 40", tmp_path)
    assert result.exit_code == 0, result.output
    record = json.loads((tmp_path / "result.json").read_text())
    cost = control.score(control.CartPole(), control.load(tmp_path / "policy.npz"), seed=0).cost
    assert record["score"]["cost"] == cost < -400
    assert f"{-cost:.4f}" in result.output
    assert "return" in result.output
    assert "cost" not in result.output
    assert (tmp_path / "training.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    "command",
    [
        "train chess",
        "train robots --dim 3",
        "train pendulum --dim 2",
        "train gymnasium:Nope-v0",
        "figures figure-10",
    ],
)
def test_usage_errors_exit_with_2(command, tmp_path):
    assert run(command, tmp_path).exit_code == 2


def test_figures_writes_numbers_and_a_picture(tmp_path):
    result = run("figures figure-5 --effort 0.02", tmp_path)
    assert result.exit_code == 0, result.output
    with (tmp_path / "figure-5.csv").open() as file:
        idle, controlled = (float(row["variance"]) for row in csv.DictReader(file))
    assert controlled < idle / 2
    assert (tmp_path / "figure-5.png").exists()


@pytest.mark.parametrize("entry", select("control/"), ids=lambda entry: entry.id)
def test_errata_get_their_verdicts(entry):
    assert entry.expects(check(entry.claim).verdict)
