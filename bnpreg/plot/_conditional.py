"""The distribution of y along one covariate."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from bnpreg._inputs.intervals import row_intervals
from bnpreg._inputs.response import typical_values
from bnpreg._typing import Floats
from bnpreg.distribution._base import check_level
from bnpreg.plot._axes import get_axes, label_axes, label_ticks, response_name
from bnpreg.plot._curves import response_grid
from bnpreg.plot._sweep import Covariate, read_covariate, rows_along, tame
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
        Values at which to hold other columns. Those not given are missing, so the model
        averages over them, and the picture is comparable with the dots.
    grid : array-like, optional
        The values of y. The default covers the data, or without `y` the predictions.
    level : float or None, default=0.95
        Of the credible band of the mean. None leaves it out.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    covariate = read_covariate(X, column)
    ends = _read_response(y, covariate)
    distribution = scalar_distribution(model, rows_along(X, covariate, at))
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

    ax, x = get_axes(ax), covariate.positions
    top = np.median(heights.max(axis=1)) * 1.5  # one sharp peak must not bleach the rest
    mesh = ax.pcolormesh(
        _edges(x), _edges(points), heights.T, cmap="Greys", vmin=0, vmax=top or 1, rasterized=True
    )
    ax.figure.colorbar(mesh, ax=ax, label="probability" if discrete else "density")
    _scatter(ax, covariate, ends, "C3")
    labels = ["mean", f"{100 * (level or 0):g}% band", ""]
    for curve, style, label in zip(curves, ["-", "--", "--"], labels, strict=False):
        ax.plot(*_line(covariate, curve), style, color="C0", linewidth=1.5, label=label)
    ax.set_ylim(_edges(points)[[0, -1]].tolist())
    return _finish(ax, model, covariate, curves[0])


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
    masses = np.unique([check_level(level) for level in np.ravel(levels)])[::-1]
    covariate = read_covariate(X, column)
    ends = _read_response(y, covariate)
    distribution = scalar_distribution(model, rows_along(X, covariate, at))
    *curves, median = distribution.quantiles(np.r_[(1 - masses) / 2, (1 + masses) / 2, 0.5]).T
    ax = get_axes(ax)
    from matplotlib import colormaps

    for i, mass in enumerate(masses):
        (x, low), (_, high) = (_line(covariate, curves[k]) for k in (i, len(masses) + i))
        color = colormaps["Blues"](0.15 + 0.45 * i / len(masses))
        ax.fill_between(x, low, high, color=color, linewidth=0, label=f"{100 * mass:g}%")
    _scatter(ax, covariate, ends, "0.2")
    ax.plot(*_line(covariate, median), color="navy", label="median")
    return _finish(ax, model, covariate, median)


def _read_response(y: Any, covariate: Covariate) -> tuple[Floats, Floats] | None:
    return None if y is None else row_intervals(y, len(covariate.observed))


def _edges(centres: Floats) -> Floats:
    if len(centres) == 1:
        return centres + np.array([-0.5, 0.5])
    padded = np.pad(centres, 1, mode="reflect", reflect_type="odd")
    return padded[:-1] + np.diff(padded) / 2


def _line(covariate: Covariate, values: Floats) -> tuple[Floats, Floats]:
    """A curve's points; for a category, one flat piece per level."""
    if covariate.levels is None and len(values) > 1:
        return covariate.positions, values
    return (covariate.positions[:, None] + [-0.4, 0.4, np.nan]).ravel(), values.repeat(3)


def _scatter(
    ax: Axes, covariate: Covariate, ends: tuple[Floats, Floats] | None, color: str
) -> None:
    if ends is None:
        return
    rng = np.random.default_rng(0)
    shown = rng.permutation(len(covariate.observed))[:MAX_POINTS]
    x, lower, upper = covariate.observed[shown], ends[0][shown], ends[1][shown]
    if covariate.levels is not None:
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


def _finish(ax: Axes, model: Any, covariate: Covariate, centre: Floats) -> Axes:
    falls = centre[0] > centre[-1]
    ax.set_xlim(_edges(covariate.positions)[[0, -1]].tolist())
    if covariate.levels is not None:
        label_ticks(ax.xaxis, covariate.levels)
    # Matplotlib's search for a free corner takes seconds on a heat map.
    return label_axes(
        ax, covariate.name, response_name(model), legend="upper right" if falls else "upper left"
    )
