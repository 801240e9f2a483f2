"""Independent runs of a sequential sampler, pooled by their evidence."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import logsumexp, softmax

N_ISLANDS = 12
# Beyond this spread, the islands' log evidences say more about noise than about their modes.
TRUSTED_SPREAD = 1.5


@dataclass
class Islands:
    """What a sampler returns; every field has one entry per island."""

    means: NDArray[np.float64]
    log_evidences: NDArray[np.float64] | None
    states: list[Any]  # equally weighted orderings or sticks

    def weights(self) -> NDArray[np.float64]:
        if self.log_evidences is None:
            return np.full(len(self.means), 1 / len(self.means))
        return softmax(self.log_evidences / max(1, self.log_evidences.std() / TRUSTED_SPREAD))

    def log_evidence(self) -> tuple[float, float] | tuple[None, None]:
        """The log of the mean evidence and its standard error, if the islands agree on it."""
        logs = self.log_evidences
        if logs is None or logs.std() > 2 * TRUSTED_SPREAD:
            return None, None
        # The standard error of a mean of log-normals.
        error = np.sqrt(np.expm1(min(logs.var(ddof=1), 3)) / len(logs))
        return float(logsumexp(logs) - np.log(len(logs))), float(max(error, logs.std() / 1.5 - 0.5))


def pool(values: NDArray[np.float64], weights: NDArray[np.float64]) -> tuple[Any, Any]:
    """The weighted mean over islands, and its jackknife standard error."""
    others = weights * (1 - np.eye(len(weights)))
    left_out = others @ values / others.sum(axis=1).reshape(-1, *[1] * (values.ndim - 1))
    return weights @ values, np.sqrt((len(weights) - 1) * left_out.var(axis=0))


def total_variation_error(errors: NDArray[np.float64]) -> float:
    """The expected total variation of normal errors with these standard deviations."""
    return float(errors.sum() / np.sqrt(2 * np.pi))


def resample(weights: NDArray[np.float64], size: int, rng: np.random.Generator) -> NDArray[np.intp]:
    """Systematic resampling."""
    cumulative = np.cumsum(weights)
    return np.searchsorted(cumulative, (np.arange(size) + rng.random()) * (cumulative[-1] / size))


def reweight(log_weights: NDArray[np.float64], rng: np.random.Generator) -> NDArray[np.intp] | None:
    """Resample the islands (rows) whose effective size is under half, keeping their mean weight.

    Returns each particle's parent as a flat index, or None if no island needs it.
    """
    size = log_weights.shape[1]
    tops = log_weights.max(axis=1)
    weights = np.exp(log_weights - tops[:, None])
    totals = weights.sum(axis=1)
    uneven = np.flatnonzero(2 * totals**2 < size * (weights**2).sum(axis=1))
    if not uneven.size:
        return None
    parents = np.arange(log_weights.size).reshape(log_weights.shape)
    for island in uneven:
        parents[island] = parents[island, resample(weights[island], size, rng)]
        log_weights[island] = tops[island] + np.log(totals[island] / size)
    return parents.ravel()


def conclude(
    log_weights: NDArray[np.float64], size: int, rng: np.random.Generator
) -> tuple[NDArray[np.float64], NDArray[np.intp]]:
    """Each island's log evidence, and the flat indices of `size` equally weighted particles."""
    n_islands, n_particles = log_weights.shape
    chosen = np.array([resample(row, size, rng) for row in softmax(log_weights, axis=1)])
    log_evidences = logsumexp(log_weights, axis=1) - np.log(n_particles)
    return log_evidences, chosen + n_particles * np.arange(n_islands)[:, None]
