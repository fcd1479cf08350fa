"""Our counterparts of the figures and tables of Lyu and Chen (ICML 2025)."""

from collections.abc import Callable
from functools import partial

from particles.control.figures import applications, ginzburg_landau, lqg
from particles.control.figures.study import Study

#: Each takes a `Study` and the name of the files to write.
FIGURES: dict[str, Callable[[Study, str], None]] = {
    "figure-1": lqg.errors_by_dimension,
    "figure-2": partial(lqg.value_surface, terminal="convex"),
    "figure-3": partial(lqg.value_surface, terminal="double_well"),
    "figure-4": lqg.errors_by_paths,
    "figure-5": ginzburg_landau.final_densities,
    "figure-6": ginzburg_landau.control_maps,
    "figure-7": ginzburg_landau.control_against_gradient,
    "figure-8": applications.robot_paths,
    "figure-9": applications.learning_curves,
    **{f"table-{table}": partial(applications.bank_table, table=table) for table in (1, 2, 3)},
    "table-4": applications.training_times,
}

__all__ = ["FIGURES", "Study"]
