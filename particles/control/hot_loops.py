"""Compilation for the rollouts that run thousands of times."""

import functools
from collections.abc import Callable
from typing import Any

import jax

from meanfield import compilation


def compiled_for_speed(function: Callable[..., Any], owner: Any) -> Callable[..., Any]:
    """`compilation.compiled` with XLA's newer code generator.

    It takes longer to compile, but runs a network 1.6 to 3.6 times as fast as the older one.
    """
    bound: Any = compilation.compiled(function, owner)
    return functools.partial(_with_fusion_emitters(bound.func), *bound.args)


@functools.cache
def _with_fusion_emitters(jitted: Any) -> Callable[..., Any]:
    options = dict(compilation.options() or {})
    options.pop("xla_cpu_use_fusion_emitters", None)
    return jax.jit(jitted.__wrapped__, static_argnums=0, compiler_options=options)
