"""Well-posedness of M-CBO: Assumption 4.1, and Theorems 4.2 and 4.3."""

import functools

import numpy as np
from hypothesis.strategies import sampled_from
from jax import Array

import meanfield as mf
from meanfield.monitors import consensus, evaluate
from meanfield.runtime.arguments import Floats
from verification import strategies
from verification.claims.comparisons import Bound
from verification.claims.computed import Computed, Sides
from verification.claims.convergence import ConvergenceRate
from verification.claims.objective_conditions import assumption_4_1
from verification.core.claim import AllOf, Setting
from verification.core.entry import known_false
from verification.core.readings import Labels
from verification.proofs.proving import CrossChecked
from verification.proofs.refuting import InBallArithmetic
from verification.search.for_all import ForAll
from verification.search.outcomes import Pair
from verification.statistics.error_bars import Twin, error_bars
from verification.theorems.mcbo.setting import (
    ASSUMPTION_4_1,
    FOURTH_MOMENTS,
    PAPER,
    WELLS,
    Driven,
    Well,
    heights,
    model_with,
)
from verification.theorems.twins import with_false_variant


def well_constants(well: Well, a: float, b: float) -> Pair:
    """Items 1 to 4 of Assumption 4.1 at two points, with the well's stated constants."""
    (at_a, at_b), distance = heights(well.objective, [a, b]), abs(a - well.objective.minimiser)
    isolation = (distance, at_a**well.mu / well.eta) if distance <= well.radius else (well.depth, at_a)
    pairs = [(at_a, well.top), (abs(at_a - at_b), well.lipschitz * (abs(a) + abs(b)) * abs(a - b)), isolation]
    lhs, rhs = zip(*pairs, strict=True)
    return lhs, rhs


def excluded_benchmark(objective: strategies.Objective) -> Pair:
    """At most three of the four items hold."""
    return sum(assumption_4_1(objective)[:4]), 3


def noise_level(model: mf.MomentumCBO, t: Array, mu: mf.Measure) -> Array:
    return model.noise(t, mu.zero, mu.zero.theta).theta


def noise_is_bounded(sigma: mf.ExponentialDecay, horizon: float, share: float) -> Pair:
    """sigma(horizon) <= sigma(t) <= sigma(0) at t = `share` times the horizon, in the model's own code."""
    level = evaluate(noise_level, MODEL.replace(sigma=sigma), mf.Samples([[0, 0]]), share * horizon)
    return [sigma.start * np.exp(-sigma.rate * horizon), level], [level, sigma.start]


def fixed_point(guess: float, setting: Setting[mf.MomentumCBO]) -> Sides:
    """Iterate path -> consensus of the law that the path drives, and compare with the nonlinear flow.

    A path is a polynomial through Chebyshev nodes. Its errors come from fewer nodes and fewer iterations.
    """
    nodes = -np.cos(np.linspace(0, np.pi, 13))
    times = setting.t_end * (1 + nodes) / 2

    def consensus_of(model: mf.MomentumCBO) -> Floats:
        return mf.exact_flow(
            model, setting.law, t_end=times[-1], times=times, monitors=ONLY_CONSENSUS
        ).consensus.values[:, 0]

    def image(path: Floats, stride: int = 1) -> Floats:
        fitted = np.polyfit(nodes[::stride], path[::stride], len(nodes[::stride]) - 1)
        padded = np.pad(fitted, (len(nodes) - len(fitted), 0))
        return consensus_of(Driven.like(setting.model, padded, setting.t_end))

    path = np.full(len(nodes), guess)
    for _ in range(8):
        before, path = path, image(path)
    twins = [Twin("grid", [image(before, stride=2)]), Twin("time_step", [before])]
    return Sides(error_bars([path], twins, envelope=np.max), consensus_of(setting.model), times)


def first_instants(setting: Setting) -> Sides:
    """The limit of the second moments as t tends to 0, from t = 0.002 and 0.001."""
    flow = mf.exact_flow(
        setting.model, setting.law, t_end=0.002, times=[0.001, 0.002], monitors=ONLY_CONSENSUS
    )
    early, later = (flow.means**2 + flow.variances).values
    return Sides(
        error_bars([early], [Twin("time_step", [later])]), setting.law.mean**2 + np.diag(setting.law.cov)
    )


