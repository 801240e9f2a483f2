"""Pictures of the chains, the partition and the columns that matter."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.cluster.hierarchy import leaves_list, linkage
from scipy.spatial.distance import squareform

from bnpreg import posterior
from bnpreg.plot._axes import get_axes, label_axes, label_ticks
from bnpreg.posterior._models import column_relevance, fitted_attribute, sampled_labels

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_SHOWN_ROWS = 1000


def trace(model: Any, name: str = "median", *, X: Any = None, ax: Axes | None = None) -> Axes:
    """Each chain's draws of one quantity.

    Parameters
    ----------
    model : fitted estimator
    name : str, default="median"
        A key of ``model.traces()``, such as "95% quantile" or "concentration".
    X : array-like or dataframe, optional
        The rows to follow; the default is ten training rows. Of several, the plot shows the one
        on which the chains differ most.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    traces = fitted_attribute(model, "traces")(X)
    if name not in traces:
        raise ValueError(f"name must be one of {list(traces)}, not {name!r}.")
    draws = np.atleast_3d(traces[name])
    between, total = draws.mean(axis=1).var(axis=0), draws.var(axis=(0, 1))
    worst = np.argmax(between / np.where(total > 0, total, 1))
    ax = get_axes(ax)
    for c, chain in enumerate(draws[..., worst]):
        ax.plot(chain, linewidth=1, label=f"chain {c}" if len(draws) <= 8 else "")
    return label_axes(ax, "draw", name)


def coclustering(model: Any, *, rows: ArrayLike | None = None, ax: Axes | None = None) -> Axes:
    """How likely training rows are to share a cluster, with similar rows side by side.

    Parameters
    ----------
    model : fitted estimator
    rows : array-like, optional
        Positions of training rows. The default is all, or 1,000 at random if there are more.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    if rows is None:
        present = np.flatnonzero(sampled_labels(model).max(axis=0) >= 0)
        rows = np.random.default_rng(0).permutation(present)[:MAX_SHOWN_ROWS]
    matrix = posterior.coclustering(model, rows)
    if len(matrix) > 1:
        order = leaves_list(linkage(squareform(1 - matrix), "average"))
        matrix = matrix[np.ix_(order, order)]
    ax = get_axes(ax)
    image = ax.imshow(matrix, cmap="Blues", vmin=0, vmax=1)
    ax.figure.colorbar(image, ax=ax, label="probability of sharing a cluster")
    return label_axes(ax, "rows, reordered", "rows, reordered")


def relevance(model: Any, *, max_columns: int = 20, ax: Axes | None = None) -> Axes:
    """A model's `relevance_`, `feature_importances_` or `inclusion_probabilities_`, sorted.

    Parameters
    ----------
    model : fitted estimator
    max_columns : int, default=20
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    if not isinstance(max_columns, int | np.integer) or max_columns < 1:
        raise ValueError(f"max_columns must be a positive whole number, not {max_columns!r}.")
    if (table := column_relevance(model)) is None:
        raise ValueError(f"This {type(model).__name__} does not measure its columns' relevance.")
    (_, names), (measure, values) = table.items()
    names, ax = names[:max_columns], get_axes(ax)
    ax.barh(range(len(names)), values[:max_columns])
    label_ticks(ax.yaxis, names)
    ax.set_ylim(len(names) - 0.5, -0.5)
    ax.set_xlabel(measure)
    return ax
