"""Normal mixtures, averaged over posterior draws."""

from collections.abc import Callable

import numpy as np
from scipy.special import log_ndtr, logsumexp, ndtr, ndtri

from bnpreg._typing import Components, Floats, Ints
from bnpreg.distribution._base import Distribution
from bnpreg.distribution._law import Law, subdivide

TYPICAL_COMPONENTS = 64


class NormalMixture(Distribution):
    """For each row and posterior draw, a mixture of normals that is computed when needed.

    Parameters
    ----------
    components : callable
        From a few rows of `X` to their weights, means and standard deviations, each
        broadcastable to (rows, draws, components). Weights sum to 1 within a draw.
    X : ndarray of shape (n, ...)
    n_draws : int
    n_jobs : int, optional
    """

    def __init__(
        self,
        components: Callable[[Floats], Components],
        X: Floats,
        n_draws: int,
        n_jobs: int | None = None,
    ) -> None:
        self._components, self._X = components, X
        self.n_draws, self.n_jobs = n_draws, n_jobs
        self._row_floats = n_draws * TYPICAL_COMPONENTS

    def __len__(self) -> int:
        return len(self._X)

    def components(self) -> Components:
        """Weights, means and standard deviations, each of shape (rows, draws, components).

        These can be large, so select a few rows first. A component of weight 0 is padding.
        """
        parts = [np.asarray(part, dtype=float) for part in self._components(self._X)]
        shape = np.broadcast_shapes((len(self), self.n_draws, 1), *(part.shape for part in parts))
        weights, means, sds = (np.broadcast_to(part, shape) for part in parts)
        return weights, means, sds

    def _take(self, rows: Ints) -> Distribution:
        return NormalMixture(self._components, self._X[rows], self.n_draws, self.n_jobs)

    def _load(self, draws: Ints | None) -> Law:
        parts = self.components()
        if draws is None:
            return NormalLaw(*parts)
        return NormalLaw(*(part[:, draws].reshape(-1, 1, part.shape[2]) for part in parts))


class NormalLaw(Law):
    def __init__(self, weights: Floats, means: Floats, sds: Floats) -> None:
        self.shape = weights.shape
        self.w = weights.reshape(len(weights), -1) / weights.shape[1]
        self.m = means.reshape(self.w.shape)
        self.s = np.where(self.w > 0, sds.reshape(self.w.shape), 1.0)

    def _each(self, func: Callable[[Floats], Floats], y: Floats) -> Floats:
        return np.stack([func((column[:, None] - self.m) / self.s) for column in y.T], axis=1)

    def log_density(self, y: Floats) -> Floats:
        peak = np.log(self.w / self.s) - 0.5 * np.log(2 * np.pi)
        return self._each(lambda z: logsumexp(peak - z * z / 2, axis=1), y)

    def cdf(self, y: Floats) -> Floats:
        return self._each(lambda z: np.sum(self.w * ndtr(z), axis=1), y).clip(0, 1)

    def sf(self, y: Floats) -> Floats:
        return self._each(lambda z: np.sum(self.w * ndtr(-z), axis=1), y).clip(0, 1)

    def logcdf(self, y: Floats) -> Floats:
        return self._each(lambda z: logsumexp(np.log(self.w) + log_ndtr(z), axis=1), y)

    def logsf(self, y: Floats) -> Floats:
        return self._each(lambda z: logsumexp(np.log(self.w) + log_ndtr(-z), axis=1), y)

    def ppf(self, q: Floats) -> Floats:
        low = np.min(self.m - 9 * self.s, axis=1, keepdims=True) + 0 * q
        high = np.max(self.m + 9 * self.s, axis=1, keepdims=True) + 0 * q
        for _ in range(45):
            middle = (low + high) / 2
            below = self.cdf(middle) < q
            low, high = np.where(below, middle, low), np.where(below, high, middle)
        return np.where((q == 0) | (q == 1), ndtri(q), high)

    def edges(self, pieces: int) -> Floats:
        levels = np.tile(ndtr(np.linspace(-6, 6, 13)), (len(self.w), 1))
        return subdivide(self.ppf(levels), pieces)

    def sample(self, draws: Floats, uniforms: Floats) -> Floats:
        n_rows, n_draws, n_components = self.shape
        bounds = np.concatenate([[0.0], self.w.cumsum()])
        first = (
            np.arange(n_rows)[:, None] * n_draws + (draws * n_draws).astype(int)
        ) * n_components
        target = bounds[first] + uniforms * (bounds[first + n_components] - bounds[first])
        chosen = bounds.searchsorted(target, "right") - 1
        rest = (target - bounds[chosen]) / self.w.ravel()[chosen]
        return self.m.ravel()[chosen] + self.s.ravel()[chosen] * ndtri(rest.clip(1e-15, 1 - 1e-15))

    def mean(self) -> Floats:
        return np.sum(self.w * self.m, axis=1)

    def var(self) -> Floats:
        return np.sum(self.w * (self.s**2 + (self.m - self.mean()[:, None]) ** 2), axis=1)
