"""Flows that are affine in the state, or whose moments close."""

import numpy as np
from numpy.random import Generator

import meanfield as mf
from auditing import models, monitors
from auditing.cases import Case, draw_horizon, log_uniform, pick
from auditing.oracles import linear, nonlinear
from auditing.oracles.curves import Floats, composed, exponentials, formula
from auditing.oracles.starts import DENSITIES, Start, draw_start


def _linear(rng: Generator, matrix: Floats, t_end: float, force: float = 0.0, frequency: float = 1.0) -> Case:
    dim = len(matrix)
    start, coupling, axis = draw_start(rng, dim), rng.uniform(0, 1), np.eye(dim)[0]
    sigma = rng.uniform(0.2, 1.5, dim) * (start.kind not in DENSITIES or rng.random() < 0.6)
    means = linear.means(matrix, start.mean, force * axis, frequency)
    spread = matrix - coupling * np.eye(dim), sigma, start.covariance
    variance = linear.variance(*spread, axis)
    known = [
        (monitors.mean, means[0]),
        (monitors.first_variance, variance),
        (mf.monitors.variance, linear.variance(*spread, np.ones(dim))),
    ]
    if dim == 2:
        rates = [mean.rate or 0.0 for mean in means]
        known += [(monitors.norm_of_mean, composed(np.hypot, *means, rate=min(rates) or None))]
    elif start.kind == "gaussian" and sigma.any():
        known += [
            (monitors.distance, linear.gaussian_distance(means[0], variance)),
            (monitors.above_one, linear.gaussian_above(1, means[0], variance)),
        ]
    return Case(
        models.Linear(sigma, matrix, coupling, force * axis, frequency, 0 * axis), start, t_end, known
    )


def stiff(rng: Generator) -> Case:
    slow, fast = rng.uniform(0.2, 1.5), log_uniform(rng, 30, 3e4)
    matrix = pick(rng, [[[-fast, fast], [0, -slow]], [[-slow, rng.uniform(1, fast)], [0, -fast]]])
    return _linear(rng, np.array(matrix), draw_horizon(rng, 30))


def oscillating(rng: Generator) -> Case:
    damping, frequency, aspect = log_uniform(rng, 0.01, 1), log_uniform(rng, 1, 60), log_uniform(rng, 0.3, 3)
    matrix = np.array([[-damping, frequency * aspect], [-frequency / aspect, -damping]])
    return _linear(rng, matrix, draw_horizon(rng, min(50 / damping, 600 / frequency)))


def forced(rng: Generator) -> Case:
    frequency = log_uniform(rng, 0.3, 60)
    t_end = draw_horizon(rng, min(100, 600 / frequency))
    if rng.random() < 0.3:  # Evenly spaced times may then all see one phase.
        t_end = 2 * np.pi / frequency * pick(rng, [8, 32, 64])
    force = rng.uniform(0.5, 3) * max(1, frequency) * (rng.random() < 0.85)
    return _linear(rng, np.array([[-rng.uniform(0.1, 1)]]), t_end, force, frequency)


def non_normal(rng: Generator) -> Case:
    rate = rng.uniform(0.3, 1.5)
    first, second = rng.permutation([rate, rate * (1 + log_uniform(rng, 0.1, 5))])
    matrix = np.array([[-first, log_uniform(rng, 3, 300)], [0, -second]])
    return _linear(rng, matrix, draw_horizon(rng, 40))


def high_dimensional(rng: Generator) -> Case:
    dim = 12
    rotation = np.linalg.qr(rng.normal(size=(dim, dim)))[0]
    skew = rng.normal(size=(dim, dim)) * rng.uniform(0, 0.3)
    matrix = skew - skew.T - rotation * rng.uniform(0.2, 3, dim) @ rotation.T
    return _linear(rng, matrix, draw_horizon(rng, 30))


def badly_scaled(rng: Generator) -> Case:
    """Two coordinates in units up to 10¹² apart, one of them far from 0, on a very fast or slow clock."""
    units, clock = 10 ** rng.uniform(-6, 6, 2), 10 ** rng.uniform(-4, 4)
    matrix = np.array([[-rng.uniform(0.2, 0.9), rng.normal()], [0, -rng.uniform(1, 3)]])
    matrix = matrix * np.outer(units, 1 / units) / clock
    origin = units * [0, log_uniform(rng, 1, 1e4)]
    start = draw_start(rng, 2, ("gaussian", "mixture"))
    start = start._replace(centres=start.centres * units + origin, spreads=start.spreads * units)
    centred = start._replace(centres=start.centres - origin)
    sigma = rng.uniform(0.2, 1.5, 2) * units / np.sqrt(clock) * (rng.random(2) < 0.6)
    known = [
        (monitors.mean, linear.means(matrix, centred.mean)[0]),
        (monitors.first_variance, linear.variance(matrix, sigma, centred.covariance, np.array([1.0, 0]))),
    ]
    model = models.Linear(sigma, matrix, 0.0, np.zeros(2), 1.0, origin)
    return Case(model, start, clock * draw_horizon(rng, 30), known)


