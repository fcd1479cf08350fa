"""A claim on the slope of any sampled error, for statements that are not about a monitor's limit."""

import dataclasses
from collections.abc import Callable, Sequence

import numpy as np

from meanfield.runtime.arguments import Floats
from verification.core.claim import Claim, Setting
from verification.core.finding import Evidence, Verdict
from verification.statistics import intervals
from verification.statistics.studies import fitted_study, judge_slope, slope_of


@dataclasses.dataclass
class Slope(Claim):
    """The mean of `errors(setting, size, seed, substeps)` is proportional to size ** `equals`.

    It returns one error for each replica. `substeps` is 1 or 2: with 2 it must halve its time step and keep
    its Brownian path, which measures the step's effect on the slope.
    """

    errors: Callable[[Setting, float, int, int], Floats]
    sizes: Sequence[float]
    _: dataclasses.KW_ONLY
    equals: float
    tolerance: float = 0.2
    """Of the slope itself."""
    x_label: str = "n"
    y_label: str = "error"

    def evidence(self, setting: Setting) -> list[Evidence]:
        seeds = np.random.default_rng(setting.seed)

        def sample(seed: int, substeps: int) -> Floats:
            return np.array([self.errors(setting, size, seed, substeps) for size in self.sizes])

        first = int(seeds.integers(2**52))
        coarse, samples = sample(first, 1), [sample(first, 2)]
        step_error = intervals.SAFETY * abs(slope_of(self.sizes, coarse) - slope_of(self.sizes, samples[0]))
        for look in range(1, 2 + max(0, int(np.log2(16 * setting.budget)))):
            samples += [sample(int(seeds.integers(2**52)), 2) for _ in range(2 ** (look - 1) - len(samples))]
            errors = np.hstack(samples)
            method = f"{errors.shape[1]} replicas" if errors.shape[1] > 1 else "no sampling"
            study = fitted_study("n", self.sizes, errors, intervals.level_at(look), method, step_error)
            engine = "particles" if errors.shape[1] > 1 else "exact"
            evidence = judge_slope(
                dataclasses.replace(study, vary=self.x_label),
                self.equals,
                self.tolerance,
                engine,
                self.y_label,
            )
            if evidence.verdict != Verdict.INCONCLUSIVE or engine == "exact":
                break
        return [evidence]
