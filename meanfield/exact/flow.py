"""The flow of a Gaussian mixture: mean' = drift(mean), cov' = A cov + cov A' + noise noise'."""

import dataclasses
import functools
from typing import TYPE_CHECKING, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from meanfield import results
from meanfield.core.laws import Law, check_law
from meanfield.core.model import Model, objective_of, periods_of, prepare_model
from meanfield.exact.affinity import flat_coefficients, survey
from meanfield.exact.mixture import Components, MixtureMeasure, NoExactFlow
from meanfield.monitors import Monitors, Recorder
from meanfield.runtime.arguments import Floats, number
from meanfield.runtime.compilation import compiled
from meanfield.runtime.errors import NumericalError, explaining
from meanfield.runtime.marching import join_trees, saved_times
from meanfield.runtime.precision import in_float64
from meanfield.runtime.tracing import tracing_advice

if TYPE_CHECKING:
    import xarray

TOLERANCE = 1e-11
MOST_COMPONENTS = 256
WORST_QUADRATURE = 0.02


class Unknowns(NamedTuple):
    """What the flow integrates: `means` `(k, d)`, `covs` `(k, d, d)` and the integrals of `Residual`s."""

    means: Floats
    covs: Floats
    integrals: dict


class GaussianFlow(eqx.Module):
    """The differential equation of a mixture's components."""

    model: Model
    recorder: Recorder
    weights: Floats

    def measure(self, y: Unknowns, shifted: bool) -> MixtureMeasure:
        components = Components(self.weights, y.means, y.covs)
        return MixtureMeasure.of(components, self.model.state, objective_of(self.model), shifted)

    def rates(self, t: Array, y: Unknowns, shifted: bool) -> Unknowns:
        mu = self.measure(y, shifted)

        def component_rates(mean: Floats, cov: Floats) -> tuple[Floats, Floats]:
            def drift(flat: Array) -> tuple[Array, tuple[Array, Array]]:
                return (values := flat_coefficients(self.model, t, flat, mu))[0], values

            jacobian, (velocity, diffusion) = jax.jacfwd(drift, has_aux=True)(mean)
            return velocity, jacobian @ cov + cov @ jacobian.T + diffusion

        return Unknowns(*jax.vmap(component_rates)(y.means, y.covs), self.recorder.rates(self.model, t, mu))

    def start(self, y: Unknowns) -> Unknowns:
        return y._replace(integrals=self.recorder.start(self.model, self.measure(y, False)))

    def observe(self, t: Array, y: Unknowns, shifted: bool) -> dict[str, Array]:
        centred = y.means - self.weights @ y.means
        covariance = jnp.tensordot(self.weights, y.covs, 1) + centred.T * self.weights @ centred
        observed = self.recorder.observe(self.model, t, self.measure(y, shifted), y.integrals)
        return observed | {"covariance": covariance}


def _require_exact_flow(model: Model, law: Law, t_end: float) -> bool:
    """Raise `NoExactFlow` unless the law stays a Gaussian mixture. Returns whether time acts abruptly."""
    traced = prepare_model(model, check_law(law).dim)
    try:
        count = len(law.components()[0])
    except ValueError as error:
        raise NoExactFlow(str(error)) from None
    if count > MOST_COMPONENTS:
        raise NoExactFlow(f"law has {count} components and the exact flow takes {MOST_COMPONENTS}.")
    is_affine, is_abrupt = compiled(survey, traced)(np.float64(t_end), law.mean)
    if any(periods_of(model, law.dim)) or not is_affine:
        raise NoExactFlow(
            f"{type(model).__name__} has no exact flow: that needs a drift affine in z, noise that ignores z, "
            "and no periodic coordinate. Use meanfield.solve or particles.simulate."
        )
    return bool(is_abrupt)


@in_float64
def has_exact_flow(model: Model, law: Law, t_end: float) -> bool:
    try:
        with tracing_advice():
            _require_exact_flow(model, law, t_end)
    except NoExactFlow:
        return False
    return True


