"""Checking the catalogue on every core. Each process takes whole topics, whose claims share their programs."""

import contextlib
import multiprocessing
import os
import queue
import signal
from collections.abc import Iterator, Sequence
from typing import Any

from threadpoolctl import threadpool_limits

from verification.catalogue import Entry, select
from verification.core.claim import AllOf, check
from verification.core.finding import Evidence, Finding, Verdict


def findings(
    entries: Sequence[Entry], target: str, seed: int, budget: float
) -> Iterator[tuple[int, Finding]]:
    """Each entry's index and finding, as they become ready. `entries` is `select(target)`."""
    count = min(len(_topics(entries)), len(_cores()))
    context = multiprocessing.get_context("spawn")
    taken, results = context.Value("i", 0), context.Queue()
    shares = [_cores()[rank::count] for rank in range(count)]
    helpers = [
        context.Process(target=_help, args=(target, seed, budget, taken, results, share), daemon=True)
        for share in shares[1:]
    ]
    pending = set(range(len(entries)))

    def arrivals(wait: bool) -> Iterator[tuple[int, Finding]]:
        while pending:
            alive = wait and any(helper.is_alive() for helper in helpers)
            try:
                index, finding = results.get(timeout=0.2 if alive else 0.01)
            except queue.Empty:
                if alive:
                    continue
                return
            pending.remove(index)
            yield index, finding

    with contextlib.ExitStack() as stack:
        for helper in helpers:
            helper.start()
            stack.callback(helper.terminate)
        stack.enter_context(_confined_to(shares[0]))
        for index in _my_share(entries, taken):
            pending.remove(index)
            yield index, _checked(entries[index], seed, budget)
            yield from arrivals(wait=False)
        yield from arrivals(wait=True)
        for index in sorted(pending):  # Left by a process that died.
            yield index, _checked(entries[index], seed, budget)


def _help(target: str, seed: int, budget: float, taken: Any, results: Any, cores: list[int]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The first process ends this one.
    with _confined_to(cores):
        entries = select(target)
        for index in _my_share(entries, taken):
            results.put((index, _checked(entries[index], seed, budget)))


def _topics(entries: Sequence[Entry]) -> list[str]:
    return list(dict.fromkeys(entry.topic for entry in entries))


def _my_share(entries: Sequence[Entry], taken: Any) -> Iterator[int]:
    topics = _topics(entries)
    while True:
        with taken.get_lock():
            turn, taken.value = taken.value, taken.value + 1
        if turn >= len(topics):
            return
        yield from (index for index, entry in enumerate(entries) if entry.topic == topics[turn])


def _cores() -> list[int]:
    return (
        sorted(os.sched_getaffinity(0))
        if hasattr(os, "sched_getaffinity")
        else list(range(os.cpu_count() or 1))
    )


@contextlib.contextmanager
def _confined_to(cores: list[int]) -> Iterator[None]:
    """The threads of XLA and BLAS wait for one another, so processes that share cores are slower than one alone."""
    confine, before = getattr(os, "sched_setaffinity", lambda *_: None), _cores()
    confine(0, cores)
    try:
        with threadpool_limits(len(cores)):
            yield
    finally:
        confine(0, before)


def _checked(entry: Entry, seed: int, budget: float) -> Finding:
    claim = entry.claim
    try:
        finding = check(claim, seed=seed, budget=budget)
    except Exception as error:  # One broken claim must not cost the findings of the others.
        evidence = Evidence("none", Verdict.INCONCLUSIVE, f"The check raised {type(error).__name__}: {error}")
        return Finding(
            entry.id, Verdict.INCONCLUSIVE, claim.title or entry.id, claim.statement, [evidence], seed=seed
        )
    for part in (claim, *(claim.cases.values() if isinstance(claim, AllOf) else ())):
        if part.model is not None and part.law is not None:
            finding.equations = _equations(part.model, part.law.dim)
            break
    return finding


def _equations(model: Any, dim: int) -> list[str]:
    from meanfield.symbolic import Equations, Untranslatable

    try:
        return Equations(model, dim).latex() if dim <= 4 else []
    except Untranslatable:
        return []
