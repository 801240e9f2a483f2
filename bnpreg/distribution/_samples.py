"""Distributions known through samples."""

from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from bnpreg._typing import Floats, Ints
from bnpreg.distribution._base import Distribution, read_finite
from bnpreg.distribution._law import Law
from bnpreg.distribution._normal import NormalLaw
from bnpreg.distribution._transformed import Transform


class Samples(Distribution):
    """The empirical distribution of each row's samples.

    Samples have no density, so :meth:`pdf`, :meth:`logpdf`, :meth:`density`, :meth:`mode` and
    :meth:`hdr` use a Gaussian kernel estimate with Silverman's bandwidth. :meth:`rvs` takes
    whole columns, which keeps any dependence between rows.

    Parameters
    ----------
    samples : array-like of shape (n, n_samples)
    """

    n_draws = 1

    def __init__(self, samples: ArrayLike) -> None:
        self.samples = read_finite(samples, "samples")
        if self.samples.ndim != 2 or self.samples.shape[1] == 0:
            raise ValueError(f"samples must have shape (n, n_samples), not {self.samples.shape}.")
        self._row_floats = 8 * self.samples.shape[1]

    def __len__(self) -> int:
        return len(self.samples)

    def _take(self, rows: Ints) -> Distribution:
        return Samples(self.samples[rows])

    def _load(self, draws: Ints | None) -> Law:
        return SampleLaw(self.samples if draws is None else self.samples.repeat(len(draws), axis=0))


class SampleLaw(Law):
    def __init__(self, samples: Floats) -> None:
        self.samples, self.size = samples, samples.shape[1]

    @cached_property
    def ordered(self) -> Floats:
        return np.sort(self.samples, axis=1)

    def _count(self, y: Floats, side: str) -> Floats:
        return np.array(
            [row.searchsorted(at, side) for row, at in zip(self.ordered, y, strict=True)]
        )

    def cdf(self, y: Floats) -> Floats:
        return self._count(y, "right") / self.size

    def sf(self, y: Floats) -> Floats:
        return (self.size - self._count(y, "right")) / self.size

    def mass(self, y: Floats) -> Floats:
        return (self._count(y, "right") - self._count(y, "left")) / self.size

    def scored_mass(self, y: Floats) -> Floats:
        return np.zeros(y.shape)

    def ppf(self, q: Floats) -> Floats:
        ranks = np.ceil(q * self.size - 1e-9).astype(np.intp)  # 0.07 × 100 is above 7
        return np.take_along_axis(self.ordered, np.maximum(ranks - 1, 0), axis=1)

    def log_density(self, y: Floats) -> Floats:
        return np.full(y.shape, -np.inf)

    def smoothed(self) -> Law:
        low, high = self.ppf(np.tile([0.25, 0.75], (len(self.samples), 1))).T
        spread = self.samples.std(axis=1)
        spread = np.where(high > low, np.minimum(spread, (high - low) / 1.34), spread)
        bandwidth = 0.9 * spread[:, None, None] * self.size**-0.2
        return NormalLaw(*np.broadcast_arrays(1 / self.size, self.samples[:, None], bandwidth))

    def logpdf(self, y: Floats) -> Floats:
        return self.smoothed().logpdf(y)

    def plotted(self, y: Floats) -> Floats:
        return self.smoothed().density(y)

    def edges(self, pieces: int) -> Floats:
        return self.ordered

    def sample(self, draws: Floats, uniforms: Floats) -> Floats:
        return self.samples[:, (draws * self.size).astype(np.intp)]

    def mean(self) -> Floats:
        return self.samples.mean(axis=1)

    def var(self) -> Floats:
        return self.samples.var(axis=1)

    def crps(self, y: Floats) -> Floats:
        levels, error = (np.arange(self.size) + 0.5) / self.size, self.ordered - y
        return 2 * np.mean(((error > 0) - levels) * error, axis=1, keepdims=True)

    def transformed(self, transform: Transform) -> Law:
        return SampleLaw(transform.inverse(self.samples))
