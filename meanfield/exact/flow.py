"""The flow of a Gaussian mixture: mean' = drift(mean), cov' = A cov + cov A' + noise noise'."""

import dataclasses
from typing import TYPE_CHECKING, Any

import equinox as eqx
import jax
import jax.flatten_util
import jax.numpy as jnp
import numpy as np
from jax import Array

from meanfield import results
from meanfield.arguments import Floats, number
from meanfield.compilation import compiled
from meanfield.errors import NumericalError, explaining
from meanfield.exact.mixture import Components, MixtureMeasure
from meanfield.laws import Law, checked_law
from meanfield.marching import joined, saved_times
from meanfield.measure import Measure
from meanfield.model import (
    Model,
    coefficients,
    diffusion_matrix,
    measure_of,
    objective_of,
    periods_of,
    prepared,
    tracing_advice,
)
from meanfield.monitors import Monitors, Recorder
from meanfield.precision import in_float64
from meanfield.state import flatten, unflatten

if TYPE_CHECKING:
    import xarray

TOLERANCE = 1e-11
MOST_COMPONENTS = 256
WORST_QUADRATURE = 0.02


class NoExactFlow(ValueError):
    """The model or the law is not of the kind whose flow stays a Gaussian mixture."""


class GaussianFlow(eqx.Module):
    """The differential equation, on one flat vector: means, covariances, then the monitors' integrals."""

    model: Model
    recorder: Any
    weights: Any
    dim: int = eqx.field(static=True)

    def measure(self, y: Array, shifted: Any) -> MixtureMeasure:
        k, d = len(self.weights), self.dim
        components = Components(
            self.weights, y[: k * d].reshape(k, d), y[k * d : k * d * (d + 1)].reshape(k, d, d)
        )
        return MixtureMeasure.of(components, self.model.state, objective_of(self.model), shifted)

    def flat_coefficients(self, t: Array, flat: Array, mu: Measure) -> tuple[Array, Array]:
        drift, noise = coefficients(self.model, t, unflatten(self.model.state, flat), mu)
        return flatten(drift), diffusion_matrix(noise)

    def rates(self, t: Array, y: Array, shifted: Any) -> Array:
        mu = self.measure(y, shifted)

        def component_rates(mean: Array, cov: Array) -> tuple[Array, Array]:
            def drift(flat: Array) -> tuple[Array, tuple[Array, Array]]:
                return (values := self.flat_coefficients(t, flat, mu))[0], values

            jacobian, (velocity, diffusion) = jax.jacfwd(drift, has_aux=True)(mean)
            return velocity, jacobian @ cov + cov @ jacobian.T + diffusion

        moments = jax.vmap(component_rates)(mu.components.means, mu.components.covs)
        return jax.flatten_util.ravel_pytree((moments, self.recorder.rates(self.model, t, mu)))[0]

    def start(self, y: Array) -> Array:
        return jax.flatten_util.ravel_pytree((y, self.recorder.start(self.model, self.measure(y, False))))[0]

    def observe(self, t: Array, y: Array, shifted: Any) -> dict[str, Array]:
        mu = self.measure(y, shifted)
        unravel = jax.flatten_util.ravel_pytree(self.recorder.start(self.model, mu))[1]
        integrals = unravel(y[len(self.weights) * self.dim * (self.dim + 1) :])
        weights, means, covs = mu.components
        centred = means - weights @ means
        covariance = jnp.tensordot(weights, covs, 1) + centred.T * weights @ centred
        return self.recorder.observe(self.model, t, mu, integrals) | {"covariance": covariance}

    def curvature(self, t: Array, centre: Array) -> Array:
        """How far the drift is from affine and the noise from constant, on probes at many scales."""
        directions = np.cos(np.arange(12 * self.dim).reshape(12, self.dim) ** 2 + 1.0)
        offsets = directions * np.logspace(-2, 3, 12)[:, None]
        probes = centre + np.stack([offsets, -0.5 * offsets, 0 * offsets])
        mu = measure_of(self.model, unflatten(self.model.state, probes[:, :6].reshape(-1, self.dim).T))
        drift, diffusion = jax.vmap(jax.vmap(lambda flat: self.flat_coefficients(t, flat, mu)))(probes)
        bend = jnp.abs(drift[0] + 2 * drift[1] - 3 * drift[2]).max(1) / (1e-300 + jnp.abs(drift).max((0, 2)))
        return jnp.maximum(bend.max(), jnp.abs(diffusion - diffusion[2]).max() / (1e-300 + diffusion.max()))


