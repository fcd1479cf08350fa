"""The quantities that claims are about, and measuring one without a claim."""

import numpy as np

import meanfield as mf
from meanfield.monitors import Monitor
from meanfield.runtime.arguments import Floats, number
from verification.core.experiment import Experiment, Histories, Run
from verification.engines.particles import Particles
from verification.engines.trial import Trial
from verification.statistics.intervals import Estimate

Quantity = str | Monitor
"""A monitor, the name of one that the model records, or "variance", "means" or "variances"."""


def monitor_for(quantity: Quantity, model: mf.Model) -> Monitor:
    known = {
        name: getattr(mf.monitors, name) for name in ("variance", "means", "variances")
    } | model.monitors()
    if callable(quantity):
        return quantity
    if not isinstance(quantity, str) or quantity not in known:
        raise ValueError(
            f"A quantity is a function (model, t, mu) or one of {sorted(known)}; got {quantity!r}."
        )
    return known[quantity]


def name_of(quantity: object) -> str:
    if isinstance(quantity, int | float):
        return f"{quantity:g}"
    name = quantity if isinstance(quantity, str) else getattr(quantity, "__name__", type(quantity).__name__)
    return "quantity" if name == "<lambda>" else name.replace("_", " ").strip()


def scalar_history(values: Floats, quantity: Quantity) -> Floats:
    if values.size != len(values):
        raise ValueError(
            f"{name_of(quantity)} must be one number at each time; got shape {values.shape[1:]}."
        )
    return values.ravel()


def history_of(
    quantity: Quantity, model: mf.Model, law: mf.Law, t_end: float, scalar: bool = True
) -> Experiment:
    """The experiment that records one quantity along one flow."""

    def statistic(times: Floats, histories: Histories) -> Floats:
        values = histories["flow"]["quantity"]
        return scalar_history(values, quantity) if scalar else values

    return Experiment({"flow": Run(model, law, t_end, {"quantity": monitor_for(quantity, model)})}, statistic)


@np.errstate(all="ignore")
def estimate(
    quantity: Quantity, model: mf.Model, law: mf.Law, *, t_end: float, seed: int = 0, level: float = 0.95
) -> Estimate:
    """The mean-field value of a quantity at `t_end`, from particles.

    Args:
        level: of the sampling interval.

    Returns:
        Its `value`, the interval `low` to `high`, and the errors `sampling`, `time_step` and `finite_n`.
    """
    experiment = history_of(quantity, model, law, number("t_end", t_end, at_least=0), scalar=False)
    return Trial(Particles(), experiment, seed, 1.0).measure(level).estimate[-1]
