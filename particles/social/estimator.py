"""The Riccati equations, estimated from a growing record."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from meanfield.runtime.arguments import Floats
from meanfield.runtime.errors import NumericalError
from meanfield.social import Riccati, Weights
from particles.social.diagnosis import (
    FALSE_REFUSAL,
    NEGLIGIBLE,
    SUSPICION,
    Candidate,
    Misfit,
    diagnose,
    p_value,
    require_fit,
)
from particles.social.instruments import Sensor, Signals, pool_groups
from particles.social.regression import EstimatedRiccati, QuadraticFeatures, fit_plant
from particles.social.samples import Samples
from particles.social.sums import Fit, Sums, fit, leave_one_out


class Estimate(NamedTuple):
    """An estimated equation, and variants of it whose weighted squared distances give its variance.

    Attributes:
        equation: fitted to all the data.
        variants: fitted without each batch of time in turn, along a first axis. The errors of different
            batches are nearly uncorrelated, as the jackknife needs.
        weights: of the variants.
        noisy: whether the states were found to be measured with noise.
    """

    equation: Riccati | EstimatedRiccati
    variants: Riccati | EstimatedRiccati
    weights: Floats
    noisy: bool = False

    def standard_errors(self, X: Floats, K: Floats) -> tuple[Floats, Floats]:
        """Of the solution X and its gain K. A variant moves X little, and one Newton step finds where to."""
        shift = self.variants.correction(X)
        turn = self.variants.gain(X + shift) - K
        return _spread(self.weights, shift), _spread(self.weights, turn)


class Identification:
    """Fits the plant, by least squares or with instruments, and tests the fit.

    The last batch axis of its equations holds that of the deviations and then that of the mean.
    """

    def __init__(self, n: int, m: int, weights: Weights | None, derivative: str) -> None:
        self.weights, self.derivative = weights, derivative
        self.signals, self.sums = Signals(n, m), Sums()
        self.size = self.signals.size

    def add(self, samples: Samples, agents: slice) -> None:
        """Pool the deviations of `agents`, and the mean of all."""
        self._add(*samples.split(agents), population=samples.inputs.shape[-2])

    def estimate(self, dt: float) -> Estimate:
        """The plant's equations. Where the data leave two sensors open, their distance counts as error."""
        assert self.weights is not None
        found = self._diagnose(SUSPICION)
        # Over (candidate, variant, replica, ...). A lone candidate is its own partner, at distance zero.
        pairs = np.stack([[left[0].normal_equations, left[-1].normal_equations] for left in found], axis=2)
        pairs = pairs.reshape(*pairs.shape[:2], *self._replicas, *pairs.shape[3:])
        totals, weights = np.concatenate([pairs.mean(axis=0), pairs[:, 0]]), np.r_[self.sums.shares, 0.5, 0.5]
        fits = self._fit(totals, dt, "logarithm")
        self._require_one_input_matrix(fits, weights)
        if self.derivative != "logarithm":
            fits = self._fit(totals, dt, self.derivative)
        (A, B), Q, R = fit_plant(fits, len(self.signals.states)), self.weights.pair, self.weights.R
        noisy = any(left[0].sensor is not Sensor.EXACT for left in found)
        return Estimate(Riccati(A[0], B[0], Q, R), Riccati(A[1:], B[1:], Q, R), weights, noisy)

    def parts(self, matrices: Floats) -> tuple[Floats, Floats]:
        """What belongs to the deviations and what to the mean, of a solution or a gain."""
        if self.weights is not None:
            return matrices[..., 0, :, :], matrices[..., 1, :, :]
        rows, columns = np.array(matrices.shape[-2:]) // 2
        return matrices[..., :rows, :columns], matrices[..., rows:, columns:]

    @property
    def _replicas(self) -> tuple[int, ...]:
        return self.sums.batches[0].shape[:-3]

    def _add(self, deviations: Samples, mean: Samples, population: int) -> None:
        self.sums.add(self.signals.multiply(deviations, mean, population), steps=mean.inputs.shape[-1])

    def _diagnose(self, suspicion: float) -> list[list[Candidate]]:
        """For each replica, what its data leave open."""
        # Too little excitation is the plainer cause, so it is looked for first.
        self._fit(self.signals.project(pool_groups(self.sums.total), Sensor.EXACT), 1.0, "left")
        sums, level = self.sums, FALSE_REFUSAL / math.prod(self._replicas)
        test = partial(diagnose, steps=sums.steps, level=level, suspicion=max(suspicion, level))
        records = (np.array([batch[i] for batch in sums.batches]) for i in np.ndindex(self._replicas))
        return [test(self.signals, batches, sums.shares) for batches in records]

    def _fit(self, normal_equations: Floats, dt: float, derivative: str) -> Fit:
        held = np.zeros_like(normal_equations[..., self.signals.inputs])  # the change of the inputs
        return fit(np.concatenate([normal_equations, held], axis=-1), dt, derivative)

    def _require_one_input_matrix(self, fits: Fit, weights: Floats) -> None:
        """Test whether the separate fits of the deviations and of the mean have the same B."""
        inputs, drift = self.signals.inputs, fits.generator[..., self.signals.states]
        gaps = drift[..., 0, inputs, :] - drift[..., 1, inputs, :]
        # The size of dx/dt over that of u is the scale of B, against which rounding is judged.
        sizes = np.sqrt(np.linalg.diagonal(fits.gram[0]))[..., None]
        scale = (np.linalg.norm(sizes * drift[0], axis=-2, keepdims=True) / sizes[..., inputs, :]).sum(
            axis=-3
        )
        errors = _spread(weights, gaps[1:] - gaps[0]) + NEGLIGIBLE * scale
        freedom = len(self.sums.batches) - 1
        require_fit({Misfit.INPUT_MATRIX: p_value(gaps[0], errors, freedom)}, FALSE_REFUSAL)


