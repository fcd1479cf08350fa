"""Tests of whether a record fits the model, and of which instruments it needs.

Under the model the fit's error ε_k is uncorrelated with every function z of the earlier samples. Each sum
Σ z ε is divided by its jackknife standard error, and judged by Student's t with Bonferroni's correction.
"""

import enum
from functools import cached_property

import numpy as np

from meanfield.runtime.arguments import Floats
from meanfield.runtime.errors import NumericalError
from particles.social.instruments import Sensor, Signals, pool_groups
from particles.social.sums import leave_one_out

FALSE_REFUSAL = 1e-4  # the nominal probability that one test refuses data which fit the model
SUSPICION = 0.1  # the p-value below which instruments are used; needless ones cost little accuracy
NEGLIGIBLE = 1e-6  # a correlation with the state's change that counts as rounding
LEAST_STRENGTH = 10  # Staiger and Stock's rule for the first stage's F statistic (Econometrica 65, 1997)


class Misfit(enum.Enum):
    """What the errors of the fit show, and what may cause it."""

    MEMORY = (
        "earlier samples predict the errors of the fit. The plant may be nonlinear or have a state that is "
        "not recorded, the inputs may act with a delay or be recorded with noise, or the sensor's noise may be "
        "correlated in time"
    )
    OFFSET = "the errors of the fit do not have mean zero. Measure states and inputs from an equilibrium"
    CURVATURE = (
        "the errors of the fit are a nonlinear function of the states or inputs. The plant may be nonlinear, "
        "or an input or a sensor may saturate. Explore in a smaller range"
    )
    AGENTS = "the agents do not follow one and the same plant. Learn from agents of one kind"
    TIME = "the plant changes during the record. Learn from a stretch in which it does not"
    INPUT_MATRIX = (
        "the inputs act differently on the mean and on the deviations. An agent's input may move other "
        "agents, or the plant may be nonlinear"
    )


def require_fit(p_values: dict[Misfit, float], level: float) -> None:
    """Refuse the data if a p-value is below `level`. One cause often trips several tests: name two."""
    failed = sorted((kind for kind, p in p_values.items() if p < level), key=p_values.__getitem__)
    if failed:
        findings = ". Also, ".join(kind.value for kind in failed[:2])
        raise NumericalError(f"The data do not fit the model (p = {p_values[failed[0]]:.0e}): {findings}.")


def p_value(estimates: Floats, errors: Floats, freedom: float) -> float:
    """Bonferroni's bound on the probability of so large a t statistic among these, if all have mean zero."""
    from scipy.special import stdtr

    largest = np.max(np.abs(estimates) / np.maximum(errors, np.finfo(float).tiny))
    return float(2 * estimates.size * stdtr(freedom, -largest))


