"""A quick additive ridge regression, to compare transforms of the response."""

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from bnpreg._typing import Floats, Ints

MAX_FEATURES = 90
MAX_DUMMIES = 30  # per column


def pilot_scores(X: Floats, n_levels: Ints, Z: Floats, log_slopes: Floats) -> Floats:
    """Leave-one-out log-likelihood per row of y, up to a constant, for each transform of it.

    `Z` and `log_slopes` are (n, transforms): the values and their log Jacobians. Rows come
    in increasing order of y.
    """
    n = len(X)
    E = _features(X, n_levels)
    kept = min(MAX_FEATURES, n // 4)
    if E.shape[1] > kept:
        E = E[:, np.argsort(-np.abs(np.arange(n) @ E))[:kept]]
    Z = Z - Z.mean(axis=0)
    projection = cho_solve(cho_factor(E.T @ E + np.eye(E.shape[1])), E.T)
    leverage = 1 / n + np.einsum("ij,ji->i", E, projection)
    residuals = (Z - E @ (projection @ Z)) / (1 - leverage[:, None])
    return log_slopes.mean(axis=0) - 0.5 * np.log(np.mean(residuals**2, axis=0))


def _features(X: Floats, n_levels: Ints) -> Floats:
    """Standardised broken lines in the numeric columns, and dummies for the others."""
    numeric = np.nan_to_num(X[:, n_levels == 0])
    parts = [numeric, np.maximum(numeric, 0.6), np.minimum(numeric, -0.6)]
    parts += [X[:, [j]] == np.arange(min(k, MAX_DUMMIES)) for j, k in enumerate(n_levels) if k]
    E = np.hstack(parts)
    E = E[:, E.max(axis=0) > E.min(axis=0)]
    return (E - E.mean(axis=0)) / E.std(axis=0)
