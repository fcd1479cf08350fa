"""The one function that turns runs into error bars."""

from collections.abc import Callable, Mapping, Sequence
from typing import Generic, NamedTuple, TypeVar

import jax
import numpy as np
from numpy.typing import ArrayLike, NDArray

from meanfield.runtime.arguments import Floats
from verification.statistics.intervals import FALSE_ALARM, Estimate, Numbers, student

SAFETY = 1.5
"""Multiplies every error that is estimated from a coarser run."""
SLOWEST = 0.85
"""The largest contraction that is extrapolated. An engine must distrust a ladder that converges more slowly."""
GROUPS = 32
"""The most groups of replicas that the jackknife leaves out in turn."""

Data = TypeVar("Data")
"""An array, or dictionaries of arrays, whose first axis runs over independent replicas."""


class Twin(NamedTuple, Generic[Data]):
    """The same computation at a resolution that is coarser in one `source` of error.

    `contraction` is the ratio ρ of the finer run's error to this one's, at the lowest order expected: 1/2 for
    a method of order 1 at twice the step. The finer run then errs by ρ / (1 - ρ) times their difference.
    A second, still coarser twin of the same source forms a ladder, on which ρ is measured.
    """

    source: str
    data: Data
    contraction: float = 0.5


def error_bars(
    data: Data,
    twins: Sequence[Twin[Data]] = (),
    *,
    statistic: Callable[[Data], ArrayLike] = np.asarray,  # type: ignore[assignment]
    bounds: Mapping[str, Data] | None = None,
    level: float = 1 - FALSE_ALARM,
    envelope: Callable[[Floats], Floats] = np.asarray,
) -> Estimate:
    """A statistic of the mean over replicas, with each source of error apart.

    Args:
        data: the finest run. A deterministic one has a single replica.
        twins: coarser runs, which measure its errors from the "time_step", the "grid" and "finite_n".
        statistic: a function of the means over replicas; by default the means themselves.
        bounds: by source, errors that the computation states itself, shaped like the means.
        level: of the sampling interval, which is Student's on the jackknife's standard error.
        envelope: raises an error to those near it, since one that changes sign is not zero there.

    >>> print(error_bars([1.0], [Twin("grid", [1.02])]))
    1 ± 0.03
    """
    means = _mean(data)
    value = np.asarray(statistic(means), float)
    errors = {"sampling": (noise := _jackknife(statistic, data, level))}
    for source, bound in (bounds or {}).items():
        errors[source] = errors.get(source, 0.0) + _effect(statistic, means, bound, value)
    for source in {twin.source for twin in twins}:
        ladder = [twin for twin in twins if twin.source == source]
        values = [value, *(np.asarray(statistic(_mean(twin.data))) for twin in ladder)]
        changes = [envelope(change) for change in np.abs(np.diff(values, axis=0))]
        errors[source] = errors.get(source, 0.0) + SAFETY * _remainder(changes, ladder[0].contraction, noise)
    return Estimate(value, **errors)  # type: ignore[arg-type]


def _remainder(changes: Sequence[Floats], contraction: float, noise: Numbers) -> Numbers:
    """The sum of all the changes that finer runs would still bring, as a geometric series."""
    if len(changes) == 1:
        return contraction / (1 - contraction) * changes[0]
    near, far = changes[:2]
    significant = np.maximum(near - np.sqrt(2) * noise, 0)
    ratio = np.where(significant > 0, np.clip(near / (far + 1e-300), contraction, SLOWEST), contraction)
    # The change over both rungs has the same noise as that over one, and so gives the better estimate.
    return np.maximum((near + far) * ratio**2 / (1 - ratio**2), significant * ratio / (1 - ratio))


def _arrays(data: Data) -> tuple[list[Floats], Callable[[Sequence[Floats]], Data]]:
    """The arrays in `data`, and the function that puts others in their places."""
    leaves, structure = jax.tree.flatten(data, lambda part: not isinstance(part, dict))
    return [np.asarray(leaf, float) for leaf in leaves], lambda arrays: jax.tree.unflatten(structure, arrays)


def _mean(data: Data) -> Data:
    arrays, rebuild = _arrays(data)
    return rebuild([array.mean(0) for array in arrays])


def _jackknife(statistic: Callable[[Data], ArrayLike], data: Data, level: float) -> Numbers:
    arrays, rebuild = _arrays(data)
    if (count := len(arrays[0]) if arrays else 1) == 1:
        return 0.0
    totals, groups = [array.sum(0) for array in arrays], np.array_split(np.arange(count), min(count, GROUPS))

    def without(group: NDArray[np.int_]) -> Numbers:
        rest = (total - array[group].sum(0) for total, array in zip(totals, arrays, strict=True))
        return statistic(rebuild([total / (count - len(group)) for total in rest]))

    freedom, others = len(groups) - 1, np.array([without(group) for group in groups])
    # Scaling keeps the squares of very small and very large values in range.
    scale = np.abs(others).max(0) + 1e-300
    return student(freedom, level) * np.sqrt(freedom) * scale * np.std(others / scale, axis=0)


def _effect(statistic: Callable[[Data], ArrayLike], means: Data, bounds: Data, value: Floats) -> Numbers:
    """The change of the statistic when each array errs by its bound, summed over the arrays.

    The signs of the errors are the binary digits of each entry's index, so that any two entries are moved both
    together and against each other.
    """
    (arrays, rebuild), total = _arrays(means), np.zeros(value.shape)
    for index, bound in enumerate(_arrays(bounds)[0]):
        if not bound.any():
            continue
        places, worst = np.arange(bound.size).reshape(bound.shape), np.zeros(value.shape)
        for digit in range(bound.size.bit_length() + 1):
            moved = arrays[index] + bound * (1 - 2 * (places >> digit & 1))
            other = statistic(rebuild([*arrays[:index], moved, *arrays[index + 1 :]]))
            worst = np.maximum(worst, np.abs(np.asarray(other) - value))
        total += np.nan_to_num(worst, nan=np.inf, posinf=np.inf)
    return total
