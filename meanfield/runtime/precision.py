"""Double precision and JAX's default rules for our own calls, without changing the user's configuration."""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator
from typing import ParamSpec, TypeVar

import jax

P = ParamSpec("P")
T = TypeVar("T")
EPSILON = 2.0**-52
"""The spacing of float64 numbers at 1."""
_GLOBAL_PRECISION = threading.RLock()

# Our code broadcasts, mixes types, signals by NaN and returns NumPy; a seed must always mean the same draws.
DEFAULTS: dict[Callable[..., contextlib.AbstractContextManager[object]], object] = {
    jax.numpy_rank_promotion: "allow",
    jax.numpy_dtype_promotion: "standard",
    jax.debug_nans: False,
    jax.debug_infs: False,
    jax.debug_key_reuse: False,
    jax.check_tracer_leaks: False,
    jax.transfer_guard: "allow",
    jax.default_matmul_precision: None,
    jax.default_prng_impl: "threefry2x32",
    jax.threefry_partitionable: True,
}


@contextlib.contextmanager
def default_settings() -> Iterator[None]:
    """JAX's default rules and no ambient mesh, in this thread. The precision and the device stay the user's."""
    with contextlib.ExitStack() as stack:
        for setting, value in DEFAULTS.items():
            stack.enter_context(setting(value))
        if not jax.sharding.get_abstract_mesh().empty:  # `set_mesh` raises inside a trace.
            stack.enter_context(jax.set_mesh(None))
        yield


def in_float64(function: Callable[P, T]) -> Callable[P, T]:
    """Run `function` with 64-bit JAX types and `default_settings`.

    It should return NumPy: a JAX array that leaves the call falls to float32 in later arithmetic.
    """

    @functools.wraps(function)
    def wrapped(*args: P.args, **kwargs: P.kwargs) -> T:
        with jax.enable_x64(True), default_settings():
            return function(*args, **kwargs)

    return wrapped


def with_callers_precision(program: Callable[..., T]) -> Callable[..., T]:
    """For a compiled program that calls back into Python.

    Callbacks run on XLA's own threads, which see only the global setting and would round to single precision.
    So that setting is the caller's for as long as the program runs.
    """

    def run(*arrays: object) -> T:
        with _GLOBAL_PRECISION:
            before = jax.enable_x64.get_global()
            jax.enable_x64.set_global(jax.enable_x64.value)
            try:
                return jax.block_until_ready(program(*arrays))
            finally:
                jax.enable_x64.set_global(before)

    return run
