"""Learners of P and Π that see only states, inputs and costs."""

import contextlib
import math
from collections.abc import Iterator
from functools import partial
from typing import TypedDict

import numpy as np
from numpy.typing import ArrayLike

from meanfield.runtime.arguments import Floats, finite_array, number, one_of, require_memory, whole_number
from meanfield.runtime.errors import NumericalError
from meanfield.social import Adapted, Riccati, Weights
from meanfield.social.matrices import read_gains
from meanfield.social.riccati import newton
from meanfield.social.value_iteration import Rule, converge
from particles.social.estimator import Estimate, Identification, ItoRegression
from particles.social.learned import History, Learned, StandardErrors
from particles.social.online import OnlineIteration
from particles.social.plant import Record
from particles.social.regression import EstimatedRiccati
from particles.social.samples import Samples, read_record
from particles.social.sums import DERIVATIVES, MOST_BATCHES

METHODS = ("identification", "value-iteration", "policy-iteration")
SIGNALS_PER_PIECE = 2**20
MAX_ERROR = 0.15  # beyond this the errors grow heavy tails, and the standard error understates them


class Options(TypedDict, total=False):
    """The arguments that `learn` passes on to `Learner`."""

    agent: int | None
    derivative: str
    K: ArrayLike
    K_mean: ArrayLike | None
    rule: Rule | None
    update_every: int


