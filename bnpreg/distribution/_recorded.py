"""A continuous variable as it is recorded: held within bounds, or rounded."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from bnpreg._typing import Floats, Ints
from bnpreg.distribution._base import Distribution
from bnpreg.distribution._derived import Derived, DerivedLaw
from bnpreg.distribution._law import Law
from bnpreg.distribution._transformed import Transform, recorded_inverse, transform_law


class Clipped(Derived):
    """`base`, with its mass beyond each bound moved to a point mass on it.

    Parameters
    ----------
    base : Distribution
    lower, upper : float
        Either may be infinite.
    """

    def __init__(self, base: Distribution, lower: float = -np.inf, upper: float = np.inf) -> None:
        if not lower < upper:
            raise ValueError(f"lower must be below upper, but they are {lower} and {upper}.")
        super().__init__(base)
        self.lower, self.upper = lower, upper

    def _load(self, draws: Ints | None) -> Law:
        return ClippedLaw(self.base._load(draws), self.lower, self.upper)


class Rounded(Derived):
    """A discrete variable that takes ``values[j]`` when `base` falls in cell j.

    :meth:`pdf` and :meth:`logpdf` first round y to its cell's value, so that a response never
    seen in training has a finite score. :meth:`pmf` does not.

    Parameters
    ----------
    base : Distribution
    values : array-like of shape (k,)
        Increasing.
    edges : array-like of shape (k + 1,)
        The edges of the cells, increasing from −∞ to ∞.
    as_density : bool, default=False
        Spread each probability over its cell in :meth:`pdf`, :meth:`logpdf` and :meth:`density`,
        so that they can be compared with those of a continuous distribution.
    """

    def __init__(
        self, base: Distribution, values: ArrayLike, edges: ArrayLike, *, as_density: bool = False
    ) -> None:
        super().__init__(base)
        self.as_density = as_density
        self.values, self.edges = np.asarray(values, float), np.asarray(edges, float)
        if len(self.edges) != len(self.values) + 1 or np.isfinite(self.edges[[0, -1]]).any():
            raise ValueError("edges must run from -inf to inf, and number one more than values.")
        if not ((np.diff(self.values) > 0).all() and (np.diff(self.edges) > 0).all()):
            raise ValueError("values and edges must be increasing.")

    def _load(self, draws: Ints | None) -> Law:
        kind = HistogramLaw if self.as_density else RoundedLaw
        return kind(self.base._load(draws), self.values, self.edges)


@dataclass
class RecordedLaw(DerivedLaw):
    @abstractmethod
    def pull(self, y: Floats) -> Floats:
        """The largest latent value that is recorded as y or less."""

    def cdf(self, y: Floats) -> Floats:
        return self.base.cdf(self.pull(y))

    def sf(self, y: Floats) -> Floats:
        return self.base.sf(self.pull(y))

    def logcdf(self, y: Floats) -> Floats:
        return self.base.logcdf(self.pull(y))

    def logsf(self, y: Floats) -> Floats:
        return self.base.logsf(self.pull(y))


@dataclass
class ClippedLaw(RecordedLaw):
    lower: float
    upper: float

    def push(self, latent: Floats) -> Floats:
        return latent.clip(self.lower, self.upper)

    def pull(self, y: Floats) -> Floats:
        return np.where(y < self.lower, -np.inf, np.where(y >= self.upper, np.inf, y))

    def log_density(self, y: Floats) -> Floats:
        return np.where(y == self.push(y), self.base.log_density(y), -np.inf)

    def density(self, y: Floats) -> Floats:
        return np.where(y == self.push(y), self.base.density(y), 0.0)

    def plotted(self, y: Floats) -> Floats:
        return np.where(y == self.push(y), self.base.plotted(y), 0.0)

    def mass(self, y: Floats) -> Floats:
        return np.exp(self._with_bounds(y, np.log(self.base.mass(y))))

    def scored_mass(self, y: Floats) -> Floats:
        return np.exp(self._with_bounds(y, np.log(self.base.scored_mass(y))))

    def logpdf(self, y: Floats) -> Floats:
        return self._with_bounds(y, self.base.logpdf(y))

    def _with_bounds(self, y: Floats, logs: Floats) -> Floats:
        logs = np.where(y == self.push(y), logs, -np.inf)
        if (on := (y == self.lower) & np.isfinite(y)).any():
            logs = np.where(on, self.base.logcdf(np.full((len(y), 1), self.lower)), logs)
        if (on := (y == self.upper) & np.isfinite(y)).any():
            bound = np.full((len(y), 1), self.upper)
            beyond = np.logaddexp(self.base.logsf(bound), np.log(self.base.mass(bound)))
            logs = np.where(on, beyond, logs)
        return logs

    def smoothed(self) -> Law:
        return ClippedLaw(self.base.smoothed(), self.lower, self.upper)

    def edges(self, pieces: int) -> Floats:
        return self.push(self.base.edges(pieces))

    def transformed(self, transform: Transform) -> Law:
        bounds = recorded_inverse(transform, np.array([self.lower, self.upper]))
        return ClippedLaw(transform_law(self.base, transform), *bounds)


@dataclass
class RoundedLaw(RecordedLaw):
    values: Floats
    cells: Floats

    def _cell(self, y: Floats) -> Ints:
        return self.cells[1:-1].searchsorted(y)

    def push(self, latent: Floats) -> Floats:
        return self.values[self._cell(latent)]

    def pull(self, y: Floats) -> Floats:
        return self.cells[(self.values - self._slack).searchsorted(y, "right")]

    @property
    def _steps(self) -> Floats:
        return np.gradient(self.values) if len(self.values) > 1 else np.ones(1)

    @property
    def _slack(self) -> Floats:
        """How close to each value counts as equal to it, since 3 × 0.1 is not 0.3."""
        return 1e-5 * self._steps

    def log_density(self, y: Floats) -> Floats:
        return np.full(y.shape, -np.inf)

    def _log_of_cell(self, y: Floats) -> Floats:
        cell = self._cell(y)
        return self.base.log_between(self.cells[cell], self.cells[cell + 1])

    def logpdf(self, y: Floats) -> Floats:
        return self._log_of_cell(y)

    def mass(self, y: Floats) -> Floats:
        is_value = np.abs(y - self.push(y)) <= self._slack[self._cell(y)]
        return np.where(is_value, np.exp(self._log_of_cell(y)), 0.0)

    def plotted(self, y: Floats) -> Floats:
        return self.mass(y)

    def edges(self, pieces: int) -> Floats:
        first, last = self._cell(self.base.edges(1)[:, [0, -1]]).T[..., None]
        return self.values[np.minimum(first + np.arange(np.max(last - first) + 1), last)]

    def _nodes(self, edges: Floats) -> tuple[Floats, Floats]:
        # The tails are flat between values, so one point in each gap is exact.
        widths = np.diff(edges)
        return edges[:, :-1] + widths / 2, widths

    def transformed(self, transform: Transform) -> Law:
        values = recorded_inverse(transform, self.values)
        cells = np.concatenate([[-np.inf], np.sort(transform.inverse(self.cells[1:-1])), [np.inf]])
        return type(self)(transform_law(self.base, transform), values, cells)


class HistogramLaw(RoundedLaw):
    """A rounded variable whose likelihood is in the units of a density."""

    def logpdf(self, y: Floats) -> Floats:
        return self._log_of_cell(y) - np.log(self._steps[self._cell(y)])

    def scored_mass(self, y: Floats) -> Floats:
        return np.zeros(y.shape)

    def plotted(self, y: Floats) -> Floats:
        low, high = self.values[[0, -1]] + self._steps[[0, -1]] * [-0.5, 0.5]
        return np.where((low <= y) & (y <= high), np.exp(self.logpdf(y)), 0.0)
