"""A swarm of policies under an optimiser of `particles.optimize`."""

import functools
import itertools
from collections.abc import Callable
from typing import TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import Mesh

from meanfield.runtime.arguments import Floats
from meanfield.runtime.compilation import compiled
from particles.control.core.task import Task
from particles.control.policies.base import AnyPolicy
from particles.control.policies.units import split_trainable
from particles.engine import threefry
from particles.engine.sharding import AGENTS, EVERYWHERE, spread
from particles.optimize import Agents, Optimizer

T = TypeVar("T")


def flatten_parameters(policy: AnyPolicy) -> Floats:
    """The floating-point arrays of a policy, as one vector."""
    leaves = jax.tree.leaves(split_trainable(policy)[0])
    if not leaves:
        raise TypeError(f"policy must be a name or an Equinox module with arrays to train; got {policy!r}.")
    return np.concatenate([np.ravel(leaf) for leaf in jax.device_get(leaves)], dtype=np.float64)


class Search(eqx.Module):
    """Each agent is the flat vector of a policy's floating-point arrays. Only costs reach the optimiser."""

    task: Task
    optimizer: Optimizer
    template: AnyPolicy
    mesh: Mesh | None = eqx.field(static=True, default=None)
    """Its devices share the rollouts. Each repeats the optimiser's small step, so only costs cross."""

    def policy(self, parameters: Array | Floats) -> AnyPolicy:
        """The inverse of `flatten_parameters`. Its arrays are of the same kind as `parameters`."""
        trained, frozen = split_trainable(self.template)
        leaves, layout = jax.tree.flatten(trained)
        ends = itertools.accumulate(leaf.size for leaf in leaves)
        parts = [
            parameters[end - leaf.size : end].reshape(leaf.shape)
            for leaf, end in zip(leaves, ends, strict=True)
        ]
        return eqx.combine(jax.tree.unflatten(layout, parts), frozen)

    def costs(self, swarm: Array, draws: object) -> Array:
        """`(agent, path)`, for parameters `(agent, parameter)`."""
        swarm = spread(self.mesh, AGENTS, spread(self.mesh, EVERYWHERE, swarm))
        costs = spread(self.mesh, AGENTS, self.task.costs(eqx.filter_vmap(self.policy)(swarm), draws))
        return spread(self.mesh, EVERYWHERE, costs)

    def start(self, key_data: Array, parameters: Array) -> Agents:
        return self.optimizer.init(threefry.key(key_data), parameters)

    def iterate(self, state: Agents, draws: object) -> Agents:
        return _tell(self.optimizer, state, self.costs(self.optimizer.ask(state), draws))


def bind(
    method: Callable[..., T], owner: object, *, traceable: bool, network: bool = False
) -> Callable[..., T]:
    """`method` with `owner` as its first argument, and compiled if JAX can trace the task."""
    if not traceable:
        return functools.partial(method, owner)
    arrays, rest = eqx.partition(owner, eqx.is_array)
    return compiled(method, eqx.combine(jax.device_put(arrays), rest), network=network)


@eqx.filter_jit
def _tell(optimizer: Optimizer, state: Agents, path_costs: Array) -> Agents:
    """An agent that diverged gets no weight. If all did, the paths may be to blame, so all weigh alike."""
    costs = path_costs.mean(axis=1)
    finite = jnp.isfinite(costs)
    told = optimizer.tell(state, jnp.where(finite, costs, jnp.where(finite.any(), jnp.inf, 0)))
    return told._replace(excluded=state.excluded + jnp.sum(~finite))
