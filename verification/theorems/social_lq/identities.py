"""Itô's formula in Wang, Li and Cao's supplement: (A5), (B2), (B3) and (D1), and the isometries (B6) and (B7)."""

import functools
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from meanfield.runtime.arguments import Floats
from particles.social import EXAMPLE_BEHAVIOUR, record
from particles.social.plant import discretise
from verification.claims.computed import Computed, Sides
from verification.claims.derivation import Derivation
from verification.claims.slopes import Slope
from verification.core.claim import AllOf, Claim, Setting
from verification.statistics.error_bars import error_bars
from verification.theorems.social_lq.setting import EXAMPLE, PAPER, STEP, features_of
from verification.theorems.twins import erratum, with_false_variant

if TYPE_CHECKING:
    from sympy import Expr, Matrix

Identities = Iterator[tuple["Expr", "Expr"]]
SYMBOLIC_SCOPE = "Derived for symbolic matrices, with two inputs and $N = 2$ and $3$."


class Agents:
    """N agents with symbolic matrices, n states and two inputs. Part 0 is a deviation, and part 1 the mean."""

    def __init__(self, n: int, N: int) -> None:
        import sympy as sp

        def symbols(name: str, rows: int, columns: int) -> sp.Matrix:
            return sp.Matrix(sp.symarray(name, (rows, columns)))

        self.A, self.G, self.Gamma, self.B, self.D = map(symbols, "AGCBD", [n] * 5, (n, n, n, 2, 1))
        self.P, self.Pi, self.Q, self.R = (M + M.T for M in map(symbols, "XYQR", (n, n, n, 2), (n, n, n, 2)))
        self.states, self.inputs, self.N = symbols("x", n, N), symbols("u", 2, N), sp.Integer(N)
        self.average = sp.ones(N, 1) / N
        self.mean_weight = (sp.eye(n) - self.Gamma).T * self.Q * (sp.eye(n) - self.Gamma)

    def shares(self, part: int, agent: int = 0) -> "Matrix":
        """The combination of the agents that the part is."""
        return self.average if part else self.average.eye(self.N)[:, agent] - self.average

    def drift(self, value: "Matrix") -> "Expr":
        """The drift of a function of all states, by Itô's formula on the equations (1)."""
        total = 0
        for i in range(self.N):
            gradient = value.expand().jacobian(state := self.states[:, i])
            velocity = self.A * state + self.B * self.inputs[:, i] + self.G * self.states * self.average
            total += (gradient * velocity + self.D.T * gradient.jacobian(state) * self.D / 2)[0]
        return total

    def own_cost(self, agent: int) -> "Expr":
        offset, u = self.states[:, agent] - self.Gamma * self.states * self.average, self.inputs[:, agent]
        return (offset.T * self.Q * offset + u.T * self.R * u)[0]


def regression_identity(parts: tuple[int, ...], misread: str, n: int) -> Identities:
    """(B2), (B3) or their sum (D1). `misread` is "corner", "share", "cost" or nothing."""
    import sympy as sp

    for agents in Agents(n, 2), Agents(n, 3):
        value, right, cost, kicks = sp.zeros(1), 0, 0, sp.zeros(agents.N, 1)
        for part in parts:
            shares, X = agents.shares(part), (agents.P, agents.Pi)[part]
            x, u = agents.states * shares, agents.inputs * shares
            plant, Q = (agents.A + agents.G, agents.mean_weight) if part else (agents.A, agents.Q)
            share = 1 if misread == "share" else 1 / agents.N if part else (agents.N - 1) / agents.N
            corner = share * agents.D.T * (agents.P if misread == "corner" else X) * agents.D
            form = sp.BlockMatrix([[X * plant + plant.T * X + Q, X * agents.B], [agents.B.T * X, agents.R]])
            z = sp.Matrix([x, u])
            value, right = value + x.T * X * x, right + (z.T * form.as_explicit() * z + corner)[0]
            cost, kicks = (
                cost + (x.T * Q * x + u.T * agents.R * u)[0],
                kicks + shares * (2 * x.T * X * agents.D),
            )
        yield agents.drift(value), right - (agents.own_cost(0) if misread == "cost" else cost)
        for i in range(agents.N):
            yield (value.jacobian(agents.states[:, i]) * agents.D)[0], kicks[i]


