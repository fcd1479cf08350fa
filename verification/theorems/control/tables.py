"""Tables 1 to 3 of Lyu and Chen: systemic risk. The numbers are sound; three labels and entries are not."""

from collections.abc import Mapping
from statistics import NormalDist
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
from verification.statistics.intervals import FALSE_ALARM

ROUNDING = 0.0005
#: The authors' code averages each simulated entry over this many systems of banks.
SYSTEMS = 1000
ENTRIES = len(TABLES) * len(TABLE_BANKS) * len(TABLE_TIMES)
SHARED: dict[str, Any] = {
    "source": "Lyu and Chen, ICML 2025, Tables 1 to 3",
    "hypotheses": [r"$q = 0$, $\sigma = 1$ and $T = 1$, which the paper does not print but its code uses"],
}


def critical(comparisons: int) -> float:
    """How many standard errors this many comparisons may be off together."""
    return NormalDist().inv_cdf(1 - FALSE_ALARM / 2 / comparisons)


def standard_error(problem: SystemicRisk, t: float) -> float:
    """Of the mean cost of `SYSTEMS` systems under the optimal control.

    For one bank with the value Q(s) y² + R(s) and the variance S(s), Itô's formula gives its cost the variance
    2 Q² S² at the start plus the integral of 4 Q² σ² S. The tables' starts have tails no heavier than Gaussian.
    """
    times, dt = np.linspace(t, 1, 101, retstep=True)
    wide, narrow = SystemicRisk(law=Gaussian(0, 1)), SystemicRisk()
    curvatures = [wide.mean_field_value(s) - narrow.mean_field_value(s) for s in times]
    spread = (problem.optimal_cost(1) / curvatures[-1]) / (1 - 1 / problem.banks)
    variance = 2 * (curvatures[0] * spread) ** 2
    for curvature in curvatures[1:]:
        spread += dt * (problem.sigma**2 - 2 * (problem.kappa + 2 * curvature) * spread)
        variance += dt * 4 * (curvature * problem.sigma) ** 2 * spread
    return float(np.sqrt(variance / (SYSTEMS * problem.banks)))


def size_effect(printed: Floats, start: Law) -> Computed:
    """The entries at t = 0 depart from the mean-field value by 1 times what n banks on 100 steps predict.

    No single entry is precise enough to show that, so the multiple is fitted to all four by least squares.
    """

    def sides(setting: Setting) -> Sides:
        problems = [SystemicRisk(banks, start) for banks in TABLE_BANKS]
        limit = problems[0].mean_field_value(0)
        predicted = np.array([problem.optimal_cost(0) - limit for problem in problems])
        errors = np.array([standard_error(problem, 0) for problem in problems])
        weights = predicted / errors**2 / np.sum((predicted / errors) ** 2)
        allowed = critical(len(TABLES)) * np.linalg.norm(weights * errors) + ROUNDING * np.abs(weights).sum()
        return Sides(
            1, weights @ (printed - limit), tolerance=allowed, remark="As a multiple of the predicted effect."
        )

    return Computed(sides)


def column(printed: Floats, times: Floats, start: Law, banks: int | None = None, **text: Any) -> Computed:
    """The `printed` values are the optimal costs from `times`, for banks that start in `start`.

    With `banks`, they are simulated costs of that many banks on 100 steps; without, mean-field values.
    """

    def sides(setting: Setting) -> Sides:
        if banks is None:
            return Sides(
                [SystemicRisk(law=start).mean_field_value(t) for t in times], printed, times, ROUNDING
            )
        problem = SystemicRisk(banks, start)
        sampling = critical(ENTRIES) * np.array([standard_error(problem, t) for t in times])
        return Sides([problem.optimal_cost(t) for t in times], printed, times, ROUNDING + sampling)

    return Computed(sides, labels=Labels(), **text)


def exact_columns(times: Floats) -> dict[str, Claim]:
    return {f"Table {table}": column(rows[-1], times, TABLE_LAWS[table]) for table, rows in TABLES.items()}


def simulated_columns(tables: Mapping[int, Floats]) -> dict[str, Claim]:
    return {
        f"Table {table}, n = {banks}": column(rows[row], TABLE_TIMES, TABLE_LAWS[table], banks)
        for table, rows in tables.items()
        for row, banks in enumerate(TABLE_BANKS)
    } | {
        f"Table {table}, the effect of n": size_effect(rows[:-1, 0], TABLE_LAWS[table])
        for table, rows in tables.items()
    }


CORRECTED = TABLES | {3: np.where(TABLES[3] == 0.47, 0.479, TABLES[3])}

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
            simulated_columns({3: TABLES[3]}),
            id="control/table-entries/printed",
            title="The simulated entries of Table 3 are optimal costs",
            statement="Each, even 0.47, is the optimum for its $n$ on 100 steps, within sampling error.",
            **SHARED,
        ),
        typo=True,
    ),
    AllOf(
        simulated_columns(CORRECTED),
        id="control/table-entries/corrected",
        title="All 120 simulated entries are optimal costs, with 0.479 for 0.47",
        statement="Each is the optimum for its $n$ on 100 steps, within sampling error. Together they differ from "
        "the EXACT column as these optima do.",
        note=(
            "The authors' saved result is 0.479. The optimum for $n$ banks is $1 - 1/n$ times the EXACT "
            "column, and 100 steps add up to 0.8%; the two effects nearly cancel between 100 and 200 banks."
        ),
        **SHARED,
    ),
]
