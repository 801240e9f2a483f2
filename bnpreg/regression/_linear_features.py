"""The design matrix of linear atoms: an intercept, numeric columns and coded categories."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bnpreg._inputs import Training
from bnpreg._samplers.missing import Gaps
from bnpreg._typing import Floats, Plain
from bnpreg.regression._working_model import fill, fit_working_model, gaps

# An atom costs the cube of its length, so a category past either limit gets one feature: the
# mean response of its level.
MAX_LEVELS, MAX_INDICATORS = 40, 120
N_FOLDS = 10


@dataclass(frozen=True)
class Features:
    """Rows as linear atoms see them."""

    values: Floats
    """(n, d), the intercept first. Missing cells hold their conditional means."""

    gaps: Gaps | None = None
    """The spread of the missing cells. Columns appended to `values` count as observed."""


def learn_encoding(data: Training, columns: Sequence[int] | None = None) -> Plain:
    """Fix how `columns` of X become features: all by default, and none for constant atoms.

    The result's "source" gives the column behind each feature, and -1 for the intercept.
    """
    columns = list(range(data.X.shape[1]) if columns is None else map(int, columns))
    level_means, n_indicators = {}, 0
    for j in sorted(columns, key=data.n_levels.__getitem__):
        if data.n_levels[j] > 2:
            n_indicators += data.n_levels[j]
            if data.n_levels[j] > MAX_LEVELS or n_indicators > MAX_INDICATORS:
                level_means[j] = _level_means(data.X[:, j], data.y, data.n_levels[j])
    widths = [
        data.n_levels[j] if data.n_levels[j] > 2 and j not in level_means else 1 for j in columns
    ]
    encoding = {
        "n_levels": data.n_levels,
        "level_means": level_means,
        "source": np.repeat([-1, *columns], [1, *widths]),
    }
    return encoding | {"working_model": fit_working_model(_expand_training(encoding, data))}


def training_features(encoding: Plain, data: Training) -> Features:
    """The features of the training rows, whose own responses stay out of their level means."""
    return _complete(encoding, _expand_training(encoding, data))


def features(encoding: Plain, X: Floats) -> Features:
    """The features of new rows."""
    return _complete(encoding, _expand(encoding, X))


def feature_names(encoding: Plain, names: Sequence[str]) -> list[str]:
    """A name for each feature; indicators are numbered by their level's code."""
    result = ["intercept"]
    for j, _, width in _spans(encoding):
        result += [names[j]] if width == 1 else [f"{names[j]}[{code}]" for code in range(width)]
    return result


def _complete(encoding: Plain, A: Floats) -> Features:
    if not np.isnan(A).any():
        return Features(A)
    return Features(fill(encoding["working_model"], A), gaps(encoding["working_model"], A))


def _spans(encoding: Plain) -> list[tuple[int, int, int]]:
    """Each column of X with its first feature and its number of features."""
    source = encoding["source"]
    starts = np.flatnonzero(np.diff(source)) + 1
    widths = np.diff(starts, append=len(source))
    return list(zip(source[starts].tolist(), starts.tolist(), widths.tolist(), strict=True))


def _expand(encoding: Plain, X: Floats) -> Floats:
    source = encoding["source"]
    A = np.empty((len(X), len(source)))
    A[:, 0] = 1
    A[:, 1:] = X[:, source[1:]]
    if not encoding["n_levels"].any():
        return A
    for j, start, width in _spans(encoding):
        codes = X[:, j]
        if j in encoding["level_means"]:
            A[:, start] = _look_up(encoding["level_means"][j], codes)
        elif width > 1:
            A[:, start : start + width] = _look_up(np.eye(width), codes)
        elif encoding["n_levels"][j] == 2:
            A[:, start] -= 0.5  # so that neither level is the baseline
    return A


def _expand_training(encoding: Plain, data: Training) -> Floats:
    A = _expand(encoding, data.X)
    for j, start, _ in _spans(encoding):
        if j in encoding["level_means"]:
            folds = np.random.default_rng(0).permutation(len(A)) % N_FOLDS
            for fold in range(N_FOLDS):
                held = folds == fold
                means = _level_means(data.X[~held, j], data.y[~held], data.n_levels[j])
                A[held, start] = _look_up(means, data.X[held, j])
    return A


def _look_up(table: Floats, codes: Floats) -> Floats:
    padded = np.concatenate([table, np.full_like(table[:1], np.nan)])
    return padded[np.where(np.isnan(codes), -1, codes).astype(np.intp)]


def _level_means(codes: Floats, y: Floats, n_levels: int) -> Floats:
    """Each level's deviation from the mean response, shrunk as in a random-effects model."""
    seen = ~np.isnan(codes)
    if not seen.any():
        return np.zeros(n_levels)
    levels, y = codes[seen].astype(np.intp), y[seen] - y[seen].mean()
    counts, sums = np.bincount(levels, minlength=n_levels), np.bincount(levels, y, n_levels)
    # The covariance of two rows of one level estimates the variance between levels.
    between = (sums @ sums - y @ y) / max(counts @ (counts - 1), 1)
    share = np.clip(between / (y.var() or 1), 0.01, 0.99)
    return sums / (counts + (1 - share) / share)
