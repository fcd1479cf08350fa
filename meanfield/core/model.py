"""The one definition of a model that every engine runs."""

import dataclasses
import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, ClassVar, NamedTuple, Self, TypeAlias, TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import PyTree

from meanfield.core.cloud import Cloud
from meanfield.core.hooks import refuse_stray_hooks
from meanfield.core.measure import Measure, Objective
from meanfield.core.space import Space
from meanfield.core.state import Layout, State, unflatten, unless_it_varies
from meanfield.core.terms import USUAL_TERMS, Diffusion, Drift, Kinds, MatrixNoise, Term
from meanfield.runtime.arguments import number
from meanfield.runtime.tracing import with_traced_numbers

Field: TypeAlias = PyTree
"""Whatever `Model.field` returns."""
T = TypeVar("T", bound=Term)


class Model(eqx.Module):
    """The McKean-Vlasov equation dz = drift(t, z, field) dt + noise(t, z, field) dW, in Itô's sense.

    Subclass it, declare the parameters as annotated fields, and write the methods in plain JAX for one
    particle. Only `field` sees the law. A subclass may also define:

    - `state`: a NamedTuple class. `z` is then one of these, and the flat state lists its parts in order.
    - `objective(x)`: a function of the position (the first part of `z`), which `mu.gibbs` weighs by.
    - `periods`: one entry for each flat coordinate, its period or None.
    - `extra_terms`: further kinds of `Term`, each with a method named by its `hook`.

    A member that is named almost like one of these, and that the model never reads, is an error.

    >>> class Herd(Model):
    ...     pull: float = 1.0
    ...     def field(self, z, mu): return mu.mean()
    ...     def drift(self, t, z, field): return -self.pull * (z - field)
    ...     def noise(self, t, z, field): return 0.5
    >>> Herd(pull=2.0)
    Herd(pull=2.0)
    """

    state: ClassVar[Layout] = None
    extra_terms: ClassVar[Kinds] = ()

    def field(self, z: State, mu: Measure) -> Field:
        """What the particle at `z` feels of the law `mu`."""
        return None

    def drift(self, t: Array, z: State, field: Field) -> State:
        """A number, or the shape of `z`."""
        raise TypeError(f"{type(self).__name__} must define drift(self, t, z, field).")

    def noise(self, t: Array, z: State, field: Field) -> State | MatrixNoise:
        """A number or the shape of `z`, for independent noise in each coordinate; or a `MatrixNoise`."""
        raise TypeError(f"{type(self).__name__} must define noise(self, t, z, field); return 0 for none.")

    def monitors(self) -> dict[str, Callable[..., PyTree]]:
        """The monitors that every result of this model holds."""
        return {}

    def validate(self) -> None:
        """Raise if a parameter is out of range. Engines call it, so that tracing never meets a check."""

    def replace(self, **changes: object) -> Self:
        """A copy with other values for some parameters."""
        return dataclasses.replace(self, **changes)

    def _repr_markdown_(self) -> str | None:
        return as_markdown(self)


@functools.singledispatch
def as_markdown(value: object) -> str | None:
    """What a notebook shows. `meanfield.display` registers the view of a model, which needs SymPy."""
    return None


class Terms(dict[type[Term], Term]):
    """The terms of an equation at one time and state, by their kind."""

    if TYPE_CHECKING:

        def __getitem__(self, kind: type[T]) -> T: ...


def kinds_of(model: Model) -> Kinds:
    """The kinds of term in the model's equation."""
    return (*USUAL_TERMS, *model.extra_terms)


def evaluate_term(kind: type[T], model: Model, t: Array, z: State, field: Field) -> T:
    """One term of the model's equation, for the particle at `z` that feels `field`."""
    return kind.of(getattr(model, kind.hook)(t, z, field), z)


def evaluate_terms(model: Model, t: Array, z: State, field: Field) -> Terms:
    """Every term of the model's equation, for the particle at `z` that feels `field`."""
    return Terms({kind: evaluate_term(kind, model, t, z, field) for kind in kinds_of(model)})


