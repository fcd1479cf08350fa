"""Value iteration: Euler steps on the Riccati flow X' = Ric(X), with restarts.

`update` is the one step of Algorithms B1, 1 and D1 of Wang, Li and Cao. They differ only in the equation
that it is given: the true one plus noise, or the latest estimate from data.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from meanfield.runtime.arguments import Floats, finite_array, number
from meanfield.runtime.errors import NumericalError
from meanfield.social.matrices import Booleans, frobenius, is_semidefinite, read_symmetric, read_weight
from meanfield.social.riccati import Equation, is_solved, newton

CYCLE = 32  # steps for the fast modes to settle between two long steps
MAX_CYCLES = 2000
PATIENCE = 16  # cycles in which the distance to the solution must halve
MAX_RESETS = 6
NEGLIGIBLE = 1e-3  # eigenvalues of X below this share of its norm may change sign on the way


class Iterate(NamedTuple):
    """The state of value iteration.

    Attributes:
        X: the present matrix.
        radius: the norm above which X restarts.
        resets: the number of restarts so far.
        k: the number of steps so far.
    """

    X: Floats
    radius: Floats
    resets: NDArray[np.int_] | int = 0
    k: int = 0


@dataclass(frozen=True)
class Adapted:
    """The default rule of value iteration, which takes its step, start and radius from the equation.

    The step h_k is the largest that is stable at the current iterate, times (1 + k/100)^-decay, and changes
    no x'Xx by more than a quarter. An iterate that blows up or turns clearly indefinite restarts with
    shorter steps and a thousand times the radius.

    Args:
        decay: the exponent, between 0 and 1. Under noise the error falls as k^(-decay/2).
    """

    decay: float = 0.6

    def __post_init__(self) -> None:
        if number("decay", self.decay, at_least=0) > 1:
            raise ValueError(f"decay must be at most 1, or the steps stop short; got {self.decay!r}.")

    def begin(self, equation: Equation) -> Iterate:
        """The first iterate, to which a restart returns."""
        X = equation.first_guess()
        return Iterate(X, 1e6 * frobenius(X))

    def step_size(self, equation: Equation, now: Iterate, direction: Floats) -> Floats:
        # The trust step depends on the noise and would bias the limit. It does not decay, so it soon stops binding.
        """The h of the proposal X + h direction."""
        decaying = _stable_step(equation, now.X) * (1 + now.k / 100) ** -self.decay
        return np.minimum(decaying, _trust_step(now, direction))

    def accepts(self, X: Floats, now: Iterate) -> Booleans:
        # The slack grows because an estimated equation can have a slightly indefinite solution.
        """Whether the proposal X becomes the next iterate."""
        return (frobenius(X) <= now.radius) & is_semidefinite(X, NEGLIGIBLE * (1 + now.resets) ** 3)

    def widen(self, radius: Floats) -> Floats:
        """The radius after a restart."""
        return 1e3 * radius


@dataclass(frozen=True, eq=False)
class Printed:
    """The rule of Wang, Li and Cao's Algorithm B1, with steps h_k = step (1 + k/offset)^-decay.

    A proposal that is not positive semidefinite, or whose norm exceeds the radius, sends the iterate back
    to `start` and adds 1 to the radius.

    Args:
        step: the first step, h_0.
        decay: the exponent. The paper asks for summable steps (decay > 1), which stop short of the solution.
        offset: the number of steps after which the decay sets in.
        start: the first iterate, positive semidefinite.
        radius: the first radius.
    """

    step: float = 0.05
    decay: float = 0.6
    offset: float = 100.0
    start: ArrayLike = 0.0
    radius: float = 0.0

    def __post_init__(self) -> None:
        number("step", self.step, above=0)
        number("decay", self.decay, at_least=0)
        number("offset", self.offset, above=0)
        number("radius", self.radius, at_least=0)

    def begin(self, equation: Equation) -> Iterate:
        shape = equation.first_guess().shape
        X = np.broadcast_to(read_weight("start", self.start, shape[-1]), shape)
        return Iterate(X, np.full(shape[:-2], float(self.radius)))

    def step_size(self, equation: Equation, now: Iterate, direction: Floats) -> float:
        return self.step * (1 + now.k / self.offset) ** -self.decay

    def accepts(self, X: Floats, now: Iterate) -> Booleans:
        return (frobenius(X) <= now.radius) & is_semidefinite(X)

    def widen(self, radius: Floats) -> Floats:
        return radius + 1


Rule = Adapted | Printed


def update(equation: Equation, now: Iterate, rule: Rule, noise: Floats | float = 0.0) -> Iterate:
    """Propose X + h (Ric(X) + noise), and restart the iterates that `rule` does not accept."""
    direction = equation.residual(now.X) + noise
    X = now.X + np.expand_dims(rule.step_size(equation, now, direction), (-2, -1)) * direction
    accepted = rule.accepts(X, now)
    if accepted.all():
        return now._replace(X=X, k=now.k + 1)
    return Iterate(
        X=np.where(accepted[..., None, None], X, rule.begin(equation).X),
        radius=np.where(accepted, now.radius, rule.widen(now.radius)),
        resets=now.resets + ~accepted,
        k=now.k + 1,
    )


def iterates(equation: Equation, noises: Iterable[ArrayLike], rule: Rule | None = None) -> Iterator[Iterate]:
    """Algorithm B1 of Wang, Li and Cao: X_{k+1} = X_k + h_k (Ric(X_k) + Δ_k), with restarts.

    Args:
        equation: gives the map Ric.
        noises: the symmetric disturbances Δ_k. With shape (replicas, n, n) they run that many paths at once.
        rule: chooses the steps h_k and the restarts; `Adapted()` by default.

    Yields:
        One `Iterate` for each disturbance.

    >>> from meanfield.social import paper_example
    >>> equation = paper_example().deviation
    >>> *_, last = iterates(equation, [0.0] * 1000, Printed())
    >>> bool(np.allclose(last.X, equation.solve())), int(last.resets)
    (True, 10)
    """
    rule = rule or Adapted()
    now = rule.begin(equation)
    for noise in noises:
        now = update(equation, now, rule, _read_noise(noise, now.X.shape[-1]))
        yield now


def _read_noise(noise: ArrayLike, n: int) -> Floats:
    array = finite_array("noises", noise)
    array = array if array.ndim else array * np.eye(n)
    if array.shape[-2:] != (n, n):
        raise ValueError(f"noises must hold symmetric matrices of size {n}; got shape {array.shape}.")
    return read_symmetric("noises", array)


def converge(equation: Equation, start: Floats | None = None) -> Floats:
    """The stabilising solution, by value iteration without noise from `start` or the default rule's.

    Euler's method needs about 1/ζ² steps for a closed-loop pole of damping ratio ζ. So once the iterate
    stabilises and its progress stalls, `newton` finishes.
    """
    rule, long_rule = Adapted(decay=0), _LongStep(decay=0)
    now = rule.begin(equation)
    if start is not None:
        now = now._replace(X=start)
    distance = np.array(np.inf)
    for cycle in range(MAX_CYCLES):
        for _ in range(CYCLE - 1):
            now = update(equation, now, rule)
        correction = equation.correction(now.X)
        if (solved := is_solved(equation, now.X, correction)).all():
            return now.X
        if cycle % PATIENCE == 0:
            before, distance = distance, frobenius(correction)
            if (~solved & (distance > before / 2)).any() and (equation.rates(now.X).real < 0).all():
                return newton(equation, now.X)
        if np.max(now.resets) > MAX_RESETS:
            raise NumericalError("Value iteration keeps restarting: it finds no stabilising solution.")
        now = update(equation, now, long_rule)
    rates = equation.rates(now.X)
    raise NumericalError(
        f"Value iteration did not converge in {now.k} steps: the closed loop is too stiff or too lightly "
        f"damped for it (its slowest mode has the rate {-rates.real.max() / 2:.3g}, and its fastest "
        f"{np.abs(rates).max() / 2:.3g}). Use another method."
    )


class _LongStep(Adapted):
    """A step along Ric(X) to near the point that is closest to Newton's iterate.

    Once the fast modes have settled, Ric(X) points along the slow ones. Without such steps, the work grows
    in proportion to the ratio of the fastest rate to the slowest.
    """

    def step_size(self, equation: Equation, now: Iterate, direction: Floats) -> Floats:
        along, error = _whiten(now.X, direction), _whiten(now.X, equation.correction(now.X))
        nearest = np.abs((along * error).sum(axis=(-2, -1))) * _inverse(frobenius(along) ** 2)
        # Stopping short of the nearest point breaks the zigzag of exact line searches.
        return np.minimum(0.8 * nearest, _trust_step(now, direction))


def _stable_step(equation: Equation, X: Floats) -> Floats:
    """0.9 min |Re μ| / |μ|² over the rates μ. The step h = |Re μ| / |μ|² minimises Euler's factor |1 + hμ|."""
    rates = equation.rates(X)
    inverse = _inverse(np.abs(rates))
    # The floor on the damping lets a pole cross the imaginary axis.
    return 0.9 * (np.maximum(np.abs(rates.real) * inverse, 0.01) * inverse).min(axis=-1)


def _trust_step(now: Iterate, direction: Floats) -> Floats:
    """The step that changes each x'Xx by at most a quarter, so that Ric is nearly linear over it."""
    speed = np.abs(np.linalg.eigvalsh(_whiten(now.X, direction))).max(axis=-1)
    return 0.25 / (1 + now.resets) * _inverse(speed)


def _whiten(X: Floats, change: Floats) -> Floats:
    """`change` in coordinates where X is the identity, apart from its negligible eigenvalues."""
    values, vectors = np.linalg.eigh(X)
    sizes = np.abs(values) + NEGLIGIBLE * frobenius(X)[..., None]
    whitening = vectors * _inverse(np.sqrt(sizes))[..., None, :]
    return whitening.mT @ change @ whitening


def _inverse(size: Floats) -> Floats:
    """1 / size, kept finite at zero: an exact solution has no residual, and an integrator no rate."""
    return 1 / np.maximum(size, 1e-50)
