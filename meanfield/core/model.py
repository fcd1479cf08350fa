"""The one definition of a model that every engine runs."""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Collection
from typing import TYPE_CHECKING, ClassVar, NamedTuple, Self, TypeAlias, TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import PyTree

from meanfield.core.census import gather
from meanfield.core.cloud import Cloud, Probe
from meanfield.core.hooks import refuse_stray_hooks
from meanfield.core.measure import Measure, Objective
from meanfield.core.space import Box, Space, Sphere
from meanfield.core.state import Layout, State, flatten, unflatten, unless_it_varies
from meanfield.core.terms import OPTIONAL_TERMS, USUAL_TERMS, Diffusion, Drift, Kinds, Noise, Term
from meanfield.runtime.arguments import number
from meanfield.runtime.compilation import unrecorded
from meanfield.runtime.compilation.outlines import original_class
from meanfield.runtime.tracing import with_traced_numbers

Field: TypeAlias = PyTree
"""Whatever `Model.field` returns."""
T = TypeVar("T", bound=Term)
Feature: TypeAlias = type[Term] | str
"""What an engine needs a rule for: a kind of term, "species", "sphere", or a kind of walls, as "absorbing walls"."""


class Model(eqx.Module):
    """The McKean-Vlasov equation dz = drift(t, z, field) dt + noise(t, z, field) dW, in Itô's sense.

    Subclass it, declare the parameters as annotated fields, and write the methods in plain JAX for one
    particle. Only `field` sees the law. A subclass may also define:

    - `state`: a NamedTuple class. `z` is then one of these, and the flat state lists its parts in order.
    - `objective(x)`: a function of the position (the first part of `z`), which `mu.gibbs` weighs by.
    - `periods`: one entry for each flat coordinate, its period or None.
    - `domain`: a `Box` with walls, or a `Sphere`.
    - `common_noise(t, z, field)`: like `noise`, but all particles share its Brownian motion.
    - `jump(t, z, field)`: a `Jump`, or a list of them.
    - `update(t, z, field, xi)`: the state after a discrete iteration, for a standard normal `xi` in the shape of `z`.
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
        return self._left_out("drift(self, t, z, field), or update(self, t, z, field, xi)")

    def noise(self, t: Array, z: State, field: Field) -> Noise:
        """A number or the shape of `z`, for independent noise in each coordinate; or a full matrix."""
        return self._left_out("noise(self, t, z, field); return 0 for none")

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

    def _left_out(self, method: str) -> float:
        """Drift and noise may be left out of a model that has some other term."""
        if kinds_of(self) == USUAL_TERMS:
            raise TypeError(f"{type(self).__name__} must define {method}.")
        return 0.0

    def _species(self) -> dict[str, "Model"]:
        """The model of each species. A plain model is its own only species, whose name is empty."""
        return {"": self}

    def _populations(self, dim: int) -> list["Population"]:
        return [Population("", self, 0, dim)]


class Population(NamedTuple):
    """One species, whose coordinates in the whole flat state run from `start` to `stop`."""

    name: str
    model: Model
    start: int
    stop: int

    @property
    def dim(self) -> int:
        return self.stop - self.start

    def state_in(self, whole: State) -> State:
        """This species' part of one or many states of the whole model."""
        return unflatten(self.model.state, whole[self.start : self.stop]) if self.name else whole


def members_of(model: Model) -> dict[str, Model]:
    """The model of each species, by its name."""
    return type(model)._species(model)  # Equinox takes 20 µs to bind a method, and a small run asks often.


def populations_of(model: Model, dim: int) -> list[Population]:
    """The species of a model whose flat state has `dim` coordinates."""
    return type(model)._populations(model, dim)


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
    members = members_of(model).values()
    optional = (kind for kind in OPTIONAL_TERMS if any(_defines(member, kind) for member in members))
    return tuple(
        dict.fromkeys([*USUAL_TERMS, *optional, *(k for member in members for k in member.extra_terms)])
    )


def _defines(model: Model, kind: type[Term]) -> bool:
    """A parameter, or a helper with other arguments, may have the name of a hook."""
    bases = map(vars, original_class(model).__mro__)
    if inspect.isfunction(member := next((base[kind.hook] for base in bases if kind.hook in base), None)):
        code = member.__code__
        return code.co_argcount == kind.arguments + 1 or bool(code.co_flags & inspect.CO_VARARGS)
    return callable(vars(model).get(kind.hook, member))


def is_iteration(model: Model) -> bool:
    """Whether the model has an `update` and no drift, so that its time only counts iterations."""
    members = members_of(model).values()
    is_still = all(
        inspect.getattr_static(type(member), "drift") is vars(Model)["drift"] for member in members
    )
    return is_still and any(kind.hook == "update" for kind in kinds_of(model))


def domain_of(model: Model) -> Box | Sphere | None:
    """That of one species."""
    domain = getattr(model, "domain", None)
    return domain if isinstance(domain, Box | Sphere) else None


def features_of(model: Model) -> list[Feature]:
    """All that an engine needs a rule for in order to run `model`."""
    features: list[Feature] = [*kinds_of(model), *["species"] * ("" not in members_of(model))]
    for domain in filter(None, map(domain_of, members_of(model).values())):
        features += [f"{kind} walls" for kind in domain.kinds] if isinstance(domain, Box) else ["sphere"]
    return features


def refusal_of(model: Model, engine: str, features: Collection[Feature]) -> str | None:
    """Why an engine that has rules for these `features` cannot run `model`, if it cannot."""
    for feature in features_of(model):
        if feature not in features:
            name = feature if isinstance(feature, str) else f"term {feature.hook}"
            return f"{engine} cannot run the {name} of {type(model).__name__}."
    return None


