"""The space that a particle moves in."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from meanfield.core.state import Layout, State, at_each, coordinate_names, unflatten


class Space(NamedTuple):
    """A product of lines and circles.

    Attributes:
        layout: the NamedTuple class that names the parts of a state, or None for a plain vector.
        periods: for each flat coordinate, the length of its circle, or None for a line.
    """

    layout: Layout
    periods: tuple[float | None, ...]

    @property
    def dim(self) -> int:
        return len(self.periods)

    @property
    def position_dim(self) -> int:
        return self.dim // len(self.layout._fields) if self.layout else self.dim

    @property
    def names(self) -> list[str]:
        return coordinate_names(self.layout, self.dim)

    def project(self, points: State) -> State:
        """Bring each periodic coordinate of many points into [-period / 2, period / 2)."""
        if not any(self.periods):
            return points
        periods = unflatten(self.layout, np.array([period or 0.0 for period in self.periods]))

        def wrap(x: Array, period: np.ndarray) -> Array:
            return x - period * jnp.floor(x / np.where(period > 0, period, 1) + 0.5)

        return at_each(lambda z: jax.tree.map(wrap, z, periods), points)
