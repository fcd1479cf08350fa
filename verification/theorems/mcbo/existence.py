"""Well-posedness of M-CBO: Assumption 4.1, Theorems 4.2 and 4.3, and the estimates behind them."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from hypothesis.strategies import just, sampled_from
from jax import Array
from numpy.typing import ArrayLike

import meanfield as mf
from meanfield.core.cloud import points_of
from meanfield.core.model import coefficients
from meanfield.core.state import at_each, flatten
from meanfield.monitors import consensus, evaluate
from meanfield.runtime.arguments import Floats
from verification import strategies
from verification.claims.comparisons import Bound
from verification.claims.convergence import ConvergenceRate
from verification.claims.objective_conditions import assumption_4_1
from verification.claims.slopes import Slope
from verification.core.claim import AllOf, Assumption, Setting
from verification.core.entry import known_false
from verification.search.for_all import ForAll, Pair
from verification.statistics.distances import wasserstein
from verification.theorems.mcbo.setting import (
    ASSUMPTION_4_1,
    FOURTH_MOMENTS,
    PAPER,
    SHIFTED_WELL,
    WELLS,
    Driven,
    Well,
    heights,
    model_with,
)
from verification.theorems.twins import erratum

STEEPEST = np.exp(-0.5)
"""sup |grad J| for the Gaussian well, whose oscillation is at most 1."""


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


def forces(model: mf.MomentumCBO, t: Array, mu: mf.Measure) -> Array:
    return flatten(at_each(lambda z: coefficients(model, t, z, mu)[0], points_of(mu)))


def _lipschitz_bounds(model: mf.MomentumCBO, first: ArrayLike, second: ArrayLike, own_factor: float) -> Pair:
    """The four inequalities of Lemma A.1, with alpha = beta, for every particle."""
    first, second = np.reshape(first, (-1, 2)), np.reshape(second, (-1, 2))
    force, other_force = (evaluate(forces, model, mf.Samples(cloud)) for cloud in (first, second))
    size, gap, count = np.abs(first.T), np.abs(first - second).T, len(first)
    c = model.beta * STEEPEST * np.exp(model.beta)
    spread = (
        1 + 2 * c / count * np.sqrt(count * second[:, 0] ** 2 + second[:, 0] @ second[:, 0])
    ) * np.linalg.norm(gap[0])
    bounds = [
        model.gamma1 * (gap[0] + spread) + gap[1],
        own_factor * gap[0] + model.gamma2 * gap[1] + model.m * spread,
        model.gamma1 * (size[0] + np.linalg.norm(size[0])) + size[1],
        model.m * (size[0] + np.linalg.norm(size[0])) + model.gamma2 * size[1],
    ]
    return np.abs([*(force - other_force), *force]), bounds


def printed_lipschitz(model: mf.MomentumCBO, first: ArrayLike, second: ArrayLike) -> Pair:
    return _lipschitz_bounds(model, first, second, own_factor=1)


def corrected_lipschitz(model: mf.MomentumCBO, first: ArrayLike, second: ArrayLike) -> Pair:
    return _lipschitz_bounds(model, first, second, own_factor=model.m)


def _growth_bounds(model: mf.MomentumCBO, states: ArrayLike, interaction: float) -> Pair:
    """Both steps of inequality (9), where `interaction` is the part of the constant that grows with N."""
    states = np.reshape(states, (-1, 2))
    noise, squares = len(states) * (model.m + 1) * model.sigma**2, np.sum(states**2, axis=0)
    value = noise + np.sum(states.T * evaluate(forces, model, mf.Samples(states)))
    weights = [(1 + model.gamma1 + model.m) / 2 + interaction, model.m + model.gamma2 + 0.5]
    return value, [noise + squares @ weights, max(noise, *weights) * (squares.sum() + 1)]


def printed_growth(model: mf.MomentumCBO, states: ArrayLike) -> Pair:
    return _growth_bounds(model, states, (model.gamma1 + np.size(states) / 2) / 2)


def corrected_growth(model: mf.MomentumCBO, states: ArrayLike) -> Pair:
    return _growth_bounds(model, states, np.size(states) / 2 * (model.gamma1 + model.m) / 2)


class FarWell(mf.CappedQuadratic):
    """min(n², |x |x| - n²|) with n the minimiser: its constant L_J is 1 for every n."""

    def __call__(self, x: Array) -> Array:
        return jnp.minimum(self.minimiser**2, jnp.abs(jnp.sum(x * jnp.abs(x)) - self.minimiser**2))


FAR_WELLS = (5, 10, 20, 40)


def stability_quotient(setting: Setting, n: float, seed: int, substeps: int) -> Floats:
    """|M - M'| / W2 between two laws whose fourth moments are at most 1."""
    model, laws = model_with(FarWell(n)), [mf.Samples([[0.0, 0], [n, 0]], [1 - w, w]) for w in (0, n**-4.0)]
    first, second = (evaluate(consensus, model, law) for law in laws)
    return np.abs(first - second) / wasserstein([0], [0, n], y_weights=laws[1].weights)


