"""A weighted mixture of other distributions, as in stacking."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np
from numpy.typing import ArrayLike

from bnpreg._typing import Floats, Ints
from bnpreg.distribution._base import Distribution, read_finite
from bnpreg.distribution._law import Law
from bnpreg.distribution._transformed import Transform, transform_law


class Mixture(Distribution):
    """A weighted average of distributions of the same rows.

    Draw s of the mixture averages draw s of each member; a member with fewer draws repeats them.

    Parameters
    ----------
    members : sequence of Distribution
    weights : array-like of shape (n_members,), default=equal
        Not negative; they are scaled to sum to 1. Members of weight 0 are dropped.
    """

    def __init__(self, members: Sequence[Distribution], weights: ArrayLike | None = None) -> None:
        shares = read_finite(np.ones(len(members)) if weights is None else weights, "weights")
        if shares.shape != (len(members),) or (shares < 0).any() or not shares.any():
            raise ValueError("weights must be one per member, not negative and not all zero.")
        if len(lengths := {len(member) for member in members}) > 1:
            raise ValueError(f"The members have different numbers of rows: {sorted(lengths)}.")
        self.members = list(compress(members, shares))
        self.weights = shares[shares > 0] / shares.sum()
        self.n_draws = max(member.n_draws for member in self.members)
        self.n_jobs = self.members[0].n_jobs
        self._row_floats = max(member._row_floats for member in self.members)

    def __len__(self) -> int:
        return len(self.members[0])

    def _take(self, rows: Ints) -> Distribution:
        taken = Mixture([member._take(rows) for member in self.members], self.weights)
        taken.n_jobs = self.n_jobs
        return taken

    def _load(self, draws: Ints | None) -> Law:
        laws = [member._load_among(draws, self.n_draws) for member in self.members]
        return MixtureLaw(laws, self.weights) if len(laws) > 1 else laws[0]


@dataclass
class MixtureLaw(Law):
    members: list[Law]
    weights: Floats

    def _each(self, method: str, *arguments: object) -> list[Floats]:
        return [getattr(member, method)(*arguments) for member in self.members]

    def _average(self, values: list[Floats]) -> Floats:
        return np.average(values, axis=0, weights=self.weights)

    def _log_average(self, logs: list[Floats]) -> Floats:
        return np.logaddexp.reduce(np.log(self.weights)[:, None, None] + logs)

    def density(self, y: Floats) -> Floats:
        return self._average(self._each("density", y))

    def plotted(self, y: Floats) -> Floats:
        return self._average(self._each("plotted", y))

    def mass(self, y: Floats) -> Floats:
        return self._average(self._each("mass", y))

    def scored_mass(self, y: Floats) -> Floats:
        return self._average(self._each("scored_mass", y))

    def cdf(self, y: Floats) -> Floats:
        return self._average(self._each("cdf", y))

    def sf(self, y: Floats) -> Floats:
        return self._average(self._each("sf", y))

    def log_density(self, y: Floats) -> Floats:
        return self._log_average(self._each("log_density", y))

    def logpdf(self, y: Floats) -> Floats:
        mass = self.scored_mass(y)
        return np.where(mass > 0, np.log(mass), self._log_average(self._each("logpdf", y)))

    def logcdf(self, y: Floats) -> Floats:
        return self._log_average(self._each("logcdf", y))

    def logsf(self, y: Floats) -> Floats:
        return self._log_average(self._each("logsf", y))

    def mean(self) -> Floats:
        return self._average(self._each("mean"))

    def edges(self, pieces: int) -> Floats:
        return np.sort(np.hstack(self._each("edges", pieces)), axis=1)

    def tabulated(self) -> Law:
        return MixtureLaw([member.tabulated() for member in self.members], self.weights)

    def smoothed(self) -> Law:
        return MixtureLaw([member.smoothed() for member in self.members], self.weights)

    def transformed(self, transform: Transform) -> Law:
        return MixtureLaw([transform_law(law, transform) for law in self.members], self.weights)

    def sample(self, draws: Floats, uniforms: Floats) -> Floats:
        result = np.empty(uniforms.shape)
        starts = self.weights.cumsum() - self.weights
        for member, start, weight in zip(self.members, starts, self.weights, strict=True):
            values = member.sample(draws, ((uniforms - start) / weight).clip(0, 1))
            result = np.where(uniforms >= start, values, result)
        return result

    def ppf(self, q: Floats) -> Floats:
        law = self.tabulated()
        result = _invert(law, q)
        if ((q == 0) | (q == 1)).any():
            ends = self._each("ppf", q.round())
            result = np.select([q == 0, q == 1], [np.min(ends, 0), np.max(ends, 0)], result)
        return result


def _invert(law: Law, q: Floats) -> Floats:
    """Find each level's panel, then take Newton steps that stay inside a shrinking bracket."""
    edges = law.edges(1)
    heights = np.maximum.accumulate(law.cdf(edges), axis=1)
    after = np.array([row.searchsorted(at) for row, at in zip(heights, q, strict=True)])
    after = after.clip(0, edges.shape[1] - 1)
    low, high, bottom, top = (
        np.take_along_axis(values, index, axis=1)
        for values in (edges, heights)
        for index in (np.maximum(after - 1, 0), after)
    )
    top = top - law.mass(high)
    done = (top <= q) | (low == high)
    y = np.where(done, high, low + (high - low) * (q - bottom) / (top - bottom))
    for _ in range(64):
        gap = law.cdf(y) - q
        done |= np.abs(gap) <= 1e-10 * np.minimum(q, 1 - q) + 4e-16 * q
        if done.all():
            break
        low, high = np.where(gap < 0, y, low), np.where(gap < 0, high, y)
        newton = y - gap / law.density(y)
        moved = np.where((low <= newton) & (newton <= high), newton, (low + high) / 2)
        done |= moved == y
        y = np.where(done, y, moved)
    return y
