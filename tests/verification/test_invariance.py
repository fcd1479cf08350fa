"""A verdict does not depend on the units, the order of the coordinates, or the way a claim is spelt.

Each test judges a true claim and a false one, 3% to either side of a known value.
"""

import jax.numpy as jnp
import numpy as np
import pytest
from auditing import models, monitors
from auditing.oracles.nonlinear import consensus_flow

import meanfield as mf
from verification import Bound, DecayRate, Inequality, check

UNITS = [(1.0, 1.0), (1e-7, 1e4), (1e6, 1e-5)]
RIGHT = ["supported", "refuted"]


def verdicts(at_most, value, model, law, t_end):
    return [check(at_most(factor * value), model, law, t_end=t_end).verdict for factor in (1.03, 0.97)]


def transient(matrix):
    return models.Linear(np.zeros(2), np.asarray(matrix), 0.0, np.zeros(2), 1.0, np.zeros(2))


@pytest.mark.parametrize(("length", "clock"), UNITS)
def test_units_of_a_linear_flow(length, clock):
    """The first mean is exp(-t) - exp(-2t), whose peak is 1 / 4."""
    model, law = transient(np.array([[-1, length], [0, -2]]) / clock), mf.Gaussian([0, 1], [length**2, 1])
    assert verdicts(lambda c: Bound(monitors.mean, at_most=c), length / 4, model, law, 9 * clock) == RIGHT
    rates = (DecayRate(monitors.mean, at_least=rate / clock) for rate in (0.97, 1.03))
    assert [check(claim, model, law, t_end=9 * clock).verdict for claim in rates] == RIGHT


@pytest.mark.parametrize(("length", "clock"), UNITS)
def test_units_of_a_nonlinear_flow(length, clock):
    """From cosh(x) times the normal density, the variance is (1 + t) + (1 + t)²."""
    model = models.Benes(length / clock**0.5, 1 / length)
    law = mf.Mixture([1, 1], [mf.Gaussian(side * length, length**2) for side in (-1, 1)])
    assert verdicts(lambda c: Bound("variance", at_most=c), 6 * length**2, model, law, clock) == RIGHT


def test_the_order_of_the_coordinates():
    def second(model, t, mu):
        return mu.mean()[1]

    model, law = transient([[-2.0, 0], [1, -1]]), mf.Gaussian([1, 0], 1)
    assert verdicts(lambda c: Bound(second, at_most=c), 1 / 4, model, law, 9) == RIGHT


def variance_by_averages(model, t, mu):
    return mu.mean(lambda z: z @ z) - mu.mean() @ mu.mean()


@pytest.mark.parametrize(
    "at_most",
    [
        lambda c: Bound("variance", at_most=c),
        lambda c: Bound("variance", at_most=lambda model, t, start: c * start),
        lambda c: Bound(lambda model, t, mu: mu.variance()[0], at_most=c),
        lambda c: Bound(variance_by_averages, at_most=c),
        lambda c: Bound(monitors.Affine(mf.monitors.variance, -1.0), at_least=-c),
        lambda c: Inequality("variance", c),
    ],
    ids=["name", "function of time", "lambda", "averages", "negated", "inequality"],
)
def test_the_spelling_of_a_bound(at_most):
    """The variance is exp(t / 4)."""
    assert verdicts(at_most, np.exp(2), models.Herd(1.5, 1.0), mf.Gaussian(0.0, 1.0), 8.0) == RIGHT


def test_integers_and_lists():
    """The variance is exp(2t)."""
    model, law = models.Herd(2, 1), mf.Gaussian([0], [[1]])
    assert [check(Bound("variance", at_most=c), model, law, t_end=2).verdict for c in (55, 54)] == RIGHT


class ByPositions(models.Consensus):
    def field(self, z, mu):
        return mu.positions().gibbs(self.beta).mean()


class ByHand(models.Consensus):
    def field(self, z, mu):
        def weight(y):
            return jnp.exp(-self.beta * self.objective(y))

        return mu.mean(lambda y: weight(y) * y) / mu.mean(weight)


@pytest.mark.parametrize("spelling", [models.Consensus, ByPositions, ByHand])
def test_the_spelling_of_gibbs_weights(spelling):
    """The minimiser lies six standard deviations from the start, where no particle would be."""
    last = consensus_flow(30.0, 1.0, 0.5, -6.0, 1.0)[0].value(np.array([0.5]))[0]

    def at_most(c):
        return Bound(monitors.mean, at_most=2 * last + c)

    assert verdicts(at_most, -last, spelling(0.5, 30.0, 1.0), mf.Gaussian(-6, 1), 0.5) == RIGHT
