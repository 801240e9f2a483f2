"""Forecasts of a series."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bnpreg.distribution import Distribution
from bnpreg.plot._axes import get_axes, label_axes
from bnpreg.plot._fan import draw_fan, fan_levels, read_masses
from bnpreg.spacetime._series import has_time_index, read_series
from bnpreg.spacetime._times import EPOCH, read_times

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def fan_chart(
    forecast: Distribution,
    history: Any = None,
    *,
    times: Any = None,
    levels: ArrayLike = (0.5, 0.8, 0.95),
    n_paths: int = 0,
    ax: Axes | None = None,
) -> Axes:
    """Central predictive intervals of the coming steps, after the values that lead up to them.

    Parameters
    ----------
    forecast : Distribution
        From :meth:`bnpreg.spacetime.AutoregressiveDDP.forecast`.
    history : array-like, optional
        The last values of the series.
    times : array-like, optional
        The times of `history`, by default its index if that holds dates. The forecast continues
        at their average step. Without times, the axis counts steps from the last value.
    levels : array-like, default=(0.5, 0.8, 0.95)
        The mass that each interval holds.
    n_paths : int, default=0
        The number of sample paths to draw.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    masses = read_masses(levels)
    curves = forecast.quantiles(fan_levels(masses)).T
    paths = forecast.rvs(n_paths, random_state=0)
    if times is None and has_time_index(history):
        times = history.index
    past = np.empty(0) if history is None else read_series(history, times, "history").values
    ahead = np.arange(1.0, len(forecast) + 1)
    if len(forecast) == 1:  # a band needs some width
        ahead, curves, paths = np.array([0.7, 1.3]), curves.repeat(2, 1), paths.repeat(2, 1)
    dated = times is not None and len(past) > 1
    steps = np.r_[np.arange(1 - len(past), 1), ahead]
    before, after = np.split(_times_of(steps, times) if dated else steps, [len(past)])

    ax = get_axes(ax)
    if len(past):
        ax.plot(before, past, color="0.2", linewidth=1, label="history")
    for path in paths:
        ax.plot(after, path, color="0.3", linewidth=0.5, alpha=0.6)
    draw_fan(ax, after, curves, masses)
    return label_axes(ax, "time" if dated else "steps ahead", getattr(history, "name", None) or "y")


def _times_of(steps: NDArray[Any], times: Any) -> NDArray[Any]:
    """Step 0 is the last of the times, and the first step is the first of them."""
    numbers, kind = read_times(times, "times")
    placed = numbers.max() - steps * np.ptp(numbers) / steps[0]
    return EPOCH + np.round(placed * 86_400e6).astype("m8[us]") if kind == "dates" else placed
