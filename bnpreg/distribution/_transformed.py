"""A strictly monotone function of another variable."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from bnpreg._inputs.warp import Warp
from bnpreg._typing import Floats, Ints
from bnpreg.distribution._base import Distribution
from bnpreg.distribution._derived import Derived, DerivedLaw
from bnpreg.distribution._law import Law
from bnpreg.distribution._normal import NormalLaw


class Transform(Protocol):
    """A strictly monotone map from y to the scale of the base distribution.

    It may also have `knots`: the values of y at which its slope jumps. If it falls, it
    must have `decreasing` set to True.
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
        A strictly monotone map, with element-wise methods ``forward(y)``, ``inverse(z)`` and
        ``log_derivative(y)``, the log absolute slope of ``forward``. Outside the range of y,
        ``forward`` is infinite and ``log_derivative`` is −∞. A map that falls has the
        attribute ``decreasing = True``.
    """

    def __init__(self, base: Distribution, transform: Transform) -> None:
        super().__init__(base)
        self.transform = transform

    def _load(self, draws: Ints | None) -> Law:
        return transform_law(self.base._load(draws), self.transform)


def transform_law(law: Law, transform: Transform) -> Law:
    return law.transformed(transform) or TransformedLaw(law, transform)


def recorded_inverse(transform: Transform, z: Floats) -> Floats:
    """The sorted values of y that gave `z`, as they were written: exp(log(3)) is not quite 3."""
    y = transform.inverse(z)
    size = np.abs(y[np.isfinite(y)]).max(initial=0)
    short = np.array([float(f"{value:.11g}") for value in y])
    for guess in short, np.where(np.abs(y) < 1e-6 * size, 0.0, short):
        y = np.where(transform.forward(guess) == z, guess, y)
    return np.sort(y)


def is_decreasing(transform: Transform) -> bool:
    return getattr(transform, "decreasing", False)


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
        tail = self.base.sf if is_decreasing(self.transform) else self.base.cdf
        return tail(self.transform.forward(y))

    def sf(self, y: Floats) -> Floats:
        tail = self.base.cdf if is_decreasing(self.transform) else self.base.sf
        return tail(self.transform.forward(y))

    def logcdf(self, y: Floats) -> Floats:
        tail = self.base.logsf if is_decreasing(self.transform) else self.base.logcdf
        return tail(self.transform.forward(y))

    def logsf(self, y: Floats) -> Floats:
        tail = self.base.logcdf if is_decreasing(self.transform) else self.base.logsf
        return tail(self.transform.forward(y))

    def ppf(self, q: Floats) -> Floats:
        return super().ppf(1 - q if is_decreasing(self.transform) else q)

    def mean(self) -> Floats:
        base, warp = self.base, self.transform
        if isinstance(base, NormalLaw) and isinstance(warp, Warp) and warp.has_normal_means:
            return base.average(warp.normal_means(base.means, base.sds))
        return super().mean()

    def edges(self, pieces: int) -> Floats:
        # The map bends each stretch, so it takes more points to integrate.
        edges = np.sort(self.push(self.base.edges(max(pieces, 2))), axis=1)
        knots: Floats = np.clip(getattr(self.transform, "knots", ()), edges[:, :1], edges[:, -1:])
        return np.sort(np.hstack([edges, knots]), axis=1)
