"""Algorithm B1, value iteration with a known model: when it converges, and how fast under noise."""

import dataclasses
import functools
import math

import numpy as np

from meanfield.runtime.arguments import Floats
from meanfield.social import Printed, Riccati, iterates
from verification.claims.slopes import Slope
from verification.core import rules
from verification.core.claim import AllOf, Claim, Setting
from verification.core.entry import known_false
from verification.core.finding import Evidence, Plot, Series, Verdict
from verification.statistics.error_bars import SAFETY
from verification.statistics.intervals import Estimate
from verification.theorems.social_lq.setting import EXAMPLE, PAPER, relative_error

COUNTS, REPLICAS = (400, 1600, 6400), 128
# Q is positive definite, but Γ has the eigenvalue 1, so the weight on the mean is singular.
SINGULAR_WEIGHT = EXAMPLE.replace(Gamma=np.diag([1, 0])).mean


@dataclasses.dataclass
class Converges(Claim):
    """Without noise, the iterates of `rule` tend to the stabilising solution.

    A run that has not arrived refutes this only if no later iterate can arrive either.
    """

    equation: Riccati
    rule: Printed
    tolerance: float = 1e-6

    def evidence(self, setting: Setting) -> list[Evidence]:
        steps, exact = max(2, round(3000 * setting.budget)), self.equation.solve()
        path = list(iterates(self.equation, [0.0] * steps, self.rule))
        errors, last = relative_error(np.array([iterate.X for iterate in path]), exact), path[-1]
        summary = f"After {steps:,} steps and {last.resets:,} restarts the error is {errors[-1]:.3g}."
        reach = (
            self._steps_left(steps) * np.linalg.norm(self.equation.residual(last.X)) / np.linalg.norm(exact)
        )
        if errors[-1] <= self.tolerance:
            verdict = Verdict.SUPPORTED
        elif determinant := self._trap():
            verdict = Verdict.REFUTED
            summary += f" For any steps h0 and h1, the second proposal has the determinant {determinant} < 0."
        else:
            verdict = rules.equals(Estimate(errors[-1], time_step=SAFETY * reach), self.tolerance)
            summary += f" All later steps together can move the iterate by about {reach:.2g}."
        shown = np.unique(np.geomspace(1, steps, 200).round().astype(int))
        series = [
            Series("exact", shown, np.maximum(errors[shown - 1], 1e-16)),
            Series("tolerance", [1, steps], [self.tolerance] * 2, claimed=True),
        ]
        plot = Plot("k", "relative error", series, log_x=True, log_y=True)
        return [Evidence("exact", verdict, summary, {"measured": errors[-1], "resets": last.resets}, plot)]

    def _steps_left(self, k: int) -> float:
        """The sum of the step sizes from k on, by its integral."""
        step, decay, offset = self.rule.step, self.rule.decay, self.rule.offset
        return step * offset / (decay - 1) * (1 + k / offset) ** (1 - decay) if decay > 1 else math.inf

    def _trap(self) -> str:
        """The determinant of the second proposal, if it is negative for all steps: then B1 restarts forever."""
        import sympy as sp

        matrices = (*dataclasses.astuple(self.equation), self.rule.begin(self.equation).X)
        A, B, Q, R, X = (sp.Matrix(matrix).applyfunc(sp.Rational) for matrix in matrices)
        for h in sp.symbols("h0 h1", positive=True):
            X += h * (A.T * X + X * A - X * B * R.inv() * B.T * X + Q)
        determinant = sp.factor(X.det())
        return str(determinant.evalf(4)) if determinant.is_negative else ""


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

    return Slope(errors, COUNTS, equals=slope, tolerance=0.075, x_label="k", y_label="relative error")


CONVERGES = "Algorithm B1 converges to the stabilising solution "
APPENDIX_B = f"{PAPER}, appendix B"

CLAIMS = [
    known_false(
        Converges(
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
    Converges(
        EXAMPLE.deviation,
        Printed(),
        id="social-lq/step-sizes/corrected",
        title="Algorithm B1 with steps whose sum diverges",
        statement=CONVERGES + r"if $h_k > 0$, $h_k \to 0$ and $\sum h_k = \infty$.",
        source=APPENDIX_B,
        note=r"Checked on the example, from zero, with $h_k = 0.05 (1 + k/100)^{-0.6}$.",
    ),
    known_false(
        Converges(
            SINGULAR_WEIGHT,
            Printed(start=0),
            hypotheses=[r"$Q - \Xi$ may be singular. This is our reading; the supplement does not say."],
            id="social-lq/start/printed",
            title="Algorithm B1 from any positive semidefinite start",
            statement=CONVERGES + r"from any $X_0 \geq 0$.",
            source=APPENDIX_B,
            note=r"It fails from $X_0 = 0$ when the state weight is singular. Here the example has "
            r"$\Gamma = \mathrm{diag}(1, 0)$, so $Q - \Xi$ is singular, though observable. The supplement does "
            "not restate assumptions A1 and A2; if they ask for $Q > \\Xi$, they exclude this case.",
        )
    ),
    Converges(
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
        note="The paper states no rate. This is the usual one of stochastic approximation, on the example.",
    ),
]
