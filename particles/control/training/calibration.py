"""Measuring a problem's natural units, so that training does not depend on those it is written in.

Every size is read from the problem's own response. Multiplying a coordinate by a factor multiplies its size by
that factor, so the swarm meets the same problem in any units. Costs need no unit, since the weights' effective
sample size sets beta.
"""

import math
from collections.abc import Callable

import equinox as eqx
import numpy as np
from jax import Array

from meanfield.runtime.arguments import Floats
from meanfield.runtime.precision import in_float64
from particles.control.core.task import Task
from particles.control.policies.base import AnyPolicy, Policy
from particles.control.policies.units import Units
from particles.control.training.search import bind

#: The decades that each scan for an action's size covers, on either side of the last estimate.
SCANS = (16, 4, 4)
SCAN_POINTS = 49
#: A relative difference below this is taken for rounding.
ROUNDING = 1e-12
#: The least growth over the second half of a path that counts as blowing up.
BLOW_UP = 10


class Constant(eqx.Module):
    """The policy that always takes one action."""

    action: Floats

    def __call__(self, t: Array, x: Array) -> Floats:
        return self.action


@in_float64
def guess_units(task: Task, kind: type[Policy], draw: Callable[[Task], object]) -> Units:
    """First units for policies of this `kind`, from constant actions alone, on paths that `draw` makes.

    An action's unit u is the size at which it helps most. Observations are measured under the actions 0, u and
    -u, since some move only when pushed. Paths that blow up are cut short, as feedback would not let them.
    """
    idle = visit(task, Constant(np.zeros(task.action_shape)), draw(task))[0]
    calm = task if (steps := _count_calm_steps(idle)) == len(idle) - 1 else task.truncate(steps)
    tied = range(len(task.action_shape))[kind.tied_axes]
    action = np.full([1 if axis in tied else size for axis, size in enumerate(task.action_shape)], np.nan)
    # Only the whole path shows an action's effect if the cost comes at the end.
    for horizon in (calm, task):
        costs, draws = bind(type(task).costs, horizon, traceable=task.traceable), draw(horizon)
        for index in map(tuple, np.argwhere(np.isnan(action))):
            push = np.zeros(task.action_shape)
            push[index] = 1
            action[index] = _find_helpful_size(costs, push, draws)
    action, draws = np.nan_to_num(action, nan=1), draw(calm)
    pushes = (Constant(np.full(task.action_shape, sign * action)) for sign in (0, 1, -1))
    visits = (visit(calm, push, draws)[0] for push in pushes)
    centre, spread = _locate(np.concatenate([seen[: _count_calm_steps(seen) + 1] for seen in visits]), kind)
    # An observation that never moves is 0 once centred, so any unit will do.
    return Units(centre, np.select([spread > 0, centre != 0], [spread, np.abs(centre)], 1.0), action)


@in_float64
def refine_units(task: Task, kind: type[Policy], draws: object, policy: AnyPolicy, units: Units) -> Units:
    """The mean and standard deviation of what `policy`, trained in `units`, sees, and the size of its actions."""
    seen, done = visit(task, policy, draws)
    (centre, spread), action = _locate(seen, kind), _root_mean_square(done, kind)
    return Units(
        centre,
        np.where(spread > 0, spread, units.spread),
        np.where(action > 0, action, units.action),
    )


def choose_input_scale(task: Task, draws: object) -> tuple[float, ...]:
    """For units="given": the size of each observation under zero actions, as a power of two and at least 1.

    Rounding gives coordinates that play the same part the same scale, despite sampling error.
    """
    seen = visit(task, Constant(np.zeros(task.action_shape)), draws)[0]
    size = np.sqrt(np.mean(np.where(np.isfinite(seen), seen, 0) ** 2, axis=(0, -1))).ravel()
    return tuple((2 ** np.round(np.log2(np.maximum(size, 1)))).tolist())


