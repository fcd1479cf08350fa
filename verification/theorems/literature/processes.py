"""Common noise, walls and jumps."""

import functools

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.polynomial.chebyshev import chebder, chebval

import meanfield as mf
from meanfield.monitors import Moment, Monitor, mass
from verification import AllOf, Claim, DecayRate, Identity, OnTwoGrids, Slope
from verification.theorems.twins import with_false_variant


class Banks(mf.Model):
    """Reserves that revert to their mean, under a noise of which the share rho² is common to all."""

    lending: float = 1.0
    sigma: float = 1.0
    rho: float = 0.6

    def field(self, z: Array, mu: mf.Measure) -> Array:
        return mu.mean()

    def drift(self, t: Array, z: Array, field: Array) -> Array:
        return self.lending * (field - z)

    def noise(self, t: Array, z: Array, field: Array) -> Array:
        return self.sigma * jnp.sqrt(1 - self.rho**2)

    def common_noise(self, t: Array, z: Array, field: Array) -> float:
        return self.sigma * self.rho


def common_noise(cancels: float) -> dict[str, Claim]:
    def variance(model: Banks, t: Array, mu: mf.Measure) -> Array:
        limit = model.sigma**2 * (1 - cancels * model.rho**2) / (2 * model.lending)
        return limit + (1 - limit) * jnp.exp(-2 * model.lending * t)

    return {
        "conditional variance": Identity("variance", variance),
        "mean": Identity(lambda m, t, mu: mu.mean()[0] ** 2, lambda m, t, mu: 4 + (m.sigma * m.rho) ** 2 * t),
    }


class Walled(mf.Model):
    """Brownian motion on [0, 1]."""

    domain: mf.Box
    sigma: float = 0.5

    def drift(self, t: Array, z: Array, field: None) -> float:
        return 0.0

    def noise(self, t: Array, z: Array, field: None) -> float:
        return self.sigma


def off_centre(model: Walled, t: Array, mu: mf.Measure) -> Array:
    return mu.mean()[0] - 0.5


def walls(factor: float) -> dict[str, Claim]:
    def rate(model: Walled) -> float:
        return factor * np.pi**2 * model.sigma**2

    quantities: dict[str, Monitor] = {"reflecting": off_centre, "absorbing": mass}
    return {
        kind: DecayRate(q, equals=rate, model=Walled(mf.Box(0, 1, kind))) for kind, q in quantities.items()
    }


@functools.cache
def error_in_mass(is_bridged: bool, h: float) -> np.ndarray:
    """Of Euler's chain at t = 1, by quadrature of its kernel. The drift is there since the bridge is exact without."""
    nodes, weights = np.polynomial.legendre.leggauss(400)
    x, y, variance = (1 + nodes) / 2, (1 + nodes[:, None]) / 2, h / 4
    # Smaller entries would be subnormal in a product, and slow.
    exponent = np.minimum((y - x - h * (0.5 - x) / 2) ** 2 / (2 * variance), 50)
    unhit = np.expm1(-2 * x * y / variance) * np.expm1(-2 * (1 - x) * (1 - y) / variance)
    kernel = np.exp(-exponent) / np.sqrt(8 * np.pi * variance) * (unhit if is_bridged else 1)
    slowest = x * (1 - x) * np.exp(-2 * (x - 0.5) ** 2)  # It loses mass at the rate 1.
    last = np.linalg.matrix_power(kernel * weights, round(1 / h)) @ slowest
    return np.abs([weights @ last / (weights @ slowest) - np.exp(-1)])


def steps_at_walls(order_at_ends: float) -> dict[str, Claim]:
    def order(is_bridged: bool, p: float) -> Claim:
        steps = [2.0**-k for k in range(8, 12)]
        return Slope(lambda s, h, *_: error_in_mass(is_bridged, h), steps, equals=p, limit=0, x_label="h")

    simulated = Identity(
        mass, surviving, model=Walled(mf.Box(0, 1, "absorbing")), law=SINE, t_end=1, n=1024, dt=1 / 16
    )
    return {"ends": order(False, order_at_ends), "bridge": order(True, 1), "without drift": simulated}


def surviving(model: Walled, t: Array, mu: mf.Measure) -> Array:
    return jnp.exp(-((np.pi * model.sigma) ** 2) * t / 2)


SINE = mf.Density(lambda x: jnp.sin(np.pi * x), 0, 1)


