"""The estimates behind the well-posedness of M-CBO: Lemma A.1, inequality (9) and Lemma B.2."""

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
from verification.claims.objective_conditions import assumption_4_1
from verification.claims.slopes import Slope
from verification.core.claim import Assumption, Setting
from verification.search.for_all import ForAll
from verification.search.outcomes import Pair
from verification.statistics.distances import wasserstein
from verification.theorems.mcbo.setting import (
    PAPER,
    SHIFTED_WELL,
    WELLS,
    Well,
    model_with,
)
from verification.theorems.twins import erratum, stronger_reading

STEEPEST = np.exp(-0.5)
"""sup |grad J| for the Gaussian well, whose oscillation is at most 1."""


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

CLAIMS = [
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
    stronger_reading(
        Slope(
            stability_quotient,
            FAR_WELLS,
            equals=0,
            x_label="distance n of the well",
            y_label="|M - M'| / W2",
            id="mcbo/lemma-B.2/three-constants",
            title="Lemma B.2 with a constant that is the same for all objectives",
            statement=STABILITY + r", where $c_0$ depends only on $\beta$, $L_J$ and $K$.",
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
            'The paper lists them but does not say "only", and it uses the lemma for one fixed objective.',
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
        title="Lemma B.2, with an explicit constant",
        note=r"The lemma is true. Its list of what $c_0$ depends on leaves out $\sup J - \inf J$.",
        statement=STABILITY + r", where with $z = e^{-\beta(\sup J - \inf J)}$"
        r"$$c_0 = \frac{1 + 2\beta L_J \sqrt{K}\,(1 + z^{-1/4})}{z}$$",
        source=PAPER,
    ),
]
