"""The mean square error of N particles without sampling, where the moments of the system close."""

import dataclasses
from collections.abc import Sequence

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import Array

import meanfield as mf
from meanfield.core.model import kinds_of
from meanfield.core.terms import CommonNoise
from meanfield.exact.moments.flow import moment_solution
from meanfield.monitors import Monitor
from meanfield.runtime.arguments import Floats
from meanfield.runtime.errors import NoExactFlow
from verification.core.claim import Setting
from verification.statistics.studies import Study, fitted_study

SIZES = (4096, 16384, 65536)
"""All sizes cost the same. Beyond these, the error 1 / N cancels too many digits of the moments."""


class _SquaredError(eqx.Module):
    monitor: Monitor
    limit: Floats

    def __call__(self, model: mf.Model, t: Array, mu: mf.Measure) -> Array:
        return jnp.sum((self.monitor(model, t, mu) - self.limit) ** 2)


def study_of_moments(monitor: Monitor, setting: Setting, sizes: Sequence[int]) -> Study:
    """The slope of E |q_N - q|² against N, where q_N is the monitor on N particles at `t_end`, and q its limit.

    Raises:
        NoExactFlow: if the moments do not close.
        NumericalError: if the integration does not resolve the errors.
    """
    model, law, t_end = setting[:3]
    if CommonNoise in kinds_of(model):
        raise NoExactFlow(
            "Under a common noise the limit is random, and the moments give only its expectation."
        )

    def at_the_end(quantity: Monitor, n: int | None) -> tuple[Floats, float]:
        solution = moment_solution(model, law, t_end=t_end, monitors={"quantity": quantity}, n=n)
        values, errors, _ = solution.at(np.array([t_end], float))
        return values["quantity"][0], float(np.linalg.norm(errors["quantity"]))

    limit, of_limit = at_the_end(monitor, None)
    squares, bounds = np.transpose([at_the_end(_SquaredError(monitor, limit), n) for n in sizes])
    bounds += of_limit * (2 * np.sqrt(np.abs(squares) + bounds) + of_limit)
    if not np.all(bounds < squares / 100):
        raise mf.NumericalError("The error of the particles is lost in that of the moments.")
    study = fitted_study("n", sizes, squares[:, None], 0.0, "exact moments")
    # No slope between two sizes errs by more than this, and the bend is the difference of two slopes.
    blur = float(2 * np.max(-np.log1p(-bounds / squares)) / np.diff(np.log(sizes)).min())
    method = f"N = {sizes[0]:,} to {sizes[-1]:,}, without sampling"
    estimate = dataclasses.replace(study.estimate, grid=blur, method=method)
    return dataclasses.replace(study, estimate=estimate, bend=study.bend + 2 * blur)
