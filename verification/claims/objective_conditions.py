"""A checker for Assumption 4.1 of the M-CBO paper. Sampling can refute its conditions, but not prove them."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike, NDArray

from meanfield.runtime.arguments import Floats, finite_array, whole_number
from meanfield.runtime.compilation import compiled
from meanfield.runtime.precision import in_float64
from meanfield.runtime.tracing import tracing_advice, with_traced_numbers

LINES = 8
RADII = np.unique(np.concatenate([np.logspace(-5, 8, 2601), np.linspace(0.002, 20, 10_000)]).round(12))
DIVERGENCE = 10
"""A quantity counts as unbounded if two more decades of scale multiply it by this."""


class Conditions(NamedTuple):
    """Items 1 to 4, and the smallest constants L_J and c_J that the sampled points allow."""

    bounded_with_minimum: bool
    locally_lipschitz: bool
    quadratic_growth: bool
    isolated_minimum: bool
    lipschitz_constant: float
    growth_constant: float

    def __bool__(self) -> bool:
        return all(self[:4])


@in_float64
def assumption_4_1(
    objective: Callable[[jax.Array], jax.Array], dim: int = 1, minimiser: ArrayLike | None = None
) -> Conditions:
    """Test on lines through the origin and through the minimiser, from scale 1e-5 to 1e8, whether

    1. J is bounded above and attains its infimum at `minimiser`;
    2. |J(a) - J(b)| <= L_J (|a| + |b|) |a - b|, which forces grad J(0) = 0;
    3. J - min J <= c_J (1 + |x|²);
    4. J - min J is positive away from the minimiser, and stays away from zero outside a ball.

    These are items 1 to 4 of Assumption 4.1 in Lyu and Chen, Consensus Based Stochastic Optimal Control (2025).

    Args:
        objective: J, a JAX function of a position with `dim` coordinates.
        minimiser: where J is least; by default the objective's own attribute `minimiser`.

    Returns:
        The outcome of each item, true as a whole if all four pass.

    >>> import meanfield as mf
    >>> bool(assumption_4_1(mf.GaussianWell())), assumption_4_1(mf.Rastrigin()).bounded_with_minimum
    (True, False)
    """
    minimiser = getattr(objective, "minimiser", None) if minimiser is None else minimiser
    if minimiser is None:
        raise ValueError("minimiser is needed, since the objective does not carry its own.")
    target = np.broadcast_to(finite_array("minimiser", minimiser), whole_number("dim", dim))
    directions = np.random.default_rng(0).standard_normal((LINES if dim > 1 else 1, dim))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    rays = np.concatenate([directions, -directions])[:, None] * np.append(0, RADII)[:, None]
    with tracing_advice():
        from_origin, from_target = np.asarray(
            compiled(_values, with_traced_numbers(objective))(np.stack([rays, target + rays]))
        )
    with np.errstate(all="ignore"):
        heights, gaps = from_origin[:, 1:] - from_target[0, 0], from_target[:, 1:] - from_target[0, 0]
        rounding = 4 * np.spacing(np.abs(from_origin[:, 1:]))
        quotients = np.maximum(np.abs(np.diff(from_origin)) - rounding, 0) / np.diff(np.append(0, RADII) ** 2)
        growth = heights / (1 + RADII**2)
        is_lowest = min(heights.min(), gaps.min()) >= -1e-12 * (1 + abs(from_target[0, 0]))
        return Conditions(
            bool(is_lowest and _stays_bounded(heights, RADII > 1e6, 1.1)),
            _stays_bounded(quotients, (RADII < 1e-3) | (RADII > 1e6), DIVERGENCE)
            and _has_no_jump(from_origin),
            _stays_bounded(growth, RADII > 1e6, DIVERGENCE),
            bool(
                gaps[:, RADII > 1e-3].min() > 0
                and gaps[:, RADII > 0.1].min() >= gaps[:, RADII > 0.02][:, 0].min()
            ),
            float(quotients.max()),
            float(growth.max()),
        )


def _values(objective: Callable[[jax.Array], jax.Array], points: jax.Array) -> jax.Array:
    flat = jax.vmap(lambda x: jnp.reshape(objective(x), ()))(points.reshape(-1, points.shape[-1]))
    return flat.reshape(points.shape[:-1])


def _stays_bounded(values: Floats, extreme: NDArray[np.bool_], factor: float) -> bool:
    """Whether the values at the `extreme` radii are at most `factor` times the largest of the others."""
    return bool(np.isfinite(values).all() and values[:, extreme].max() <= factor * values[:, ~extreme].max())


def _has_no_jump(values: Floats) -> bool:
    """A continuous J changes much less over one step of the radii than over thirty; across a jump it does not."""
    near = values[:, 1:][:, (RADII > 0.5) & (RADII <= 20)]
    return bool(np.abs(np.diff(near)).max() <= 0.8 * np.abs(near[:, 30:] - near[:, :-30]).max() + 1e-12)
