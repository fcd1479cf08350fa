"""Claims that hold only as long as a condition does: the time at which it first fails."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.extend.core import JaxprEqn
from jax.typing import ArrayLike

from meanfield import Measure, Model
from meanfield.monitors import Monitor
from meanfield.runtime.arguments import Floats
from meanfield.runtime.jaxprs import bind, inner_programs, walk
from verification.statistics import curves
from verification.statistics.intervals import Estimate, Numbers

LOCATED = 1e-8
"""A time is located once it is known to this share of the horizon."""


class _Value(NamedTuple):
    """A result in a traced condition. For a truth value, `room` is how far it is from turning."""

    value: Array
    room: Array | None = None

    @property
    def signed(self) -> Array:
        return jnp.where(self.value, 1, -1) * (1.0 if self.room is None else jnp.abs(self.room) + 1e-300)


class Signed(eqx.Module):
    """A condition as one number, which is negative where any of its entries is negative or false.

    `a > b` becomes a - b, `&` a minimum and `|` a maximum, so that a brief failure shows as a dip.
    """

    condition: Monitor

    def __call__(self, model: Model, t: Array, mu: Measure) -> Array:
        program = jax.make_jaxpr(lambda: jnp.asarray(self.condition(model, t, mu)))()
        (result,) = walk(program, [], _with_room, _constant)
        return jnp.min(result.signed if _is_truth(result.value) else result.value)


def _constant(value: ArrayLike) -> _Value:
    return _Value(jnp.asarray(value))


def _is_truth(array: object) -> bool:
    return getattr(array, "dtype", None) == np.bool_


def _with_room(equation: JaxprEqn, operands: Sequence[_Value]) -> list[_Value]:
    name, is_truth = (
        equation.primitive.name,
        all(_is_truth(operand.value) for operand in operands),
    )
    if name == "jit" and any(_is_truth(result.aval) for result in equation.outvars):
        return walk(inner_programs(equation)[0], operands, _with_room, _constant)
    values, room = bind(equation, [operand.value for operand in operands]), None
    if name in ("lt", "le", "gt", "ge"):
        room = operands[0].value * 1.0 - operands[1].value
    elif is_truth and name in ("and", "or"):
        room = (jnp.minimum if name == "and" else jnp.maximum)(*(operand.signed for operand in operands))
    elif is_truth and name in ("reduce_and", "reduce_or"):
        room = (jnp.min if name == "reduce_and" else jnp.max)(operands[0].signed, equation.params["axes"])
    elif is_truth and name in ("not", "reshape", "squeeze") and operands[0].room is not None:
        room = jnp.reshape(operands[0].room, jnp.shape(values[0]))
    return [_Value(jnp.asarray(value), room) for value in values]


class End(NamedTuple):
    """A stretch of time: the first `count` times, and this `share` of the interval after them."""

    count: int  # type: ignore[assignment]
    share: float

    @classmethod
    def of(cls, condition: Floats) -> "End":
        """Until `condition` first turns negative."""
        count = int(np.logical_and.accumulate(~(condition < 0)).sum())
        if not 0 < count < len(condition):
            return cls(count, 0.0)
        last, following = condition[count - 1 : count + 1]
        return cls(count, float(np.nan_to_num(last / (last - following), nan=1)))

    def cut(self, history: Estimate) -> Estimate:
        """`history` on this stretch, interpolated to its end."""
        if not self.share:
            return history[: self.count]

        def extended(values: Numbers) -> Floats:
            values = np.broadcast_to(values, history.value.shape)
            last, following = values[self.count - 1 : self.count + 1]
            return np.concatenate([values[: self.count], [(1 - self.share) * last + self.share * following]])

        errors: dict[str, Numbers] = {source: extended(error) for source, error in history.errors.items()}
        change = np.abs(history.value[self.count] - history.value[self.count - 1])
        errors["time_step"][-1] += change * min(self.share, 1 - self.share) / 2
        return dataclasses.replace(history, value=extended(history.value), **errors)


class Stop(NamedTuple):
    """How long a condition `surely` holds, how long it `maybe` does, and the times that would locate its end."""

    surely: End
    maybe: End
    wanted_times: Floats


def stop_of(times: Floats, condition: Estimate) -> Stop:
    surely, maybe = End.of(np.nan_to_num(condition.low, nan=-np.inf)), End.of(condition.high)
    dips = curves.rise_between(times, -condition.value, condition.margin - condition.sampling / 2)
    dips *= (np.minimum(condition.low[:-1], condition.low[1:]) < dips) & (
        np.arange(len(dips)) < surely.count - 1
    )
    if dips.any():
        surely = End(int(np.argmax(dips > 0)) + 1, 0.0)
    if maybe.share and np.diff(times)[last := maybe.count - 1] > LOCATED * times[-1]:
        # Closer times help only while the condition changes between them by more than its error.
        dips[last] = condition.value[last] - condition.value[last + 1] > condition.margin[last]
    return Stop(surely, maybe, curves.subdivided(times, dips))
