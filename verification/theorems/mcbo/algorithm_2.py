"""Algorithm 2 of the M-CBO paper, Adam-CBO. No theorem covers it, so we ask the least that it must do."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from meanfield.core.measure import Measure
from meanfield.core.schedules import at_time
from meanfield.models.momentum_cbo import Phase
from meanfield.runtime.compilation import compiled
from meanfield.runtime.precision import in_float64
from meanfield.runtime.tracing import with_traced_numbers
from particles.optimize import AdamCBO, Agents, Geometric, Optimizer, paper
from particles.optimize.optimizer import running_mean
from verification.core import rules
from verification.core.claim import AllOf, Claim, Setting
from verification.core.entry import known_false
from verification.core.finding import Evidence, Plot, Series
from verification.statistics import intervals
from verification.statistics.error_bars import error_bars
from verification.theorems.mcbo.setting import PAPER

ITERATIONS, SAVES, REPLICAS = 3000, 30, 8
MINIMISER = 1.0
FIRST_DISTANCE = 1 + MINIMISER**2
"""<|theta - minimiser|²> for the algorithm's start, N(0, 1)."""
NEAR, FAR = FIRST_DISTANCE / 100, FIRST_DISTANCE * 100


class Misprinted(AdamCBO):
    """Algorithm 2 with a switch, 1 or 0, for each misprint. Like the code, it uses the newest moments."""

    _: dataclasses.KW_ONLY
    moves_by_variance: float = 0
    amplifies: float = 0
    counts_from_zero: float = 0

    def _move(self, state: Agents, told: Measure) -> Agents:
        (theta, omega), k = state.points, state.iteration
        variance = running_mean(state.memory, told.gibbs(state.beta).variance(), self.variance_decay, k)

        def as_corrected(moment: Array, decay: Any) -> Array:
            return (
                moment[:, None] * (1 - decay ** (k + 1.0)) / (1 - decay ** (k + 1.0 - self.counts_from_zero))
            )

        offset = theta - as_corrected(state.consensus, self.smoothing)
        force = -offset / (as_corrected(variance, self.variance_decay) + self.eps)
        friction = (2 * self.amplifies - 1) * self.gamma * omega
        omega = omega + self.dt * (force + friction) + at_time(self.sigma, k) * self._increment(state, 1)
        uncorrected = variance[:, None] * (1 - self.variance_decay ** (k + 1.0))
        theta = theta + self.dt * jnp.where(self.moves_by_variance, uncorrected, omega)
        return state._replace(points=Phase(theta, omega), memory=variance)


def distances(optimizer: Optimizer, key: Array) -> Array:
    """<|theta - minimiser|²> over `(replica, save)`, for J = |theta - minimiser|² / 2."""

    def iterate(_: int, state: Agents) -> Agents:
        return optimizer.tell(state, (optimizer.ask(state)[:, 0] - MINIMISER) ** 2 / 2)

    def to_next_save(state: Agents, _: None) -> tuple[Agents, Array]:
        state = jax.lax.fori_loop(0, ITERATIONS // SAVES, iterate, state)
        return state, jnp.mean((state.points.theta - MINIMISER) ** 2)

    def replica(key: Array) -> Array:
        return jax.lax.scan(to_next_save, optimizer.init(key, jnp.zeros(1), 1.0), length=SAVES)[1]

    return jax.lax.map(replica, jax.random.split(key, REPLICAS))


@dataclasses.dataclass
class Gathers(Claim):
    """The agents' mean squared distance from the minimiser ends below a hundredth of its start."""

    optimizer: Optimizer

    @in_float64
    def evidence(self, setting: Setting) -> list[Evidence]:
        run = compiled(distances, with_traced_numbers(self.optimizer))
        measured = np.asarray(run(jax.random.key(setting.seed)))
        # The cap keeps an interval meaningful for runs that explode; it can only favour the claim.
        capped = {"distance": np.fmin(measured, FAR)}
        history = error_bars(capped, statistic=lambda means: means["distance"], level=intervals.level_at(1))
        final, lost = history[-1], int(np.sum(~(measured[:, -1] < FAR)))
        summary = (
            f"The mean squared distance goes from {FIRST_DISTANCE:g} to {final}, claimed at most {NEAR:g}."
        )
        if lost:
            summary += f" {lost} of {REPLICAS} runs passed {FAR:g} or became NaN, and count as {FAR:g}."
        iterations = np.linspace(0, ITERATIONS, SAVES + 1)[1:]
        series = [
            Series("particles", iterations, history.value),
            Series("claimed at the end", iterations, np.full(SAVES, NEAR), claimed=True),
        ]
        plot = Plot("iteration", "mean squared distance", series, log_y=True)
        numbers = {"measured": final.value, "sampling": final.sampling, "claimed": NEAR}
        return [Evidence("particles", rules.below(final, NEAR), summary, numbers, plot)]


AUTHORS = paper("adam-cbo", agents=64, batch=None, sigma=Geometric(1, 0.01, ITERATIONS))
MISPRINTS = {
    "the position moves by V": {"moves_by_variance": 1},
    "the friction has the wrong sign": {"amplifies": 1},
    "the bias correction divides by zero": {"counts_from_zero": 1},
}
UPDATE = (
    r"$$\Omega \leftarrow \Omega - \lambda \frac{\Theta - \hat M}{\hat V + \epsilon} %s \gamma\lambda\Omega"
    r" + \sigma(t)\sqrt{\lambda}\,\xi, \qquad \Theta \leftarrow \Theta + \lambda %s$$"
    r"With this update, bias corrections $1 - \beta_{1,2}^t$ from $t = %d$, and decaying $\sigma$, the "
    r"agents gather at the minimiser of a quadratic."
)


def with_misprints(**changes: Any) -> Gathers:
    return Gathers(Misprinted(**vars(AUTHORS) | changes))


CLAIMS = [
    known_false(
        AllOf(
            {"as printed, but counting from 1": with_misprints(moves_by_variance=1, amplifies=1, eps=1e-8)}
            | {f"only {name}": with_misprints(**switch) for name, switch in MISPRINTS.items()},
            id="mcbo/algorithm-2/printed",
            title="Algorithm 2 as printed",
            statement=UPDATE % ("+", "V", 0),
            source=PAPER,
            note="Each of the three misprints is enough to stop it, and the authors' code has none of them.",
        ),
        typo=True,
    ),
    Gathers(
        Misprinted(**vars(AUTHORS)).replace(eps=1e-8),
        id="mcbo/algorithm-2/corrected",
        title="Algorithm 2, corrected",
        statement=UPDATE % ("-", r"\Omega", 1),
        source=PAPER,
        note=r"It follows the authors' code in moving with the new $\Omega$ and the newest moments. "
        r"The code's noise is larger by $\sqrt{2\gamma}$.",
    ),
]
