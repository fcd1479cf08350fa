"""Measuring a statistic of the mean-field flow on any engine, with every source of error.

Each engine yields better and better estimates until its budget ends; the caller stops when it can decide.
"""

import itertools
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

import meanfield as mf
from meanfield.runtime.arguments import Floats
from verification.core.claim import Setting
from verification.core.question import Question, times_of
from verification.engines.ensembles import on_particles
from verification.statistics.intervals import SAFETY, Estimate, envelope

CELLS = {1: 128, 2: 48, 3: 28, 4: 22}
GRID_CELLS = 20_000
"""The default budget: the most cells that refinement may reach."""


def estimates(engine: str, setting: Setting, question: Question) -> Iterator[Estimate]:
    return {"exact": _on_exact_flow, "grid": _on_grid, "particles": on_particles}[engine](setting, question)


def _histories(result: Any, question: Question) -> dict[str, Floats]:
    return {name: result[name].values for name in question.monitors}


def _on_exact_flow(setting: Setting, question: Question) -> Iterator[Estimate]:
    times = times_of(setting)
    result = mf.exact_flow(
        setting.model, setting.law, t_end=setting.t_end, times=times, monitors=question.only(setting)
    )
    values = _histories(result, question)
    value = np.asarray(question.statistic(times, values))

    def effect(errors: Mapping[str, Any]) -> Any:
        """The largest change of the statistic when one monitor errs by this much, steadily or drifting."""
        shapes = (np.ones(len(times)), np.linspace(-1, 1, len(times)))
        changed = (
            question.statistic(times, values | {name: (values[name].T + shape * error.T).T})
            for (name, error), shape in itertools.product(errors.items(), shapes)
        )
        return np.max([np.abs(other - value) for other in changed], axis=0)

    errors = {name: SAFETY * result[name].attrs["error"] for name in values}
    yield Estimate(value, grid=effect(errors), method="exact flow")


def _on_grid(setting: Setting, question: Question) -> Iterator[Estimate]:
    """Order 4 makes the finer of two grids in the ratio 3:4 err by less than their difference."""
    times, dim = times_of(setting), setting.law.dim
    most_cells = GRID_CELLS * setting.budget / (20 if dim == 1 else 1)
    cells, previous = CELLS.get(dim, 8) * 3 // 4, None
    for level in itertools.count():
        if level > 1 and cells**dim > most_cells:
            return
        options = {
            "t_end": setting.t_end,
            "times": times,
            "monitors": question.only(setting),
            "progress": False,
        }
        try:
            result = mf.solve(setting.model, setting.law, cells=cells, **options)
        except mf.NumericalError:
            if (cells * 4 / 3) ** dim > most_cells:
                raise
        else:
            value = np.asarray(question.statistic(times, _histories(result, question)))
            if previous is not None:
                yield Estimate(
                    value, grid=SAFETY * envelope(value - previous), method=f"{cells} cells an axis"
                )
            previous = value
        cells = round(cells * 4 / 3)
