"""Hypothesis strategies for parameters, objectives and laws. They shrink to round numbers."""

import math
from collections.abc import Sequence
from typing import Any

from hypothesis import strategies as st

import meanfield as mf

_STEPS_PER_DECADE = 16


def _rounded(value: float, digits: int, low: float, high: float) -> float:
    return min(max(float(f"{value:.{digits}g}"), low), high)


def positive(low: float = 0.01, high: float = 100.0) -> st.SearchStrategy[float]:
    """Numbers from `low` to `high`, even on a logarithmic scale. They shrink towards 1."""
    if not 0 < low <= high:
        raise ValueError(f"positive needs 0 < low <= high; got {low} and {high}.")
    ends = (round(_STEPS_PER_DECADE * math.log10(end)) for end in (low, high))
    return st.builds(
        lambda step, digits: _rounded(10 ** (step / _STEPS_PER_DECADE), digits, low, high),
        st.integers(*ends),
        st.integers(1, 2),
    )


def real(size: float = 5.0) -> st.SearchStrategy[float]:
    """Numbers from `-size` to `size`, evenly. They shrink towards 0."""
    return st.builds(
        lambda step, digits: _rounded(size * step / 50, digits, -size, size),
        st.integers(-50, 50),
        st.integers(1, 2),
    )


def vectors(dim: int, size: float = 5.0) -> st.SearchStrategy[list[float]]:
    return st.lists(real(size), min_size=dim, max_size=dim)


def bounded_objectives() -> st.SearchStrategy[Any]:
    """Bounded wells at the origin, all of which satisfy Assumption 4.1 of the M-CBO paper."""
    return st.just(mf.GaussianWell()) | st.builds(mf.CappedQuadratic, cap=positive(0.1, 10))


def objectives() -> st.SearchStrategy[Any]:
    """Every standard objective, with its minimiser moved."""
    kinds = (mf.Quadratic, mf.GaussianWell, mf.CappedQuadratic, mf.Rastrigin, mf.Ackley)
    return st.one_of(*(st.builds(kind, real(2)) for kind in kinds), st.builds(mf.DoubleWell, real(1)))


def decaying_noise() -> st.SearchStrategy[mf.ExponentialDecay]:
    return st.builds(mf.ExponentialDecay, positive(0.03, 10), positive(0.1, 5))


def momentum_cbo(**chosen: Any) -> st.SearchStrategy[mf.MomentumCBO]:
    """M-CBO over three decades of each parameter. A keyword replaces one by a value or another strategy."""
    defaults = {
        "objective": bounded_objectives(),
        "beta": positive(0.01, 100),
        "sigma": positive(0.01, 10),
        **{name: positive(0.03, 30) for name in ("m", "gamma1", "gamma2")},
    }
    return st.builds(mf.MomentumCBO, **defaults | as_strategies(chosen))


def gaussians(
    dim: int, size: float = 3.0, variances: tuple[float, float] = (0.01, 10.0)
) -> st.SearchStrategy[mf.Gaussian]:
    """Gaussian laws with independent coordinates."""
    return st.builds(
        mf.Gaussian, vectors(dim, size), st.lists(positive(*variances), min_size=dim, max_size=dim)
    )


def clouds(dim: int, counts: Sequence[int] = (1, 4), size: float = 5.0) -> st.SearchStrategy[mf.Samples]:
    """Weighted point sets. Each of `counts` compiles anew, so keep them few."""

    def of(count: int) -> st.SearchStrategy[mf.Samples]:
        points, weights = (
            st.lists(each, min_size=count, max_size=count)
            for each in (vectors(dim, size), positive(0.001, 1))
        )
        return st.builds(mf.Samples, points, weights)

    return st.one_of(*map(of, counts))


def as_strategies(values: dict[str, Any]) -> dict[str, st.SearchStrategy[Any]]:
    return {
        name: value if isinstance(value, st.SearchStrategy) else st.just(value)
        for name, value in values.items()
    }
