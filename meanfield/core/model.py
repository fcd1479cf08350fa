"""The one definition of a model that every engine runs."""

import contextlib
import dataclasses
import textwrap
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from meanfield.core.cloud import Cloud
from meanfield.core.measure import Measure
from meanfield.core.state import State, flatten, layout_of, unflatten, unless_it_varies
from meanfield.runtime.arguments import number
from meanfield.runtime.tracing import as_code, with_traced_numbers

T = TypeVar("T")
Equation = Callable[[State], tuple[State, Any]]


class MatrixNoise(NamedTuple):
    """Marks a noise amplitude as a full `(d, d)` matrix that multiplies dW, on the flat state."""

    matrix: Array


class Model(eqx.Module):
    """The McKean-Vlasov equation dz = drift(t, z, field) dt + noise(t, z, field) dW, in Itô's sense.

    Subclass it, declare the parameters as annotated fields, and write the methods in plain JAX for one
    particle. Only `field` sees the law. A subclass may also define:

    - `state`: a NamedTuple class. `z` is then one of these, and the flat state lists its parts in order.
    - `objective(x)`: a function of the position (the first part of `z`), which `mu.gibbs` weighs by.
    - `periods`: one entry for each flat coordinate, its period or None.

    >>> class Herd(Model):
    ...     pull: float = 1.0
    ...     def field(self, z, mu): return mu.mean()
    ...     def drift(self, t, z, field): return -self.pull * (z - field)
    ...     def noise(self, t, z, field): return 0.5
    >>> Herd(pull=2.0)
    Herd(pull=2.0)
    """

    state: ClassVar[Any] = None

    def field(self, z: State, mu: Measure) -> Any:
        """What the particle at `z` feels of the law `mu`."""
        return None

    def drift(self, t: Array, z: State, field: Any) -> State:
        raise TypeError(f"{type(self).__name__} must define drift(self, t, z, field).")

    def noise(self, t: Array, z: State, field: Any) -> Any:
        """A number or the shape of `z`, for independent noise in each coordinate; or a `MatrixNoise`."""
        raise TypeError(f"{type(self).__name__} must define noise(self, t, z, field); return 0 for none.")

    def monitors(self) -> dict[str, Callable[..., Any]]:
        """The monitors that every result of this model holds."""
        return {}

    def validate(self) -> None:
        """Raise if a parameter is out of range. Engines call it, so that tracing never meets a check."""

    def replace(self: T, **changes: Any) -> T:
        """A copy with other values for some parameters."""
        return dataclasses.replace(self, **changes)  # type: ignore[type-var]

    def _repr_markdown_(self) -> str | None:
        """In a notebook: the parameters, and the equations in the fewest coordinates that the model takes."""
        from meanfield.symbolic import Equations, Untranslatable

        parts = len(self.state._fields) if self.state else 1
        for dim in range(parts, 4 * parts, parts):
            with contextlib.suppress(Untranslatable, ValueError, TypeError):
                return f"{textwrap.indent(as_code(self), '    ')}\n\n{Equations(self, dim)._repr_latex_()}"
        return None


def coefficients(model: Model, t: Array, z: State, mu: Measure) -> tuple[State, Any]:
    """Drift and noise at `z`, each in the structure of `z` unless the noise is a `MatrixNoise`."""
    return coefficients_in_field(model, t, z, model.field(z, mu))


def equation_at(model: Model, t: Array, mu: Measure) -> Equation:
    """`coefficients` as a function of `z`, for many uses: a field that ignores `z` is computed only here."""
    if shared := unless_it_varies(lambda z: model.field(z, mu), mu.zero):
        return lambda z: coefficients_in_field(model, t, z, *shared)
    return lambda z: coefficients(model, t, z, mu)


def coefficients_in_field(model: Model, t: Array, z: State, field: Any) -> tuple[State, Any]:
    drift, noise = _shaped_like(z, model.drift(t, z, field), "drift"), model.noise(t, z, field)
    if not isinstance(noise, MatrixNoise):
        return drift, _shaped_like(z, noise, "noise")
    matrix, dim = jnp.atleast_2d(jnp.asarray(noise.matrix, float)), len(flatten(z))
    if matrix.shape != (dim, dim):
        raise ValueError(f"MatrixNoise must have shape {(dim, dim)} for this state; got {matrix.shape}.")
    return drift, MatrixNoise(matrix)


def diffusion_matrix(noise: Any) -> Array:
    """The covariance that `noise` adds in unit time, on the flat state."""
    if isinstance(noise, MatrixNoise):
        return noise.matrix @ noise.matrix.T
    return jnp.diag(flatten(noise) ** 2)


def _shaped_like(z: State, value: Any, method: str) -> State:
    if value is None:
        raise TypeError(f"{method} returned None; it must return a number or the shape of z.")
    if isinstance(z, tuple) and isinstance(value, tuple | list) and len(value) == len(z):
        return type(z)(*(_shaped_like(part, given, method) for part, given in zip(z, value, strict=True)))
    array, shape = jnp.asarray(value, float), flatten(z).shape
    if array.shape not in ((), (1,), shape):
        hint = " Wrap a full matrix in MatrixNoise." if method == "noise" else ""
        raise ValueError(f"{method} returned shape {array.shape} for a state of shape {shape}.{hint}")
    return unflatten(layout_of(z), jnp.broadcast_to(array, shape))


def measure_of(model: Model, points: State, weights: Array | None = None) -> Cloud:
    """Weighted points as the law that `model` sees."""
    return Cloud(points, weights, objective=objective_of(model), periods=_listed_periods(model, points))


def _listed_periods(model: Model, points: State) -> tuple[float | None, ...] | None:
    periods = getattr(model, "periods", None)
    if periods is None:
        return None
    return tuple(periods) if np.ndim(periods) else (periods,) * sum(map(len, jax.tree.leaves(points)))


def objective_of(model: Model) -> Callable[[Array], Array] | None:
    return getattr(model, "objective", None)


def periods_of(model: Model, dim: int) -> tuple[float | None, ...]:
    """The period of each flat coordinate, or None. A single number stands for all of them."""
    periods = getattr(model, "periods", None)
    periods = [periods] * dim if periods is None or np.ndim(periods) == 0 else list(periods)
    if len(periods) != dim:
        raise ValueError(f"periods has {len(periods)} entries and the state has {dim} coordinates.")
    return tuple(None if period is None else number("periods", period, above=0) for period in periods)


def prepared(model: Model, dim: int) -> Model:
    """Check `model` against a state of `dim` coordinates, and make its numbers traceable."""
    if not isinstance(model, Model):
        raise TypeError(f"model must be an instance of a subclass of meanfield.Model; got {model!r}.")
    if model.state is not None and dim % len(model.state._fields):
        raise ValueError(
            f"law has {dim} coordinates, but the state of {type(model).__name__} has the equally long "
            f"parts {model.state._fields}. Give the law of the whole flat state."
        )
    model.validate()
    return with_traced_numbers(model)
