"""The user's objective as a function of a flat point, compiled only where that cannot change its meaning."""

import contextlib
import dataclasses
from collections.abc import Callable, Hashable
from types import ModuleType
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.extend.core import ClosedJaxpr, jaxpr_as_fun
from jax.typing import ArrayLike

from meanfield.runtime.arguments import Floats
from meanfield.runtime.compilation import compiled
from meanfield.runtime.fingerprints import describe
from meanfield.runtime.tracing import tracing_advice, with_traced_numbers
from particles.optimize.space import Space

MOST_PROBES = 2

Evaluate = Callable[[Floats, int], Floats]
"""The objective at each row of an array of flat points, given the iteration's seed."""


@dataclasses.dataclass(frozen=True)
class Objective:
    """f(x, *args), or f(x, seed, *args) if it is `seeded`, called as a black box."""

    f: Callable[..., ArrayLike]
    args: tuple[object, ...]
    space: Space
    seeded: bool

    def at(self, point: Floats | Array, seed: int | Array) -> ArrayLike:
        return self.f(self.space.unflatten(point), *((seed, *self.args) if self.seeded else self.args))

    def values(self, points: Floats, seed: int) -> Floats:
        """The objective at the rows of `points`. It gets copies, which it may overwrite."""
        values = (self.at(point, seed) for point in np.array(points))
        return np.array([value if isinstance(value, float) else _one_number(value, np) for value in values])


@dataclasses.dataclass(frozen=True, slots=True)
class Trace:
    """A traced program, which equals any other with the same operations and constants."""

    program: ClosedJaxpr = dataclasses.field(compare=False)
    description: Hashable


class TracedObjective(eqx.Module):
    """What the objective computes. The runs of a search share it, and do not trace the user's code again.

    Attributes:
        trace: a function of a flat point, a seed and the `inputs`.
        inputs: the numbers in a module and in `args`, which can change without a new compilation.
    """

    trace: Trace = eqx.field(static=True)
    inputs: list[Floats | Array]

    def values(self, points: Array, seed: Array) -> Array:
        function = jaxpr_as_fun(self.trace.program)
        return jax.vmap(lambda point: function(point, jnp.int64(seed), *self.inputs)[0])(points)


class Examination(NamedTuple):
    evaluate: Evaluate
    traced: TracedObjective | None
    is_random: bool
    """Whether two calls with the same arguments disagreed."""
    evaluations: int


def examine(objective: Objective, jit: bool | None) -> Examination:
    """Find out whether to compile the objective, and whether it draws random numbers of its own.

    Tracing alone does not tell: a NumPy function may trace, and lose its random draws and side effects.
    """
    if jit:
        with tracing_advice():
            return _compile(_trace(objective), evaluations=0)
    probe = objective.space.near_start()  # At x0 itself, often 0, multiplicative noise may vanish.
    if (
        jit is None
        and isinstance(objective.f, eqx.Module)
        and (found := _compile_if_pure(objective, probe, 1))
    ):
        return found
    try:
        first = objective.at(probe.copy(), 0)
    except AttributeError as error:
        if error.name != "at":  # JAX's x.at[...], which NumPy's arrays lack.
            raise
        first = objective.at(jnp.asarray(probe), 0)
    if (
        jit is None
        and isinstance(first, Array)
        and (found := _compile_if_pure(objective, probe, MOST_PROBES))
    ):
        return found
    second = objective.values(probe[None], 0)
    is_random = not np.allclose(_one_number(first, np), second, rtol=1e-12, atol=0, equal_nan=True)
    return Examination(objective.values, None, is_random, MOST_PROBES)


def _compile_if_pure(objective: Objective, probe: Floats, evaluations: int) -> Examination | None:
    """None if `f` cannot be compiled, or if two traces differ, as when it draws NumPy's random numbers."""
    # Code that cannot take a tracer fails in many ways. A real fault recurs when it is called on numbers.
    with contextlib.suppress(Exception):
        first, second = _trace(objective), _trace(objective)
        if first.trace == second.trace:
            found = _compile(first, evaluations)
            found.evaluate(probe[None], 0)  # Some operations can be traced, but not vectorised.
            return found
    return None


def _compile(traced: TracedObjective, evaluations: int) -> Examination:
    values = compiled(TracedObjective.values, traced)
    return Examination(
        lambda points, seed: np.asarray(values(points, np.int64(seed))), traced, False, evaluations
    )


def _trace(objective: Objective) -> TracedObjective:
    f = with_traced_numbers(objective.f) if isinstance(objective.f, eqx.Module) else objective.f
    leaves, structure = jax.tree.flatten((f, objective.args))
    inputs = {at: leaf for at, leaf in enumerate(leaves) if eqx.is_array(leaf) or isinstance(leaf, float)}

    def value(point: Array, seed: Array, *numbers: Array) -> Array:
        traced = dict(zip(inputs, numbers, strict=True))
        f, args = jax.tree.unflatten(structure, [traced.get(at, leaf) for at, leaf in enumerate(leaves)])
        return _one_number(dataclasses.replace(objective, f=f, args=args).at(point, seed), jnp)

    arrays = [np.asarray(leaf) if isinstance(leaf, float) else leaf for leaf in inputs.values()]
    program = jax.make_jaxpr(value)(objective.space.start, np.int64(0), *arrays)
    return TracedObjective(Trace(program, describe(program)), arrays)


def _one_number(value: object, backend: ModuleType) -> Array:
    array = None if value is None else backend.asarray(value)
    if array is None or array.dtype.kind in "cUS":
        raise TypeError(f"f must return a real number; got {value!r}.")
    if array.size != 1:
        raise ValueError(f"f must return one number; got shape {array.shape}.")
    return array.reshape(()).astype(float)
