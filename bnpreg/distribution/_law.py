"""The arithmetic of distributions, on a tile of rows that is small enough to hold in memory."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from bnpreg._typing import Floats

_ROOTS, _WEIGHTS = np.polynomial.legendre.leggauss(8)
GAUSS_NODES, GAUSS_WEIGHTS = (1 + _ROOTS) / 2, _WEIGHTS / 2


class Law(ABC):
    """The distributions of a few rows. Points and levels, and the results, are (rows, m).

    A law gives its density, tails and quantiles, and the `edges` between which it is smooth.
    Every integral follows from those by Gauss-Legendre quadrature.
    """

    @abstractmethod
    def log_density(self, y: Floats) -> Floats:
        """The log density of the continuous part."""

    @abstractmethod
    def cdf(self, y: Floats) -> Floats: ...

    @abstractmethod
    def sf(self, y: Floats) -> Floats: ...

    @abstractmethod
    def ppf(self, q: Floats) -> Floats: ...

    @abstractmethod
    def edges(self, pieces: int) -> Floats:
        """Sorted finite points that span the mass and include every point mass.

        Each smooth stretch is cut into `pieces`. Points may repeat.
        """

    def sample(self, draws: Floats, uniforms: Floats) -> Floats:
        """Values from uniforms; `draws`, of shape (m,) in [0, 1), picks each column's draw."""
        return self.ppf(uniforms)

    def transformed(self, transform: Any) -> "Law | None":
        """The law of transform.inverse(Y), if this one has point masses that must be moved."""
        return None

    def smoothed(self) -> "Law":
        """The law whose peaks stand for this one's."""
        return self

    def tabulated(self) -> "Law":
        """Nearly the same law, in a form that is cheap to evaluate at many points."""
        return self

    def density(self, y: Floats) -> Floats:
        return np.exp(self.log_density(y))

    def mass(self, y: Floats) -> Floats:
        return np.zeros(y.shape)

    def scored_mass(self, y: Floats) -> Floats:
        """The point masses for which `logpdf` gives a probability, and not a density."""
        return self.mass(y)

    def plotted(self, y: Floats) -> Floats:
        """The density, or the probabilities of a law that has none."""
        return self.density(y)

    def logpdf(self, y: Floats) -> Floats:
        """The log likelihood: of the point mass where there is one, else of the density."""
        return self.log_density(y)

    def logcdf(self, y: Floats) -> Floats:
        return np.log(self.cdf(y))

    def logsf(self, y: Floats) -> Floats:
        return np.log(self.sf(y))

    def log_between(self, lower: Floats, upper: Floats) -> Floats:
        """log P(lower < Y ≤ upper), from the smaller tail so that nothing cancels."""
        below, above = self.logcdf(upper), self.logsf(lower)
        outer = np.minimum(below, above)
        inner = np.where(below < above, self.logcdf(lower), self.logsf(upper))
        return outer + np.log(-np.expm1(np.fmin(inner - outer, 0.0)))

    def mean(self) -> Floats:
        return self._moments()[0]

    def var(self) -> Floats:
        return self._moments()[1]

    def _moments(self) -> tuple[Floats, Floats]:
        law = self.tabulated()
        median = law.ppf(np.full((len(edges := law.edges(1)), 1), 0.5))
        points, widths, tail = law._tails(edges, median)
        offset = points - median
        shift = np.sum(widths * tail * np.sign(offset), axis=1)
        square = 2 * np.sum(widths * tail * np.abs(offset), axis=1)
        return median[:, 0] + shift, np.maximum(square - shift**2, 0)

    def crps(self, y: Floats) -> Floats:
        law = self.tabulated()
        _, widths, tail = law._tails(law.edges(1), y)
        return np.sum(widths * tail**2, axis=1, keepdims=True)

    def _tails(self, edges: Floats, split: Floats) -> tuple[Floats, Floats, Floats]:
        """Quadrature points, their weights, and the mass beyond each as seen from `split`."""
        points, widths = self._nodes(np.sort(np.hstack([edges, split]), axis=1))
        return points, widths, np.where(points < split, self.cdf(points), self.sf(points))

    def _nodes(self, edges: Floats) -> tuple[Floats, Floats]:
        """Points and weights that integrate a tail between `edges`, each of shape (rows, m)."""
        points, widths = quadrature(edges)
        return points.reshape(len(edges), -1), widths.reshape(len(edges), -1)

    def expect(self, func: Callable[[Floats], Any]) -> Floats:
        law = self.tabulated()
        edges = law.edges(16)  # fine, in case func jumps
        points, widths = (part.reshape(len(edges), -1) for part in quadrature(edges))
        # Edges may repeat, exactly or up to rounding, and a point mass must count once.
        masses = np.minimum(law.mass(edges), np.diff(law.cdf(edges), prepend=0))
        weights = np.hstack([widths * law.density(points), masses])
        points, has_mass = np.hstack([points, edges]), weights > 0
        terms = np.zeros(points.shape)
        terms[has_mass] = weights[has_mass] * func(points[has_mass])
        return terms.sum(axis=1) / np.sum(weights, axis=1, where=has_mass)


def quadrature(edges: Floats) -> tuple[Floats, Floats]:
    """Gauss-Legendre points and weights between edges, of shape (rows, panels, 8)."""
    widths = np.diff(edges)[..., None]
    return edges[:, :-1, None] + widths * GAUSS_NODES, widths * GAUSS_WEIGHTS


def subdivide(edges: Floats, pieces: int) -> Floats:
    """Cut the gaps between each row's edges into equal pieces."""
    starts = edges[:, :-1, None] + np.diff(edges)[..., None] * (np.arange(pieces) / pieces)
    return np.hstack([starts.reshape(len(edges), -1), edges[:, -1:]])
