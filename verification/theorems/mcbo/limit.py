"""The mean-field limit of M-CBO, Theorem 4.4, and the uniqueness that it rests on."""

from typing import Any

import meanfield as mf
from meanfield.models.momentum_cbo import energy
from verification.claims.comparisons import MatchesExactFlow
from verification.claims.convergence import ConvergenceRate
from verification.core.claim import AllOf
from verification.theorems.mcbo.setting import (
    ASSUMPTION_4_1,
    FOURTH_MOMENTS,
    PAPER,
    Driven,
    model_with,
)

MODEL, LAW = model_with(m=2), mf.Gaussian([1, 0], 1)
SHARED: dict[str, Any] = {
    "model": MODEL,
    "law": LAW,
    "source": PAPER,
    "hypotheses": [ASSUMPTION_4_1, FOURTH_MOMENTS],
}

CLAIMS = [
    AllOf(
        {
            "squared coupling error": ConvergenceRate("coupling", equals=-1),
            "squared error of the consensus point": ConvergenceRate("consensus", equals=-1),
            r"$W_1$ between the laws of $\theta$": ConvergenceRate("w1", equals=-0.5),
        },
        t_end=1,
        id="mcbo/theorem-4.4",
        title="Theorem 4.4: the mean-field limit, with its rate",
        statement=r"As $N \to \infty$ the empirical measure tends to the solution of (3). The errors are of order "
        r"$N^{-1/2}$.",
        note="The paper states no rate; it is measured here, for one objective at one time.",
        **SHARED,
    ),
    MatchesExactFlow(
        energy,
        engine="particles",
        tolerance=0.01,
        model=Driven.like(MODEL, [1, 0.5, -1]),
        law=LAW,
        t_end=1,
        id="mcbo/lemma-C.6",
        title="Lemma C.6: the linear equation has one solution",
        statement="With a given continuous path in place of the consensus point, (3) has a unique weak solution.",
        source=PAPER,
        note="Only a consequence is tested: two independent constructions of a solution, by particles and by the "
        "Gaussian flow, have the same energy.",
    ),
    MatchesExactFlow(
        energy,
        engine="grid",
        t_end=1,
        id="mcbo/lemma-C.7",
        title="Lemma C.7: the nonlinear equation has one solution",
        statement="Two weak solutions of (3) with the same start are equal.",
        note="Only a consequence is tested: finite volumes and the Gaussian flow, which share no approximation, give "
        "the same energy.",
        **SHARED,
    ),
]
