"""Tables 1 to 3 of Lyu and Chen: systemic risk. The numbers are sound; three labels and entries are not."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from meanfield.core.laws import Gaussian, Law
from meanfield.runtime.arguments import Floats
from particles.control.problems.systemic_risk import TABLE_LAWS, TABLE_TIMES, SystemicRisk
from particles.control.published import TABLE_BANKS, TABLE_LABELS, TABLES
from verification.claims.computed import Computed, Sides
from verification.core.claim import AllOf, Claim, Setting
from verification.core.entry import known_false
from verification.core.readings import Labels

ROUNDING = 0.0005
#: The authors' code averages each simulated entry over this many systems of banks.
SYSTEMS = 1000
SHARED: dict[str, Any] = {
    "source": "Lyu and Chen, ICML 2025, Tables 1 to 3",
    "hypotheses": [r"$q = 0$, $\sigma = 1$ and $T = 1$, which the paper does not print but its code uses"],
}


def column(printed: Floats, times: Floats, start: Law, banks: int | None = None, **text: Any) -> Computed:
    """The `printed` values are the optimal costs from `times`, for banks that start in `start`.

    With `banks`, they are simulated costs of that many banks on 100 steps; without, mean-field values.
    """

    def sides(setting: Setting) -> Sides:
        if banks is None:
            return Sides(
                [SystemicRisk(law=start).mean_field_value(t) for t in times], printed, times, ROUNDING
            )
        values = np.array([SystemicRisk(banks, start).optimal_cost(t) for t in times])
        # A bank's cost is a positive quadratic form of noise with tails no heavier than Gaussian, so
        # its standard deviation is at most sqrt(2) times its mean. Allow three standard errors.
        return Sides(values, printed, times, ROUNDING + 3 * values * np.sqrt(2 / (SYSTEMS * banks)))

    return Computed(sides, labels=Labels(), **text)


def exact_columns(times: Floats) -> dict[str, Claim]:
    return {f"Table {table}": column(rows[-1], times, TABLE_LAWS[table]) for table, rows in TABLES.items()}


def simulated_columns(tables: Iterable[int], *, misprint: float) -> dict[str, Claim]:
    """`misprint` is the reading of the fourth row of Table 3 under n = 400."""
    entries = {table: TABLES[table].copy() for table in TABLES}
    entries[3][3, 3] = misprint
    return {
        f"Table {table}, n = {banks}": column(entries[table][row], TABLE_TIMES, TABLE_LAWS[table], banks)
        for table in tables
        for row, banks in enumerate(TABLE_BANKS)
    }


CLAIMS = [
    known_false(
        AllOf(
            exact_columns(TABLE_LABELS),
            id="control/table-times/printed",
            title="The rows of Tables 1 to 3 are at the times that label them",
            statement=r"The EXACT columns hold $u(t, \mu)$ at $t = 0, 0.1, \ldots, 0.9$.",
            **SHARED,
        ),
        typo=True,
    ),
    AllOf(
        exact_columns(TABLE_TIMES),
        id="control/table-times/corrected",
        title="The rows of Tables 1 to 3 are at t = k/9",
        statement=r"All 30 EXACT entries are $u(t, \mu)$ at $t = 0, 1/9, \ldots, 1$, to their digits.",
        **SHARED,
    ),
    known_false(
        column(
            TABLES[1][-1],
            TABLE_TIMES,
            Gaussian(0, 1),
            id="control/table-1-law/printed",
            title="Table 1 is for the standard normal law",
            statement=r"Its EXACT column holds $u(k/9, \mu)$ for $\mu = N(0, 1)$, as the caption says.",
            **SHARED,
        ),
        typo=True,
    ),
    column(
        TABLES[1][-1],
        TABLE_TIMES,
        TABLE_LAWS[1],
        id="control/table-1-law/corrected",
        title="Table 1 is for the normal law with standard deviation 0.1",
        statement=r"Its EXACT column holds $u(k/9, \mu)$ for $\mu = N(0, 0.1^2)$.",
        note="The paper's text has N(0, 0.1), where 0.1 is the standard deviation.",
        **SHARED,
    ),
    known_false(
        AllOf(
            simulated_columns([3], misprint=TABLES[3][3, 3]),
            id="control/table-entries/printed",
            title="The simulated entries of Table 3 are optimal costs",
            statement="Each, even 0.47, is the optimum for its $n$ on 100 steps, within sampling error.",
            **SHARED,
        ),
        typo=True,
    ),
    AllOf(
        simulated_columns(TABLES, misprint=0.479),
        id="control/table-entries/corrected",
        title="All 120 simulated entries are optimal costs, with 0.479 for 0.47",
        statement="Each is the optimum for its $n$ on 100 steps, within sampling error.",
        note=(
            "The authors' saved result is 0.479. The optimum for $n$ banks is $1 - 1/n$ times the EXACT "
            "column, and 100 steps add up to 0.8%; the two effects nearly cancel between 100 and 200 banks."
        ),
        **SHARED,
    ),
]
