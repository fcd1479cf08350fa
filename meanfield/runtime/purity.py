"""Refusing code whose randomness compilation would freeze."""

from collections.abc import Callable

import jax
import numpy as np

from meanfield.runtime.compilation import unrecorded


@unrecorded()
def require_repeatable(function: Callable[[], object]) -> None:
    """Raise if tracing `function` twice gives two programs, as it does when it draws from NumPy."""
    first, second = (jax.make_jaxpr(lambda: function())() for _ in range(2))
    constants = zip(first.consts, second.consts, strict=False)
    if str(first) != str(second) or any(
        not isinstance(a, jax.core.Tracer) and not np.array_equal(a, b, equal_nan=True) for a, b in constants
    ):
        raise TypeError(
            "The model draws random numbers of its own, which compilation would freeze into one draw. Put the "
            "randomness in noise; for a noisy objective, use particles.minimize."
        )
