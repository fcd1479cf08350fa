"""Claims about numbers that come from a grid, such as a critical value or an eigenvalue."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from meanfield.runtime.errors import NumericalError
from verification.claims.flow_claim import figures
from verification.core.claim import Claim, Setting
from verification.core.finding import Evidence, Plot, Series, Verdict
from verification.statistics import intervals


@dataclasses.dataclass
class OnTwoGrids(Claim):
    """`sides(setting, cells)` gives `(x, measured, claimed)`, and the last two are equal within `tolerance`.

    With `at_most`, `measured` must only stay below `claimed`. The error is 1.5 times the change between the
    two grids, which must share `x`.
    """

    sides: Callable[[Setting, int], tuple[Any, Any, Any]]
    _: dataclasses.KW_ONLY
    cells: Sequence[int] = (96, 128)
    tolerance: float = 0.0
    """Absolute."""
    at_most: bool = False
    x_label: str = "t"
    y_label: str = "value"

    def __post_init__(self) -> None:
        if len(self.cells) != 2 or 3 * self.cells[1] < 4 * self.cells[0]:
            raise ValueError(
                f"cells must be two sizes, the second at least 4/3 of the first; got {self.cells}."
            )

    def needs(self) -> tuple[str, ...]:
        return ("model", "law")

    def evidence(self, setting: Setting) -> list[Evidence]:
        try:
            coarse, fine = (
                np.array(np.broadcast_arrays(*self.sides(setting, n)), float).reshape(3, -1)
                for n in self.cells
            )
        except NumericalError as error:
            return [Evidence("grid", Verdict.INCONCLUSIVE, str(error))]
        if coarse.shape != fine.shape or not fine.size:
            summary = f"The two grids give {coarse.shape[1]} and {fine.shape[1]} values."
            return [Evidence("grid", Verdict.INCONCLUSIVE, summary)]
        x, measured, claimed = fine
        change = measured - claimed - (coarse[1] - coarse[2])
        gap = intervals.Estimate(measured - claimed, grid=intervals.SAFETY * np.abs(change))
        if self.at_most:
            size = np.maximum(np.abs(measured), np.abs(claimed))
            verdict = intervals.at_most(dataclasses.replace(gap, value=gap.value - self.tolerance), size)
        else:
            verdict = intervals.equals(gap, self.tolerance)
        worst = int(np.argmax(gap.value / (size + 1e-300) if self.at_most else np.abs(gap.value)))
        wording = "at most" if self.at_most else f"within {self.tolerance:g} of"
        summary = (
            f"At {self.x_label} = {x[worst]:.4g}: {measured[worst]:.8g} ± {gap.margin[worst]:.2g}, claimed "
            f"{wording} {claimed[worst]:.8g} ({self.cells[0]} and {self.cells[1]} cells)."
        )
        series = [
            Series("grid", x, measured, measured - gap.margin, measured + gap.margin),
            Series("claimed", x, claimed, claimed=True),
        ]
        numbers = figures(gap[worst], claimed=claimed[worst]) | {"measured": measured[worst]}
        plot = Plot(self.x_label, self.y_label, series) if len(x) > 1 else None
        return [Evidence("grid", verdict, summary, numbers, plot)]
