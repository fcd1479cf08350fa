"""The right side of the discretised Fokker-Planck equation, for any method in time and for steady states."""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from meanfield.core.census import laws_of, map_laws
from meanfield.core.cloud import points_of
from meanfield.core.model import Equation, Feature, Model, field_reads, members_of
from meanfield.core.state import State, at_each, flatten
from meanfield.core.terms import FEWEST_MARK_NODES, Diffusion, Drift, Jumps
from meanfield.fokker_planck.space import jumps
from meanfield.fokker_planck.space.fluxes import DIFFUSION_COST, FLUXES
from meanfield.fokker_planck.space.grid import Grid, Window, along, centres, span
from meanfield.fokker_planck.space.matrices import colouring_of
from meanfield.fokker_planck.space.quadrature import GridMeasure

FEATURES: tuple[Feature, ...] = (*FLUXES, Jumps, "species", "reflecting walls", "absorbing walls")
NUDGE = 1e-3


class Transport(NamedTuple):
    """How probability moves between the cells at one instant.

    Attributes:
        fluxes: through the faces of each axis, relative to the window.
        stiffness: the reciprocal of the longest stable step of the explicit method.
        motion: the time derivative of the window.
        sources: what the jumps add to each cell, if there are any.
        absorption: the rate at which probability leaves through walls, if any absorb.
    """

    grid: Grid
    fluxes: list[Array]
    stiffness: Array
    motion: Window
    sources: Array | None
    absorption: Array | None

    def rates(self) -> Array:
        """The time derivative of the cells' probabilities: the sources, less the divergence of the fluxes."""
        divergence = jnp.asarray(sum(jnp.diff(flux, axis=axis) for axis, flux in enumerate(self.fluxes)))
        return -divergence if self.sources is None else self.sources - divergence

    def positive_step(self, masses: Array, dt: Array) -> tuple[Array, Array]:
        """Euler's step for the law of the survivors, and the share that is absorbed in it. No cell turns negative."""
        moved, lost = self._limited_step(masses, dt), jnp.zeros(())
        if self.sources is None and self.absorption is None:
            return moved, lost
        if self.sources is not None:
            moved = jnp.maximum(moved + dt * self.sources, 0)
        if self.absorption is not None:
            lost = dt * self.absorption
        moved += lost * masses
        return moved / moved.sum(), lost

    def _limited_step(self, masses: Array, dt: Array) -> Array:
        """A step along the fluxes, with each cell's outflow scaled down to what it holds."""
        outflow = dt * sum(
            jnp.maximum(span(flux, axis, 1, None), 0) + jnp.maximum(-span(flux, axis, 0, -1), 0)
            for axis, flux in enumerate(self.fluxes)
        )
        allowed = dt * jnp.where(outflow > masses, masses / outflow, 1)
        allowed = jax.lax.optimization_barrier(allowed)
        result = jnp.maximum(masses - outflow, 0)
        for axis, flux in enumerate(self.fluxes):
            widths = [(1, 1) if other == axis else (0, 0) for other in self.grid.axes]
            donors = jnp.pad(allowed, widths, "wrap" if self.grid.wraps(axis) else "constant")
            result += span(donors, axis, 0, -2) * jnp.maximum(span(flux, axis, 0, -1), 0)
            result += span(donors, axis, 2, None) * jnp.maximum(-span(flux, axis, 1, None), 0)
        return result


def transports(model: Model, t: Array, mu: GridMeasure, *, keeps_positive: bool = True) -> list[Transport]:
    """The spatial operator of each species: the sum of the fluxes and the sources of its terms.

    Args:
        keeps_positive: whether the caller steps with `positive_step`, which suppresses false modes at walls.
    """
    members, laws = members_of(model).values(), laws_of(mu)
    equations = [Equation.of(member, t, law) for member, law in zip(members, laws, strict=True)]
    moves = [_transport(equation, law, keeps_positive) for equation, law in zip(equations, laws, strict=True)]
    if "density" not in field_reads(model, mu):
        return moves
    nudged = laws_of(map_laws(lambda _, law: dataclasses.replace(law, nudge=NUDGE), mu))
    return [
        move._replace(stiffness=move.stiffness + _local_stiffness(equation, law))
        for move, equation, law in zip(moves, equations, nudged, strict=True)
    ]


def joint_motion(moves: list[Transport]) -> Window:
    """The time derivative of the window of all the species."""
    return jax.tree.map(lambda *parts: jnp.concatenate(parts), *(move.motion for move in moves))


def frozen_rates(model: Model, t: Array, mu: GridMeasure) -> list[Array]:
    """For each species and colour, the rates of unit masses in its cells, by drift and diffusion in a frozen field."""

    def of_species(member: Model, law: GridMeasure) -> Array:
        equation, colouring = Equation.of(member, t, law), colouring_of(law.grid)
        motion = _window_motion(equation, law)
        law = _mirrored(equation, law, motion)

        def rates(colour: Array) -> Array:
            probe = dataclasses.replace(law, masses=jnp.asarray(colouring.colours == colour, float))
            fluxes, stiffness = _fluxes(equation, probe, motion)
            return Transport(law.grid, fluxes, stiffness, motion, None, None).rates()

        return jax.lax.map(rates, jnp.arange(colouring.size))

    return list(map(of_species, members_of(model).values(), laws_of(mu)))


