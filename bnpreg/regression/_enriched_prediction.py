"""The enriched model's mixtures for new rows, whose missing cells follow each cluster's kernels."""

import numpy as np
from scipy.special import softmax

from bnpreg._typing import Arrays, Components, Floats, Ints, Plain
from bnpreg.regression._completions import (
    BETWEEN,
    CHUNK_CELLS,
    CompletingPredictor,
    atom_features,
    remaining_gaps,
)
from bnpreg.regression._linear_features import expand
from bnpreg.regression._working_model import fill, perturbations


def kernel_statistics(kernels: Plain, X: Floats) -> Floats:
    """The kernels' sufficient statistics, which are 0 where a cell is missing."""
    Z = (X[:, kernels["numeric"]] - kernels["location"]) / kernels["scale"]
    powers = np.nan_to_num(np.stack([~np.isnan(Z), Z, Z * Z], axis=2)).reshape(len(X), -1)
    levels = zip(kernels["categorical"], kernels["n_levels"], strict=True)
    return np.hstack([powers, *(X[:, [j]] == np.arange(count) for j, count in levels)])


class EnrichedPredictor:
    """One normal for each cluster, with the mean and variance that its subclusters give y.

    Only a column that has no kernel is completed from the working model.
    """

    def __init__(self, design: Plain, draws: Arrays) -> None:
        self.design, self.kernels = design, design["kernels"]
        log_weights = draws["log_weights"].swapaxes(2, 3) + draws["covariate_log_weights"]
        self.log_weights = log_weights.reshape(-1, *log_weights.shape[2:])
        self.coef = draws["kernel_coef"].reshape(*self.log_weights.shape, -1)
        self.completing = CompletingPredictor(design, draws, _unit_weights)
        self.source = design["encoding"]["source"][: design["n_linear"]]
        self.has_kernel = np.isin(self.source, design["coordinates"]["source"])

    def __call__(self, X: Floats) -> Components:
        weights, means, sds = np.empty((3, len(X), *self.log_weights.shape[:2]))
        missing = np.isnan(X[:, self.source]) & self.has_kernel
        gapped, terms = missing.sum(axis=1) > 0, np.flatnonzero(missing.any(axis=0))
        if not gapped.all():
            _, means[~gapped], sds[~gapped] = self.completing(X[~gapped])
        moments = self._moments(terms)
        statistics = kernel_statistics(self.kernels, X)
        coef = self.coef.reshape(self.log_weights.size, -1)
        width = max(self.log_weights.shape[2], self.completing.coef.shape[2] * gapped.any())
        step = max(1, CHUNK_CELLS // (weights[0].size * width))
        for start in range(0, len(X), step):
            rows = np.arange(start, min(start + step, len(X)))
            joint = (statistics[rows] @ coef.T).reshape(-1, *self.log_weights.shape)
            joint += self.log_weights
            weights[rows] = softmax(joint, axis=(2, 3)).sum(axis=3)
            if len(some := rows[gapped[rows]]):
                shares = softmax(joint[gapped[rows]], axis=3)
                means[some], sds[some] = self._atoms(X[some], shares, terms, moments)
        return weights, means, sds

    def _moments(self, terms: Ints) -> Floats:
        """Each term's mean, variance and part in the variance of y: (3, *kernels, terms)."""
        kernels, n_numeric = self.kernels, len(self.kernels["numeric"])
        means, variances, parts = moments = np.empty((3, *self.log_weights.shape, len(terms)))
        slopes = self.completing.coef[:, :, None, terms]
        for j in np.unique(self.source[terms]):
            own = self.source[terms] == j
            if j in kernels["numeric"]:
                at = np.argmax(kernels["numeric"] == j)
                variance, scale = -0.5 / self.coef[..., [3 * at + 2]], kernels["scale"][at]
                mean = variance * self.coef[..., [3 * at + 1]]
                means[..., own] = kernels["location"][at] + scale * mean
                variances[..., own] = scale**2 * variance
                parts[..., own] = variances[..., own] * slopes[..., own] ** 2
                continue
            owners = np.repeat(kernels["categorical"], kernels["n_levels"])
            chances = np.exp(self.coef[..., 3 * n_numeric + np.flatnonzero(owners == j)])
            levels = np.zeros((chances.shape[-1], len(self.design["encoding"]["n_levels"])))
            levels[:, j] = np.arange(len(levels))
            values = expand(self.design["encoding"], levels)[:, terms[own]]
            means[..., own] = chances @ values
            variances[..., own] = chances @ values**2 - means[..., own] ** 2
            spread = _variance(chances, slopes[..., own] @ values.T)
            parts[..., own] = spread[..., None] / own.sum()
        return moments

    def _atoms(
        self, X: Floats, shares: Floats, terms: Ints, moments: Floats
    ) -> tuple[Floats, Floats]:
        """Means and sds, given each subcluster's share of its cluster for these rows."""
        design, completing = self.design, self.completing
        model, A = design["encoding"]["working_model"], expand(design["encoding"], X)
        missing = np.isnan(A[:, terms])
        completed = fill(model, A)[:, None] + perturbations(model, A, completing.noise)
        values = np.repeat(completed[:, :, None, : design["n_linear"]], shares.shape[2], axis=2)

        def average(by_kernel: Floats) -> Floats:
            return (shares.transpose(1, 2, 0, 3) @ by_kernel).transpose(2, 0, 1, 3)

        cells = average(moments[0])
        effects = moments[0] * completing.coef[:, :, None, terms]
        spread = _variance(shares, np.tensordot(missing, effects, (1, 3)))
        spread += np.einsum("rskt,rt->rsk", average(moments[2]), missing)
        if design["smooth"] is not None:  # a curve needs completions, not only their mean
            variances = average(moments[1] + moments[0] ** 2) - cells**2
            cells += np.sqrt(variances.clip(0)) * completing.noise[:, None, terms]
            spread *= 1 - BETWEEN
        values[..., terms] = np.where(missing[:, None, None], cells, values[..., terms])
        features = atom_features(design, values.reshape(-1, values.shape[3])).values
        means = np.einsum("rskt,skt->rsk", features.reshape(*spread.shape, -1), completing.coef)
        A[:, terms] = 0
        if gaps := remaining_gaps(design, A):
            spread += gaps.variances(completing.atoms.coef).reshape(spread.shape)
        return means, np.sqrt(completing.atoms.variance + spread)


def _variance(chances: Floats, values: Floats) -> Floats:
    deviations = values - np.sum(chances * values, axis=-1, keepdims=True)
    return np.sum(chances * deviations**2, axis=-1)


def _unit_weights(values: Floats) -> Floats:
    return np.ones((1, 1, 1))