def flow_from(model: Model, law: Law, t_end: float, monitors: Monitors) -> tuple[GaussianFlow, Floats]:
    """The equation and its first state. Raises `NoExactFlow` unless the law stays a Gaussian mixture."""
    traced = prepared(model, checked_law(law).dim)
    try:
        weights, means, covs = law.components()
    except ValueError as error:
        raise NoExactFlow(str(error)) from None
    if len(weights) > MOST_COMPONENTS:
        raise NoExactFlow(f"law has {len(weights)} components and the exact flow takes {MOST_COMPONENTS}.")
    flow, y = GaussianFlow(traced, Recorder(model, monitors), weights, law.dim), np.append(means, covs)
    curvature = compiled(GaussianFlow.curvature, dataclasses.replace(flow, recorder=None))
    bends = [curvature(t, law.mean) for t in np.linspace(0, t_end, 9)]
    if any(periods_of(model, law.dim)) or not np.max(bends) < 1e-9:
        raise NoExactFlow(
            f"{type(model).__name__} has no exact flow: that needs a drift affine in z, noise that ignores z, "
            "and no periodic coordinate. Use meanfield.solve or particles.simulate."
        )
    return flow, np.asarray(compiled(GaussianFlow.start, flow)(y)) if flow.recorder.residuals else y


@in_float64
def has_exact_flow(model: Model, law: Law, t_end: float) -> bool:
    try:
        with tracing_advice():
            flow_from(model, law, t_end, {})
    except NoExactFlow:
        return False
    return True


@in_float64
def exact_flow(
    model: Model, law: Law, *, t_end: float, times: Any = None, monitors: Monitors = None
) -> "xarray.Dataset":
    """The mean-field law from a Gaussian mixture, in any dimension and at any beta, to about 1e-10.

    Returns:
        `means`, `variances`, `covariance` and the monitors over `time`. Each has the attribute
        `quadrature_error`, the difference between two quadratures at each time.

    >>> import meanfield as mf
    >>> model = mf.MomentumCBO(mf.Quadratic(1), beta=2, m=1, gamma1=1, gamma2=1, sigma=0.5)
    >>> exact_flow(model, mf.Gaussian([-1, 0], 0.25), t_end=1).means[-1].values.round(8)
    array([-0.37262155,  0.26392195])
    """
    stops = saved_times(times, number("t_end", t_end, at_least=0))
    with tracing_advice():
        flow, y = flow_from(model, law, stops[-1], monitors)
        states, observe = _integrate(flow, y, stops), compiled(GaussianFlow.observe, flow)
        first, second = (
            joined([observe(t, y, shifted) for t, y in zip(stops, states, strict=True)], np.stack)
            for shifted in (False, True)
        )
    result = results.dataset(model, law, stops, first, {"engine": "exact"})
    for name, values in first.items():
        result[name].attrs["quadrature_error"] = errors = (
            np.abs(values - second[name]).reshape(len(stops), -1).max(1)
        )
        if (error := errors.max()) > WORST_QUADRATURE * np.abs(values).max() + 1e-6:
            raise NumericalError(f"Two quadratures of {name!r} differ by {error:.2g}. Use particles for it.")
    return result


def _integrate(flow: GaussianFlow, y: Floats, stops: Floats) -> list[Floats]:
    from scipy.integrate import DOP853

    compiled_rates = compiled(
        GaussianFlow.rates, dataclasses.replace(flow, recorder=flow.recorder.for_stepping())
    )

    def rates(t: float, y: Floats, shifted: bool = False) -> Floats:
        result = np.asarray(compiled_rates(np.float64(t), y, shifted))
        if not np.isfinite(result).all():
            with explaining(t):
                flow.rates(jnp.asarray(t), jnp.asarray(y), shifted)
            raise NumericalError(f"The flow overflowed or became NaN at t = {t:.6g}.")
        return result

    states = [y] if stops[0] == 0 else []
    if stops[-1] == 0:
        return states
    solver = DOP853(
        rates, 0, y, stops[-1], rtol=TOLERANCE, max_step=stops[-1] / 8, first_step=stops[-1] * 1e-4
    )
    while solver.status == "running":
        # A kink in the objective makes the quadrature rough, and no step is more accurate than that.
        roughness = np.abs(rates(solver.t, solver.y, True) - solver.f)
        if roughness.max() > WORST_QUADRATURE * (np.abs(solver.f).max() + np.abs(solver.y).max()):
            raise NumericalError(
                f"The quadrature of the field is too coarse at t = {solver.t:.6g}. Use particles."
            )
        solver.atol = TOLERANCE * _scales(
            flow, solver.y + solver.h_abs * solver.f
        ) + roughness.max() * solver.h_abs * (roughness > 0)
        if message := solver.step():
            raise NumericalError(f"The flow stalled at t = {solver.t:.6g}: {message}")
        if len(passed := stops[len(states) : np.searchsorted(stops, solver.t, "right")]):
            states.extend(solver.dense_output()(passed).T)
    return states


def _scales(flow: GaussianFlow, y: Floats) -> Floats:
    """The size of each unknown's kind, so that a law that shrinks over many decades stays accurate."""
    count = len(flow.weights) * flow.dim
    means, covs, integrals = np.split(np.abs(y), [count, count * (flow.dim + 1)])
    sizes = [means.max() + np.sqrt(covs.max()), covs.max(), integrals.max(initial=0) + 1]
    return 1e-200 + np.repeat(sizes, [len(means), len(covs), len(integrals)])