def visit(task: Task, policy: AnyPolicy, draws: object) -> tuple[Floats, Floats]:
    """`Task.visit`, compiled if the task allows it."""
    seen, done = bind(_visit, (task, policy), traceable=task.traceable)(draws)
    return np.asarray(seen, np.float64), np.asarray(done, np.float64)


def _visit(system: tuple[Task, AnyPolicy], draws: object) -> tuple[Array, Array] | tuple[Floats, Floats]:
    task, policy = system
    return task.visit(policy, draws)


def _count_calm_steps(seen: Floats) -> int:
    """Halve the steps of the paths `seen` while they overflow, or a coordinate grows faster than any power of t.

    A power of t grows by the same factor each time that t doubles. For an exponential that factor is squared.
    """
    with np.errstate(all="ignore"):
        reach = np.maximum.accumulate(np.abs(seen - seen[0]).mean(axis=-1))
        steps = len(seen) - 1
        while steps >= 4:
            late, early = reach[steps] / reach[steps // 2], reach[steps // 2] / reach[steps // 4]
            if np.isfinite(reach[steps]).all() and not np.any(late > np.maximum(BLOW_UP, 2 * early)):
                break
            steps //= 2
    return steps


def _find_helpful_size(
    costs: Callable[[Constant, object], Array | Floats], push: Floats, draws: object
) -> float:
    """The multiple of the constant action `push` that helps most, or NaN if the size makes no difference.

    Let R(a) be the largest response to a size up to a, scaled to rise from 0 to 1. The result is
    exp(3/2 + integral of ln a dR(a)), which is the best size if the cost is quadratic, and stays finite if the
    cost levels off, as it does when the action is clipped. Each scan is centred on the last result, so that
    the grid moves with the units.
    """
    size = 1.0
    for decades in SCANS:
        sizes = size * np.logspace(-decades, decades, SCAN_POINTS)
        values = np.asarray(costs(Constant(np.multiply.outer([0, *sizes, *-sizes], push)), draws))
        response = np.maximum.accumulate(_measure_response(values[0], values[1:].reshape(2, SCAN_POINTS, -1)))
        if response[0] >= response[-1] / 2:
            return math.nan if decades == SCANS[0] else size
        size = sizes[-1] * math.exp(1.5 - np.trapezoid(response / response[-1], np.log(sizes)))
    return size


def _measure_response(idle: Floats, pushed: Floats) -> Floats:
    """For each size, the mean saving if each path takes the better sign. `pushed` is `(sign, size, path)`.

    Where no size saves anything, it is the mean change in cost, capped at the idle cost.
    """
    with np.errstate(invalid="ignore", over="ignore"):
        changes = pushed - idle
    finite = np.isfinite(changes)
    changes, level = np.where(finite, changes, 0), np.abs(idle[np.isfinite(idle)]).max(initial=0)
    # A size that one sign survives only by luck saves nothing. A sign that is never allowed does not count.
    safe = (finite == finite[:, :1]).all(axis=0)
    savings = np.mean(safe * np.maximum(-changes, 0).max(axis=0), axis=1)
    return (
        savings if savings.max() > ROUNDING * level else np.minimum(np.abs(changes), level).mean(axis=(0, 2))
    )


def _locate(seen: Floats, kind: type[Policy]) -> tuple[Floats, Floats]:
    """The centre of the observations, and their root mean square distance from it."""
    centre = _average(seen, kind) * kind.centres_inputs
    spread = _root_mean_square(seen - centre[..., None], kind)
    return centre, np.where(spread > ROUNDING * np.abs(centre), spread, 0)


def _root_mean_square(values: Floats, kind: type[Policy]) -> Floats:
    with np.errstate(over="ignore"):
        return np.sqrt(_average(values**2, kind))


def _average(values: Floats, kind: type[Policy]) -> Floats:
    """Of the finite `values` `(time, *coordinate, path)`, over times, paths and the axes that `kind` ties."""
    axes = (0, *range(1, values.ndim - 1)[kind.tied_axes], -1)
    with np.errstate(over="ignore"):
        return np.ma.masked_invalid(values).mean(axes, keepdims=True).filled(0)[0, ..., 0]
