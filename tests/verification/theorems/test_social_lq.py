"""Each true claim of the topic beside a false variant that the same check rejects."""

import dataclasses
import functools

import numpy as np
import pytest

from meanfield.social import Printed
from particles.social import Behaviour
from verification import assert_holds, assert_refuted, check
from verification.catalogue import select
from verification.theorems.social_lq import known_model as social_lq
from verification.theorems.social_lq import offline as social_lq_offline
from verification.theorems.social_lq import online as social_lq_online
from verification.theorems.social_lq.setting import EXAMPLE

ENTRIES = {entry.id.removeprefix("social-lq/"): entry for entry in select("social-lq/")}
WRONG_LIMIT = EXAMPLE.replace(A=EXAMPLE.A - 0.15 * np.eye(2), D=1.2 * EXAMPLE.D)


def no_control(solution):
    return 0 * solution.K, 0 * solution.K


FALSE_VARIANTS = {
    "proposition-1": [
        social_lq.solves_centralised(EXAMPLE, social_lq.decentralised_law),
        social_lq.attains_cost(social_lq.decentralised_law),
    ],
    "decentralised-gap": [
        dataclasses.replace(
            ENTRIES["decentralised-gap"].claim,
            errors=functools.partial(social_lq.gap_per_agent, no_control),
            sizes=(8, 12, 16),
        )
    ],
    "identity-B2": [social_lq.ito_claim("deviation", lambda P, Pi, N: P)],
    "offline-rate": [social_lq_offline.offline_rate(0.6, -0.5)],
    "lemma-C1": [social_lq_online.regression_rate(part, WRONG_LIMIT) for part in (0, 1)],
    "theorem-1": [social_lq_online.online_rate(unseparable=False, limit=WRONG_LIMIT)],
    "algorithm-D1": [social_lq_online.online_rate(unseparable=True, limit=WRONG_LIMIT)],
    "assumption-A4/corrected": [social_lq_online.excited(constants=1, behaviour=Behaviour(K=[1.4, 0.9]))],
}


@pytest.mark.parametrize("name", [name for name, entry in ENTRIES.items() if not entry.defect])
def test_claim_holds_and_its_false_variants_do_not(name):
    assert_holds(ENTRIES[name].claim)
    printed = name.replace("corrected", "printed")
    variants = [entry.claim for other, entry in ENTRIES.items() if entry.defect and other.startswith(printed)]
    variants += FALSE_VARIANTS.get(name, [])
    assert variants
    for variant in variants:
        assert_refuted(variant)


def test_slow_convergence_is_not_taken_for_failure():
    crawling = social_lq_offline.converges(EXAMPLE.deviation, Printed(decay=1, offset=1, radius=100))
    assert check(crawling).verdict == "inconclusive"
