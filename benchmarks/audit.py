"""How often a verdict is wrong, on generated claims whose truth is known: python benchmarks/audit.py --help

Half of the claims are true. Supporting a false one and refuting a true one are wrong. The exit status is 1 if
any verdict is wrong or any check raises. Seeds below 1000 are for development, the others for published figures.
"""

import argparse
import json
import multiprocessing
import signal
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import jax
from auditing.outcomes import Outcome, explain, judge
from auditing.questions import NAMES, draw_question, list_ids
from auditing.tables import SLOW, list_faults, tabulate

LIMIT = 4 * SLOW
"""A check is stopped after this many CPU seconds, and counts as having raised."""


def stop_check(*_: object) -> None:
    raise TimeoutError(f"The check was stopped after {LIMIT} CPU seconds.")


def judge_all(ids: list[str], engine: str, out: Path, warm: bool) -> None:
    """Append a line to `out` for each claim. For `warm` times, a check that compiled anything is repeated."""
    events: set[str] = set()
    jax.monitoring.register_event_duration_secs_listener(lambda event, *_, **__: events.add(event))
    signal.signal(signal.SIGPROF, stop_check)
    for question in map(draw_question, ids):
        events.clear()
        signal.setitimer(signal.ITIMER_PROF, LIMIT)
        outcome = judge(question, engine)
        if warm and outcome.result != "raised" and any("backend_compile" in event for event in events):
            signal.setitimer(signal.ITIMER_PROF, LIMIT)
            outcome = outcome._replace(seconds=judge(question, engine).seconds)
        signal.setitimer(signal.ITIMER_PROF, 0)
        with out.open("a") as file:
            file.write(json.dumps(outcome._asdict()) + "\n")
        for line in list_faults([outcome]):
            print(line, file=sys.stderr, flush=True)


def read_outcomes(out: Path, engine: str) -> dict[str, Outcome]:
    outcomes = (Outcome(**json.loads(line)) for line in out.read_text().splitlines())
    return {outcome.id: outcome for outcome in outcomes if outcome.engine == engine}


def run_audit(ids: list[str], engine: str, out: Path, jobs: int, warm: bool) -> list[Outcome]:
    """Judge the claims that `out` lacks. A family has a process to itself, which compiles its programs once."""
    out.touch()
    done = read_outcomes(out, engine)
    batches = ([id for id in ids if id.split("/")[0] == name and id not in done] for name in NAMES)
    with ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        for task in [pool.submit(judge_all, batch, engine, out, warm) for batch in batches if batch]:
            task.result()
    done = read_outcomes(out, engine)
    return [done[id] for id in ids]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--claims", type=int, default=236, help="how many in all")
    parser.add_argument(
        "--engine", default="default", choices=["default", "exact", "moments", "grid", "particles"]
    )
    parser.add_argument(
        "--family", nargs="+", default=NAMES, choices=NAMES, metavar="NAME", help=", ".join(NAMES)
    )
    parser.add_argument("--jobs", type=int, default=1, help="how many processes")
    parser.add_argument(
        "--out", type=Path, help="a file of JSON lines; the claims already in it are not run again"
    )
    parser.add_argument(
        "--cold", action="store_true", help="repeat no check, so that times include compilation"
    )
    parser.add_argument(
        "--only", nargs="+", metavar="ID", help="print the finding and the truth for these claims"
    )
    options = parser.parse_args()
    if options.only:
        outcomes = []
        for question in map(draw_question, options.only):
            outcomes.append(last := judge(question, options.engine))
            print(
                explain(question), last.text, f"{last.result}, in {last.seconds:.1f} CPU seconds\n", sep="\n"
            )
    else:
        if options.claims < 1:
            parser.error("--claims must be at least 1.")
        ids = list_ids(options.seed, options.claims, options.engine, options.family)
        with tempfile.TemporaryDirectory() as folder:
            out = options.out or Path(folder, "outcomes.jsonl")
            outcomes = run_audit(ids, options.engine, out, options.jobs, not options.cold)
        print(tabulate(outcomes), tabulate(outcomes, "kind"), "\n".join(list_faults(outcomes)), sep="\n\n")
    return any(outcome.result in ("wrong", "raised") for outcome in outcomes)


if __name__ == "__main__":
    sys.exit(main())
