"""The distribution of y along one covariate."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from bnpreg._inputs.intervals import row_intervals
from bnpreg._inputs.response import typical_values
from bnpreg._typing import Floats
from bnpreg.plot._axes import cell_edges, get_axes, label_axes, label_ticks
from bnpreg.plot._curves import response_grid
from bnpreg.plot._fan import draw_fan, fan_levels, read_masses
from bnpreg.plot._names import response_name
from bnpreg.plot._sweep import Sweep, read_sweep, tame
from bnpreg.posterior import band
from bnpreg.posterior._models import scalar_distribution

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_POINTS = 10_000


def conditional(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    column: str | int | None = None,
    at: Mapping[Any, Any] | None = None,
    grid: ArrayLike | None = None,
    level: float | None = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """The density as a heat map along one covariate, with the data, the mean and its band.

    Parameters
    ----------
    model : fitted estimator
    X : array-like or dataframe of shape (n_samples, n_features)
        It gives the range of the covariate.
    y : array-like of shape (n_samples,), optional
        Drawn as dots, 10,000 at most. A triangle points to the side where a censored value lies.
    column : str or int, optional
        The covariate, needed if there are several.
    at : dict, optional
        Values at which to hold other columns; the rest are left missing. If it holds a
        category, only the rows in that category are drawn.
    grid : array-like, optional
        The values of y. The default covers the data, or without `y` the predictions.
    level : float or None, default=0.95
        Of the credible band of the mean. None leaves it out.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    sweep = read_sweep(X, column, at)
    ends = _read_response(y, sweep)
    distribution = scalar_distribution(model, sweep.rows)
    points, discrete = response_grid(distribution, grid)
    if grid is None and ends is not None and not discrete:
        values = typical_values(*ends)
        low, high = tame(np.sort(values[np.isfinite(values)]))[[0, -1]]
        if low < high:
            points = np.linspace(low - (high - low) / 10, high + (high - low) / 10, len(points))
    heights, means = distribution.density(points), distribution.draws.mean()
    curves = [means.mean(axis=0)]
    if level is not None and len(means) > 1:
        curves += band(means, level)

    ax, x = get_axes(ax), sweep.covariate.positions
    peaks = heights.max(axis=1)
    top = min(1.5 * np.median(peaks), peaks.max())  # one sharp peak must not bleach the rest
    mesh = ax.pcolormesh(
        cell_edges(x),
        cell_edges(points),
        heights.T,
        cmap="Greys",
        vmin=0,
        vmax=top or 1,
        rasterized=True,
    )
    ax.figure.colorbar(mesh, ax=ax, label="probability" if discrete else "density")
    _scatter(ax, sweep, ends, "C3")
    x, lines = _lines(sweep, np.array(curves))
    labels = ["mean", f"{100 * (level or 0):g}% band", ""]
    for line, style, label in zip(lines, ["-", "--", "--"], labels, strict=False):
        ax.plot(x, line, style, color="C0", linewidth=1.5, label=label)
    ax.set_ylim(cell_edges(points)[[0, -1]].tolist())
    return _finish(ax, model, sweep, curves[0])


def quantiles(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    column: str | int | None = None,
    at: Mapping[Any, Any] | None = None,
    levels: ArrayLike = (0.5, 0.8, 0.95),
    ax: Axes | None = None,
) -> Axes:
    """A fan of central predictive intervals around the median, along one covariate.

    Parameters
    ----------
    model, X, y, column, at, ax
        As for :func:`conditional`.
    levels : array-like, default=(0.5, 0.8, 0.95)
        The mass that each interval holds.

    Returns
    -------
    matplotlib.axes.Axes
    """
    masses, sweep = read_masses(levels), read_sweep(X, column, at)
    ends = _read_response(y, sweep)
    curves = scalar_distribution(model, sweep.rows).quantiles(fan_levels(masses)).T
    ax = get_axes(ax)
    draw_fan(ax, *_lines(sweep, curves), masses)
    _scatter(ax, sweep, ends, "0.2")
    return _finish(ax, model, sweep, curves[len(masses)])


def _read_response(y: Any, sweep: Sweep) -> tuple[Floats, Floats] | None:
    return None if y is None else row_intervals(y, len(sweep.covariate.observed))


def _lines(sweep: Sweep, curves: Floats) -> tuple[Floats, Floats]:
    """The points of some curves; for a category, one flat piece per level."""
    x = sweep.covariate.positions
    if sweep.covariate.levels is None and len(x) > 1:
        return x, curves
    return (x[:, None] + [-0.4, 0.4, np.nan]).ravel(), curves.repeat(3, axis=1)


def _scatter(ax: Axes, sweep: Sweep, ends: tuple[Floats, Floats] | None, color: str) -> None:
    if ends is None or not sweep.matching.any():
        return
    rng = np.random.default_rng(0)
    shown = rng.permutation(np.flatnonzero(sweep.matching))[:MAX_POINTS]
    x, lower, upper = sweep.covariate.observed[shown], ends[0][shown], ends[1][shown]
    if sweep.covariate.levels is not None:
        x = x + rng.uniform(-0.3, 0.3, len(x))
    values, size = typical_values(lower, upper), float(np.clip(100 / np.sqrt(len(x)), 1, 10))
    alpha = np.clip(20 / np.sqrt(len(x)), 0.2, 0.7)
    for marker, rows in [
        ("o", np.isfinite(upper - lower)),
        ("^", upper == np.inf),
        ("v", lower == -np.inf),
    ]:
        if rows.any():
            area = size if marker == "o" else 2.5 * size
            ax.scatter(x[rows], values[rows], area, color, marker=marker, linewidths=0, alpha=alpha)


def _finish(ax: Axes, model: Any, sweep: Sweep, centre: Floats) -> Axes:
    ax.set_xlim(cell_edges(sweep.covariate.positions)[[0, -1]].tolist())
    if sweep.covariate.levels is not None:
        label_ticks(ax.xaxis, sweep.covariate.levels)
    # Matplotlib's search for a free corner takes seconds on a heat map.
    corner = "upper right" if centre[0] > centre[-1] else "upper left"
    return label_axes(ax, sweep.label, response_name(model), legend=corner)
