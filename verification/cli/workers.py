"""Checking claims in other processes, so that one that hangs or crashes costs only itself.

Neighbouring claims share their compiled programs, so a process works through one topic at a time. Once every topic
has been begun, an idle process takes over the later half of the longest list that another still has.
"""

import contextlib
import functools
import gc
import itertools
import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Generator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from typing import NamedTuple

from threadpoolctl import threadpool_limits

from meanfield.runtime import resources
from verification.catalogue import select
from verification.core.claim import check
from verification.core.entry import Entry
from verification.core.finding import Evidence, Finding, Verdict
from verification.report.formulas.models import equations_of

BYTES_PER_WORKER = 1_500_000_000


class Job(NamedTuple):
    """The arguments of `meanfield verify`. `timeout` is the most seconds for one claim."""

    target: str
    seed: int
    budget: float
    timeout: float


class Worker:
    """A pool of one process, which can be replaced alone. A larger pool loses all its tasks when one dies."""

    def __init__(self, job: Job, cores: list[int], threads: int) -> None:
        self._job, self._cores, self._threads = job, cores, threads
        self._pool: ProcessPoolExecutor | None = None

    def start(self, index: int, entry: Entry) -> None:
        """Begin to check an entry, in a new process if the last one has ended."""
        self.index, self._entry, self._began = index, entry, time.monotonic()
        task = functools.partial(_check, self._job, index, entry.id)
        if self._pool is not None:
            with contextlib.suppress(BrokenProcessPool):
                self.future: Future[Finding | str] = self._pool.submit(task)
                return
        others, context = multiprocessing.active_children(), multiprocessing.get_context("spawn")
        self._pool = ProcessPoolExecutor(1, context, _prepare, (self._cores, self._threads))
        self.future = self._pool.submit(task)
        self._processes = [child for child in multiprocessing.active_children() if child not in others]

    @property
    def seconds_left(self) -> float:
        return self._began + self._job.timeout - time.monotonic()

    def finish(self) -> Finding:
        """The finding. If there is none by now, an inconclusive one that says why."""
        try:
            result = self.future.result(timeout=0)
        except TimeoutError:
            self.stop()
            result = f"The check was stopped after {self._job.timeout:g} seconds. --timeout allows it more."
        except BrokenProcessPool:
            self.stop()
            result = (
                "The check's process died. It crashed, exited, or was killed, perhaps for lack of memory."
            )
        except Exception as error:
            result = f"The finding could not be sent back: {error}"
        if isinstance(result, Finding):
            return result
        name, claim = self._entry.id, self._entry.claim
        evidence = [Evidence("none", Verdict.INCONCLUSIVE, result)]
        finding = Finding(name, Verdict.INCONCLUSIVE, claim.title or name, claim.statement, evidence)
        finding.source, finding.uses = claim.source, claim.used_ids()
        finding.seed, finding.seconds = self._job.seed, time.monotonic() - self._began
        return finding

    def stop(self) -> None:
        if self._pool is not None:
            for process in self._processes:
                process.kill()
            self._pool.shutdown(wait=False)
            self._pool = None


def check_all(entries: Sequence[Entry], job: Job) -> Generator[tuple[int, Finding]]:
    """Each entry's index and finding, as they become ready. `entries` is `select(job.target)`."""
    topics = (list(topic) for _, topic in itertools.groupby(enumerate(entries), lambda pair: pair[1].topic))
    shares: dict[Worker, list[tuple[int, Entry]]] = {
        Worker(job, *share): [] for share in share_cores(len(entries))
    }
    busy = []

    def start_next(worker: Worker) -> None:
        if tasks := shares[worker] or next(topics, []) or _later_half(max(shares.values(), key=len)):
            worker.start(*tasks[0])
            shares[worker] = tasks[1:]
            busy.append(worker)

    try:
        for worker in shares:
            start_next(worker)
        while busy:
            wait([w.future for w in busy], min(3600, *(w.seconds_left for w in busy)), FIRST_COMPLETED)
            for worker in [w for w in busy if w.future.done() or w.seconds_left <= 0]:
                busy.remove(worker)
                result = worker.index, worker.finish()
                start_next(worker)  # So that it works while the report is written.
                yield result
    finally:
        for worker in shares:
            worker.stop()


def _later_half(tasks: list[tuple[int, Entry]]) -> list[tuple[int, Entry]]:
    """Remove it from `tasks`, and return it."""
    later, tasks[len(tasks) // 2 :] = tasks[len(tasks) // 2 :], []
    return later


def share_cores(claims: int) -> list[tuple[list[int], int]]:
    """For each worker, its own cores and its number of threads, within the quotas of CPU time and memory."""
    cores, usable = resources.cores(), resources.cpu_limit()
    count = max(1, min(claims, usable, resources.memory_limit() // BYTES_PER_WORKER))
    return [(cores[rank::count], len(range(rank, usable, count))) for rank in range(count)]


def _prepare(cores: list[int], threads: int) -> None:
    """Confine a worker to its own cores: threads of XLA and BLAS wait for one another, so sharing is slow."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The command ends its workers itself.
    threading.Thread(target=_end_with_parent, daemon=True).start()
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, cores)
    os.environ["PJRT_NPROC"] = os.environ["OPENBLAS_NUM_THREADS"] = str(threads)  # For libraries yet to load.
    threadpool_limits(threads)
    # Traces are millions of small objects, which the collector would otherwise walk again and again.
    gc.set_threshold(100_000)


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


_select_once = functools.cache(select)


def _check(job: Job, index: int, name: str) -> Finding | str:
    """The finding, or why there is none."""
    try:
        if (entry := _select_once(job.target)[index]).id != name:
            return f"{job.target} changed while it was being checked."
        finding = check(entry.claim, seed=job.seed, budget=job.budget)
    except BaseException as error:  # A claim may even call sys.exit.
        return f"The check raised {type(error).__name__}: {error}"
    finding.equations = equations_of(finding)
    return finding
