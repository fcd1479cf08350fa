"""Matrices as people write them, turned into checked two-dimensional arrays."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from meanfield.runtime.arguments import Floats, finite_array

Booleans = NDArray[np.bool_]
Complexes = NDArray[np.inexact]

SINGLE_ROUNDING = 1e-5  # the relative error that a few products in single precision can leave


def read_matrix(name: str, value: ArrayLike, rows: int | None = None, columns: int | None = None) -> Floats:
    """`value` with shape (rows, columns), where None admits any size.

    A number stands for that multiple of the identity, and a flat list for a column, or for a row if
    `rows` is 1.

    >>> read_matrix("B", [2, 1], rows=2).tolist()
    [[2.0], [1.0]]
    """
    array = finite_array(name, value)
    given = array.shape
    if array.ndim == 0 and (array == 0 or rows == columns or None in (rows, columns)):
        array = array * np.eye(rows or columns or 1, columns)
    elif array.ndim == 1:
        array = array[None, :] if rows == 1 else array[:, None]
    if array.ndim != 2 or array.size == 0 or array.shape != (rows or len(array), columns or array.shape[1]):
        raise ValueError(f"{name} must have shape ({rows or 'any'}, {columns or 'any'}); got {given}.")
    return array


def state_size(**given: ArrayLike) -> int:
    """The dimension of the state: the number of rows of the first of `given` that is not a number."""
    return next((len(read_matrix(name, value)) for name, value in given.items() if not np.isscalar(value)), 1)


def read_symmetric(name: str, array: Floats) -> Floats:
    """The symmetric part of matrices that are symmetric to single precision."""
    if (frobenius(array - array.mT) > SINGLE_ROUNDING * frobenius(array)).any():
        raise ValueError(f"{name} must be symmetric; got {array.tolist()}. Use ({name} + {name}.mT) / 2.")
    return symmetric(array)


def read_weight(name: str, value: ArrayLike, size: int, *, definite: bool = False) -> Floats:
    """A symmetric positive semidefinite matrix, or a positive definite one if `definite`.

    A negative eigenvalue that single precision explains, as in a rounded C'C, is set to zero.
    """
    array = read_symmetric(name, read_matrix(name, value, size, size))
    # In units that give a unit diagonal, a large weight cannot hide a small negative one.
    units = np.sqrt(np.abs(np.diag(array)) + 1e-7 * np.abs(array).max() + np.finfo(float).tiny)
    scaled = array / units[:, None] / units
    semidefinite, lowest = is_semidefinite(scaled, SINGLE_ROUNDING), np.linalg.eigvalsh(array)[0]
    if not semidefinite or (definite and lowest <= 0):
        raise ValueError(
            f"{name} must be positive {'definite' if definite else 'semidefinite'}, but it is "
            f"{'singular' if semidefinite else 'indefinite or negative'}: "
            f"its smallest eigenvalue is {lowest:.3g}."
        )
    if is_semidefinite(array):
        return array
    root = square_root(scaled) * units
    return symmetric(root.T @ root)


def read_gains(K: ArrayLike, K_mean: ArrayLike | None, *, n: int, m: int) -> tuple[Floats, Floats]:
    """The gains on the deviation and on the mean. With None for `K_mean`, K acts on the whole state."""
    return read_matrix("K", K, m, n), read_matrix("K_mean", K if K_mean is None else K_mean, m, n)


def symmetric(X: Floats) -> Floats:
    """The symmetric part (X + X')/2, over the last two axes."""
    return (X + X.mT) / 2


def frobenius(X: Floats) -> Floats:
    """The Frobenius norm over the last two axes."""
    return np.asarray(np.linalg.matrix_norm(X))


def is_semidefinite(X: Floats, slack: Floats | float = 1e-12) -> Booleans:
    """Whether each symmetric matrix in X is positive semidefinite, up to `slack` times its norm."""
    return np.linalg.eigvalsh(X)[..., 0] >= -slack * frobenius(X)


def square_root(X: Floats) -> Floats:
    """The symmetric root of a positive semidefinite matrix. Eigenvalues of rounding size count as zero."""
    values, vectors = np.linalg.eigh(X)
    values[values < len(X) * np.finfo(float).eps * values[-1]] = 0
    return vectors * np.sqrt(values) @ vectors.T
