"""Independent runs of a sequential sampler, pooled by their evidence."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import logsumexp, softmax

from bnpreg._typing import Floats, Ints

N_ISLANDS = 12
N_ROUTES = 4
# Beyond this spread, the islands' log evidences say more about noise than about their modes.
TRUSTED_SPREAD = 1.5
# At 1 all routes would get equally many particles; at 0, as many as their weights say.
BOOST = 0.85
SMALLEST_SHARE = 1e-6


@dataclass
class Islands:
    """What a sampler returns; every field has one entry per island."""

    means: Floats
    log_evidences: Floats | None
    states: list[Any]  # orderings or sticks
    shares: list[Floats]  # the weights of the states within their island

    def mean(self, n: int) -> tuple[Floats, Floats]:
        """The posterior mean given n observations, and its standard error."""
        mean, error = pool(self.means, island_weights(self.log_evidences))
        if self.log_evidences is None:  # any one island might be the right one
            return mean, self.means.std(axis=0)
        # The jackknife sees neither the effect of evening out the weights, nor states so rare
        # that no island holds one, which may lie a few standard deviations away.
        evening = mean - softmax(self.log_evidences) @ self.means
        unseen = 5 * np.sqrt(mean / n) / sum(map(len, self.shares))
        return mean, np.sqrt(error**2 + evening**2 + unseen**2)

    def log_evidence(self) -> tuple[float, float] | tuple[None, None]:
        """The log of the mean evidence and its spread between islands, if they agree on it."""
        logs = self.log_evidences
        if logs is None or (spread := logs.std(ddof=1)) > TRUSTED_SPREAD:
            return None, None
        # Evidences have heavy tails, so their mean is hardly more precise than one of them.
        return float(log_mean(logs)), float(spread)


def island_weights(log_evidences: Floats | None) -> Floats:
    """Weights by evidence, evened out if it varies more than can be trusted."""
    if log_evidences is None:
        return np.full(N_ISLANDS, 1 / N_ISLANDS)
    return softmax(log_evidences / max(1, log_evidences.std() / TRUSTED_SPREAD))


def pool(values: Floats, weights: Floats) -> tuple[Any, Any]:
    """The weighted mean over islands, and its jackknife standard error."""
    others = weights * (1 - np.eye(len(weights)))
    left_out = others @ values / others.sum(axis=1).reshape(-1, *[1] * (values.ndim - 1))
    return weights @ values, np.sqrt((len(weights) - 1) * left_out.var(axis=0))


def total_variation_error(errors: Floats) -> float:
    """The expected total variation of normal errors with these standard deviations."""
    return float(errors.sum() / np.sqrt(2 * np.pi))


def resample(weights: Floats, size: int, rng: np.random.Generator) -> Ints:
    """Systematic resampling."""
    cumulative = np.cumsum(weights)
    return np.searchsorted(cumulative, (np.arange(size) + rng.random()) * (cumulative[-1] / size))


def route_shares(log_weights: Floats, routes: Ints) -> Floats:
    """Each route's share of the weight, of shape (n_islands, N_ROUTES)."""
    groups = routes + N_ROUTES * np.arange(len(routes))[:, None]
    weights = softmax(log_weights, axis=1).ravel()
    shares = np.bincount(groups.ravel(), weights, N_ROUTES * len(routes))
    return np.asarray(shares, np.float64).reshape(-1, N_ROUTES)


def route_boosts(shares: Floats, size: int) -> Floats:
    """Log factors that give losing routes more of a population, if it is large enough to spare any.

    Data still to come can reverse the odds between routes, which a population can only follow
    if it has kept enough of each.
    """
    return -BOOST * size / (size + 20) * np.log(np.maximum(shares, SMALLEST_SHARE))


def reweight(
    log_weights: Floats, rng: np.random.Generator, size: int | None = None
) -> tuple[Ints, Floats]:
    """Resample the islands (rows) whose weights are uneven, or all of them to a new `size`.

    Returns the parents, as flat indices, and the new log weights, which have the same mean.
    """
    n_islands, n_particles = log_weights.shape
    tops = log_weights.max(axis=1)
    weights = np.exp(log_weights - tops[:, None])
    sums = weights.sum(axis=1)
    if size is None:
        uneven = np.flatnonzero(2 * sums**2 < n_particles * (weights**2).sum(axis=1))
        parents = np.arange(log_weights.size).reshape(log_weights.shape)
        size, renewed = n_particles, log_weights.copy()
    else:
        uneven = np.arange(n_islands)
        parents, renewed = np.empty((n_islands, size), np.intp), np.empty((n_islands, size))
    for island in uneven:
        parents[island] = resample(weights[island], size, rng) + island * n_particles
        renewed[island] = tops[island] + np.log(sums[island] / n_particles)
    return parents.ravel(), renewed


def log_mean(log_weights: Floats) -> Floats:
    """Each island's log evidence."""
    return logsumexp(log_weights, axis=-1) - np.log(log_weights.shape[-1])
