"""A Gaussian working model for the columns of a matrix with missing cells."""

import numpy as np

from bnpreg._samplers.missing import Gaps, complete, perturb
from bnpreg._typing import Floats, Plain

MIN_ROWS, ROWS_PER_COLUMN = 5000, 50  # the size of the subsample that EM sees
MAX_STEPS, TOLERANCE = 12, 2e-3
MAX_WORK = 2e9  # multiplications for all of EM, which limits its steps on wide tables


def fit_working_model(A: Floats) -> Plain:
    """Fit a multivariate normal to the rows of `A` by EM.

    Returns each column's "mean" and "scale" (0 if it is constant or never observed), and the
    "precision" of the standardised columns.
    """
    mean, scale = _observed_moments(A)
    Z = _subsample(A) - mean
    Z /= np.where(scale > 0, scale, np.inf)
    Z[:, scale == 0] = 0
    n, d = Z.shape
    missing = np.isnan(Z)
    # The ridge is worth this many rows of independent columns: more as d approaches n, where
    # conditional variances would otherwise be too small.
    ridge = 0.1 + d * d / n

    def maximize(filled: Floats, lost: Floats) -> tuple[Floats, Floats]:
        center = filled.mean(axis=0)
        filled -= center
        return center, (filled.T @ filled + lost + ridge * np.eye(d)) / (n + ridge)

    center, covariance = maximize(np.where(missing, 0, Z), np.diag(missing.sum(axis=0)))
    work = np.sum(missing.sum(axis=1) ** 3.0) / 2
    for _ in range(int(np.clip(MAX_WORK / work, 2, MAX_STEPS)) if work else 0):
        filled, lost, previous = Z.copy(), np.zeros((d, d)), covariance
        complete(filled, center, np.ones(d), np.linalg.inv(covariance).astype(float), lost)
        center, covariance = maximize(filled, lost + np.tril(lost, -1).T)
        if np.abs(covariance - previous).max() < TOLERANCE:
            break
    return {"mean": mean + scale * center, "scale": scale, "precision": np.linalg.inv(covariance)}


def fill(model: Plain, A: Floats) -> Floats:
    """A copy of `A` with each missing cell at its mean given the rest of its row."""
    filled = np.array(A, np.float64, order="C")
    complete(filled, model["mean"], model["scale"], model["precision"])
    return filled


def perturbations(model: Plain, A: Floats, noise: Floats) -> Floats:
    """Deviations of the missing cells from `fill`, of shape (n, S, d); zero where observed.

    `noise` is standard normal, of shape (S, d), and shared by all rows.
    """
    A, noise = (np.ascontiguousarray(array, np.float64) for array in (A, noise))
    return perturb(A, model["scale"], model["precision"], noise)


def gaps(model: Plain, A: Floats) -> Gaps:
    """The covariance of each row's missing cells given its observed ones."""
    return Gaps.of(np.isnan(A), model["scale"], model["precision"])


def cell_variances(model: Plain, A: Floats) -> Floats:
    """The variance of each cell given the observed ones of its row."""
    return gaps(model, A).variances(np.eye(A.shape[1]))


def _observed_moments(A: Floats) -> tuple[Floats, Floats]:
    mean, scale = np.zeros((2, A.shape[1]))
    # Slices of columns keep the temporaries small on long tables.
    width = max(1, 2**20 // len(A))
    for start in range(0, A.shape[1], width):
        part = slice(start, start + width)
        values = np.ascontiguousarray(A[:, part].T, np.float64)
        observed = ~np.isnan(values)
        count = np.maximum(observed.sum(axis=1), 1)
        mean[part] = np.where(observed, values, 0).sum(axis=1) / count
        squares = np.where(observed, values - mean[part, None], 0) ** 2
        varies = np.fmax.reduce(values, axis=1) > np.fmin.reduce(values, axis=1)
        scale[part] = np.sqrt(squares.sum(axis=1) / count) * varies
    return mean, scale


def _subsample(A: Floats) -> Floats:
    size = max(MIN_ROWS, ROWS_PER_COLUMN * A.shape[1])
    if len(A) <= size:
        return np.ascontiguousarray(A)
    # Random rather than strided, in case the rows are periodic.
    return np.ascontiguousarray(A[np.random.default_rng(0).choice(len(A), size, replace=False)])
