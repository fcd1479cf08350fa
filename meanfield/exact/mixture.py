"""A Gaussian mixture as a Measure."""

import dataclasses
import math
from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from meanfield.core.cloud import Nodes
from meanfield.core.measure import Measure, Objective, Potential
from meanfield.core.state import Layout, State, position, unflatten
from meanfield.exact.quadrature import rules
from meanfield.exact.quadrature.averages import Components, average, general_rule
from meanfield.exact.quadrature.tilting import tilt_by_quadratic, zoom_in
from meanfield.exact.quadrature.variations import PLAIN, Variation
from meanfield.models.objectives import Quadratic
from meanfield.runtime.errors import NumericalError, require
from meanfield.runtime.structure import structure_of

T = TypeVar("T")


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class MixtureMeasure(Measure):
    """The law sum_k w_k N(m_k, C_k).

    Attributes:
        layout: the model's `state`.
        variation: how averages are taken. Comparing several measures their error.
        untilted: the mixture and the beta whose Gibbs measure this is.
    """

    components: Components
    layout: Layout
    variation: Variation
    untilted: "tuple[MixtureMeasure, Array | float] | None" = None

    @classmethod
    def of(
        cls, components: Components, layout: Layout, objective: Objective | None, variation: Variation = PLAIN
    ) -> "MixtureMeasure":
        components, dim = Components.of(*components), components.means.shape[1]
        step = rules.even_step(dim) * variation.smoothing if dim in rules.EVEN_NODES else 0.0
        spacing = jnp.sqrt(jnp.abs(jnp.trace(components.covs, axis1=1, axis2=2)).max() / dim) * step
        return cls(
            components=components, layout=layout, variation=variation, objective=objective, spacing=spacing
        )

    @property
    def zero(self) -> State:
        return unflatten(self.layout, jnp.zeros(self.components.means.shape[1]))

    def nodes(self) -> Nodes:
        """The law as weighted points."""
        points, weights = self.components.place(*general_rule(self.dim, self.variation), self.variation)
        return Nodes(
            unflatten(self.layout, points.reshape(self.dim, -1)), weights.ravel(), objective=self.objective
        )

    def log_density(self, z: State) -> Array:
        weights, means, covs = self.components
        factors = jnp.linalg.cholesky(covs)
        pivots = jnp.diagonal(factors, axis1=1, axis2=2)
        singular = NumericalError("The law has no density. Give it some width, or record only later times.")
        whitening = require((pivots > 0).all(), jnp.linalg.inv(factors), singular)
        scores = (whitening * (jnp.hstack(jax.tree.leaves(z)) - means)[:, None]).sum(2)
        parts = jnp.log(weights) - (scores**2 / 2 + jnp.log(np.sqrt(2 * np.pi) * pivots)).sum(1)
        # For one component it is then visibly a polynomial, whose averages are exact.
        return parts[0] if len(weights) == 1 else jax.nn.logsumexp(parts)

    def _mean(self, f: Callable[[State], T] | None) -> T:
        if f is None:
            return unflatten(self.layout, self.components.weights @ self.components.means)
        return average(lambda flat: f(unflatten(self.layout, flat)), self.components, self.variation)

    def _variance(self) -> State:
        weights, means, covs = self.components
        within, between = jnp.abs(jnp.diagonal(covs, axis1=1, axis2=2)), (means - weights @ means) ** 2
        return unflatten(self.layout, weights @ (within + between))

    def _pairwise(self, kernel: Callable[[State], T]) -> T:
        # Summing in blocks saves memory, but only shifts of equally spaced nodes then measure the error.
        if self.dim not in rules.EVEN_NODES or structure_of(kernel, self.zero).degree < math.inf:
            return self._mean(kernel)
        # These nodes shift further than those of an outer average, or a kink at x = y would always lie on a node.
        variation = self.variation._replace(shift=1.9 * jnp.asarray(self.variation.shift) % 1)
        return dataclasses.replace(self, variation=variation).nodes()._pairwise(kernel)

    def _positions(self) -> "MixtureMeasure":
        if self.layout is None:
            return self
        (weights, means, covs), dim = self.components, len(position(self.zero))
        return self.of(
            Components(weights, means[:, :dim], covs[:, :dim, :dim]), None, self.objective, self.variation
        )

    def _tilted(self, potential: Potential, beta: Array | float) -> Measure:
        if self.untilted is not None:
            law, first = self.untilted
            return law._tilted(lambda x: first * self.objective_at(x) + beta * potential(x), 1.0)
        return zoom_in(self, self.components, self.layout, potential, beta, self.variation)

    def _gibbs(self, beta: Array | float) -> Measure:
        if type(self.objective) is not Quadratic:
            return self._tilted(self.objective_at, beta)
        law, beta = (self, beta) if self.untilted is None else (self.untilted[0], self.untilted[1] + beta)
        tilted, log_mass = tilt_by_quadratic(law.components, self.objective, beta)
        share = jnp.exp(2 * log_mass - tilt_by_quadratic(law.components, self.objective, 2 * beta)[1])
        gibbs = self.of(tilted, None, self.objective, self.variation)
        return dataclasses.replace(gibbs, effective_share=share, untilted=(law, beta))
