"""Finite volumes as an engine."""

import dataclasses
from collections.abc import Sequence

from numpy.typing import ArrayLike

import meanfield as mf
from meanfield.runtime.arguments import Floats
from verification.core.experiment import Engine, Record, Resolution, Run
from verification.engines.trial import Recomputed
from verification.statistics.error_bars import Twin

FIRST_CELLS = {1: 128, 2: 48, 3: 28, 4: 22}
"""On each axis, by the number of axes."""


@dataclasses.dataclass(frozen=True)
class Cells(Resolution):
    """Order 4 makes the finer of two grids in the ratio 4 : 3 err by less than their difference."""

    count: int

    def twins(self) -> Sequence[Twin["Cells"]]:
        return [Twin("grid", Cells(round(self.count * 3 / 4)))]

    def finer(self, source: str) -> "Cells":
        return Cells(round(self.count * 4 / 3))

    def __str__(self) -> str:
        return f"{self.count} cells an axis"


@dataclasses.dataclass(frozen=True)
class Grid(Engine[Cells]):
    """`meanfield.solve`: the Fokker-Planck equation on one to four axes.

    Args:
        box: `[(low, high), ...]` for fixed no-flux walls; by default a window follows the law.
        cells: on each axis of the first grid, which is refined as far as the verdict needs.
    """

    box: ArrayLike | None = None
    cells: int | None = None

    name = "grid"

    def first(self, runs: Sequence[Run]) -> Cells:
        return Cells(self.cells or FIRST_CELLS.get(max(run.law.dim for run in runs), 8))

    def cost(self, run: Run, resolution: Cells) -> float:
        return resolution.count**run.law.dim / (1000 if run.law.dim == 1 else 15_000)

    def run(self, run: Run, resolution: Cells, seed: int) -> Recomputed:
        def record(times: Floats) -> Record:
            result = mf.solve(
                run.model,
                run.law,
                t_end=run.t_end,
                cells=resolution.count,
                box=self.box,
                times=times,
                monitors=run.only_monitors,
                progress=False,
            )
            return Record({name: result[name].values[None] for name in run.monitors})

        return Recomputed(run.t_end, record)