def evaluate_term(kind: type[T], model: Model, t: Array, z: State, field: Field) -> T:
    """One term of the model's equation, for the particle at `z` that feels `field`."""
    return kind.evaluate(getattr(model, kind.hook), t, z, field)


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


def coefficients(model: Model, t: Array, z: State, mu: Measure) -> tuple[State, Noise]:
    """Drift and noise at `z`, each in the structure of `z` unless the noise is a matrix."""
    terms = evaluate_terms(model, t, z, model.field(z, mu))
    return terms[Drift].velocity, terms[Diffusion].amplitude


def all_coefficients(model: Model, t: Array, z: State, field: Field) -> list[Array]:
    """Those of every term."""
    return [array for term in evaluate_terms(model, t, z, field).values() for array in term.coefficients()]


def measure_of(
    model: Model, points: State, weights: Array | None = None, kind: type[Cloud] = Cloud, **settings: PyTree
) -> Measure:
    """Weighted points as the law that `model` sees. `settings` are further attributes of this `kind` of cloud."""
    laws = {}
    for each in populations_of(model, sum(map(len, jax.tree.leaves(points)))):
        own: dict[str, PyTree] = {
            "objective": objective_of(each.model),
            "periods": _listed_periods(each.model, each.dim),
        }
        laws[each.name] = kind(each.state_in(points), weights, **own | settings)
    return gather(laws)


def probe_at(model: Model, flat: Array, **settings: PyTree) -> tuple[State, Measure]:
    """The state with the coordinates `flat`, and a `Probe` that has all its mass there."""
    return unflatten(model.state, flat), measure_of(
        model, unflatten(model.state, flat[:, None]), None, Probe, **settings
    )


def terms_at(model: Model, t: Array, flat: Array) -> Terms:
    """The terms for a particle at `flat`, in a law that has all its mass there."""
    z, mu = probe_at(model, flat)
    return evaluate_terms(model, t, z, model.field(z, mu))


@unrecorded()
def field_reads(model: Model, mu: Measure) -> list[str]:
    """What a `Probe` notes of the model's field, for states like those of `mu`."""
    noted: list[str] = []
    jax.eval_shape(lambda: model.field(*probe_at(model, flatten(mu.zero), noted=noted, poisons=True)))
    return noted


@unrecorded()
def has_singular_kernel(model: Model, flat: Array) -> Array:
    """Whether the field at the state `flat` convolves with a kernel that is singular at 0."""
    field = model.field(*probe_at(model, flat, poisons=True))
    return jnp.array([jnp.isnan(leaf).any() for leaf in jax.tree.leaves(field)]).any()


def objective_of(model: Model) -> Objective | None:
    """The model's objective J, if it has one."""
    return getattr(model, "objective", None)


def periods_of(model: Model, dim: int) -> tuple[float | None, ...]:
    """The period of each flat coordinate, or None. A single number stands for all of them."""
    return space_of(model, dim).periods


def _listed_periods(model: Model, dim: int) -> tuple[float | None, ...] | None:
    if (periods := getattr(model, "periods", None)) is None:
        return None
    return tuple(periods) if np.ndim(periods) else (periods,) * dim


def space_of(model: Model, dim: int) -> Space:
    """The space of the model's states of `dim` flat coordinates."""
    spaces = {each.name: _own_space(each.model, each.dim) for each in populations_of(model, dim)}
    return spaces[""] if "" in spaces else Space.of_species(spaces)


def _own_space(model: Model, dim: int) -> Space:
    periods = _listed_periods(model, dim) or (None,) * dim
    if len(periods) != dim:
        raise ValueError(f"periods has {len(periods)} entries and the state has {dim} coordinates.")
    space = Space(model.state, tuple(None if p is None else number("periods", p, above=0) for p in periods))
    return space if (domain := domain_of(model)) is None else domain.bound(space)


def prepare_model(
    model: Model,
    dim: int,
    features: Collection[Feature] | None = None,
    engine: str = "This engine",
    error: type[Exception] = ValueError,
) -> Model:
    """Check `model`, and return a copy whose numbers JAX traces.

    Args:
        dim: the number of coordinates of the flat state.
        features: those for which `engine` has a rule. It raises `error` for any other. None stands for all.
    """
    if not isinstance(model, Model):
        raise TypeError(f"model must be an instance of a subclass of meanfield.Model; got {model!r}.")
    if features is not None and (refusal := refusal_of(model, engine, features)):
        raise error(refusal)
    for _, member, start, stop in populations_of(model, dim):
        if member.state is not None and (stop - start) % len(member.state._fields):
            raise ValueError(
                f"law has {stop - start} coordinates, but the state of {type(member).__name__} has the equally "
                f"long parts {member.state._fields}. Give the law of the whole flat state."
            )
        member.validate()
    traced = with_traced_numbers(model)
    for each in populations_of(traced, dim):
        hooks = frozenset(
            [kind.hook for kind in kinds_of(each.model)] + ["domain"] * bool(domain_of(each.model))
        )
        refuse_stray_hooks(
            each.model, Model, hooks, functools.partial(_evaluate_once, traced, dim, each.name)
        )
    return traced


def _evaluate_once(model: Model, dim: int, species: str, member: Model) -> None:
    """Trace all the code of `member`, as one species of `model`."""

    def evaluate() -> None:
        mu, t = probe_at(model if species else member, jnp.zeros(dim))[1], jnp.zeros(())
        mu = mu[species] if species else mu
        for term in evaluate_terms(member, t, mu.zero, member.field(mu.zero, mu)).values():
            term.coefficients()
        for monitor in member.monitors().values():
            monitor(member, t, mu)

    jax.eval_shape(evaluate)
