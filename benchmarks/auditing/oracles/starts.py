"""Initial laws, as the oracles see them."""

from typing import NamedTuple

import numpy as np
from scipy import special

from auditing.oracles.curves import Floats

KINDS = ("gaussian", "gaussian", "uniform", "mixture", "point", "samples")
DENSITIES = ("gaussian", "gaussian", "uniform", "mixture")


class Start(NamedTuple):
    """A mixture of k laws with independent coordinates, uniform if `kind` says so and otherwise Gaussian."""

    kind: str
    weights: Floats
    centres: Floats
    """Of shape `(k, d)`, like the standard deviations `spreads`."""
    spreads: Floats

    @property
    def mean(self) -> Floats:
        return self.weights @ self.centres

    @property
    def covariance(self) -> Floats:
        apart = self.centres - self.mean
        return apart.T * self.weights @ apart + np.diag(self.weights @ self.spreads**2)

    def nodes(self, axis: int = 0) -> tuple[Floats, Floats]:
        """The points and weights of a Gauss rule for one coordinate."""
        if self.kind == "uniform":
            points, weights = special.roots_legendre(96)
            points = np.sqrt(3) * points
        else:
            points, weights = special.roots_hermitenorm(96 if self.spreads.any() else 1)
        return (
            (self.centres[:, [axis]] + self.spreads[:, [axis]] * points).ravel(),
            np.outer(self.weights, weights / weights.sum()).ravel(),
        )


def draw_start(
    rng: np.random.Generator,
    dim: int = 1,
    kinds: tuple[str, ...] = KINDS,
    centres: tuple[float, float] = (-2, 2),
    spreads: tuple[float, float] = (0.2, 1.5),
) -> Start:
    """A law of one of `kinds`, whose centres and spreads lie in the given ranges."""
    kind = str(rng.choice(kinds))
    shape = {"mixture": 2, "samples": 4}.get(kind, 1), dim
    weights = rng.uniform(1, 3, shape[0])
    spread = rng.uniform(*spreads, shape) * (kind in DENSITIES)
    return Start(kind, weights / weights.sum(), rng.uniform(*centres, shape), spread)