class Resetting(mf.Model):
    """Brownian motion that returns to 0 at random times."""

    rate: float = 2.0
    sigma: float = 1.5

    def drift(self, t: Array, z: Array, field: None) -> float:
        return 0.0

    def noise(self, t: Array, z: Array, field: None) -> float:
        return self.sigma

    def jump(self, t: Array, z: Array, field: None) -> mf.Jump:
        return mf.Jump(self.rate, 0)


def resetting(is_laplace: bool) -> dict[str, Claim]:
    def gap_in_fourth_moment(model: Resetting, t: Array, mu: mf.Measure) -> Array:
        return Moment(4)(model, t, mu) - (6 if is_laplace else 3) * (model.sigma**2 / model.rate) ** 2

    def transform(model: Resetting, cells: int) -> tuple[np.ndarray, ...]:
        state = mf.steady_state(model, mf.Gaussian(0, 1), cells=cells, box=[(-12, 12)], modes=1)
        k = np.arange(1, 9) / 4
        a = (model.sigma * k) ** 2 / (2 * model.rate)
        measured = np.cos(np.outer(k, state.z)) @ state.density.values * 24 / cells
        return k, measured, 1 / (1 + a) if is_laplace else np.exp(-a)

    return {
        "variance": Identity("variance", lambda m, t, mu: -(m.sigma**2) * jnp.expm1(-m.rate * t) / m.rate),
        "fourth moment": DecayRate(gap_in_fourth_moment, engine="moments"),
        "steady law": OnTwoGrids(lambda s, n: transform(s.model, n), cells=(192, 384), x_label="k"),
    }


class Neurons(mf.Model):
    """A leaky, noisy potential v rises with the network's firing rate, and fires at the rate log(1 + exp(v))."""

    current: float = 1.0
    excitation: float = 0.5
    sigma: float = 1.0

    def field(self, z: Array, mu: mf.Measure) -> Array:
        return mu.mean(lambda v: jnp.logaddexp(0, v[0]))

    def drift(self, t: Array, z: Array, field: Array) -> Array:
        return self.current + self.excitation * field - z

    def noise(self, t: Array, z: Array, field: Array) -> float:
        return self.sigma

    def jump(self, t: Array, z: Array, field: Array) -> mf.Jump:
        return mf.Jump(jnp.logaddexp(0, z[0]), 0)


def steady_rate(model: Neurons, feedback: float) -> float:
    """The root of N T(0) = 1. The mean time T(v) until a neuron fires is a Chebyshev series on [-8, 8]."""
    from scipy.optimize import brentq

    def waiting_time(rate: float) -> float:
        v, basis = 8 * np.cos(np.linspace(0, np.pi, 200)), np.eye(64)
        T, slope, bend = (chebval(v / 8, chebder(basis, k, scl=1 / 8)) for k in range(3))
        generated = model.sigma**2 / 2 * bend + (model.current + feedback * rate - v) * slope
        return np.linalg.lstsq((generated - np.logaddexp(0, v) * T).T, -(v**0))[0] @ chebval(0, basis)

    return float(brentq(lambda rate: rate * waiting_time(rate) - 1, 0, 5))


def firing(share: float, model: Neurons, law: mf.Law, cells: int) -> tuple[list[float], ...]:
    """The mass and the firing rate at t = 16, beside what is claimed with this `share` of the feedback."""
    monitors = {"rate": lambda model, t, mu: model.field(mu.zero, mu)}
    run = mf.solve(model, law, t_end=16, cells=cells, box=[(-5, 7)], monitors=monitors, progress=False)
    measured = [12 * float(run.density.mean()), float(run.rate[-1])]
    return [1, 2], measured, [1, steady_rate(model, share * model.excitation)]


