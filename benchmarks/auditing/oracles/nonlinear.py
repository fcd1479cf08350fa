"""Solutions of nonlinear equations, by a formula, a spectral series or a few ordinary differential equations."""

import numpy as np
from scipy import linalg, special

from auditing.oracles.curves import Curve, Floats, OfTime, composed, formula, solution
from auditing.oracles.starts import Start


def sinh_moment(order: int, pull: float, sigma: float, start: Start, mean: Curve) -> Curve:
    """<x> or <x²> for x = sinh y, where d(y - <y>) = -pull (y - <y>) dt + sigma dW and <y> is `mean`.

    Given its start, y is Gaussian, so <exp(k y)> is an integral over the start alone.
    """
    points, weights = start.nodes()
    apart = np.arcsinh(points) - weights @ np.arcsinh(points)

    def moment(m: Floats, memory: Floats) -> Floats:
        centres, variance = m[:, None] + np.outer(memory, apart), sigma**2 * (1 - memory**2) / (2 * pull)
        if order == 1:
            return np.exp(variance / 2) * (np.sinh(centres) @ weights)
        return np.exp(2 * variance) * (np.sinh(centres) ** 2 @ weights) + np.expm1(2 * variance) / 2

    curve = composed(moment, mean, formula(lambda t: np.exp(-pull * t)))
    return curve._replace(error=lambda t: curve.error(t) + 1e-12)


def benes_variance(k: float, sigma: float, start: Start) -> Curve:
    """For dx = sigma² k tanh(k x) dt + sigma dW.

    From x, the law is that of x + s sigma² k t + sigma W(t), with an independent sign s of mean tanh(k x).
    """
    points, weights = start.nodes()
    sign, speed = np.tanh(k * points), sigma**2 * k
    shared, own = weights @ ((points - start.mean[0]) * sign), 1 - (weights @ sign) ** 2
    return formula(
        lambda t: start.covariance[0, 0] + (sigma**2 + 2 * speed * shared) * t + own * (speed * t) ** 2,
        floor=1e-13 / k**2,
    )


def friction_distance(k: float, sigma: float, start: Start) -> Curve:
    """<|x|> for dx = -k sign(x) dt + sigma dW, from a start far from 0.

    |x| is a reflected Brownian motion with drift. With s = sigma √t, a = x(0) - k t and c = 2 k / sigma²,
    P(|x| > y) = Φ((a - y) / s) + exp(-c y) Φ((-a - y) / s), which is integrated over y.
    """
    points, weights = start.nodes()
    c = 2 * k / sigma**2

    def value(t: Floats) -> Floats:
        a, s = np.abs(points) - k * t[:, None], sigma * np.sqrt(t[:, None]) + 1e-100
        free = a * special.ndtr(a / s) + s * np.exp(-((a / s) ** 2) / 2) / np.sqrt(2 * np.pi)
        returned = np.exp(c * a + (c * s) ** 2 / 2 + special.log_ndtr(-a / s - c * s))
        return (free + (special.ndtr(-a / s) - returned) / c) @ weights

    return formula(value, floor=1e-10)


def well_average(f: OfTime, beta: float, curvature: float, start: Start) -> tuple[Curve, float]:
    """<f(x)> and the spectral gap of dx = -V'(x) dt + √(2 / beta) dW, with V = x⁴ / 4 + curvature x² / 2.

    With ψ = exp(-beta V / 2), the density over ψ follows a Schrödinger equation, which is diagonalised in a
    basis of sinc functions. The start is a mixture of Gaussians, of spreads from 0.12 to 0.2, near the wells.
    """
    x, h = np.linspace(-1, 1, 241, retstep=True)
    reach = np.sqrt(np.sqrt(curvature**2 + 240 / beta) - curvature)
    x, h, k = reach * x, reach * h, np.arange(1, len(x))
    kinetic = linalg.toeplitz([np.pi**2 / 3, *(2 * (-1.0) ** k / k**2)]) / h**2
    potential = beta * (x**3 + curvature * x) ** 2 / 4 - (3 * x**2 + curvature) / 2
    rates, modes = np.linalg.eigh(kinetic / beta + np.diag(potential))
    rates[0] = 0
    ground = np.exp(-beta * (x**4 / 4 + curvature * x**2 / 2) / 2)
    density = start.weights @ (np.exp(-(((x - start.centres) / start.spreads) ** 2) / 2) / start.spreads)
    amounts = h / np.sqrt(2 * np.pi) * (density / ground @ modes) * (f(x) * ground @ modes)
    return formula(lambda t: np.exp(-np.outer(t, rates)) @ amounts, floor=1e-9), float(rates[1])


def kuramoto_modes(coupling: float, diffusion: float, start: Start, t_end: float) -> tuple[Curve, Curve]:
    """|c_1| and Re c_2, for c_n = <exp(i n θ)>, with K the coupling, D the diffusion and K <= 6 D:

    c_n' = -D n² c_n + n K (c_1 c_(n-1) - conj(c_1) c_(n+1)) / 2
    """
    n = np.arange(1, 25)
    widths = n * start.spreads
    shapes = np.sinc(np.sqrt(3) * widths / np.pi) if start.kind == "uniform" else np.exp(-(widths**2) / 2)

    def velocity(c: np.ndarray) -> np.ndarray:
        padded = np.concatenate([[1], c, [0]])
        return -diffusion * n**2 * c + n * coupling / 2 * (c[0] * padded[:-2] - c[0].conjugate() * padded[2:])

    modes = solution(velocity, start.weights @ (np.exp(1j * n * start.centres) * shapes), t_end)
    rate = diffusion - coupling / 2
    return (
        formula(lambda t: np.abs(modes(t)[0]), rate=rate if rate > 0 else None, floor=1e-10),
        formula(lambda t: modes(t)[1].real, floor=1e-10),
    )


def consensus_flow(
    beta: float, pull: float, sigma: float, mean: float, variance: float
) -> tuple[Curve, Curve]:
    """<x> and M for dx = pull (M - x) dt + sigma dW, with M the mean under the weights exp(-beta x² / 2).

    A Gaussian law stays Gaussian, M = <x> / g for g = 1 + beta Var x, and g relaxes at the rate 2 pull.
    """
    first, last = 1 + beta * variance, 1 + beta * sigma**2 / (2 * pull)
    rate = pull * (1 - 1 / last)

    def g(t: Floats) -> Floats:
        return last + (first - last) * np.exp(-2 * pull * t)

    def centre(t: Floats) -> Floats:
        return mean * np.exp(-rate * t) * (g(t) / first) ** (1 / (2 * last))

    return formula(centre, rate=rate), formula(lambda t: centre(t) / g(t), rate=rate)


def neighbours_variance(pull: float, reach: float, sigma: float, variance: float, t_end: float) -> Curve:
    """For a pull towards the mean under the weights exp(-(x - y)² / (2 reach²)), from a Gaussian law.

    That mean is affine in x, so the law stays Gaussian, and v' = sigma² - 2 pull v reach² / (v + reach²).
    """
    flow = solution(lambda v: sigma**2 - 2 * pull * v * reach**2 / (v + reach**2), [variance], t_end)
    return formula(lambda t: flow(t)[0], floor=1e-10)
