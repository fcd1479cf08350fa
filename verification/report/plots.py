"""Plots of measurement against claim."""

import itertools
from typing import TYPE_CHECKING

import numpy as np

from meanfield.plots.axes import CLAIM_COLOUR, ENGINE_COLOURS, axes_or_new
from meanfield.runtime.arguments import one_of
from verification.core.finding import Finding, Plot
from verification.report.wording import study_labels, study_series
from verification.statistics.studies import Study

if TYPE_CHECKING:
    from matplotlib.axes import Axes

OTHER_COLOURS = ("#1a7fc1", "#e08a00", "#2f8f5b", "#7b5ea7")
MARKERS = {"grid": "s", "particles": "o"}


def plot(result: Finding | Study, case: str | None = None, *, ax: "Axes | None" = None) -> "Axes":
    """A finding's measurement against its claim, or a study's errors with the fitted rate and its interval.

    A finding with several cases shows its first, unless `case` names another.
    """
    if isinstance(result, Study):
        if result.obstacle:
            raise ValueError(f"This study measured nothing. {result.obstacle}")
        series = study_series(result, result.slope, f"slope {result.estimate}")
        return draw(Plot(series=series, **vars(study_labels(result))), axes_or_new(ax))
    if not (plots := result.plots()):
        raise ValueError(f"This finding has no curve to draw:\n{result}")
    return draw(plots[next(iter(plots)) if case is None else one_of("case", case, plots)], axes_or_new(ax))


def draw(plot: Plot, axes: "Axes") -> "Axes":
    """Draw on matplotlib axes, and return them."""
    from matplotlib.ticker import LogLocator

    others = itertools.cycle(OTHER_COLOURS)
    for series in sorted(plot.series, key=lambda series: series.claimed):
        if series.claimed:
            axes.plot(series.x, series.y, "--", color=CLAIM_COLOUR, linewidth=1.4, label=series.label)
            continue
        colour = ENGINE_COLOURS.get(series.label) or next(others)
        # Engines that agree hide one another, so each marks other points.
        every = (int(series.label == "grid"), 2) if len(series.x) > 12 else None
        marker = MARKERS.get(series.label, "o" if every is None else "")
        axes.plot(
            series.x,
            series.y,
            color=colour,
            linewidth=1.2,
            label=series.label,
            marker=marker,
            markersize=3.5,
            markevery=every,
        )
        if series.low is not None:
            axes.fill_between(series.x, series.low, series.high, color=colour, alpha=0.18, linewidth=0)
    axes.set(xscale="log" if plot.log_x else "linear", yscale="log" if plot.log_y else "linear")
    if not plot.x_label:  # Two numbers, drawn as levels.
        axes.set(xticks=[], ymargin=0.3)
        axes.update_datalim([(0, 0)])
        axes.autoscale_view()
    axes.minorticks_off()
    if plot.log_x:
        sizes = plot.series[0].x[:: 1 + len(plot.series[0].x) // 7]
        axes.set_xticks(sizes, [f"{x:.3g}" if x < 1e3 else f"{x:,.0f}" for x in sizes])
    if plot.log_y:
        axes.yaxis.set_major_locator(
            LogLocator(subs="all" if np.ptp(np.log10(axes.get_ylim())) < 1 else (1,))
        )
        axes.yaxis.set_major_formatter("{x:g}")
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="#e8eaed", linewidth=0.6)
    for text in (
        axes.set_xlabel(plot.x_label),
        axes.set_ylabel(plot.y_label),
        *axes.legend(frameon=False).texts,
    ):
        text.set_parse_math(False)
    return axes
