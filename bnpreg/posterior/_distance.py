"""How far apart two conditional distributions are."""

from typing import Any

import numpy as np
from scipy.special import ndtr

from bnpreg._typing import Floats
from bnpreg.distribution import Distribution
from bnpreg.posterior._models import scalar_distribution

METRICS = ("total_variation", "hellinger", "wasserstein")
LEVELS = ndtr(np.linspace(-4.5, 4.5, 150))
N_EVEN = 100


def distance(model: Any, X_a: Any, X_b: Any, metric: str = "total_variation") -> Floats:
    """Posterior draws of the distance between the distributions of y at two rows.

    ``(distance(...) > epsilon).mean(axis=0)`` is the probability that they differ by more than
    `epsilon`. A distance is never negative, so uncertainty alone keeps it above 0.

    Parameters
    ----------
    model : fitted estimator
    X_a, X_b : array-like or dataframe of shape (n_pairs, n_features)
        Rows are compared in pairs. One table may have a single row, which all pairs share.
    metric : {"total_variation", "hellinger", "wasserstein"}, default="total_variation"
        The first two run from 0 to 1. The last is ∫ abs(F_a − F_b) dy, in the units of y.

    Returns
    -------
    ndarray of shape (n_draws, n_pairs)
    """
    if metric not in METRICS:
        raise ValueError(f"metric must be one of {METRICS}, not {metric!r}.")
    a, b = scalar_distribution(model, X_a), scalar_distribution(model, X_b)
    if len(a) != len(b) and min(len(a), len(b)) > 1:
        raise ValueError(
            f"X_a has {len(a)} rows and X_b has {len(b)}, but they must match, or one must have "
            "a single row."
        )
    pairs = range(max(len(a), len(b)))
    return np.column_stack([_distance(a[i % len(a)], b[i % len(b)], metric) for i in pairs])


def _distance(a: Distribution, b: Distribution, metric: str) -> Floats:
    """From the probabilities of narrow cells, which treats densities and point masses alike."""
    quantiles = np.concatenate([a.quantiles(LEVELS)[0], b.quantiles(LEVELS)[0]])
    edges = np.union1d(quantiles, np.linspace(quantiles.min(), quantiles.max(), N_EVEN))
    middles = edges[:-1] + np.diff(edges) / 2
    if metric == "wasserstein":
        gaps = a.draws.survival(middles) - b.draws.survival(middles)
        return np.abs(gaps[:, 0]) @ np.diff(edges)
    # A point mass on a bound gets a cell of its own.
    cuts = np.concatenate([edges[:1], middles, np.nextafter(edges[-1:], -np.inf)])
    below = (1 - side.draws.survival(cuts)[:, 0] for side in (a, b))
    p, q = (np.diff(cdf, prepend=0, append=1).clip(0) for cdf in below)
    if metric == "hellinger":
        return np.sqrt(np.sum((np.sqrt(p) - np.sqrt(q)) ** 2, axis=1) / 2).clip(max=1)
    return (np.abs(p - q).sum(axis=1) / 2).clip(max=1)
