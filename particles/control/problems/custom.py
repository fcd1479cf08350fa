"""Problems made of the user's own functions."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from meanfield.core.laws import Law
from meanfield.runtime.arguments import Floats, finite_array, function, number, whole_number
from meanfield.runtime.precision import in_float64
from meanfield.runtime.tracing import tracing_advice
from particles.control.core.problem import ControlledSDE, Problem

Function = Callable[..., ArrayLike]
Step = Callable[[Array, Array, Array, Array], tuple[ArrayLike, ...]]
Shape = int | Sequence[int] | None
P = TypeVar("P", bound=Problem)


def from_dynamics(
    *,
    drift: Function,
    noise: Function | ArrayLike,
    start: Law | ArrayLike,
    running_cost: Function | None = None,
    terminal_cost: Function | None = None,
    action_shape: Shape = None,
    t_end: float = 1,
    steps: int = 50,
) -> ControlledSDE:
    """dx = drift(t, x, a) dt + noise dW, with cost E[integral of running_cost dt + terminal_cost].

    Args:
        drift: a function `(t, x, a)`, in JAX and for one path.
        noise: the Itô amplitude, for all coordinates or for each; or a function `(t, x, a)` that returns it.
        start: the initial state, or its law, such as a `meanfield.Gaussian`.
        running_cost: a function `(t, x, a)`.
        terminal_cost: a function of `x`.
        action_shape: by default the shape of the state.
        t_end: the horizon.
        steps: the number of Euler-Maruyama steps.

    Returns:
        A problem for `train` and `score`.

    >>> from_dynamics(drift=lambda t, x, a: a, noise=0.3, start=[1, 2], terminal_cost=jnp.sum).action_shape
    (2,)
    """
    if running_cost is None and terminal_cost is None:
        raise ValueError("Give running_cost or terminal_cost; without a cost every policy is optimal.")
    start = _read_start(start)
    return _trace_once(
        _Dynamics(
            function("drift", drift),
            noise if callable(noise) else finite_array("noise", noise),
            function("running_cost", running_cost or _free),
            function("terminal_cost", terminal_cost or _free),
            start,
            action_shape=_shape("action_shape", action_shape, start),
            t_end=number("t_end", t_end, above=0),
            steps=whole_number("steps", steps),
        )
    )


def from_step(
    step: Step, *, start: Law | ArrayLike, steps: int, action_shape: Shape = None, noise_shape: Shape = None
) -> Problem:
    """A problem in discrete time t = 0, 1, ..., whose cost is the expected sum of the steps' costs.

    Args:
        step: a function `(t, x, a, normal)` that returns `(next x, cost)` or `(next x, cost, ended)`.
        start, action_shape: as for `from_dynamics`.
        steps: the number of steps.
        noise_shape: the shape of the standard normal draws `normal`; by default that of the state.

    Returns:
        A problem for `train` and `score`.

    >>> from_step(lambda t, x, a, normal: (x + a + normal, x @ x + a @ a), start=3, steps=10).state_shape
    (1,)
    """
    start = _read_start(start)
    noise_shape = _shape("noise_shape", noise_shape, start)
    step, steps = function("step", step), whole_number("steps", steps)
    action_shape = _shape("action_shape", action_shape, start)
    return _trace_once(_Steps(step, start, noise_shape, steps=steps, t_end=steps, action_shape=action_shape))


# Checkpoints identify a problem by the names of its class, fields and functions: keep these, and `_free`.
class _Dynamics(ControlledSDE):
    given_drift: Function
    given_noise: Function | Floats
    given_running_cost: Function
    given_terminal_cost: Function
    start: Law | Floats

    def starts(self, rng: np.random.Generator, paths: int) -> Floats:
        return _draw(self.start, rng, paths)

    def drift(self, t: Array, x: Array, a: Array) -> Array:
        return _like_state("drift", self.given_drift(t, x, a), x)

    def noise(self, t: Array, x: Array, a: Array) -> Array:
        return _like_state(
            "noise", self.given_noise(t, x, a) if callable(self.given_noise) else self.given_noise, x
        )

    def running_cost(self, t: Array, x: Array, a: Array) -> Array:
        return _one_number("running_cost", self.given_running_cost(t, x, a))

    def terminal_cost(self, x: Array) -> Array:
        return _one_number("terminal_cost", self.given_terminal_cost(x))


class _Steps(Problem):
    given_step: Step
    start: Law | Floats
    given_noise_shape: tuple[int, ...] = eqx.field(static=True)

    @property
    def noise_shape(self) -> tuple[int, ...]:
        return self.given_noise_shape

    def starts(self, rng: np.random.Generator, paths: int) -> Floats:
        return _draw(self.start, rng, paths)

    def step(
        self, t: Array, x: Array, a: Array, dt: Array, normal: Array
    ) -> tuple[Array, Array, Array | bool]:
        result = self.given_step(t, x, a, normal)
        if not isinstance(result, tuple) or len(result) not in (2, 3):
            raise TypeError(f"step must return (next x, cost) or (next x, cost, ended); got {result!r}.")
        moved, cost, ended = (*result, False)[:3]
        return (
            _like_state("step", moved, x),
            _one_number("step's cost", cost),
            _one_number("ended", ended) != 0,
        )


def _free(*_: Array) -> float:
    return 0.0


def _read_start(start: Law | ArrayLike) -> Law | Floats:
    return start if isinstance(start, Law) else np.atleast_1d(finite_array("start", start))


def _draw(start: Law | Floats, rng: np.random.Generator, paths: int) -> Floats:
    if isinstance(start, Law):
        return start.sample(rng, paths, 1)[:, 0]
    return np.broadcast_to(start, (paths, *start.shape))


def _shape(name: str, value: Shape, start: Law | Floats) -> tuple[int, ...]:
    """The given shape, or for None that of the state."""
    if value is None:
        return (start.dim,) if isinstance(start, Law) else start.shape
    return tuple(whole_number(name, size) for size in np.ravel(value)) or (1,)


def _like_state(name: str, value: ArrayLike, x: Array) -> Array:
    value = jnp.asarray(value, float)
    if value.shape not in ((), (1,), x.shape):
        raise ValueError(f"{name} gave shape {value.shape} for a state of shape {x.shape}; they must agree.")
    return jnp.broadcast_to(value, x.shape)


def _one_number(name: str, value: ArrayLike) -> Array:
    value = jnp.asarray(value, float)
    if value.size != 1:
        raise ValueError(f"{name} must be one number; got shape {value.shape}. Sum over the coordinates.")
    return value.reshape(())


@in_float64
def _trace_once(problem: P) -> P:
    """Trace one step now, so that a mistake shows where the problem is defined."""
    x, a, normal = map(np.zeros, (problem.state_shape, problem.action_shape, problem.noise_shape))
    with tracing_advice():
        jax.eval_shape(
            lambda *step: (problem.step(*step), problem.terminal_cost(step[1])), 0.0, x, a, 1.0, normal
        )
    return problem
