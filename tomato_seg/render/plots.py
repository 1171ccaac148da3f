"""Plots for choosing `tau`. Each draws on the axes that it is given, and leaves text and frame to their theme."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from tomato_seg.runtime.checks import check_number

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import FigureBase
    from matplotlib.lines import Line2D

    from tomato_seg.core.hierarchy import Hierarchy

KEPT, MERGED, THRESHOLD = "#e5492f", "#8a97a3", "#2e8bd8"
_CELLS = 600  # Per side of the diagram. Points that share a cell are drawn once, so millions plot as fast as thousands.


def plot_hierarchy(tree: "Hierarchy", tau: float | None = None, *, figure: "FigureBase | None" = None) -> "FigureBase":
    """Plot the persistence diagram beside the histogram of prominences.

    For `method="regions"`, which has no diagram, plot the segment count against the level.

    Parameters
    ----------
    tree : Hierarchy
        From `build_hierarchy` or `cluster_graph`.
    tau : float, optional
        The threshold to mark.
    figure : matplotlib figure, optional
        Where to draw, such as `plt.figure()`. By default a new one that needs no display.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import numpy as np, tomato_seg as ts
    >>> tree = ts.build_hierarchy(np.random.default_rng(0).random((40, 40)))
    >>> ts.plot_hierarchy(tree, tau=1.0).savefig("diagram.png")
    """
    if not hasattr(tree, "diagram"):
        raise ValueError(f"tree must be a hierarchy, such as that of build_hierarchy, not {type(tree).__name__}")
    if tau is not None:
        check_number("tau", tau, finite=False)
    if figure is None:
        from matplotlib.figure import Figure

        figure = Figure(figsize=(6 if tree.diagram is None else 10, 4.2), dpi=110, layout="constrained")
    lines: list[tuple[Any, str]]
    if tree.diagram is None:
        lines = [(plot_counts(figure.add_subplot(), tree.levels, tau), "upper right")]
    else:
        lines = [
            (plot_diagram(figure.add_subplot(1, 2, 1), tree.diagram, tau), "upper left"),
            (plot_prominences(figure.add_subplot(1, 2, 2), tree.levels, tau), "upper right"),
        ]
    for line, corner in lines if tau is not None else ():
        line.axes.legend(loc=corner, frameon=False)
    return figure


def diagram_points(diagram: np.ndarray) -> tuple[np.ndarray, float]:
    """Return where each row is drawn, and the level below all others that stands for "never merges"."""
    finite = diagram[np.isfinite(diagram)]
    low, high = (float(finite.min()), float(finite.max())) if len(finite) else (0.0, 1.0)
    never = low - 0.08 * (high - low or 1)
    return np.clip(diagram, never, high), never


def plot_diagram(axes: "Axes", diagram: np.ndarray, tau: float | None = None) -> "Line2D":
    """Draw each peak's height against the height at which it merges, and return the line of `tau`."""
    points, never = diagram_points(diagram)
    span = float(points.max(initial=never + 1e-9) - never) if len(points) else 1.0
    cells = ((points - never) * (_CELLS / span)).astype(np.int64)
    shown = np.sort(np.unique(cells[:, 0] * (_CELLS + 1) + cells[:, 1], return_index=True)[1])
    kept = diagram[shown, 0] - diagram[shown, 1] >= (math.inf if tau is None else tau)

    axes.axline((never, never), slope=1, color=MERGED, linewidth=0.8)
    axes.axhline(never, color=MERGED, linewidth=0.8, linestyle=":")
    for rows, color, size, name in ((~kept, MERGED, 3, "merged"), (kept, KEPT, 4, "prominent")):
        label = None if tau is None else name
        axes.plot(*points[shown[rows]].T, ".", color=color, markersize=size, alpha=0.7, label=label, rasterized=True)
    level = _drawable(tau)
    ends = np.array([never, never + 1.05 * span])
    (line,) = axes.plot(ends, ends - level, **_threshold_style(tau))
    limits = (never - 0.04 * span, never + 1.04 * span)
    axes.set(xlim=limits, ylim=limits, title="Persistence diagram")
    axes.set(xlabel="peak height", ylabel="merge height (dotted: never)")
    return line


def plot_prominences(axes: "Axes", levels: np.ndarray, tau: float | None = None) -> "Line2D":
    """Draw the histogram of the finite prominences, and return the line of `tau`."""
    top = 1.05 * float(np.nanmax([levels.max(initial=0), _drawable(tau)])) or 1.0
    counts, edges = np.histogram(levels, bins=60, range=(0, top))
    axes.stairs(counts, edges, fill=True, color=MERGED)
    axes.set(xlim=(0, top), title="Prominences", xlabel="prominence", ylabel="peaks")
    _count_axis(axes, counts.max())
    return axes.axvline(_drawable(tau), **_threshold_style(tau))


def plot_counts(axes: "Axes", levels: np.ndarray, tau: float | None = None) -> "Line2D":
    """Draw how many segments a connected image has at each level, and return the line of `tau`."""
    counts = (
        np.unique(np.geomspace(1, len(levels), 2000).round().astype(int))[::-1] if len(levels) else np.zeros(0, int)
    )
    axes.step(levels[len(levels) - counts], counts, where="post", color=KEPT)
    axes.set(title="Segments at each level", xlabel="level", ylabel="segments")
    _count_axis(axes, len(levels))
    return axes.axvline(_drawable(tau), **_threshold_style(tau))


def _count_axis(axes: "Axes", largest: int) -> None:
    axes.set(ylim=(0.5, 2 * max(largest, 5)))
    axes.set(yscale="log")
    # Plain numbers. The parser behind 10³ is slow to load, and leaves cycles that keep the caller's arrays alive.
    axes.yaxis.set_major_formatter("{x:,.0f}")
    axes.yaxis.set_minor_formatter("")


def _drawable(tau: float | None) -> float:
    return tau if tau is not None and math.isfinite(tau) else math.nan


def _threshold_style(tau: float | None) -> dict[str, Any]:
    return {"color": THRESHOLD, "linestyle": "--", "label": None if tau is None else f"tau = {tau:.3g}"}
