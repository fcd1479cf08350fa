"""Krylov spaces of an operator that is known only by its products: for its spectrum, and for its inverse."""

import math

import numpy as np

from meanfield.fokker_planck.space.matrices import LinearMap, Unsolved
from meanfield.runtime.arguments import Floats

MOST_DIRECTIONS = 240


class Arnoldi:
    """An orthonormal basis of the Krylov space of `start`, with room for `most` dimensions.

    Args:
        locked: orthonormal rows that lead the `basis`, so that the space is orthogonal to them.

    Attributes:
        images: row k has the coordinates in `basis` of the image of the space's vector k.
        rest: the length of the part of the last image that leaves the space.
    """

    def __init__(self, start: Floats, most: int, locked: Floats | None = None) -> None:
        first = self._first = 0 if locked is None else len(locked)
        self.basis, self.images = np.empty((first + most + 1, len(start))), np.zeros((most, first + most + 1))
        if locked is not None:
            self.basis[:first], start = locked, orthogonalised(start, locked)[0]
        self.basis[first], self.count, self.rest = start / _length(start), 0, 1.0

    @property
    def is_whole(self) -> bool:
        return self.rest < 1e-15

    def add(self, image: Floats) -> None:
        """Take in the image of the last vector of the basis."""
        end = self._first + self.count + 1
        rest, self.images[self.count, :end] = orthogonalised(image, self.basis[:end])
        self.images[self.count, end] = self.rest = _length(rest)
        if not math.isfinite(self.rest):
            raise Unsolved("The operator is not finite.")
        np.divide(rest, self.rest or 1, out=self.basis[end])
        self.count += 1

    def grown_to(self, count: int, operator: LinearMap) -> Floats:
        """The Hessenberg matrix of `operator` on `count` dimensions, or on fewer if they are invariant."""
        while self.count < count and not self.is_whole:
            self.add(operator(self.basis[self._first + self.count]))
        return self.images[: self.count, self._first : self._first + self.count].T


class Iteration:
    """Solves `product(x) = b` for one b after another, given an approximate inverse.

    It is the generalised conjugate residual method (Eisenstat, Elman and Schultz, SIAM J. Numer. Anal. 20,
    1983), and keeps its directions. Once they span what the approximation misses, as they soon do for a field
    of a few averages, a solution costs one product.
    """

    def __init__(self, product: LinearMap, approximate: LinearMap, tolerance: float) -> None:
        self.product, self.approximate, self.tolerance = product, approximate, tolerance
        self.count = 0

    def __call__(self, b: Floats) -> Floats:
        x = self.approximate(b)
        residual, enough = b - self.product(x), self.tolerance * _length(b)
        if not self.count or self.count > MOST_DIRECTIONS * 2 // 3:
            self.count, (self._directions, self._images) = 0, np.empty((2, MOST_DIRECTIONS, len(x)), x.dtype)
        while True:
            directions, images = self._directions[: self.count], self._images[: self.count]
            shares = images.dot(residual.conj()).conj()
            x, residual = x + shares.dot(directions), residual - shares.dot(images)
            if (size := _length(residual)) <= enough:
                return x
            if self.count == MOST_DIRECTIONS or not np.isfinite(size):
                raise Unsolved("The iteration does not converge.")
            self._extend(self.approximate(residual))

    def _extend(self, direction: Floats) -> None:
        image, shares = orthogonalised(self.product(direction), self._images[: self.count])
        if not (length := _length(image)) > 0:
            raise Unsolved("The matrix is singular.")
        self._directions[self.count] = (direction - shares @ self._directions[: self.count]) / length
        self._images[self.count] = image / length
        self.count += 1


def orthogonalised(vector: Floats, basis: Floats) -> tuple[Floats, Floats]:
    """`vector` less its parts along the orthonormal rows of `basis`, and those parts. Twice is enough."""
    first = basis.dot(vector.conj()).conj()
    vector = vector - first.dot(basis)
    second = basis.dot(vector.conj()).conj()
    return vector - second.dot(basis), first + second


def _length(vector: Floats) -> float:
    """On a small grid the checks of `numpy.linalg.norm` cost more than its sum."""
    return math.sqrt(vector.dot(vector.conj()).real)
