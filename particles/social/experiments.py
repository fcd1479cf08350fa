"""Learning in one call: from recorded arrays, or from a simulated plant."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Unpack

from numpy.typing import ArrayLike

from meanfield.social import SocialLQ
from particles.social.learned import Learned
from particles.social.learner import MAX_ERROR, Learner, Options
from particles.social.plant import Behaviour, Record, stream
from particles.social.samples import read_record


def learn(
    times: ArrayLike,
    states: ArrayLike,
    inputs: ArrayLike,
    *,
    Q: ArrayLike | None = None,
    R: ArrayLike | None = None,
    Gamma: ArrayLike | None = None,
    method: str = "identification",
    costs: ArrayLike | None = None,
    max_error: float = MAX_ERROR,
    **options: Unpack[Options],
) -> Learned:
    """Learn the optimal social law of an unknown plant from one record.

    The plant is dx_i = (A x_i + B u_i + G x̄) dt + D dW_i, as in `SocialLQ`, with A, B, G and D unknown. The
    states may be measured with noise that is independent from step to step: earlier states and inputs then
    serve as instruments.

    Args:
        times: (K + 1,), evenly spaced.
        states: (K + 1, agents, n). An extra first axis here and in `inputs` holds independent replicas.
        inputs: (K, agents, m), each held from its time to the next.
        Q, R, Gamma: the cost weights, as for `SocialLQ`.
        method: "identification", "value-iteration" or "policy-iteration", as for `Learner`.
        costs: (K, agents), the observed `Weights.split_cost`, for Algorithm D1 in place of the weights.
        max_error: the largest standard error to accept, as a share of each learned matrix.
        options: `agent`, `derivative`, `K`, `K_mean`, `rule` and `update_every`, as for `Learner`.

    Returns:
        P, Π and the gains, with their standard errors.

    Raises:
        NumericalError: if the data do not fit this model or cannot give the answer. It names the cause.

    >>> from meanfield.social import paper_example
    >>> from particles.social import EXAMPLE_BEHAVIOUR, record
    >>> problem = paper_example()
    >>> data = record(problem, EXAMPLE_BEHAVIOUR, t_end=200, dt=0.02, seed=0)
    >>> learned = learn(*data, Q=problem.Q, R=problem.R, Gamma=problem.Gamma)
    >>> bool((abs(learned.K - problem.solve().K) < 4 * learned.standard_errors.K).all())
    True
    """
    data = read_record(times, states, inputs)
    n, m = data.states.shape[-1], data.inputs.shape[-1]
    learner = Learner(n, m, Q=Q, R=R, Gamma=Gamma, method=method, unseparable=costs is not None, **options)
    learner.observe(*data, costs)
    return learner.result(max_error)


def explore(
    problem: SocialLQ,
    behaviour: Behaviour,
    *,
    t_end: float,
    dt: float,
    seed: int,
    start: ArrayLike = 0.0,
    replicas: int | None = None,
    unseparable: bool = False,
    **options: Any,
) -> Learner:
    """Stream a simulated plant into a new `Learner`, in constant memory.

    Args:
        problem: the plant and the weights. The learner is never told A, B, G or D.
        behaviour, t_end, dt, seed, start, replicas: the run, as for `stream`.
        unseparable: tell the learner the observed costs in place of the weights.
        options: further arguments of `Learner`.

    Returns:
        The learner after the whole run. Its `result()` is the learned law.
    """
    n, m = problem.B.shape
    told: dict[str, Any] = {"K": behaviour.K, "K_mean": behaviour.K_mean}
    if not unseparable:
        told |= problem.weights._asdict()
    learner = Learner(n, m, unseparable=unseparable, **told | options)
    pieces = stream(problem, behaviour, t_end=t_end, dt=dt, seed=seed, start=start, replicas=replicas)
    for times, states, inputs in _prefetch(pieces):
        costs = problem.weights.split_cost(states[..., :-1, :, :], inputs) if unseparable else None
        learner.observe(times, states, inputs, costs)
    return learner


def _prefetch(pieces: Iterator[Record]) -> Iterator[Record]:
    """Simulate the next piece on a second core while the learner takes in the present one."""
    with ThreadPoolExecutor(1) as pool:
        ahead = pool.submit(next, pieces, None)
        while (piece := ahead.result()) is not None:
            ahead = pool.submit(next, pieces, None)
            yield piece
