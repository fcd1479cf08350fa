"""A stand-in for every law, under which tracing leaves each average as one operation in the program."""

import dataclasses
from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp
from jax import Array
from jax.extend.core import Primitive
from jax.interpreters import ad, batching

from meanfield.core.measure import Measure, Potential
from meanfield.core.model import Model, objective_of
from meanfield.core.state import State, position, unflatten
from meanfield.runtime.errors import NoExactFlow

T = TypeVar("T")
DEEPEST_NESTING = 3

AVERAGE = Primitive("average")
"""(variable, integrand) -> the integrand averaged over the variable. It is interpreted, and never run."""
SPREAD = Primitive("spread")
"""(variable, value) -> the value as a constant function of the variable: the transpose of `AVERAGE`."""


def _define_linear(primitive: Primitive, transpose: Primitive) -> None:
    """Let JAX differentiate and vectorise an operation that is linear in its second operand."""
    primitive.def_abstract_eval(lambda variable, value: value)
    ad.defjvp(primitive, None, lambda tangent, variable, value: primitive.bind(variable, tangent))
    ad.primitive_transposes[primitive] = lambda cotangent, variable, value: [
        None,
        transpose.bind(variable, ad.instantiate_zeros(cotangent)),
    ]
    batching.primitive_batchers[primitive] = lambda operands, axes: (primitive.bind(*operands), axes[1])


_define_linear(AVERAGE, SPREAD)
_define_linear(SPREAD, AVERAGE)


@jax.jit
def any_objective(x: Array) -> Array:
    """J(x) for an arbitrary objective J. An interpreter recognises the name, and never runs the body."""
    return x[0]


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class AnyLaw(Measure):
    """Stands for every law while a function is traced.

    Attributes:
        layout: the model's `state`.
        variables: the flat integration variables, one for each level of nesting.
        in_use: those of the averages that are being traced.
    """

    layout: type | None
    variables: list[Array]
    in_use: list[Array] = dataclasses.field(default_factory=list)
    of_position: bool = False
    log_weight: Potential | None = None

    @classmethod
    def of(cls, model: Model, variables: Array) -> "AnyLaw":
        """The law that `model` sees, for integration variables `(DEEPEST_NESTING, dim)`."""
        return cls(layout=model.state, variables=list(variables), objective=objective_of(model))

    @property
    def zero(self) -> State:
        return self._seen(unflatten(self.layout, jnp.zeros(len(self.variables[0]))))

    def log_density(self, z: State) -> Array:
        raise NoExactFlow("The density of the law is no function of its averages.")

    def _seen(self, z: State) -> State:
        return position(z) if self.of_position else z

    def _integrate(self, f: Callable[[State], T]) -> T:
        """The average of a function of the whole state, before any reweighting."""
        if len(self.in_use) == DEEPEST_NESTING:
            raise NoExactFlow(f"Averages are nested more than {DEEPEST_NESTING} deep.")
        variable = self.variables[len(self.in_use)]
        self.in_use.append(variable)
        program, shapes = jax.make_jaxpr(lambda z: f(unflatten(self.layout, z)), return_shape=True)(variable)
        self.in_use.pop()
        # Marking what f captured makes a gradient with respect to it an average again.
        captured = [SPREAD.bind(variable, c) if isinstance(c, jax.core.Tracer) else c for c in program.consts]
        values = jax.core.eval_jaxpr(program.jaxpr, captured, variable)
        averages = [AVERAGE.bind(variable, jnp.asarray(v, jnp.result_type(v, float))) for v in values]
        return jax.tree.unflatten(jax.tree.structure(shapes), averages)

    def _mean(self, f: Callable[[State], T] | None) -> T:
        def values(z: State) -> T:
            return self._seen(z) if f is None else f(self._seen(z))

        if (log_weight := self.log_weight) is None:
            return self._integrate(values)
        sums = self._integrate(lambda z: jax.tree.map(lambda v: jnp.exp(log_weight(z)) * v, values(z)))
        mass = self._integrate(lambda z: jnp.exp(log_weight(z)))
        return jax.tree.map(lambda total: total / mass, sums)

    def _positions(self) -> "AnyLaw":
        return dataclasses.replace(self, of_position=True)

    def _gibbs(self, beta: Array | float) -> "AnyLaw":
        return self._tilted(any_objective, beta)

    def _tilted(self, potential: Potential, beta: Array | float) -> "AnyLaw":
        def log_weight(z: State) -> Array:
            own = -beta * potential(self._seen(z))
            return own if self.log_weight is None else own + self.log_weight(z)

        first, second = self._integrate(lambda z: (jnp.exp(log_weight(z)), jnp.exp(2 * log_weight(z))))
        return dataclasses.replace(self, log_weight=log_weight, effective_share=first**2 / second)
