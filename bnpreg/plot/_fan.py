"""Nested central intervals around a median."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from bnpreg._typing import Floats
from bnpreg.distribution._base import check_level

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def read_masses(levels: ArrayLike) -> Floats:
    """The masses of nested regions, widest first."""
    return np.unique([check_level(level) for level in np.ravel(levels)])[::-1]


def fan_levels(masses: Floats) -> Floats:
    """The quantile levels of a fan's curves, in increasing order."""
    return np.r_[(1 - masses) / 2, 0.5, (1 + masses[::-1]) / 2]


def draw_fan(ax: Axes, x: Any, curves: Floats, masses: Floats) -> None:
    """`curves` has one row for each of `fan_levels(masses)`."""
    from matplotlib import colormaps

    for i, mass in enumerate(masses):
        color, label = colormaps["Blues"](0.15 + 0.45 * i / len(masses)), f"{100 * mass:g}%"
        ax.fill_between(x, curves[i], curves[-1 - i], color=color, linewidth=0, label=label)
    ax.plot(x, curves[len(masses)], color="navy", label="median", zorder=3)
