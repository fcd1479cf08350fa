"""How far the flow of a claim is from another: that of a second model, or from a second start."""

import dataclasses
from collections.abc import Callable

import jax
import numpy as np

import meanfield as mf
from meanfield.core.model import kinds_of, prepare_model, space_of
from meanfield.core.species import Start, paired
from meanfield.core.terms import CommonNoise
from meanfield.monitors.divergences import SCORES, SHARES, transport_description, transport_distance
from meanfield.runtime.arguments import Floats
from meanfield.runtime.compilation import compiled
from meanfield.runtime.precision import in_float64
from verification.claims.quantities import Derived, Quantity, monitor_for, name_of
from verification.claims.systems.synchronous import Synchronous, joint_start, squared_gap
from verification.core.experiment import Experiment, Histories, Run


@dataclasses.dataclass(frozen=True, kw_only=True)
class _Gap(Derived):
    model: mf.Model | Callable[[mf.Model], mf.Model] | None = None
    law: Start | None = None

    def __post_init__(self) -> None:
        if self.model is None and self.law is None:
            raise TypeError(f"{type(self).__name__} needs another model=, another law=, or both.")

    def _other_model(self, model: mf.Model) -> mf.Model:
        if self.model is None:
            return model
        return self.model if isinstance(self.model, mf.Model) else self.model(model)

    def _other(self, model: mf.Model, law: mf.Law) -> tuple[mf.Model, mf.Law]:
        other, start = paired(self._other_model(model), law if self.law is None else self.law)
        prepare_model(other, start.dim)
        return other, start


class PathGap(_Gap):
    """E |z - z'|² for two solutions that share their Brownian motion, each in the field of its own law.

    If only one of the two states has a velocity, it is the gap between the positions. With one law, the two start
    at the same point. Two Gaussians start from the same normal draw, and any other two laws independently.

    Args:
        model: the other model, or a function that makes it from the claim's; by default the same.
        law: the other start; by default the same, or its positions.
    """

    def __str__(self) -> str:
        return "mean square gap"

    def experiment(self, name: str, model: mf.Model, law: mf.Law, t_end: float) -> Experiment:
        if self.law is None:
            other = self._other_model(model)
            dim = space_of(model, law.dim).position_dim * len(getattr(other.state, "_fields", "z"))
            if dim > law.dim:
                raise ValueError(
                    f"The state of {type(other).__name__} has more parts, so it needs a law= of its own."
                )
            prepare_model(other, dim)
            start = joint_start(law, dim)
        else:
            other, second = self._other(model, law)
            start = joint_start(law, second)
        run = Run(
            Synchronous.of(model, other, (law.dim, start.dim - law.dim)), start, t_end, {name: squared_gap}
        )
        return Experiment({name: run}, lambda times, histories: histories[name][name])


class WassersteinGap(_Gap):
    """W2 between the laws of two mean-field flows: on the line, or between Gaussians in any dimension.

    Args:
        model: the other model, or a function that makes it from the claim's; by default the same.
        law: the other start; by default the same.
    """

    def __str__(self) -> str:
        return "distance W2"

    def experiment(self, name: str, model: mf.Model, law: mf.Law, t_end: float) -> Experiment:
        flows = {"flow": (model, law), name: self._other(model, law)}
        if len({start.dim for _, start in flows.values()}) > 1:
            raise ValueError("WassersteinGap compares states of one dimension.")
        if any(
            CommonNoise in kinds_of(each) or any(space_of(each, law.dim).periods)
            for each, _ in flows.values()
        ):
            raise ValueError(
                "WassersteinGap takes neither common noise nor periodic coordinates. Use PathGap."
            )
        between, recorded = compiled(_between_gaussians, ()), f"{name} law"

        @in_float64
        def distance(times: Floats, histories: Histories) -> Floats:
            one, other = (histories[key][recorded] for key in flows)
            if law.dim == 1:
                return _on_the_line(one, other)
            padded = (
                np.resize(part, (2 ** len(times).bit_length(), *part.shape[1:])) for part in (one, other)
            )
            return np.asarray(between(*padded))[: len(times)]

        runs = {
            key: Run(*flow, t_end, {recorded: _description}, is_of_limit=True) for key, flow in flows.items()
        }
        return Experiment(runs, distance)


def _description(model: mf.Model, t: jax.Array, mu: mf.Measure) -> jax.Array:
    """Error bars move every recorded number, so a Gaussian on the line records only its mean ± its deviation."""
    if mu.dim == 1 and mu.is_gaussian:
        return mu.quantiles(np.array([-1.0, 1.0]))
    return transport_description(model, t, mu)


def _on_the_line(one: Floats, other: Floats) -> Floats:
    """W2 at each time. A Gaussian's quantiles are linear in the score, so two of them give all the others."""
    if one.shape[1] == other.shape[1] == 2:
        return np.sqrt(np.mean((one - other) ** 2, axis=1))
    one, other = (
        part @ np.array([1 - SCORES, 1 + SCORES]) / 2 if part.shape[1] == 2 else part for part in (one, other)
    )
    gap = one - other
    return np.sqrt(np.square(gap, out=gap) @ SHARES)


def _between_gaussians(_: object, one: jax.Array, other: jax.Array) -> jax.Array:
    return jax.vmap(transport_distance)(one, other)


@dataclasses.dataclass(frozen=True)
class Difference(_Gap):
    """|q - q'|, where q' is the same quantity along the other flow. For random laws it is |E q - E q'|.

    Args:
        quantity: q, a monitor or its name. For several entries, the difference is Euclidean.
        model: the other model, or a function that makes it from the claim's; by default the same.
        law: the other start; by default the same.
    """

    quantity: Quantity

    def __str__(self) -> str:
        return f"difference in the {name_of(self.quantity)}"

    def experiment(self, name: str, model: mf.Model, law: mf.Law, t_end: float) -> Experiment:
        flows, recorded = {"flow": (model, law), name: self._other(model, law)}, f"{name} side"
        runs = {
            key: Run(*flow, t_end, {recorded: monitor_for(self.quantity, flow[0])})
            for key, flow in flows.items()
        }

        def difference(times: Floats, histories: Histories) -> Floats:
            one, other = (histories[key][recorded] for key in flows)
            return np.linalg.norm((one - other).reshape(len(times), -1), axis=1)

        return Experiment(runs, difference)
