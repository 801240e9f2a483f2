"""A strictly monotone function of another variable."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from bnpreg._typing import Floats, Ints
from bnpreg.distribution._base import Distribution
from bnpreg.distribution._derived import Derived, DerivedLaw
from bnpreg.distribution._law import Law


class Transform(Protocol):
    """An increasing map from y to the scale of the base distribution.

    It may also have `knots`: the values of y at which its slope jumps.
    """

    def forward(self, y: Floats, /) -> Floats: ...

    def inverse(self, z: Floats, /) -> Floats: ...

    def log_derivative(self, y: Floats, /) -> Floats: ...


class Transformed(Derived):
    """The distribution of y when ``transform.forward(y)`` follows `base`.

    Parameters
    ----------
    base : Distribution
    transform : object
        An increasing map, with element-wise methods ``forward(y)``, ``inverse(z)`` and
        ``log_derivative(y)``, the log slope of ``forward``. Outside the range of y,
        ``forward`` is infinite and ``log_derivative`` is −∞.
    """

    def __init__(self, base: Distribution, transform: Transform) -> None:
        super().__init__(base)
        self.transform = transform

    def _load(self, draws: Ints | None) -> Law:
        return TransformedLaw(self.base._load(draws), self.transform)


@dataclass
class TransformedLaw(DerivedLaw):
    transform: Transform

    def push(self, latent: Floats) -> Floats:
        return self.transform.inverse(latent)

    def log_density(self, y: Floats) -> Floats:
        return self.base.log_density(self.transform.forward(y)) + self.transform.log_derivative(y)

    def density(self, y: Floats) -> Floats:
        density = self.base.density(self.transform.forward(y))
        return np.where(density > 0, density * np.exp(self.transform.log_derivative(y)), 0.0)

    def cdf(self, y: Floats) -> Floats:
        return self.base.cdf(self.transform.forward(y))

    def sf(self, y: Floats) -> Floats:
        return self.base.sf(self.transform.forward(y))

    def logcdf(self, y: Floats) -> Floats:
        return self.base.logcdf(self.transform.forward(y))

    def logsf(self, y: Floats) -> Floats:
        return self.base.logsf(self.transform.forward(y))

    def edges(self, pieces: int) -> Floats:
        edges = self.push(self.base.edges(pieces))
        knots = np.clip(getattr(self.transform, "knots", ()), edges[:, :1], edges[:, -1:])
        return np.sort(np.hstack([edges, knots]), axis=1)
