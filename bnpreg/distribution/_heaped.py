"""A continuous variable with one value at which many responses are recorded."""

from dataclasses import dataclass, replace

import numpy as np

from bnpreg._typing import Floats, Ints
from bnpreg.distribution._base import Distribution
from bnpreg.distribution._derived import Derived
from bnpreg.distribution._law import Law
from bnpreg.distribution._recorded import RecordedLaw
from bnpreg.distribution._transformed import Transform, recorded_inverse, transform_law


class Heaped(Derived):
    """`base`, with its mass between `lower` and `upper` moved to a point mass at `value`."""

    def __init__(self, base: Distribution, lower: float, value: float, upper: float) -> None:
        super().__init__(base)
        self.lower, self.value, self.upper = lower, value, upper

    def _load(self, draws: Ints | None) -> Law:
        return HeapedLaw(self.base._load(draws), self.lower, self.value, self.upper)


@dataclass
class HeapedLaw(RecordedLaw):
    lower: float
    value: float
    upper: float

    def _in_cell(self, y: Floats, inside: Floats | float, outside: Floats) -> Floats:
        return np.where((self.lower <= y) & (y <= self.upper), inside, outside)

    def _log_mass(self, y: Floats) -> Floats:
        one = np.ones((len(y), 1))
        return self.base.log_between(self.lower * one, self.upper * one)

    def push(self, latent: Floats) -> Floats:
        return self._in_cell(latent, self.value, latent)

    def pull(self, y: Floats) -> Floats:
        return self._in_cell(y, np.where(y < self.value, self.lower, self.upper), y)

    def log_density(self, y: Floats) -> Floats:
        return self._in_cell(y, -np.inf, self.base.log_density(y))

    def density(self, y: Floats) -> Floats:
        return self._in_cell(y, 0.0, self.base.density(y))

    def plotted(self, y: Floats) -> Floats:
        return self._in_cell(y, 0.0, self.base.plotted(y))

    def scored_mass(self, y: Floats) -> Floats:
        return self._in_cell(y, self.mass(y), self.base.scored_mass(y))

    def mass(self, y: Floats) -> Floats:
        return self._in_cell(y, (y == self.value) * np.exp(self._log_mass(y)), self.base.mass(y))

    def logpdf(self, y: Floats) -> Floats:
        return self._in_cell(y, self._log_mass(y), self.base.logpdf(y))

    def smoothed(self) -> Law:
        return replace(self, base=self.base.smoothed())

    def edges(self, pieces: int) -> Floats:
        edges = self.push(self.base.edges(pieces))
        cell = np.array([self.lower, self.value, self.upper])
        return np.sort(np.hstack([edges, np.tile(cell[np.isfinite(cell)], (len(edges), 1))]))

    def transformed(self, transform: Transform) -> Law:
        cell = recorded_inverse(transform, np.array([self.lower, self.value, self.upper]))
        return HeapedLaw(transform_law(self.base, transform), *cell)