def _fluxes(equation: Equation, mu: GridMeasure, motion: Window) -> tuple[list[Array], Array]:
    """The flux of all the terms through the open faces, which is linear in `mu.masses`; and the stiffness."""
    by_term, stiffnesses = zip(*(rule(equation, mu, motion) for rule in FLUXES.values()), strict=True)
    fluxes = []
    for axis, parts in enumerate(zip(*by_term, strict=True)):
        flux = sum(parts[1:], parts[0])
        if mu.grid.wraps(axis):  # The first and last face are one face, whatever rounding says.
            flux = jnp.concatenate([span(flux, axis, 0, -1), span(flux, axis, 0, 1)], axis)
        fluxes.append(jnp.where(mu.grid.open_faces(axis), flux, 0))
    return fluxes, jnp.max(sum(stiffnesses))


def _transport(equation: Equation, mu: GridMeasure, keeps_positive: bool) -> Transport:
    grid, motion = mu.grid, _window_motion(equation, mu)
    if not keeps_positive:
        mu = _mirrored(equation, mu, motion)
    fluxes, stiffness = _fluxes(equation, mu, motion)
    sources, absorption, fastest = (
        jumps.sources(equation, mu) if Jumps in equation.kinds else (None, 0.0, 0.0)
    )
    for axis, flux in enumerate(fluxes):
        if grid.absorbs[axis].any():  # Nothing comes back through a wall.
            outwards = np.zeros(grid.cells[axis] + 1)
            outwards[[0, -1]] = grid.absorbs[axis] * [-1, 1]
            leaving = along(outwards, axis, flux.ndim) * flux
            fluxes[axis] = jnp.where(leaving < 0, 0, flux)
            absorption += jnp.maximum(leaving, 0).sum()
    stiffness, fluxes = stiffness + fastest / 4, jax.lax.optimization_barrier(fluxes)
    return Transport(
        grid, fluxes, stiffness, motion, sources, jnp.asarray(absorption) if grid.absorbs.any() else None
    )


def _local_stiffness(equation: Equation, nudged: GridMeasure) -> Array:
    """What the coefficients add by reading the density: d(a rho) / d rho is m a for a = rho^(m - 1), and not a."""
    other, widths = Equation.of(equation.model, equation.t, nudged), jnp.exp(nudged.window.log_width)

    def at(z: State) -> Array:
        (drift, noise), (new_drift, new_noise) = (
            _drift_and_variance(equation, z),
            _drift_and_variance(other, z),
        )
        return jnp.sum(jnp.abs(new_drift - drift) / widths + jnp.abs(new_noise - noise) / (2 * widths**2))

    return DIFFUSION_COST / NUDGE * at_each(at, points_of(nudged)).max()


def moment_rates(equation: Equation, mu: GridMeasure) -> tuple[Array, Array]:
    """d mean / dt, and `(2, axis)`: the drift's and the other terms' parts of d log(standard deviation) / dt."""
    mean, variance = flatten(mu.mean()), flatten(mu.variance())
    velocity = flatten(mu.mean(lambda z: equation.term(Drift, z).velocity))

    def variance_rates(z: State) -> Array:
        drift, noise = _drift_and_variance(equation, z)
        return jnp.stack([(flatten(z) - mean) * (drift - velocity), noise / 2])

    def by_jumps(z: State) -> Array:
        term = equation.term(Jumps, z)
        return term.change(lambda y: jnp.stack([y - mean, (y - mean) ** 2 / 2]), FEWEST_MARK_NODES)

    rates = mu.mean(variance_rates)
    if Jumps not in equation.kinds:
        return velocity, rates / variance
    shift, spread = mu.mean(by_jumps)
    return velocity + shift, rates.at[1].add(spread) / variance


def _drift_and_variance(equation: Equation, z: State) -> tuple[Array, Array]:
    return flatten(equation.term(Drift, z).velocity), jnp.diag(equation.term(Diffusion, z).covariance())


def _window_motion(equation: Equation, mu: GridMeasure) -> Window:
    """On an axis that follows the law, the mean and the standard deviation stay fixed in cell units."""
    if not any(mu.grid.follows):
        return Window(*np.zeros((2, len(mu.grid.cells))))
    velocity, growth = moment_rates(equation, mu)
    growth = growth.sum(0)
    velocity -= growth * (flatten(mu.mean()) - mu.window.centre)
    return Window(*(jnp.where(np.array(mu.grid.follows), rate, 0) for rate in (velocity, growth)))


def _mirrored(equation: Equation, mu: GridMeasure, motion: Window) -> GridMeasure:
    """`mu`, with each closed wall's ghost cells a share of mirror images in place of extrapolations.

    Where drift leaves a wall far faster than noise returns, extrapolation makes false unstable modes. The
    share is P⁴ / (1 + P⁴) for the cell Péclet number P = b h / (2 sigma²), so the order stays 4.
    """
    drift, noise = at_each(lambda z: _drift_and_variance(equation, z), points_of(mu))

    def share(axis: int, end: int) -> Array:
        width = jnp.exp(mu.window.log_width[axis])
        wall = motion.centre[axis] + motion.log_width[axis] * width * centres(mu.grid.cells[axis])[end]
        inwards = jnp.maximum((1 + 2 * end) * (drift[axis].take(end, axis) - wall), 0) * width
        return jnp.max(inwards**4 / (inwards**4 + (2 * noise[axis].take(end, axis)) ** 4 + 1e-100))

    shares = jnp.array([[share(axis, 0), share(axis, -1)] for axis in mu.grid.axes])
    return dataclasses.replace(mu, grid=mu.grid._replace(mirroring=shares * ~mu.grid.absorbs))
