"""The audit's figures, in Markdown."""

import collections
import statistics
from collections.abc import Sequence

from auditing.outcomes import Outcome

SLOW = 60
"""CPU seconds."""
COLUMNS = ["Claims", "Wrong", "Raised", "Cannot run", "Decided", "Decided by", "Median s", "Largest s"]


def _row(name: str, outcomes: Sequence[Outcome]) -> list[object]:
    counts = collections.Counter(outcome.result for outcome in outcomes)
    engines = collections.Counter(outcome.decided_by for outcome in outcomes if outcome.decided_by)
    seconds = [outcome.seconds for outcome in outcomes if outcome.result != "cannot run"]
    row = [name, len(outcomes), counts["wrong"], counts["raised"], counts["cannot run"]]
    if not seconds:
        return [*row, "", "", "", ""]
    by = ", ".join(f"{engine} {count}" for engine, count in engines.most_common())
    return [
        *row,
        f"{engines.total() / len(seconds):.1%}",
        by,
        f"{statistics.median(seconds):.2f}",
        f"{max(seconds):.1f}",
    ]


def tabulate(outcomes: Sequence[Outcome], by: str = "family") -> str:
    """A row for each value of the attribute `by`. Shares and times are of the claims that the engine can run."""
    groups = collections.defaultdict(list)
    for outcome in outcomes:
        groups[getattr(outcome, by)].append(outcome)
    rows: list[Sequence[object]] = [[by.capitalize(), *COLUMNS], ["---"] * (len(COLUMNS) + 1)]
    rows += [_row(name, group) for name, group in (groups | {"all": outcomes}).items()]
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in rows)


def list_faults(outcomes: Sequence[Outcome]) -> list[str]:
    """A line for each claim that was judged wrongly, raised an error or was slow."""
    return [
        f"{each.result}{', slow' * (each.seconds > SLOW)}: {each.id} ({str(each.true).lower()} {each.kind}, "
        f"gap {each.gap:.3g}, {each.seconds:.1f} s) {each.text.splitlines()[-1].strip()}"
        for each in outcomes
        if each.result in ("wrong", "raised") or each.seconds > SLOW
    ]
