"""Global minimisation without gradients, in one call."""

import inspect
import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from jax.typing import ArrayLike

from meanfield.runtime.arguments import function, number
from meanfield.runtime.errors import NumericalError
from meanfield.runtime.precision import in_float64
from particles.optimize.objective import MOST_PROBES, Objective, examine
from particles.optimize.search import Search
from particles.optimize.space import Parameters, Space

if TYPE_CHECKING:
    from scipy.optimize import OptimizeResult

FINAL_SAMPLES = 16


@in_float64
def minimize(
    f: Callable[..., ArrayLike],
    x0: Parameters,
    *,
    args: object = (),
    max_time: float | None = None,
    callback: Callable[..., object] | None = None,
    jit: bool | None = None,
    progress: bool = True,
    **options: Any,
) -> "OptimizeResult":
    """Minimise `f(x, *args)` by consensus-based optimisation. It is also a `method=` for SciPy's `minimize`.

    Args:
        f: the objective. It returns one real number; NaN and +inf mark points to avoid.
        x0: where to start: an array, or any pytree of them. `f` receives the same structure, in float64.
        args: further arguments of `f`.
        max_time: stop after about this many seconds.
        callback: called after each iteration with `x`, or with the result so far if its parameter is named
            `intermediate_result`. It stops the search by returning True or raising StopIteration.
        jit: whether to compile `f`. By default it is compiled if it is a pure JAX function.
        progress: whether a long search shows a progress bar.
        options: those below, whose defaults are in the signature of `Search`.

    Keyword Args:
        method: "m-cbo", "adam-cbo" or "cbo", with settings that adapt to `f`; or an optimiser, run as it is.
        seed: decides all the search's random numbers.
        max_evals: never exceeded; by default 10,000 for each coordinate.
        bounds: one pair (low, high), a pair for each flat coordinate, or SciPy's `Bounds`; None is no bound.
        spread: the agents' first scatter about `x0`: by default a quarter of the bounds' width, or else 1.
        agents: how many a named method uses; by default it depends on the dimension.
        noisy: minimise the mean of `f(x, seed, *args)`. An iteration's agents share one fresh integer seed.
            A black box that draws its own random numbers is noticed, and needs no such argument.
        restarts: the most runs after the first. Each explores for longer than the one before.
        xtol: a run ends once its agents lie this close together, or this share of a `spread` below 1.
        ftol: a run ends once its agents' values stay this close together.
        target: stop at a value this low.

    Returns:
        SciPy's usual fields, with the last `consensus`, the number of `restarts`, and how many values were
        `excluded` as NaN or +inf. `success` says that a run converged, not that its minimum is global.

    >>> import meanfield as mf
    >>> minimize(mf.Rastrigin([1.5, -0.5]), [0, 0], seed=0).x.round(6)
    array([ 1.5, -0.5])
    """
    function("f", f)
    deadline = time.perf_counter() + (np.inf if max_time is None else number("max_time", max_time, above=0))
    options, wants_to_stop = _translate_options(**options), _wrap_callback(callback)
    args = args if isinstance(args, tuple) else (args,)
    space = Space(x0, options.get("bounds"), options.get("spread"))
    objective, is_random, probes = examine(Objective(f, args, space, bool(options.get("noisy"))), jit)
    options["noisy"] = objective.seeded or is_random
    search = Search(x0, **options, reserved=MOST_PROBES + (FINAL_SAMPLES if options["noisy"] else 2))
    in_chunks = objective.trace is not None and callback is None
    interruption: dict[str, object] = {}
    for _ in search.compiled_steps(objective, progress) if in_chunks else _steps(search, objective):
        if wants_to_stop(search):
            interruption = {"success": False, "status": 99, "message": "The callback stopped the search."}
        elif time.perf_counter() > deadline and not search.done:
            interruption = {"success": False, "status": 2, "message": "The search reached max_time."}
        if interruption:
            break
    result = _confirm(search, objective)
    result.update(interruption, nfev=result.nfev + probes)
    return result


def _steps(search: Search, objective: Objective) -> Iterator[None]:
    while not search.done:
        search.tell(objective.values(search.ask_flat(), search.seed))
        yield


def _confirm(search: Search, objective: Objective) -> "OptimizeResult":
    """The result, with `fun` from fresh evaluations: the lowest of many noisy values is too low."""
    result, points = search.result(), search.candidates
    if search.noisy:
        seeds = range(search.seed, search.seed + FINAL_SAMPLES)
        values = np.concatenate([objective.values(points[:1], seed) for seed in seeds])
        chosen, fun = 0, values.mean()
    else:
        values = objective.values(points, 0)
        chosen = 0 if values[0] < values[1] else 1
        fun = values[chosen]
    if not np.isfinite(fun):
        raise NumericalError(f"The objective is {fun} at the point found, {points[chosen]}. Give bounds.")
    result.update(x=search.space.unflatten(points[chosen]), fun=float(fun), nfev=result.nfev + len(values))
    return result


def _wrap_callback(callback: Callable[..., object] | None) -> Callable[[Search], bool]:
    """SciPy's conventions for callbacks, as a function that says whether to stop."""
    if callback is None:
        return lambda search: False
    function("callback", callback)
    takes_result = set(inspect.signature(callback).parameters) == {"intermediate_result"}

    def wants_to_stop(search: Search) -> bool:
        result = search.result()
        try:
            answer = callback(intermediate_result=result) if takes_result else callback(result.x)
        except StopIteration:
            return True
        return isinstance(answer, bool | np.bool_) and bool(answer)

    return wants_to_stop


def _translate_options(tol: float | None = None, constraints: object = (), **options: Any) -> dict[str, Any]:
    """The options of `Search`, from those that SciPy passes to a custom method. Derivatives are dropped."""
    options = {name: value for name, value in options.items() if name not in ("jac", "hess", "hessp")}
    if unknown := sorted(options.keys() - (inspect.signature(Search).parameters.keys() - {"reserved"})):
        raise TypeError(f"minimize has no argument {unknown[0]!r}; see help(particles.minimize).")
    if constraints:
        raise ValueError("constraints are not supported. Give bounds, or return +inf at infeasible points.")
    return options if tol is None else options | {"xtol": tol}