def completed_squares(summed: bool, n: int) -> Identities:
    """The drift of (A5), with R = I. Its last terms are `summed` over the agents, or stand once, for the first.

    The weights Q and Q - Ξ are written through P and Π by the Riccati equations (3) and (4).
    """
    for agents in Agents(n, 2), Agents(n, 3):
        cost = right = 0
        for agent, part in np.ndindex(int(agents.N), 2):
            shares, X = agents.shares(part, agent), (agents.P, agents.Pi)[part]
            x, u, plant = agents.states * shares, agents.inputs * shares, agents.A + part * agents.G
            Q = X * agents.B * agents.B.T * X - plant.T * X - X * plant
            cost += (x.T * Q * x + u.T * u)[0]
            right += sum(entry**2 for entry in u + agents.B.T * X * x)
            if summed or agent == 0:
                right += shares.dot(shares) * (agents.D.T * X * agents.D)[0] - agents.drift(x.T * X * x)
        yield cost, right


def ito_claim(
    parts: tuple[int, ...], misread: str = "", note: str = SYMBOLIC_SCOPE, **text: Any
) -> Derivation:
    identities = functools.partial(regression_identity, parts, misread)
    return Derivation(identities, dims=(1, 2), source=PAPER, note=note, **text)


def martingale(part: int, t_end: float, seed: int, replicas: int) -> tuple[Floats, Floats]:
    """For (B6), part 0, or (B7): the increments `(feature, replica, step)` of the stochastic integral.

    Also the sum of their variances `(replica, step)`, were the part's noise a standard Brownian motion.
    """
    data = record(EXAMPLE, EXAMPLE_BEHAVIOUR, t_end=t_end, dt=STEP, seed=seed, replicas=replicas)
    x, u = (array.mean(2) if part else array[:, :, 0] - array.mean(2) for array in (data.states, data.inputs))
    F, H, covariance = discretise(EXAMPLE.A + part * EXAMPLE.G, EXAMPLE.B, EXAMPLE.D, STEP)
    # Features of like size, so that no single one decides.
    features = features_of(data.states[:, :-1], data.inputs / EXAMPLE_BEHAVIOUR.exploration)[part]
    pulls, noises = (
        x[:, :-1] @ (EXAMPLE.deviation, EXAMPLE.mean)[part].solve(),
        x[:, 1:] - x[:, :-1] @ F.T - u @ H.T,
    )
    variances = np.sum(features**2, axis=0) * np.sum(pulls @ covariance * pulls, axis=-1)
    return features * np.sum(pulls * noises, axis=-1), variances


def isometry(part: int, share: float) -> Computed:
    """E |∫ ψ x'PD dW|² / E ∫ |ψ x'PD|² dt = share, over many windows of four steps."""

    def sides(setting: Setting) -> Sides:
        increments, variances = martingale(part, 100, setting.seed, 1024)
        integrals = increments.reshape(*increments.shape[:2], -1, 4).sum(-1)
        means = np.column_stack([np.sum(integrals**2, axis=(0, 2)), variances.sum(1)])
        return Sides(error_bars(means, statistic=lambda mean: mean[0] / mean[1]), share, tolerance=share / 10)

    return Computed(sides, method="particles")


def averaged_square(part: int) -> Callable[[Setting, float, int, int], Floats]:
    """|∫ ψ x'PD dW|² / t². The plant is sampled exactly, so there is no step to halve."""
    return lambda setting, t, seed, substeps: (
        np.sum(martingale(part, t, seed + int(t), 256)[0].sum(-1) ** 2, 0) / t**2
    )


def isometries(shares: tuple[float, float]) -> dict[str, Claim]:
    return {f"the factor in (B{6 + part})": isometry(part, share) for part, share in enumerate(shares)}