class Equation(NamedTuple):
    """A model at one time and in one law, as a function of the state alone."""

    model: Model
    t: Array
    field: Callable[[State], Field]

    @classmethod
    def of(cls, model: Model, t: Array, mu: Measure) -> "Equation":
        """A field that ignores the state is computed here, once for all uses."""
        shared = unless_it_varies(lambda z: model.field(z, mu), mu.zero)
        return cls(model, t, lambda z: shared[0] if shared else model.field(z, mu))

    @property
    def kinds(self) -> Kinds:
        return kinds_of(self.model)

    def term(self, kind: type[T], z: State) -> T:
        return evaluate_term(kind, self.model, self.t, z, self.field(z))

    def terms(self, z: State) -> Terms:
        return evaluate_terms(self.model, self.t, z, self.field(z))


def coefficients(model: Model, t: Array, z: State, mu: Measure) -> tuple[State, State | MatrixNoise]:
    """Drift and noise at `z`, each in the structure of `z` unless the noise is a `MatrixNoise`."""
    return coefficients_in_field(model, t, z, model.field(z, mu))


def coefficients_in_field(
    model: Model, t: Array, z: State, field: Field
) -> tuple[State, State | MatrixNoise]:
    """`coefficients`, for a field that is known."""
    terms = evaluate_terms(model, t, z, field)
    return terms[Drift].velocity, terms[Diffusion].amplitude


def measure_of(model: Model, points: State, weights: Array | None = None) -> Cloud:
    """Weighted points as the law that `model` sees."""
    periods = _listed_periods(model, sum(map(len, jax.tree.leaves(points))))
    return Cloud(points, weights, objective=objective_of(model), periods=periods)


def objective_of(model: Model) -> Objective | None:
    """The model's objective J, if it has one."""
    return getattr(model, "objective", None)


def periods_of(model: Model, dim: int) -> tuple[float | None, ...]:
    """The period of each flat coordinate, or None. A single number stands for all of them."""
    periods = _listed_periods(model, dim) or (None,) * dim
    if len(periods) != dim:
        raise ValueError(f"periods has {len(periods)} entries and the state has {dim} coordinates.")
    return tuple(None if period is None else number("periods", period, above=0) for period in periods)


def _listed_periods(model: Model, dim: int) -> tuple[float | None, ...] | None:
    if (periods := getattr(model, "periods", None)) is None:
        return None
    return tuple(periods) if np.ndim(periods) else (periods,) * dim


def space_of(model: Model, dim: int) -> Space:
    """The space of the model's states of `dim` flat coordinates."""
    return Space(model.state, periods_of(model, dim))


def prepare_model(model: Model, dim: int, terms: Kinds = USUAL_TERMS, engine: str = "This engine") -> Model:
    """Check `model`, and return a copy whose numbers JAX traces.

    Args:
        dim: the number of coordinates of the flat state.
        terms: the kinds of term for which `engine` has a rule.
    """
    if not isinstance(model, Model):
        raise TypeError(f"model must be an instance of a subclass of meanfield.Model; got {model!r}.")
    if model.state is not None and dim % len(model.state._fields):
        raise ValueError(
            f"law has {dim} coordinates, but the state of {type(model).__name__} has the equally long "
            f"parts {model.state._fields}. Give the law of the whole flat state."
        )
    if unknown := [kind.hook for kind in kinds_of(model) if kind not in terms]:
        raise ValueError(f"{engine} cannot run the term {unknown[0]} of {type(model).__name__}.")
    model.validate()
    traced = with_traced_numbers(model)
    refuse_stray_hooks(traced, Model, lambda model: jax.eval_shape(lambda: _evaluate_once(model, dim)))
    return traced


def _evaluate_once(model: Model, dim: int) -> None:
    mu, t = measure_of(model, unflatten(model.state, jnp.zeros((dim, 1)))), jnp.zeros(())
    evaluate_terms(model, t, mu.zero, model.field(mu.zero, mu))
    for monitor in model.monitors().values():
        monitor(model, t, mu)
