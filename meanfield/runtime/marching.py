"""The compiled time loop of every engine: short chunks, so that Ctrl-C works and progress shows."""

import contextlib
import operator
import time
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from typing import TYPE_CHECKING, NamedTuple, Protocol

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import PyTree
from numpy.typing import ArrayLike

from meanfield.runtime.arguments import Floats, finite_array
from meanfield.runtime.compilation import compiled

if TYPE_CHECKING:
    from rich.progress import Progress

DEFAULT_SAVES = 21
SAVES_PER_CHUNK = 24
SECONDS_PER_CHUNK = 0.25
SECONDS_BEFORE_PROGRESS = 2.0


class System(Protocol):
    """A pytree that an engine hands to `march`. Its state has a scalar attribute `clock`.

    If the clock counts the steps and the run never halts, it may have a number `steps_per_block`. So many steps
    then run without a test between them, for each of which an accelerator would wait for the host.
    """

    def step(self, state: PyTree, stop: Array) -> PyTree:
        """Take one step that does not pass `stop`."""

    def observe(self, state: PyTree) -> PyTree:
        """A pytree of arrays."""

    def halted(self, state: PyTree) -> Array | bool:
        """Whether the host must look at the state before the run goes on."""


class Chunk(NamedTuple):
    """One call of the compiled loop, from the state `before` to the state `after`."""

    before: PyTree
    after: PyTree
    saved: PyTree
    """The observations at the stops reached, along a first axis."""
    latest: PyTree
    """The observation of `after`, which need not be at a stop."""


def saved_times(times: ArrayLike | None, t_end: float) -> Floats:
    """The sorted, distinct times to save, ending at `t_end`."""
    if times is None:
        return np.unique(np.linspace(0, t_end, DEFAULT_SAVES))
    times = finite_array("times", times).ravel()
    slack = 1e-6 * t_end  # Forgives times that were computed in single precision.
    if times.size and (times.min() < 0 or times.max() > t_end + slack):
        raise ValueError(f"times must lie in [0, t_end = {t_end:g}]; got {times.min():g} to {times.max():g}.")
    return np.unique([*times[times < t_end - slack], t_end])


def advance(system: System, state: PyTree, stops: Array, limits: Array) -> tuple[PyTree, PyTree, Array]:
    """Run through the first `limits[0]` stops, for at most `limits[1]` steps, observing at each.

    Returns:
        The last state, the observations by stop, and the counts of rows written and of stops reached.
    """
    (count, budget), block = limits, getattr(system, "steps_per_block", 1)
    observe = jax.jit(lambda state: system.observe(state), inline=True)  # Traced once, for both its uses.

    def on_the_way(state: PyTree, steps: Array, stop: Array) -> Array:
        return (state.clock < stop) & (steps < budget) & ~jnp.asarray(system.halted(state))

    def to_next_stop(carry: tuple[PyTree, ...]) -> tuple[PyTree, ...]:
        state, steps, rows, index, _ = carry
        if block > 1:
            state, steps = jax.lax.while_loop(
                lambda inner: (inner[0].clock + block <= stops[index]) & (inner[1] + block <= budget),
                lambda inner: (
                    jax.lax.fori_loop(0, block, lambda _, state: system.step(state, stops[index]), inner[0]),
                    inner[1] + block,
                ),
                (state, steps),
            )
        state, steps = jax.lax.while_loop(
            lambda inner: on_the_way(*inner, stops[index]),
            lambda inner: (system.step(inner[0], stops[index]), inner[1] + 1),
            (state, steps),
        )
        rows = jax.tree.map(lambda row, value: row.at[index].set(value), rows, observe(state))
        arrived = state.clock >= stops[index]
        return state, steps, rows, index + 1, arrived

    shapes = observe.eval_shape(state)
    rows = jax.tree.map(lambda leaf: jnp.zeros((len(stops), *leaf.shape), leaf.dtype), shapes)
    state, _, rows, written, arrived = jax.lax.while_loop(
        lambda carry: (carry[3] < count) & carry[4], to_next_stop, (state, 0, rows, 0, True)
    )
    return state, rows, jnp.stack([written, written - 1 + arrived])


def traced_step(system: System, state: PyTree) -> PyTree:
    """All that a run computes, for a checkpoint's fingerprint."""
    return system.step(state, jnp.ones(())), system.observe(state)


def one_step(system: System, state: PyTree) -> tuple[PyTree, PyTree]:
    """The next state and its observation, from the program that `march` runs."""
    after, rows, _ = compiled(advance, system)(
        _on_device(state), np.full(SAVES_PER_CHUNK, 1e300), np.array([1, 1])
    )
    return after, jax.tree.map(lambda table: np.asarray(table)[0], rows)


def _on_device(state: PyTree) -> PyTree:
    """In the types that a chunk returns, so that the first chunk and the second share one trace."""
    on_host, rest = eqx.partition(state, lambda leaf: isinstance(leaf, np.ndarray | np.generic))
    return eqx.combine(jax.device_put(on_host), rest)


def march(
    system: System,
    state: PyTree,
    stops: Floats,
    *,
    budget: float,
    progress: bool,
    agreed: Callable[[float], float] = float,
) -> Iterator[Chunk]:
    """Run to the last of `stops`, and yield after every chunk of about a quarter of a second.

    Args:
        stops: the increasing values of `state.clock` at which to observe.
        budget: the most steps in the first chunk. Timing sizes the others.
        progress: whether to show a bar once the run proves long.
        agreed: gives every process of a distributed run the same budget.
    """
    end, run, state = stops.max(initial=0), compiled(advance, system), _on_device(state)
    with progress_bar(progress) as show:
        while len(stops):
            began = time.perf_counter()
            limits = np.array([min(len(stops), SAVES_PER_CHUNK), max(1, int(agreed(budget)))])
            after, rows, counts = run(state, np.resize(stops, SAVES_PER_CHUNK), limits)
            written, reached = np.asarray(counts)
            tables = jax.tree.map(np.asarray, rows)
            budget = min(1e9, limits[1] * min(16, SECONDS_PER_CHUNK / (time.perf_counter() - began)))
            saved, latest = (
                jax.tree.map(operator.itemgetter(at), tables) for at in (np.arange(reached), written - 1)
            )
            yield Chunk(state, after, saved, latest)
            state, stops = after, stops[reached:]
            if len(stops):
                show(float(state.clock) / end)


def join_trees(parts: list[PyTree], join: Callable[..., np.ndarray] = np.concatenate) -> PyTree:
    """One pytree from many of equal structure, by applying `join` to the leaves that correspond."""
    return jax.tree.map(lambda *leaves: join(leaves), *parts)


@contextlib.contextmanager
def progress_bar(wanted: bool, label: str = "Running") -> Iterator[Callable[[float], None]]:
    """A function that shows the share done, on a terminal or in a notebook, once a run proves long."""
    with contextlib.ExitStack() as stack:
        bar: Progress | None = None
        began = 0.0

        def show(share: float) -> None:
            nonlocal bar, began
            began = began or time.perf_counter()  # The wait for the compiler is over by the first call.
            if bar is None and wanted and time.perf_counter() - began > SECONDS_BEFORE_PROGRESS:
                from rich.console import Console
                from rich.progress import Progress

                console = Console(stderr=True)
                hidden = not (console.is_terminal or (console.is_jupyter and find_spec("ipywidgets")))
                bar = stack.enter_context(Progress(console=console, transient=True, disable=hidden))
                bar.add_task(label, total=1)
            if bar is not None:
                bar.update(bar.task_ids[0], completed=share)

        yield show
