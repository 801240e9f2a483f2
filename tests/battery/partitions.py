"""Exact draws and probabilities of Pitman-Yor partitions; a discount of 0 gives the DP's."""

import numpy as np
from scipy.special import gammaln


def draw_partition(rng, n, concentration, discount=0.0):
    labels = [0]
    for i in range(1, n):
        counts = np.bincount(labels)
        odds = np.append(counts - discount, concentration + discount * len(counts))
        labels.append(np.searchsorted(odds.cumsum(), rng.random() * (i + concentration)))
    return np.array(labels)


def log_partition_prior(labels, concentration, discount=0.0):
    """Up to a term in the concentration alone."""
    counts = np.bincount(labels)
    openings = np.log(concentration + discount * np.arange(1, len(counts)))
    return openings.sum() + np.sum(gammaln(counts - discount) - gammaln(1 - discount))


def partition_summaries(sampler):
    labels, concentration = sampler.labels(), sampler.variables["concentration"]
    counts = np.bincount(labels)
    n_clusters = np.count_nonzero(counts)
    return np.r_[
        n_clusters,
        counts.max(),
        labels[0] == labels[1],
        np.log(concentration) * np.r_[1, n_clusters],
    ]
