"""Increasing maps from the response to the scale on which it is a normal mixture."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit

from bnpreg._samplers.loops import load
from bnpreg._typing import Floats


@dataclass(frozen=True)
class Warp:
    """A curve in u = (y − origin) / unit between two knots, and straight lines beyond them.

    The straight tails keep the predictive mean finite and stable. The curves are:

    - "identity": u.
    - "asinh": like a logarithm on both sides of the origin, or on one if a knot is near it.
    - "softplus": log(exp(u) − 1), which sends a bound at the origin to infinity. For an upper
      bound the unit is negative and the curve is negated.
    - "logit": sends bounds at u = 0 and u = 1 to infinity.
    """

    curve: str = "identity"
    origin: float = 0.0
    unit: float = 1.0
    knots: tuple[float, float] = (-np.inf, np.inf)
    slopes: tuple[float, float] = (1.0, 1.0)  # beyond each knot, per unit of y

    @property
    def is_affine(self) -> bool:
        return self.curve == "identity" and np.isinf(self.knots).all().item()

    def forward(self, y: ArrayLike) -> Floats:
        y = np.asarray(y, dtype=float)
        z = self._curve(np.clip(y, *self.knots))
        for side, knot, slope in self._tails():
            z = z + slope * side(y - knot, 0.0)
        return z

    def inverse(self, z: ArrayLike) -> Floats:
        z = np.asarray(z, dtype=float)
        y = self._inverse_curve(np.clip(z, *self._curve(np.array(self.knots))))
        for side, knot, slope in self._tails():
            y = y + side(z - self._curve(np.array(knot)), 0.0) / slope
        return y

    def log_derivative(self, y: ArrayLike) -> Floats:
        """The log slope of `forward`, and −∞ on or beyond a bound."""
        y = np.asarray(y, dtype=float)
        u = (np.clip(y, *self.knots) - self.origin) / self.unit
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            match self.curve:
                case "asinh":
                    log_slope = -np.log(np.hypot(1, u))
                case "softplus":
                    log_slope = np.where(u > 0, -np.log(-np.expm1(-u)), -np.inf)
                case "logit":
                    log_slope = np.where((u > 0) & (u < 1), -np.log(u * (1 - u)), -np.inf)
                case _:
                    log_slope = np.zeros_like(u)
        log_slope = log_slope - np.log(abs(self.unit))
        for side, knot, slope in self._tails():
            log_slope = np.where(side(y, knot) == y, np.log(slope), log_slope)
        return log_slope

    @property
    def has_normal_means(self) -> bool:
        return self.curve == "asinh" and np.isfinite(self.knots).all().item()

    def normal_means(self, means: Floats, sds: Floats) -> Floats:
        """The mean of `inverse` under each normal, in closed form if `has_normal_means`."""
        ends, slopes = self._curve(np.array(self.knots)), 1 / np.multiply(self.unit, self.slopes)
        flat = load("warped").means(means.ravel(), sds.ravel(), *ends, *slopes)
        return self.origin + self.unit * flat.reshape(means.shape)

    def _tails(self) -> list[tuple[np.ufunc, float, float]]:
        tails = zip((np.minimum, np.maximum), self.knots, self.slopes, strict=True)
        return [(side, knot, slope) for side, knot, slope in tails if np.isfinite(knot)]

    def _curve(self, y: Floats) -> Floats:
        u = (y - self.origin) / self.unit
        with np.errstate(divide="ignore"):
            match self.curve:
                case "asinh":
                    return np.arcsinh(u)
                case "softplus":
                    u = np.maximum(u, 0)
                    return np.sign(self.unit) * (u + np.log(-np.expm1(-u)))
                case "logit":
                    u = np.clip(u, 0, 1)
                    return np.log(u) - np.log1p(-u)
        return u

    def _inverse_curve(self, z: Floats) -> Floats:
        match self.curve:
            case "asinh":
                z = np.sinh(z)
            case "softplus":
                z = np.logaddexp(0, np.sign(self.unit) * z)
            case "logit":
                z = expit(z)
        return self.origin + self.unit * z
