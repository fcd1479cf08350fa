"""The M-CBO catalogue gives the known verdicts, and notices faults planted in the model and the engines."""

import dataclasses
import functools
import html

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import meanfield as mf
from meanfield.core import cloud
from meanfield.core.schedules import at_time
from meanfield.fokker_planck.space import fluxes
from meanfield.models.momentum_cbo import Phase
from meanfield.runtime.compilation import programs
from particles.engine import increments, schemes
from verification import check
from verification.catalogue import select
from verification.report.typesetting import Typesetter
from verification.theorems.mcbo import limit

ENTRIES = {entry.id: entry for entry in select("mcbo")}


@functools.cache
def finding(name):
    return check(ENTRIES[name].claim)


@pytest.mark.parametrize("name", ENTRIES)
def test_verdict(name):
    assert ENTRIES[name].expects(finding(name).verdict), str(finding(name))


def test_each_misprint_of_algorithm_2_is_enough_to_stop_it():
    assert [item.verdict for item in finding("mcbo/algorithm-2/printed").evidence] == ["refuted"] * 4


def test_theorem_4_5_fails_alike_on_all_three_engines():
    evidence = finding("mcbo/theorem-4.5/printed").evidence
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
        ("lemma-D.1", 1.01, 0.6722776602),
        ("lemma-A.1", 17.9998851, 13.8062485),
        ("inequality-9", 116.489998, 96.74),
        ("lemma-D.2", 8.70654125, 4.00305596),
        ("lemma-D.3", 9.66346e-8, 2.63131e-6),
    ],
)
def test_counterexamples_match_a_separate_calculation(name, measured, claimed):
    numbers = finding(f"mcbo/{name}/printed").evidence[0].numbers
    assert [numbers["measured"], numbers["claimed"]] == pytest.approx([measured, claimed], rel=1e-3)


def test_every_formula_can_be_typeset():
    typesetter = Typesetter()
    for claim in (entry.claim for entry in select()):
        for text in (
            claim.statement,
            claim.note,
            *(getattr(item, "text", item) for item in claim.hypotheses),
        ):
            assert "<code>" not in typesetter.text(text), html.unescape(typesetter.text(text))


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("mcbo/theorem-4.2", {"equals": 0.5}),
        ("mcbo/lemma-C.1", {"cases": limit.uniform_moments(-3)}),
        ("mcbo/lemma-C.5/corrected", {"equals": -2}),
        ("mcbo/algorithm-1/mini-batch-bias", {"equals": -1}),
    ],
)
def test_false_variants_are_refuted(name, changes):
    assert check(dataclasses.replace(ENTRIES[name].claim, **changes)).verdict == "refuted"


def altered(method, **changes):
    """A method of MomentumCBO that sees other parameters than the model's."""
    original = getattr(mf.MomentumCBO, method)

    def faulty(self, *args):
        return original(self.replace(**{name: change(self) for name, change in changes.items()}), *args)

    return mf.MomentumCBO, method, faulty


def shared_noise(key, dim, n):
    return jnp.tile(increments.gaussian(key, dim, 1), n)


def flipped_friction(self, t, z, field):
    return Phase(
        z.omega - self.gamma1 * (z.theta - field), -self.m * (z.theta - field) + self.gamma2 * z.omega
    )


def inverted_weights(values, beta, log_prior=None, original=cloud.gibbs_exponents):
    return original(-values, beta, log_prior)


IDENTITY = "mcbo/energy-identity"
FAULTS = {
    "a flipped sign": ((mf.MomentumCBO, "drift", flipped_friction), IDENTITY),
    "swapped gammas": (altered("drift", gamma1=lambda m: m.gamma2, gamma2=lambda m: m.gamma1), IDENTITY),
    "a dropped sqrt(m)": (altered("noise", m=lambda m: 1.0), IDENTITY),
    "a dropped m in the drift": (altered("drift", m=lambda m: 1.0), IDENTITY),
    "a wrong beta": (altered("field", beta=lambda m: 2 * m.beta), IDENTITY),
    "noise that does not decay": (
        altered("noise", sigma=lambda m: at_time(m.sigma, 0.0)),
        "mcbo/algorithm-1/corrected",
    ),
    "weights that favour the worst": (
        (cloud, "gibbs_exponents", inverted_weights),
        "mcbo/lemma-D.2/corrected",
    ),
    "noise shared by the particles": (
        (increments.SAMPLERS, "gaussian", shared_noise),
        "mcbo/lemma-C.5/corrected",
    ),
    "noise twice as large": (
        (schemes, "kick", lambda noise, dw: jax.tree.map(lambda a, b: 2 * a * b, noise, dw)),
        "mcbo/lemma-C.6",
    ),
    "a grid without its factor 1/2": ((fluxes, "FACE_SLOPE", 2 * fluxes.FACE_SLOPE), "mcbo/lemma-C.7"),
}


@pytest.fixture
def plant(monkeypatch):
    """Programs compiled with a fault must not outlive it, nor may sound ones hide it."""
    monkeypatch.setattr(programs, "CACHE", programs.Cache())
    return lambda owner, *rest: (monkeypatch.setitem if isinstance(owner, dict) else monkeypatch.setattr)(
        owner, *rest
    )


@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_changes_a_verdict(plant, fault):
    change, name = FAULTS[fault]
    plant(*change)
    assert check(ENTRIES[name].claim).verdict == "refuted"


def test_a_first_order_flux_fails_the_order_test(plant):
    import test_solve

    plant(fluxes, "CENTRAL", np.array([0, 0, 0.5, 0.5, 0, 0]))
    plant(fluxes, "UPWIND", np.array([0, 0, -0.5, 0.5, 0, 0]))
    with pytest.raises(AssertionError):
        test_solve.test_pure_transport_round_a_circle()


@pytest.mark.parametrize("name", ["lemma-A.1", "inequality-9"])
def test_the_search_that_supports_a_correction_can_refute_the_printed_form(name):
    assert (
        check(dataclasses.replace(ENTRIES[f"mcbo/{name}/printed"].claim, examples=()), budget=5).verdict
        == "refuted"
    )
