"""Linear systems with the operator's Jacobian, which is a sparse local part plus what the field couples.

The local part is factorised, and a Krylov method accounts for the rest from products with the Jacobian.
"""

import functools
import itertools
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from meanfield.fokker_planck.space.grid import GHOSTS, Grid
from meanfield.runtime.arguments import Floats

if TYPE_CHECKING:
    from scipy.sparse import csc_array

REACH = GHOSTS + 1
"""How many cells away, along each axis, a mass can change a rate while the field is frozen."""

LinearMap = Callable[[Floats], Floats]


class Unsolved(ArithmeticError):
    """The linear system is singular, or the iteration does not converge."""


class Colouring(NamedTuple):
    """Cells of one colour lie so far apart that one product gives all their columns.

    Curtis, Powell and Reid, IMA J. Appl. Math. 13, 1974.

    Attributes:
        colours: of each cell, from 0 up.
        rows, columns: the entries that may not be zero.
    """

    colours: np.ndarray
    rows: np.ndarray
    columns: np.ndarray

    @property
    def size(self) -> int:
        return int(self.colours.max()) + 1

    def matrix(self, products: Floats) -> "csc_array":
        """The matrix whose products with the indicators of the colours are the rows of `products`."""
        from scipy.sparse import csc_array

        values = products.reshape(self.size, -1)[self.colours.ravel()[self.columns], self.rows]
        kept = values != 0
        return csc_array((values[kept], (self.rows[kept], self.columns[kept])), (self.colours.size,) * 2)


@functools.lru_cache(maxsize=4)
def colouring_of(grid: Grid) -> Colouring:
    colours, rows, columns = np.zeros((), np.int32), np.zeros(1, np.int32), np.zeros(1, np.int32)
    for axis, n in enumerate(grid.cells):
        # Blocks of nearly equal length keep the distance across the ends of a periodic axis too.
        lengths = list(map(len, np.array_split(np.arange(n), max(1, n // (2 * REACH + 1)))))
        own = np.fromiter(itertools.chain(*map(range, lengths)), np.int32)
        here, there = np.broadcast_arrays(np.arange(n), np.arange(n) + np.arange(-REACH, REACH + 1)[:, None])
        pairs = np.unique((here * n + there % n)[grid.wraps(axis) | ((there >= 0) & (there < n))])
        colours = np.add.outer(colours * max(lengths), own)
        rows = np.add.outer(rows * n, (pairs // n).astype(np.int32)).ravel()
        columns = np.add.outer(columns * n, (pairs % n).astype(np.int32)).ravel()
    return Colouring(colours, rows, columns)


def resolvent(matrix: "csc_array", shift: complex, grid: Grid) -> LinearMap:
    """The map from b to the x with (shift - matrix) x = b, for a matrix on the cells of `grid`."""
    from scipy.sparse import eye_array
    from scipy.sparse.linalg import splu

    order = _dissection(grid)
    shifted = (shift * eye_array(len(order), format="csc") - matrix)[order][:, order].tocsc()
    try:
        factors = splu(shifted, "NATURAL", diag_pivot_thresh=1e-3, options={"SymmetricMode": True})
    except RuntimeError as error:
        raise Unsolved(str(error)) from None
    back = np.argsort(order)
    return lambda b: factors.solve(b[order])[back]


@functools.lru_cache(maxsize=4)
def _dissection(grid: Grid) -> np.ndarray:
    """The cells in an order that keeps the factors sparse: two halves, and then the strip that parts them.

    George, SIAM J. Numer. Anal. 10, 1973.
    """

    def ordered(block: np.ndarray) -> list[np.ndarray]:
        if block.ndim == 1 or max(block.shape) <= 2 * GHOSTS:
            return [block.ravel()]
        axis = int(np.argmax(block.shape))
        first = (block.shape[axis] - GHOSTS) // 2
        low, strip, high = np.split(block, [first, first + GHOSTS], axis)
        return [*ordered(low), *ordered(high), strip.ravel()]

    block, seams = np.arange(math.prod(grid.cells)).reshape(grid.cells), []
    for axis in filter(grid.wraps, grid.axes):
        seam, block = np.split(block, [GHOSTS], axis)
        seams.append(seam.ravel())
    return np.concatenate(ordered(block) + seams[::-1])
