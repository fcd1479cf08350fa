"""The differential equations of the moments, and the search for a set of them that closes.

For dz = b dt + s dW with a = s s', and y = z - <z>, Itô's formula gives in the limit of many particles

    d<z_i>/dt = <b_i>,    d<y^k>/dt = sum_i <(b_i - <b_i>) d_i y^k> + sum_ij <a_ij d_i d_j y^k> / 2.

For N particles and a polynomial V in their empirical moments, d(E V)/dt is the expectation of the chain rule's
dV/dt plus sum_ij <a_ij D_i D_j V> / 2N. Here D_i differentiates with respect to one particle's coordinate i, times
N, through the law: D_i <z_j> = δ_ij, D_i y_j = -δ_ij and D_i <y^k> = d_i y^k - <d_i y^k>.
"""

import functools
import heapq
import itertools
from collections.abc import Iterable, Mapping

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from meanfield.core.model import Model, coefficients
from meanfield.core.state import flatten, unflatten
from meanfield.core.terms import MatrixNoise
from meanfield.exact.any_law import DEEPEST_NESTING, AnyLaw
from meanfield.exact.moments.algebra import TIME, Algebra, Kind
from meanfield.exact.moments.interpreter import Entries, as_polynomials, interpret
from meanfield.exact.moments.polynomials import Monomial, Polynomial, without
from meanfield.monitors import Recorder
from meanfield.runtime.errors import NoExactFlow

MOST_UNKNOWNS = 6000
HIGHEST_DEGREE = 12
"""The search for a closed set gives up beyond this degree, or four times the highest degree asked for."""


