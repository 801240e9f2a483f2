"""Mixtures of multivariate normals, for responses of several columns."""

from collections.abc import Callable, Sequence
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bnpreg._typing import Components, Floats
from bnpreg.distribution._base import TILE_FLOATS, Distribution, read_finite
from bnpreg.distribution._normal import TYPICAL_COMPONENTS, NormalMixture

CACHED_FLOATS = 2**15
LOG_2PI = np.log(2 * np.pi)


class VectorNormalMixture:
    """The joint distributions of q responses for n rows, averaged over posterior draws.

    :meth:`marginal` gives the full :class:`Distribution` of one response. Indexing selects rows.

    Parameters
    ----------
    components : callable
        From a few rows of `X` to their weights, means and covariances, broadcastable to
        (rows, draws, components) followed by (), (q,) and (q, q).
    X : ndarray of shape (n, ...)
    n_draws, n_responses : int
    n_jobs : int, optional
        The number of joblib workers of the marginals.
    """

    def __init__(
        self,
        components: Callable[[Floats], Components],
        X: Floats,
        n_draws: int,
        n_responses: int,
        n_jobs: int | None = None,
    ) -> None:
        self._components, self._X = components, X
        self.n_draws, self.n_responses, self.n_jobs = n_draws, n_responses, n_jobs

    def __len__(self) -> int:
        return len(self._X)

    def __getitem__(self, rows: Any) -> "VectorNormalMixture":
        positions = np.atleast_1d(np.arange(len(self))[rows])
        if positions.ndim != 1:
            raise IndexError("A distribution has one axis, its rows.")
        return VectorNormalMixture(
            self._components, self._X[positions], self.n_draws, self.n_responses, self.n_jobs
        )

    def __repr__(self) -> str:
        return (
            f"<VectorNormalMixture distribution: {len(self)} rows, {self.n_responses} responses, "
            f"{self.n_draws} draws>"
        )

    def marginal(self, response: int) -> Distribution:
        """The distribution of the response in this column of y."""
        if not isinstance(response, Integral) or not 0 <= response < self.n_responses:
            raise ValueError(
                f"response must be a position from 0 to {self.n_responses - 1}, not {response!r}."
            )
        components = partial(_marginal, self._components, response)
        return NormalMixture(components, self._X, self.n_draws, self.n_jobs)

    def select(self, responses: Sequence[int]) -> "VectorNormalMixture":
        """The joint distribution of the responses in these columns of y."""
        chosen = list(responses)
        valid = {j for j in chosen if isinstance(j, Integral) and 0 <= j < self.n_responses}
        if not 0 < len(valid) == len(chosen):
            raise ValueError(
                f"responses must be different positions from 0 to {self.n_responses - 1}, not "
                f"{responses!r}."
            )
        components = partial(_select, self._components, chosen)
        return VectorNormalMixture(components, self._X, self.n_draws, len(chosen), self.n_jobs)

    def logpdf(self, y: ArrayLike) -> Floats:
        """The joint log density at one point, or at one for each row; of shape (n,)."""
        points, shape = read_finite(y, "y"), (len(self), self.n_responses)
        if points.shape not in (shape, shape[1:]):
            raise ValueError(f"y must have shape {shape} or {shape[1:]}, not {points.shape}.")
        return self._map(_log_density, np.broadcast_to(points, shape)[:, None])[:, 0]

    def pdf(self, y: ArrayLike) -> Floats:
        """The exponential of :meth:`logpdf`."""
        return np.exp(self.logpdf(y))

    def density(self, grid: ArrayLike) -> Floats:
        """Every row's joint density at the same points, of shape (m, q); returns (n, m)."""
        if np.ndim(grid) != 2 or np.shape(grid)[1] != self.n_responses:
            raise ValueError(
                f"With {self.n_responses} responses, give a grid of shape (n_points, "
                f"{self.n_responses}), or use marginal(j).density."
            )
        points = read_finite(grid, "grid")
        return np.exp(self._map(_log_density, np.broadcast_to(points, (len(self), *points.shape))))

    def quantiles(self, levels: ArrayLike) -> Floats:
        """The quantiles of each marginal, of shape (n, q, levels)."""
        return np.stack([self.marginal(j).quantiles(levels) for j in range(self.n_responses)], 1)

    def mean(self) -> Floats:
        """The means, of shape (n, q)."""
        return self._map(_mean)

    def cov(self) -> Floats:
        """The covariance matrices, of shape (n, q, q)."""
        return self._map(_covariance)

    def var(self) -> Floats:
        """The variances, of shape (n, q)."""
        return self.cov().diagonal(axis1=1, axis2=2).copy()

    def std(self) -> Floats:
        """The standard deviations, of shape (n, q)."""
        return np.sqrt(self.var())

    def rvs(self, size: int = 1, random_state: Any = None) -> Floats:
        """Random vectors of shape (size, n, q). The rows of one sample share a posterior draw."""
        if not isinstance(size, Integral) or size < 0:
            raise ValueError(f"size must be a whole number of samples, not {size!r}.")
        rng = np.random.default_rng(random_state)
        sample = partial(_sample, draws=rng.integers(self.n_draws, size=size))
        normals = rng.normal(size=(len(self), size, self.n_responses))
        return self._map(sample, rng.random((len(self), size)), normals).swapaxes(0, 1)

    def _map(self, func: Callable[..., Floats], *arrays: Floats) -> Floats:
        """Stack func(weights, means, covariances, *rows of arrays) over tiles of rows."""
        if len(self) == 0:
            raise ValueError("This distribution has no rows.")
        width = max([self.n_draws, *(array.shape[1] for array in arrays)])
        step = max(1, TILE_FLOATS // (width * TYPICAL_COMPONENTS * self.n_responses))
        tiles = (slice(start, start + step) for start in range(0, len(self), step))
        with np.errstate(divide="ignore", over="ignore", under="ignore"):
            return np.concatenate(
                [func(*self._components(self._X[t]), *(a[t] for a in arrays)) for t in tiles]
            )


def _marginal(components: Callable[[Floats], Components], j: int, X: Floats) -> Components:
    weights, means, covariances = components(X)
    return weights, means[..., j], np.sqrt(covariances[..., j, j])


def _select(components: Callable[[Floats], Components], js: list[int], X: Floats) -> Components:
    weights, means, covariances = components(X)
    return weights, means[..., js], covariances[..., js, :][..., js]


def _factor(covariances: Floats) -> Floats:
    """Lower Cholesky factors, on the first two axes: LAPACK is slow for many small matrices."""
    factor = np.moveaxis(covariances, (-2, -1), (0, 1)).copy()
    for j in range(len(factor)):
        factor[j, j] *= 1 + 1e-12  # outweighs rounding between collinear responses
        factor[j:, j] -= np.einsum("ik...,k...->i...", factor[j:, :j], factor[j, :j])
        factor[j:, j] /= np.sqrt(factor[j, j])
        factor[:j, j] = 0
    return factor


def _log_density(weights: Floats, means: Floats, covariances: Floats, y: Floats) -> Floats:
    n_draws, q = means.shape[1], means.shape[3]
    # Much of a draw is padding. What is left gets one axis, innermost in memory.
    weights = np.broadcast_to(weights, means.shape[:3])
    used = (weights != 0).any(axis=0)
    covariances = np.broadcast_arrays(covariances, used[None, ..., None, None])[0]
    factor = _factor(covariances[:, used])
    peaks = np.log(weights[:, used] / n_draws, order="C") - q * LOG_2PI / 2
    peaks -= np.log(factor[range(q), range(q)]).sum(axis=0)
    means = means[:, used].transpose(2, 0, 1).copy()
    result = np.empty(y.shape[:2])
    step = max(1, CACHED_FLOATS // means.size)
    for start in range(0, y.shape[1], step):
        scores = np.subtract(y[:, start : start + step].T[..., None], means[:, None], order="C")
        for j, score in enumerate(scores):  # (points, rows, components)
            for i in range(j):
                score -= factor[j, i] * scores[i]
            score /= factor[j, j]
            score.clip(-1e150, 1e150, out=score)
        terms = peaks - 0.5 * np.einsum("j...,j...->...", scores, scores)
        top = terms.max(axis=2)
        terms -= top[..., None]
        # Terms this small add nothing, and underflow is slow.
        total = np.exp(terms.clip(-100, 0, out=terms), out=terms).sum(axis=2)
        result[:, start : start + step] = (top + np.log(total)).T
    return result


def _mean(weights: Floats, means: Floats, covariances: Floats) -> Floats:
    return np.einsum("ndk,ndkj->nj", weights, means) / means.shape[1]


def _covariance(weights: Floats, means: Floats, covariances: Floats) -> Floats:
    errors = means - _mean(weights, means, covariances)[:, None, None]
    between = np.einsum("ndki,ndkj->nij", weights[..., None] * errors, errors)
    return (between + np.einsum("ndk,ndkij->nij", weights, covariances)) / means.shape[1]


def _sample(
    weights: Floats,
    means: Floats,
    covariances: Floats,
    uniforms: Floats,
    normals: Floats,
    draws: Any,
) -> Floats:
    bounds = weights.cumsum(axis=2)[:, draws]
    components = np.sum(bounds <= uniforms[..., None] * bounds[..., -1:], axis=2)
    chosen = np.arange(len(means))[:, None], draws, components
    factor = _factor(np.broadcast_to(covariances, (*means.shape, means.shape[3]))[chosen])
    return means[chosen] + np.einsum("ijns,nsj->nsi", factor, normals)
