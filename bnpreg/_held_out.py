"""Fitting on some rows and scoring on others, for comparison and stacking."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils import _safe_indexing

from bnpreg._inputs import response_intervals
from bnpreg._inputs.response import cell_edges
from bnpreg._typing import Floats, Ints
from bnpreg._unwrap import predict_distribution
from bnpreg.distribution import Distribution
from bnpreg.metrics import log_score


def fit_and_predict(
    model: Any, X: Any, y: Any, train: Ints, test: Ints, params: dict[str, Any] | None = None
) -> Distribution:
    """Fit a copy of `model`; any of `params` with one value per row is split with the rows."""
    split = {
        name: _safe_indexing(value, train) if np.shape(value)[:1] == (len(y),) else value
        for name, value in (params or {}).items()
    }
    fitted = clone(model).fit(_safe_indexing(X, train), _safe_indexing(y, train), **split)
    return predict_distribution(fitted, _safe_indexing(X, test))


def log_likelihoods(y: Any, dist: Distribution, recorded: Floats) -> Floats:
    """Each row's log score, whether that is of a point mass, and the log probability of its cell.

    The cells divide the line between `recorded`, the sorted distinct exact responses.
    """
    lower, upper = (ends.ravel() for ends in response_intervals(y))
    scores = log_score(y, dist, average=False)
    edges = cell_edges(recorded)
    cell, exact = edges[1:-1].searchsorted(lower), lower == upper
    of_cell = np.where(exact, dist.log_probability(edges[cell], edges[cell + 1]), scores)
    return np.stack([scores, exact & (dist.pmf(lower) > 0), of_cell])


def comparable(likelihoods: Sequence[Floats]) -> Floats:
    """Log scores of shape (models, rows), from each model's `log_likelihoods`.

    A probability cannot be set against a density, so where models differ in which they give,
    all are scored on the cell.
    """
    scores, is_mass, of_cell = np.swapaxes(likelihoods, 0, 1)
    return np.where(np.ptp(is_mass, axis=0) > 0, of_cell, scores)


def recorded_values(y: Any) -> Floats:
    lower, upper = response_intervals(y)
    if lower.ndim == 0 or lower.size != len(lower):
        raise ValueError(f"y should be a 1d array, but has shape {lower.shape}.")
    return np.unique(lower[lower == upper])