class MomentEquations:
    """A model and its monitors as polynomials, and the rate of any moment.

    Attributes:
        monitors: by name, `means` and `variances` among them, arrays of polynomials in the unknowns.
            A `Residual` is its value less an integral.
        integrals: for the unknown of each such integral, its value at t = 0 and its rate.
    """

    def __init__(self, model: Model, recorder: Recorder, dim: int, n: int | None) -> None:
        self.algebra, self.n = Algebra(dim, n), n
        self.drift, self.noise, values, rates = self._translate(model, recorder)
        self.monitors = {
            name: self._observable(f"The monitor {name!r}", array) for name, array in values.items()
        }
        self.integrals: dict[int, tuple[Polynomial, Polynomial]] = {}
        for name, rate in rates.items():
            value = self.monitors[name]
            rate = np.broadcast_to(self._observable(f"The rate of {name!r}", rate), value.shape)
            for index in np.ndindex(value.shape):
                number = self.algebra.number(Kind.INTEGRAL, (name, index))
                self.integrals[number] = value.item(index), rate.item(index)
                value[index] = value[index] - Polynomial.variable(number)
        self.rate = functools.cache(self._rate)
        self._moment_rate = functools.cache(self._chain_rule_rate)
        self._velocity, self._spread = (
            functools.cache(self._mean_velocity),
            functools.cache(self._covariation),
        )

    def closure(self, polynomials: Iterable[Polynomial]) -> list[int]:
        """The unknowns that these polynomials need, with those that their rates need, and so on."""
        degree, found = self.algebra.degree, self._unknowns_in(polynomials)
        limit = max(HIGHEST_DEGREE, 4 * max(map(degree, found), default=0))
        # The highest degree comes first, so that an endless hierarchy shows after a few equations.
        waiting = sorted((-degree(unknown), unknown) for unknown in found)
        while waiting:
            if -waiting[0][0] > limit:
                raise NoExactFlow(
                    f"The moments do not close: each needs higher ones, up to degree {limit} and beyond. They close "
                    "if the drift has degree 1 in z and the noise's covariance degree 2"
                    + (", where for finite n an average counts with its own degree." if self.n else ".")
                )
            if len(found) > MOST_UNKNOWNS:
                raise NoExactFlow(
                    f"More than {MOST_UNKNOWNS:,} moments depend on one another, which is too large."
                )
            for unknown in self._unknowns_in([self.rate(heapq.heappop(waiting)[1])]) - found:
                found.add(unknown)
                heapq.heappush(waiting, (-degree(unknown), unknown))
        return sorted(found)

    def _unknowns_in(self, polynomials: Iterable[Polynomial]) -> set[int]:
        return {leaf for part in polynomials for v in part.variables for leaf in self.algebra.leaves(v)} - {
            TIME
        }

    def _translate(self, model: Model, recorder: Recorder) -> tuple[Entries, Entries, Mapping, Mapping]:
        def traced(t: Array, z: Array, variables: Array) -> object:
            mu = AnyLaw.of(model, variables)
            drift, noise = coefficients(model, t, unflatten(model.state, z), mu)
            amplitude = noise.matrix if isinstance(noise, MatrixNoise) else flatten(noise)
            return flatten(drift), amplitude, recorder.observe(model, t, mu, {}), recorder.rates(model, t, mu)

        states = np.empty((1 + DEEPEST_NESTING, self.algebra.dim), object)
        for level, row in enumerate(states):
            row[:] = np.fromiter(self.algebra.state(level), object)
        inputs = [np.fromiter([Polynomial.variable(TIME)], object).reshape(()), states[0], states[1:]]
        examples = (jax.ShapeDtypeStruct(array.shape, jnp.float64) for array in inputs)
        program, shapes = jax.make_jaxpr(traced, return_shape=True)(*examples)
        results = map(as_polynomials, interpret(self.algebra, program, inputs))
        return jax.tree.unflatten(jax.tree.structure(shapes), results)

    def _observable(self, what: str, array: Entries) -> Entries:
        entries = (self._require(what, self.algebra.expectation(entry)) for entry in array.flat)
        return np.fromiter(entries, object).reshape(array.shape)

    def _require(self, what: str, polynomial: Polynomial) -> Polynomial:
        if polynomial.obstacle:
            raise NoExactFlow(
                f"{what} {polynomial.obstacle}, so the moments do not close: that needs polynomials."
            )
        return polynomial

    def _rate(self, unknown: int) -> Polynomial:
        kind, key = self.algebra.variables[unknown]
        if kind is Kind.INTEGRAL:
            return self.integrals[unknown][1]
        if kind is Kind.MOMENT:
            return self._moment_rate(key)
        chain = (
            Polynomial.variable(*without(key, v)).scaled(key.count(v))
            * self._moment_rate(self.algebra.variables[v].key)
            for v in set(key)
        )
        rate = Polynomial.sum([*chain, self._finite_size_term(key)])
        self.algebra.spend(len(rate.terms))
        return self._require("The model", self.algebra.expectation(rate))

    def _mean_velocity(self, i: int) -> tuple[Polynomial, Polynomial]:
        """<b_i>, and b_i - <b_i>."""
        mean = self._require("The drift", self.algebra.average(self.drift[i]))
        return mean, self.drift[i] - mean

    def _covariation(self, i: int, j: int) -> Polynomial:
        """a_ij."""
        if self.noise.ndim == 2:
            return Polynomial.sum(map(self.algebra.multiply, self.noise[i], self.noise[j]))
        return self.algebra.power(self.noise[i], 2) if i == j else Polynomial()

    def _chain_rule_rate(self, k: Monomial) -> Polynomial:
        """Of the mean or centred moment of the coordinates `k`, for infinitely many particles."""
        if len(k) == 1:
            return self._velocity(k[0])[0]
        parts = []
        for i in set(k):
            once = without(k, i)
            parts.append(self.algebra.average(self._velocity(i)[1], times=once).scaled(k.count(i)))
            for j in set(once):
                spread = self.algebra.average(self._spread(min(i, j), max(i, j)), times=without(once, j))
                parts.append(self._require("The noise", spread).scaled(k.count(i) * once.count(j) / 2))
        return Polynomial.sum(parts)

    def _finite_size_term(self, moments: Monomial) -> Polynomial:
        """sum_ij <a_ij D_i D_j V> / 2N, for the product V of these moments."""
        coordinates = sorted({i for moment in moments for i in self.algebra.variables[moment].key})
        parts = []
        for i, j in itertools.combinations_with_replacement(coordinates, 2):
            curvature = self._derive(self._derive(Polynomial.variable(*moments), i), j)
            integrand = self.algebra.multiply(self._spread(i, j), curvature)
            parts.append(self.algebra.average(integrand).scaled((1 + (i != j)) / (2 * (self.n or 1))))
        return self._require("The noise", Polynomial.sum(parts))

    def _derive(self, polynomial: Polynomial, i: int) -> Polynomial:
        """D_i, by the product rule."""
        return Polynomial.sum(
            Polynomial([(without(monomial, v), coefficient, size)]) * self._derivative(v, i)
            for monomial, coefficient, size in polynomial
            for v in monomial
        )

    def _derivative(self, variable: int, i: int) -> Polynomial:
        if variable < 0:
            return Polynomial.constant(-(variable == self.algebra.deviation(i)))
        k = self.algebra.variables[variable].key
        if i not in k or len(k) == 1:
            return Polynomial.constant(i in k)
        slope = Polynomial.variable(*map(self.algebra.deviation, without(k, i))).scaled(k.count(i))
        return slope - self.algebra.average(slope)
