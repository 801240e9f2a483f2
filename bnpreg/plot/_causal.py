"""Plots of a synthetic control arm."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from bnpreg._typing import Floats
from bnpreg.plot._axes import get_axes, label_axes, label_ticks, ribbon
from bnpreg.posterior import band

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from bnpreg.causal import SyntheticControl

MAX_COVARIATES = 30
NEGLIGIBLE_DIFFERENCE = 0.1


def balance(model: SyntheticControl, *, ax: Axes | None = None) -> Axes:
    """Standardised differences between the trial and the history, before and after weighting.

    Parameters
    ----------
    model : fitted SyntheticControl
        Of more than 30 covariates and levels, those that differ most are shown.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    table = model.balance_
    before, after = table["difference"], table["weighted difference"]
    largest = np.fmax(abs(before), abs(after))
    rows = np.argsort(largest)[: np.isfinite(largest).sum()][-MAX_COVARIATES:]
    heights, ax = np.arange(len(rows)), get_axes(ax)
    ax.axvspan(-NEGLIGIBLE_DIFFERENCE, NEGLIGIBLE_DIFFERENCE, color="0.92")
    ax.hlines(heights, before[rows], after[rows], color="0.7", linewidth=1)
    ax.plot(before[rows], heights, "o", markerfacecolor="white", label="history")
    ax.plot(after[rows], heights, "o", label="weighted history")
    label_ticks(ax.yaxis, table["covariate"][rows])
    return label_axes(ax, "trial less history, in standard deviations", "")


def arm_survival(
    model: SyntheticControl,
    times: ArrayLike | None = None,
    *,
    level: float = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """The survival curves of the trial and its synthetic control arm, with credible bands.

    Parameters
    ----------
    model : SyntheticControl, fitted with outcomes
    times : array-like of shape (n_times,), optional
        The default spans the outcomes that were observed.
    level : float, default=0.95
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    grid = _times(model, times)
    curves, ax = model.survival(grid), get_axes(ax)
    for arm, name in enumerate(["synthetic control", "trial"]):
        ribbon(grid, curves[:, arm], level=level, label=name, ax=ax)
    return label_axes(ax, "time", "survival probability")


def hazard_ratio(
    model: SyntheticControl,
    times: ArrayLike | None = None,
    *,
    level: float = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """The posterior median of the trial's hazard over the control arm's, with a credible band.

    Parameters
    ----------
    model : SyntheticControl, fitted with outcomes
    times : array-like of shape (n_times,), optional
        The default spans the outcomes that were observed.
    level : float, default=0.95
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    grid = _times(model, times)
    ratios = model.hazard_ratio(grid)
    ends, ax = band(ratios, level, method="central"), get_axes(ax)
    ax.axhline(1, color="0.6", linewidth=1)
    [curve] = ax.plot(grid, np.median(ratios, axis=0))
    ax.fill_between(grid, *ends, color=curve.get_color(), alpha=0.2, linewidth=0)
    ax.set_yscale("log", base=2)
    # Where both hazards are tiny their ratio is wild, and would flatten the rest.
    ax.set_ylim(min(np.quantile(ends[0], 0.05), 1) / 1.5, max(np.quantile(ends[1], 0.95), 1) * 1.5)
    ax.yaxis.set_major_formatter("{x:g}")
    return label_axes(ax, "time", "hazard ratio, trial to control")


def _times(model: SyntheticControl, times: ArrayLike | None) -> Floats:
    model.outcome_distribution()  # which says so if there are no outcomes
    return model.y_grid_ if times is None else np.asarray(times, dtype=float)
