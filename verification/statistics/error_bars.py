"""The one function that turns runs into error bars."""

from collections.abc import Callable, Iterator, Sequence
from typing import Generic, NamedTuple, TypeVar

import jax
import numpy as np
from numpy.typing import ArrayLike, NDArray

from meanfield.runtime.arguments import Floats
from verification.statistics.intervals import FALSE_ALARM, Estimate, Numbers, student

SAFETY = 1.5
"""Multiplies every error that is estimated from a coarser run."""
GROUPS = 32
"""The most groups of replicas that the jackknife leaves out in turn."""

Data = TypeVar("Data")
"""An array, or dictionaries of arrays, whose first axis runs over independent replicas."""


class Twin(NamedTuple, Generic[Data]):
    """The same computation at a resolution that is coarser in one `source` of error.

    `contraction` is the ratio ρ of the finer run's error to this one's, at the lowest order expected: 1/2 for
    a method of order 1 at twice the step. The finer run then errs by ρ / (1 - ρ) times their difference.
    """

    source: str
    data: Data
    contraction: float = 0.5


def error_bars(
    data: Data,
    twins: Sequence[Twin[Data]] = (),
    *,
    statistic: Callable[[Data], ArrayLike] = np.asarray,  # type: ignore[assignment]
    bounds: Data | None = None,
    level: float = 1 - FALSE_ALARM,
    envelope: Callable[[Floats], Floats] = np.asarray,
) -> Estimate:
    """A statistic of the mean over replicas, with each source of error apart.

    Args:
        data: the finest run. A deterministic one has a single replica.
        twins: coarser runs, which measure its discretisation errors.
        statistic: a function of the means over replicas; by default the means themselves.
        bounds: errors that the computation states itself, shaped like the means.
        level: of the sampling interval, which is Student's on the jackknife's standard error.
        envelope: raises an error to those near it, since one that changes sign is not zero there.

    >>> print(error_bars([1.0], [Twin("grid", [1.02])]))
    1 ± 0.03
    """
    means = _mean(data)
    value = np.asarray(statistic(means), float)
    errors = {"sampling": _jackknife(statistic, data, level)}
    if bounds is not None:
        errors["grid"] = sum(_effects(statistic, means, bounds, value))  # type: ignore[assignment]
    for source, coarser, contraction in twins:
        change = envelope(np.abs(np.asarray(statistic(_mean(coarser))) - value))
        errors[source] = errors.get(source, 0.0) + SAFETY * contraction / (1 - contraction) * change
    return Estimate(value, **errors)  # type: ignore[arg-type]


def _arrays(data: Data) -> tuple[list[Floats], Callable[[Sequence[Floats]], Data]]:
    """The arrays in `data`, and the function that puts others in their places."""
    leaves, structure = jax.tree.flatten(data, lambda part: not isinstance(part, dict))
    return [np.asarray(leaf, float) for leaf in leaves], lambda arrays: jax.tree.unflatten(structure, arrays)


def _mean(data: Data) -> Data:
    arrays, rebuild = _arrays(data)
    return rebuild([array.mean(0) for array in arrays])


def _jackknife(statistic: Callable[[Data], ArrayLike], data: Data, level: float) -> Floats | float:
    arrays, rebuild = _arrays(data)
    if (count := len(arrays[0]) if arrays else 1) == 1:
        return 0.0
    totals, groups = [array.sum(0) for array in arrays], np.array_split(np.arange(count), min(count, GROUPS))

    def without(group: NDArray[np.int_]) -> Numbers:
        rest = (total - array[group].sum(0) for total, array in zip(totals, arrays, strict=True))
        return statistic(rebuild([total / (count - len(group)) for total in rest]))

    freedom = len(groups) - 1
    return student(freedom, level) * np.sqrt(freedom * np.var([without(group) for group in groups], axis=0))


def _effects(
    statistic: Callable[[Data], ArrayLike], means: Data, bounds: Data, value: Floats
) -> Iterator[Floats]:
    """For each array, the change of the statistic when it errs by its bound, steadily or with a drift in time."""
    arrays, rebuild = _arrays(means)
    for index, bound in enumerate(_arrays(bounds)[0]):
        moved = (arrays[index] + (shape * bound.T).T for shape in (1, np.linspace(-1, 1, len(bound))))
        others = (statistic(rebuild([*arrays[:index], array, *arrays[index + 1 :]])) for array in moved)
        yield np.max([np.abs(np.asarray(other) - value) for other in others], axis=0)
