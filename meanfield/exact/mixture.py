"""A Gaussian mixture as a Measure."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from meanfield.core.cloud import Cloud, Nodes, gibbs_exponents, resolves, tilt, weights_of
from meanfield.core.measure import Measure, Potential
from meanfield.core.state import State, at_each, layout_of, position, unflatten
from meanfield.exact.solution import NoExactFlow
from meanfield.models.objectives import Quadratic
from meanfield.runtime.arguments import Floats
from meanfield.runtime.errors import NumericalError, require

EVEN_NODES = {1: 2001, 2: 121, 3: 41}
"""Equally spaced nodes on each axis, by dimension."""
DEVIATIONS = 9.0
FARTHEST = 1e6
ZOOMS = {1: 3, 2: 6, 3: 10}
NEGLIGIBLE = 32.0
"""Nodes whose log weight lies this far below the largest are dropped when zooming in."""


class Components(NamedTuple):
    """`weights` `(k,)`, `means` `(k, d)` and `covs` `(k, d, d)`."""

    weights: Any
    means: Any
    covs: Any

    def roots(self) -> Array:
        """Matrices R with R R' = cov, also for singular and badly scaled covariances."""
        deviations = jnp.sqrt(jnp.abs(jnp.diagonal(self.covs, axis1=1, axis2=2)))
        scales = jnp.where(deviations > 0, deviations, 1)
        eigenvalues, vectors = jnp.linalg.eigh(self.covs / scales[:, :, None] / scales[:, None])
        return deviations[:, :, None] * vectors * jnp.sqrt(jnp.maximum(eigenvalues, 0))[:, None]


def _tensor(nodes: Floats, dim: int) -> Floats:
    return np.stack(np.meshgrid(*[nodes] * dim, indexing="ij")).reshape(dim, -1)


def _rule(dim: int, is_second: bool) -> tuple[Floats, Floats]:
    if dim <= 3:
        even = np.linspace(-DEVIATIONS, DEVIATIONS, EVEN_NODES[dim])
        nodes = _tensor(even + 0.37 * is_second * (even[1] - even[0]), dim)
        return nodes, np.exp(-np.sum(nodes**2, axis=0) / 2)
    if dim <= 8:
        axis, factors = np.polynomial.hermite_e.hermegauss(int(12_000 ** (1 / dim)) + is_second)
        return _tensor(axis, dim), _tensor(factors, dim).prod(0)
    # Both are exact for cubics only, so they disagree on anything else.
    spokes = (1 + is_second) * np.sqrt(dim) * np.hstack([np.eye(dim), -np.eye(dim), np.zeros((dim, 1))])
    return spokes, np.append(np.ones(2 * dim), 6 * dim * is_second)


