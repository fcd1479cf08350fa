"""A swarm of policies under an optimiser of `particles.optimize`."""

import functools
from collections.abc import Callable
from typing import TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree
from jax.sharding import Mesh

from meanfield.runtime.arguments import Floats
from meanfield.runtime.compilation import compiled
from particles.control.core.task import Task
from particles.control.policies.base import AnyPolicy
from particles.engine import threefry
from particles.engine.sharding import AGENTS, EVERYWHERE, spread
from particles.optimize import Agents, Optimizer

T = TypeVar("T")


def flatten_parameters(policy: AnyPolicy) -> Floats:
    """The floating-point arrays of a policy, as one vector."""
    leaves = jax.tree.leaves(eqx.filter(policy, eqx.is_inexact_array))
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
        trained, frozen = eqx.partition(self.template, eqx.is_inexact_array)
        unravel = ravel_pytree(jax.tree.map(lambda leaf: leaf.astype(parameters.dtype), trained))[1]
        return eqx.combine(unravel(jnp.asarray(parameters)), frozen)

    def costs(self, swarm: Array, draws: object) -> Array:
        """`(agent, path)`, for parameters `(agent, parameter)`."""
        swarm = spread(self.mesh, AGENTS, spread(self.mesh, EVERYWHERE, swarm))
        costs = spread(self.mesh, AGENTS, self.task.costs(eqx.filter_vmap(self.policy)(swarm), draws))
        return spread(self.mesh, EVERYWHERE, costs)

    def start(self, key_data: Array, parameters: Array) -> Agents:
        return self.optimizer.init(threefry.key(key_data), parameters)

    def iterate(self, state: Agents, draws: object) -> Agents:
        return _tell(self.optimizer, state, self.costs(self.optimizer.ask(state), draws))

    def bind(self, method: Callable[..., T]) -> Callable[..., T]:
        """One of the methods above, compiled if the task allows it."""
        if not self.task.traceable:
            return functools.partial(method, self)
        arrays, rest = eqx.partition(self, eqx.is_array)
        return compiled(method, eqx.combine(jax.device_put(arrays), rest), network=True)


@eqx.filter_jit
def _tell(optimizer: Optimizer, state: Agents, path_costs: Array) -> Agents:
    """An agent that diverged gets no weight. If all did, the paths may be to blame, so all weigh alike."""
    costs = path_costs.mean(axis=1)
    finite = jnp.isfinite(costs)
    told = optimizer.tell(state, jnp.where(finite, costs, jnp.where(finite.any(), jnp.inf, 0)))
    return told._replace(excluded=state.excluded + jnp.sum(~finite))
