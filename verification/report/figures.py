"""Plots of measurement against claim."""

import base64
import io
import itertools
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from verification.finding import Plot

COLOURS = {"exact": "#1f2933", "grid": "#1a7fc1", "particles": "#e08a00"}
OTHER_COLOURS = ("#1a7fc1", "#e08a00", "#2f8f5b", "#7b5ea7")
MARKERS = {"grid": "s", "particles": "o"}
STYLE: Any = {
    "font.size": 9,
    "svg.fonttype": "none",
    "font.family": "sans-serif",
    "svg.hashsalt": "meanfield",
}


def draw(plot: Plot, axes: Any) -> Any:
    """Draw on matplotlib axes, and return them."""
    others = itertools.cycle(OTHER_COLOURS)
    for series in sorted(plot.series, key=lambda series: series.claimed):
        if series.claimed:
            axes.plot(series.x, series.y, "--", color="#c62828", linewidth=1.4, label=series.label)
            continue
        colour = COLOURS.get(series.label) or next(others)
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
            LogLocator(subs="auto" if np.ptp(np.log10(axes.get_ylim())) < 1 else (1,))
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


def as_image(plot: Plot) -> str:
    """The address of an SVG image, which a browser shows without running anything in it."""
    with matplotlib.rc_context(STYLE):
        figure, svg = Figure(figsize=(4.6, 2.9)), io.BytesIO()
        draw(plot, figure.add_axes((0.16, 0.16, 0.81, 0.8)))
        figure.savefig(
            svg, format="svg", metadata={"Date": None, "Creator": None, "Format": None, "Type": None}
        )
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
