"""Quantities recorded along a run, written once for clouds and densities.

A monitor is any JAX function `(model, t, mu) -> number or array`. Engines take a mapping from names to
monitors, in which None leaves out one of the model's own.
"""

from meanfield.monitors.calculus import Generator, Residual
from meanfield.monitors.gibbs import consensus, consensus_monitors, effective_sample_share, excluded_share
from meanfield.monitors.moments import (
    MassInBall,
    Moment,
    Monitor,
    Monitors,
    Snapshot,
    means,
    variance,
    variances,
)
from meanfield.monitors.recording import RESERVED_NAMES, Recorder, evaluate

__all__ = [
    "RESERVED_NAMES",
    "Generator",
    "MassInBall",
    "Moment",
    "Monitor",
    "Monitors",
    "Recorder",
    "Residual",
    "Snapshot",
    "consensus",
    "consensus_monitors",
    "effective_sample_share",
    "evaluate",
    "excluded_share",
    "means",
    "variance",
    "variances",
]
