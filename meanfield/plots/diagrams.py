"""Pictures of continuations, sweeps and gradients."""

import itertools
from typing import TYPE_CHECKING

import numpy as np

from meanfield.plots.axes import axes_or_new
from meanfield.runtime.arguments import one_of

if TYPE_CHECKING:
    import xarray
    from matplotlib.axes import Axes

MARKERS = {"branch point": "o", "fold": "s", "hopf": "^"}
MOST_LABELLED_CELLS = 80


def bifurcation_diagram(
    diagram: "xarray.Dataset", quantity: str = "means", *, component: int = 0, ax: "Axes | None" = None
) -> "Axes":
    """A quantity along the branches of a `continuation`: solid where stable, and dashed where not."""
    name, known = diagram.attrs["parameter"], [str(key) for key, v in diagram.items() if "point" in v.dims]
    x = diagram[name].values
    y = diagram[one_of("quantity", quantity, known)].values.reshape(len(x), -1)[:, component]
    # A transition has no stability of its own, so a segment takes that of its other end.
    at_transition = np.isin(x, diagram.critical.values)
    unstable = (diagram.unstable.values > 0) & ~at_transition
    segments = zip(
        diagram.branch.values[1:], np.diff(diagram.branch.values), unstable[1:] | unstable[:-1], strict=True
    )
    ax, first = axes_or_new(ax), 0
    for (_, is_jump, dashed), group in itertools.groupby(segments):
        run = slice(first, (first := first + len(list(group))) + 1)
        if not is_jump:
            style = {"ls": "--", "label": "unstable"} if dashed else {"label": "stable"}
            ax.plot(x[run], y[run], color=f"C{int(dashed)}", **style)  # type: ignore[arg-type]
    for kind, point in zip(diagram.kind.values, diagram.critical_point.values, strict=True):
        ax.plot(x[point], y[point], MARKERS[kind], color="black", label=f"{kind} at {x[point]:.5g}")
    entries = dict(zip(*ax.get_legend_handles_labels()[::-1], strict=True))
    ax.legend(entries.values(), entries.keys(), fontsize="small")
    ax.set(xlabel=name, ylabel=quantity.replace("_", " "))
    return ax


def success_diagram(rates: "xarray.Dataset", *, ax: "Axes | None" = None) -> "Axes":
    """A `success_rate` with its intervals: error bars over one parameter, or a labelled map over two."""
    dims, ax = [str(dim) for dim in rates.rate.dims], axes_or_new(ax)
    rate, low, high = (rates[name].values for name in ("rate", "low", "high"))
    label = f"success rate, with {rates.attrs['level']:.0%} interval"
    if len(dims) == 1:
        ax.errorbar(rates[dims[0]], rate, [rate - low, high - rate], marker="o", capsize=3)
        ax.set(xlabel=dims[0], ylabel=label, ylim=(-0.03, 1.03))
        return ax
    if len(dims) != 2:
        raise ValueError(
            f"rates must vary over one or two parameters; got {dims}. Select the others with sel."
        )
    image = ax.imshow(rate, vmin=0, vmax=1, origin="lower", aspect="auto")
    ax.figure.colorbar(image, ax=ax, label=label)
    for axis, dim in zip((ax.yaxis, ax.xaxis), dims, strict=True):
        axis.set_ticks(range(rates.sizes[dim]), [f"{value:.3g}" for value in rates[dim].values])
        axis.set_label_text(dim)
    for cell in np.ndindex(rate.shape) if rate.size <= MOST_LABELLED_CELLS else ():
        text, colour = f"{rate[cell]:.2f}\n{low[cell]:.2f}–{high[cell]:.2f}", "k" if rate[cell] > 0.5 else "w"
        ax.text(cell[1], cell[0], text, color=colour, ha="center", va="center", fontsize="x-small")
    return ax


def sensitivities(slopes: "xarray.Dataset", *, component: int = 0, ax: "Axes | None" = None) -> "Axes":
    """A `gradient` over time. Its band is the step's error plus two standard errors."""
    ax, margin = axes_or_new(ax), slopes.step_error + 2 * slopes.get("standard_error", 0)
    for name in slopes.parameter.values:
        value, width = (
            array.sel(parameter=name).values.reshape(slopes.sizes["time"], -1)[:, component]
            for array in (slopes.gradient, margin)
        )
        (line,) = ax.plot(slopes.time, value, label=name)
        ax.fill_between(slopes.time, value - width, value + width, color=line.get_color(), alpha=0.25, lw=0)
    ax.legend(title="with respect to", frameon=False)
    ax.set(xlabel="time", ylabel="derivative")
    return ax