@in_float64
def exact_flow(
    model: Model, law: Law, *, t_end: float, times: ArrayLike | None = None, monitors: Monitors = None
) -> "xarray.Dataset":
    """The mean-field law from a Gaussian mixture, in any dimension and at any beta, to about 1e-10.

    Returns:
        `means`, `variances`, `covariance` and the monitors over `time`. Each has the attribute
        `error`: at each time, its change under another quadrature and the integrator's tolerance.

    >>> import meanfield as mf
    >>> model = mf.MomentumCBO(mf.Quadratic(1), beta=2, m=1, gamma1=1, gamma2=1, sigma=0.5)
    >>> exact_flow(model, mf.Gaussian([-1, 0], 0.25), t_end=1).means[-1].values.round(8)
    array([-0.37262155,  0.26392195])
    """
    stops = saved_times(times, number("t_end", t_end, at_least=0))
    with tracing_advice():
        longest_step = stops[-1] / (512 if _require_exact_flow(model, law, stops[-1]) else 8)
        weights, means, covs = law.components()
        flow = GaussianFlow(prepare_model(model, law.dim), Recorder(model, monitors), weights)
        y = Unknowns(means, covs, {})
        if flow.recorder.residuals:
            y = compiled(GaussianFlow.start, flow)(y)
        states = list(zip(stops, _integrate(flow, y, stops, longest_step), strict=True))
        observe = compiled(GaussianFlow.observe, flow)
        first = join_trees([observe(t, y, False) for t, y in states], np.stack)
        second = join_trees([observe(t, _disturb(y), True) for t, y in states], np.stack)
    result = results.dataset(model, law, stops, first, {"engine": "exact"})
    for name, values in first.items():
        errors = np.abs(values - second[name]).reshape(len(stops), -1).max(1, initial=0)
        if errors.max() > WORST_QUADRATURE * np.abs(values).max(initial=0) + 1e-6 * (
            1 + np.abs(_ravel(y)).max()
        ):
            raise NumericalError(f"Two quadratures of {name!r} differ by {errors.max():.2g}. Use particles.")
        result[name].attrs["error"] = errors
    return result


def _ravel(y: Unknowns) -> Floats:
    return np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(y)])


def _unravel(like: Unknowns, vector: Floats) -> Unknowns:
    """The inverse of `_ravel`. JAX's own would dispatch to the device at every stage of every step."""
    leaves, structure = jax.tree.flatten(like)
    parts = np.split(vector, np.cumsum([leaf.size for leaf in leaves]))
    return jax.tree.unflatten(structure, map(np.reshape, parts, map(np.shape, leaves)))


def _disturb(y: Unknowns) -> Unknowns:
    """`y` moved by as much as the integrator may have erred. Covariances only scale, so they stay valid."""
    sizes = _ravel(_scales(y))
    change = _unravel(y, sizes * (1 + np.cos(np.arange(len(sizes))) / 2))._replace(covs=y.covs)
    return jax.tree.map(lambda value, step: value + 100 * TOLERANCE * step, y, change)


@np.errstate(over="ignore", invalid="ignore")  # `rates` refuses what overflows.
def _integrate(flow: GaussianFlow, y: Unknowns, stops: Floats, longest_step: float) -> list[Unknowns]:
    from scipy.integrate import DOP853

    compiled_rates = compiled(
        GaussianFlow.rates, dataclasses.replace(flow, recorder=flow.recorder.for_stepping())
    )

    unravel = functools.partial(_unravel, y)

    def rates(t: float, vector: Floats, shifted: bool = False) -> Floats:
        result = _ravel(compiled_rates(np.float64(t), unravel(vector), shifted))
        if not np.isfinite(result).all():
            with explaining(t):
                flow.rates(jnp.asarray(t), jax.tree.map(jnp.asarray, unravel(vector)), shifted)
            raise NumericalError(f"The flow overflowed or became NaN at t = {t:.6g}.")
        return result

    states = [y] if stops[0] == 0 else []
    if stops[-1] == 0:
        return states
    solver = DOP853(
        rates, 0, _ravel(y), stops[-1], rtol=TOLERANCE, max_step=longest_step, first_step=stops[-1] * 1e-4
    )
    while solver.status == "running":
        # A kink in the objective makes the quadrature rough, and no step is more accurate than that.
        roughness = np.abs(rates(solver.t, solver.y, True) - solver.f)
        if roughness.max() > WORST_QUADRATURE * (np.abs(solver.f).max() + np.abs(solver.y).max()):
            raise NumericalError(
                f"The quadrature of the field is too coarse at t = {solver.t:.6g}. Use particles."
            )
        noise = roughness.max() * solver.h_abs * (roughness > 0)
        solver.atol = TOLERANCE * _ravel(_scales(unravel(solver.y + solver.h_abs * solver.f))) + noise
        if message := solver.step():
            raise NumericalError(f"The flow stalled at t = {solver.t:.6g}: {message}")
        if len(passed := stops[len(states) : np.searchsorted(stops, solver.t, "right")]):
            states.extend(map(unravel, solver.dense_output()(passed).T))
    return states


def _scales(y: Unknowns) -> Unknowns:
    """The size of each unknown's kind, so that a law that shrinks over many decades stays accurate."""
    spread = 1e-200 + np.abs(y.covs).max()
    integrals = {name: np.abs(value) + 1 for name, value in y.integrals.items()}
    reach = np.abs(y.means).max() + np.sqrt(spread)
    return Unknowns(np.full(y.means.shape, reach), np.full(y.covs.shape, spread), integrals)
