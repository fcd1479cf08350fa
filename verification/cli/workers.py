"""Checking claims on every core. Each process takes whole topics, whose claims share their compiled programs."""

import functools
import itertools
import multiprocessing
import os
import signal
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait

from threadpoolctl import threadpool_limits

from meanfield.core.model import Model
from verification.catalogue import Entry, select
from verification.core.claim import AllOf, check
from verification.core.finding import Evidence, Finding, Verdict

_select_once = functools.cache(select)


def check_all(
    entries: Sequence[Entry], target: str, seed: int, budget: float
) -> Iterator[tuple[int, Finding]]:
    """Each entry's index and finding, as they become ready. `entries` is `select(target)`."""
    groups = itertools.groupby(range(len(entries)), lambda index: entries[index].topic)
    topics, cores = [list(indices) for _, indices in groups], _cores()
    count, unclaimed = min(len(topics), len(cores)), iter(topics)
    running: dict[Future[Finding], tuple[int, ProcessPoolExecutor, Iterator[int]]] = {}

    def submit_next(pool: ProcessPoolExecutor, share: Iterator[int]) -> None:
        if (index := next(share, None)) is not None:
            running[pool.submit(_check, target, index, seed, budget)] = index, pool, share

    try:
        # A pool of one process for each core, so that a topic stays with the process that began it.
        for rank in range(count):
            pool = ProcessPoolExecutor(
                1, multiprocessing.get_context("spawn"), _start, (target, cores[rank::count])
            )
            submit_next(pool, itertools.chain.from_iterable(unclaimed))
        while running:
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                index, pool, share = running.pop(future)
                submit_next(pool, share)
                yield index, future.result()
    finally:
        for process in multiprocessing.active_children():
            process.terminate()


def _cores() -> list[int]:
    if hasattr(os, "sched_getaffinity"):
        return sorted(os.sched_getaffinity(0))
    return list(range(os.cpu_count() or 1))


def _start(target: str, cores: list[int]) -> None:
    """Confine a worker to its own cores: threads of XLA and BLAS wait for one another, so sharing is slow."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The command ends its workers itself.
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, cores)
    _select_once(target)  # Loads the libraries whose threads are limited next.
    threadpool_limits(len(cores))


def _check(target: str, index: int, seed: int, budget: float) -> Finding:
    entry = _select_once(target)[index]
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


def _equations(model: Model, dim: int) -> list[str]:
    from meanfield.symbolic import Equations, Untranslatable

    try:
        return Equations(model, dim).latex() if dim <= 4 else []
    except Untranslatable:
        return []
