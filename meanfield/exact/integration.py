"""Integrating y' = f(t, y) with an error bound for every unknown at every time.

Each unknown is controlled relative to its own size. Beside the solution run a few *twins*, which start off by
the error of the start, and are pushed away at every step by the local error and by the error of f itself. Their
distance from the solution is the global error: it decays where the flow contracts and grows where it is unstable.
"""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.polynomial import legendre

from meanfield.exact.collocation import LARGEST_DENSE, Step, radau
from meanfield.runtime.arguments import Floats
from meanfield.runtime.errors import NumericalError
from meanfield.runtime.precision import EPSILON

TOLERANCE = 1e-11
SAFETY = 2.0
DYNAMIC_RANGE = 1e-130
"""An unknown keeps its relative accuracy down to this share of its largest value."""
TINY = 1e-270
MOST_GROWTH = 6.0
"""The most e-foldings of an unstable mode in one step. An implicit method would damp many more."""
MOST_SHORTEST_STEPS = 40
MOST_UNKNOWNS_IF_STIFF = 3000
MAX_STEPS = 10_000
OPERATIONS_PER_STEP = 2e6
"""The linear algebra that takes as long as one step of a small system."""
POINTS_PER_STEP = 16
PARTS = 4


class System(NamedTuple):
    """A differential equation. Its functions take times `(m,)` and states `(m, unknown)`.

    Attributes:
        rates: f.
        rate_errors: a bound on the error with which f is computed, by rounding and quadrature.
        start, start_errors: y(0) and a bound on its error.
        explain: raises a more telling `NumericalError`, if it can, for a time and state where f is not finite.
        switches: `(m, switch)`, quantities at whose zeros and extrema f may change too briefly for the nodes.
        cost: the work of a step, where 1 is that of a small system. It counts towards `max_steps`.
        stages, twins: fewer suit an f that is costly to evaluate.
    """

    rates: Callable[[Floats, Floats], Floats]
    rate_errors: Callable[[Floats, Floats], Floats]
    start: Floats
    start_errors: Floats
    explain: Callable[[float, Floats], object] = lambda t, y: None
    switches: Callable[[Floats, Floats], Floats] | None = None
    cost: float = 1.0
    stages: int = 20
    twins: int = 4


@dataclasses.dataclass(frozen=True)
class Trajectory:
    """A solution as one polynomial a step.

    Attributes:
        knots: the ends of the steps.
        starts: `(knot, unknown)`, the solution there.
        series: `(step, degree, unknown)`, the Legendre coefficients of its change since the step began.
        errors: `(knot, part, unknown)`, a bound on its error at t = 0, and then in equal parts of each step.
    """

    knots: Floats
    starts: Floats
    series: Floats
    errors: Floats

    @property
    def size(self) -> int:
        """The number of unknowns."""
        return self.starts.shape[1]

    @property
    def times(self) -> Floats:
        """Times that resolve the solution: a step spans at most about one oscillation."""
        inner = np.linspace(self.knots[:-1], self.knots[1:], POINTS_PER_STEP, endpoint=False)
        return np.unique(np.append(inner, self.knots[-1]))

    def at(self, times: Floats) -> tuple[Floats, Floats]:
        """The solution `(time, unknown)` and its error bound."""
        ends = np.searchsorted(self.knots, times)
        values, inside = self.starts[ends], np.flatnonzero(self.knots[ends] != times)
        steps = ends[inside] - 1
        shares = (times[inside] - self.knots[steps]) / np.diff(self.knots)[steps]
        values[inside] = self.starts[steps]
        for degree, basis in enumerate(legendre.legvander(2 * shares - 1, self.series.shape[1] - 1).T):
            values[inside] += basis[:, None] * self.series[steps, degree]
        parts = np.full(len(times), PARTS - 1)
        parts[inside] = np.minimum(shares * PARTS, PARTS - 1)
        return values, self.errors[ends, parts]


