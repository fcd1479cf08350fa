"""Quadrature rules for the standard normal law: nodes `(dim, ...)`, and weights that sum to 1."""

import functools
import itertools
import math
from typing import NamedTuple

import numpy as np

from meanfield.runtime.arguments import Floats

EVEN_NODES = {1: 2048, 2: 128, 3: 40}
"""Equally spaced nodes on each axis, by dimension."""
DEVIATIONS = 9.0
"""How far they reach."""
SOBOL_SETS, SOBOL_POINTS = 8, 2048
MOST_NODES = 40_000
MOST_SOBOL_DIMENSIONS = 200


class Rule(NamedTuple):
    nodes: Floats
    weights: Floats


def lattice(axis: Floats, dim: int) -> Floats:
    """All points whose coordinates are on `axis`, as `(dim, len(axis), ..., len(axis))`."""
    return np.stack(np.meshgrid(*[axis] * dim, indexing="ij"))


def even_step(dim: int) -> float:
    return 2 * DEVIATIONS / (EVEN_NODES[dim] - 1)


@functools.cache
def hermite(count: int, dim: int) -> Rule:
    """The product of Gauss-Hermite rules with `count` nodes each, exact to degree 2 count - 1."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(count)
    return Rule(lattice(nodes, dim).reshape(dim, -1), lattice(weights / weights.sum(), dim).prod(0).ravel())


@functools.cache
def for_polynomials(degree: int, dim: int) -> Rule | None:
    """A rule that is exact for this total degree, or None if it would have more than `MOST_NODES`.

    It is the smaller of the product rule and Smolyak's sparse combination of Gauss-Hermite rules (Heiss and
    Winschel, Journal of Econometrics 144, 2008).
    """
    level = degree // 2
    sparse_size = math.comb(2 * dim + level, level)
    if level > 100 or min((level + 1) ** dim, sparse_size) > MOST_NODES:
        return None
    if (level + 1) ** dim <= sparse_size:
        return hermite(level + 1, dim)
    nodes, weights = [], []
    for total in range(max(level - dim + 1, 0), level + 1):
        factor = (-1) ** (level - total) * math.comb(dim - 1, level - total)
        for axes in itertools.combinations_with_replacement(range(dim), total):
            rules = {axis: hermite(axes.count(axis) + 1, 1) for axis in axes}
            for picks in itertools.product(
                *(zip(r.nodes[0], r.weights, strict=True) for r in rules.values())
            ):
                nodes.append(np.zeros(dim))
                nodes[-1][list(rules)] = [node for node, _ in picks]
                weights.append(factor * math.prod(weight for _, weight in picks))
    return Rule(np.transpose(nodes), np.array(weights))


@functools.lru_cache(8)
def sobol(dim: int) -> Rule:
    """Independently scrambled Sobol' sets, `(dim, set, point)`. The scatter of the sets measures their error."""
    from scipy.special import ndtri
    from scipy.stats import qmc

    sets = [qmc.Sobol(dim, bits=52, rng=seed).random(SOBOL_POINTS).T for seed in range(SOBOL_SETS)]
    return Rule(
        ndtri(np.stack(sets, 1)), np.full((SOBOL_SETS, SOBOL_POINTS), 1 / (SOBOL_SETS * SOBOL_POINTS))
    )
