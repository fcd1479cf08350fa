"""The terms of a stochastic equation, each with its part of the generator.

An equation is the sum of its terms, and so is its generator L: by Itô's formula, d<f>/dt = <L f>.
An engine has one rule for each kind of term that it runs, and refuses the other kinds.
"""

import abc
import dataclasses
from collections.abc import Callable
from typing import ClassVar, NamedTuple, Self

import jax.numpy as jnp
from jax import Array

from meanfield.core.state import State, as_real, flatten, layout_of, unflatten


class MatrixNoise(NamedTuple):
    """Marks a noise amplitude as a full `(d, d)` matrix that multiplies dW, on the flat state."""

    matrix: Array


class Jet(NamedTuple):
    """A function f of the flat state, with its derivatives at one point: JAX arrays, or arrays of symbols."""

    f: Callable[[Array], Array]
    gradient: Array
    hessian: Array


@dataclasses.dataclass(frozen=True)
class Term(abc.ABC):
    """One term of an equation, evaluated at one time and state.

    Attributes:
        hook: the name of the model's method `(t, z, field)` that gives its coefficient.
    """

    hook: ClassVar[str]

    @classmethod
    @abc.abstractmethod
    def of(cls, value: object, z: State) -> Self:
        """The term for what the model's method returned at `z`."""

    @abc.abstractmethod
    def generator(self, f: Jet) -> Array:
        """This term's part of L f."""


@dataclasses.dataclass(frozen=True)
class Drift(Term):
    """The term b dt, whose generator is b · grad f. `velocity` is b, in the structure of the state."""

    hook = "drift"
    velocity: State

    @classmethod
    def of(cls, value: object, z: State) -> Self:
        return cls(_broadcast(value, z, cls.hook))

    def generator(self, f: Jet) -> Array:
        return (flatten(self.velocity) * f.gradient).sum()


@dataclasses.dataclass(frozen=True)
class Diffusion(Term):
    """The term sigma dW, with a Brownian motion for each particle. Its generator is tr(sigma sigma' Hess f) / 2.

    Attributes:
        amplitude: sigma as a `MatrixNoise`, or its diagonal in the structure of the state.
    """

    hook = "noise"
    amplitude: State | MatrixNoise

    @classmethod
    def of(cls, value: object, z: State) -> Self:
        if not isinstance(value, MatrixNoise):
            return cls(_broadcast(value, z, cls.hook))
        matrix, dim = jnp.atleast_2d(as_real("noise", value.matrix)), len(flatten(z))
        if matrix.shape != (dim, dim):
            raise ValueError(f"MatrixNoise must have shape {(dim, dim)} for this state; got {matrix.shape}.")
        return cls(MatrixNoise(matrix))

    def generator(self, f: Jet) -> Array:
        return (diffusion_matrix(self.amplitude) * f.hessian).sum() / 2


Kinds = tuple[type[Term], ...]
USUAL_TERMS: Kinds = (Drift, Diffusion)


def diffusion_matrix(noise: State | MatrixNoise) -> Array:
    """sigma sigma': the covariance that `noise` adds in unit time, on the flat state."""
    if isinstance(noise, MatrixNoise):
        return noise.matrix @ noise.matrix.T
    return jnp.diag(flatten(noise) ** 2)


def _broadcast(value: object, z: State, hook: str) -> State:
    """`value` in the structure of `z`."""
    if value is None:
        raise TypeError(f"{hook} returned None; it must return a number or the shape of z.")
    if isinstance(z, tuple) and isinstance(value, tuple | list) and len(value) == len(z):
        return type(z)(*(_broadcast(given, part, hook) for part, given in zip(z, value, strict=True)))
    array, shape = as_real(hook, value), flatten(z).shape
    if array.shape not in ((), (1,), shape):
        hint = " Wrap a full matrix in MatrixNoise." if hook == "noise" else ""
        raise ValueError(f"{hook} returned shape {array.shape} for a state of shape {shape}.{hint}")
    return unflatten(layout_of(z), jnp.broadcast_to(array, shape))
