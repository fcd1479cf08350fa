"""How finely the particle engine works, and one of its runs."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple, NoReturn

import equinox as eqx
import numpy as np
from jax import Array

import meanfield as mf
import particles
from meanfield.core.model import is_iteration, kinds_of, space_of
from meanfield.core.species import sizes_of
from meanfield.core.terms import Jumps
from meanfield.exact.flow import has_exact_flow
from meanfield.monitors import Monitor
from meanfield.runtime.arguments import Floats
from meanfield.runtime.errors import NoExactFlow
from particles.engine.coupling import REFERENCE_FACTOR
from particles.engine.schemes import Scheme
from particles.engine.stability import UnstableStep
from verification.core.experiment import Record, Resolution, Run
from verification.engines.averages import record_of, with_sensitivities
from verification.engines.sampling_limits import UNSEEN_HITS, Disturbance, Unseen, Watch, jump_rates, pooled
from verification.statistics.error_bars import Twin

if TYPE_CHECKING:
    import xarray

FIRST_SIZES = (2048, 1024, 512, 256)
"""The first of these that the budget affords."""
FIRST_STEPS = 64
MOST_RECORDS = 512
MOST_VALUES = 2**23
"""Replicas times steps, of a run that records every step."""


class CouplingError(eqx.Module):
    """Stands among a run's monitors for the mean of |particle - its mean-field copy|², or for N times that."""

    is_scaled: bool = eqx.field(static=True)

    def __call__(self, model: mf.Model, t: Array, mu: mf.Measure) -> NoReturn:
        raise NoExactFlow("The coupling error belongs to a system of particles, and not to a law.")


def coupling_in(run: Run) -> CouplingError | None:
    return next((monitor for monitor in run.monitors.values() if isinstance(monitor, CouplingError)), None)


