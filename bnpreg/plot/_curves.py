"""One curve over y for each of a few rows."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from bnpreg._typing import Floats
from bnpreg.distribution import Distribution
from bnpreg.distribution._base import check_level, read_finite
from bnpreg.plot._axes import cell_edges, get_axes, label_axes, ribbon
from bnpreg.plot._names import response_name, row_labels
from bnpreg.posterior._models import scalar_distribution

if TYPE_CHECKING:
    from matplotlib.axes import Axes

N_POINTS = 300


def density(
    model: Any,
    X: Any,
    *,
    grid: ArrayLike | None = None,
    level: float | None = 0.95,
    labels: Sequence[object] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The density of y at each row, with its credible band.

    A discrete response shows its probabilities. A point mass on a bound or a pile is a triangle,
    marked with its probability.

    Parameters
    ----------
    model : fitted estimator
    X : array-like or dataframe of at most 50 rows
    grid : array-like, optional
        The values of y. The default covers the predictions.
    level : float or None, default=0.95
        None leaves the bands out.
    labels : sequence of str, optional
        One per row. The default names the cells in which rows differ.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    level = None if level is None else check_level(level)
    distribution, labels = scalar_distribution(model, X), row_labels(X, labels)
    points, discrete = response_grid(distribution, grid)
    draws, style = distribution.draws.density(points), "default"
    if discrete:
        points, style = cell_edges(points), "steps-post"
        draws = np.dstack([draws, draws[..., -1]])
    ax = get_axes(ax)
    for i, label in enumerate(labels):
        ribbon(points, draws[:, i], level=level, label=label, ax=ax, drawstyle=style)
        if not discrete:
            _mark_point_masses(ax, distribution[i], place=i)
    ax.set_ylim(bottom=0, auto=None)
    return label_axes(ax, response_name(model), "probability" if discrete else "density")


def survival(
    model: Any,
    X: Any,
    *,
    grid: ArrayLike | None = None,
    level: float | None = 0.95,
    labels: Sequence[object] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """P(Y > t) at each row, with its credible band.

    The parameters are those of :func:`density`. The default grid stops at the last time
    recorded in training, beyond which a curve rests on the prior.

    Returns
    -------
    matplotlib.axes.Axes
    """
    level = None if level is None else check_level(level)
    distribution, labels = scalar_distribution(model, X), row_labels(X, labels)
    points, discrete = response_grid(distribution, grid)
    if grid is None and not discrete and hasattr(model, "y_range_"):
        last = min(points[-1], model.y_range_[1])
        points = np.linspace(min(points[0], model.y_range_[0]), last, N_POINTS)
    draws, ax = distribution.draws.survival(points), get_axes(ax)
    style = "steps-post" if discrete else "default"
    for i, label in enumerate(labels):
        ribbon(points, draws[:, i], level=level, label=label, ax=ax, drawstyle=style)
    ax.set_ylim(-0.02, 1.02)
    return label_axes(ax, response_name(model), "survival probability")


def response_grid(distribution: Distribution, grid: ArrayLike | None) -> tuple[Floats, bool]:
    """Values of y that show these distributions, and whether they are discrete."""
    values = np.unique(distribution.quantiles(np.linspace(0.002, 0.998, 250)))
    # A discrete response has probabilities on its values, and nothing just beside them.
    beside = values[:-1] + np.diff(values) / np.pi
    discrete = not distribution.density(beside[:: len(beside) // 20 + 1]).any()
    discrete &= np.allclose(distribution.density(values[:1])[:, 0], distribution.pmf(values[0]))
    if grid is not None:
        points = read_finite(grid, "grid")
        if points.ndim != 1 or len(points) < 2:
            raise ValueError("grid must be one-dimensional, with at least two values.")
        return np.sort(points), discrete
    return (values if discrete else np.linspace(values[0], values[-1], N_POINTS)), discrete


def _mark_point_masses(ax: Axes, row: Distribution, place: int) -> None:
    color = ax.lines[-1].get_color()
    values = np.unique(row.quantiles(np.linspace(0, 1, 201)))
    # A rounded response's masses are already in its density; those of bounds and piles are not.
    for end in np.union1d(values[[0, -1]], values[row.density(values)[0] == 0]):
        if (mass := row.pmf(end)[0]) > 1e-3:
            ax.plot(end, 0, "^", color=color, clip_on=False, zorder=3)
            text, offset = f"{mass:.0%}", (0, 8 + 11 * place)
            ax.annotate(
                text, (end, 0), offset, textcoords="offset points", color=color, ha="center"
            )
