"""How the error of a quantity at `t_end` is sampled, as the particles, the step or the cells are refined."""

import functools
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

import meanfield as mf
import particles
from meanfield.core.species import paired
from meanfield.exact.flow import has_exact_flow
from meanfield.monitors import Monitor
from meanfield.runtime.arguments import Floats
from meanfield.runtime.checkpoints import StudyCheckpoint
from meanfield.runtime.resources import cpu_limit
from verification.claims.quantities import Quantity, monitor_for
from verification.core.claim import Setting
from verification.statistics.distances import wasserstein

if TYPE_CHECKING:
    import xarray

Options = dict[str, Any]
"""Keyword arguments of a solver."""

DISTANCES = {"w1": 1, "w2": 2, "joint_w1": 1, "joint_w2": 2}
PATHWISE = ("coupling", "paths", "density", *DISTANCES)
"""Quantities that are not monitors."""
SECONDS_IF_COMPILED = 0.2
"""A run of no length that ends sooner has found its program, and then so will the other sizes."""


def _monitors(quantity: Quantity, setting: Setting, allowed: Sequence[str]) -> dict[str, Monitor | None]:
    """The quantity alone, since each of the model's own monitors would have to be compiled for each size."""
    left_out: dict[str, Monitor | None] = dict.fromkeys(setting.model.monitors())
    if str(quantity) in allowed:
        return left_out
    if str(quantity) in PATHWISE:
        raise ValueError(
            f"quantity {quantity!r} does not fit this study, which takes a monitor or one of {allowed}."
        )
    return left_out | {"quantity": monitor_for(quantity, setting.model)}


def compile_together(runs: Sequence[Callable[..., object]]) -> None:
    """Make each run with `t_end=0`, side by side. Each size has its own program, and a compiler uses one core."""
    if cpu_limit() > 1:
        with ThreadPoolExecutor(len(runs)) as pool:
            # What one of them raises, the run itself will raise again.
            start = functools.partial(pool.submit, t_end=0, times=[0])
            if wait([start(runs[0])], SECONDS_IF_COMPILED).not_done:
                for run in runs[1:]:
                    start(run)


class ParticleRuns:
    """The runs of a study in N, each of `replicas` clouds.

    An exact limit is the same at every size and seed. Unless the quantity needs the particles' mean-field copies,
    only the smallest size is therefore coupled to it, which spares the others most of their compilation.
    """

    def __init__(self, quantity: Quantity, setting: Setting, sizes: Sequence[int], replicas: int) -> None:
        self._model, self._law, self._t_end = setting[:3]
        self._quantity, self._smallest = quantity, sizes[0]
        monitors = _monitors(quantity, setting, ("coupling", *DISTANCES))
        self._options: Options = {"t_end": self._t_end, "times": [self._t_end], "progress": False}
        self._options |= {"monitors": monitors, "replicas": replicas}
        needs_copies = str(quantity) in ("coupling", "joint_w1", "joint_w2")
        self._shares_limit = not needs_copies and has_exact_flow(*paired(*setting[:2]), self._t_end)
        self._limit = functools.cache(lambda steps: self._run(self._smallest, steps, 1, 0))
        compile_together([functools.partial(self._run, n, 1, 1, 0) for n in sizes])

    def _run(self, n: int, steps: int, draws: int, seed: int, **changes: object) -> "xarray.Dataset":
        engine = particles.simulate if self._shares_limit and n > self._smallest else particles.couple
        options: Options = {**self._options, **changes}
        return engine(
            self._model, self._law, n=n, dt=self._t_end / steps, draws_per_step=draws, seed=seed, **options
        )

    def errors(self, n: int, steps: int, draws: int, seed: int) -> Floats:
        """`(replicas,)`, against the limit of the same scheme: squared, except for distances."""
        run = self._run(n, steps, draws, seed)
        return _errors(self._quantity, run, run if "copies" in run else self._limit(steps))


def _errors(quantity: Quantity, run: "xarray.Dataset", coupled: "xarray.Dataset") -> Floats:
    if quantity == "coupling":
        return run.coupling_error.values[:, -1]
    if str(quantity) not in DISTANCES:
        gaps = run.quantity.values[:, -1] - coupled.limit_quantity.values[-1]
        return np.sum(gaps.reshape(len(gaps), -1) ** 2, axis=1)
    p, states = DISTANCES[str(quantity)], run.state.values
    if str(quantity).startswith("joint"):
        # Another replica's copies are an independent sample of the limit law.
        others = np.roll(run.copies.values, 1, axis=0)
        return np.array([wasserstein(x, y, p=p) for x, y in zip(states, others, strict=True)])
    nodes, weights = coupled.limit_nodes.values[:, 0], coupled.limit_weights.values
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
            return run.quantity.values[:, -1] if "quantity" in monitors else run.state.values

        return kept.compute_once(f"seed {seed}, {steps} steps", compute).reshape(shared["replicas"], -1)

    gaps = np.array([final(count) - final(2 * count) for count in counts])
    return gaps if "quantity" in monitors else np.sqrt(np.sum(gaps**2, axis=2, keepdims=True) / shared["n"])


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
    is_monitor = "quantity" in monitors
    options: Options = {"t_end": t_end, "times": [t_end], "monitors": monitors}
    if not is_monitor and box is None:
        raise ValueError("A study of the density needs box=, so that its grids can be compared cell by cell.")
    is_exact = is_monitor and box is None and has_exact_flow(model, law, t_end)
    solve = functools.partial(mf.solve, model, law, box=box, progress=False, **options)
    flow = functools.partial(mf.exact_flow, model, law, **options)
    needed = {*counts, *(2 * cells for cells in counts if not is_exact)}
    compile_together(
        [*(functools.partial(solve, cells=cells) for cells in sorted(needed)), *[flow] * is_exact]
    )
    exact = flow() if is_exact else None

    @functools.cache
    def final(cells: int) -> Floats:
        def compute() -> Floats:
            run = solve(cells=cells)
            return run.quantity.values if is_monitor else run.density.values

        return kept.compute_once(f"{cells} cells", compute)

    def error(cells: int) -> float:
        values, reference = final(cells), final(2 * cells) if exact is None else exact.quantity.values
        if is_monitor:
            return float(np.linalg.norm(values - reference))
        finer = reference.reshape((cells, 2) * law.dim).mean(tuple(range(1, 2 * law.dim, 2)))
        return float(np.abs(values - finer).sum() / finer.sum())

    return np.array([[error(cells)] for cells in counts])
