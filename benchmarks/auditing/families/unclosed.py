"""Flows that are not affine and whose moments do not close, so that the grid or the particles must decide."""

import numpy as np
from numpy.random import Generator

import meanfield as mf
from auditing import models, monitors
from auditing.cases import Case, draw_horizon, log_uniform
from auditing.oracles import linear, nonlinear
from auditing.oracles.curves import Floats, exponentials, formula
from auditing.oracles.starts import DENSITIES, Start, draw_start

ORDER_PARAMETER = mf.Kuramoto(1.0).monitors()["order_parameter"]
MOSTLY_DENSITIES = (*DENSITIES, *DENSITIES, "point")


def _warped(
    rng: Generator, matrix: Floats, pull: float, t_end: float, force: float = 0.0, frequency: float = 1.0
) -> Case:
    start = draw_start(rng, len(matrix), MOSTLY_DENSITIES, spreads=(0.2, 0.5))
    sigma = np.sqrt(2 * pull * rng.uniform(0.05, 0.4))
    first = np.array(
        [weights @ np.arcsinh(points) for points, weights in map(start.nodes, range(len(matrix)))]
    )
    mean = linear.means(matrix, first, force, frequency)[0]
    known = [
        (monitors.mean_arcsinh, mean),
        (monitors.mean, nonlinear.sinh_moment(1, pull, sigma, start, mean)),
        (monitors.square, nonlinear.sinh_moment(2, pull, sigma, start, mean)),
    ]
    return Case(models.Warped(sigma, pull, matrix, force, frequency), start, t_end, known)


def multiplicative(rng: Generator) -> Case:
    return _warped(rng, np.array([[-rng.uniform(0.2, 1.5)]]), rng.uniform(0.5, 2), draw_horizon(rng, 20))


def stiff(rng: Generator) -> Case:
    return _warped(rng, np.array([[-rng.uniform(0.5, 2)]]), log_uniform(rng, 10, 200), draw_horizon(rng, 4))


def forced(rng: Generator) -> Case:
    frequency = log_uniform(rng, 0.5, 20)
    force, t_end = rng.uniform(0.3, 1) * frequency, draw_horizon(rng, min(40, 200 / frequency))
    return _warped(rng, np.array([[-rng.uniform(0.3, 1.5)]]), rng.uniform(0.5, 2), t_end, force, frequency)


def oscillating(rng: Generator) -> Case:
    damping, frequency = rng.uniform(0.2, 1), rng.uniform(1, 5)
    matrix = np.array([[-damping, frequency], [-frequency, -damping]])
    return _warped(rng, matrix, rng.uniform(0.5, 2), draw_horizon(rng, 8))


def high_dimensional(rng: Generator) -> Case:
    """Six coordinates, which are too many for a grid."""
    skew = rng.normal(0, 0.3, (6, 6))
    matrix = skew - skew.T - np.diag(rng.uniform(0.2, 1.5, 6))
    return _warped(rng, matrix, rng.uniform(0.5, 2), draw_horizon(rng, 8))


def splitting(rng: Generator, length: float = 1.0, clock: float = 1.0) -> Case:
    """Beneš's equation, in which tanh(k x) is a martingale and 1 / cosh(k x) an eigenfunction."""
    k, sigma = rng.uniform(0.5, 1.2) / length, rng.uniform(0.6, 1.4) * length / np.sqrt(clock)
    start = draw_start(rng, 1, MOSTLY_DENSITIES, (-length, length), (0.2 * length, 0.6 * length))
    points, weights = start.nodes()
    known = [
        (mf.monitors.variance, nonlinear.benes_variance(k, sigma, start)),
        (monitors.mean_tanh, exponentials(weights @ np.tanh(k * points), 0)),
        (monitors.mean_sech, exponentials(weights @ (1 / np.cosh(k * points)), -((sigma * k) ** 2) / 2)),
    ]
    return Case(models.Benes(sigma, k), start, clock * draw_horizon(rng, 15), known)


def badly_scaled(rng: Generator) -> Case:
    return splitting(rng, 10 ** rng.uniform(-6, 6), 10 ** rng.uniform(-4, 4))


