"""A category with very many levels, as one number per level: its shrunken mean response.

A term per level would make every model slow, and most levels have too few rows to learn one.
"""

import numpy as np

from bnpreg._typing import Floats, Ints

MAX_PLAIN_LEVELS = 40
N_FOLDS = 10


def level_scores(codes: Floats, n_levels: int, y: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Standardised scores: one per level for new rows, and one per training row.

    A training row's score leaves out its own fold, or a model would trust it too much.
    """
    seen = ~np.isnan(codes)
    level, weights = codes[seen].astype(np.intp), weights[seen]
    residuals = y[seen] - np.average(y[seen], weights=weights)
    # Equal rows share a fold, so that a row's copy cannot reveal its response.
    distinct = np.unique(level + 1j * residuals, return_inverse=True)[1]
    fold = np.random.default_rng(0).integers(N_FOLDS, size=len(level))[distinct]
    cell, shape = fold * n_levels + level, (N_FOLDS, n_levels)
    sizes = np.bincount(cell, weights, np.prod(shape)).reshape(shape)
    sums = np.bincount(cell, weights * residuals, np.prod(shape)).reshape(shape)
    size, total = sizes.sum(axis=0), sums.sum(axis=0)
    prior_size = _prior_size(level, residuals, weights, size, total)
    held_out = ((total - sums) / (size - sizes + prior_size))[fold, level]
    scale = held_out.std() or np.inf
    rows = np.full(len(codes), np.nan)
    rows[seen] = held_out / scale
    return total / (size + prior_size) / scale, rows


def _prior_size(
    level: Ints, residuals: Floats, weights: Floats, size: Floats, total: Floats
) -> float:
    """The variance within levels over that between them, by moments."""
    within = weights @ (residuals - (total / size)[level]) ** 2 / max(size.sum() - len(size), 1)
    between = np.average(residuals**2, weights=weights) - within
    return float(np.clip(within / between, 0.01, 100)) if between > 0 else 100.0