class Learner:
    """Learns P and Π from states and inputs, in memory that does not grow with the data.

    Source: Algorithms 1 and D1 are those of Wang, Li and Cao; see `SocialLQ`.

    Args:
        n, m: the numbers of states and of inputs of one agent.
        Q, R, Gamma: the cost weights. An unseparable learner does not need them.
        method: "identification" fits A and B and solves their equations. It is the most accurate, and
            the only one that allows for noise in the measured states.
            "value-iteration" is Algorithm 1. "policy-iteration" is Kleinman's method on the same estimate.
        unseparable: learn P and Π together from observed costs, as Algorithm D1 does.
        agent: learn P from this agent's deviation alone, as in the paper. By default all are pooled.
        derivative: "logarithm" has no bias from the sampling step, "trapezoid" O(dt²), "left" O(dt).
        K, K_mean: stabilising gains from which policy iteration starts.
        rule, update_every: the steps of value iteration, and the number of samples between two of them.
    """

    def __init__(
        self,
        n: int,
        m: int,
        *,
        Q: ArrayLike | None = None,
        R: ArrayLike | None = None,
        Gamma: ArrayLike | None = None,
        method: str = "identification",
        unseparable: bool = False,
        agent: int | None = None,
        derivative: str = "logarithm",
        K: ArrayLike = 0.0,
        K_mean: ArrayLike | None = None,
        rule: Rule | None = None,
        update_every: int = 100,
    ) -> None:
        self._n, self._m = n, m = whole_number("n", n), whole_number("m", m)
        self._method, self._unseparable = one_of("method", method, METHODS), unseparable
        given = {name: value for name, value in {"Q": Q, "R": R, "Gamma": Gamma}.items() if value is not None}
        missing = [name for name in Weights._fields if name not in given]
        if missing and (given or not unseparable):
            raise ValueError(
                f"{missing[0]} is missing. Give Q, R and Gamma, or observed costs in their place."
            )
        self._weights = None if missing else Weights.read(**given, n=n, m=m)
        self._agent = None if agent is None else whole_number("agent", agent, at_least=0)
        self._gains = read_gains(K, K_mean, n=n, m=m)
        if rule is not None and not (isinstance(rule, Rule) and method == "value-iteration"):
            raise ValueError(f"rule must be Adapted or Printed, with method='value-iteration'; got {rule!r}.")
        self._online = OnlineIteration(rule or Adapted())
        self._update_every = whole_number("update_every", update_every)
        if unseparable and method == "identification":
            raise ValueError("Observed costs need method='value-iteration' or 'policy-iteration'.")
        self._estimator = (Identification if method == "identification" else ItoRegression)(
            n, m, None if unseparable else self._weights, one_of("derivative", derivative, DERIVATIVES)
        )
        self._dt = math.nan
        self._last_states: Floats = np.empty(0)
        self._layout: tuple[int, ...] | None = None

    @np.errstate(over="ignore", invalid="ignore")  # sums that overflow are refused when they are used
    def observe(
        self, times: ArrayLike, states: ArrayLike, inputs: ArrayLike, costs: ArrayLike | None = None
    ) -> None:
        """Take in one evenly sampled stretch of data. It need not continue the last one.

        Args:
            times, states, inputs, costs: shaped as for `learn`, with the same step and sizes in every call.
        """
        data = read_record(times, states, inputs)
        observed = self._read_costs(data, costs)
        self._fix_layout(data)
        if not np.array_equal(data.states[..., 0, :, :], self._last_states):
            self._estimator.signals.forget()
        self._last_states = data.states[..., -1, :, :].copy()
        sums, online = self._estimator.sums, self._method == "value-iteration"
        longest = max(1, SIGNALS_PER_PIECE // (data.inputs[..., 0, :, 0].size * self._estimator.size))
        agents = slice(None) if self._agent is None else slice(self._agent, self._agent + 1)
        first = 0
        while first < len(data.times) - 1:
            to_update = self._update_every - sums.steps % self._update_every if online else math.inf
            steps = int(min(len(data.times) - 1 - first, longest, sums.room, to_update))
            self._estimator.add(Samples.between(data, observed, first, first + steps), agents)
            first += steps
            # Until the data determine an estimate there is no step to take. `result` says if they never do.
            if steps == to_update and isinstance(self._estimator, ItoRegression):
                with contextlib.suppress(NumericalError, np.linalg.LinAlgError):
                    self._online.step(
                        data.times[first], sums.steps, partial(self._estimator.equation, self._dt)
                    )

    def equation(self) -> Riccati | EstimatedRiccati:
        """The present estimate: the equations of P and Π as a batch of two, or that of diag(P, Π)."""
        return self._estimate().equation

    def history(self) -> History:
        """The online iterates of value iteration so far."""
        if not (self._online.history and isinstance(self._estimator, ItoRegression)):
            raise ValueError("There are no iterates: they need method='value-iteration' and enough data.")
        with self._explain_failure():
            self._estimator.require_exact_sensor()
        return self._history()

    def result(self, max_error: float = MAX_ERROR) -> Learned:
        """Solve the estimated equations. Value iteration goes on from its online iterate to its stopping test.

        Args:
            max_error: the largest standard error to accept, as a share of each learned matrix.

        Returns:
            P, Π and the gains, with their standard errors.

        Raises:
            NumericalError: if the data cannot give the answer. The message names the cause.
        """
        max_error = number("max_error", max_error, above=0)
        estimate, parts = self._estimate(), self._estimator.parts
        equation = estimate.equation
        advice = "There may be too little excitation: explore more strongly, or for longer. If that does not help, "
        advice += (
            "the plant may not be stabilisable" + ", or costs may not be `split_cost`" * self._unseparable
        )
        advice += (
            ". Feedback from noisy states also needs exploration that is correlated in time" * estimate.noisy
        )
        with self._explain_failure(advice + "."):
            X = self._solve(equation)
            K = equation.gain(X)
            X_error, K_error = estimate.standard_errors(X, K)
            history = self._history() if self._online.history else None
            learned = Learned(*parts(X), *parts(K), StandardErrors(*parts(X_error), *parts(K_error)), history)
            learned.require_precision(max_error)
        return learned

    def _estimate(self) -> Estimate:
        if self._layout is None:
            raise ValueError("The learner has no data yet. Call observe first.")
        with self._explain_failure():
            return self._estimator.estimate(self._dt)

    def _history(self) -> History:
        times, iterates = map(np.array, zip(*self._online.history, strict=True))
        return History(times, *(np.moveaxis(path, 0, -3) for path in self._estimator.parts(iterates)))

    def _read_costs(self, data: Record, costs: ArrayLike | None) -> Floats:
        """The costs with a last axis of length 1, or of length 0 where there are none."""
        if (costs is None) == self._unseparable:
            raise ValueError("costs must be given to a learner made with unseparable=True, and to no other.")
        if costs is None:
            return data.inputs[..., :0]
        costs = finite_array("costs", costs)
        if costs.shape != data.inputs.shape[:-1]:
            raise ValueError(f"costs must have shape {data.inputs.shape[:-1]}; got {costs.shape}.")
        if self._weights is not None:
            implied = self._weights.split_cost(data.states[..., :-1, :, :], data.inputs)
            if np.abs(costs - implied).max() > 1e-5 * implied.max():
                raise ValueError(
                    "costs disagree with Q, R and Gamma. They must be the cost of the agent's deviation plus "
                    "that of the mean (`Weights.split_cost`), not the agent's own cost. If they are noisy, "
                    "leave the weights out."
                )
        return costs[..., None]

    def _fix_layout(self, data: Record) -> None:
        """Fix the step and the sizes at the first stretch, and hold later ones to them."""
        *replicas, length, agents, n = data.states.shape
        dt, layout = np.ptp(data.times) / (length - 1), (*replicas, agents, n, data.inputs.shape[-1])
        expected = self._layout or (*replicas, agents, self._n, self._m)
        if layout != expected:
            raise ValueError(f"states and inputs must have (agents, n, m) = {expected}; got {layout}.")
        if self._agent is not None and self._agent >= agents:
            raise ValueError(f"agent must be less than the number of agents, {agents}; got {self._agent}.")
        if self._layout is None:
            size = 60 * MOST_BATCHES * math.prod(replicas) * self._estimator.size**2
            require_memory("The learner", size, "Use method='identification', or fewer replicas.")
            self._dt, self._layout = dt, layout
        if not math.isclose(dt, self._dt, rel_tol=1e-4):
            raise ValueError(f"times must keep the earlier step, {self._dt:.6g}; got {dt:.6g}.")

    def _solve(self, equation: Riccati | EstimatedRiccati) -> Floats:
        from scipy.linalg import block_diag

        if isinstance(equation, Riccati):
            return equation.solve()
        if self._method == "value-iteration":
            return converge(equation, self._online.latest.X if self._online.latest else None)
        K = block_diag(*self._gains) if self._unseparable else np.stack(self._gains)
        return newton(equation, equation.value(K))

    @contextlib.contextmanager
    def _explain_failure(self, advice: str = "") -> Iterator[None]:
        """Add to a numerical failure its likeliest cause in the data."""
        try:
            with np.errstate(over="ignore", invalid="ignore"):
                yield
        except (NumericalError, np.linalg.LinAlgError) as failure:
            if self._estimator.sums.is_exploding():
                raise NumericalError(
                    "The states blow up, so the behaviour is unstable or the plant is not stabilisable. "
                    "Gather the data under a stabilising gain."
                ) from failure
            cause = failure if isinstance(failure, NumericalError) else "The estimated equation is singular."
            raise NumericalError(f"{cause} {advice}".strip()) from None