def kinetic(rng: Generator) -> Case:
    stiffness, friction, coupling = log_uniform(rng, 0.3, 10), log_uniform(rng, 0.1, 5), rng.uniform(0, 2)
    start = draw_start(rng, 2)
    sigma = rng.uniform(0.3, 1.5) * (start.kind not in DENSITIES or rng.random() < 0.6)
    of_mean, of_spread = (np.array([[0, 1], [-k, -friction]]) for k in (stiffness, stiffness + coupling))
    spread = of_spread, np.array([0, sigma]), start.covariance
    known = [
        (monitors.mean, linear.means(of_mean, start.mean)[0]),
        (mf.monitors.variance, linear.variance(*spread, np.ones(2))),
    ]
    return Case(models.Kinetic(sigma, stiffness, friction, coupling), start, draw_horizon(rng, 50), known)


def lognormal_tails(rng: Generator) -> Case:
    pull, sigma, start = (
        rng.uniform(0.5, 1.5),
        rng.uniform(0.2, 1.7),
        draw_start(rng, 1, (*DENSITIES, "samples")),
    )
    points, weights = start.nodes()
    fourth = weights @ (points - start.mean) ** 4
    known = [
        (mf.monitors.variance, exponentials(start.covariance, sigma**2 - 2 * pull)),
        (monitors.fourth_central_moment, exponentials(fourth, 6 * sigma**2 - 4 * pull)),
    ]
    return Case(models.Herd(sigma, pull), start, draw_horizon(rng, 20), known)


def power_tails(rng: Generator) -> Case:
    pull, sigma, start = rng.uniform(0.5, 1.5), rng.uniform(0.3, 1.5), draw_start(rng)
    growth = sigma**2 - 2 * pull
    steady, first = -(sigma**2) / growth, start.covariance[0, 0] + start.mean[0] ** 2
    known = [
        (monitors.mean, exponentials(start.mean, -pull)),
        (monitors.square, exponentials([first - steady, steady], [growth, 0])),
    ]
    return Case(models.Student(sigma, pull), start, draw_horizon(rng, 30), known)


def tipping(rng: Generator) -> Case:
    """The mean stays at 0, where it is unstable."""
    sigma, start = rng.uniform(0.3, 1.5), draw_start(rng, 1, ("gaussian", "uniform", "point"), (0, 0))
    transient, steady = start.covariance[0, 0] - sigma**2 / 2, sigma**2 / 2
    known = [(monitors.square_about_one, exponentials([transient, 1 + steady], [-2, 0]))]
    return Case(models.Tipping(sigma, rng.uniform(1.3, 3)), start, draw_horizon(rng, 60), known)


def algebraic(rng: Generator) -> Case:
    pull, start = rng.uniform(0.02, 0.3), draw_start(rng, 1, (*DENSITIES, "samples"))
    first = start.covariance[0, 0]
    known = [
        (monitors.mean, exponentials(start.mean, -pull)),
        *[(mf.monitors.variance, formula(lambda t: first / (1 + 2 * first * t), rate=0.0))] * 2,
    ]
    return Case(models.Cooling(0.0, pull), start, draw_horizon(rng, 300), known)


def pushed(rng: Generator) -> Case:
    """From the steady variance the push is constant."""
    pull, push, spread = rng.uniform(0.3, 2), rng.uniform(0.5, 3), rng.uniform(0.3, 1.5)
    start = Start("gaussian", np.ones(1), rng.uniform(-2, 2, (1, 3)), np.full((1, 3), spread))
    last = push * spread * np.sqrt(2 / np.pi) / pull
    known = [(monitors.mean, exponentials([start.mean[0] - last, last], [-pull, 0]))]
    return Case(models.Pushed(spread * np.sqrt(2 * pull), pull, push), start, draw_horizon(rng, 30), known)


def gibbs_weighted(rng: Generator) -> Case:
    beta, pull, sigma = log_uniform(rng, 0.3, 100), rng.uniform(0.5, 1.5), rng.uniform(0.2, 1)
    start = draw_start(rng, 1, ("gaussian",), (-5, 5), (0.5, 1.5))
    first, steady = start.covariance[0, 0], sigma**2 / (2 * pull)
    mean, consensus = nonlinear.consensus_flow(beta, pull, sigma, start.mean[0], first)
    known = [
        (monitors.mean, mean),
        (monitors.consensus, consensus),
        (mf.monitors.variance, exponentials([first - steady, steady], [-2 * pull, 0])),
    ]
    return Case(models.Consensus(sigma, beta, pull), start, draw_horizon(rng, 20), known)