def consensus_stability(well: Well, beta: float, law: mf.Samples, shift: ArrayLike, size: float) -> Pair:
    """With the distance between the laws of theta, which is at most the joint one."""
    other = mf.Samples(law.points + size * np.reshape(shift, (-1, 2)), law.weights)
    moment = max(each.weights @ np.sum(each.points**4, axis=1) for each in (law, other))
    z = np.exp(-beta * well.top)
    constant = (1 + 2 * beta * well.lipschitz * np.sqrt(moment) * (1 + z**-0.25)) / z
    first, second = (
        evaluate(consensus, model_with(well.objective, beta=beta), each) for each in (law, other)
    )
    distance = wasserstein(law.points[:, 0], other.points[:, 0], x_weights=law.weights, y_weights=law.weights)
    return np.abs(first - second), constant * distance


def fixed_point_iteration(guess: float) -> Pair:
    """Iterating path -> consensus of the law that it drives ends as near the flow as interpolation allows."""
    nodes = -np.cos(np.linspace(0, np.pi, 13))
    options: dict[str, Any] = {"t_end": 1, "times": (1 + nodes) / 2}
    options["monitors"] = dict.fromkeys(MODEL.monitors()) | {"consensus": consensus}

    def image(path: Floats) -> Floats:
        driven = Driven.like(MODEL, np.polyfit(nodes, path, len(nodes) - 1))
        return mf.exact_flow(driven, LAW, **options).consensus.values[:, 0]

    solution, path = mf.exact_flow(MODEL, LAW, **options).consensus.values[:, 0], np.full(len(nodes), guess)
    for _ in range(12):
        path = image(path)
    return np.abs(path - solution).max(), 10 * np.abs(image(solution) - solution).max() + 1e-9


