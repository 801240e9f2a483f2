"""What every plot shares. Import `Axes` under TYPE_CHECKING only, since matplotlib is optional."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from bnpreg._typing import Floats
from bnpreg.posterior import band

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def get_axes(ax: Axes | None) -> Axes:
    """The axes given, or those of a new figure."""
    if ax is not None:
        return ax
    try:
        import matplotlib.pyplot as plt
    except ModuleNotFoundError as error:
        raise ImportError('Plots need matplotlib: pip install "bnpreg[plot]".') from error
    return plt.subplots(layout="constrained")[1]


def literal(text: object) -> str:
    """A user's text, safe from matplotlib, which parses $...$ and hides labels like "_x"."""
    escaped = str(text).replace("$", r"\$")
    return "\u200b" + escaped if escaped.startswith("_") else escaped


def label_axes(ax: Axes, x: object, y: object, legend: Any = "best") -> Axes:
    """Name the axes, and add a legend if anything has a label."""
    ax.set(xlabel=literal(x), ylabel=literal(y))
    if ax.get_legend_handles_labels()[0]:
        ax.legend(loc=legend, edgecolor="none")
    return ax


def label_ticks(axis: Any, names: Iterable[object]) -> None:
    """Put one name at each of 0, 1, ... on `ax.xaxis` or `ax.yaxis`, so that none overlap."""
    labels = [literal(name) for name in names]
    axis.set_ticks(range(len(labels)), labels)
    across, box = axis.axis_name == "x", axis.axes.bbox
    room = (box.width if across else box.height) / max(len(labels), 1)  # in pixels
    ticks = axis.get_ticklabels()
    widths = [tick.get_window_extent().width for tick in ticks] if across else []
    if any(left + right > 2 * room for left, right in pairwise(widths)):
        axis.set_tick_params(labelrotation=90)
    if ticks and (points := 72 * room / axis.figure.dpi) < ticks[0].get_size():
        axis.set_tick_params(labelsize=points)


def cell_edges(centres: Floats) -> Floats:
    """The edges of cells that reach halfway to their neighbours."""
    if len(centres) == 1:
        return centres + np.array([-0.5, 0.5])
    padded = np.pad(centres, 1, mode="reflect", reflect_type="odd")
    return padded[:-1] + np.diff(padded) / 2


def ribbon(
    x: ArrayLike,
    draws: ArrayLike,
    *,
    level: float | None = 0.95,
    label: object = None,
    ax: Axes | None = None,
    **line: Any,
) -> Axes:
    """The posterior mean of a curve, with its pointwise credible band.

    Parameters
    ----------
    x : array-like of shape (n_points,)
    draws : array-like of shape (n_draws, n_points)
    level : float or None, default=0.95
        None leaves the band out.
    label : str, optional
    ax : matplotlib.axes.Axes, optional
    **line
        Properties of the line, such as `color`.

    Returns
    -------
    matplotlib.axes.Axes
    """
    x, draws = np.asarray(x), np.asarray(draws, dtype=float)
    if draws.ndim != 2 or draws.shape[1:] != x.shape:
        raise ValueError(f"draws must have shape (n_draws, {x.size}), not {draws.shape}.")
    ends = None if level is None or len(draws) == 1 else band(draws, level)
    ax = get_axes(ax)
    [curve] = ax.plot(x, draws.mean(axis=0), label="" if label is None else literal(label), **line)
    if ends is not None:
        step: Any = curve.get_drawstyle().partition("-")[2] or None
        ax.fill_between(x, *ends, color=curve.get_color(), alpha=0.2, linewidth=0, step=step)
    return ax