@np.errstate(all="ignore")  # A trial step may overflow; it is then rejected.
def integrate(system: System, stops: Floats, refinement: int, max_steps: int) -> Trajectory:
    """Solve from t = 0 to the last of `stops`, ending a step at each of them.

    Args:
        refinement: each level makes the tolerance 30 times smaller, and so the steps different.
        max_steps: the work after which to give up, rejected steps included.

    Raises:
        NumericalError: if the solution overflows, blows up or needs more than `max_steps`.
    """
    if not system.start.size:
        knots = np.unique([0, *stops])
        return Trajectory(knots, np.empty((len(knots), 0)), *np.empty((2, len(knots), PARTS, 0)))
    march = _March(system, max(TOLERANCE / 30**refinement, 1e-13), stops[-1])
    for stop in stops:
        while march.t < stop:
            if march.work + system.cost > max_steps:
                raise NumericalError(
                    f"The flow used its max_steps = {max_steps} by t = {march.t:.6g} of {stops[-1]:.6g}: it "
                    "oscillates or jumps too often, or its steps are costly. Shorten t_end or raise max_steps."
                )
            march.try_step(stop)
    series = np.reshape(march.series, (len(march.series), system.stages + 1, len(system.start)))
    return Trajectory(np.array(march.knots), np.array(march.starts), series, SAFETY * np.array(march.errors))


