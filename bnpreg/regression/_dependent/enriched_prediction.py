"""The enriched model's mixtures for new rows, whose missing cells follow each cluster's kernels."""

from functools import reduce

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from bnpreg._typing import Arrays, Components, Floats, Plain
from bnpreg.regression._dependent.completions import (
    BETWEEN,
    CHUNK_CELLS,
    CompletedAtoms,
    atom_features,
    inner,
)
from bnpreg.regression._linear.features import expand


def kernel_statistics(kernels: Plain, X: Floats) -> Floats:
    """The kernels' sufficient statistics, which are 0 where a cell is missing."""
    Z = (X[:, kernels["numeric"]] - kernels["location"]) / kernels["scale"]
    powers = np.nan_to_num(np.stack([~np.isnan(Z), Z, Z * Z], axis=2)).reshape(len(X), -1)
    levels = zip(kernels["categorical"], kernels["n_levels"], strict=True)
    return np.hstack([powers, *(X[:, [j]] == np.arange(count) for j, count in levels)])


class EnrichedPredictor:
    """One normal for each cluster, with the mean and variance that its subclusters give y.

    Only a column that has no kernel is completed from the working model. Arrays over kernels have
    axes (subcluster, draw × cluster), so that sums over subclusters add long lines.
    """

    def __init__(self, design: Plain, draws: Arrays) -> None:
        self.design, self.kernels = design, design["kernels"]
        self.atoms = CompletedAtoms(design, draws)
        log_weights = draws["log_weights"].swapaxes(2, 3) + draws["covariate_log_weights"]
        self.log_weights = log_weights.reshape(-1, log_weights.shape[3]).T.copy()
        self.coef = draws["kernel_coef"].reshape(*self.log_weights.T.shape, -1).transpose(1, 2, 0)
        self.source = design["encoding"]["source"][: design["n_linear"]]
        self.has_kernel = np.isin(self.source, design["coordinates"]["source"])
        self.effects: dict[int, Floats] = {}

    def __call__(self, X: Floats) -> Components:
        weights, means, variances = np.empty((3, len(X), *self.atoms.coef.shape[:2]))
        step = max(1, CHUNK_CELLS // self.log_weights.size)
        for start in range(0, len(X), step):
            rows = slice(start, start + step)
            weights[rows], means[rows], variances[rows] = self._predict(X[rows])
        return weights, means, np.sqrt(variances)

    def _predict(self, X: Floats) -> tuple[Floats, Floats, Floats]:
        shape = len(X), *self.atoms.coef.shape[:2]
        joint = kernel_statistics(self.kernels, X) @ self.coef
        joint += self.log_weights[:, None]
        top = joint.max(axis=0)
        joint -= top
        # The exponential is several times as fast in single precision, unless it underflows.
        shares = np.exp(joint.clip(-60, 0, out=joint), dtype=np.float32)
        totals = shares.sum(axis=0)
        weights = softmax((top + np.log(totals)).reshape(shape), axis=2)

        A = expand(self.design["encoding"], X)
        means, variances = np.empty((2, *shape))
        missing = np.isnan(X[:, self.source]) & self.has_kernel
        if (plain := ~missing.any(axis=1)).any():
            means[plain], variances[plain] = self.atoms(A[plain])
        if len(gapped := np.flatnonzero(~plain)):
            for i, values in zip(gapped, self.atoms.complete(A[gapped]), strict=True):
                means[i], variances[i] = self._average(values, missing[i], shares[:, i] / totals[i])
            A[:, : len(self.source)][missing] = 0
            variances[gapped] += self.atoms.variances(A[gapped])
        return weights, means, variances

    def _average(
        self, values: Floats, missing: NDArray[np.bool_], shares: NDArray[np.float32]
    ) -> Floats:
        """One row's means, and the variances that its `missing` terms add to the atoms'.

        `values` are its linear terms in each draw, and `shares` each subcluster's of its cluster.
        """
        coef, values = self.atoms.coef, values[:, : len(self.source)]
        columns = sorted(set(self.source[missing].tolist()))
        effects, within = reduce(np.add, map(self._effect, columns))
        shift = np.einsum("sk,sk->k", shares, effects)
        spread = np.einsum("sk,sk->k", shares, (effects - shift) ** 2 + within)
        shift, spread = shift.reshape(coef.shape[:2]), spread.reshape(coef.shape[:2])
        if self.design["smooth"] is None:
            return np.stack([shift + inner((values * ~missing)[None], coef)[0], spread])

        # A curve needs completions, not only their mean.
        values = values[:, None].repeat(coef.shape[1], axis=1)
        for j in columns:
            terms = np.flatnonzero(self.source == j)
            first, second = np.einsum("sk,mskt->mkt", shares, self._moments(j))
            sds = np.sqrt((second - first**2).clip(0)).reshape(*spread.shape, -1)
            values[..., terms] = first.reshape(sds.shape) + sds * self.atoms.noise[:, None, terms]
        features = atom_features(self.design, values.reshape(spread.size, -1)).values
        means = np.einsum("dkt,dkt->dk", features.reshape(coef.shape), coef)
        return np.stack([means, (1 - BETWEEN) * spread])

    def _effect(self, j: int) -> Floats:
        """The mean and variance, under each kernel, of column j's linear part in y."""
        if j not in self.effects:
            slopes = self.atoms.coef[..., np.flatnonzero(self.source == j)]
            slopes = slopes.reshape(-1, slopes.shape[2])
            if j in self.kernels["numeric"]:
                mean, variance = self._normal(j)
                self.effects[j] = np.stack([mean * slopes.T, variance * slopes.T**2])
            else:
                chances, levels = self._categorical(j)
                by_level = levels @ slopes.T
                mean = np.sum(chances * by_level, axis=1)
                variance = np.sum(chances * (by_level - mean[:, None]) ** 2, axis=1)
                self.effects[j] = np.stack([mean, variance])
        return self.effects[j]

    def _moments(self, j: int) -> Floats:
        """The means of column j's terms under each kernel, and those of their squares."""
        if j in self.kernels["numeric"]:
            mean, variance = self._normal(j)
            return np.stack([mean, mean**2 + variance])[..., None]
        chances, levels = self._categorical(j)
        return np.stack([chances.mT @ levels, chances.mT @ levels**2])

    def _normal(self, j: int) -> tuple[Floats, Floats]:
        """The kernels' means and variances for a numeric column."""
        at = np.argmax(self.kernels["numeric"] == j)
        variance, scale = -0.5 / self.coef[:, 3 * at + 2], self.kernels["scale"][at]
        mean = self.kernels["location"][at] + scale * variance * self.coef[:, 3 * at + 1]
        return mean, scale**2 * variance

    def _categorical(self, j: int) -> tuple[Floats, Floats]:
        """The kernels' chances of each level, on a middle axis, and each level's terms."""
        kernels, encoding = self.kernels, self.design["encoding"]
        owners = np.repeat(kernels["categorical"], kernels["n_levels"])
        chances = np.exp(self.coef[:, 3 * len(kernels["numeric"]) + np.flatnonzero(owners == j)])
        rows = np.zeros((chances.shape[1], len(encoding["n_levels"])))
        rows[:, j] = np.arange(len(rows))
        return chances, expand(encoding, rows)[:, np.flatnonzero(self.source == j)]
