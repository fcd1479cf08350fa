"""Several interacting populations, as one model on the product of their spaces."""

import functools
from collections.abc import Callable, Mapping
from typing import Self, TypeAlias

import equinox as eqx
import jax.numpy as jnp
from jax import Array
from jaxtyping import PyTree

from meanfield.core.laws import Law, Product, check_law
from meanfield.core.measure import Measure
from meanfield.core.model import Field, Model, Population, T, evaluate_term, kinds_of, members_of
from meanfield.core.state import flatten
from meanfield.core.terms import (
    CommonNoise,
    CovarianceNoise,
    Diffusion,
    Drift,
    Jump,
    Jumps,
    MatrixNoise,
    Noise,
    Update,
)
from meanfield.runtime.arguments import one_of, whole_number

Start: TypeAlias = Law | Mapping[str, Law]
"""An initial law, or one for each species by name."""
Sizes: TypeAlias = int | Mapping[str, int]
"""The number of particles of every species, or of each by name."""


class Species(Model):
    """Populations that each follow a model of their own, and feel one another through their laws.

    In the `field` of a species, `mu` is its own law, and `mu[name]` that of any other. The initial law is a
    dictionary with the same names. The flat state lists the coordinates species by species. Each species has
    its own noise, jumps and walls; the common noise is one Brownian motion for all.

    >>> import meanfield as mf
    >>> class Chaser(Model):
    ...     def field(self, z, mu): return mu["prey"].mean()
    ...     def drift(self, t, z, field): return field - z
    ...     def noise(self, t, z, field): return 0
    >>> laws = {"prey": mf.Gaussian(1, 1), "predator": mf.PointMass(0)}
    >>> mf.moment_flow(Species(prey=Chaser(), predator=Chaser()), laws, t_end=1).means[-1].values.round(4)
    array([1.    , 0.6321])
    """

    _members: dict[str, Model]
    _names: tuple[str, ...] = eqx.field(static=True)
    _dims: tuple[int, ...] | None = eqx.field(static=True)
    """Those of the initial laws. Until these are known, the species share the coordinates equally."""

    def __init__(self, _dims: tuple[int, ...] | None = None, /, **species: Model) -> None:
        if not species or not all(
            isinstance(m, Model) and not isinstance(m, Species) for m in species.values()
        ):
            raise TypeError(
                f"Species takes models by name, as in Species(prey=A(), predator=B()); got {species!r}."
            )
        if strange := [name for name in species if not name.isidentifier() or name.startswith("_")]:
            raise ValueError(f"The name of a species must be a word; got {strange[0]!r}.")
        self._members, self._names, self._dims = species, tuple(species), _dims

    def __getitem__(self, name: str) -> Model:
        return self._members[one_of("species", name, self._names)]

    def __getattr__(self, name: str) -> Model:
        if name not in vars(self).get("_names", ()):
            raise AttributeError(f"Species has no member {name!r}.")
        return self[name]

    def __repr__(self) -> str:
        return f"Species({', '.join(f'{name}={model!r}' for name, model in self._arguments().items())})"

    def replace(self, **changes: object) -> Self:
        """A copy with other models for some species."""
        return type(self)(**self._arguments() | changes)  # type: ignore[arg-type]

    def field(self, z: Array, mu: Measure) -> Field:
        return [each.model.field(each.state_in(z), mu[each.name]) for each in self._populations(len(z))]

    def drift(self, t: Array, z: Array, field: Field) -> Array:
        return jnp.concatenate([flatten(term.velocity) for _, term in self._terms(Drift, t, z, field)])

    def noise(self, t: Array, z: Array, field: Field) -> Noise:
        from jax.scipy.linalg import block_diag

        terms = [term for _, term in self._terms(Diffusion, t, z, field)]
        if all(term.is_diagonal for term in terms):
            return jnp.concatenate([flatten(term.amplitude) for term in terms])
        if any(isinstance(term.amplitude, CovarianceNoise) for term in terms):
            return CovarianceNoise(block_diag(*(term.covariance() for term in terms)))
        return MatrixNoise(block_diag(*(term.matrix() for term in terms)))

    def common_noise(self, t: Array, z: Array, field: Field) -> MatrixNoise:
        terms = self._terms(CommonNoise, t, z, field)
        width = max(term.width for _, term in terms)
        blocks = (
            jnp.pad(term.matrix(), ((each.start, len(z) - each.stop), (0, width - term.width)))
            for each, term in terms
        )
        return MatrixNoise(functools.reduce(jnp.add, blocks))

    def jump(self, t: Array, z: Array, field: Field) -> list[Jump]:
        return [
            Jump(rate, functools.partial(_moved, z, each, target))
            for each, term in self._terms(Jumps, t, z, field)
            for rate, target in zip(term.rates, term.targets, strict=True)
        ]

    def update(self, t: Array, z: Array, field: Field, xi: Array) -> Array:
        for each, term in self._terms(Update, t, z, field):
            z = _moved(z, each, term.target, xi)
        return z

    def monitors(self) -> dict[str, Callable[..., PyTree]]:
        """Those of each species, with its name in front: "prey_energy"."""
        return {
            f"{name}_{key}": Of(name, monitor)
            for name in self._names
            for key, monitor in self[name].monitors().items()
        }

    def _arguments(self) -> dict[str, Model]:
        return {name: self[name] for name in self._names}

    _species = _arguments

    def _populations(self, dim: int) -> list[Population]:
        dims, populations = self._dims or (dim // len(self._names),) * len(self._names), list[Population]()
        if sum(dims) != dim:
            raise ValueError(f"The species {', '.join(self._names)} cannot share {dim} coordinates.")
        for name, size in zip(self._names, dims, strict=True):
            start = populations[-1].stop if populations else 0
            populations.append(Population(name, self[name], start, start + size))
        return populations

    def _terms(self, kind: type[T], t: Array, z: Array, field: Field) -> list[tuple[Population, T]]:
        """The species that have a term of this kind, each with that term."""
        return [
            (each, evaluate_term(kind, each.model, t, each.state_in(z), own))
            for each, own in zip(self._populations(len(z)), field, strict=True)
            if kind in kinds_of(each.model)
        ]


def _moved(z: Array, species: Population, target: Callable[[Array], Array], mark: Array) -> Array:
    return jnp.concatenate(
        [z[: species.start], target(mark[species.start : species.stop]), z[species.stop :]]
    )


class Of(eqx.Module):
    """`monitor`, applied to the model and the law of one `species`."""

    species: str = eqx.field(static=True)
    monitor: Callable[..., PyTree]

    def __call__(self, model: Species, t: Array, mu: Measure) -> PyTree:
        law = mu[self.species]
        return self.monitor(model[self.species], t, law)


def paired(model: Model, law: Start) -> tuple[Model, Law]:
    """`model` and `law` as the engines take them. Several species start from the product of their laws."""
    if not isinstance(model, Species):
        return model, check_law(law)
    laws = by_species("law", model, law.laws if isinstance(law, Product) else law, "a law")
    product = Product({name: check_law(each) for name, each in laws.items()})
    return Species(tuple(each.dim for each in product.laws.values()), **model._arguments()), product


def by_species(name: str, model: Model, values: object, what: str) -> dict:
    """A dictionary with an entry for each species, in their order."""
    names = list(members_of(model))
    if not isinstance(values, Mapping) or set(values) != set(names):
        raise TypeError(
            f"{name} must be a dictionary with {what} for each of the species {names}; got {values!r}."
        )
    return {species: values[species] for species in names}


def sizes_of(model: Model, n: Sizes) -> tuple[int, ...]:
    """The number of particles of each species."""
    if isinstance(n, Mapping) and isinstance(model, Species):
        return tuple(whole_number("n", size) for size in by_species("n", model, n, "a number").values())
    return (whole_number("n", n),) * len(members_of(model))