class _March:
    """The state of an integration between two steps."""

    def __init__(self, system: System, tolerance: float, t_end: float) -> None:
        self.system, self.tolerance, self.tableau = system, tolerance, radau(system.stages)
        self.t, self.y, self.work, self.shortest_steps = 0.0, system.start, 0.0, 0
        self.knots, self.starts, self.errors = [0.0], [self.y], [np.tile(system.start_errors, (PARTS, 1))]
        self.series: list[Floats] = []
        self.undefined_at: tuple[float, Floats] | None = None
        # Unequal pushes, so that the difference of two unknowns is disturbed as well as their sum.
        rng, shape = np.random.default_rng(0), (system.twins, len(self.y))
        self.pushes = rng.uniform(1, 2, shape) * rng.choice([-1, 1], shape)
        self.gaps = self.pushes * system.start_errors
        self.peaks = np.abs(self.y)
        self.near_part = np.abs(PARTS * self.tableau.nodes - np.arange(PARTS)[:, None] - 0.5) < 1
        if t_end > 0:
            if not np.isfinite(self._rate(0.0, self.y)).all():
                self._fail("The flow is not finite at t = 0.")
            self.noise = np.nan_to_num(system.rate_errors(np.zeros(1), self.y[None])[0], posinf=0)
            self.is_small = len(self.y) <= LARGEST_DENSE
            self.jacobian = self._jacobian(0.0, self.y) if self.is_small else None
            speed = 0 if self.jacobian is None else np.abs(np.linalg.eigvals(self.jacobian)).max(initial=0)
            self.h = t_end / (4 + speed * t_end / 3)
            self.shortest, self.failures, self.most_growth = 1e-15 * self.h, 0, 4.0

    def try_step(self, stop: float) -> None:
        """Take one step towards `stop`, or find a shorter one to try."""
        shortest = max(self.shortest, 32 * np.spacing(self.t))
        h = max(self.h, shortest)
        end = stop if self.t + 1.1 * h >= stop else self.t + h
        h, self.work = end - self.t, self.work + self.system.cost
        sizes = np.abs(self.y) + np.abs(self.gaps).max(0) + h * self.noise / self.tolerance + self._floor
        step = Step(self.tableau, self.t, h, self.jacobian, np.where(self.peaks > 0, sizes, sizes.max()))
        self.work += step.operations / OPERATIONS_PER_STEP
        values, error, excess = self._solve(step)
        is_forced = h < 2 * shortest and np.isfinite(excess)
        if excess <= 1 and not is_forced and (missed := self._find_missed_event(step, values)):
            self.h = min(missed, 0.8) * h
        elif (excess <= 1 or is_forced) and self._accept(step, end, values, error, is_forced):
            self.shortest_steps = (self.shortest_steps + 1) * (excess > 1)
            proposal = h * min(self.most_growth, 0.9 * (excess + 1e-20) ** (-1 / self.system.stages))
            self.h = max(proposal if excess <= 1 else 4 * h, self.h * (end == stop))
            self.most_growth = min(self.most_growth**2, 4)
        else:
            # Beyond the reach of the order, the cause is a jump or a failed iteration.
            self.h = h * (0.85 * excess ** (-1 / self.system.stages) if 1 < excess < 1e4 else 0.25)
            self.shortest_steps += h < 2 * shortest
            self.most_growth = 1.2
        if self.shortest_steps > MOST_SHORTEST_STEPS:
            self._fail(f"The flow overflows, blows up or is undefined at t = {self.t:.6g}.")

    @property
    def _floor(self) -> Floats:
        return DYNAMIC_RANGE * self.peaks + TINY

    def _allowed(self, values: Floats, h: float) -> Floats:
        """The local error that each unknown may have: relative to the smaller end of the step."""
        sizes, third = np.abs(values), len(values[0]) // 3
        size = np.minimum(sizes[:, :third].max(1), sizes[:, -third:].max(1))
        # An unknown that is smaller than its own error needs no more digits.
        gap = np.abs(self.gaps).max(0)
        is_lost = sizes.max(1) < gap
        return self.tolerance * (size + self._floor) + h * self.noise + 0.03 * gap * is_lost

    def _evaluate(self, times: Floats, states: Floats) -> Floats:
        rates = self.system.rates(times, states)
        if not np.isfinite(rates).all():
            for row in np.flatnonzero(np.isfinite(states).all(1) & ~np.isfinite(rates).all(1))[:1]:
                self.undefined_at = times[row], states[row].copy()
        return rates

    def _rates(self, step: Step, values: Floats) -> Floats:
        flat = values.reshape(-1, values.shape[-1])
        return self._evaluate(np.tile(step.times[1:], len(values)), flat).reshape(values.shape)

    def _rate(self, t: float, y: Floats) -> Floats:
        return self._evaluate(np.array([t]), y[None])[0]

    def _solve(self, step: Step) -> tuple[Floats, Floats, float]:
        """The values at the nodes, their local error, and its largest ratio to what is allowed."""
        rate = self._rate(step.times[0], self.y)
        guess = step.predict(self.y[None], rate[None])
        values, change = step.iterate(
            lambda values: self._rates(step, values), guess, lambda values: self._allowed(values, step.h)
        )
        if not np.isfinite(values).all():
            return values, change, np.inf
        before, some = self.noise, [2, len(step.times) // 2, -3]
        self.noise = self.system.rate_errors(step.times[some], values[0, some]).max(0)
        allowed = self._allowed(values, step.h)
        truncation = step.local_error(values, rate)
        if self.system.switches is not None:
            truncation = truncation + step.jump_error(values, rate)
        # What rounding and the iteration leave behind does not shrink with the step, and must not limit it.
        rounding = step.h * self.noise + 32 * EPSILON * np.abs(values).max(1)
        excess = float(np.max(np.maximum(truncation - rounding - 2 * change, 0) / allowed))
        if not np.max(change / allowed) <= 2:
            # The error of f at values that solve nothing says nothing.
            self.noise, excess = before, 1e4
            self._suspect_stiffness()
        return values, (truncation + change + step.kink_error(values, rounding))[0], excess

    def _find_missed_event(self, step: Step, values: Floats) -> float | None:
        """The share of the step after which f does something that the nodes did not see, if it does."""
        if self.system.switches is None:
            return None
        points = step.turning_points(self.system.switches(step.times, values[0]))
        if not (points := points[np.abs(points) < 1 - 1e-9]).size:
            return None
        basis, shares = legendre.legvander(points, self.system.stages), (points + 1) / 2
        series = self.tableau.to_series @ (values[0] - self.y)
        rates = self.system.rates(self.t + step.h * shares, self.y + basis @ series)
        defects = step.h * rates - 2 * basis @ self.tableau.derivative @ series
        is_missed = (step.effect(np.nan_to_num(defects)) > 10 * self._allowed(values, step.h)).any(1)
        return shares[is_missed][0] if is_missed.any() else None

    def _suspect_stiffness(self) -> None:
        """A large system gets its costly Jacobian only when the iteration keeps failing."""
        self.failures += 1
        if not self.is_small and self.failures % 8 == 0 and len(self.y) <= MOST_UNKNOWNS_IF_STIFF:
            self.jacobian = self._jacobian(self.t, self.y)
            self.work += self.system.cost * len(self.y) / 200

    def _accept(self, step: Step, end: float, values: Floats, error: Floats, is_forced: bool) -> bool:
        """Carry the twins over the step and record it, unless they show that it was too long."""
        jacobian = self._jacobian(step.times[-1], values[0, -1]) if self.is_small else self.jacobian
        if not is_forced and self.is_small and jacobian is not None and _grows_too_fast(step.h * jacobian):
            return False
        # An unknown that has always been exactly 0 has no error.
        local = (
            error + 4 * EPSILON * np.abs(values[0]).max(0) + self.tolerance * self._floor * (self.peaks > 0)
        )
        # Pushing each twin further the way that it already errs lets systematic errors add up.
        directions = np.where(self.gaps == 0, self.pushes, np.copysign(self.pushes, self.gaps))
        push = (directions * (local / step.h + self.noise))[:, None]
        negligible = (
            2 * (local + step.h * self.noise) + TINY + 0.1 * self.tolerance * np.abs(values[0]).min(0)
        )

        def tolerance(twins: Floats) -> Floats:
            return 0.05 * np.abs(twins - values).max(1) + negligible

        guess = values + step.predict(self.gaps, push[:, 0] + self._rates_of_gaps())
        twins, change = step.iterate(lambda twins: self._rates(step, twins) + push, guess, tolerance)
        gaps = twins - values
        is_resolved = np.all(step.local_error(gaps) + change <= 4 * tolerance(twins))
        if not (is_resolved or (is_forced and np.isfinite(gaps).all())):
            return False
        self.series.append(self.tableau.to_series @ (values[0] - self.y))
        self.t, self.y, self.jacobian = end, values[0, -1], jacobian
        # A jump of f within the step may undo a push, but not the error that is made at the jump.
        self.gaps = np.where(np.abs(gaps[:, -1]) < error, directions * error, gaps[:, -1])
        self.peaks = np.maximum(self.peaks, np.abs(values[0]).max(0))
        self.knots.append(self.t)
        self.starts.append(self.y)
        self.errors.append((np.abs(gaps).max(0) * self.near_part[:, :, None]).max(1) + local)
        return True

    def _rates_of_gaps(self) -> Floats:
        """A twin may lie on the other side of a jump of f, and a linear guess would carry it across."""
        if self.system.switches is None:
            return 0 * self.gaps if self.jacobian is None else self.gaps @ self.jacobian.T
        states = np.vstack([self.y, self.y + self.gaps])
        rates = self.system.rates(np.full(len(states), self.t), states)
        return rates[1:] - rates[0]

    def _jacobian(self, t: float, y: Floats) -> Floats:
        forward = self._differences(t, y, 1)
        if self.system.switches is None:
            return forward
        # A jump on one side is no slope.
        backward = self._differences(t, y, -1)
        return np.where(np.abs(backward) < 0.01 * np.abs(forward), backward, forward)

    def _differences(self, t: float, y: Floats, side: int) -> Floats:
        """df/dy by differences: over a short distance, or a long one where rounding hides that change."""
        reach = self.peaks + np.abs(y) + (gap := np.abs(self.gaps).max(0))
        # An unknown that is 0 but for rounding, as a covariance often is, must move by far more than that.
        reach = np.maximum(reach, np.minimum(1e8 * gap, reach.max()))
        shifts = side * np.stack([1e-6 * np.abs(y), 1e-5 * np.where(reach > TINY, reach, 1e-2)])
        shifts[0, np.abs(y) > 0.1 * reach] = 0
        kinds, columns = np.nonzero(shifts)
        moved = np.vstack([y + np.eye(len(y))[columns] * shifts[kinds], y])
        batches = np.array_split(moved, 1 + len(moved) // 128)
        rates = np.vstack([self.system.rates(np.full(len(batch), t), batch) for batch in batches])
        changes = np.zeros((2, len(y), len(y)))
        changes[kinds, columns] = rates[:-1] - rates[-1]
        is_clear = np.abs(changes) > 30 * (self.noise + EPSILON * np.abs(rates[-1])) + TINY
        slopes = np.nan_to_num(changes / shifts[:, :, None], posinf=0, neginf=0)
        return np.where(is_clear[0], slopes[0], slopes[1] * is_clear[1]).T

    def _fail(self, message: str) -> None:
        if self.undefined_at:
            self.system.explain(*self.undefined_at)
        raise NumericalError(message)


def _grows_too_fast(matrix: Floats) -> bool:
    """Whether an eigenvalue has a real part above `MOST_GROWTH`. Gershgorin's discs mostly settle it."""
    reach = np.abs(matrix).sum(1) + 2 * np.minimum(np.diag(matrix), 0)
    if reach.max(initial=0) <= MOST_GROWTH:
        return False
    return not np.isfinite(reach).all() or np.linalg.eigvals(matrix).real.max() > MOST_GROWTH
