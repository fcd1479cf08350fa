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


class Stop(NamedTuple):
    """A condition surely holds at the first `surely` times, and may hold at the first `maybe`.

    Attributes:
        share: how far into the interval after those it may still hold.
        dips: for each interval, how far the condition may fall below 0 unseen.
    """

    surely: int
    maybe: int
    share: float
    dips: Floats


def stop_of(times: Floats, condition: Estimate) -> Stop:
    surely, maybe = (
        int(np.logical_and.accumulate(~(end < 0)).sum()) for end in (condition.low, condition.high)
    )
    dips = curves.rise_between(times, -condition.value, condition.margin - condition.sampling / 2)
    dips *= (np.minimum(condition.low[:-1], condition.low[1:]) < dips) & (np.arange(len(dips)) < surely - 1)
    last, following = condition.high[[max(maybe - 1, 0), min(maybe, len(times) - 1)]]
    share = float(np.nan_to_num(last / (last - following), nan=1)) if 0 < maybe < len(times) else 0.0
    return Stop(int(np.argmax(dips > 0)) + 1 if dips.any() else surely, maybe, share, dips)


def until(stop: Stop, history: Estimate) -> Estimate:
    """`history` at the times at which the condition may hold, and interpolated to where it fails."""
    if not stop.share:
        return history[: stop.maybe]

    def extended(values: Floats) -> Floats:
        last, following = values[stop.maybe - 1], values[stop.maybe]
        return np.concatenate([values[: stop.maybe], [(1 - stop.share) * last + stop.share * following]])

    errors: dict[str, Numbers] = {
        source: extended(np.broadcast_to(e, history.value.shape)) for source, e in history.errors.items()
    }
    change = np.abs(history.value[stop.maybe] - history.value[stop.maybe - 1])
    errors["time_step"][-1] += change * min(stop.share, 1 - stop.share) / 2
    return dataclasses.replace(history, value=extended(history.value), **errors)
