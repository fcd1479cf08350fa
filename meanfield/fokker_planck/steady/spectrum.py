"""The rightmost eigenvalues of a large operator A, by Arnoldi's method on its resolvent at a positive shift.

The resolvent maps the left half-plane into a disc, and stiff modes to its rim near 0. An unstable mode lies outside
the disc, however fast it grows or turns, and outliers are what the method finds first (Meerbergen and Roose,
IMA J. Numer. Anal. 16, 1996). One Krylov space holds one copy of a multiple eigenvalue. So those found are locked,
and the search starts afresh until it finds nothing further right.
"""

import numpy as np

from meanfield.fokker_planck.space.krylov import Arnoldi, orthogonalised
from meanfield.fokker_planck.space.matrices import LinearMap, Unsolved
from meanfield.runtime.arguments import Floats

SIZES = (30, 36, 44, 54, 66, 80, 100, 125, 160, 200, 250)
"""The dimensions of the Krylov space at which its Ritz values are tested."""
CONVERGED = 1e-9
SETTLED = 1e-4
"""The relative residual at which the next eigenvalue is surely to the left of those that are wanted."""
CLOSEST = 1e-3
"""An eigenvalue this near the shift, relative to it, would drown the others in rounding errors."""
MOST_AT_ONCE = 16
MOST_LOCKED = 200


def rightmost(
    resolvent: LinearMap, shift: float, left_out: Floats, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """At least `count` eigenvalues from the right, all unstable ones and the next among them; and their vectors.

    Args:
        resolvent: maps b to the x with (shift - A) x = b.
        left_out: orthonormal rows, each a left or right eigenvector of an eigenvalue that does not count.
    """
    rng, locked = np.random.default_rng(0), left_out
    images, found = np.empty((0, left_out.shape[1])), np.empty(0, complex)
    while len(found) <= MOST_LOCKED:
        start = resolvent(orthogonalised(rng.standard_normal(left_out.shape[1:]), locked)[0])
        vectors, new_images = _search(resolvent, shift, locked, start, found, count)
        locked, images = np.vstack([locked, vectors]), np.vstack([images, new_images])
        values, shares = np.linalg.eig(locked[len(left_out) :] @ images.T)
        found = shift - 1 / values.astype(complex)
        if not len(vectors):
            order = np.argsort(found)[::-1][: _wanted(found, count)]
            return found[order], shares[:, order].T @ locked[len(left_out) :]
    raise Unsolved(f"Over {MOST_LOCKED} modes are unstable.")


def _wanted(eigenvalues: np.ndarray, count: int) -> int:
    return max(count, int(np.sum(eigenvalues.real > 0)) + 1)


def _search(
    resolvent: LinearMap, shift: float, locked: Floats, start: Floats, found: np.ndarray, count: int
) -> tuple[Floats, Floats]:
    """Orthonormal rows that span further modes which are wanted, if there are any, and their images."""
    from scipy.linalg import schur

    first, space = len(locked), Arnoldi(start, SIZES[-1], locked)
    for size in SIZES:
        values, shares = np.linalg.eig(square := space.grown_to(size, resolvent))
        basis, end = space.basis, first + space.count
        if np.abs(values).max() * shift * CLOSEST > 1:
            raise Unsolved("An eigenvalue lies at the shift.")
        residuals, growth = space.rest * np.abs(shares[-1] / values), (shift - 1 / values).real
        ranked = np.sort(np.append(growth, found.real))[::-1]
        is_wanted = growth >= ranked[min(_wanted(ranked, count), len(ranked)) - 1]
        is_kept = is_wanted & (residuals < CONVERGED)
        if not is_wanted.any() and residuals[np.argmax(growth)] < SETTLED:
            return basis[:0], basis[:0]
        # Some are enough: the next search goes on without them.
        if is_kept.any() and (is_kept.sum() >= min(is_wanted.sum(), MOST_AT_ONCE) or size == SIZES[-1]):

            def is_chosen(real: float, imaginary: float) -> bool:
                return bool(is_kept[np.argmin(np.abs(values - complex(real, imaginary)))])  # noqa: B023

            _, rotation, kept = schur(square, sort=is_chosen)
            rows = rotation[:, :kept].T
            return rows @ basis[first:end], rows @ space.images[: space.count, : end + 1] @ basis[: end + 1]
    raise Unsolved("The leading eigenvalues do not converge.")
