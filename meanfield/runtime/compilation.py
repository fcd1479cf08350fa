"""Compiling a function of a model, for callers that run it many times."""

import functools
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import equinox as eqx
import jax

from meanfield.runtime.purity import captured_values

# XLA's CPU backend drops optimisation barriers before it fuses, and then recomputes every stencil for each
# of its readers: keeping them makes the grid three times as fast. Tree reductions only add kernels here.
# Hoisting makes one kernel of a loop over a handful of particles, and fails on a barrier inside it.
SKIPPED_PASSES = "cse_barrier_expander,tree_reduction_rewriter,small-while-loop-hoisting"
CPU_OPTIONS: dict[str, Any] = {"xla_disable_hlo_passes": SKIPPED_PASSES}
# The older code generator compiles in 60% of the time, but runs a network 1.6 to 3.6 times as slowly.
QUICK_TO_COMPILE = {"xla_cpu_use_fusion_emitters": False} if jax.__version_info__ < (0, 11) else {}

_SAME_AS: dict[Hashable, Hashable] = {}


class _Static(NamedTuple):
    function: Callable[..., Any]
    structure: Any
    leaves: tuple[Any, ...]
    captured: Hashable


def _call(static: _Static, arrays: list[Any], *args: Any) -> Any:
    leaves = [leaf if array is None else array for array, leaf in zip(arrays, static.leaves, strict=True)]
    result = static.function(jax.tree.unflatten(static.structure, leaves), *args)
    # What tracing itself changes, such as a counter of calls, is no reason to trace again.
    _SAME_AS[_captured(static.structure, static.leaves)] = static.captured
    return result


def _captured(structure: Any, leaves: tuple[Any, ...]) -> Hashable:
    return captured_values((leaves, _node_types(structure)))


@functools.cache
def _compiler(network: bool) -> Callable[..., Any]:
    options = CPU_OPTIONS | ({} if network else QUICK_TO_COMPILE) if jax.default_backend() == "cpu" else None
    # JAX caches traces by function, so each compiler gets one of its own.
    return jax.jit(lambda *args: _call(*args), static_argnums=0, compiler_options=options)


@functools.lru_cache(256)
def _node_types(structure: Any) -> tuple[type, ...]:
    own = structure.node_data()[:1] if structure.node_data() else ()
    return (*own, *(kind for child in structure.children() for kind in _node_types(child)))


def compiled(function: Callable[..., Any], owner: Any, *, network: bool = False) -> Callable[..., Any]:
    """`function(owner, *arrays)` as a compiled function of the arrays.

    `owner` is any pytree. It is taken apart once, and only its non-array leaves select the program.
    `network` marks the rollout of a policy, which repays a longer compilation.
    """
    leaves, structure = jax.tree.flatten(owner)
    arrays = [leaf if eqx.is_array(leaf) else None for leaf in leaves]
    others = tuple(None if eqx.is_array(leaf) else leaf for leaf in leaves)
    captured = _captured(structure, others)
    static = _Static(function, structure, others, _SAME_AS.get(captured, captured))
    return functools.partial(_compiler(network), static, arrays)
