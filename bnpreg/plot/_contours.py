"""The joint distribution of two responses."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from bnpreg.distribution import VectorNormalMixture
from bnpreg.plot._axes import get_axes, label_axes, literal
from bnpreg.plot._fan import read_masses
from bnpreg.plot._names import row_labels

if TYPE_CHECKING:
    from matplotlib.axes import Axes

N_POINTS = 60


def contours(
    model: Any,
    X: Any,
    *,
    responses: tuple[int, int] = (0, 1),
    levels: ArrayLike = (0.5, 0.8, 0.95),
    labels: Sequence[object] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The highest-density regions of two responses, at each row.

    Parameters
    ----------
    model : estimator fitted to several responses
    X : array-like or dataframe of at most 50 rows
    responses : pair of int, default=(0, 1)
        The columns of y on the two axes. The others are integrated out.
    levels : array-like, default=(0.5, 0.8, 0.95)
        The mass that each region holds.
    labels : sequence of str, optional
        One per row. The default names the cells in which rows differ.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    distribution = model.predict_distribution(X)
    if not isinstance(distribution, VectorNormalMixture):
        raise ValueError("This needs a model of several responses. For one, use plot.density.")
    if np.shape(responses) != (2,):
        raise ValueError(f"responses must be two positions of columns of y, not {responses!r}.")
    masses, labels = read_masses(levels), row_labels(X, labels)
    pair = distribution.select(responses)
    tail = (1 - masses[0]) / 50
    ends, ax = pair.quantiles([tail, 1 - tail]), get_axes(ax)
    for i, label in enumerate(labels):
        first, second = np.meshgrid(*np.linspace(ends[i, :, 0], ends[i, :, 1], N_POINTS).T)
        heights = pair[i].density(np.column_stack([first.ravel(), second.ravel()]))[0]
        ordered = np.sort(heights)[::-1]
        cuts = np.unique(np.interp(masses, ordered.cumsum() / ordered.sum(), ordered))
        [key] = ax.plot([], [], label="" if label is None else literal(label))
        drawn = ax.contour(
            first, second, heights.reshape(first.shape), cuts, colors=[key.get_color()]
        )
        drawn.set_linewidth(np.linspace(0.8, 2, len(cuts)).tolist())
    return label_axes(ax, *(f"response {j}" for j in responses))
