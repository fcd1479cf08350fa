"""How far a ladder of particle systems speaks for N = ∞.

Every average in the field and in the monitors is watched. The window ends at the first time at which one of them
rests on a few particles in a tail, stops converging as N grows, or stops concentrating about its mean.
"""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.extend.core import get_opaque_trace_state
from jaxtyping import PyTree

from meanfield import Measure, Model
from meanfield.core.cloud import points_of
from meanfield.core.model import Equation
from meanfield.core.state import at_each
from meanfield.core.terms import Jumps
from meanfield.monitors import Monitor
from meanfield.runtime.arguments import Floats
from meanfield.runtime.compilation import unrecorded
from meanfield.runtime.precision import EPSILON
from meanfield.runtime.structure import ignores_argument, is_piecewise
from verification.core.experiment import Doubt, Record
from verification.engines.averages import Integrand
from verification.statistics.error_bars import SLOWEST

FEWEST_IN_TAIL = 200
"""The effective number of particles, over all replicas, below which an average of a heavy tail is not normal."""
FEWEST_WEIGHTED = 30
"""Errors follow their law in N once this many particles of a cloud carry its weight."""
MACROSCOPIC = 0.12
"""Replicas of <f> that spread over this share of sqrt(<f²>) no longer respond linearly to their noise."""
SIGNIFICANT = 5
"""Standard errors."""
UNSEEN_HITS = 10
"""The mean of a Poisson count that gives no hit once in 20,000 trials."""
FEWEST_JUMPS = 30
"""Over all replicas, for their effect to be nearly normal."""
FEWEST_REPLICAS_IN_TAIL = 100
MOST_WATCHED = 64
"""Entries of one average."""


class Unseen(eqx.Module):
    """The share of an integrand with jumps that may lie in a set which none of `count` particles has met."""

    count: float

    def __call__(self, law: Measure, f: Integrand) -> PyTree:
        if not is_piecewise(f, law.zero):
            return jax.tree.map(jnp.zeros_like, jax.eval_shape(lambda: law.mean(f)))

        def height(first: Array, second: Array) -> Array:
            return UNSEEN_HITS / self.count * jnp.where(first > 0, second / first, 1)

        return jax.tree.map(height, *law.mean(lambda z: _powers(f(z))[:2]))


class Disturbance(eqx.Module):
    """Moves particles by their rounding, and adds `lost` to their mass: an absorption that none has met."""

    lost: float

    def __call__(self, species: int, law: Measure) -> Measure:
        def rounded(part: Array) -> Array:
            return part * (1 + 4 * EPSILON * jnp.cos(jnp.arange(part.shape[-1]) * 2.0))

        points = jax.tree.map(rounded, points_of(law))
        return dataclasses.replace(law, _points=points, mass=law.mass + self.lost)  # type: ignore[call-arg]


def _powers(values: PyTree) -> list[PyTree]:
    """|f|, |f|² and whether f is not 0."""
    parts = (jnp.abs, lambda value: jnp.abs(value) ** 2, lambda value: value != 0)
    return [jax.tree.map(lambda value, part=part: part(value * 1.0), values) for part in parts]


def _as_real(values: PyTree) -> PyTree:
    """A complex value is watched as its two parts."""
    return jax.tree.map(lambda value: (value.real, value.imag) if jnp.iscomplexobj(value) else value, values)


class Watch(eqx.Module):
    """`(5, entry)`: for every average, <f>, <|f|>, <f²>, the share of hits, and the effective share of its law."""

    monitors: Mapping[str, Monitor]

    @unrecorded()
    def __call__(self, model: Model, t: Array, mu: Measure) -> Array:
        columns, outermost = [], get_opaque_trace_state()
        z = jax.tree.map(lambda part: part[:, 0], points_of(mu))
        is_shared = ignores_argument(lambda z: model.field(z, mu), z)

        def note(law: Measure, f: Integrand, average: PyTree) -> PyTree:
            # Values from inside a loop or a vmap cannot leave it.
            if get_opaque_trace_state() == outermost:
                powers = law.mean(lambda z: _powers(_as_real(f(z))))
                rows = [_entries(part) for part in (_as_real(average), *powers)]
                # An average that depends on the particle that asks for it differs between replicas at any N.
                rows[0] *= is_shared or law.is_reweighted
                columns.append(
                    jnp.stack([*rows, jnp.full(len(rows[0]), law.effective_share * law.is_reweighted)])
                )
            return average

        model.field(z, mu.observed_by(note))
        is_shared = True
        for monitor in self.monitors.values():
            monitor(model, t, mu.observed_by(note))
        # The mean state shows a broken symmetry whatever the field, but its tails matter only if it is used.
        mean, variance = map(_entries, (mu.mean(), mu.variance()))
        square = mean**2 + variance
        columns.append(jnp.stack([mean, jnp.sqrt(square), square, 0 * mean, 0 * mean]))
        return jnp.nan_to_num(jnp.concatenate(columns, axis=1), posinf=1e300, neginf=-1e300)


