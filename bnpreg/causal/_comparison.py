"""From the sampler's draws to the historical weights and the outcomes of both arms.

Outcomes help to form the clusters, so a cluster may be the patients who respond. Comparing the
arms within it would hide a treatment that makes more patients respond. So unless asked to match
on clusters, these functions place each patient by the covariates alone.
"""

from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bnpreg._typing import Arrays, Floats, Ints
from bnpreg.posterior._convergence import standard_error
from bnpreg.posterior._partition import by_size, partition
from bnpreg.regression._linear.features import Features

ARM = 1  # the term that is -1/2 in the history and 1/2 in the trial
MAX_WEIGHT_DRAWS, MAX_PARTITION_DRAWS, MIN_CLUSTER = 250, 100, 5


def split_by_chain(draws: NDArray[Any], n_chains: int) -> list[NDArray[Any]]:
    """The draws of each chain, or of each half of a single one."""
    return np.array_split(draws, min(max(n_chains, 2), len(draws)))


def error_between(estimates: Floats) -> float:
    """The standard error of the mean of independent estimates, summed over any further axis."""
    return float(standard_error(estimates[:, None]).sum()) if len(estimates) > 1 else np.inf


@dataclass(frozen=True)
class Comparison:
    """The draws of all chains in one run, for rows sorted by arm."""

    draws: Arrays
    clusters: NDArray[Any]
    """(draws, rows)"""
    statistics: Floats
    """The kernels' features of each row."""
    n_history: int
    n_chains: int
    match_on_clusters: bool

    def _membership(self, d: int, rows: slice, weights: Floats) -> Floats:
        """The chances of each cluster in draw d, of shape (arm, cluster, row), under `weights`."""
        if self.match_on_clusters:
            own = self.clusters[d, rows] == np.arange(weights.shape[1])[:, None]
            return np.tile(own * 1.0, (len(weights), 1, 1))
        with np.errstate(divide="ignore"):
            logs = (
                np.log(weights)[..., None] + self.draws["kernel_coef"][d] @ self.statistics[rows].T
            )
        chances = np.exp(logs - logs.max(axis=1, keepdims=True))
        return chances / chances.sum(axis=1, keepdims=True)

    def history_weights(self) -> tuple[Floats, float]:
        """The mean weights, and the sum of their Monte Carlo errors."""
        used = np.arange(0, len(self.clusters), -(-len(self.clusters) // MAX_WEIGHT_DRAWS))
        batches = split_by_chain(used, self.n_chains)
        totals = np.array([sum(map(self._weights_in, batch)) for batch in batches])
        error = error_between(totals / totals.sum(axis=1, keepdims=True))
        return totals.sum(axis=0) / totals.sum(), error

    def _weights_in(self, d: int) -> Floats:
        """Each cluster's share of the trial, split among its historical patients."""
        size = self.draws["weights"].shape[-1]
        history, trial = (
            np.bincount(arm, minlength=size) for arm in np.split(self.clusters[d], [self.n_history])
        )
        [chances] = self._membership(d, slice(self.n_history), history[None].astype(float))
        return (trial / history.clip(1)) @ chances

    def trial_clustering(self) -> Ints:
        """One clustering of the trial, without clusters too small to be worth an effect."""
        sampled = self.clusters[:: -(-len(self.clusters) // MAX_PARTITION_DRAWS), self.n_history :]
        clusters = partition(SimpleNamespace(label_draws_=sampled))
        sizes = np.bincount(clusters)
        n_large = max(1, int(np.sum(sizes >= MIN_CLUSTER)))
        kept, closeness = clusters < n_large, np.zeros((len(clusters), n_large))
        for draw in sampled:
            overlaps = np.zeros((int(draw.max()) + 1, n_large))
            np.add.at(overlaps, (draw[kept], clusters[kept]), 1)
            closeness += overlaps[draw] / sizes[:n_large]
        return by_size(np.where(kept, clusters, closeness.argmax(axis=1)))

    def outcomes(self, terms: Features, clustering: Ints, rng: np.random.Generator) -> Arrays:
        """Each arm's model averaged over a Bayesian bootstrap of the trial's patients.

        That gives a normal mixture, whose "weights", "mean" and "variance" have shape (draw, arm,
        cluster), and the "cluster_effects" of each part of `clustering`.
        """
        trial, shape = slice(self.n_history, None), self.draws["weights"].shape
        coef = self.draws["coef"].reshape(*shape, -1).copy()
        coef[..., 0] += coef[..., ARM] * [[-0.5], [0.5]]
        coef[..., ARM] = 0
        values = np.ascontiguousarray(terms.values[trial].T)
        weights, means, variances = np.zeros((3, *shape))
        effects = np.zeros((len(coef), clustering.max() + 1))
        for d, atoms in enumerate(coef):
            shares = rng.dirichlet(np.ones(len(clustering)))
            chances, fitted = self._membership(d, trial, self.draws["weights"][d]), atoms @ values
            weights[d] = chances @ shares
            total = weights[d].clip(1e-300)
            expected = chances * fitted
            means[d] = expected @ shares / total
            squares = (fitted - means[d, ..., None]) ** 2
            if terms.gaps is not None:
                columns = np.ascontiguousarray(atoms.reshape(-1, len(values)).T)
                squares += terms.gaps.variances(columns)[trial].T.reshape(squares.shape)
            variances[d] = (chances * squares) @ shares / total
            control, treated = expected.sum(axis=1) * shares
            effects[d] = np.bincount(clustering, treated - control) / np.bincount(
                clustering, shares
            )
        variances += self.draws["variance"].reshape(shape)
        return {
            "weights": weights,
            "mean": means,
            "variance": variances,
            "cluster_effects": effects,
        }
