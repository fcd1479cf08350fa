"""The exact flow of a Gaussian mixture as an engine."""

from collections.abc import Sequence

import numpy as np

import meanfield as mf
from meanfield.exact.flow import has_exact_flow
from meanfield.runtime.arguments import Floats
from verification.core.experiment import Engine, Record, Resolution, Run
from verification.engines.trial import Recomputed
from verification.statistics.error_bars import SAFETY


class Exact(Engine[Resolution]):
    """`meanfield.exact_flow`: Gaussian mixtures under a drift that is affine once the field is fixed."""

    name = "exact"

    def refusal(self, run: Run) -> str | None:
        return None if has_exact_flow(*run[:3]) else "The law does not stay a Gaussian mixture."

    def first(self, runs: Sequence[Run]) -> Resolution:
        return Resolution()

    def run(self, run: Run, resolution: Resolution, seed: int) -> Recomputed:
        def record(times: Floats) -> Record:
            flow = mf.exact_flow(run.model, run.law, t_end=run.t_end, times=times, monitors=run.only_monitors)
            return Record(
                {name: flow[name].values[None] for name in run.monitors},
                {name: SAFETY * (np.ones(flow[name].shape).T * flow[name].error).T for name in run.monitors},
            )

        return Recomputed(run.t_end, record)
