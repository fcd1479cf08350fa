"""A quick part of benchmarks/audit.py, and a check that it can fail."""

import json

import audit
import pytest
from auditing.outcomes import judge
from auditing.questions import NAMES, draw_question, list_ids
from auditing.tables import list_faults, tabulate

import verification

QUICK = ["oscillating", "non-normal", "heavy-tailed", "gibbs-weighted", "splitting", "periodic"]


def test_no_verdict_is_wrong_and_most_claims_are_decided():
    outcomes = [judge(draw_question(id)) for id in list_ids(0, 24, families=QUICK)]
    assert not [outcome for outcome in outcomes if outcome.result in ("wrong", "raised")]
    assert sum(outcome.result == "right" for outcome in outcomes) >= 18


def test_a_bias_that_falls_more_slowly_than_the_step_refutes_nothing():
    question = draw_question("nonlinear-stiff/1001/12")
    assert judge(question, "particles").result in ("right", "undecided")


def test_the_scatter_of_peaks_under_several_frequencies_refutes_nothing():
    assert judge(draw_question("high-dimensional/1003/136")).result in ("right", "undecided")


@pytest.mark.parametrize("id", ["one-sided-order/0/41", "power-law/0/7"])
def test_a_hidden_bend_and_a_wave_in_log_t_give_no_wrong_verdict(id):
    assert judge(draw_question(id)).result in ("right", "undecided")


def test_every_family_gives_claims_that_depend_only_on_their_ids():
    for name in NAMES:
        first, again, other = (draw_question(f"{name}/{seed}/1") for seed in (0, 0, 1))
        assert first.statement.reason == again.statement.reason != other.statement.reason


def answer_with(monkeypatch, verdict):
    evidence = [verification.Evidence("planted", verdict, "")]
    finding = verification.Finding("", verification.Verdict(verdict), "", "", evidence)
    monkeypatch.setattr(verification, "check", lambda *_, **__: finding)


@pytest.mark.parametrize(
    ("verdict", "results", "row"),
    [
        ("supported", ["right", "wrong"], "| all | 2 | 1 | 0 | 0 | 100.0% | planted 2 |"),
        ("refuted", ["wrong", "right"], "| all | 2 | 1 | 0 | 0 | 100.0% | planted 2 |"),
        ("inconclusive", ["undecided"] * 2, "| all | 2 | 0 | 0 | 0 | 0.0% |"),
    ],
)
def test_a_planted_verdict_is_counted(monkeypatch, verdict, results, row):
    answer_with(monkeypatch, verdict)
    outcomes = [judge(draw_question(id)) for id in list_ids(0, 2)]
    assert [outcome.result for outcome in outcomes] == results
    assert row in tabulate(outcomes)
    assert len(list_faults(outcomes)) == results.count("wrong")


def test_an_exception_is_counted_apart_and_listed(monkeypatch):
    monkeypatch.setattr(verification, "check", lambda *_, **__: 1 / 0)
    (line,) = list_faults([judge(draw_question("stiff/0/0"))])
    assert line.startswith("raised: stiff/0/0")
    assert "ZeroDivisionError" in line


def test_a_forced_engine_that_refuses_cannot_run():
    assert judge(draw_question("nonlinear-high-dimensional/0/0"), "grid").result == "cannot run"


def test_the_command_resumes_from_its_file_and_fails_on_a_wrong_verdict(monkeypatch, tmp_path, capsys):
    answer_with(monkeypatch, "supported")
    lines = "".join(json.dumps(judge(draw_question(id))._asdict()) + "\n" for id in list_ids(0, 2))
    (out := tmp_path / "outcomes.jsonl").write_text(lines)
    monkeypatch.setattr("sys.argv", ["audit.py", "--claims", "2", "--out", str(out)])
    assert audit.main()
    assert "wrong: stiff/0/1" in capsys.readouterr().out
    assert out.read_text() == lines


def test_an_engine_is_asked_about_species_with_their_joint_law(monkeypatch):
    answer_with(monkeypatch, "inconclusive")
    assert judge(draw_question("species/0/0"), "particles").result == "undecided"
