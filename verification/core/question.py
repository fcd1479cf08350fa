"""What a claim asks an engine to measure."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from meanfield.monitors import Monitor
from meanfield.runtime.arguments import Floats
from verification.core.claim import Setting


class Question(NamedTuple):
    """`statistic(times, values)` maps the histories of `monitors`, by name, to an array."""

    monitors: Mapping[str, Monitor]
    statistic: Callable[[Floats, Mapping[str, Floats]], Any]
    comparisons: int = 1
    """How many entries a verdict compares, so that their intervals hold together."""

    def only(self, setting: Setting) -> dict[str, Monitor | None]:
        """The monitors, with the model's own left out."""
        return dict.fromkeys(setting.model.monitors()) | dict(self.monitors)


def times_of(setting: Setting) -> Floats:
    return np.unique(np.linspace(0, setting.t_end, setting.intervals + 1))