MODEL, LAW = model_with(beta=5), mf.Gaussian([1, 0], 1)
SMOOTH_MODELS = strategies.momentum_cbo(objective=mf.GaussianWell())
# Even draws rarely come near these bounds, so half the cases have the shape that does.
PAIRS = {
    "model": SMOOTH_MODELS,
    "first": strategies.vectors(2, 2).map(lambda thetas: [[theta, 0] for theta in thetas])
    | strategies.vectors(4),
    "second": just([[0, 0], [0, 0]]) | strategies.vectors(4),
}
CLOUDS = {
    "model": strategies.momentum_cbo(objective=SHIFTED_WELL.objective),
    "states": strategies.vectors(2, 2).map(lambda crowd: [[2, 0]] + [crowd] * 8) | strategies.vectors(18),
}
FAR_PAIR = {"model": model_with(beta=100, m=10), "first": [[1, 0], [-0.8, 0]], "second": [[0, 0], [0, 0]]}
LONE_LEADER = {
    "model": mf.MomentumCBO(SHIFTED_WELL.objective, beta=20, m=10, gamma1=1, gamma2=1, sigma=0.1),
    "states": [[2, 0]] + [[0, 0.75]] * 8,
}
LIPSCHITZ = (
    r"$$|\Delta F_\Omega^i| \leq %s|\Delta\Theta^i| + \gamma_2 |\Delta\Omega^i| + m K_i |\Delta\Theta|$$"
)
GROWTH = (
    r"$$\Theta \cdot F_\Theta + \Omega \cdot F_\Omega \leq \left(\frac{1 + \gamma_1 + m}{2} + \frac{%s}{2}\right)"
    r"|\Theta|^2 + \left(m + \gamma_2 + \frac{1}{2}\right)|\Omega|^2$$"
)
STABILITY = (
    r"If both laws have fourth moments at most $K$, then "
    r"$|M_\beta[\mu] - M_\beta[\hat\mu]| \leq c_0 W_2(\rho, \hat\rho)$"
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
    *erratum(
        ForAll(
            printed_lipschitz,
            PAIRS,
            examples=[FAR_PAIR],
            id="mcbo/lemma-A.1",
            title="Lemma A.1",
            statement="The drift is locally Lipschitz and grows linearly. In particular" + LIPSCHITZ % "",
            source=PAPER,
            note=r"The first term has lost a factor $m$. The undefined $\alpha$ in $K_i$ is read as $\beta$.",
        ),
        "The other three inequalities hold as printed, and" + LIPSCHITZ % "m",
        typo=True,
        instance=corrected_lipschitz,
    ),
    *erratum(
        ForAll(
            printed_growth,
            CLOUDS,
            examples=[LONE_LEADER],
            id="mcbo/inequality-9",
            title="Inequality (9)",
            statement=GROWTH % r"\gamma_1 + N",
            source=PAPER,
            note="A slip in summing over the particles. Theorem 4.2 needs only some constant, so it is unharmed.",
        ),
        GROWTH % r"N(\gamma_1 + m)",
        instance=corrected_growth,
    ),
    known_false(
        Bound(
            "variance",
            at_least=lambda model, t, start: 0.9 * start * (t >= 20),
            model=MODEL,
            law=LAW,
            t_end=30,
            id="mcbo/theorem-4.3/printed",
            title="Theorem 4.3 as printed",
            statement=SOLUTION + r"$t \to \infty$.",
            source=PAPER,
            hypotheses=ON_THE_START,
            note=r"The variance solves a stable linear equation that has settled by $t = 20$, far from its start.",
        ),
        typo=True,
    ),
    ForAll(
        fixed_point_iteration,
        {"guess": sampled_from([0, 5])},
        cases=2,
        model=MODEL,
        law=LAW,
        id="mcbo/theorem-4.3/corrected",
        title="Theorem 4.3, corrected",
        statement=SOLUTION + r"$t \to 0$.",
        source=PAPER,
        hypotheses=ON_THE_START,
        note="Only a consequence is tested: the fixed-point iteration of its proof, started from two different "
        "paths, ends at the same solution.",
    ),
    known_false(
        Slope(
            stability_quotient,
            FAR_WELLS,
            equals=0,
            x_label="distance n of the well",
            y_label="|M - M'| / W2",
            id="mcbo/lemma-B.2/printed",
            title="Lemma B.2 as printed",
            statement=STABILITY + r", where $c_0$ depends on $\beta$, $L_J$ and $K$.",
            source=PAPER,
            hypotheses=[
                Assumption(
                    r"Each $J_n = \min(n^2, |\theta|\theta| - n^2|)$ satisfies Assumption 4.1 with $L_J = 1$.",
                    lambda *_: all(
                        (found := assumption_4_1(FarWell(n))) and found.lipschitz_constant < 1 + 1e-6
                        for n in FAR_WELLS
                    ),
                )
            ],
            note=r"With $\beta = L_J = K = 1$ the quotient grows like $n^2$, so $c_0$ needs more than these three. "
            "The lemma is true for each fixed objective, which is all that the paper uses.",
        )
    ),
    ForAll(
        consensus_stability,
        {
            "well": sampled_from(WELLS),
            "beta": strategies.positive(0.01, 3),
            "law": strategies.clouds(2, counts=(4,), size=3),
            "shift": strategies.vectors(8, 1),
            "size": strategies.positive(0.001, 3),
        },
        id="mcbo/lemma-B.2/corrected",
        title="Lemma B.2, corrected",
        statement=STABILITY + r", where with $z = e^{-\beta(\sup J - \inf J)}$"
        r"$$c_0 = \frac{1 + 2\beta L_J \sqrt{K}\,(1 + z^{-1/4})}{z}$$",
        source=PAPER,
    ),
]
