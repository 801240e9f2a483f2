"""Pictures that test predictions against held-out data."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.stats import binom

from bnpreg._typing import Floats
from bnpreg.distribution import Distribution
from bnpreg.distribution._base import check_level
from bnpreg.metrics import pit
from bnpreg.plot._axes import get_axes, label_axes, label_ticks, literal
from bnpreg.plot._sweep import read_covariate

if TYPE_CHECKING:
    from matplotlib.axes import Axes

CHANCE = "95% range if calibrated"
ROWS_PER_BIN = 40
MAX_BINS = 10


def calibration(
    y: Any,
    dist: Distribution,
    *,
    X: Any = None,
    column: str | int | None = None,
    level: float = 0.9,
    ax: Axes | None = None,
) -> Axes:
    """How often held-out responses fall below their predicted quantiles.

    With `X`, the plot instead runs along one covariate, and shows how often responses fall
    below and above their central interval. Point masses and censored responses are spread as
    in :func:`bnpreg.metrics.pit`, which makes heavily censored data look better than they are.

    Parameters
    ----------
    y : array-like of shape (n_samples,)
    dist : Distribution
        Predictions that did not see `y`, as from ``cross_val_predict_distribution``.
    X : array-like or dataframe of shape (n_samples, n_features), optional
    column : str or int, optional
        The covariate, needed if `X` has several. Rows that lack it are left out.
    level : float, default=0.9
        Of the central interval, when `X` is given.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    level, ranks = check_level(level), pit(y, dist)
    if X is not None:
        return _along(ranks, X, column, (1 - level) / 2, ax)
    if column is not None:
        raise ValueError("column needs X, the table that holds it.")
    ax, levels, n = get_axes(ax), np.linspace(0, 1, 201), len(ranks)
    low, high = np.divide(binom.interval(0.95, n, levels), n)
    ax.fill_between(levels, low, high, color="0.85", linewidth=0, label=CHANCE)
    ax.plot(levels, np.sort(ranks).searchsorted(levels, "right") / n, label="observed")
    return label_axes(ax, "quantile level", "share below the quantile")


def _along(ranks: Floats, X: Any, column: str | int | None, tail: float, ax: Axes | None) -> Axes:
    covariate = read_covariate(X, column)
    if len(covariate.observed) != len(ranks):
        raise ValueError(f"X has {len(covariate.observed)} rows, but y has {len(ranks)}.")
    present = np.isfinite(covariate.observed)
    x, ranks = covariate.observed[present], ranks[present]
    if covariate.levels is None and len(np.unique(x)) > MAX_BINS:
        n_bins = np.clip(len(x) // ROWS_PER_BIN, 2, MAX_BINS)
        keys = np.quantile(x, np.arange(1, n_bins) / n_bins).searchsorted(x)
    else:
        keys = x
    bins = [keys == key for key in np.unique(keys)]
    centres, sizes = [np.median(x[rows]) for rows in bins], np.sum(bins, axis=1)
    ax = get_axes(ax)
    low, high = binom.interval(0.95, sizes, tail) / sizes
    ax.vlines(centres, low, high, color="0.85", linewidth=12, label=CHANCE)
    ax.axhline(tail, color="0.5", linewidth=1)
    for marker, missed, side in [("v", ranks < tail, "below"), ("^", ranks > 1 - tail, "above")]:
        ax.plot(centres, [missed[rows].mean() for rows in bins], marker, label=side)
    if covariate.levels is not None:
        label_ticks(ax.xaxis, covariate.levels)
    ax.margins(x=0.08, y=0.25)
    ax.set_ylim(bottom=-0.01)
    return label_axes(ax, covariate.name, f"share outside the {100 - 200 * tail:.4g}% interval")


def comparison(
    table: Mapping[str, Any], *, score: str | None = None, ax: Axes | None = None
) -> Axes:
    """The scores from :func:`bnpreg.model_selection.compare`, with the best model on top.

    Bars reach two paired standard errors each way, so one that crosses the line belongs to a
    model that is not clearly worse than the best.

    Parameters
    ----------
    table : Comparison
    score : str, optional
        A column of the table. The default is "crps", or "log_score" for censored data.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    if "model" not in table:
        raise ValueError("table must be the result of bnpreg.model_selection.compare.")
    score = score or ("crps" if "crps" in table else "log_score")
    if score not in (scores := [name for name in table if name != "model"]):
        raise ValueError(f"score must be one of {scores}, not {score!r}.")
    values, ax = np.asarray(table[score]), get_axes(ax)
    errors = 2 * np.asarray(table[f"{score}_se"]) if f"{score}_se" in table else None
    ax.errorbar(values, range(len(values)), xerr=errors, fmt="o", capsize=3)
    if errors is not None:
        ax.axvline(values[np.abs(table[f"{score}_diff"]).argmin()], color="0.5", linewidth=1)
    label_ticks(ax.yaxis, table["model"])
    ax.set_ylim(len(values) - 0.5, -0.5)
    ax.set_xlabel(literal(score))
    return ax