@functools.cache
def standard_rules(dim: int) -> tuple[Floats, Floats]:
    """Nodes `(2, dim, n)` and weights `(2, n)` of two different quadratures for N(0, I)."""
    (nodes, weights), (other_nodes, other_weights) = _rule(dim, False), _rule(dim, True)
    padding = (0, len(other_weights) - len(weights))
    both = np.stack([np.pad(weights, padding), other_weights])
    return np.stack([np.pad(nodes, ((0, 0), padding)), other_nodes]), both / both.sum(1, keepdims=True)


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class MixtureMeasure(Nodes):
    """`shifted` selects a second quadrature of equal quality: comparing the two measures their error."""

    components: Components
    shifted: Any
    untilted: "tuple[MixtureMeasure, Array | float] | None" = None
    """The mixture and the beta whose Gibbs measure this is."""

    @classmethod
    def of(
        cls,
        components: Components,
        layout: Any,
        objective: Callable[[Array], Array] | None,
        shifted: Any = False,
    ) -> "MixtureMeasure":
        dim = components.means.shape[1]
        nodes, weights = (jnp.where(shifted, pair[1], pair[0]) for pair in standard_rules(dim))
        roots = components.roots()
        points = components.means[:, :, None] + roots @ nodes
        step = 2 * DEVIATIONS / (EVEN_NODES[dim] - 1) if dim in EVEN_NODES else 0
        return cls(
            unflatten(layout, points.swapaxes(0, 1).reshape(dim, -1)),
            (components.weights[:, None] * weights).ravel(),
            objective=objective,
            spacing=step * jnp.sqrt(jnp.sum(roots**2, axis=(1, 2)).max() / dim),
            components=components,
            shifted=shifted,
        )

    def log_density(self, z: State) -> Array:
        weights, means, covs = self.components
        flat = jnp.hstack(jax.tree.leaves(z))
        parts = jax.vmap(jax.scipy.stats.multivariate_normal.logpdf, (None, 0, 0))(flat, means, covs)
        singular = NumericalError("The law has no density. Give it some width, or record only later times.")
        has_density = (jnp.diagonal(jnp.linalg.cholesky(covs), axis1=1, axis2=2) > 0).all()
        return jax.nn.logsumexp(parts + jnp.log(weights)) * require(has_density, jnp.ones(()), singular)

    def _mean(self, f: Callable[[State], Any] | None) -> Any:
        if f is not None:
            return super()._mean(f)
        return unflatten(layout_of(self._points), self.components.weights @ self.components.means)

    def _variance(self) -> State:
        weights, means, covs = self.components
        within, between = jnp.diagonal(covs, axis1=1, axis2=2), (means - weights @ means) ** 2
        return unflatten(layout_of(self._points), weights @ (within + between))

    def _positions(self) -> "MixtureMeasure":
        if layout_of(self._points) is None:
            return self
        dim, (weights, means, covs) = len(position(self._points)), self.components
        return self.of(
            Components(weights, means[:, :dim], covs[:, :dim, :dim]), None, self.objective, self.shifted
        )

    def _tilted(self, potential: Potential, beta: Array | float, values: Array | None = None) -> Cloud:
        if self.untilted is not None:
            law, first = self.untilted
            return law._tilted(lambda x: first * self.objective_at(x) + beta * potential(x), 1.0)
        return self._zoomed_in(potential, beta)

    def _gibbs(self, beta: Array | float) -> Measure:
        law, beta = (self, beta) if self.untilted is None else (self.untilted[0], self.untilted[1] + beta)
        if type(self.objective) is Quadratic:
            tilted, log_mass = _tilted(law.components, self.objective, beta)
            share = jnp.exp(2 * log_mass - _tilted(law.components, self.objective, 2 * beta)[1])
            return dataclasses.replace(
                self.of(tilted, None, self.objective, self.shifted),
                effective_share=share,
                untilted=(law, beta),
            )
        return self._zoomed_in(self.objective_at, beta)

    def _zoomed_in(self, potential: Potential, beta: Array | float) -> Cloud:
        law, layout = self, layout_of(self._points)
        if (dim := law.components.means.shape[1]) not in ZOOMS:
            raise NoExactFlow(
                f"The exact flow integrates a general objective in at most {max(ZOOMS)} dimensions; got {dim}. "
                "Use a Quadratic, or particles."
            )
        zoom = functools.partial(law._zoomed, lambda flat: potential(unflatten(layout, flat)), beta)
        points, log_prior = jax.vmap(zoom)(law.components.means, law.components.roots())
        log_prior += jnp.log(law.components.weights).reshape(-1, *[1] * dim)
        nodes = unflatten(layout, points.swapaxes(0, 1))
        weighted = tilt(Nodes(nodes, objective=self.objective), at_each(potential, nodes), beta, log_prior)
        weights = weights_of(weighted)
        too_sharp = NumericalError("The Gibbs weight has several peaks too narrow to integrate. Lower beta.")
        return dataclasses.replace(
            weighted, _weights=require(resolves(weights, range(1, dim + 1)), weights, too_sharp)
        )

    def _zoomed(
        self, potential: Potential, beta: Array | float, mean: Array, root: Array
    ) -> tuple[Array, Array]:
        """Even nodes on the part of one component that carries its Gibbs weight, and their log weights."""
        dim, count = len(mean), EVEN_NODES[len(mean)]
        even = np.linspace(0, 1, count)

        def placed(axes: Array) -> tuple[Array, Array]:
            scores = jnp.stack(jnp.meshgrid(*axes, indexing="ij"))
            return at_each(lambda y: mean + (root * y).sum(1), scores), -jnp.sum(scores**2, axis=0) / 2

        def narrowed(_: int, axes: Array) -> Array:
            points, log_density = placed(axes)
            matters = gibbs_exponents(at_each(potential, points), beta, log_density) > -NEGLIGIBLE
            rows = jnp.stack([jnp.moveaxis(matters, a, 0).reshape(count, -1).any(1) for a in range(dim)])
            ends = jnp.stack([jnp.argmax(rows, 1) - 1, count - jnp.argmax(rows[:, ::-1], 1)], 1)
            low, high = jnp.take_along_axis(axes, jnp.clip(ends, 0, count - 1), 1).T
            return low[:, None] + (high - low)[:, None] * (even + jnp.where(self.shifted, 0.37 / count, 0))

        # The first look reaches far into the tails, where a large beta may put all the weight.
        widest = np.tile(np.sinh(np.arcsinh(FARTHEST) * (2 * even - 1)), (dim, 1))
        axes = jax.lax.fori_loop(0, ZOOMS[dim], narrowed, jnp.asarray(widest))
        points, log_density = placed(axes)
        return points, log_density + jnp.log(
            (axes[:, -1] - axes[:, 0]) / (count - 1) / np.sqrt(2 * np.pi)
        ).sum()


def _tilted(components: Components, objective: Quadratic, beta: Array | float) -> tuple[Components, Array]:
    """The mixture times exp(-beta J) for a quadratic J, and the logarithm of its mass."""
    weights, means, covs = components
    dim = means.shape[1]
    stiffness, target = beta * objective.matrix(dim), objective.centre(dim)
    shrinking = jnp.eye(dim) + covs @ stiffness
    offsets = jnp.linalg.solve(shrinking, (means - target)[:, :, None])[:, :, 0]
    exponents = jnp.sum((means - target) @ stiffness * offsets, axis=1) + jnp.linalg.slogdet(shrinking)[1]
    log_weights = jnp.log(weights) - exponents / 2
    relative = jnp.exp(log_weights - log_weights.max())
    tilted = Components(relative / relative.sum(), target + offsets, jnp.linalg.solve(shrinking, covs))
    return tilted, log_weights.max() + jnp.log(relative.sum())
