"""Functions of time that are known to within a stated error, with their extrema and crossings."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import integrate, optimize

Floats = NDArray[np.float64]
Complexes = NDArray[np.complex128]
OfTime = Callable[[Floats], Floats]

ROUNDING = 1e-12
"""The relative error allowed to a closed formula."""
UNDERFLOW = 1e-280


class Curve(NamedTuple):
    """The history q(t) of one quantity."""

    value: OfTime
    error: OfTime
    """Bounds the error of `value`."""
    rate: float | None = None
    """The asymptotic decay rate, -limsup log|q| / t, where it is known."""
    terms: tuple[Complexes, Complexes] | None = None
    """The c and λ of q = Re Σ c exp(λ t), if that holds up to rounding."""


def formula(value: OfTime, *, rate: float | None = None, floor: float = 0.0) -> Curve:
    """A curve whose error is rounding and at most `floor` more."""
    return Curve(value, lambda t: ROUNDING * np.abs(value(t)) + floor, rate)


def exponentials(coefficients: ArrayLike, exponents: ArrayLike) -> Curve:
    """Re Σ c exp(λ t). It has a rate if it decays and its slowest term is surely present."""
    c, exponent = np.ravel(coefficients).astype(complex), np.ravel(exponents).astype(complex)

    def error(t: Floats) -> Floats:
        return ROUNDING * np.exp(np.outer(t, exponent.real)) @ np.abs(c) + UNDERFLOW

    slowest = exponent.real[c != 0].max(initial=-np.inf)
    present = np.abs(c[exponent.real == slowest]).sum() > 1e-6 * np.abs(c).sum()
    rate = float(-slowest) if present and slowest < 0 else None
    return Curve(lambda t: (np.exp(np.outer(t, exponent)) @ c).real, error, rate, (c, exponent))


def composed(function: Callable[..., Floats], *curves: Curve, rate: float | None = None) -> Curve:
    """A function of other curves, with their errors carried through it."""

    def error(t: Floats) -> Floats:
        values = [curve.value(t) for curve in curves]
        centre = function(*values)
        moved = (
            function(*values[:i], values[i] + curve.error(t), *values[i + 1 :])
            for i, curve in enumerate(curves)
        )
        return ROUNDING * np.abs(centre) + sum(np.abs(each - centre) for each in moved)

    return Curve(lambda t: function(*(curve.value(t) for curve in curves)), error, rate)


def solution(
    velocity: Callable[[NDArray], NDArray], start: ArrayLike, t_end: float
) -> Callable[[Floats], NDArray]:
    """The solution of y' = velocity(y), of shape `(len(y), len(t))`. It is computed when first asked for."""

    @functools.cache
    def solve() -> Callable[[Floats], NDArray]:
        return integrate.solve_ivp(
            lambda t, y: velocity(y), (0, t_end), start, "DOP853", dense_output=True, rtol=1e-13, atol=1e-15
        ).sol

    return lambda t: solve()(t)


def sample_times(t_end: float) -> Floats:
    """Twenty times a period for up to a hundred periods, and a geometric ladder for initial layers."""
    return t_end * np.union1d(np.linspace(0, 1, 2001), np.geomspace(1e-9, 1, 400))


def maximum(function: OfTime, t_end: float) -> tuple[float, float]:
    """Where on [0, t_end] a function is largest, and its value there. Every high local maximum is refined."""
    times = sample_times(t_end)
    values = np.pad(function(times), 1, "edge")
    before, here, after = values[:-2], values[1:-1], values[2:]
    reach = np.where((here >= before) & (here >= after), 3 * here - before - after, -np.inf)
    peaks = np.argsort(-reach)[: np.clip(np.sum(reach >= here.max()), 1, 128)]
    low, high = times[np.maximum(peaks - 1, 0)], times[np.minimum(peaks + 1, len(times) - 1)]
    columns = np.arange(len(peaks))
    for _ in range(14):
        near = np.linspace(low, high, 9)
        found = function(near.ravel()).reshape(near.shape)
        best = found.argmax(0)
        low, high = near[np.maximum(best - 1, 0), columns], near[np.minimum(best + 1, 8), columns]
    return float(near.flat[found.argmax()]), float(found.max())


def first_zero(function: OfTime, t_end: float) -> float | None:
    """When a function first turns negative. None if it starts so, never does, or dips between the samples."""
    times = sample_times(t_end)
    if (first := np.argmax(function(times) < 0)) == 0:
        return None
    if maximum(lambda t: -function(t), times[first - 1])[1] >= 0:
        return None
    bracket = times[first - 1], times[first]
    return optimize.brentq(
        lambda t: function(np.array([t]))[0], *bracket, xtol=1e-300, rtol=1e-15, maxiter=500
    )
