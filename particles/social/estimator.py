"""The Riccati equations, estimated from a growing record."""

import numpy as np

from meanfield.runtime.arguments import Floats
from meanfield.social import Riccati, Weights
from particles.social.regression import EstimatedRiccati, LinearFeatures, QuadraticFeatures
from particles.social.samples import Samples
from particles.social.sums import Sums, fit


class Estimator:
    """Features and their running sums.

    With known weights, the last batch axis of every result holds the deviations' equation and then the
    mean's. Without them the costs are observed, and there is one equation, for diag(P, Π).
    """

    def __init__(
        self, features: LinearFeatures | QuadraticFeatures, weights: Weights | None, derivative: str
    ) -> None:
        self.features, self.weights, self.derivative = features, weights, derivative
        self.sums = Sums()

    def add(self, samples: Samples, agents: slice) -> None:
        """Pool the deviations of `agents`, and the mean of all."""
        deviations, mean = samples.split(agents)
        if self.weights is None:
            products = self._products(deviations.stack_on(mean))
        else:
            # The mean has 1/N of an agent's noise variance, so it counts N times.
            population = samples.inputs.shape[-2]
            products = np.stack([self._products(deviations), population * self._products(mean)], axis=-3)
        self.sums.add(products, steps=samples.inputs.shape[-1])

    def equation(self, dt: float, total: Floats | None = None) -> Riccati | EstimatedRiccati:
        """The equation that is fitted to the sums `total`, by default those of all the data."""
        total = self.sums.total if total is None else total
        return self.features.equation(fit(total, dt, self.derivative), self.weights)

    def standard_errors(self, dt: float, X: Floats, K: Floats) -> tuple[Floats, Floats]:
        """Of the solution X and its gain K, by the jackknife over batches of time.

        The regression's errors are martingale increments, so the batches are uncorrelated. Leaving one out
        moves X little, and one Newton step finds where to.
        """
        totals, shares = self.sums.leave_one_out()
        equations = self.equation(dt, totals)
        shift = equations.correction(X)
        turn = equations.gain(X + shift) - K
        return np.sqrt(np.tensordot(shares, shift**2, 1)), np.sqrt(np.tensordot(shares, turn**2, 1))

    def parts(self, matrices: Floats) -> tuple[Floats, Floats]:
        """What belongs to the deviations and what to the mean, of a solution or a gain."""
        if self.weights is not None:
            return matrices[..., 0, :, :], matrices[..., 1, :, :]
        rows, columns = np.array(matrices.shape[-2:]) // 2
        return matrices[..., :rows, :columns], matrices[..., rows:, columns:]

    def _products(self, samples: Samples) -> Floats:
        p = self.features.size
        *replicas, agents, steps = samples.inputs.shape[1:]
        rows = np.empty((2 * p + len(samples.costs), *replicas, agents, steps))
        self.features.fill(rows[:p], samples.states[..., :-1], samples.inputs)
        self.features.fill(rows[p : 2 * p], samples.states[..., 1:], samples.inputs)
        rows[p : 2 * p] -= rows[:p]
        rows[2 * p :] = samples.costs
        rows = np.moveaxis(rows.reshape(len(rows), *replicas, agents * steps), 0, -2)
        return rows[..., :p, :] @ rows.mT
