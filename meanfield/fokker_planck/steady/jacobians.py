"""The linearisation at a point, in the frame that turns with a wave: as a dense matrix, or by its products.

It acts on the perturbations that keep the mass and, where it is arbitrary, the phase.
"""

import abc
import functools
import math
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from meanfield.fokker_planck.space.grid import Grid
from meanfield.fokker_planck.space.krylov import Iteration
from meanfield.fokker_planck.space.matrices import LinearMap, Unsolved, resolvent
from meanfield.fokker_planck.steady.spectrum import rightmost
from meanfield.runtime.arguments import Floats
from meanfield.runtime.errors import NumericalError

if TYPE_CHECKING:
    from scipy.sparse import csc_array

STALE = 30
"""A solution that needs more directions than this asks for new factors."""
SHIFTS = (1.37, 3.1)
"""For the spectrum, in rates of the longest waves, which may be eigenvalues. The second serves if the first fails."""
FAINTEST = 1e-8
NOT_ISOLATED = "The Jacobian is singular: the steady states are not isolated."


class NoConvergence(NumericalError):
    """Newton's method did not reach a steady state."""


class Jacobian(abc.ABC):
    """Its columns are the cells and then the parameter.

    Attributes:
        largest: the size of its largest entry, which sets that of rounding errors.
    """

    largest: float

    @abc.abstractmethod
    def solve_bordered(self, normal: Floats, rates: Floats, along: float) -> Floats:
        """The change of the point that changes the rates by `rates`, and `normal . point` by `along`."""

    @abc.abstractmethod
    def eigenvalues(self, count: int) -> np.ndarray:
        """From the largest real part down: at least `count`, and at least one more than are unstable."""

    @abc.abstractmethod
    def eigenvector(self, eigenvalue: complex) -> np.ndarray:
        """Of one of the eigenvalues that were returned last."""


class DenseJacobian(Jacobian):
    """`fixed` has the columns to which the perturbations are orthogonal."""

    def __init__(self, matrix: Floats, fixed: Floats) -> None:
        self._basis = basis = np.linalg.qr(fixed, "complete")[0][:, fixed.shape[1] :]
        self._reduced = basis.T @ np.column_stack([matrix[:, :-1] @ basis, matrix[:, -1]])
        self.largest = np.abs(self._reduced[:, :-1]).max()

    def solve_bordered(self, normal: Floats, rates: Floats, along: float) -> Floats:
        bordered = np.vstack([self._reduced, np.append(normal[:-1] @ self._basis, normal[-1])])
        try:
            step = np.linalg.solve(bordered, np.append(rates @ self._basis, along))
        except np.linalg.LinAlgError:
            raise NoConvergence(NOT_ISOLATED) from None
        return np.append(self._basis @ step[:-1], step[-1])

    def eigenvalues(self, count: int) -> np.ndarray:
        return np.sort_complex(np.linalg.eigvals(self._reduced[:, :-1]))[::-1]

    def eigenvector(self, eigenvalue: complex) -> np.ndarray:
        values, vectors = np.linalg.eig(self._reduced[:, :-1])
        return self._basis @ vectors[:, np.argmin(np.abs(values - eigenvalue))]


class Factors:
    """The resolvent of the local part at some earlier point. Only one is kept, since it may take a gigabyte."""

    def __init__(self, grid: Grid) -> None:
        self.grid, self.is_stale = grid, True
        self.apply: LinearMap = np.asarray

    def renew(self, matrix: "csc_array", shift: float) -> None:
        self.apply = np.asarray
        self.apply, self.is_stale = resolvent(matrix, shift, self.grid), False


class SparseJacobian(Jacobian):
    """Linear systems are solved by iteration, and only the leading eigenvalues are found.

    Args:
        product: with a change of the point.
        local: gives the sparse part that remains when the field is frozen.
        fixed: a column of ones, and then the slope of the density along each axis on which it can be turned.
    """

    def __init__(
        self,
        product: LinearMap,
        local: Callable[[], "csc_array"],
        fixed: Floats,
        masses: Floats,
        largest: float,
        factors: Factors,
    ) -> None:
        self._product, self._local, self._factors, self.largest = product, local, factors, largest
        self._fixed, self._masses = np.linalg.qr(fixed)[0], masses
        # Near a reversible equilibrium, the operator is symmetric in these units.
        self._units = np.sqrt(np.abs(masses) + max(FAINTEST * masses.max(), -masses.min()))
        self._last: tuple[Floats, Iteration] | None = None

    def solve_bordered(self, normal: Floats, rates: Floats, along: float) -> Floats:
        shift, factors = self._shift, self._factors

        def product(step: Floats) -> Floats:
            free = np.append(self._free(step[:-1]), step[-1])
            return np.append(
                self._free(self._product(free)) - shift * (step - free)[:-1], shift * normal @ free
            )

        def approximate(b: Floats) -> Floats:
            return np.append(-factors.apply(b[:-1]), b[-1] / shift)

        if self._last is None or self._last[0] is not normal:
            self._last = normal, Iteration(product, approximate, 1e-7)
        iteration = self._last[1]
        for may_be_stale in (True, False):
            try:
                if factors.is_stale:
                    factors.renew(self._local(), shift)
                step = iteration(np.append(self._free(rates), shift * along))
            except Unsolved as error:
                factors.is_stale = True
                if not may_be_stale:
                    raise NoConvergence(
                        f"A linear system of Newton's method has no solution. {error}"
                    ) from None
            else:
                break
        factors.is_stale = iteration.count > STALE
        return np.append(self._free(step[:-1]), step[-1])

    def eigenvalues(self, count: int) -> np.ndarray:
        self._last = None
        for factor in SHIFTS:
            try:
                self._values, self._vectors = self._rightmost(factor * self._shift, count)
            except Unsolved as error:
                cause = str(error)
            else:
                return self._values
        raise NumericalError(
            f"The stability of a steady state cannot be decided. {cause} Ask for fewer modes, or change cells."
        )

    def _rightmost(self, shift: float, count: int) -> tuple[np.ndarray, np.ndarray]:
        self._factors.renew(self._local(), shift)
        # The mass is a left eigenvector, and each slope a right one.
        left_out = np.linalg.qr(np.column_stack([units := self._units, self._fixed[:, 1:] / units[:, None]]))[
            0
        ]
        inverse = Iteration(
            lambda y: shift * y - self._scaled_product(y),
            lambda b: self._factors.apply(b * units) / units,
            1e-10 + 1e-15 * self.largest / shift,
        )
        return rightmost(inverse, shift, left_out.T, count)

    def eigenvector(self, eigenvalue: complex) -> np.ndarray:
        return self._free(self._vectors[np.argmin(np.abs(self._values - eigenvalue))] * self._units)

    @functools.cached_property
    def _shift(self) -> float:
        """The rate at which the longest waves in the density change, whether they grow, decay or turn."""
        cells, rates = self._factors.grid.cells, [1e-9 * self.largest]
        for n, places in zip(cells, np.indices(cells).reshape(len(cells), -1), strict=True):
            wave = np.exp(2j * math.pi * places / n)
            wave = (wave - np.average(wave, weights=self._masses)) * self._masses / self._units
            images = [self._scaled_product(part) for part in (wave.real, wave.imag)]
            rates.append(float(np.linalg.norm(images) / np.linalg.norm(wave)))
        return max(rates)

    def _scaled_product(self, y: Floats) -> Floats:
        return self._product(np.append(y * self._units, 0)) / self._units

    def _free(self, change: Floats) -> Floats:
        return change - self._fixed @ (change @ self._fixed)
