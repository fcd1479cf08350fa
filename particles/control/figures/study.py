"""What the figures share: trained policies, and a folder to write to."""

import csv
import dataclasses
import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

from meanfield.runtime.files import replacing
from meanfield.runtime.tracing import as_code
from particles.control.core.scoring import Score, score
from particles.control.core.task import Task
from particles.control.training.train import Training, train

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Rows = list[dict[str, Any]]


@dataclasses.dataclass
class Study:
    """`effort` scales the iterations of every training and the paths of every score."""

    folder: Path
    seed: int = 0
    effort: float = 1.0
    _trained: dict[str, Training] = dataclasses.field(default_factory=dict, init=False)

    def scale(self, count: int) -> int:
        return max(2, round(self.effort * count))

    def train(self, problem: Task, **settings: Any) -> Training:
        """Figures that need the same policy share one training."""
        name = f"{as_code(problem)} {settings}"
        if name not in self._trained:
            iterations = self.scale(settings.pop("iterations", problem.recipe(None).iterations))
            result = train(problem, seed=self.seed, iterations=iterations, **settings)
            if result.interrupted:
                raise KeyboardInterrupt
            self._trained[name] = result
        return self._trained[name]

    def score(self, problem: Task, result: Training, standard_error: float, **options: Any) -> Score:
        standard_error /= math.sqrt(self.effort)
        return score(
            problem, result.policy, seed=self.seed, paths=100, standard_error=standard_error, **options
        )

    def write(self, name: str, rows: Rows, figure: "Figure | None" = None) -> None:
        """The numbers go to `name.csv` and their picture to `name.png`."""
        with replacing(self.folder / f"{name}.csv") as draft, draft.open("w", newline="") as file:
            writer = csv.DictWriter(file, list(rows[0]))
            writer.writeheader()
            writer.writerows({key: _round(value) for key, value in row.items()} for row in rows)
        if figure is not None:
            with replacing(self.folder / f"{name}.png") as draft:
                figure.savefig(draft, dpi=150)


def _round(value: object) -> object:
    return f"{value:.6g}" if isinstance(value, float) else value
