"""The catalogue gives the known verdicts, for the known reasons."""

import dataclasses
import functools

import numpy as np
import pytest
from reports import overflows, pasted

import meanfield as mf
from meanfield.social import Printed
from particles.control import SystemicRisk
from particles.control.problems.systemic_risk import TABLE_LAWS
from verification import check, recheck
from verification.catalogue import select
from verification.report import latex, pages
from verification.report.folder import Row
from verification.report.formulas.mathml import typeset
from verification.report.outline import alone
from verification.theorems.control import tables
from verification.theorems.mcbo.setting import ASSUMPTION_4_1, model_with
from verification.theorems.social_lq.offline import converges
from verification.theorems.social_lq.setting import EXAMPLE

ENTRIES = {entry.id: entry for entry in select()}


@functools.cache
def finding(name):
    return check(ENTRIES[name].claim)


@pytest.mark.parametrize("name", ENTRIES)
def test_verdict(name):
    assert ENTRIES[name].expects(finding(name).verdict), str(finding(name))
    for sentence in (text for item in recheck(finding(name)) for text in item.mathematics):
        assert "$" not in typeset(sentence), sentence


@pytest.mark.parametrize(
    "name",
    [
        *(
            f"mcbo/{name}/corrected"
            for name in ("lemma-D.1", "bound-6", "inequality-9", "energy-wasserstein")
        ),
        *("mcbo/theorem-4.5/lower-bound", "mcbo/sum-of-frictions", "mcbo/lemma-D.1/sharper"),
        *("classical/cbo/isotropic-exact-consensus", "classical/cbo/anisotropic-exact-consensus"),
        *("classical/granular-media/quartic-contraction", "social-lq/example/corrected"),
    ],
)
def test_what_has_a_proof(name):
    assert finding(name).verdict == "proved"


@pytest.mark.parametrize(
    "name",
    [
        *(f"mcbo/{name}/printed" for name in ("theorem-4.5", "theorem-4.3", "bound-6", "inequality-9")),
        *(f"mcbo/{name}/printed" for name in ("lemma-A.1", "lemma-D.1", "lemma-D.2", "energy-wasserstein")),
        *("mcbo/theorem-4.5/printed-search", "mcbo/lemma-D.1/printed-search"),
        *(f"social-lq/{name}" for name in ("example/printed", "example/printed-Xi", "assumption-A4/printed")),
    ],
)
def test_what_has_a_rigorous_refutation(name):
    assert {item.verdict for item in recheck(finding(name))} == {"refuted"}


def test_theorem_4_5_fails_wherever_the_consensus_point_is():
    certified = recheck(finding("mcbo/theorem-4.5/printed"))
    assert [item.numbers["measured"] for item in certified] == [0.36082, 0.107577]
    assert all("enters as a disturbance" in " ".join(item.mathematics) for item in certified)


@pytest.mark.parametrize(
    "name", ["mcbo/algorithm-2", "mcbo/bound-6", "mcbo/lemma-D.1", "social-lq/restarts-D1"]
)
def test_each_slip_is_enough_by_itself(name):
    assert {item.verdict for item in finding(f"{name}/printed").evidence} == {"refuted"}


def test_theorem_4_5_fails_alike_on_all_three_engines():
    evidence = [item for item in finding("mcbo/theorem-4.5/printed").evidence if not item.certificate]
    assert [(item.engine, item.verdict) for item in evidence] == [
        (e, "refuted") for e in ("exact", "grid", "particles")
    ] * 2
    # The closed form of E(T*) when the consensus point stays at the minimiser.
    for item, minimum in zip(evidence, [0.3608207454] * 3 + [0.1075779820] * 3, strict=True):
        margin = sum(value for name, value in item.numbers.items() if name.endswith("_error"))
        assert item.numbers["measured"] == pytest.approx(minimum, abs=margin + 1e-10)


def test_the_corrected_theorem_holds_on_all_three_engines():
    evidence = finding("mcbo/theorem-4.5/corrected").evidence
    assert {item.engine for item in evidence} == {"exact", "grid", "particles", "search"}
    assert {item.verdict for item in evidence} == {"supported"}


@pytest.mark.parametrize(
    ("name", "measured", "claimed"),
    [
        ("lemma-A.1", 17.9998851, 13.8062485),
        ("inequality-9", 116.489998, 96.74),
        ("lemma-D.2", 8.70654125, 4.00305596),
        ("lemma-D.3", np.log(9.66346e-8), np.log(2.63131e-6)),
    ],
)
def test_counterexamples_match_a_separate_calculation(name, measured, claimed):
    numbers = finding(f"mcbo/{name}/printed").evidence[0].numbers
    assert [numbers["measured"], numbers["claimed"]] == pytest.approx([measured, claimed], rel=1e-3)


def test_lemma_d_1_fails_at_the_start_by_a_separately_calculated_amount():
    curves = finding("mcbo/lemma-D.1/printed").cases()["the cross term"][0].plot.series
    assert [curve.y[0] for curve in curves] == pytest.approx([1.01, 0.6722776602])


def test_every_formula_can_be_typeset(monkeypatch):
    monkeypatch.setattr(
        pages, "_drawn", lambda contents: ""
    )  # Figures hold no formulas, and are slow to draw.
    for name in ENTRIES:
        assert "<code>$" not in pages.render([Row(finding(name), "", None)], [], 0), name


def test_every_finding_can_be_pasted_into_latex(tmp_path):
    cards = [alone(entry.paper.describe(finding(name))) for name, entry in ENTRIES.items()]
    paragraphs = [*map(latex.entry, cards), *(latex.counterexample(card) for card in cards if card.erratum)]
    assert pasted("\n".join(paragraphs), tmp_path).count("Statement.") == len(paragraphs)
    assert not overflows(tmp_path)


@pytest.mark.parametrize("name", ["lemma-A.1", "inequality-9"])
def test_the_search_that_supports_a_correction_can_refute_the_printed_form(name):
    assert (
        check(dataclasses.replace(ENTRIES[f"mcbo/{name}/printed"].claim, examples=()), budget=5).verdict
        == "refuted"
    )


def test_slow_convergence_is_not_taken_for_failure():
    assert (
        check(converges(EXAMPLE.deviation, Printed(decay=1, offset=1, radius=100))).verdict == "inconclusive"
    )


def test_noise_that_grows_breaks_assumption_4_1():
    holds = [ASSUMPTION_4_1.test(model_with(decay=rate), mf.PointMass([0, 0])) for rate in (1, 0, -0.001)]
    assert holds == [True, True, False]


def test_the_tables_standard_error_is_that_of_a_simulation():
    problem, rng, dt = SystemicRisk(10, TABLE_LAWS[3]), np.random.default_rng(0), 0.01
    wide, narrow = SystemicRisk(law=mf.Gaussian(0, 1)), SystemicRisk()
    x, cost = problem.starts(rng, 10_000), 0
    for t in np.arange(100) * dt:
        gap = x.mean(axis=1, keepdims=True) - x
        action = 2 * (wide.mean_field_value(t) - narrow.mean_field_value(t)) * gap
        cost += dt * np.mean(action**2 / 2 + gap**2, axis=1)
        x = x + dt * (0.6 * gap + action) + dt**0.5 * rng.standard_normal(x.shape)
    # Ten banks have nine independent distances from their mean.
    ours = tables.standard_error(problem, 0) * (tables.SYSTEMS * 9 / 10) ** 0.5
    assert ours == pytest.approx(np.std(cost + x.var(axis=1)), rel=0.04)
