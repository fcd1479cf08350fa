"""The running sums that are a learner's whole memory, and the regression on them."""

import functools
from typing import NamedTuple

import numpy as np

from meanfield.runtime.arguments import Floats
from meanfield.runtime.errors import NumericalError

DERIVATIVES = ("logarithm", "trapezoid", "left")
MOST_BATCHES = 64
MOST_TERMS = 300


class Fit(NamedTuple):
    """Least squares on features f: E[df]/dt = generator' f, and the observed cost is cost' f.

    The Gram matrix Σ f f' says how well each combination of coefficients is known.
    """

    generator: Floats
    cost: Floats
    gram: Floats


class Sums:
    """Sums over the samples, kept in at most MOST_BATCHES consecutive batches of time for the jackknife.

    When the batches are full, neighbours merge and the batch length doubles.
    """

    def __init__(self) -> None:
        self.batches: list[Floats] = []
        self.steps = 0
        self._length = 1

    @property
    def total(self) -> Floats:
        return functools.reduce(np.add, self.batches)

    @property
    def room(self) -> int:
        """The most steps that the next `add` may hold."""
        return self._length - self.steps % self._length

    def add(self, products: Floats, steps: int) -> None:
        """Add the sum of the products over the next `steps` steps, at most `room` of them."""
        if self.room == self._length:
            self.batches.append(products)
        else:
            self.batches[-1] += products
        self.steps += steps
        if self.steps == MOST_BATCHES * self._length:
            self.batches = list(map(np.add, self.batches[::2], self.batches[1::2]))
            self._length *= 2

    @property
    def shares(self) -> Floats:
        """The share of the samples that remains when each batch is left out."""
        lengths = np.minimum(self._length, self.steps - self._length * np.arange(len(self.batches)))
        return 1 - lengths / self.steps

    def is_exploding(self) -> bool:
        """Whether the sums overflow, or the first state's mean square grows 10⁴-fold between the halves."""
        sizes = np.array([batch[..., 0, 0] for batch in self.batches])
        early, late = (half.sum(axis=0) for half in np.array_split(sizes, 2))
        return not np.isfinite(self.batches).all() or bool((late / 1e4 > early).any())


def leave_one_out(batches: Floats) -> Floats:
    """The sum over the first axis, and then the sums without each batch in turn."""
    return np.tensordot(1 - np.eye(len(batches) + 1, len(batches), k=-1), batches, 1)


def fit(total: Floats, dt: float, derivative: str) -> Fit:
    """Solve the normal equations Σ f [f', (f⁺ - f)', r], in units that give the Gram matrix a unit diagonal.

    One step multiplies the features' expectations by T = exp(generator dt). With Z = (T + I)⁻¹(T - I),
    log T = 2 (Z + Z³/3 + ...). The "trapezoid" rule stops at the first term and is biased by O(dt²);
    the "left" sums of the paper take T - I and are biased by O(dt).
    """
    p = total.shape[-2]
    sizes = np.sqrt(np.linalg.diagonal(total[..., :p]))
    if not (np.isfinite(total).all() and sizes.all()):
        raise _excitation_error()
    rows, columns = sizes[..., :, None], sizes[..., None, :]
    gram, change = total[..., :p] / rows / columns, total[..., p : 2 * p] / rows / columns
    try:
        np.linalg.cholesky(gram - 1e-11 * np.eye(p))
    except np.linalg.LinAlgError:
        raise _excitation_error() from None
    if derivative == "left":
        increment = np.linalg.solve(gram, change)
    else:
        Z = np.linalg.solve(2 * gram + change, change)
        increment = 2 * (Z if derivative == "trapezoid" else _artanh(Z))
    cost = np.linalg.solve(gram, total[..., 2 * p :] / rows) / rows
    return Fit(increment * columns / rows / dt, cost, total[..., :p])


def _artanh(Z: Floats) -> Floats:
    """By its series: SciPy's `logm` takes a millisecond a matrix, and the jackknife needs thousands."""
    total, power, square = Z, Z, Z @ Z
    for order in range(3, 2 * MOST_TERMS, 2):
        power = power @ square
        total = total + power / order
        size = np.abs(power).max()
        if size < 1e-13:
            return total
        if size > 1e30:
            break
    raise NumericalError(
        "The samples are too few or too far apart to show the plant's fastest mode. "
        "Sample at a shorter step, or for longer."
    )


def _excitation_error() -> NumericalError:
    return NumericalError(
        "Too little excitation: the regression is singular. Record more samples, and add to each agent's "
        "input its own exploration noise (feedback alone, or one noise shared by all, is not enough)."
    )
