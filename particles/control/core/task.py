"""What training and scoring need of a problem, whether JAX can trace it or not."""

import abc
import copy
import dataclasses
from collections.abc import Iterator
from typing import ClassVar, Generic, Self, TypeVar

import equinox as eqx
import numpy as np
from jax import Array

from meanfield.runtime.arguments import Floats, whole_number
from particles.control.core.recipe import Recipe
from particles.control.policies.base import AnyPolicy

#: All that is random in a batch of paths.
Batch = TypeVar("Batch")


@dataclasses.dataclass(frozen=True)
class Reference:
    """A cost that was found without training.

    Attributes:
        cost: the expected cost.
        meaning: what it is the cost of, such as the optimum or a bound on it.
        standard_error: 0 unless the cost was estimated by sampling.
    """

    cost: float
    meaning: str
    standard_error: float = 0.0


class Task(eqx.Module, Generic[Batch]):
    """What training and scoring need: a way to find the costs of policies on shared random paths.

    Attributes:
        steps: the number of steps of a path.
        t_end: the time at which a path ends.
        action_shape: the shape of one action.
    """

    _: dataclasses.KW_ONLY
    steps: int = eqx.field(static=True)
    t_end: float
    action_shape: tuple[int, ...] = eqx.field(static=True)
    #: An episodic task reports minus the cost as its return, and its policies ignore the time.
    episodic: ClassVar[bool] = False
    #: Whether JAX can trace `costs`.
    traceable: ClassVar[bool] = True
    #: Whether training may simulate in float32. It holds only for the class that sets it, not for subclasses:
    #: their costs may need more digits, and JAX fails on a NumPy array that it has traced in both precisions.
    simulates_in_float32: ClassVar[bool] = False

    @property
    @abc.abstractmethod
    def observation_shape(self) -> tuple[int, ...]: ...

    @abc.abstractmethod
    def draw_batches(self, rng: np.random.Generator, paths: int) -> Iterator[Batch]:
        """An endless sequence of independent batches, each with all that is random in `paths` paths."""

    @abc.abstractmethod
    def costs(self, policies: AnyPolicy, draws: Batch) -> Array | Floats:
        """The costs `(agent, path)` of policies whose arrays are stacked along a first axis."""

    @abc.abstractmethod
    def visit(self, policy: AnyPolicy, draws: Batch) -> tuple[Array, Array] | tuple[Floats, Floats]:
        """What one policy sees and what it does, each of shape `(time, *coordinate, path)`."""

    def reference(self) -> Reference | None:
        """What to compare a trained policy with. Training never sees it."""
        return None

    def recipe(self, policy: str | None) -> Recipe:
        """The default settings for training the named policy, or this problem's usual one."""
        return Recipe(policy or "skip", agents=16, paths=256, iterations=2000, ess=(0.95, 0.998))

    def describe(self) -> str | None:
        """What tells this task from others in a checkpoint, beyond its fields and its traced `costs`."""
        return None

    def replay(self) -> tuple[Floats, ...]:
        """Numbers that the task gives again in every process, to the same end."""
        return ()

    def with_steps(self, steps: int | None) -> Self:
        """The same problem with another number of steps: a finer grid for an SDE, else a longer episode."""
        if steps is None:
            return self
        steps = self._check_steps(steps)
        return self._with_grid(steps, self._t_end_after(steps))

    def truncate(self, steps: int) -> Self:
        """The same problem, ended after the first `steps` of its steps."""
        return self._with_grid(steps, self.t_end / self.steps * steps)

    def _with_grid(self, steps: int, t_end: float) -> Self:
        other = copy.copy(self)
        object.__setattr__(other, "steps", steps)
        object.__setattr__(other, "t_end", t_end)
        return other

    def _check_steps(self, steps: int) -> int:
        return whole_number("steps", steps)

    def _t_end_after(self, steps: int) -> float:
        return self.t_end / self.steps * steps