class Candidate:
    """One replica's fit under one assumption on the sensor, with the evidence against it.

    Args:
        signals: the layout of the sums.
        batches: their values in each batch of time, (batches, groups + 1, size, size).
        shares: the share of the samples that remains when each batch is left out.
        sensor: the assumption.
    """

    def __init__(self, signals: Signals, batches: Floats, shares: Floats, sensor: Sensor) -> None:
        self.sensor, self._signals, self._batches, self._shares = sensor, signals, batches, shares
        self._totals = leave_one_out(pool_groups(batches))
        self.normal_equations = signals.project(self._totals, sensor)

    def is_determined(self, steps: int) -> bool:
        """Whether the instruments predict every combination of the regressors (Cragg and Donald's test)."""
        f = self._signals.regressors
        explained = np.linalg.solve(self._totals[0][:, f][..., f], self.normal_equations[0][..., f])
        least = np.linalg.eigvals(explained).real.min()
        return bool(steps * least > LEAST_STRENGTH * len(self._signals.earlier) * (1 - least))

    @cached_property
    def p_values(self) -> dict[Misfit, float]:
        signals, freedom = self._signals, len(self._shares) - 1
        linear, curved = np.r_[signals.earlier, signals.constant], signals.curved_earlier
        if self.sensor is not Sensor.IN_LOOP:
            linear, curved = np.r_[linear, signals.inputs], np.r_[curved, signals.curved_inputs]

        # Each column of `to_error` turns the signals (y, u, y⁺ - y) into one component of ε.
        gram, change = np.split(self.normal_equations, [len(signals.regressors)], axis=-1)
        identity = np.broadcast_to(
            np.eye(len(signals.change)), (*gram.shape[:-2], *[len(signals.change)] * 2)
        )
        to_error = np.concatenate([-np.linalg.solve(gram, change), identity], axis=-2)
        sizes = np.sqrt(np.linalg.diagonal(self._totals[0]))
        floor = NEGLIGIBLE * sizes[..., None] * sizes[:, None, signals.change]

        sums, errors = self._jackknife(self._totals[..., signals.fitted] @ to_error)
        probes = {Misfit.MEMORY: signals.earlier, Misfit.OFFSET: signals.constant, Misfit.CURVATURE: curved}
        found = {kind: p_value(sums[:, z], (errors + floor)[:, z], freedom) for kind, z in probes.items()}

        batches = self._batches[:, :, linear, signals.fitted]
        counts = self._batches[0, :-1, signals.constant[0], signals.constant[0], None, None]
        by_group = leave_one_out(batches[:, :-1]) @ to_error[:, :1]
        sums, errors = self._jackknife(by_group - by_group.sum(axis=1, keepdims=True) * counts / counts.sum())
        found[Misfit.AGENTS] = p_value(sums, errors + floor[0, linear], freedom)

        # A change of the plant would inflate the jackknife's variance, but not that of successive differences.
        # These keep 2/3 of the degrees of freedom, and the linear weights keep 5/9 (Satterthwaite's formula).
        trend = (np.linspace(-1, 1, len(batches)) * (pool_groups(batches) @ to_error[0]).T).T
        errors = np.sqrt((np.diff(trend, axis=0) ** 2).sum(axis=0) / 2)
        found[Misfit.TIME] = p_value(trend.sum(axis=0), errors + floor[:, linear], 2 / 3 * 5 / 9 * freedom)
        return found

    def _jackknife(self, sums: Floats) -> tuple[Floats, Floats]:
        """The sum over all batches and its standard error, from the output of `leave_one_out`."""
        shifts = (sums[1:].T / self._shares).T - sums[0]
        return sums[0], np.sqrt(np.tensordot(self._shares, shifts**2, 1))


def diagnose(
    signals: Signals, batches: Floats, shares: Floats, *, steps: int, level: float, suspicion: float
) -> list[Candidate]:
    """The one or two assumptions on the sensor that one replica's data leave open.

    Args:
        signals, batches, shares: as for `Candidate`.
        steps: the length of the record.
        level: the p-value below which an assumption is rejected.
        suspicion: the p-value below which an exact sensor gives way to a noisy one that fits.

    Raises:
        NumericalError: if the data fit under no assumption.
    """
    exact = Candidate(signals, batches, shares, Sensor.EXACT)
    remaining = [exact]
    if exact.p_values[Misfit.MEMORY] < suspicion:
        noisy = [Candidate(signals, batches, shares, kind) for kind in (Sensor.OUTSIDE_LOOP, Sensor.IN_LOOP)]
        # An assumption that the data cannot test may be the true one, so the other cannot stand alone.
        testable = all(candidate.is_determined(steps) for candidate in noisy)
        fitting = [
            candidate for candidate in noisy if testable and candidate.p_values[Misfit.MEMORY] >= level
        ]
        if fitting or exact.p_values[Misfit.MEMORY] < level:
            remaining = fitting or noisy
            if not testable:
                raise NumericalError(
                    "The measurements are noisy, and earlier samples predict them too poorly to serve as "
                    "instruments. Sample at a shorter step, explore more strongly, or record for longer."
                )
    require_fit(remaining[0].p_values, level)
    return remaining