B2 = (
    r"With $\tilde x_i = x_i - \bar x$, for any symmetric $P$ and any inputs,"
    r"$$d(\tilde x_i^T P \tilde x_i) = (\psi^T \theta(P) - r_1)\, dt + 2 \tilde x_i^T P D\, d\tilde W_i$$"
    r"where $\psi$ lists the products of two entries of $(\tilde x_i, \tilde u_i, 1)$, $r_1$ is the "
    r"deviation's running cost, and $\theta(P)$ lists the entries of $A^T P + PA + Q$, $PB$, $R$ and "
)
B3 = (
    r"$$d(\bar x^T \Pi \bar x) = (\phi^T \alpha(\Pi) - r_2)\, dt + 2 \bar x^T \Pi D\, d\bar W$$"
    r"in the notation of (B2), with $A + G$ for $A$ and $Q - \Xi$ for $Q$. The last entry of $\alpha(\Pi)$ is "
)
D1 = (
    r"$$d(\tilde x_i^T P \tilde x_i + \bar x^T \Pi \bar x) = (\psi^T \theta(P) + \phi^T \alpha(\Pi) - r)\, dt"
    r" + 2 \tilde x_i^T P D\, d\tilde W_i + 2 \bar x^T \Pi D\, d\bar W$$where $r$ is "
)
A5 = (
    r"The social cost up to $T$ is $\sum_i \int (|\tilde u_i + K \tilde x_i|_R^2 + |\bar u + \bar K \bar x|_R^2)\, dt$ "
    r"plus %s$$\frac{(N - 1) D^T P D + D^T \Pi D}{N}\, T - [\tilde x_i^T P \tilde x_i + \bar x^T \Pi \bar x]_0^T$$"
    "and a martingale."
)
ISOMETRY = (
    r"$$\frac{1}{t^2} \mathbb{E} \left|\int_0^t \psi\, \tilde x_i^T P D\, d\tilde W_i\right|^2 = \frac{%s}{t^2}\,"
    r"\mathbb{E} \int_0^t |\psi\, \tilde x_i^T P D|^2 ds \to 0$$and likewise for the mean, with the factor $%s$."
)

CLAIMS = [
    *erratum(
        Derivation(
            functools.partial(completed_squares, False),
            dims=(1, 2),
            id="social-lq/identity-A5",
            title="Identity (A5)",
            statement=A5 % "the term",
            source=f"{PAPER}, appendix A",
            note="The last terms have slipped out of the sum over the agents. (A8) has them inside it.",
        ),
        A5 % "the sum over $i$ of",
        typo=True,
        identities=functools.partial(completed_squares, True),
        note=SYMBOLIC_SCOPE + " The inputs are scaled so that $R = I$.",
    ),
    *with_false_variant(
        ito_claim(
            (0,),
            id="social-lq/identity-B2",
            title="Identity (B2): Itô's formula for a deviation",
            statement=B2 + r"$(N - 1) D^T P D / N$.",
        ),
        "whole-noise",
        "Identity (B2), as if a deviation had an agent's whole noise",
        B2 + "$D^T P D$.",
        identities=functools.partial(regression_identity, (0,), "share"),
    ),
    *erratum(
        ito_claim(
            (1,),
            "corner",
            id="social-lq/identity-B3",
            title="Identity (B3)",
            statement=B3 + r"$D^T P D / N$.",
            note=r"The first line of (B3) has $\Pi$, as it should. No algorithm uses this coefficient.",
        ),
        B3 + r"$D^T \Pi D / N$.",
        typo=True,
        identities=functools.partial(regression_identity, (1,), ""),
        note=SYMBOLIC_SCOPE,
    ),
    *with_false_variant(
        AllOf(
            isometries((1 - 1 / EXAMPLE.n_agents, 1 / EXAMPLE.n_agents))
            | {
                f"the limit in (B{6 + part})": Slope(
                    averaged_square(part),
                    (20, 60, 180),
                    equals=-1,
                    tolerance=0.2,
                    x_label="t",
                    y_label="mean square",
                )
                for part in (0, 1)
            },
            id="social-lq/isometries-B6-B7",
            title="(B6) and (B7): the noise averages out of the regression",
            statement=ISOMETRY % ("(N - 1) / N", "1 / N"),
            source=f"{PAPER}, appendix B",
            note=r"On the example, sampled exactly: the plant's noise over a step stands for $D\,dW$. The "
            r"factors are compared to within 10%. The limit is "
            r"reached like $1 / t$, to within 0.2 in the exponent, since the states start at rest.",
        ),
        "whole-noise",
        "(B6) and (B7), as if each part had an agent's whole noise",
        ISOMETRY % (1, 1),
        cases=isometries((1, 1)),
    ),
    *with_false_variant(
        ito_claim(
            (0, 1),
            id="social-lq/identity-D1",
            title="Identity (D1): Itô's formula for both parts together",
            statement=D1 + "$r_1 + r_2$.",
            note=f"{SYMBOLIC_SCOPE} The supplement does not define $r$; the identity forces this reading.",
        ),
        "own-cost",
        "Identity (D1) with an agent's own cost",
        D1 + r"the agent's running cost $|x_i - \Gamma \bar x|_Q^2 + |u_i|_R^2$.",
        identities=functools.partial(regression_identity, (0, 1), "cost"),
    ),
]
