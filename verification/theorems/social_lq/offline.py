"""Value iteration with a known model: when Algorithms B1 and D1 converge, and how fast under noise."""

import dataclasses
import functools
from typing import Any

import numpy as np

from meanfield.runtime.arguments import Floats
from meanfield.runtime.errors import NumericalError
from meanfield.social import Printed, Riccati, iterates
from meanfield.social.matrices import Booleans, is_semidefinite
from meanfield.social.value_iteration import Iterate, update
from verification.claims.computed import Computed, Sides
from verification.claims.slopes import Slope
from verification.core.claim import AllOf, Claim, Setting
from verification.core.entry import known_false
from verification.statistics.error_bars import Twin, error_bars
from verification.theorems.social_lq.setting import EXAMPLE, PAPER, relative_error
from verification.theorems.twins import erratum, stronger_reading

COUNTS, REPLICAS, ARRIVED = (400, 1600, 6400), 128, 1e-6
# Q is positive definite, but Γ has the eigenvalue 1, so the weight on the mean is singular.
SINGULAR_WEIGHT = EXAMPLE.replace(Gamma=np.diag([1, 0])).mean


def converges(equation: Riccati, rule: Printed, **text: Any) -> Computed:
    """Without noise, the iterates of `rule` come within 1e-6 of the stabilising solution, relative to its size.

    A run that has not arrived refutes this only if no later iterate can arrive either.
    """

    def sides(setting: Setting) -> Sides:
        path = list(iterates(equation, [0.0] * max(2, round(3000 * setting.budget)), rule))
        midway, error = relative_error(np.array([path[len(path) // 2].X, path[-1].X]), equation.solve())
        remark = f"That is the relative error after {len(path):,} steps and {path[-1].resets:,} restarts."
        if error <= ARRIVED:
            return Sides(error, 0, tolerance=ARRIVED, remark=remark)
        if restarts_forever(equation, rule):
            return Sides(error, 0, remark=f"{remark} The second proposal is indefinite, whatever the steps.")
        if rule.decay <= 1:
            raise NumericalError(f"The iterates are still on their way, at {error:.3g}. {remark}")
        # The steps that are left sum to k^(1 - decay), and so does the distance that is left to go.
        limit = error_bars([error], [Twin("time_step", [midway], 2 ** (1 - rule.decay))])
        return Sides(limit, 0, tolerance=ARRIVED, remark=remark)

    return Computed(sides, **text)


def restarts_forever(equation: Riccati, rule: Printed) -> bool:
    """Whether the second proposal has a negative determinant for all positive steps."""
    import sympy as sp

    matrices = (*dataclasses.astuple(equation), rule.begin(equation).X)
    A, B, Q, R, X = (sp.Matrix(matrix).applyfunc(sp.Rational) for matrix in matrices)
    for h in sp.symbols("h0 h1", positive=True):
        X += h * (A.T * X + X * A - X * B * R.inv() * B.T * X + Q)
    return bool(sp.factor(X.det()).is_negative)


@functools.lru_cache(maxsize=4)
def noisy_errors(decay: float, seed: int) -> Floats:
    """Over (step, replica), under symmetric noise with independent standard normal entries."""
    rng, rule = np.random.default_rng(seed), Printed(step=0.08, decay=decay, offset=20, radius=1000)
    draws = (rng.standard_normal((REPLICAS, 3))[:, [[0, 1], [1, 2]]] for _ in range(COUNTS[-1]))
    path = np.array([iterate.X for iterate in iterates(EXAMPLE.deviation, draws, rule)])
    return relative_error(path, EXAMPLE.deviation.solve())


def offline_rate(decay: float, slope: float) -> Slope:
    def errors(setting: Setting, k: float, seed: int, substeps: int) -> Floats:
        # An average over [k/2, k] has the same exponent and less noise. There is no time step to halve.
        return noisy_errors(decay, seed)[int(k) // 2 : int(k)].mean(axis=0)

    return Slope(errors, COUNTS, equals=slope, tolerance=0.05, x_label="k", y_label="relative error")


class RejectsOnlyNegative(Printed):
    """The test of Algorithm D1 as printed, read block by block: it restarts only if the proposal is <= 0."""

    def accepts(self, X: Floats, now: Iterate) -> Booleans:
        return (np.linalg.matrix_norm(X) <= now.radius) & (np.linalg.eigvalsh(X)[..., -1] > 0)


def loop_of_d1(rule: Printed, always_advances: bool) -> list[Iterate]:
    """Algorithm D1 on the limit of its estimate, the equation of diag(P, Π).

    If k does not advance with a restart, the next pass reads iterate k again, and only the radius has changed.
    """
    from scipy.linalg import block_diag

    equation = Riccati(*map(block_diag, *map(dataclasses.astuple, (EXAMPLE.deviation, EXAMPLE.mean))))
    path = [rule.begin(equation)]
    for _ in range(2000):
        new = update(equation, now := path[-1], rule)
        path.append(new if always_advances or new.resets == now.resets else now._replace(radius=new.radius))
    return path


def restarts_of_d1(kind: type[Printed], always_advances: bool) -> dict[str, Claim]:
    """The first steps are too long, which is what restarts are for."""
    rule = {"step": 0.5, "offset": 10.0}

    def error(setting: Setting) -> Sides:
        *_, before, last = loop_of_d1(Printed(**rule), always_advances)
        distance = relative_error(last.X[:2, :2], EXAMPLE.deviation.solve())
        if distance > ARRIVED and before.k < last.k:
            raise NumericalError(
                f"The iterates are still on their way, at a relative error of {distance:.3g}."
            )
        remark = (
            f"That is the relative error after 2,000 passes, at k = {last.k:,} and q = {last.radius:.0f}."
        )
        return Sides(distance, 0, tolerance=ARRIVED, remark=remark)

    def indefinite(setting: Setting) -> Sides:
        path = np.array([iterate.X for iterate in loop_of_d1(kind(**rule), always_advances=True)])
        return Sides(
            np.sum(~is_semidefinite(path)), 0, remark="That many iterates are not positive semidefinite."
        )

    return {"when k advances": Computed(error), "the test for a restart": Computed(indefinite)}


RESTARTS = (
    r"If Algorithm D1 restarts when %s, and advances $k$ %s, then "
    "its iterates stay positive semidefinite and converge, however long its first steps are."
)
CONVERGES = "Algorithm B1 converges to the stabilising solution "
APPENDIX_B = f"{PAPER}, appendix B"

CLAIMS = [
    known_false(
        converges(
            EXAMPLE.deviation,
            Printed(decay=2, offset=10),
            id="social-lq/step-sizes/printed",
            title="Algorithm B1 with summable steps, as printed",
            statement=CONVERGES + r"if $h_k > 0$, $h_k \to 0$ and $\sum h_k < \infty$.",
            source=APPENDIX_B,
            note=r"Summable steps cover a finite stretch of the Riccati flow. Here $h_k = 0.05 (1 + k/10)^{-2}$.",
        ),
        typo=True,
    ),
    converges(
        EXAMPLE.deviation,
        Printed(),
        id="social-lq/step-sizes/corrected",
        title="Algorithm B1 with steps whose sum diverges",
        statement=CONVERGES + r"if $h_k > 0$, $h_k \to 0$ and $\sum h_k = \infty$.",
        source=APPENDIX_B,
        note=r"Checked on the example, from zero, with $h_k = 0.05 (1 + k/100)^{-0.6}$.",
    ),
    stronger_reading(
        converges(
            SINGULAR_WEIGHT,
            Printed(start=0),
            id="social-lq/start/singular-weight",
            title="Algorithm B1 from zero, with a singular state weight",
            statement=CONVERGES + r"from any $X_0 \geq 0$, even if the state weight is singular.",
            note=r"It fails from $X_0 = 0$ when the state weight is singular. Here the example has "
            r"$\Gamma = \mathrm{diag}(1, 0)$, so $Q - \Xi$ is singular, though observable. The supplement does "
            "not restate assumptions A1 and A2; if they ask for $Q > \\Xi$, they exclude this case, so this "
            "is no erratum.",
        )
    ),
    converges(
        SINGULAR_WEIGHT,
        Printed(start=1),
        id="social-lq/start/corrected",
        title="Algorithm B1 from a positive definite start",
        statement=CONVERGES + r"from any $X_0 > 0$.",
        source=APPENDIX_B,
        note="Checked from $X_0 = I$ on the problem that defeats $X_0 = 0$.",
    ),
    AllOf(
        {f"$a = {decay}$": offline_rate(decay, -decay / 2) for decay in (0.6, 0.8)},
        id="social-lq/offline-rate",
        title="The rate of Algorithm B1 under noise",
        statement=r"With independent disturbances $\Delta_k$ of mean zero and steps $h_k \sim c k^{-a}$, "
        r"$1/2 < a < 1$, the error is of order $k^{-a/2}$.",
        note="The paper states no rate. This is the usual one of stochastic approximation, on the example. "
        "The order is reached slowly, so the slope over $k \\leq 6400$ is compared with it to within 0.05.",
    ),
    *erratum(
        AllOf(
            restarts_of_d1(RejectsOnlyNegative, always_advances=False),
            id="social-lq/restarts-D1",
            title="The restarts of Algorithm D1",
            statement=RESTARTS % (r"the proposal is $\leq 0$", "only with an accepted step"),
            source=f"{PAPER}, appendix D",
            note="Each case has one of the two misprints, and Algorithm B1 has neither. Without an advance "
            "the same proposal is "
            "rejected for ever. The stacked matrix is not square, so its sign is read block by block.",
        ),
        RESTARTS % (r"a block is not $\geq 0$", "always"),
        typo=True,
        cases=restarts_of_d1(Printed, always_advances=True),
        note="Checked on the example, with the limit of the estimated equation.",
    ),
]
