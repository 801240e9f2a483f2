"""Smoothed histograms on a line, a circle or a table."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from bnpreg.histogram import MarkovStickBreaking, SmoothHistogram
from bnpreg.plot._axes import get_axes, label_axes, label_ticks, literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Model = MarkovStickBreaking | SmoothHistogram
MAX_TICKS = 20
N_DRAWS = 1000  # the ends of a 95% interval are then within about 2% of its width


def histogram(
    model: Model, *, kind: str = "auto", level: float | None = 0.95, ax: Axes | None = None
) -> Axes:
    """The prior mean, the data, and the posterior mean with its credible intervals.

    Parameters
    ----------
    model : fitted MarkovStickBreaking or SmoothHistogram
    kind : {"auto", "line", "circle", "table"}, default="auto"
        A circle needs polar axes. A table has a small histogram for each row, all on one scale.
        "auto" goes by the generator, but draws a line on ordinary axes that you pass.
    level : float or None, default=0.95
        None leaves the intervals out.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    check_is_fitted(model)
    kind = _choose_kind(model, kind, ax)
    layers = [model.counts_ / max(model.counts_.sum(), 1), model.prior_mean_, model.mean_]
    layers += [] if level is None else model.credible_interval(level, N_DRAWS)
    values = np.array(layers)
    names = getattr(model, "feature_names_in_", ["", ""])
    if isinstance(model, SmoothHistogram):
        edges, quantity = model.bin_edges_[-1], "density"
        values /= np.prod([ends[1] - ends[0] for ends in model.bin_edges_])
    else:
        edges, quantity = np.arange(values.shape[-1] + 1) - 0.5, "probability"

    if kind == "circle":
        ax = _polar_axes() if ax is None else ax
        _circle(ax, model, values, level)
        label_axes(ax, names[0], "")
    else:
        ax = get_axes(ax)
        if kind == "line":
            _draw(ax, edges, values, 0, level)
            ax.set_ylim(0, 1.3 * values.max())
        else:
            quantity = f"{_table(ax, model, edges, values, level):.2g} in {quantity} per row"
            quantity = f"{names[0]} ({quantity})" if names[0] else quantity
        if isinstance(model, MarkovStickBreaking):
            _ticks(ax.xaxis, model.categories_[-1])
        label_axes(ax, names[-1], quantity).set_xlim(edges[0], edges[-1])
    if kind != "line":
        ax.legend(frameon=False, loc="lower center", bbox_to_anchor=(0.5, 1.05), ncols=2)
    return ax


def _choose_kind(model: Model, kind: str, ax: Axes | None) -> str:
    shape, polar = model.mean_.shape, ax is not None and ax.name == "polar"
    if len(shape) > 2:
        raise ValueError(f"Only bins with one or two axes can be drawn; these have shape {shape}.")
    kinds = ["table"] if len(shape) == 2 else ["line", "circle"]
    if kind == "auto":
        kind = kinds[-1] if polar or (ax is None and _is_ring(model)) else kinds[0]
    if kind not in kinds:
        raise ValueError(f"For bins of shape {shape}, kind must be among {kinds}; got {kind!r}.")
    if ax is not None and polar != (kind == "circle"):
        raise ValueError('A circle, and nothing else, needs axes with projection="polar".')
    return kind


def _is_ring(model: Model) -> bool:
    """Whether the last bin is tied to the first more closely than to the one opposite."""
    rates, d = model.generator_.rates, model.generator_.n_bins
    return d > 3 and bool(rates[d - 1, 0] > rates[d // 2, 0] and rates[d - 1, 0] > 0)


def _polar_axes() -> Axes:
    plain = get_axes(None)
    figure = plain.figure
    plain.remove()
    return figure.add_subplot(projection="polar")


def _draw(ax: Axes, edges: Any, values: Any, base: float, level: float | None) -> None:
    """Draw the layers as steps above `base`; only those on base 0 enter the legend."""

    def stairs(heights: Any, label: str, **style: Any) -> None:
        ax.stairs(base + heights, edges, label="" if base else label, **style)

    stairs(values[0], "data", baseline=base, fill=True, color="0.8")
    if level is not None:
        band = {"baseline": base + values[3], "fill": True, "alpha": 0.2, "linewidth": 0}
        stairs(values[4], f"{100 * level:g}% interval", color="C0", **band)
    stairs(values[1], "prior mean", baseline=None, color="C1", linestyle="--")
    stairs(values[2], "posterior mean", baseline=None, color="C0", linewidth=1.6)


def _circle(ax: Any, model: Model, values: Any, level: float | None) -> None:
    d = values.shape[-1]
    pieces = -(-360 // d)  # so that the steps bend round the circle
    angles = np.linspace(0, 2 * np.pi, d * pieces + 1)
    _draw(ax, angles, np.repeat(values, pieces, axis=1), 0, level)
    if isinstance(model, SmoothHistogram):
        ticks = np.arange(8) / 8
        labels = [f"{end:.4g}" for end in np.quantile(model.bin_edges_[0], ticks)]
    else:
        step = -(-d // 12)
        ticks, labels = (np.arange(0, d, step) + 0.5) / d, list(model.categories_[0][::step])
    ax.set_xticks(2 * np.pi * ticks, [literal(label) for label in labels])
    ax.set(theta_zero_location="N", theta_direction=-1, ylim=(0, 1.05 * values.max()))
    ax.set_rorigin(-0.3 * values.max())
    ax.set_yticks(ax.get_yticks()[1:-1:2])


def _table(ax: Axes, model: Model, edges: Any, values: Any, level: float | None) -> float:
    """Stack the rows one unit apart, and return what that unit stands for."""
    unit = 1.1 * values.max()
    for row in range(values.shape[1]):
        _draw(ax, edges, values[:, row] / unit, row, level)
    if isinstance(model, SmoothHistogram):
        ends = model.bin_edges_[0]
        _ticks(ax.yaxis, [f"{centre:.4g}" for centre in (ends[1:] + ends[:-1]) / 2])
    else:
        _ticks(ax.yaxis, model.categories_[0])
    ax.set_ylim(0, values.shape[1])
    return float(unit)


def _ticks(axis: Any, labels: Any) -> None:
    if len(labels) <= MAX_TICKS:
        label_ticks(axis, labels)
    else:
        kept = range(0, len(labels), -(-len(labels) // 10))
        axis.set_ticks(kept, [literal(labels[index]) for index in kept])
