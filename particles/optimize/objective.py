"""The user's objective as a function of a flat point, compiled only where that cannot change its meaning."""

import dataclasses
from collections.abc import Callable, Hashable
from types import ModuleType
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from meanfield.runtime.arguments import Floats
from meanfield.runtime.compilation import compiled
from meanfield.runtime.tracing import tracing_advice, with_traced_numbers
from particles.optimize.space import Space

MOST_PROBES = 2


class Objective(eqx.Module):
    """f(x, *args), or f(x, seed, *args) if it is `seeded`."""

    f: Callable[..., ArrayLike]
    args: tuple[object, ...]
    space: Space
    seeded: bool = eqx.field(static=True)
    trace: Hashable = eqx.field(static=True, default=None)
    """What `f` computes, or None for a black box. A change in a global that it reads thus recompiles."""

    def flat(self, seed: int | Array) -> Callable[[Floats | Array], ArrayLike]:
        """`f` of one flat point. A closure, since reading a module's fields is slow beside a cheap `f`."""
        f, unflatten, args = self.f, self.space.unflatten, (seed, *self.args) if self.seeded else self.args
        return lambda point: f(unflatten(point), *args)

    def values(self, points: Floats, seed: int) -> Floats:
        """The objective at the rows of `points`. A black box gets copies, which it may overwrite."""
        if self.trace is None:
            return np.array([_one_number(value, np) for value in map(self.flat(seed), np.array(points))])
        return np.asarray(compiled(Objective.traced_values, self)(points, np.int64(seed)))

    def traced_values(self, points: Array, seed: Array) -> Array:
        return jax.vmap(lambda point: _one_number(self.flat(seed)(point), jnp))(points)


class Examination(NamedTuple):
    objective: Objective
    is_random: bool
    """Whether two calls with the same arguments disagreed."""
    evaluations: int


def examine(objective: Objective, jit: bool | None) -> Examination:
    """Find out whether to compile the objective, by calling it at the start.

    Tracing alone does not tell: a NumPy function may trace, and lose its random draws and side effects.
    """
    if jit:
        with tracing_advice():
            return Examination(_trace(objective), False, 0)
    if jit is None and isinstance(objective.f, eqx.Module) and (traced := _trace_if_pure(objective)):
        return Examination(traced, False, 0)
    start = objective.space.start
    try:
        first = objective.flat(0)(start.copy())
    except AttributeError as error:
        if error.name != "at":  # JAX's x.at[...], which NumPy's arrays lack.
            raise
        first = objective.flat(0)(jnp.asarray(start))
    if jit is None and isinstance(first, Array) and (traced := _trace_if_pure(objective)):
        return Examination(traced, False, 1)
    second = objective.values(start[None], 0)
    is_random = not np.allclose(_one_number(first, np), second, rtol=1e-12, atol=0, equal_nan=True)
    return Examination(objective, is_random, MOST_PROBES)


def _trace_if_pure(objective: Objective) -> Objective | None:
    """None if `f` cannot be traced, or if two traces differ, as when it draws NumPy's random numbers."""
    try:
        first, second = _trace(objective), _trace(objective)
    except Exception:
        # Code that cannot take a tracer fails in many ways. A real fault recurs when it is called on numbers.
        return None
    return first if first.trace == second.trace else None


def _trace(objective: Objective) -> Objective:
    if not all(eqx.is_array(leaf) or isinstance(leaf, Hashable) for leaf in jax.tree.leaves(objective.args)):
        f, args = objective.f, objective.args
        return _trace(dataclasses.replace(objective, f=lambda *leading: f(*leading, *args), args=()))
    f = with_traced_numbers(objective.f) if isinstance(objective.f, eqx.Module) else _Opaque(objective.f)
    args = jax.tree.map(lambda leaf: np.asarray(leaf) if isinstance(leaf, float) else leaf, objective.args)
    objective = dataclasses.replace(objective, f=f, args=args)
    # A new lambda each time, since JAX would otherwise answer from its cache.
    program, _, _ = eqx.filter_make_jaxpr(lambda *inputs: Objective.traced_values(*inputs))(
        objective, objective.space.start[None], np.int64(0)
    )
    constants = (np.asarray(_without_keys(constant)).tobytes() for constant in program.consts)
    return dataclasses.replace(objective, trace=(str(program), *constants))


@dataclasses.dataclass(frozen=True)
class _Opaque:
    """Makes any callable hashable, also a mutable one: its trace says whether it has changed."""

    f: Callable[..., ArrayLike]

    def __call__(self, *args: object) -> ArrayLike:
        return self.f(*args)

    def __hash__(self) -> int:
        return id(self.f)


def _without_keys(constant: Array) -> Array:
    return jax.random.key_data(constant) if jnp.issubdtype(constant.dtype, jax.dtypes.prng_key) else constant


def _one_number(value: object, backend: ModuleType) -> Array:
    array = None if value is None else backend.asarray(value)
    if array is None or array.dtype.kind in "cUS":
        raise TypeError(f"f must return a real number; got {value!r}.")
    if array.size != 1:
        raise ValueError(f"f must return one number; got shape {array.shape}.")
    return array.reshape(()).astype(float)