CLAIMS = [
    *with_false_variant(
        AllOf(
            common_noise(cancels=1),
            model=Banks(),
            law=mf.Gaussian(2, 1),
            t_end=2,
            id="literature/common-noise",
            title="Common noise moves the mean, and does not spread the law",
            statement=r"For $dX = a (m - X)\, dt + \sigma (\rho\, dW^0 + \sqrt{1 - \rho^2}\, dW)$, the variance given "
            r"$W^0$ tends to $\sigma^2 (1 - \rho^2) / 2a$ at the rate $2a$, and the mean $m$ has the variance "
            r"$\sigma^2 \rho^2 t$.",
            source="The model of Carmona, Fouque and Sun, Commun. Math. Sci. 13, 2015, without control",
        ),
        "all-noise-spreads",
        "The variance, as if no noise were common",
        r"The conditional variance tends to $\sigma^2 / 2a$.",
        cases=common_noise(cancels=0),
    ),
    *with_false_variant(
        AllOf(
            walls(1 / 2),
            law=mf.Density(lambda x: x**2 * (1 - x) ** 3, 0, 1),
            t_end=2,
            engine="grid",
            id="literature/walls",
            title="The slowest mode between two walls",
            statement=r"For $\sigma W$ on $[0, 1]$, the distance of the mean from $1/2$ between reflecting walls, and "
            r"the surviving mass between absorbing ones, decay at the rate $\pi^2 \sigma^2 / 2$.",
            source="Fourier's solution of the heat equation",
        ),
        "no-half",
        "The rate between walls, without the factor 1/2",
        r"Both rates are $\pi^2 \sigma^2$.",
        cases=walls(1),
    ),
    *with_false_variant(
        AllOf(
            steps_at_walls(order_at_ends=1 / 2),
            id="literature/walls/time-step",
            title="A Brownian bridge restores the order of Euler's scheme at a wall",
            statement=r"Let $dX = (1/2 - X)\, dt / 2 + dW / 2$ be absorbed at 0 and 1, and start in its slowest mode. "
            r"With the step $h$, the surviving mass errs like $\sqrt{h}$ if only the ends of a step are tested, and "
            r"like $h$ if the Brownian bridge between them is. Without the drift, particles that draw the bridge "
            "have no such error.",
            source="Gobet, Stochastic Process. Appl. 87, 2000",
        ),
        "ends-suffice",
        "Testing the ends of a step is as good as a bridge",
        r"With the step $h$, the surviving mass errs like $h$ even if only the ends of a step are tested.",
        cases={"ends": steps_at_walls(order_at_ends=1)["ends"]},
    ),
    *with_false_variant(
        AllOf(
            resetting(is_laplace=True),
            model=Resetting(),
            law=mf.PointMass(0),
            t_end=2,
            id="literature/resetting",
            title="Diffusion with resetting tends to a Laplace law",
            statement=r"If $\sigma W$ is reset to 0 at the rate $r$, its variance is $\sigma^2 (1 - e^{-rt}) / r$. Its "
            r"fourth moment tends exponentially to $6 \sigma^4 / r^2$, and its steady law is Laplace's, with the "
            r"characteristic function $1 / (1 + \sigma^2 k^2 / 2r)$.",
            source="Evans and Majumdar, Phys. Rev. Lett. 106, 2011",
        ),
        "gaussian",
        "Resetting, with a Gaussian limit",
        r"The fourth moment tends to $3 \sigma^4 / r^2$, and the steady law has the characteristic function "
        r"$e^{-\sigma^2 k^2 / 2r}$.",
        cases=resetting(is_laplace=False),
    ),
    *with_false_variant(
        OnTwoGrids(
            lambda setting, cells: firing(1, setting.model, setting.law, cells),
            cells=(64, 128),
            x_label="entry",
            model=Neurons(),
            law=mf.Gaussian(0, 1),
            id="literature/integrate-and-fire",
            title="The steady firing rate of a network",
            statement=r"Let $dv = (I + bN - v)\, dt + \sigma\, dW$, with a reset to 0 at the rate "
            r"$\phi(v) = \log(1 + e^v)$ and the firing rate $N = \langle \phi \rangle$. Mass is conserved, and $N$ "
            r"tends to the root of $N\, T(0) = 1$, where the mean time $T(v)$ until a neuron fires obeys"
            r"$$\sigma^2 T'' / 2 + (I + bN - v)\, T' - \phi\, T = -1.$$",
            source="After Cáceres, Carrillo and Perthame, J. Math. Neurosci. 1, 2011",
            note="Their neurons fire at a threshold. These fire at a rate that grows with the potential. "
            "The two entries are the mass and the firing rate at $t = 16$.",
        ),
        "no-feedback",
        "The firing rate, without the network's feedback",
        r"The steady rate solves $N\, T(0) = 1$ with $b = 0$ in the equation for $T$.",
        sides=lambda setting, cells: firing(0, setting.model, setting.law, cells),
    ),
]
