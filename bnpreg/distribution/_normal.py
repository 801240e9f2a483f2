"""Normal mixtures, averaged over posterior draws."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import ndtri

from bnpreg._samplers.loops import load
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
    n_components : int, default=64
        Roughly how many components a row has in a draw. It sets how many rows are taken at once.
    """

    def __init__(
        self,
        components: Callable[[Floats], Components],
        X: Floats,
        n_draws: int,
        n_jobs: int | None = None,
        n_components: int = TYPICAL_COMPONENTS,
    ) -> None:
        self._components, self._X = components, X
        self.n_draws, self.n_jobs = n_draws, n_jobs
        self._row_floats = n_draws * n_components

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
        size = self._row_floats // self.n_draws
        return NormalMixture(self._components, self._X[rows], self.n_draws, self.n_jobs, size)

    def _load(self, draws: Ints | None) -> Law:
        parts = self.components()
        if draws is None:
            return NormalLaw(*parts)
        return NormalLaw(*(part[:, draws].reshape(-1, 1, part.shape[2]) for part in parts))


class NormalLaw(Law):
    def __init__(self, weights: Floats, means: Floats, sds: Floats) -> None:
        self.weights, self.means, self.sds = weights, means, sds
        self.loops = load("mixture")
        self.mixtures = self.loops.Mixtures(weights, means, sds)

    def density(self, y: Floats) -> Floats:
        return self.mixtures.evaluate(y, 0)

    def cdf(self, y: Floats) -> Floats:
        return self.mixtures.evaluate(y, 1)

    def sf(self, y: Floats) -> Floats:
        return self.mixtures.evaluate(y, -1)

    def log_density(self, y: Floats) -> Floats:
        return self.mixtures.logarithm(y, 0)

    def logcdf(self, y: Floats) -> Floats:
        return self.mixtures.logarithm(y, 1)

    def logsf(self, y: Floats) -> Floats:
        return self.mixtures.logarithm(y, -1)

    def ppf(self, q: Floats) -> Floats:
        table = self.loops.Table(self.mixtures, np.where((q > 0) & (q < 1), q, 0.5))
        return TableLaw(table).ppf(q)

    def tabulated(self) -> Law:
        return TableLaw(self.loops.Table(self.mixtures))

    def edges(self, pieces: int) -> Floats:
        return self.tabulated().edges(pieces)

    def sample(self, draws: Floats, uniforms: Floats) -> Floats:
        chosen = (draws * self.weights.shape[1]).astype(np.intp)
        means, sds, rest = self.mixtures.choose(chosen, uniforms)
        return means + sds * ndtri(rest.clip(1e-16, 1 - 1e-16))

    def mean(self) -> Floats:
        return self.average(self.means)

    def var(self) -> Floats:
        return self.average(self.sds**2 + (self.means - self.mean()[:, None, None]) ** 2)

    def average(self, values: Floats) -> Floats:
        # Weights made in single precision do not quite sum to 1, which a large mean would show.
        return np.einsum("ijk,ijk->i", self.weights, values) / np.einsum("ijk->i", self.weights)


class TableLaw(Law):
    """A normal mixture's piecewise polynomial stand-in."""

    def __init__(self, table: Any) -> None:
        self.table = table

    def density(self, y: Floats) -> Floats:
        return self.table.evaluate(y)[2]

    def log_density(self, y: Floats) -> Floats:
        return np.log(self.density(y))

    def cdf(self, y: Floats) -> Floats:
        return self.table.evaluate(y)[0]

    def sf(self, y: Floats) -> Floats:
        return self.table.evaluate(y)[1]

    def ppf(self, q: Floats) -> Floats:
        return np.where(q == 0, -np.inf, np.where(q == 1, np.inf, self.table.quantiles(q)))

    def edges(self, pieces: int) -> Floats:
        return subdivide(self.table.edges(), pieces)


def stored_components(X: Floats) -> Components:
    """One normal per draw, from rows that hold (means, standard deviations)."""
    return np.ones(1), X[:, 0, :, None], X[:, 1, :, None]
