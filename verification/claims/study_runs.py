"""How the error of a quantity at `t_end` is sampled, as the particles, the step or the cells are refined."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

import meanfield as mf
import particles
from meanfield.exact.flow import has_exact_flow
from meanfield.monitors import Monitor
from meanfield.runtime.arguments import Floats
from meanfield.runtime.checkpoints import StudyCheckpoint
from verification.claims.quantities import Quantity, monitor_for
from verification.core.claim import Setting
from verification.statistics.distances import wasserstein

Options = dict[str, Any]
"""Keyword arguments of a solver."""

DISTANCES = {"w1": 1, "w2": 2, "joint_w1": 1, "joint_w2": 2}
PATHWISE = ("coupling", "paths", "density", *DISTANCES)
"""Quantities that are not monitors."""


def _monitors(quantity: Quantity, setting: Setting, allowed: Sequence[str]) -> dict[str, Monitor]:
    if str(quantity) in allowed:
        return {}
    if str(quantity) in PATHWISE:
        raise ValueError(
            f"quantity {quantity!r} does not fit this study, which takes a monitor or one of {allowed}."
        )
    return {"quantity": monitor_for(quantity, setting.model)}


def in_particles(
    quantity: Quantity, setting: Setting, n: int, replicas: int, steps: int, draws: int, seed: int
) -> Floats:
    """Errors `(replicas,)` against the limit of the same scheme: squared, except for distances."""
    model, law, t_end = setting[:3]
    monitors = _monitors(quantity, setting, ("coupling", *DISTANCES))
    name = "quantity"
    if isinstance(quantity, str) and quantity in (*model.monitors(), "means", "variances"):
        name, monitors = quantity, {}  # Recorded anyway, so studies of one model share their programs.
    options: Options = {"t_end": t_end, "times": [t_end], "monitors": monitors, "progress": False}
    run = particles.couple(
        model, law, n=n, replicas=replicas, dt=t_end / steps, draws_per_step=draws, seed=seed, **options
    )
    if quantity == "coupling":
        return run.coupling_error.values[:, -1]
    if str(quantity) not in DISTANCES:
        gaps = run[name].values[:, -1] - run[f"limit_{name}"].values[-1]
        return np.sum(gaps.reshape(replicas, -1) ** 2, axis=1)
    p, states = DISTANCES[str(quantity)], run.state.values
    if str(quantity).startswith("joint"):
        # Another replica's copies are an independent sample of the limit law.
        others = np.roll(run.copies.values, 1, axis=0)
        return np.array([wasserstein(x, y, p=p) for x, y in zip(states, others, strict=True)])
    nodes, weights = run.limit_nodes.values[:, 0], run.limit_weights.values
    return np.array([wasserstein(x[:, 0], nodes, p=p, y_weights=weights) for x in states])


def in_time_step(
    quantity: Quantity,
    setting: Setting,
    counts: Sequence[int],
    kept: StudyCheckpoint,
    seed: int,
    **options: object,
) -> Floats:
    """Gaps `(len(counts), replicas, entries)` between runs and twice as many steps on the same Brownian path.

    For "paths" they are root mean squares over the particles, and give the strong order. For a monitor they
    are its differences, whose mean gives the weak order. `options` are `n`, `replicas` and `scheme`.
    """
    model, law, t_end = setting[:3]
    finest, monitors = 2 * int(np.lcm.reduce(counts)), _monitors(quantity, setting, ("paths",))
    shared: Options = options | {
        "t_end": t_end,
        "seed": seed,
        "times": [t_end],
        "monitors": monitors,
        "progress": False,
    }

    @functools.cache
    def final(steps: int) -> Floats:
        def compute() -> Floats:
            run = particles.simulate(model, law, dt=t_end / steps, draws_per_step=finest // steps, **shared)
            return run.quantity.values[:, -1] if monitors else run.state.values

        return kept.compute_once(f"seed {seed}, {steps} steps", compute).reshape(shared["replicas"], -1)

    gaps = np.array([final(count) - final(2 * count) for count in counts])
    return gaps if monitors else np.sqrt(np.sum(gaps**2, axis=2, keepdims=True) / shared["n"])


def along_mean(gaps: Floats) -> Floats:
    """Signed sizes `(sizes, replicas)` of vector gaps, whose mean is the norm of the mean gap."""
    mean = gaps.mean(1, keepdims=True)
    return np.sum(gaps * mean, axis=2) / (np.linalg.norm(mean, axis=2) + 1e-300)


def in_cells(
    quantity: Quantity, setting: Setting, counts: Sequence[int], kept: StudyCheckpoint, box: ArrayLike | None
) -> Floats:
    """Errors `(len(counts), 1)` against the exact flow if there is one, or else against twice the cells."""
    model, law, t_end = setting[:3]
    monitors = _monitors(quantity, setting, ("density",))
    options: Options = {"t_end": t_end, "times": [t_end], "monitors": monitors}
    if not monitors and box is None:
        raise ValueError("A study of the density needs box=, so that its grids can be compared cell by cell.")
    exact = (
        mf.exact_flow(model, law, **options)
        if monitors and box is None and has_exact_flow(model, law, t_end)
        else None
    )

    @functools.cache
    def final(cells: int) -> Floats:
        def compute() -> Floats:
            run = mf.solve(model, law, cells=cells, box=box, progress=False, **options)
            return run.quantity.values if monitors else run.density.values

        return kept.compute_once(f"{cells} cells", compute)

    def error(cells: int) -> float:
        values, reference = final(cells), final(2 * cells) if exact is None else exact.quantity.values
        if monitors:
            return float(np.linalg.norm(values - reference))
        finer = reference.reshape((cells, 2) * law.dim).mean(tuple(range(1, 2 * law.dim, 2)))
        return float(np.abs(values - finer).sum() / finer.sum())

    return np.array([[error(cells)] for cells in counts])
