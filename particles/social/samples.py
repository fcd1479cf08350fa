"""Recorded arrays, checked and split into the deviations and the mean."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from meanfield.runtime.arguments import Floats, finite_array
from particles.social.plant import Record


class Samples(NamedTuple):
    """`states` (n, ..., agents, K + 1), `inputs` (m, ..., agents, K) and `costs` (0 or 1, ..., agents, K).

    With time last, products of components run over contiguous memory.
    """

    states: Floats
    inputs: Floats
    costs: Floats

    @classmethod
    def between(cls, data: Record, costs: Floats, first: int, last: int) -> "Samples":
        """The steps of `data` from index `first` up to `last`."""
        arrays = data.states[..., first : last + 1, :, :], data.inputs[..., first:last, :, :]
        return cls(*(_time_last(array) for array in (*arrays, costs[..., first:last, :, :])))

    def split(self, agents: slice) -> tuple["Samples", "Samples"]:
        """The deviations of `agents`, and the mean of all."""
        mean = Samples(*(array.mean(axis=-2, keepdims=True) for array in self))
        # Measured from one agent's input, a signal that all share cancels exactly, with no rounding left.
        offsets = self.inputs - self.inputs[..., :1, :]
        inputs = offsets[..., agents, :] - offsets.mean(axis=-2, keepdims=True)
        return Samples(self.states[..., agents, :] - mean.states, inputs, self.costs[..., agents, :]), mean

    def stack_on(self, mean: "Samples") -> "Samples":
        """Each agent's components followed by those of the mean, as Algorithm D1 needs them."""
        pairs = (self.states, mean.states), (self.inputs, mean.inputs)
        states, inputs = (np.concatenate(np.broadcast_arrays(*pair)) for pair in pairs)
        return Samples(states, inputs, self.costs)


def _time_last(array: Floats) -> Floats:
    return np.ascontiguousarray(np.moveaxis(array, (-1, -3), (0, -1)))


def read_record(times: ArrayLike, states: ArrayLike, inputs: ArrayLike) -> Record:
    """Finite arrays of matching shapes, sampled at an even step."""
    data = Record(
        finite_array("times", times), finite_array("states", states), finite_array("inputs", inputs)
    )
    if data.states.ndim not in (3, 4) or not data.states.size or data.states.shape[-3] < 2:
        raise ValueError(f"states must have shape (K + 1, agents, n) with K ≥ 1; got {data.states.shape}.")
    *replicas, length, agents, _ = data.states.shape
    leading = (*replicas, length - 1, agents)
    if data.inputs.shape == leading:
        data = data._replace(inputs=data.inputs[..., None])
    if data.inputs.shape[:-1] != leading or not data.inputs.size:
        raise ValueError(
            f"inputs must have shape ({', '.join(map(str, leading))}, m), one for each step between states "
            f"of shape {data.states.shape}; got {data.inputs.shape}."
        )
    if data.times.shape != (length,):
        raise ValueError(
            f"times must have shape ({length},), like states of shape {data.states.shape}; "
            f"got {data.times.shape}."
        )
    if agents < 2:
        raise ValueError(
            "states holds one agent, who never deviates from the mean, so P cannot be learned. "
            "Record at least two agents."
        )
    steps = np.diff(data.times)
    rounding = 2 * np.spacing(np.abs(np.asarray(times)).max())  # Of the type given, which may be float32.
    if steps.min() <= 0 or np.ptp(steps) > 1e-3 * steps.mean() + rounding:
        raise ValueError(
            f"times must increase evenly; got uneven steps from {steps.min():.6g} to {steps.max():.6g}. "
            "Give each evenly spaced stretch to `Learner.observe` in turn."
        )
    return data._replace(times=np.linspace(data.times[0], data.times[-1], length))