class ItoRegression(Identification):
    """The paper's least squares on Itô's formula. The plant is fitted only to test the data.

    Without weights the costs are observed, and there is one equation, for diag(P, Π).
    """

    def __init__(self, n: int, m: int, weights: Weights | None, derivative: str) -> None:
        super().__init__(n, m, weights, derivative)
        self.features, self.feature_sums = QuadraticFeatures(n, m, groups=2 if weights is None else 1), Sums()
        self.size = max(self.size, 2 * self.features.size)

    def equation(self, dt: float, total: Floats | None = None) -> EstimatedRiccati:
        """The untested equation that is fitted to the sums `total`, by default those of all the data."""
        total = self.feature_sums.total if total is None else total
        return self.features.equation(fit(total, dt, self.derivative), self.weights)

    def estimate(self, dt: float) -> Estimate:
        equation = self.equation(dt)
        self.require_exact_sensor()
        totals = leave_one_out(np.array(self.feature_sums.batches))[1:]
        return Estimate(equation, self.equation(dt, totals), self.sums.shares)

    def require_exact_sensor(self) -> None:
        if any(left[0].sensor is not Sensor.EXACT for left in self._diagnose(suspicion=0)):
            raise NumericalError(
                "The states are measured with noise, which biases the least squares of value iteration and "
                "policy iteration. Use method='identification', with Q, R and Gamma."
            )

    def _add(self, deviations: Samples, mean: Samples, population: int) -> None:
        super()._add(deviations, mean, population)
        if self.weights is None:
            products = self._multiply(deviations.stack_on(mean))
        else:
            products = np.stack([self._multiply(deviations), population * self._multiply(mean)], axis=-3)
        self.feature_sums.add(products, steps=mean.inputs.shape[-1])

    def _multiply(self, samples: Samples) -> Floats:
        """Σ f [f', (f⁺ - f)', r], where f⁺ is the feature vector one step later with the same input."""
        p = self.features.size
        *replicas, agents, steps = samples.inputs.shape[1:]
        rows = np.empty((2 * p + len(samples.costs), *replicas, agents, steps))
        self.features.fill(rows[:p], samples.states[..., :-1], samples.inputs)
        self.features.fill(rows[p : 2 * p], samples.states[..., 1:], samples.inputs)
        rows[p : 2 * p] -= rows[:p]
        rows[2 * p :] = samples.costs
        rows = np.moveaxis(rows.reshape(len(rows), *replicas, agents * steps), 0, -2)
        return rows[..., :p, :] @ rows.mT


def _spread(weights: Floats, shifts: Floats) -> Floats:
    return np.sqrt(np.tensordot(weights, shifts**2, 1))
