"""Value iteration: Euler steps on the Riccati flow X' = Ric(X), with restarts.

`update` is the one step of Algorithms B1, 1 and D1 of Wang, Li and Cao. They differ only in the equation
that it is given: the true one plus noise, or the latest estimate from data.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from meanfield.runtime.arguments import Floats, finite_array, number
from meanfield.runtime.errors import NumericalError
from meanfield.social.matrices import frobenius, is_semidefinite, weight
from meanfield.social.riccati import Equation, is_solved

CYCLE = 32  # steps for the fast modes to settle between two long steps
MAX_CYCLES = 2000
MAX_RESETS = 6
NEGLIGIBLE = 1e-3  # eigenvalues of X below this share of its norm may change sign on the way


class Iterate(NamedTuple):
    """X after k steps, with the norm at which it will restart and the restarts so far."""

    X: Floats
    radius: Floats
    resets: Any = 0
    k: int = 0


@dataclass(frozen=True)
class Adapted:
    """The default rule, which takes its step, start and radius from the equation.

    The step is the largest that is stable at the current iterate, times (1 + k/100)^-decay. An iterate that
    blows up or turns clearly indefinite restarts with more caution and a thousand times the radius.
    """

    decay: float = 0.6

    def __post_init__(self) -> None:
        if number("decay", self.decay, at_least=0) > 1:
            raise ValueError(f"decay must be at most 1, or the steps stop short; got {self.decay!r}.")

    def begin(self, equation: Equation) -> Iterate:
        X = equation.first_guess()
        return Iterate(X, 1e6 * frobenius(X))

    def step_size(self, equation: Equation, now: Iterate, direction: Floats) -> Any:
        # Only the first decays. The second depends on the noise, and would bias the limit if it went on binding.
        decaying = _stable_step(equation, now.X) * (1 + now.k / 100) ** -self.decay
        return np.minimum(decaying, _modest_step(now, direction))

    def accepts(self, X: Floats, now: Iterate) -> Any:
        # The slack grows because an estimated equation can have a slightly indefinite solution.
        return (frobenius(X) <= now.radius) & is_semidefinite(X, NEGLIGIBLE * (1 + now.resets) ** 3)

    def widen(self, radius: Floats) -> Floats:
        return 1e3 * radius


@dataclass(frozen=True, eq=False)
class Printed:
    """The paper's rule, with steps h_k = step (1 + k/offset)^-decay.

    A proposal that is not positive semidefinite, or whose norm exceeds the radius, sends the iterate back
    to `start` and adds 1 to the radius. The paper asks for summable steps (decay > 1), which stop short.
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
        X = np.broadcast_to(weight("start", self.start, shape[-1]), shape)
        return Iterate(X, np.full(shape[:-2], float(self.radius)))

    def step_size(self, equation: Equation, now: Iterate, direction: Floats) -> Any:
        return self.step * (1 + now.k / self.offset) ** -self.decay

    def accepts(self, X: Floats, now: Iterate) -> Any:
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


def iterates(equation: Equation, noises: Iterable[Any], rule: Rule | None = None) -> Iterator[Iterate]:
    """Algorithm B1: one iterate for each symmetric disturbance Δ_k in `noises`.

    Disturbances of shape (replicas, n, n) run that many paths at once.

    >>> from meanfield.social import paper_example
    >>> equation = paper_example().deviation
    >>> *_, last = iterates(equation, [0.0] * 1000, Printed())
    >>> bool(np.allclose(last.X, equation.solve())), int(last.resets)
    (True, 10)
    """
    rule = rule or Adapted()
    now = rule.begin(equation)
    for noise in noises:
        now = update(equation, now, rule, _checked_noise(noise, now.X.shape[-1]))
        yield now


def _checked_noise(noise: Any, n: int) -> Floats:
    array = finite_array("noises", noise)
    array = array if array.ndim else array * np.eye(n)
    if array.shape[-2:] != (n, n) or not np.array_equal(array, array.mT):
        raise ValueError(
            f"noises must hold symmetric matrices of size {n}; got {array!r}. Use (noise + noise.mT) / 2."
        )
    return array


def converge(equation: Equation, start: Floats | None = None) -> Floats:
    """Iterate without noise until X is confirmed as the stabilising solution."""
    rule, long_rule = Adapted(decay=0), _Long(decay=0)
    now = rule.begin(equation)
    if start is not None:
        now = now._replace(X=start)
    for _ in range(MAX_CYCLES):
        for _ in range(CYCLE - 1):
            now = update(equation, now, rule)
        if is_solved(equation, now.X).all():
            return now.X
        if np.max(now.resets) > MAX_RESETS:
            raise NumericalError("Value iteration keeps restarting: it finds no stabilising solution.")
        now = update(equation, now, long_rule)
    rates = equation.rates(now.X)
    raise NumericalError(
        f"Value iteration did not converge in {now.k} steps: the closed loop is too stiff or too lightly "
        f"damped for it (its slowest mode has the rate {-rates.real.max() / 2:.3g}, and its fastest "
        f"{np.abs(rates).max() / 2:.3g}). Use another method."
    )


class _Long(Adapted):
    """Once the fast modes have settled, the residual points along the slow ones: stride along it.

    Without such steps, the work grows in proportion to the ratio of the fastest rate to the slowest.
    """

    def step_size(self, equation: Equation, now: Iterate, direction: Floats) -> Any:
        along, error = _relative(now.X, direction), _relative(now.X, equation.correction(now.X))
        nearest = np.abs((along * error).sum(axis=(-2, -1))) * _inverse(frobenius(along) ** 2)
        # Stopping short of the nearest point breaks the zigzag of exact line searches.
        return np.minimum(0.8 * nearest, _modest_step(now, direction))


def _stable_step(equation: Equation, X: Floats) -> Floats:
    """Nearly the step |Re μ| / |μ|² that contracts a mode μ most, for the mode that needs the smallest."""
    rates = equation.rates(X)
    inverse = _inverse(np.abs(rates))
    # The floor on the damping lets a pole cross the imaginary axis.
    return 0.9 * (np.maximum(np.abs(rates.real) * inverse, 0.01) * inverse).min(axis=-1)


def _modest_step(now: Iterate, direction: Floats) -> Floats:
    """The step that changes each x'Xx by at most a quarter, so that Ric is nearly linear over it."""
    speed = np.abs(np.linalg.eigvalsh(_relative(now.X, direction))).max(axis=-1)
    return 0.25 / (1 + now.resets) * _inverse(speed)


def _relative(X: Floats, change: Floats) -> Floats:
    """`change` in coordinates where X is the identity, apart from its negligible eigenvalues."""
    values, vectors = np.linalg.eigh(X)
    sizes = np.abs(values) + NEGLIGIBLE * frobenius(X)[..., None]
    whitening = vectors * _inverse(np.sqrt(sizes))[..., None, :]
    return whitening.mT @ change @ whitening


def _inverse(size: Floats) -> Floats:
    """1 / size, kept finite at zero: an exact solution has no residual, and an integrator no rate."""
    return 1 / np.maximum(size, 1e-50)