def dry_friction(rng: Generator) -> Case:
    k, sigma = rng.uniform(0.5, 2), rng.uniform(0.6, 1.5)
    start = draw_start(rng, 1, MOSTLY_DENSITIES, (1.8, 3), (0.1, 0.22))
    known = [(monitors.distance, nonlinear.friction_distance(k, sigma, start))]
    return Case(models.DryFriction(sigma, k), start, draw_horizon(rng, 30), known)


def metastable(rng: Generator) -> Case:
    """A double well, started in one half. The mean decays at the slow rate of hopping."""
    beta, start = rng.uniform(3, 16), draw_start(rng, 1, ("gaussian", "mixture"), (0.2, 0.8), (0.12, 0.15))
    mean, gap = nonlinear.well_average(lambda x: x, beta, -1, start)
    known = [
        (monitors.mean, mean._replace(rate=gap)),
        (monitors.square, nonlinear.well_average(np.square, beta, -1, start)[0]),
    ]
    return Case(mf.DesaiZwanzig(beta, 0.0), start, draw_horizon(rng, 5 / gap), known)


def symmetric_wells(rng: Generator) -> Case:
    """Below the critical temperature. The mean stays at 0, so the coupling only adds to the curvature."""
    beta, coupling = rng.uniform(4, 8), rng.uniform(0.8, 2)
    centres, spreads = rng.uniform(0, 0.5) * np.array([[-1], [1]]), np.full((2, 1), rng.uniform(0.12, 0.15))
    start = Start("mixture", np.full(2, 0.5), centres, spreads)
    curve = nonlinear.well_average(lambda x: (x - 1) ** 2, beta, coupling - 1, start)[0]
    known = [(monitors.square_about_one, curve)]
    return Case(mf.DesaiZwanzig(beta, coupling), start, draw_horizon(rng, 100), known)


def incoherent(rng: Generator) -> Case:
    """The uniform law above the critical coupling. The floor allows for the growth of the rounding of π."""
    diffusion, growth = rng.uniform(0.2, 1), rng.uniform(0.3, 1)
    start = Start("uniform", np.ones(1), np.zeros((1, 1)), np.full((1, 1), np.pi / np.sqrt(3)))
    known = [(monitors.Affine(ORDER_PARAMETER, 1.0, 1.0), formula(np.ones_like, floor=1e-9))]
    return Case(
        mf.Kuramoto(2 * (diffusion + growth), diffusion), start, draw_horizon(rng, 14 / growth), known
    )


def oscillators(rng: Generator) -> Case:
    diffusion, start = rng.uniform(0.2, 1), draw_start(rng, 1, MOSTLY_DENSITIES, (-1.5, 1.5), (0.3, 0.9))
    coupling, t_end = diffusion * rng.uniform(-1, 5), draw_horizon(rng, 12 / diffusion)
    order, harmonic = nonlinear.kuramoto_modes(coupling, diffusion, start, t_end)
    known = [(ORDER_PARAMETER, order), (monitors.second_harmonic, harmonic)]
    return Case(mf.Kuramoto(coupling, diffusion), start, t_end, known)


def free_rotors(rng: Generator) -> Case:
    diffusion, start = rng.uniform(0.2, 1), draw_start(rng, 1, MOSTLY_DENSITIES, (-1.5, 1.5), (0.3, 0.9))
    points, weights = start.nodes()
    known = [(ORDER_PARAMETER, exponentials(abs(weights @ np.exp(1j * points)), -diffusion))]
    return Case(mf.Kuramoto(0.0, diffusion), start, draw_horizon(rng, 20 / diffusion), known)


def neighbours(rng: Generator) -> Case:
    pull, reach, t_end = rng.uniform(0.5, 2), rng.uniform(1, 2), draw_horizon(rng, 10)
    start, steady = draw_start(rng, 1, ("gaussian",), spreads=(0.3, 1.2)), rng.uniform(0.1, 1)
    first = start.covariance[0, 0]
    steady = first if rng.random() < 0.2 else steady
    sigma = np.sqrt(2 * pull * steady * reach**2 / (steady + reach**2))
    curve = (
        exponentials(first, 0)
        if steady == first
        else nonlinear.neighbours_variance(pull, reach, sigma, first, t_end)
    )
    return Case(models.Neighbours(sigma, pull, reach), start, t_end, [(mf.monitors.variance, curve)])
