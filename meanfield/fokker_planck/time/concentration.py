"""Why a density has become narrower than a cell: it blows up, or the grid is only too coarse."""

import functools
import math
from typing import NoReturn

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from meanfield.analysis.collapse import SHRINKAGE, can_collapse
from meanfield.core.census import laws_of, map_laws
from meanfield.core.cloud import points_of
from meanfield.core.model import Equation, field_reads, members_of, probe_at, space_of
from meanfield.core.state import flatten
from meanfield.fokker_planck.space.grid import Window
from meanfield.fokker_planck.space.operator import moment_rates, transports
from meanfield.fokker_planck.space.quadrature import GridMeasure
from meanfield.fokker_planck.time.stepping import Solver, SolverState, Unknowns
from meanfield.runtime.compilation import compiled
from meanfield.runtime.errors import BlowUp, NumericalError

GROWTH, QUICKENING = 4.0, 1.1
"""In a blow-up the peak has grown by the first factor, and grows faster than it did on average by the second."""
EARLY_GROWTH, KEPT_PACE = 2.0, 0.5
"""A coarse grid stops before that shows. It is then enough that the peak has grown by the first factor, and that
the variance falls at the smallest scales with this share of its present speed, so that it vanishes in finite time."""


def refuse_roughness(solver: Solver, start: Unknowns, state: SolverState) -> NoReturn:
    """Raise the error that explains why the run from `start` cannot go on from `state`."""
    axis, u, t = int(np.argmax(state.roughness)), state.unknowns, float(state.clock)
    owners = space_of(solver.model, len(solver.grid.cells)).owners
    species, cells = int(owners[axis]), solver.grid.cells[axis]
    rate, balance, variances = map(np.asarray, compiled(_rates, solver)(u))
    growth = _log_peak(u, species, owners) - _log_peak(start, species, owners)
    # Only a singular kernel or a local density can make a smooth start blow up.
    is_singular = bool(field_reads(solver.model, probe_at(solver.model, jnp.zeros(len(owners)))[1]))
    pace = _variance_rate(balance[:, owners == species], variances[owners == species])
    keeps_pace = (
        is_singular
        and growth > math.log(EARLY_GROWTH)
        and pace < 0 < rate[species]
        and compiled(_last_paces, solver)(u)[species] < KEPT_PACE * pace
    )
    may_blow_up = keeps_pace or (
        is_singular and growth > math.log(GROWTH) and bool(compiled(_collapsible, solver)(u)[species])
    )
    is_quickening = rate[species] * t > QUICKENING * growth
    if keeps_pace or (may_blow_up and is_quickening):
        cause = "its peak grows faster and faster" if is_quickening else "its variance falls at every scale"
        time = t + 1 / rate[species]  # Exact for a peak that grows like 1 / (T - t).
        raise BlowUp(
            f"The solution blows up at about t = {time:.3g}: {cause}, and by t = {t:.6g} "
            f"the peak is {math.exp(growth):.3g} times as high and narrower than a cell. More cells would sharpen that "
            "time, or show that the growth stops.",
            time,
        )
    # Where drift narrows the law and noise widens it, the width at which they balance sets the need.
    narrowing, widening = balance[:, axis]
    factor = max(1.0, math.sqrt(-narrowing / widening)) if narrowing < 0 < widening else 1.0
    is_fixed = solver.grid.follows[axis] or any(solver.grid.walls[axis])
    alternative = "use particles" if is_fixed else "leave out box so that a window follows the law"
    raise NumericalError(
        f"At t = {t:.6g} the density is narrower than a cell on axis {axis}. It needs at least "
        f"{math.ceil(2 * factor * cells):,} cells there, not {cells}; or {alternative}."
        + bool(may_blow_up)
        * " The attraction is strong enough to gather the law in a point, so this may be a blow-up."
    )


def _log_peak(u: Unknowns, species: int, owners: np.ndarray) -> float:
    return float(
        np.log(jax.tree.leaves(u.masses)[species].max()) - u.window.log_width[owners == species].sum()
    )


def _shrunk(solver: Solver, mu: GridMeasure, species: int, chosen: list[int]) -> GridMeasure:
    """The law in which the `chosen` species are shrunk about the peak of one."""
    members, own = list(members_of(solver.model).values()), laws_of(mu)[species]
    peak = flatten(points_of(own)).reshape(own.dim, -1)[:, own.masses.argmax()]

    def shrink(number: int, law: GridMeasure) -> GridMeasure:
        if number not in chosen or law.dim != len(peak):
            return law
        window = Window(peak, law.window.log_width + math.log(SHRINKAGE))
        grid = law.grid._replace(follows=(True,) * law.dim)
        return GridMeasure.of(members[number], grid, window, law.masses, law.mass)

    return map_laws(shrink, mu)


def _collapsible(solver: Solver, u: Unknowns) -> Array:
    """For each species, `can_collapse` at its peak."""
    mu = solver.measure(u)
    shrunk = (functools.partial(_shrunk, solver, mu, k) for k in range(len(laws_of(mu))))
    return jnp.stack([can_collapse(solver.model, u.t, k, each) for k, each in enumerate(shrunk)])


def _last_paces(solver: Solver, u: Unknowns) -> Array:
    """For each species, d variance / dt once it alone is shrunk about its peak."""
    mu, paces = solver.measure(u), []
    for k, member in enumerate(members_of(solver.model).values()):
        law = laws_of(_shrunk(solver, mu, k, [k]))[k]
        paces.append(
            _variance_rate(moment_rates(Equation.of(member, u.t, law), law)[1], flatten(law.variance()))
        )
    return jnp.stack(paces)


def _variance_rate(balance: Array | np.ndarray, variances: Array | np.ndarray) -> Array | np.ndarray:
    return 2 * balance.sum(0) @ variances


def _rates(solver: Solver, u: Unknowns) -> tuple[Array, Array, Array]:
    """d log(peak density) / dt for each species; on each axis the parts of d log(deviation) / dt, and the variance."""
    mu, peaks, balances = solver.measure(u), [], []
    members, moves = members_of(solver.model).values(), transports(solver.model, u.t, mu)
    for member, law, move in zip(members, laws_of(mu), moves, strict=True):
        peaks.append(
            move.rates().ravel()[law.masses.argmax()] / law.masses.max() - move.motion.log_width.sum()
        )
        balances.append(moment_rates(Equation.of(member, u.t, law), law)[1])
    variances = jnp.concatenate([flatten(law.variance()) for law in laws_of(mu)])
    return jnp.stack(peaks), jnp.concatenate(balances, 1), variances
