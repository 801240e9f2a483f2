"""A quick additive ridge regression, to compare transforms of the response."""

import numpy as np

from bnpreg._typing import Floats, Ints

MAX_FEATURES = 90
MAX_REGIME_FEATURES, N_EM_STEPS = 30, 12
MAX_DUMMIES = 30  # per column
MAX_INTERACTING = 8  # columns


def pilot_features(X: Floats, n_levels: Ints) -> Floats:
    """Broken lines and dummies of rows sorted by y, in the order in which to use them.

    Finer bends and products come last. Without them, what is left of a V or of an interaction
    would pass for skewed or heavy-tailed noise.
    """
    numeric = np.nan_to_num(X[:, n_levels == 0])
    parts = [numeric, np.maximum(numeric, 0.6), np.minimum(numeric, -0.6), *_dummies(X, n_levels)]
    leading = _ranked(numeric)[:, :MAX_INTERACTING]
    left, right = np.triu_indices(leading.shape[1], 1)
    finer = [np.maximum(numeric, 1.2), np.minimum(numeric, -1.2), np.abs(numeric)]
    finer.append(leading[:, left] * leading[:, right])
    return np.hstack([_ranked(np.hstack(parts)), _ranked(np.hstack(finer))])


def straight_features(X: Floats, n_levels: Ints) -> Floats:
    """Like `pilot_features`, without bends or products."""
    return _ranked(np.hstack([np.nan_to_num(X[:, n_levels == 0]), *_dummies(X, n_levels)]))


def _dummies(X: Floats, n_levels: Ints) -> list[Floats]:
    return [X[:, [j]] == np.arange(min(k, MAX_DUMMIES)) for j, k in enumerate(n_levels) if k]


def _ranked(E: Floats) -> Floats:
    """The columns that vary, standardised; those that best follow the order of the rows first."""
    E = E[:, E.max(axis=0) > E.min(axis=0)]
    E = (E - E.mean(axis=0)) / E.std(axis=0)
    return E[:, np.argsort(-np.abs(np.arange(len(E)) @ E))]


def pilot_scores(features: Floats, Z: Floats, log_slopes: Floats) -> Floats:
    """Leave-one-out log-likelihood per row of y, up to a constant, for each transform of it.

    `Z` and `log_slopes` are (n, transforms): the values and their log Jacobians.
    """
    residuals = held_out_errors(features, Z)
    return log_slopes.mean(axis=0) - 0.5 * np.log(np.mean(residuals**2, axis=0))


def held_out_errors(features: Floats, Z: Floats) -> Floats:
    """The leave-one-out residuals of a ridge regression for each column of `Z`."""
    n = len(features)
    E = features[:, : min(MAX_FEATURES, n // 4)]
    Z = Z - Z.mean(axis=0)
    projection = np.linalg.solve(E.T @ E + np.eye(E.shape[1]), E.T)
    leverage = 1 / n + np.einsum("ij,ji->i", E, projection)
    return (Z - E @ (projection @ Z)) / (1 - leverage[:, None])


def regime_scores(features: Floats, Z: Floats, log_slopes: Floats) -> Floats:
    """Like `pilot_scores`, but in sample and for a mixture of two regressions, fitted by EM."""
    E = _small_design(features)
    Z = Z.T[:, None] - Z.mean(axis=0)[:, None, None]  # (transforms, 1, n)
    errors = _residuals(E, Z, np.ones_like(Z))
    floor = 0.01 * np.mean(errors**2, axis=2, keepdims=True)  # against collapse onto ties
    shares = np.concatenate([errors > 0, errors <= 0], axis=1) + 1e-9
    for _ in range(N_EM_STEPS):
        squares, sizes = _residuals(E, Z, shares) ** 2, shares.sum(axis=2, keepdims=True)
        variances = np.maximum(np.sum(shares * squares, axis=2, keepdims=True) / sizes, floor)
        terms = np.log(sizes / np.sqrt(variances)) - squares / (2 * variances)
        total = np.logaddexp(terms[:, :1], terms[:, 1:])
        shares = np.exp(terms - total) + 1e-9
    return log_slopes.mean(axis=0) + total.mean(axis=(1, 2))


def shape_free_scores(features: Floats, Z: Floats, log_slopes: Floats) -> Floats:
    """Like `pilot_scores`, but in sample and for a robust regression with noise of any shape."""
    E = _small_design(features)
    Z = (Z - Z.mean(axis=0)).T
    weights = np.ones_like(Z)
    for _ in range(N_EM_STEPS):
        errors = _residuals(E, Z, weights)
        squares = errors**2 + 1e-300
        weights = 1 / (1 + squares / (4 * np.median(squares, axis=1, keepdims=True)))
    # The spacings of sorted residuals give their entropy, up to a constant.
    errors, lag = np.sort(errors), int(np.sqrt(len(E)))
    spacings = errors[:, lag:] - errors[:, :-lag] + 1e-9 * Z.std(axis=1, keepdims=True)
    return log_slopes.mean(axis=0) - np.log(spacings).mean(axis=1)


def _small_design(features: Floats) -> Floats:
    """An intercept, and few enough features to be judged in sample."""
    n = len(features)
    return np.column_stack([np.ones(n), features[:, : min(MAX_REGIME_FEATURES, n // 10)]])


def _residuals(E: Floats, Z: Floats, weights: Floats) -> Floats:
    """Of weighted ridge regressions on E; rows are the last axis of `Z` and `weights`."""
    weighted = E.T * weights[..., None, :]
    coef = np.linalg.solve(weighted @ E + 0.01 * np.eye(E.shape[1]), weighted @ Z[..., None])
    return Z - coef[..., 0] @ E.T