@dataclasses.dataclass(frozen=True)
class Clouds(Resolution):
    """`batches` times `replicas` clouds of `n` particles, on a Brownian path of `steps` increments.

    Attributes:
        stride: how many increments one step takes. The twin in the time step takes two.
        order: the lowest order in the step that is allowed for.
        work: the operations in one evaluation of drift and noise are `work[0] n + work[1] n²`.
        has_size, has_step: whether the claim is about this very n, or this very step, which is then no error.
        is_random: whether the replicas differ even as n grows, as they do under a common noise.
    """

    n: int
    steps: int
    work: tuple[float, float]
    replicas: int = 16
    stride: int = 1
    order: float = 1.0
    has_size: bool = False
    has_step: bool = False
    is_random: bool = False

    def size_in(self, run: Run) -> int:
        """The number of particles of the run's largest species."""
        return max(sizes_of(run.model, run.n or self.n))

    def twins(self) -> Sequence[Twin["Clouds"]]:
        """A bias of order N^(-1/2), as that of the norm of an average, halves when N grows fourfold."""
        smaller = (
            dataclasses.replace(self, n=self.n // k, replicas=self.replicas * (1 if self.is_random else k))
            for k in (4, 16)
        )
        return [
            *[Twin("time_step", dataclasses.replace(self, stride=2), 2**-self.order)] * (not self.has_step),
            *(Twin("finite_n", each) for each in smaller if not self.has_size),
        ]

    def finer(self, source: str) -> "Clouds | None":
        if source == "finite_n" and not self.has_size:
            return dataclasses.replace(self, n=4 * self.n, batches=max(1, self.batches // 2))
        if source == "time_step":
            return None if self.has_step else dataclasses.replace(self, steps=2 * self.steps)
        return dataclasses.replace(self, batches=2 * self.batches)

    def confirming(self) -> "Clouds":
        """Under strong multiplicative noise the bias falls more slowly than the step, until that is tiny."""
        return (
            self if self.has_step else dataclasses.replace(self, steps=2 * (3 * self.steps // 4), order=0.5)
        )

    def after_failure(self, error: mf.NumericalError) -> "Clouds | None":
        """Four times the steps, with smaller clouds to pay for them."""
        if self.has_step or not isinstance(error, UnstableStep):
            return None
        is_costly = self.steps > 4 * FIRST_STEPS and not self.has_size
        n = max(self.n // 4, min(self.n, FIRST_SIZES[-2])) if is_costly else self.n
        return dataclasses.replace(self, steps=4 * self.steps, n=n)

    def __str__(self) -> str:
        cloud = f"{self.n:,} particles" if self.n > 1 else "one particle"
        return f"{self.batches * self.replicas:,} replicas of {cloud} and {self.steps:,} steps"


class Sampled(NamedTuple):
    """One batch of replicas."""

    scheme: str | Scheme
    batch: int | None
    run: Run
    clouds: Clouds
    seed: int

    @property
    def steps(self) -> Floats:
        """Those of the twin with twice the step, if there is one. Of very many, the early ones and some others."""
        count = self.clouds.steps // (1 if self.clouds.has_step else 2)
        chosen = np.arange(count + 1.0)
        if count > MOST_RECORDS:
            chosen = np.unique(np.rint(count * np.linspace(0, 1, MOST_RECORDS) ** 1.5))
        return np.unique(self.run.t_end * (chosen / max(count, 1)))

    def at(self, times: Floats) -> Record:
        """A function of whole paths sees every step, so that the twin in the step shows its error too."""
        if not self.run.along:
            return self._at(times)
        if (count := self.clouds.steps // self.clouds.stride) * self.clouds.replicas > MOST_VALUES:
            raise mf.NumericalError(
                f"A claim about whole paths cannot record {count:,} steps. Shorten t_end."
            )
        every = np.unique(np.linspace(0, self.run.t_end, count + 1))
        rows = np.rint(times / (self.run.t_end or 1) * count).astype(int)
        values, errors, scales = self.run.followed(every, self._at(every))
        chosen = ({name: array[rows] for name, array in part.items()} for part in (errors, scales))
        return Record(
            {name: array if name == "shortfall" else array[:, rows] for name, array in values.items()},
            *chosen,
        )

    def _at(self, times: Floats) -> Record:
        run, clouds, n = self.run, self.clouds, self.clouds.size_in(self.run)
        plain = {
            name: monitor for name, monitor in run.monitors.items() if not isinstance(monitor, CouplingError)
        }
        count = float(n * clouds.replicas)
        lost = UNSEEN_HITS / count * space_of(run.model, run.law.dim).absorbs
        monitors = with_sensitivities(plain, Unseen(count), Disturbance(lost))
        monitors |= {"watched": Watch(plain)} if plain else {}
        monitors |= {"jump_rates": jump_rates} if Jumps in kinds_of(run.model) else {}
        result = self._simulate(times, monitors)
        values = {name: result[name].values for name in monitors} | {"shortfall": self._shortfall(result)}
        if plain and clouds.has_size:
            values["watched"] = pooled(values["watched"])
        if "jump_rates" in values:
            values["jumps"] = np.cumsum(values.pop("jump_rates") * np.diff(times, prepend=0)[:, None], 1)
        values, errors, scales = map(dict, record_of(values, plain))
        for name, monitor in run.monitors.items():
            if isinstance(monitor, CouplingError):
                values[name] = result.coupling_error.values * (n if monitor.is_scaled else 1)
                # All replicas share one reference cloud, whose own error they therefore cannot show.
                share = (
                    0 if result.attrs["reference"] == "exact" else UNSEEN_HITS * n / result.attrs["reference"]
                )
                errors[name] = share * values[name].mean(0)
            elif (clouds.has_size or clouds.is_random) and np.isin(values[name], (0, 1)).all():
                errors[name] = errors[name] + UNSEEN_HITS / clouds.replicas
        return Record(values, errors, scales)

    def _simulate(self, times: Floats, monitors: dict[str, Monitor]) -> "xarray.Dataset":
        run, clouds = self.run, self.clouds
        engine = functools.partial(particles.simulate, batch=self.batch)
        if coupling_in(run):
            factor = REFERENCE_FACTOR if clouds.work[1] else max(REFERENCE_FACTOR, clouds.replicas)
            reference = None if has_exact_flow(*run[:3]) else factor * clouds.size_in(run)
            engine = functools.partial(particles.couple, reference=reference)
        return engine(
            run.model,
            run.law,
            n=run.n or clouds.n,
            t_end=run.t_end,
            dt=None if is_iteration(run.model) else run.dt or (run.t_end or 1) * clouds.stride / clouds.steps,
            # Smaller systems share the common noise, so that it cancels in their difference.
            seed=self.seed + clouds.n * (not clouds.is_random),
            replicas=clouds.replicas,
            scheme=self.scheme,
            times=times,
            monitors=run.only_monitors | dict.fromkeys(run.monitors) | monitors,
            draws_per_step=clouds.stride,
            progress=False,
        )

    def _shortfall(self, result: "xarray.Dataset") -> Floats:
        """By how much a cloud falls short of the start's known variance, as it does if it misses a rare, far part."""
        law, space = self.run.law, space_of(self.run.model, self.run.law.dim)
        sizes = np.array(sizes_of(self.run.model, self.run.n or self.clouds.n))[space.owners]
        expected = law.variances * (1 - 1 / sizes) * np.equal(space.periods, None) * (not space.spheres)  # type: ignore[call-overload]
        return 1 - result.variances.values[:, 0, expected > 0] / expected[expected > 0]