MODEL, LAW = model_with(beta=5), mf.Gaussian([1, 0], 1)
ONLY_CONSENSUS = dict.fromkeys(MODEL.monitors()) | {"consensus": consensus}
RETURNS = Bound(
    "variance",
    at_least=lambda model, t, start: 0.9 * start * (t >= 20),
    model=MODEL,
    law=LAW,
    t_end=30,
    engine="exact",
)
SCHEDULES = {"sigma": strategies.decaying_noise(), "horizon": strategies.positive(0.1, 10)}
ITEM_5 = (
    r"For $\sigma = \sigma_1 e^{-\sigma_2 t}$, $0 < \sigma_1 e^{-\sigma_2 T} \leq \sigma(t) \leq \sigma_1$ "
)
SOLUTION = r"The mean-field equation has a unique solution, whose law solves (3) and tends to $\rho_0$ as "
ON_THE_START = [ASSUMPTION_4_1, FOURTH_MOMENTS]

CLAIMS = [
    AllOf(
        {
            "three bounded wells satisfy it": ForAll(
                well_constants, {"well": sampled_from(WELLS), "a": strategies.real(), "b": strategies.real()}
            ),
            "the usual benchmarks do not": ForAll(
                excluded_benchmark,
                {
                    "objective": sampled_from(
                        [mf.Quadratic(), mf.Rastrigin(), mf.DoubleWell(), mf.GaussianWell(1)]
                    )
                },
                cases=4,
            ),
        },
        id="mcbo/assumption-4.1",
        title="Assumption 4.1 is consistent, but narrow",
        statement=r"$J$ is bounded with an isolated minimum, and $|J(a) - J(b)| \leq L_J (|a| + |b|)\,|a - b|$.",
        source=PAPER,
        note=r"It excludes the quadratic, Rastrigin's function and the double well. It forces $\nabla J(0) = 0$, so "
        "it also excludes a shifted Gaussian well.",
    ),
    *with_false_variant(
        ForAll(
            noise_is_bounded,
            SCHEDULES | {"share": strategies.positive(0.001, 1)},
            id="mcbo/assumption-4.1/noise",
            title="Item 5 of Assumption 4.1 holds up to any horizon",
            statement=ITEM_5 + r"for $t \leq T$.",
            source=PAPER,
            note=r"Item 5 asks for bounds on $\sigma$, and Lemma D.3 needs the lower one to be positive. "
            r"Under the decaying "
            "noise of Theorem 4.5 it must therefore be read on $[0, T^*]$.",
        ),
        "for-all-time",
        "A positive lower bound on decaying noise for all time",
        ITEM_5 + "for all $t$.",
        over=SCHEDULES | {"share": strategies.positive(0.001, 10)},
    ),
    ConvergenceRate(
        "paths",
        vary="dt",
        equals=1,
        n=16,
        model=MODEL,
        law=LAW,
        t_end=1,
        id="mcbo/theorem-4.2",
        title="Theorem 4.2: the particle system has a unique strong solution",
        statement="For each $N$, system (1) has a unique strong solution for all time.",
        source=PAPER,
        hypotheses=[ASSUMPTION_4_1],
        note="Only a consequence is tested: on one Brownian path, Euler's scheme converges with strong order 1. "
        r"The printed moment condition $\leq \infty$ is a typo, and none is needed.",
    ),
    known_false(
        CrossChecked(
            {"the variance": RETURNS},
            exactly=InBallArithmetic(RETURNS),
            id="mcbo/theorem-4.3/printed",
            title="Theorem 4.3 as printed",
            statement=SOLUTION + r"$t \to \infty$.",
            source=PAPER,
            hypotheses=ON_THE_START,
            note=r"The variance solves a stable linear equation that has settled by $t = 20$, far from its start.",
        ),
        typo=True,
    ),
    AllOf(
        {
            f"the fixed point, from the path {guess}": Computed(
                functools.partial(fixed_point, guess), labels=Labels(y_label="consensus point")
            )
            for guess in (0, 5)
        }
        | {"the start": Computed(first_instants)},
        t_end=1,
        model=MODEL,
        law=LAW,
        id="mcbo/theorem-4.3/corrected",
        title="Theorem 4.3, corrected",
        statement=SOLUTION + r"$t \to 0$.",
        source=PAPER,
        hypotheses=ON_THE_START,
        note="Only consequences are tested: the fixed-point iteration of its proof, started from two different "
        "paths, ends at the solution of (3), whose second moments tend to those of the start.",
    ),
]
