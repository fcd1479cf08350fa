"""The solution of a stiff linear equation with a polynomial source, by Arnoldi's method on the resolvent.

The resolvent makes the number of iterations independent of the stiffness (van den Eshof and Hochbruck, SIAM J.
Sci. Comput. 27, 2006). The powers of the time join the unknowns, so that one exponential gives the solution.
"""

import functools
import math
from typing import NamedTuple

import numpy as np

from meanfield.fokker_planck.space.krylov import Arnoldi
from meanfield.fokker_planck.space.matrices import LinearMap, Unsolved
from meanfield.runtime.arguments import Floats

SHIFT = 12.0
"""The pole of the resolvent, in units of the reciprocal step."""
SIZES = (8, 11, 14, 18, 23, 29, 36, 44)
"""The dimensions of the Krylov space at which the solution is compared with the one before."""
NODES = 12
"""The solution is kept at this many even times of a step."""
PROBES = 16
ROUNDING = 2e-17


class Response(NamedTuple):
    """y(s) = exp(s generator)[:, 0] @ basis, where s runs from 0 to 1 over a step."""

    generator: Floats
    basis: Floats

    def every(self, spacing: float, count: int) -> Floats:
        """y at the first `count` positive multiples of `spacing`."""
        return _orbit(spacing * self.generator, count).dot(self.basis)


def respond(
    resolvent: LinearMap, source: Floats, scale: Floats, relative: float, absolute: float
) -> tuple[Response, Floats]:
    """The y with y' = A y + sum_k source[k] s^k and y(0) = 0, and its values at the `NODES`.

    Args:
        resolvent: maps b to the x with (SHIFT - A) x = b, both in the units of `scale`.
        scale: the unit of each unknown, in which lengths are Euclidean.
        relative, absolute: the tolerances. They hold in those units, and for the sum of the plain errors.
    """
    powers, size = source.shape
    lower = _resolvent_of_powers(powers)
    driven = lower.T.dot(source / scale)
    first = resolvent(driven[0])
    unit = SHIFT * math.sqrt(first.dot(first)) + 1e-100
    feed = np.concatenate([driven / unit, lower.T], axis=1)

    def image_of(vector: Floats) -> Floats:
        image = vector[size:].dot(feed)
        image[:size] = resolvent(image[:size] + vector[:size])
        return image

    space, earlier = Arnoldi(np.eye(1, size + powers, size)[0], SIZES[-1]), None
    space.add(np.concatenate([first / unit, lower[:, 0]]))
    for count in (count for count in SIZES if count > powers):
        hessenberg = space.grown_to(count, image_of)
        generator = SHIFT * np.eye(space.count) - np.linalg.inv(hessenberg)
        basis = unit * space.basis[: space.count, :size]
        values = _orbit(generator / NODES, NODES).dot(basis)
        if space.is_whole or (earlier is not None and _agree(values, earlier, scale, relative, absolute)):
            return Response(generator, basis * scale), values * scale
        earlier = values
    raise Unsolved("The Krylov space does not hold the solution.")


def fastest_unstable(resolvent: LinearMap, size: int) -> float:
    """The largest modulus of an eigenvalue of A with a positive real part, from Ritz values; 0 if there is none.

    It starts from a vector of its own, so it sees a mode that is still too faint for any estimate of an error.
    """
    start = resolvent(np.cos(np.arange(size) ** 2.0))
    space = Arnoldi(start, PROBES)
    values, vectors = np.linalg.eig(space.grown_to(PROBES, resolvent))
    rates, doubts = SHIFT - 1 / values, space.rest * np.abs(vectors[-1] / values**2)
    return float(np.abs(rates[(rates.real > 0) & (doubts < 0.1 * np.abs(rates))]).max(initial=0))


def _orbit(generator: Floats, count: int) -> Floats:
    """The first columns of exp(k generator), for k from 1 to `count`."""
    from scipy.linalg import expm

    step = expm(generator)
    rows = [step[:, 0]]
    for _ in range(count - 1):
        rows.append(step.dot(rows[-1]))
    return np.array(rows)


@functools.cache
def _resolvent_of_powers(count: int) -> Floats:
    """That of the equation (s^k)' = k s^(k - 1), for k below `count`."""
    return np.linalg.inv(SHIFT * np.eye(count) - np.diag(np.arange(1.0, count), -1))


def _agree(values: Floats, earlier: Floats, scale: Floats, relative: float, absolute: float) -> bool:
    norms = (lambda rows: math.sqrt(np.square(rows).sum(1).max()), lambda rows: abs(rows).dot(scale).max())
    gaps = values - earlier
    return all(norm(gaps) <= relative * norm(values) + absolute + ROUNDING < math.inf for norm in norms)
