"""A finding stands alone in LaTeX, and can be read in a terminal."""

import pickle

import pytest
from cases import Herd
from reports import pasted, row

import meanfield as mf
from verification import AllOf, DecayRate, Erratum, Paper, check, load_findings, prove, save_findings
from verification.report import latex
from verification.report.outline import alone

SDE = r"\mathrm{d}z = "


@pytest.fixture(scope="module")
def refuted():
    """Only its case names the model."""
    cases = {"fast": DecayRate("variance", at_least=2, model=Herd())}
    return check(
        AllOf(cases, id="lemma", statement="It decays at the rate $2$."), law=mf.Gaussian(0, 1), t_end=1
    )


def test_latex_has_the_model_the_statement_the_example_and_the_evidence(refuted, tmp_path):
    assert SDE in refuted.to_latex()
    text = pasted(refuted.to_latex(), tmp_path)
    places = [text.index(part) for part in ("Model.", "It decays at", "the model Herd", "refutes the claim")]
    assert places == sorted(places)


@pytest.mark.parametrize(("setting", "equation"), [("", SDE), ("Let $$dX = dW.$$", "dX = dW")])
def test_a_counterexample_has_its_equations_once(refuted, setting, equation, tmp_path):
    paper = Paper(
        "On herds",
        setting=setting,
        errata={"lemma": Erratum("No.", gravity="major", counterexample="THE CASE")},
    )
    copied = latex.counterexample(alone(paper.describe(refuted)))
    assert [each for each in (SDE, "dX = dW") if each in copied] == [equation]
    text = pasted(copied, tmp_path)
    assert text.index("It decays at") < text.index("THE CASE") < text.index("refutes the claim")


def test_a_finding_without_a_model_has_no_equations():
    assert "Model." not in row("lemma").finding.to_latex()


def test_the_model_is_not_stored(refuted, tmp_path):
    save_findings([refuted], tmp_path / "findings.json")
    for copy in load_findings(tmp_path / "findings.json")[0], pickle.loads(pickle.dumps(refuted)):
        assert copy == refuted
        assert copy.subject is None


def test_a_proof_prints_without_latex():
    sharp = DecayRate("variance", at_least=lambda model: 2 * model.pull - model.sigma**2)
    proof = prove(sharp, Herd(), dim=1, over={"pull": (0, None), "sigma": (0, None)})
    assert "at the rate 2 pull − σ²," in str(proof)
    assert not {"$", "\\"} & set(str(proof))
    assert r"\sigma^{2}" in proof.to_latex()
