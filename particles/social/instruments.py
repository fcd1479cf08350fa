"""Instrumental variables, for states that are measured with noise.

A sensor reports y_k = x_k + v_k, with v independent from step to step. Then

    y_{k+1} - F y_k - H u_k = w_k + v_{k+1} - F v_k =: ε_k

is correlated with y_k, which biases least squares by an amount that more data do not reduce. It is not
correlated with earlier states and inputs. Two-stage least squares therefore replaces (y_k, u_k) by its best
linear prediction from those. Source: Söderström and Stoica, Instrumental Variable Methods for System
Identification (1983).
"""

import enum
import itertools

import numpy as np
from numpy.typing import NDArray

from meanfield.runtime.arguments import Floats
from particles.social.samples import Samples

Indices = NDArray[np.intp]

WINDOW = 8  # a power of two; a sum of this many earlier samples averages the sensor's noise
MOST_GROUPS = 4  # of agents whose sums are kept apart, to see whether they share one plant
RIDGE = 1e-12  # without noise the instruments are collinear, and any prediction from them is as good


class Sensor(enum.Enum):
    """What is assumed of the sensor, which decides the instruments."""

    EXACT = "no noise: the instruments are y_k and u_k, which is least squares"
    OUTSIDE_LOOP = "u_k does not depend on v_k, and joins the earlier samples as an instrument"
    IN_LOOP = "u_k is fed back from y_k, and only its part that y_k does not explain joins them"


class Signals:
    """The signals of one step, whose sums of products are all that the fit and its tests need.

    Attributes:
        states, inputs, change: where y_k, u_k and y_{k+1} - y_k stand among the signals.
        earlier: z_{k-1} and z_{k-1} + ... + z_{k-WINDOW}, for z = (y, u).
        constant: the signal 1.
        curved_earlier, curved_inputs: z|z| for z_{k-1} and for u_k, which reveal a nonlinear plant.
        regressors: y_k and u_k. These come first, and then `change`.
    """

    def __init__(self, n: int, m: int) -> None:
        p = n + m
        self._ends = np.cumsum([n, m, n, 2 * p, 1, p, m])
        self.size, self.regressors, self.fitted = int(self._ends[-1]), np.arange(p), slice(p + n)
        self.states, self.inputs, self.change, self.earlier, self.constant, *curved = np.split(
            np.arange(self.size), self._ends[:-1]
        )
        self.curved_earlier, self.curved_inputs = curved
        self._past: Floats | None = None

    def forget(self) -> None:
        """Begin a stretch that does not continue the last. Its unknown past counts as zero."""
        self._past = None

    def multiply(self, deviations: Samples, mean: Samples, population: int) -> Floats:
        """The sums of products over the next steps: (..., groups of agents and then the mean, size, size)."""
        *replicas, agents, steps = deviations.inputs.shape[1:]
        p = len(self.regressors)
        rows = np.empty((self.size, *replicas, agents + 1, steps))
        states, inputs, change, earlier, constant, curved_earlier, curved_inputs = np.split(
            rows, self._ends[:-1]
        )
        for part, place in (deviations, slice(-1)), (mean, slice(-1, None)):
            states[..., place, :], inputs[..., place, :] = part.states[..., :-1], part.inputs
            np.subtract(part.states[..., 1:], part.states[..., :-1], out=change[..., place, :])
        past = np.zeros((*rows[:p].shape[:-1], WINDOW)) if self._past is None else self._past
        path = np.concatenate([past, rows[:p]], axis=-1)
        self._past = path[..., -WINDOW:].copy()
        earlier[:p], earlier[p:], constant[:] = path[..., WINDOW - 1 : -1], _sum_windows(path[..., :-1]), 1
        for curved, z in (curved_earlier, earlier[:p]), (curved_inputs, inputs):
            np.multiply(np.abs(z, out=curved), z, out=curved)

        bounds = [*np.linspace(0, agents, min(agents, MOST_GROUPS) + 1).astype(int), agents + 1]
        groups = (rows[..., a:b, :].reshape(self.size, *replicas, -1) for a, b in itertools.pairwise(bounds))
        products = np.stack([(row := np.moveaxis(group, 0, -2)) @ row.mT for group in groups], axis=-3)
        # The mean has 1/N of an agent's noise variance, so it counts N times.
        products[..., -1, :, :] *= population
        return products

    def project(self, products: Floats, sensor: Sensor) -> Floats:
        """The normal equations Σ f̂ [f', (y⁺ - y)'], where f̂ predicts f = (y, u) from the instruments."""
        exact = products[..., self.regressors, self.fitted]
        if sensor is Sensor.EXACT:
            return exact
        if sensor is Sensor.OUTSIDE_LOOP:
            return self._project_on(products, np.r_[self.earlier, self.inputs])
        unexplained = exact - self._project_on(products, np.r_[self.earlier, self.states])
        return self._project_on(products, self.earlier) + unexplained

    def _project_on(self, products: Floats, instruments: Indices) -> Floats:
        rows = products[..., instruments, :]
        gram = rows[..., instruments]
        sizes = np.sqrt(np.linalg.diagonal(gram))[..., None]
        sizes[sizes == 0] = 1
        scaled = rows[..., self.fitted] / sizes
        weights = np.linalg.solve(gram / sizes / sizes.mT + RIDGE * np.eye(len(instruments)), scaled)
        return scaled[..., self.regressors].mT @ weights


def pool_groups(products: Floats) -> Floats:
    """The sums of all deviations and those of the mean, from the result of `Signals.multiply`."""
    return np.stack([products[..., :-1, :, :].sum(axis=-3), products[..., -1, :, :]], axis=-3)


def _sum_windows(path: Floats) -> Floats:
    """The sums of WINDOW consecutive entries along the last axis."""
    for shift in 2 ** np.arange(WINDOW.bit_length() - 1):
        path = path[..., shift:] + path[..., :-shift]
    return path