def _entries(tree: PyTree) -> Array:
    flat = jnp.concatenate([jnp.ravel(leaf) for leaf in jax.tree.leaves(tree)] or [jnp.zeros(0)])
    return flat[:: 1 + flat.size // MOST_WATCHED]


@unrecorded()
def jump_rates(model: Model, t: Array, mu: Measure) -> Array:
    """The mean rate of each kind of jump."""
    equation = Equation.of(model, t, mu)
    return at_each(lambda z: equation.term(Jumps, z).rates, points_of(mu)).mean(-1)


def rare_events(record: Record, n: int, is_random: bool) -> Iterator[Doubt | None]:
    """The doubts that need no ladder. `is_random` says that the claim is about an expectation over the replicas."""
    values = record.values
    if "jumps" in values:
        count = n * values["jumps"].sum(0)
        yield _first((count > 0) & (count < FEWEST_JUMPS), "the jumps are too rare to be sampled", "sampling")
    if not is_random:
        return
    for name in record.errors:
        size = np.abs(values[name]) / (np.abs(values[name]).max(0) + 1e-300)
        evenness, hits = size.mean(0) ** 2 / (np.mean(size**2, 0) + 1e-300), np.mean(size > 0, 0)
        is_rare = (len(size) * evenness < FEWEST_REPLICAS_IN_TAIL) & (evenness < hits / 8)
        yield _first(is_rare, "an expectation rests on a few of the replicas", "sampling")


def _first(seen: np.ndarray, cause: str, source: str) -> Doubt | None:
    """`seen` is over `(time, ...)`."""
    return Doubt(int(np.argmax(seen.reshape(len(seen), -1).any(1))), cause, source) if seen.any() else None


def pooled(watched: Floats) -> Floats:
    """One row that stands for many small systems, whose own rows would fill the memory. It keeps their evenness."""
    row = watched.mean(0, keepdims=True)
    row[:, :, 1], row[:, :, 2] = np.sqrt(_evenness(watched)), 1
    return row


def _evenness(watched: Floats) -> Floats:
    """The mean of <|f|>² / <f²> over the replicas: the share of the particles that carry each average."""
    sizes, squares = watched[:, :, 1], watched[:, :, 2]
    return np.where(squares > 0, sizes / squares * sizes, 1).mean(0)


def first_doubt(n: int, ladder: Sequence[Floats], is_random: bool = False) -> Doubt | None:
    """`ladder` holds what `Watch` recorded, over `(replica, time, 5, entry)`, for N = n, n / 4 and n / 16.

    It has one rung if the claim is about a given N. Its rows are then `pooled`, and n counts the particles of a row.
    If the law `is_random`, its replicas need not draw together.
    """
    _, first, second, hits, share = np.moveaxis(ladder[0].mean(0), 1, 0)
    is_weighted = share > 0
    # Where the law is random each replica has its own scale, and `rare_events` watches the tail among replicas.
    evenness = _evenness(ladder[0] if is_random else ladder[0].mean(0, keepdims=True))
    is_rare = (n * len(ladder[0]) * evenness < FEWEST_IN_TAIL) & ~is_weighted
    in_tail = _first(
        is_rare & (evenness < 0.1 * hits),
        "an average rests on a few particles in the tail of the law",
        "finite_n",
    )
    if len(ladder) == 1:
        return in_tail

    means, spreads = ([of(rung[:, :, 0], axis=0) for rung in ladder] for of in (np.mean, np.std))
    rounding = 1e-10 * (np.abs(means[0]) + first)
    noise = SIGNIFICANT * np.hypot(*(spreads[k] / np.sqrt(len(ladder[k]) - 1) for k in (0, 1))) + rounding
    near, far = np.abs(np.diff(means, axis=0))
    width = np.where(second.any(0) & ~is_weighted.any(0), np.sqrt(np.maximum.accumulate(second)), np.inf)
    causes = {
        "a few particles carry the Gibbs weight, and their average moves with N": (
            is_weighted & (n * share < FEWEST_WEIGHTED) & (np.abs(means[2] - means[0]) > noise / 2)
        ),
        "the averages do not converge as N grows": (near > SLOWEST * far + noise)
        & (spreads[0] > 1e-9 * near),
    }
    if not is_random:
        causes["the replicas drift apart by as much as the law is wide"] = (
            spreads[0] > MACROSCOPIC * width + rounding
        )
        causes["the replicas do not draw together as N grows"] = ~is_rare & (
            spreads[0] > 0.8 * spreads[2] + rounding
        )
    doubts = [in_tail, *(_first(seen, cause, "finite_n") for cause, seen in causes.items())]
    return min(filter(None, doubts), default=None)
